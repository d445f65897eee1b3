"""Recall, precision and NDCG; labels of several ids; and scores that are a product."""

import functools

import keras
import numpy as np
import pandas as pd
import pytest
import reference
from answers import answer
from entry_points import result_compiled
from helpers import (
    BACKEND,
    CLASSES,
    METRICS,
    close,
    compiled,
    measure,
    near,
    only_on,
    tied_counts,
    to_numpy,
)
from scipy import sparse, stats
from sklearn.metrics import ndcg_score

import keras_topk as kt
from keras_topk import functional as F
from keras_topk._backend.run import product

ROW = [0.6, 0.3, 0.1]


def five(k, **options):
    classes = kt.RecallAtK, kt.PrecisionAtK, kt.NDCG, kt.MeanReciprocalRank
    return [cls(k, **options) for cls in (*classes, kt.SparseTopKCategoricalAccuracy)]


def brute_force(grades, scores, k):
    graded = [reference.recall, reference.precision, reference.ndcg]
    values = [reference.each_row(f, grades, scores, k=k).mean() for f in graded]
    binary = reference.reciprocal_rank, reference.top_k
    return values + [reference.each_row(f, grades > 0, scores, k=k).mean() for f in binary]


def values_of(metrics, *batch):
    return list(kt.evaluate(metrics, *batch).values())


def padded(grades):
    return np.where(grades > 0, np.arange(grades.shape[1]), -1).astype("int32")


@pytest.fixture
def small_pieces(monkeypatch):
    """Products in pieces of five rows, of which the last is short."""
    monkeypatch.setattr(product, "_PIECE_ROWS", 5)
    monkeypatch.setattr(product, "_PIECE_SCORES", 5)


@pytest.mark.parametrize("k", [1, 3, 9] if BACKEND == "torch" else [3])
def test_relevant_equals_brute_force_over_all_tie_breaks(rng, k):
    grades, scores = tied_counts(rng, 2, 40, CLASSES)
    scores[0, 0], scores[1, :3], scores[2, 1] = np.nan, -np.inf, np.inf
    label, expected = kt.Relevant(padded(grades), grades), brute_force(grades, scores, k)
    assert values_of(five(k), label, scores) == close(expected)
    assert [measure(metric, label, scores) for metric in five(k)[3:]] == close(expected[3:])
    assert values_of(five(k)[:3], grades, scores) == close(expected[:3])


@pytest.mark.any_backend
@pytest.mark.parametrize("ties", ["optimistic", "pessimistic", "first"])
def test_relevant_under_the_other_tie_rules(rng, ties):
    grades, scores = tied_counts(rng, 2, 40, CLASSES)
    rows = F.reciprocal_rank(kt.Relevant(padded(grades)[:, ::-1]), scores, None, ties=ties)
    if ties == "first":
        places = [
            (g[reference.first_order(s)] > 0).argmax() for g, s in zip(grades, scores, strict=True)
        ]
        expected = 1 / (np.array(places) + 1)
    else:
        expected = reference.each_row(reference.reciprocal_rank, grades > 0, scores, k=9, ties=ties)
    assert to_numpy(rows) == close(expected)


@pytest.mark.parametrize("levels", [1, 40, 10**6], ids=["all equal", "ties", "few ties"])
def test_wide_rows_equal_scikit_learn(rng, levels):
    scores = rng.integers(0, levels, (8, 5003)).astype("float32")
    grades = rng.integers(1, 4, scores.shape) * (rng.random(scores.shape) < 0.1)
    expected = ndcg_score(grades, scores, k=10)
    for label in (grades.astype("float32"), kt.Relevant(sparse.csr_array(grades))):
        assert measure(kt.NDCG(10), label, scores) == close(expected)


