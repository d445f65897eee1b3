"""Ordinary slips give the right figure or a refusal, and never a plausible wrong number."""

import io
import pickle
import threading

import keras
import numpy as np
import pandas as pd
import pytest
import reference as ref
from answers import answer
from helpers import (
    BACKEND,
    CLASSES,
    METRICS,
    close,
    compiled,
    each_mode,
    measure,
    measure_compiled,
    near,
    only_on,
    run_python,
    tensor,
    tied_counts,
    to_numpy,
)
from report_helpers import analyse, identity_model
from scipy import sparse
from scipy.special import softmax

import keras_topk as kt

pytestmark = pytest.mark.filterwarnings("ignore:.* is NaN until it is reset")


def value_in_compare(y_true, y_pred, metric, **options):
    return kt.compare(y_true, {"a": y_pred}, metrics=[metric], **options).to_frame().value[0]


def value_in_evaluate(y_true, y_pred, metric):
    return kt.evaluate([metric], y_true, y_pred)[metric.name]


def value_of_metric(y_true, y_pred, metric):
    return measure(metric, y_true, y_pred)


each_way = pytest.mark.parametrize("way", [value_of_metric, value_in_evaluate, value_in_compare])


# Sources that shuffle

IDS = np.arange(48) % CLASSES
ONE_HOT = np.eye(CLASSES, dtype="float32")[IDS]


class Reshuffling(keras.utils.PyDataset):
    def __init__(self, shuffles):
        super().__init__()
        self.order, self.shuffles, self.rng = np.arange(48), shuffles, np.random.default_rng(0)

    def __len__(self):
        return 3

    def __getitem__(self, batch):
        rows = self.order[16 * batch : 16 * batch + 16]
        return ONE_HOT[rows] + self.rng.random((16, CLASSES), "float32") / 9, IDS[rows]

    def on_epoch_end(self):
        if self.shuffles:
            self.rng.shuffle(self.order)


def report_on(source, **options):
    return kt.Report.from_model(identity_model(), source, verbose=False, **options).to_dict()


@pytest.mark.any_backend
@pytest.mark.parametrize("option", [{"reference": ONE_HOT}, {"ids": IDS}, {"groups": {"a": IDS}}])
def test_a_dataset_that_reshuffles_is_refused_beside_what_goes_by_position(option):
    with pytest.raises(ValueError, match="shuffles"):
        report_on(Reshuffling(True), **option)
    assert report_on(Reshuffling(False), **option)["top_1_accuracy"]["value"] == 1  # only augments
    assert report_on(Reshuffling(True))["rows"] == 48


@only_on("tensorflow")
def test_tf_data_that_shuffles_is_refused(tmp_path):
    import tensorflow as tf

    rows = tf.data.Dataset.from_tensor_slices((ONE_HOT, IDS))
    once = rows.shuffle(48, reshuffle_each_iteration=False).batch(8).prefetch(1)
    generated = tf.data.Dataset.from_generator(
        lambda: iter(rows.shuffle(48).batch(8)), output_signature=once.element_spec
    )
    for source in (once, generated):
        with pytest.raises(ValueError, match="shuffles"):
            report_on(source, ids=IDS)
        with pytest.raises(ValueError, match="shuffles"):
            kt.Report.from_batches(source.map(lambda x, y: (y, x)), ids=IDS)
    assert report_on(rows.batch(8), reference=ONE_HOT)["top_1_accuracy"]["difference"]["value"] == 0

    for i in range(8):
        (folder := tmp_path / "ab"[i % 2]).mkdir(exist_ok=True)
        keras.utils.save_img(folder / f"{i}.png", np.full((4, 4, 3), 30 * i), scale=False)
    model = keras.Sequential([keras.layers.Flatten(), keras.layers.Dense(2, "softmax")])
    images = keras.utils.image_dataset_from_directory(tmp_path, image_size=(4, 4))
    with pytest.raises(ValueError, match=r"`reference`.*shuffle=False"):
        kt.Report.from_model(model, images, reference=model.predict(images, verbose=0))


@only_on("torch")
def test_loaders_without_a_length_or_an_order():
    from torch.utils import data

    class Stream(data.IterableDataset):
        def __iter__(self):
            return zip(ONE_HOT, IDS, strict=True)

    assert report_on(data.DataLoader(Stream(), 8), ids=IDS)["rows"] == 48
    with pytest.raises(ValueError, match="shuffles"):
        report_on(data.DataLoader(Stream(), 8, in_order=False), ids=IDS)


# Input that means something else


