"""Reports from models, datasets and batches."""

import itertools
import tracemalloc

import keras
import numpy as np
import pandas as pd
import pytest
from helpers import CLASSES, close, only_on, tied_counts
from report_helpers import analyse, identity_model, leaves, tied_data
from scipy import sparse

import keras_topk as kt
from keras_topk.report.read import chunks as _chunks


@pytest.fixture
def data():
    return tied_data()


class Batches(keras.utils.PyDataset):
    def __init__(self, *arrays):
        super().__init__()
        self.arrays, self.events = arrays, []

    def on_epoch_begin(self):
        self.events.append("begin")

    def on_epoch_end(self):
        self.events.append("end")

    def __len__(self):
        return 2

    def __getitem__(self, index):
        return tuple(array[index * 150 : index * 150 + 150] for array in self.arrays)


@pytest.mark.parametrize("source", ["arrays", "PyDataset", "generator", "tf.data", "DataLoader"])
def test_from_model_equals_from_predictions(data, rng, source, capsys):
    (votes, scores), weights = data, rng.random(200).astype("float32")
    arrays, options = (scores, votes, weights), {}
    if source == "arrays":
        x, options = scores, {"y": votes, "sample_weight": weights, "batch_size": 150}
    elif source == "PyDataset":
        x = Batches(*arrays)
    elif source == "generator":
        x = (Batches(*arrays)[i] for i in range(2))
    elif source == "tf.data":
        x = pytest.importorskip("tensorflow").data.Dataset.from_tensor_slices(arrays).batch(150)
    else:
        x = pytest.importorskip("torch.utils.data").DataLoader(list(zip(*arrays, strict=True)), 150)
    report = kt.Report.from_model(identity_model(), x, **options).to_dict()
    assert leaves(report) == close(leaves(analyse(votes, scores, sample_weight=weights)))
    assert "2/2" in capsys.readouterr().out


def test_from_model_tells_a_pydataset_of_the_epoch(data):
    kt.Report.from_model(identity_model(), dataset := Batches(*data[::-1]))
    assert dataset.events == ["begin", "end"]


def test_from_model_takes_sparse_inputs_and_labels_by_output_name(data, rng):
    (votes, scores), weights = data, rng.random(200)
    x, y = sparse.csr_matrix(scores), {"out": votes}
    report = kt.Report.from_model(identity_model(), x, y, sample_weight={"out": weights}).to_dict()
    assert leaves(report) == close(leaves(analyse(votes, scores, sample_weight=weights)))


def test_from_model_runs_a_custom_predict_step_on_every_batch(data):
    class Squaring(keras.Model):
        def call(self, x):
            return x

        def predict_step(self, *args):
            return keras.tree.map_structure(keras.ops.square, super().predict_step(*args))

    votes, scores = data
    report = kt.Report.from_model(Squaring(), scores, votes, batch_size=100).to_dict()
    assert leaves(report) == close(leaves(analyse(votes, scores**2)))


def test_from_model_checks_the_names_on_the_first_batch(data):
    batches = iter([data, data])
    with pytest.raises(ValueError, match="class_names"):
        kt.Report.from_model(identity_model(), batches, class_names=["a"])
    assert len(list(batches)) == 1


def test_from_model_skips_masked_positions(data):
    votes, scores = (x.reshape(40, 5, CLASSES) for x in data)
    scores[:, -1] = 0
    report = kt.Report.from_model(identity_model((5, CLASSES), mask=True), scores, votes)
    assert report.to_dict()["skipped_rows"] == 40


def test_from_model_refuses_what_it_cannot_pair_up(data):
    votes, scores = data
    for arguments, options, message in [
        ((scores,), {}, "Pass the labels"),
        ((scores, votes[:150]), {}, "equal length"),
        ((scores, votes), {"sample_weight": np.ones(300)}, "equal length"),
        ((Batches(scores),), {}, "must yield"),
        ((Batches(scores, votes),), {"sample_weight": 1}, "third item"),
        (([(scores, votes), (scores, votes.argmax(1))],), {}, "Every batch"),
    ]:
        with pytest.raises(ValueError, match=message):
            kt.Report.from_model(identity_model(), *arguments, **options, verbose=False)


@only_on("tensorflow")
def test_from_model_refuses_an_endless_dataset(data):
    import tensorflow as tf

    with pytest.raises(ValueError, match="never ends"):
        kt.Report.from_model(identity_model(), tf.data.Dataset.from_tensors(data).repeat())


@pytest.mark.any_backend
def test_from_model_holds_no_more_memory_for_more_rows(rng):
    model, batch = identity_model(), tuple(tied_counts(rng, 2, 2**15, CLASSES))

    def peak(batches):
        tracemalloc.start()
        kt.Report.from_model(model, (batch for _ in range(batches)), verbose=False)
        result = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return result

    kt.Report.from_model(model, [batch] * 2, verbose=False)  # compiles
    assert peak(30) < 1.3 * peak(3)