@pytest.mark.any_backend
def test_equals_trec_eval_on_scores_and_on_sorted_ids(rng):
    pytrec_eval = pytest.importorskip("pytrec_eval")
    scores = rng.permuted(np.tile(np.arange(300.0), (30, 1)), axis=1)
    grades = rng.integers(1, 4, scores.shape) * (rng.random(scores.shape) < 0.1)
    judged, run = (
        {str(q): {str(d): x for d, x in enumerate(row)} for q, row in enumerate(m.tolist())}
        for m in (grades, scores)
    )
    keys = "recall_10", "P_10", "ndcg_cut_10", "success_10", "recip_rank"
    results = pytrec_eval.RelevanceEvaluator(
        judged, {"recall", "P", "ndcg_cut", "success", "recip_rank"}
    ).evaluate(run)
    expected = [np.mean([x[key] for x in results.values()]) for key in keys]
    for y_pred, is_list in [(scores, False), (np.argsort(-scores), True)]:
        *metrics, _, hit = five(10, from_sorted_ids=is_list)
        metrics += [hit, kt.MeanReciprocalRank(None, from_sorted_ids=is_list)]
        assert values_of(metrics, kt.Relevant(sparse.csr_array(grades)), y_pred) == close(expected)


@pytest.mark.any_backend
@pytest.mark.parametrize("lead", [0, 4], ids=["untrained", "trained"])
def test_reciprocal_rank_without_a_cut_off_on_wide_rows(rng, lead):
    scores, ids = rng.normal(size=(80, 8200)).astype("float32"), rng.integers(0, 8200, 80)
    scores[np.arange(80), ids] += lead
    places = stats.rankdata(-scores, axis=1)[np.arange(80), ids]
    assert to_numpy(F.reciprocal_rank(ids, scores, None)) == pytest.approx(1 / places, rel=1e-5)


@pytest.mark.parametrize("above", [0, 50])
def test_reciprocal_rank_without_a_cut_off_is_exact_in_long_ties(above):
    cases = [(t, m) for t in (127, 129, 140, 1000, 20_000) for m in (1, 2, 9, 120)]
    labels, scores, expected = *np.zeros((2, len(cases), 20_050), "float32"), []
    for row, (tied, leaders) in enumerate(cases):
        scores[row, : above + tied], scores[row, :above] = 1, 2
        labels[row, above : above + leaders] = 1
        misses = np.arange(tied - leaders + 1)
        chance = stats.betabinom.pmf(misses, tied - leaders, 1, leaders)
        expected.append(np.sum(chance / (above + 1 + misses)))
    assert to_numpy(F.reciprocal_rank(labels, scores, None)) == pytest.approx(expected, rel=2e-5)


@pytest.mark.any_backend
def test_every_form_of_relevant_gives_the_same_result():
    lists, grades, scores = [[2, 0], [], [1]], [[1, 3], [], [2]], [ROW] * 3
    dense = np.array([[3, 0, 1], [0, 0, 0], [0, 2, 0]])
    expected = values_of(five(2)[:3], dense, scores)
    for label in [
        kt.Relevant(lists, grades),
        kt.Relevant(pd.Series(lists), pd.Series(grades)),
        kt.Relevant(
            [[2, 0, 2, -1], [1, -1, -1, -1], [-1, 1, 1, 0]],
            [[1, 3, 0.5, 9], [0, 1, 1, 1], [5, 2, 2, 0]],
        ),
        kt.Relevant(sparse.coo_matrix(dense)),
    ]:
        assert values_of(five(2)[:3], label, scores) == close(expected)
    by_user = kt.Relevant(pd.Series([{1}, {0}], ["b", "a"]))
    queries = pd.DataFrame(np.eye(2), ["a", "b"])
    assert values_of([kt.RecallAtK(1)], by_user, kt.DotProduct(queries, np.eye(2))) == [1]
    assert kt.evaluate([kt.NDCG()], kt.Relevant([[], []]), [ROW] * 2) == {"ndcg_at_10": 0}


@pytest.mark.parametrize(("ids", "grades"), [(3, 1), (-2, 1), (0.5, 1), (1, np.nan)])
def test_a_bad_id_or_grade_is_invalid(ids, grades):
    label = kt.Relevant(*np.array([[[0, -1], [0, ids]], [[1, 1], [1, grades]]], "float32"))
    metric = kt.RecallAtK(1)
    assert np.isnan(measure(metric, label, [ROW] * 2))
    assert metric.counts() == (1, 1, 1)