@each_mode
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_probabilities_are_no_logits(rng, run, dtype):
    logits, ids = rng.normal(size=(12, 50)).astype("float32"), rng.integers(0, 50, 12)
    assert np.isnan(run(kt.BrierScore(from_logits=True), ids, tensor(softmax(logits, 1), dtype)))
    assert np.isfinite(run(kt.BrierScore(from_logits=True), ids, tensor(logits, dtype)))


def test_a_softmax_model_does_not_lose_to_its_own_logits(rng):
    logits, ids = rng.normal(size=(12, 5)), rng.integers(0, 5, 12)
    with pytest.raises(ValueError, match=r"'softmax'.*Remove from_logits"):
        kt.compare(ids, {"logits": logits, "softmax": softmax(logits, 1)}, from_logits=True)
    assert analyse([0], [[0.9, 0.1]], from_logits=True)["rows"] == 1  # too few rows to tell


SEEN, HELD_OUT = np.array([[0, 0, 1, 1], [1, 0, 0, 0]]), np.array([[0, 1, 0, 0], [0, 0, 1, 0]])
QUERIES = np.array([[1.0, 2, 3, 4], [4, 1, 3, 2]])


@each_way
@pytest.mark.parametrize("form", [np.array, tensor, sparse.csr_array, np.ndarray.tolist])
def test_a_boolean_matrix_is_a_mask(way, form):
    scores = kt.DotProduct(QUERIES, np.eye(4), exclude=form(SEEN > 0))
    assert way(kt.Relevant(form(HELD_OUT > 0)), scores, kt.RecallAtK(1)) == 1


@each_way
def test_repeated_zeros_are_padding_or_counts(way):
    padded = kt.Relevant([[3, 0, 0], [2, 1, 0]])
    with pytest.raises(ValueError, match="repeats the id 0"):
        way(padded, QUERIES, kt.RecallAtK(1))
    assert way(padded, QUERIES, kt.RecallAtK(1, ignore_class=0)) == 0.5
    graded = kt.Relevant([[3, 0, 0], [2, 1, 0]], [[1, 0, 0], [1, 1, 0]])
    assert way(graded, QUERIES, kt.RecallAtK(1)) == 0.5
    with pytest.raises(ValueError, match="repeats the id 0"):
        kt.DotProduct(QUERIES, np.eye(4), exclude=SEEN)


def test_sparse_duplicates_add_up_and_a_sparse_vector_is_one_row():
    twice = sparse.coo_array(([1, 1, 1], ([0, 0, 0], [0, 0, 3])), (1, 4))
    expected = ref.ndcg(np.array([2, 0, 0, 1]), QUERIES[0], 4)
    assert measure(kt.NDCG(4), kt.Relevant(twice), QUERIES[:1]) == close(expected)
    vector = sparse.coo_array(np.array([2, 0, 0, 1]))
    assert measure(kt.NDCG(4), kt.Relevant(vector), QUERIES[0]) == close(expected)


@each_way
def test_an_excluded_item_earns_nothing(way):
    scores = kt.DotProduct(QUERIES, np.eye(4), exclude=[[0, 1, 2], []])
    for metric in (kt.RecallAtK(3), kt.NDCG(3), kt.MeanReciprocalRank(None)):
        assert way(kt.Relevant([[0], [0]]), scores, metric) == 0.5


@each_way
@pytest.mark.parametrize("label", [[1, 2], kt.Relevant([[1], [2]]), HELD_OUT])
def test_filtered_ranking(way, label):
    known = [[1, 2, 3], [2]]
    kept = kt.DotProduct(QUERIES, np.eye(4), exclude=known, keep_relevant=True)
    assert way(label, kept, kt.MeanReciprocalRank()) == 0.75
    if way is not value_of_metric:
        with pytest.raises(ValueError, match="keep_relevant"):
            way(label, kt.DotProduct(QUERIES, np.eye(4), exclude=known), kt.MeanReciprocalRank())


@pytest.mark.parametrize("ties", ["average", "optimistic", "pessimistic", "first"])
def test_a_score_of_minus_infinity_is_ruled_out(rng, ties):
    votes, scores = tied_counts(rng, 60, 5), tied_counts(rng, 60, 5)
    scores[scores < 2] = -np.inf
    functions = kt.functional
    pairs = [
        (functions.top_k_categorical_accuracy, ref.top_k, {"ties": ties}),
        (functions.reciprocal_rank, ref.reciprocal_rank, {"ties": ties}),
        (functions.soft_top_k_accuracy, ref.soft_top_k, {"ties": ties}),
    ]
    if ties == "average":
        pairs += [(functions.top_k_label_share, ref.label_share, {})]
        pairs += [(functions.recall_at_k, ref.recall, {}), (functions.ndcg, ref.ndcg, {})]
    for ours, theirs, options in pairs:
        expected = ref.each_row(theirs, votes, scores, k=3, **options)
        assert to_numpy(ours(votes, scores, 3, **options)) == close(expected), ours.__name__