def test_from_model_takes_a_reference_model_and_named_labels(data):
    class Reversing(keras.Model):
        def call(self, x):
            return keras.ops.flip(x, -1)

    votes, scores = data
    names = list("abcdef")
    labels = pd.Series(np.array(names)[votes.argmax(1)], np.arange(200) * 7)
    options = {"class_names": names, "groups": {"half": np.arange(200) // 100}}
    expected = analyse(labels, scores, reference=scores[:, ::-1], **options)
    assert expected["mistakes"]["worst_rows"][0]["id"] % 7 == 0
    for other in (Reversing(), scores[:, ::-1]):
        report = kt.Report.from_model(
            identity_model(), scores, labels, reference=other, batch_size=100, **options
        )
        assert leaves(report.to_dict()) == close(leaves(expected))


@pytest.mark.parametrize("method", ["predict", "predict_on_batch"])
def test_from_model_lets_a_model_preprocess_in_predict(data, method):
    votes, scores = data

    class Inner(keras.Model):
        def call(self, x):
            return x["scores"]

    def preprocess_and_predict(self, texts, **options):
        return getattr(Inner, method)(self, {"scores": scores[texts.astype(int)]}, **options)

    model = type("Pipeline", (Inner,), {method: preprocess_and_predict})()
    report = kt.Report.from_model(model, list(map(str, range(200))), votes, batch_size=100)
    assert leaves(report.to_dict()) == close(leaves(analyse(votes, scores)))


def test_from_model_points_what_it_cannot_run_to_from_batches(data):
    votes, scores = data
    inputs = keras.Input((CLASSES,))
    two_outputs = keras.Model(inputs, {"a": inputs * 2, "b": inputs * 3})
    labels = {"a": votes, "b": votes}
    for arguments, options, cause in [
        ((two_outputs, scores, labels), {}, "2 outputs"),
        ((two_outputs, [(scores, labels)]), {}, "2 outputs"),
        ((identity_model(), scores, labels), {}, "2 outputs"),
        ((np.square, scores, votes), {}, "`model` must be a Keras model"),
        ((identity_model(), scores, votes), {"reference": np.square}, "`reference` must be"),
    ]:
        with pytest.raises(ValueError, match=f"{cause}.*from_batches"):
            kt.Report.from_model(*arguments, **options)


@only_on("torch")
def test_a_plain_torch_module_goes_through_from_batches(data):
    import torch

    (votes, scores), module = map(torch.tensor, data), torch.nn.Linear(CLASSES, CLASSES)
    with pytest.raises(ValueError, match=r"Linear.*from_batches"):
        kt.Report.from_model(module, scores, votes)
    report = kt.Report.from_batches([(votes, module(scores))], from_logits=True).to_dict()
    expected = analyse(data[0], module(scores).detach().numpy(), from_logits=True)
    assert leaves(report) == close(leaves(expected))


@only_on("jax", "tensorflow")
def test_from_batches_takes_another_frameworks_tensors(data):
    torch = pytest.importorskip("torch")
    scores = torch.tensor(data[1], dtype=torch.bfloat16, requires_grad=True)
    report = kt.Report.from_batches([(torch.tensor(data[0]), scores)]).to_dict()
    assert leaves(report) == close(leaves(analyse(*data)))


def test_steps_end_an_endless_generator(data):
    votes, scores = data
    for report in [
        kt.Report.from_model(identity_model(), itertools.repeat((scores, votes)), steps=3),
        kt.Report.from_batches(itertools.repeat((votes, scores)), steps=3),
    ]:
        assert report.to_dict()["rows"] == 600


@pytest.mark.any_backend
@pytest.mark.parametrize("has_clusters", [False, True])
def test_how_the_rows_are_cut_into_batches_changes_nothing(rng, monkeypatch, has_clusters):
    votes, scores, other = (tied_counts(rng, 90, 7, CLASSES) for _ in range(3))
    weights = rng.random((90, 7)) * (rng.random((90, 7)) < 0.8)
    options = {
        "reference": other,
        "groups": {"site": rng.choice(list("xyz"), 90), "kind": rng.integers(0, 3, (90, 7))},
        "clusters": rng.integers(0, 9, 90) if has_clusters else None,
        "ids": np.arange(90) + 1000,
        "metrics": [kt.MeanReciprocalRank(ignore_class=0)],
    }
    expected = analyse(votes, scores, sample_weight=weights, **options)

    def refilled_batches():
        buffers = [np.empty_like(x[:13]) for x in (votes, scores, weights)]
        for start in range(0, 90, 13):
            count = min(13, 90 - start)
            for buffer, x in zip(buffers, (votes, scores, weights), strict=True):
                buffer[:count] = x[start : start + count]
            yield [buffer[:count] for buffer in buffers]

    monkeypatch.setattr(_chunks, "_MAX_ROWS", 256)
    report = kt.Report.from_batches(refilled_batches(), **options).to_dict()
    assert leaves(report) == close(leaves(expected))


@pytest.mark.any_backend
def test_later_frames_are_matched_to_the_first_by_name(data):
    votes, scores = (pd.DataFrame(x, columns=list("abcdef")) for x in data)
    batches = [(votes[:50], scores[:50]), (votes.iloc[50:, ::-1], scores.iloc[50:, ::-1])]
    assert leaves(kt.Report.from_batches(batches).to_dict()) == close(
        leaves(analyse(votes, scores))
    )