def test_among_sorted_ids_padding_matches_nothing_and_a_repeat_counts_once():
    label, listed = kt.Relevant([[7, 9, -1]]), [[-1, 9, 9, 7]]
    gain = 1 / np.log2(3) / (1 + 1 / np.log2(3))
    assert values_of(five(3, from_sorted_ids=True), label, listed) == close(
        [0.5, 1 / 3, gain, 0.5, 1]
    )


@pytest.mark.any_backend
@pytest.mark.parametrize(
    "name", ["soft_top_k", "label_share", "brier", "by_class", "row_mean", "calibration"]
)
def test_other_metrics_refuse_relevant(name):
    with pytest.raises(ValueError, match="take `Relevant`"):
        METRICS[name]().update_state(kt.Relevant([[0]]), np.ones((1, CLASSES)))


def factors(rng, rows=24):
    """Small whole numbers, so that every product is exact and many are tied."""
    shapes = (rows, 2), (CLASSES, 2), (CLASSES,)
    queries, candidates, bias = (rng.integers(0, 2, shape).astype("float32") for shape in shapes)
    return queries, candidates, bias + 1


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize(
    "name", METRICS if BACKEND == "torch" else ["by_class", "by_group", "row_mean"]
)
def test_a_product_equals_its_stored_scores(rng, name):
    (queries, candidates, bias), weights = factors(rng), rng.random(24)
    votes = tied_counts(rng, 24, CLASSES)
    labels = votes.argmax(1) if name in ("sparse_top_k", "by_group") else votes
    expected = answer(name, labels, queries @ candidates.T + bias, weights)
    y_pred = kt.DotProduct(queries.reshape(4, 6, 2), candidates, bias=bias)
    batch = labels.reshape(4, 6, *labels.shape[1:]), y_pred, weights.reshape(4, 6)
    assert measure(METRICS[name](), *batch) == near(expected)


@pytest.mark.floor
@pytest.mark.usefixtures("small_pieces")
def test_relevant_and_a_product_with_exclusions_eagerly_and_compiled(rng):
    (queries, candidates, _), grades = factors(rng), tied_counts(rng, 24, CLASSES)
    seen = rng.random((24, CLASSES)) < 0.2
    scores = np.where(seen, -np.inf, queries @ candidates.T)
    expected = reference.each_row(reference.ndcg, grades, scores, k=3)

    def batch(ids, grades, queries, candidates, seen):
        return kt.Relevant(ids, grades), kt.DotProduct(queries, candidates, exclude=seen)

    arrays = padded(grades), grades, queries, candidates, padded(seen)
    assert to_numpy(F.ndcg(*batch(*arrays), 3)) == close(expected)
    assert result_compiled(kt.NDCG(3), batch, *arrays) == close(expected.mean())


@only_on("jax")
def test_a_jitted_step_takes_them_as_arguments():
    metric = kt.RecallAtK(1)
    batch = kt.Relevant([[0, 1], [1]]), kt.DotProduct(np.eye(2), np.eye(2))
    state = compiled(metric.stateless_update_state)(metric.stateless_reset_state(), *batch)
    assert float(metric.stateless_result(state)) == 0.75


@only_on("tensorflow")
@pytest.mark.usefixtures("small_pieces")
def test_a_product_of_an_unknown_number_of_rows(rng):
    import tensorflow as tf

    (queries, candidates, _), metric, ids = factors(rng), METRICS["ndcg"](), rng.integers(0, 6, 24)
    specs = [tf.TensorSpec([None, None], "int64"), tf.TensorSpec([None, 2])]
    step = tf.function(lambda y, q: metric(kt.Relevant(y), kt.DotProduct(q, candidates)), specs)
    assert float(step(ids[:, None], queries)) == near(answer("ndcg", ids, queries @ candidates.T))


