"""A `DotProduct` as the label, and one that is rounded to a model's own type."""

import keras
import numpy as np
import pandas as pd
import pytest
from entry_points import each_way, result_compiled, value_in_compare
from helpers import CLASSES, METRICS, close, measure, near, tensor, to_numpy
from scipy.special import softmax
from scipy.stats import entropy

import keras_topk as kt
from keras_topk import functional as F
from keras_topk._backend.run import product


def kl(**options):
    return kt.KLDivergence(from_logits=True, **options)


@pytest.fixture
def parts(rng):
    """The teacher's queries and candidates, then the student's, which are narrower and positive."""
    shapes = (7, 5, 4), (CLASSES, 4), (7, 5, 3), (CLASSES, 3)
    return [x + 0.5 * (i > 1) for i, x in enumerate(rng.random(s, "float32") for s in shapes)]


@pytest.fixture
def small_pieces(monkeypatch):
    for name, size in [("_PIECE_SCORES", 1), ("_PIECE_ROWS", 16)]:
        monkeypatch.setattr(product, name, size)


def stored(parts):
    return softmax(parts[0] @ parts[1].T, -1), parts[2] @ parts[3].T


def products(a, b, c, d):
    return kt.DotProduct(a, b), kt.DotProduct(c, d)


@pytest.mark.any_backend
def test_every_soft_label_metric_equals_its_value_on_the_stored_softmax(parts, rng, small_pieces):
    def logs(*batch):
        refused = ("sparse_top_k", "recall", "precision", "average_precision")
        metrics = [make() for name, make in METRICS.items() if name not in refused]
        return kt.evaluate(metrics, *batch)

    weights = rng.integers(0, 3, (7, 5))
    assert logs(*products(*parts), weights) == pytest.approx(
        logs(*stored(parts), weights), 1e-4, 1e-6
    )


@pytest.mark.floor
def test_kl_divergence_eagerly_and_compiled(parts, small_pieces):
    p, logits = stored(parts)
    each = entropy(p, softmax(logits, -1), axis=-1)
    teacher, student = products(*parts)
    assert measure(kl(), teacher, student) == measure(kl(), teacher, logits) == close(each.mean())
    assert to_numpy(F.kl_divergence(teacher, student, from_logits=True)) == close(each)
    assert result_compiled(kl(), products, *parts) == close(each.mean())
    assert measure(kl(), teacher, teacher) == close(0)


def test_bias_exclusions_and_masks(parts, rng):
    bias, excluded = rng.normal(size=CLASSES), rng.integers(0, CLASSES, (7, 5, 1))
    logits = parts[0] @ parts[1].T + bias
    np.put_along_axis(logits, excluded, -np.inf, -1)
    each = entropy(softmax(logits, -1), softmax(stored(parts)[1], -1), axis=-1)
    parts[0][:, 3:], parts[2][:2] = 0, 0
    ours, theirs = (keras.layers.Masking()(tensor(x)) for x in parts[::2])
    teacher = kt.DotProduct(ours, parts[1], bias=bias, exclude=excluded)
    student = kt.DotProduct(theirs, parts[3])
    assert measure(kl(), teacher, student) == close(each[2:, :3].mean())
    line = kt.compare(teacher, {"student": student}).to_frame().iloc[1]
    assert [line.value, line.rows] == close([each[2:, :3].mean(), 15])


def test_compare_defaults_to_top_1_and_kl(parts):
    teacher, student = products(*parts)
    p, logits = stored(parts)
    models = {"student": student, "copy": kt.DotProduct(*parts[:2], dtype="bfloat16")}
    result = kt.compare(teacher, models)
    values = result.to_frame().set_index(["metric", "model"]).value
    assert values[:, "student"].to_dict() == close(
        kt.evaluate([kt.TopKCategoricalAccuracy(1), kl()], p, logits)
    )
    assert 0 < values["kl_divergence", "copy"] < 1e-4
    assert '"copy" is better than "student" on top-1 accuracy and kl_divergence' in repr(result)