def test_a_vector_of_sigmoid_outputs_is_no_row():
    batch = [1, 0, 1, 1], [0.9, 0.2, 0.4, 0.8]
    with pytest.raises(ValueError, match="Binary"):
        kt.evaluate([kt.TopKCategoricalAccuracy(1)], *batch)
    assert np.isnan(measure_compiled(kt.TopKCategoricalAccuracy(1), *batch))
    assert analyse(*batch)["top_1_accuracy"]["value"] == 0.75


@pytest.mark.any_backend
def test_ids_are_not_taken_for_scores(rng):
    tokens, retrieved = rng.integers(0, 9, (2, 5, 12))
    with pytest.raises(ValueError, match="could be ids"):
        analyse(tokens, retrieved)
    with pytest.raises(ValueError, match="Retrieved"):
        kt.compare(kt.Relevant(tokens[:, :1]), {"a": retrieved})
    assert analyse(tokens, retrieved + 0.0)["rows"] == 5


@pytest.mark.any_backend
def test_a_long_table_of_results_is_not_taken_for_sigmoid_rows():
    grades, scores = [1, 0, 0, 1], [0.9, 0.2, 0.4, 0.8]
    for metric in (kt.NDCG(), kt.RecallAtK(), kt.PrecisionAtK(), kt.MeanReciprocalRank()):
        with pytest.raises(ValueError, match="long table"):
            value_in_compare(grades, scores, metric)
        with pytest.raises(ValueError, match="long table"):
            kt.Binary(metric)(grades, scores)


@pytest.mark.any_backend
def test_a_multi_label_model_gets_no_macro_f1(rng):
    tags = (tied_counts(rng, 40, 4) > 0).astype(float)
    outputs = rng.random((40, 4))
    for call in (lambda: analyse(tags, outputs), lambda: kt.compare(tags, {"a": outputs})):
        with pytest.raises(ValueError, match="sigmoid outputs"):
            call()
    each = analyse(tags, outputs[..., None])["top_1_accuracy"]["value"]
    assert each == close(np.mean((outputs > 0.5) == tags))
    expected = ref.each_row(ref.recall, tags, outputs, k=2).mean()
    assert value_in_compare(tags, outputs, kt.RecallAtK(2)) == close(expected)
    report = kt.Report.from_predictions(tags, softmax(outputs, 1))
    assert not {"macro_f1", "f1_by_class", "precision_by_class"} & report.to_dict().keys()
    assert "recall" not in str(report)


def test_compare_refuses_a_nan_score():
    with pytest.raises(ValueError, match=r"Row 1 of model 'a'.*NaN"):
        value_in_compare([0, 1], [[1, 0], [np.nan, 1]], kt.TopKCategoricalAccuracy(1))


def test_compare_keeps_a_row_that_an_ignored_class_leads():
    grades, scores = [[3, 1, 0], [0, 1, 0]], [[0, 1.0, 0], [0, 0, 1]]
    assert value_in_compare(grades, scores, kt.RecallAtK(1), ignore_class=0) == 0.5


def test_a_product_keeps_its_values_as_training_goes_on(rng):
    inputs, ids = rng.normal(size=(32, 4)).astype("float32"), rng.integers(0, 20, 32)
    model = keras.Sequential([keras.Input((20,)), layer := keras.layers.Dense(4, use_bias=False)])
    model.compile(keras.optimizers.SGD(1.0), "mse")
    expected = measure(kt.NDCG(), ids, inputs @ to_numpy(layer.kernel).T)
    checkpoint = kt.DotProduct(inputs, layer.kernel)
    model.fit(np.eye(20)[ids], inputs, epochs=3, verbose=0)
    inputs *= -1
    assert measure(kt.NDCG(), ids, checkpoint) == close(expected)


@pytest.mark.any_backend
def test_a_log_whose_epochs_start_again_keeps_both_stages():
    text = "epoch,val_loss\n0,.8\n1,.5\n2,.3\n0,.6\n1,.7\n2,.9\n"
    log = pd.read_csv(io.StringIO(text))
    for history in (log, log.to_dict("list"), [log[:3], log[3:]]):
        report = kt.Report.from_predictions(IDS, ONE_HOT, history=history)
        assert "to 0.900 at epoch 6; its best was 0.300, at epoch 3" in str(report)


