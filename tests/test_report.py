"""The report's figures and errors."""

import json
import tracemalloc

import keras
import numpy as np
import pytest
import reference
from helpers import CLASSES, close, measure, numbers, only_on, tied_counts
from scipy import sparse, stats
from sklearn.metrics import confusion_matrix
from test_keras import frozen_model

import keras_topk as kt
from keras_topk.report import _chunks, _history

ROW = [0.6, 0.3, 0.1]


def analyse(*args, **options):
    return kt.Report.from_predictions(*args, **options).to_dict()


def leaves(tree):
    return keras.tree.flatten(tree)


@pytest.fixture
def data(rng):
    return tied_counts(rng, 200, CLASSES), tied_counts(rng, 200, CLASSES)


def test_figures_equal_the_metrics(data, rng):
    weights = rng.random(200) * (rng.random(200) < 0.9)
    report = analyse(*data, sample_weight=weights)
    assert report["skipped_rows"] == np.sum(weights == 0) == 200 - report["rows"]
    top_1, soft = kt.TopKCategoricalAccuracy(1), kt.SoftTopKAccuracy()
    for metric in [top_1, soft, kt.TopKCategoricalAccuracy(5), kt.JensenShannonDistance()]:
        assert report[metric.name]["value"] == close(measure(metric, *data, weights))
    for metric in [
        kt.ByClass(top_1, CLASSES),
        kt.ByAgreement(soft),
        kt.ByMargin(top_1),
        kt.ByClassCount(soft),
    ]:
        assert report[metric.name]["value"] == close(measure(metric, *data, weights))
        groups = report[metric.name]["groups"]
        assert [group["support"] for group in groups] == close(metric.breakdown().support)
        assert np.array([g["value"] for g in groups], float) == close(metric.breakdown().values)
    assert json.loads(json.dumps(report, allow_nan=False)) == report


def test_intervals_equal_scipy_and_ignore_the_scale_of_the_weights(rng):
    ids, scores = rng.integers(0, 3, 200), rng.dirichlet(np.ones(3), 200)
    wilson = stats.binomtest(np.sum(scores.argmax(1) == ids), 200).proportion_ci(method="wilson")
    overlap = scores[np.arange(200), ids]
    normal = stats.norm.interval(0.95, overlap.mean(), stats.sem(overlap))
    for weight in (1, 1000):
        report = analyse(ids, scores, sample_weight=weight)
        assert report["top_1_accuracy"]["interval"] == close(list(wilson))
        assert report["distribution_overlap"]["interval"] == close(list(normal))


def test_one_row_does_not_read_as_certain():
    report = analyse([0], [ROW])
    assert report["top_1_accuracy"]["interval"] == close([0.2065, 1], 1e-4)
    assert report["distribution_overlap"]["interval"] is None


def test_baselines_equal_brute_force(data):
    votes, scores = data
    baselines = analyse(votes, scores)["baselines"]
    for key, answer, k in [
        ("top_1_accuracy", reference.top_k, 1),
        ("soft_top_2_accuracy", reference.soft_top_k, 2),
    ]:
        constants = [np.mean([answer(v, guess, k) for v in votes]) for guess in np.eye(CLASSES)]
        best = baselines["best_constant_guess"][key]
        assert (best["value"], best["class"]) == (close(max(constants)), str(np.argmax(constants)))

    def one_voter(row):
        rests = row - np.eye(CLASSES)
        return np.average(rests.diagonal() == rests.max(1), weights=row)

    expected = np.mean([one_voter(row) for row in votes if row.sum() >= 2])
    assert baselines["one_voter"]["top_1_accuracy"]["value"] == close(expected)
    for not_counts in (votes / 7, np.minimum(votes, 1)):
        assert analyse(not_counts, scores)["baselines"]["one_voter"] is None