@pytest.mark.any_backend
def test_frames_are_matched_by_name(parts):
    flat = [x.reshape(-1, x.shape[-1]) for x in parts]
    frames = [pd.DataFrame(x, [f"n{i}" for i in range(len(x))]) for x in flat]
    shuffled = [x.sample(frac=1, random_state=i) for i, x in enumerate(frames)]
    assert measure(kl(), *products(*shuffled)) == close(measure(kl(), *products(*flat)))


@pytest.mark.parametrize(("part", "message"), [(0, r"\(6, 5, 6\)"), (1, "vocabulary")])
def test_another_vocabulary_or_other_rows_raise(parts, part, message):
    metric = kl()
    metric.update_state(*products(*parts))
    counts, parts[part] = metric.counts(), parts[part][:-1]
    with pytest.raises(ValueError, match=message):
        metric.update_state(*products(*parts))
    with pytest.raises(ValueError, match=message):
        kt.compare(products(*parts)[0], {"student": products(*parts)[1]})
    assert metric.counts() == counts


@pytest.mark.any_backend
def test_a_teacher_with_nan_is_invalid(parts):
    parts[0][1, 2] = np.nan
    with pytest.warns(UserWarning, match="In 1 of its rows, the label"):
        assert np.isnan(measure(kl(), *products(*parts)))
    with pytest.raises(ValueError, match=r"Row \[1, 2\].*teacher"):
        kt.compare(products(*parts)[0], {"student": products(*parts)[1]})


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_dtype_rounds_the_scores_also_where_compiled(rng, dtype):
    queries, candidates = (rng.integers(-40, 40, (n, 4)).astype("float32") / 8 for n in (32, 20))
    exact, ids = queries @ candidates.T + 100, rng.integers(0, 20, 32)
    rounded = to_numpy(keras.ops.cast(keras.ops.cast(exact, dtype), "float32"))

    def scores(queries, candidates):
        return kt.DotProduct(queries, candidates, bias=candidates[:, 0] * 0 + 100, dtype=dtype)

    for make, y_true, batch in [
        (kt.CrossEntropy, (ids, rounded), lambda y, *x: (y, scores(*x))),
        (
            kt.KLDivergence,
            (softmax(rounded, -1), exact),
            lambda y, *x: (scores(*x), kt.DotProduct(*x)),
        ),
    ]:
        expected = measure(make(from_logits=True), *y_true)
        assert expected != close(
            measure(
                make(from_logits=True), softmax(exact, -1) if y_true[0].ndim > 1 else ids, exact
            ),
            1e-5,
        )
        arrays = ids, queries, candidates
        assert measure(make(from_logits=True), *batch(*arrays)) == near(expected)
        assert result_compiled(make(from_logits=True), batch, *arrays) == near(expected)
    with pytest.raises(ValueError, match="dtype"):
        kt.DotProduct(queries, candidates, dtype="int8")


@pytest.mark.any_backend
@each_way
@pytest.mark.parametrize("cls", [kt.RecallAtK, kt.PrecisionAtK, kt.MeanAveragePrecision])
def test_metrics_of_relevant_items_refuse_a_teacher(parts, way, cls):
    with pytest.raises(ValueError, match="Every class would count as relevant"):
        way(*products(*parts), cls(2))


@pytest.mark.any_backend
def test_padding_beside_a_teacher_needs_weights_and_not_ignore_class(parts):
    teacher, student = products(*parts)
    for call in [
        lambda: measure(kl(ignore_class=0), teacher, student),
        lambda: kt.evaluate([kl(), kl(ignore_class=-100, name="x")], teacher, student),
        lambda: F.kl_divergence(teacher, student, from_logits=True, ignore_class=0),
        lambda: value_in_compare(teacher, student, kl(ignore_class=0)),
        lambda: value_in_compare(teacher, student, kl(), ignore_class=0),
    ]:
        with pytest.raises(ValueError, match=r"ignore_class.*`sample_weight` of 0"):
            call()
    p, logits = stored(parts)
    each = entropy(p, softmax(logits, -1), axis=-1)
    is_real = np.broadcast_to(np.arange(5) < 3, (7, 5))
    assert measure(kl(), teacher, student, is_real) == close(each[:, :3].mean())