def test_what_was_refused_for_no_good_reason():
    over = np.float32(1.0000001)
    assert measure(kt.Binary(kt.BrierScore()), [over, 0], [over, -1e-7]) == close(0)
    assert analyse([over, 0], [over, -1e-7])["brier_score"]["value"] == close(0)
    assert measure(kt.RecallAtK(1), kt.Relevant([[3, 1]], [[1, -2]]), QUERIES[:1]) == 1
    rows = [tensor([3, 1]), tensor([0])]
    assert measure(kt.RecallAtK(1), kt.Relevant(rows), list(map(tensor, QUERIES))) == 0.75


def test_what_was_accepted_wrongly():
    with pytest.raises(ValueError, match="one grade for each"):
        kt.Relevant([[0], [1, 2]], [[1, 5], [1, 2]])
    rounded = kt.DotProduct([[1.0]], np.ones((3000, 1)), exclude=np.array([[2049]], "float16"))
    assert np.isnan(measure(kt.RecallAtK(), [5], rounded))
    with pytest.raises(ValueError, match="exclude"):
        value_in_compare([5], rounded, kt.RecallAtK())
    label = kt.Relevant(tensor([[1], [2], [3]]))[np.array([False, False, True])]
    assert measure(kt.RecallAtK(1), label, QUERIES[:1]) == 1


# A NaN says why


def nan_warnings(caught):
    return [str(x.message) for x in caught if "is NaN" in str(x.message)]


@pytest.mark.parametrize("metric", [kt.MeanAgreement, kt.BrierScore])
def test_fit_says_once_why_a_metric_is_nan(metric):
    model = identity_model(metrics=[logged := metric()])
    with pytest.warns(UserWarning) as caught:
        model.fit(ONE_HOT - 0.5, ONE_HOT, batch_size=48, epochs=2, verbose=0)
    (warning,) = nan_warnings(caught)
    assert all(part in warning for part in (logged.name, "48 of its rows", "from_logits=True"))


def test_evaluate_and_a_pickled_metric_say_why():
    with pytest.warns(UserWarning, match=r"brier_score is NaN.*In 1 of its rows, the label"):
        kt.evaluate([kt.BrierScore()], [0, 7], [[0.5, 0.5]] * 2)
    metric = kt.CalibrationError()
    metric.update_state([0, 1], [[-1, 2], [0.5, 0.5]])
    with pytest.warns(UserWarning, match=r"In 1 of its rows, `y_pred` is no probabilities"):
        pickle.loads(pickle.dumps(metric)).result()


@only_on("torch")
def test_a_training_step_does_not_wait_to_look_for_nan(monkeypatch):
    metric, looks = kt.BrierScore(), []
    monkeypatch.setattr("keras_topk._backend.ops.is_on_cpu", lambda x: False)
    monkeypatch.setattr(type(metric), "_explain_nan", lambda *_: looks.append(1))
    for _ in range(5):
        metric([0], [[-1.0, 2.0]])
    assert not looks
    metric.result()  # as at the end of an epoch
    assert looks


# Compiled, and in threads


@only_on("jax", "tensorflow")
def test_half_precision_that_is_made_inside_the_compiled_step(rng):
    """XLA may keep the rounding for one reader of a matrix, and drop it for another."""
    votes = tied_counts(rng, 32, CLASSES) * rng.uniform(1, 1.002, (32, CLASSES)).astype("float32")
    scores = (tied_counts(rng, 32, CLASSES) + 1) * rng.uniform(1, 1.002, votes.shape)
    scores = scores.astype("float32")
    metrics = {name: make() for name, make in METRICS.items() if name != "sparse_top_k"}
    metrics["relevant"], ids = kt.RecallAtK(2), votes.argmax(1)

    def step(votes, scores):
        votes, scores = (keras.ops.cast(x * 1.0001, "bfloat16") for x in (votes, scores))
        results = {}
        for name, metric in metrics.items():
            label = kt.Relevant(ids[:, None]) if name == "relevant" else votes
            state = metric.stateless_update_state(metric.stateless_reset_state(), label, scores)
            results[name] = metric.stateless_result(state)
        return results

    results = compiled(step)(tensor(votes), tensor(scores))
    votes, scores = (
        to_numpy(tensor(x * 1.0001, "bfloat16")).astype(float) for x in (votes, scores)
    )
    assert float(results.pop("relevant")) == near(answer("recall", ids, scores))
    for name, result in results.items():
        assert float(result) == pytest.approx(answer(name, votes, scores), 1e-4), name