def test_mistakes():
    votes = [[5, 3, 0], [0, 0, 4], [2, 2, 0], [1, 0, 0], [3, 1, 0]]
    scores = [[1, 8, 1], [9, 1, 0], [1, 2, 7], [9, 1, 0], [0, 1, 1]]
    mistakes = analyse(votes, scores, class_names=["a", "b", "c"])["mistakes"]
    assert [mistakes[key] for key in ("total", "chose_some_votes", "chose_no_votes")] == [
        4,
        1.5,
        2.5,
    ]
    pairs = [tuple(pair.values()) for pair in mistakes["confused_pairs"]]
    assert pairs == [("a", "b", 1), ("c", "a", 1), ("a", "c", 0.5), ("b", "c", 0.5)]
    assert [row["index"] for row in mistakes["worst_rows"]] == [1, 4, 2, 0, 3]
    assert mistakes["worst_rows"][0]["label"] == {"c": 1}
    assert mistakes["worst_rows"][0]["prediction"] == close({"a": 0.9, "b": 0.1})


def test_many_chunks_of_hard_labels(rng, monkeypatch):
    monkeypatch.setattr(_chunks, "_MAX_ROWS", 256)
    ids, scores = rng.integers(0, 3, 1000), rng.dirichlet(np.ones(3), 1000)
    report = analyse(ids, scores)
    table = confusion_matrix(ids, scores.argmax(1))
    pairs = report["mistakes"]["confused_pairs"]
    assert [pair["count"] for pair in pairs] == sorted(table[~np.eye(3, dtype=bool)])[::-1]
    assert all(pair["count"] == table[int(pair["label"]), int(pair["guess"])] for pair in pairs)
    worst = [row["index"] for row in report["mistakes"]["worst_rows"]]
    assert worst == np.argsort(scores[np.arange(1000), ids])[:20].tolist()
    assert leaves(analyse(np.eye(3)[ids], scores)) == close(leaves(report))
    ids[900] = 3
    with pytest.raises(ValueError, match="Row 900 "):
        analyse(ids, scores)


@pytest.mark.parametrize(
    ("label", "scores", "options", "cause"),
    [
        (3, ROW, {}, "class id is 3"),
        (0.5, ROW, {}, "class id is 0.5"),
        ([1, -1, 0], ROW, {}, "negative value"),
        ([1, np.nan, 0], ROW, {}, "label holds NaN"),
        (0, [np.nan, 1, 0], {}, "prediction holds NaN"),
        (0, [2, -1, 0], {}, "from_logits=True"),
        (0, [0, 0, 0], {}, "all zero"),
        (0, [np.inf, 0, 0], {}, "infinite"),
        (0, [np.inf, 0, 0], {"from_logits": True}, r"\+inf"),
        (0, ROW, {"sample_weight": [1, -2]}, "sample_weight is -2"),
    ],
)
def test_an_invalid_row_is_named_with_its_cause(label, scores, options, cause):
    good = [1, 0, 0] if np.ndim(label) else 0
    with pytest.raises(ValueError, match=f"Row 1 is invalid: .*{cause}"):
        analyse(np.array([good, label], float), [ROW, scores], **options)


def test_sequences_are_indexed_by_sample_and_position():
    report = analyse([[0, -100], [2, 1]], [[ROW, ROW]] * 2, ignore_class=-100)
    assert (report["rows"], report["skipped_rows"]) == (3, 1)
    assert report["mistakes"]["worst_rows"][0]["index"] == [1, 0]


@pytest.mark.parametrize(
    ("y_true", "y_pred", "options", "message"),
    [
        (np.zeros(0), np.zeros((0, 3)), {}, "no usable rows"),
        ([0], [ROW], {"sample_weight": 0}, "no usable rows"),
        ([0], [ROW], {"class_names": ["a"]}, "class_names"),
        ([0], [ROW], {"class_names": ["crane", "owl", "crane"]}, r"repeat: \['crane'\]"),
        ([0], [ROW], {"history": [0.5]}, "history"),
        ([0, 1, 1], [0.8, 0.9, 0.7], {}, "sigmoid"),
    ],
)
def test_bad_input_raises(y_true, y_pred, options, message):
    with pytest.raises(ValueError, match=message):
        analyse(y_true, y_pred, **options)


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
    report = kt.Report.from_model(frozen_model(), x, **options).to_dict()
    assert leaves(report) == close(leaves(analyse(votes, scores, sample_weight=weights)))
    assert "2/2" in capsys.readouterr().out