@pytest.mark.parametrize(("rows", "items"), [(1, 3001), (3, 3001), (70, 3001), (20, 11)])
def test_collapsed_embeddings_score_chance(rng, rows, items):
    queries = rng.normal(size=(rows, 37)).astype("float32")
    candidates = np.tile(rng.normal(size=37).astype("float32"), (items, 1))
    label = kt.Relevant(np.tile([0, items - 1], (rows, 1)))
    rows = F.recall_at_k(label, kt.DotProduct(queries, candidates), 10)
    assert to_numpy(rows) == close(np.full(len(queries), 10 / items))


def test_a_nan_embedding_is_a_nan_score_and_a_bad_exclusion_is_invalid():
    queries = np.array([[1, 0], [np.nan, 0], [1, 0]], "float32")
    y_pred = kt.DotProduct(queries, np.eye(2), exclude=[[], [], [2]])
    hit, loss = kt.RecallAtK(1), kt.CrossEntropy(from_logits=True)
    kt.evaluate([hit, loss], [0, 0, 0], y_pred)
    assert (hit.counts(), loss.counts()[1:]) == ((1, 2, 1), (1, 2))


@pytest.mark.any_backend
@pytest.mark.parametrize(
    ("batch", "message"),
    [
        (lambda: ([0], kt.DotProduct([[1, 2, 3]], np.eye(2))), "as many dimensions"),
        (lambda: ([0], kt.DotProduct([[1, 2]], np.eye(2), bias=[1])), "`bias` has shape"),
        (lambda: ([0], kt.DotProduct([[1, 2]], np.eye(2), exclude=[[0], [1]])), "`exclude` has"),
        (lambda: ([0], kt.DotProduct([[1, 2]], np.eye(2), exclude=sparse.eye(1, 3))), "`exclude`"),
        (lambda: ([0, 1], kt.DotProduct([[1, 2]], np.eye(2))), "`y_true` has shape"),
        (lambda: (kt.Relevant([[0], [1]]), [ROW]), "`Relevant` has rows"),
        (lambda: (kt.Relevant(sparse.eye(1, 4)), [ROW]), "4 columns"),
        (lambda: (kt.Relevant([[0, 1], [1]], [[1], [1, 1]]), [ROW] * 2), "one grade for each"),
        (lambda: (kt.Relevant([{0: 0, 1: 2}]), [ROW]), "`ids` holds a dict"),
        (lambda: (kt.Relevant([[0, 1]], [{0: 0, 1: 2}]), [ROW]), "`grades` holds a dict"),
    ],
)
def test_a_mismatch_raises_and_leaves_the_counts(batch, message):
    metric = kt.RecallAtK(1)
    metric.update_state([0], [ROW])
    for update in (metric.update_state, functools.partial(kt.evaluate, [metric])):
        with pytest.raises(ValueError, match=message):
            update(*batch())
    assert metric.counts() == (1, 1, 0)


@pytest.mark.any_backend
def test_evaluate_resets_and_equals_each_metric_in_batches_with_progress(rng, monkeypatch, capsys):
    monkeypatch.setattr("keras_topk.evaluation._BATCH_ROWS", 4)
    (queries, candidates, bias), ids, weights = factors(rng), rng.integers(0, 6, 24), rng.random(24)
    metrics = [make(name=name) for name, make in METRICS.items()]
    kt.evaluate(metrics, ids[:2], np.ones((2, CLASSES)))
    assert not capsys.readouterr().out
    results = values_of(metrics, ids, kt.DotProduct(queries, candidates, bias=bias), weights)
    assert results == near(
        [answer(n, ids, queries @ candidates.T + bias, weights) for n in METRICS]
    )
    assert "6/6" in capsys.readouterr().out


@only_on("torch")
def test_evaluate_multiplies_and_selects_once(rng):
    import torch

    batch = kt.Relevant([[1, 2]] * 20), kt.DotProduct(rng.random((20, 4)), rng.random((50, 4)))
    with torch.profiler.profile(record_shapes=True) as profile:
        kt.evaluate([*five(3)[::-1], kt.RecallAtK(5)], *batch)
    calls = [(event.name, event.input_shapes[:1]) for event in profile.events()]
    assert calls.count(("aten::mm", [[20, 4]])) == calls.count(("aten::topk", [[20, 50]])) == 1