def test_threads_lose_no_counts():
    metric = kt.TopKCategoricalAccuracy(1)
    metric.update_state(IDS, ONE_HOT)

    def work():
        for _ in range(50):
            metric.update_state(IDS, ONE_HOT)

    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert metric.counts().total == 201 * 48


def test_sums_by_group_need_no_int64(monkeypatch):
    from keras_topk._backend import ops

    types, segment_sum = [], ops.segment_sum
    monkeypatch.setattr(ops, "has_float64", lambda device: False)  # as on Apple's GPUs
    monkeypatch.setattr(
        ops, "segment_sum", lambda x, *y: types.append(x.dtype) or segment_sum(x, *y)
    )
    assert measure(kt.ByGroup(kt.NDCG(4), 17, fn=lambda y, _: y), IDS, ONE_HOT) == 1
    assert types
    assert "64" not in str(types), BACKEND


@only_on("jax")
def test_explicit_x64_mode():
    if not hasattr(keras.config, "set_x64_mode"):
        pytest.skip("This Keras has no x64 mode")
    printed = run_python(
        "-c",
        "import keras, numpy as np; keras.config.set_x64_mode('explicit_x64')\n"
        "import jax, keras_topk as kt\n"
        "x = keras.ops.convert_to_tensor(np.array([[1, 1 + 1e-12, -1.]]), 'float64')\n"
        "for f in kt.functional.top_k_categorical_accuracy, kt.functional.ndcg:\n"
        "    print(x.dtype, jax.jit(lambda x: f(x, x, 1))(x[:, :2])[0], f([1], x, 1)[0])",
    )
    assert printed.split() == ["float64", "1.0", "1.0"] * 2


# Skew


@pytest.mark.any_backend
@each_way
def test_one_long_list_changes_no_other_row(rng, way):
    items, users = rng.normal(size=(3000, 4)), rng.normal(size=(400, 4))
    relevant = rng.random((400, 3000)) < 0.004
    relevant[:, 0], relevant[7] = True, rng.random(3000) < 0.9
    seen = ~relevant & (rng.random((400, 3000)) < 0.002)
    scores = np.where(seen, -np.inf, users @ items.T)
    hits = np.take_along_axis(relevant, np.argsort(-scores)[:, :50], 1).sum(1)
    product = kt.DotProduct(users, items, exclude=sparse.csr_array(seen))
    label = kt.Relevant(sparse.csr_array(relevant))
    assert way(label, product, kt.RecallAtK(50)) == close(np.mean(hits / relevant.sum(1)))
    if way is value_of_metric:
        assert to_numpy(kt.functional.precision_at_k(label, scores, 50)) == close(hits / 50)


# What only the values give away


@pytest.mark.any_backend
@each_way
@pytest.mark.parametrize("place", [0, 3])
@pytest.mark.parametrize("extra", ["label", "confidence"])
def test_a_leftover_column_is_no_class(rng, way, place, extra):
    labels, shares = np.sort(rng.integers(0, 3, 200)), rng.dirichlet([1, 1, 1], 200).round(4)
    frame, metric = pd.DataFrame(shares, columns=[*"abc"]), kt.TopKCategoricalAccuracy(1)
    assert way(labels, frame.assign(d=0.0), metric) == close(np.mean(shares.argmax(1) == labels))
    frame.insert(place, extra, labels if extra == "label" else shares.max(1))
    with pytest.raises(ValueError, match=f"'{extra}'"):
        way(labels, frame, metric)


@pytest.mark.any_backend
def test_probabilities_are_no_logits_when_rounded_or_from_a_sigmoid(rng):
    shares = rng.dirichlet([1, 1, 1], 40)
    assert np.isnan(measure(kt.CrossEntropy(from_logits=True), [0] * 40, shares.round(2)))
    labels, yes = np.arange(40) % 2, shares[:, 0]
    with pytest.raises(ValueError, match=r"'b'.*Remove from_logits"):
        kt.compare(labels, {"a": yes - 0.5, "b": yes}, from_logits=True)
    with pytest.raises(ValueError, match="Remove from_logits"):
        kt.Report.from_predictions(labels, yes, from_logits=True)
    batches = [(labels, yes), (labels, -yes)]
    assert kt.Report.from_batches(batches, from_logits=True).to_dict()["rows"] == 80


@pytest.mark.any_backend
def test_a_datasets_labels_keep_its_own_names_in_any_order():
    dataset, names = Reshuffling(False), [f"class {i}" for i in range(CLASSES)]
    dataset.class_names = names
    assert report_on(dataset, class_names=names[::-1])["class_names"] == names
    assert (
        report_on(dataset, class_names=map(chr, range(65, 65 + CLASSES)))["class_names"][0] == "A"
    )