def test_from_model_tells_a_pydataset_of_the_epoch(data):
    kt.Report.from_model(frozen_model(), dataset := Batches(*data[::-1]))
    assert dataset.events == ["begin", "end"]


def test_from_model_takes_sparse_inputs_and_labels_by_output_name(data, rng):
    (votes, scores), weights = data, rng.random(200)
    x, y = sparse.csr_matrix(scores), {"out": votes}
    report = kt.Report.from_model(frozen_model(), x, y, sample_weight={"out": weights}).to_dict()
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
        kt.Report.from_model(frozen_model(), batches, class_names=["a"])
    assert len(list(batches)) == 1


def test_from_model_skips_masked_positions(data):
    votes, scores = (x.reshape(40, 5, CLASSES) for x in data)
    scores[:, -1] = 0
    report = kt.Report.from_model(frozen_model((5, CLASSES), mask=True), scores, votes)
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
            kt.Report.from_model(frozen_model(), *arguments, **options, verbose=False)


@only_on("tensorflow")
def test_from_model_refuses_an_endless_dataset(data):
    import tensorflow as tf

    with pytest.raises(ValueError, match="never ends"):
        kt.Report.from_model(frozen_model(), tf.data.Dataset.from_tensors(data).repeat())


@pytest.mark.any_backend
def test_from_model_holds_no_more_memory_for_more_rows(rng):
    model, batch = frozen_model(), tuple(tied_counts(rng, 2, 2**15, CLASSES))

    def peak(batches):
        tracemalloc.start()
        kt.Report.from_model(model, (batch for _ in range(batches)), verbose=False)
        result = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return result

    kt.Report.from_model(model, [batch] * 2, verbose=False)  # compiles
    assert peak(30) < 1.3 * peak(3)


@pytest.mark.any_backend
def test_history_curves_are_found(data):
    names = ["country", *"bcdef"]
    top_1 = kt.TopKCategoricalAccuracy(1)
    by_class = kt.ByClass(top_1, CLASSES, class_names=names, log_groups=True)
    model = frozen_model(metrics=[top_1, by_class, kt.ByClassCount(top_1, log_groups=True)])
    fitted = model.fit(
        *data, epochs=7, initial_epoch=1, validation_data=data, validation_freq=2, verbose=0
    )
    history = analyse(*data, history=fitted)["history"]
    curves = _history.accuracy_curves(history)
    assert {key: curve.epochs for key, curve in curves.items()} == {
        "top_1_accuracy": [2, 3, 4, 5, 6, 7],
        "val_top_1_accuracy": [2, 4, 6],
    }
    for known_names in (names, list("012345")):
        name, curves = _history.class_curves(history, known_names)
        last = {f"{by_class.name}_{label}": curve.values[-1] for label, curve in curves.items()}
        assert name == "val_top_1_accuracy_by_class"
        assert {**last, by_class.name: np.mean(list(last.values()))} == close(
            numbers(by_class.result())
        )


def test_a_short_curve_whose_epochs_are_in_doubt_is_not_drawn():
    logs = {"accuracy": [0.1, 0.2, 0.3, 0.4], "val_accuracy": [0.2, 0.4]}
    # Epochs 4 and 6 would fit, and so would 3 and 6.
    assert list(_history.accuracy_curves({"epochs": [3, 4, 5, 6], "logs": logs})) == ["accuracy"]


def test_a_curve_with_gaps_keeps_its_points():
    history = _history.read({"val_accuracy": [np.nan, 0.2, np.nan, 0.4]})
    assert _history.accuracy_curves(history) == {"val_accuracy": ([2, 4], [0.2, 0.4])}


def test_class_counts_are_not_taken_for_numbered_classes():
    counts = [f"accuracy_by_class_count{end}" for end in ("", "_1", "_2", "_3_or_more")]
    history = _history.read({key: [0.5] for key in [*counts, "recall", "recall_0", "recall_1"]})
    assert _history.class_curves(history, ["1", "2"])[0] == "recall"