def test_evaluate_drives_early_stopping():
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(2)])
    model.compile(keras.optimizers.SGD(0.0), "mse")

    def log(epoch, logs):
        scores = kt.DotProduct(model(np.eye(2)), model.layers[0].kernel)
        logs.update(kt.evaluate([kt.NDCG(1)], [0, 1], scores))

    stop = keras.callbacks.EarlyStopping("ndcg_at_1", patience=2, mode="max")
    callbacks = [keras.callbacks.LambdaCallback(on_epoch_end=log), stop]
    history = model.fit(np.eye(2), np.eye(2), epochs=9, callbacks=callbacks, verbose=0).history
    assert len(history["ndcg_at_1"]) == 3


@pytest.mark.any_backend
def test_a_report_and_a_comparison_read_a_product(rng, monkeypatch):
    monkeypatch.setattr("keras_topk.report.read.chunks._MAX_ROWS", 256)
    (queries, candidates, _), ids = factors(rng, 700), rng.integers(0, CLASSES, (100, 7))
    queries = queries.reshape(100, 7, 2)
    lazy = {n: kt.DotProduct(queries, c) for n, c in [("a", candidates), ("b", candidates[::-1])]}
    stored = {"a": queries @ candidates.T, "b": queries @ candidates[::-1].T}
    reports = [
        kt.Report.from_predictions(ids, x["a"], reference=x["b"], from_logits=True).to_dict()
        for x in (lazy, stored)
    ]
    assert reports[0] == reports[1]
    lists = np.stack([ids, rng.integers(-1, CLASSES, ids.shape)], -1)
    lists[..., 1][~lists.any(-1)] = -1
    dense = (lists[..., None] == np.arange(CLASSES)).any(-2)
    metrics = [kt.NDCG(2), kt.MeanReciprocalRank(None)]
    tables = [
        kt.compare(*x, metrics=metrics).to_frame()
        for x in [(kt.Relevant(lists), lazy), (dense, stored)]
    ]
    pd.testing.assert_frame_equal(*tables, atol=1e-5)
    with pytest.raises(ValueError, match="compare"):
        kt.Report.from_predictions(kt.Relevant(lists), lazy["a"], from_logits=True)


@pytest.fixture(scope="module")
def lastfm(data_folder):
    def read(name):
        users, artists = np.loadtxt(data_folder / "lastfm" / name, int, usecols=(0, 1)).T - 1
        return (sparse.csr_array((np.ones(len(users)), (users, artists)), (1892, 4489)) > 0) * 1.0

    train = read("data1.txt")
    dense, together = train.toarray().astype("float32"), (train.T @ train).toarray()
    return kt.Relevant(read("test1.txt")), {
        "popular": kt.DotProduct(np.ones((1892, 1)), dense.sum(0)[:, None], exclude=train),
        "neighbours": kt.DotProduct(dense, together, exclude=train),
        "nothing excluded": kt.DotProduct(dense, together),
    }


@pytest.mark.any_backend
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("popular", [0.037032, 0.009483, 0.021212, 0.029714, 0.172192]),
        ("neighbours", [0.221469, 0.061854, 0.171933, 0.283192, 0.689981]),
        ("nothing excluded", [0.124605, 0.033957, 0.059321, 0.049592, 0.476930]),
    ],
)
def test_lastfm(lastfm, name, expected):
    metrics, (label, models) = five(20), lastfm
    assert values_of(metrics, label, models[name]) == close(expected, 1e-5)
    assert metrics[0].counts().total == 1858


@pytest.mark.any_backend
def test_lastfm_comparison(lastfm):
    label, models = lastfm
    two = {name: models[name] for name in ("popular", "neighbours")}
    line = (
        kt.compare(label, two, metrics=[kt.NDCG(20)])
        .to_frame()
        .set_index("model")
        .loc["neighbours"]
    )
    gain = line[["difference", "difference_low", "difference_high"]].tolist()
    assert gain == close([0.150720, 0.142898, 0.158542], 1e-5)
