"""Judgements and search results with ids of any kind, against pytrec_eval and brute force."""

import numpy as np
import pandas as pd
import pytest
import reference
from helpers import close, compiled, tensor, tied_counts, to_numpy

import keras_topk as kt
from keras_topk import functional as F

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
TREC = {
    "ndcg_cut_10": lambda: kt.NDCG(10),
    "recall_20": lambda: kt.RecallAtK(20),
    "P_5": lambda: kt.PrecisionAtK(5),
    "recip_rank": lambda: kt.MeanReciprocalRank(None),
    "map": lambda: kt.MeanAveragePrecision(None),
    "map_cut_10": lambda: kt.MeanAveragePrecision(10),
    "success_5": lambda: kt.TopKCategoricalAccuracy(5),
}
QRELS = {"q1": {"d3": 2, "d9": 1, "d4": 0}, "q2": {"d1": 1}, "q3": {"d4": 1}, "q4": {"d1": 0}}
RUN = {"q2": {"d2": 5.0, "d1": 4.0, "d7": 1.0}, "q1": {"d4": 3.0, "d9": 7.1}, "q9": {"d1": 1.0}}
RECALL_AND_MRR = [(0.5 + 1 + 0) / 3, (1 + 0.5 + 0) / 3]


def values_of(y_true, y_pred, *more, **options):
    metrics = [kt.RecallAtK(**options), kt.MeanReciprocalRank(**options)]
    return list(kt.evaluate(metrics, y_true, y_pred, *more).values())


def table(nested):
    return pd.Series({(q, d): x for q, row in nested.items() for d, x in row.items()})


def renamed(nested, rename):
    return {rename(q): {rename(d): x for d, x in row.items()} for q, row in nested.items()}


def trec_eval(qrels, run):
    pytrec_eval = pytest.importorskip("pytrec_eval")
    found = pytrec_eval.RelevanceEvaluator(qrels, set(TREC)).evaluate(run)
    judged = [q for q, row in qrels.items() if max(row.values()) > 0]
    return [np.mean([found.get(q, {}).get(name, 0) for q in judged]) for name in TREC]


@pytest.fixture
def qrels(rng):
    """Documents from 50 on are in no index."""
    picks = (rng.choice(60, rng.integers(1, 12), replace=False) for _ in range(40))
    return {f"q{i}": {f"d{d}": int(rng.integers(-1, 4)) for d in x} for i, x in enumerate(picks)}


@pytest.fixture
def run(rng):
    picks = {i: rng.choice(50, rng.integers(0, 40), replace=False) for i in range(5, 45)}
    return {f"q{i}": {f"d{d}": rng.normal() for d in x} for i, x in picks.items()}


@pytest.fixture
def dense(rng):
    queries = pd.DataFrame(rng.normal(size=(40, 4)), [f"q{i}" for i in rng.permutation(40) + 3])
    documents = pd.DataFrame(rng.normal(size=(50, 4)), [f"d{i}" for i in rng.permutation(50)])
    return kt.DotProduct(queries, documents), queries @ documents.T


@pytest.mark.floor
def test_runs_match_pytrec_eval(qrels, run, dense):
    product, scores = dense
    for y_pred, as_run in [(kt.Retrieved(run), run), (product, scores.T.to_dict())]:
        expected = trec_eval(qrels, as_run)
        logs = kt.evaluate([make() for make in TREC.values()], kt.Relevant(qrels), y_pred)
        assert list(logs.values()) == close(expected)
        alone = [float(make()(kt.Relevant(qrels), y_pred)) for make in TREC.values()]
        assert alone == close(expected)


@pytest.mark.any_backend
def test_models_of_any_kind_and_depth_are_compared(qrels, run, dense):
    product, scores = dense
    short = {q: sorted(row, key=row.get, reverse=True)[:3] for q, row in run.items()}
    models = {"run": kt.Retrieved(run), "short": kt.Retrieved(short), "dense": product}
    as_runs = run, {q: {d: run[q][d] for d in x} for q, x in short.items()}, scores.T.to_dict()
    topics = pd.Series(np.arange(40) % 2, list(qrels), name="topic")
    metrics = [make() for make in TREC.values()]
    lines = kt.compare(
        kt.Relevant(qrels), models | {"stored": scores}, metrics=metrics, groups=topics[::-1]
    ).to_frame()
    for name, as_run in zip([*models, "stored"], [*as_runs, as_runs[-1]], strict=True):
        own = lines[lines.model == name]
        assert own[own.group.isna()].value.tolist() == close(trec_eval(qrels, as_run))
        odd = {q: row for q, row in qrels.items() if topics[q]}
        assert own[own.group == "1"].value.tolist() == close(trec_eval(odd, as_run))


@pytest.mark.any_backend
@pytest.mark.parametrize(
    ("label", "results"),
    [
        (QRELS, RUN),
        (table(QRELS).sample(frac=1, random_state=0), table(RUN).sample(frac=1, random_state=1)),
        ({"q1": ["d3", "d9"], "q2": {"d1"}, "q3": ("d4",), "q4": []}, RUN),
        (QRELS, {"q1": ["d9", "d4", "d9"], "q2": np.array(["d2", "d1"]), "q3": []}),
        (QRELS, pd.Series([["d2", "d1"], ["d9"]], ["q2", "q1"])),
        (renamed(QRELS, lambda x: int(x[1:])), renamed(RUN, lambda x: x[1:])),
        (renamed(QRELS, lambda x: x[1:]), table(renamed(RUN, lambda x: float(x[1:])))),
        (renamed(QRELS, str.encode), RUN),
        ([[3, 9], [1], [4]], {0: [tensor(9)], 1: list(tensor([2, 1])), 2: []}),
        (
            pd.DataFrame({"doc_1": ["d3", "d1", "d4"], "doc_2": ["d9", None, None]}).to_numpy(),
            [["d9"], ["d2", "d1"], []],
        ),
        (renamed(QRELS, lambda x: 2**62 + int(x[1:])), renamed(RUN, lambda x: 2**62 + int(x[1:]))),
        ([["d3", "d9"], ["d1"], ["d4"]], [["d9"], ["d2", "d1"], []]),
        ([["d3", "d9"], ["d1", None], ["d4", -1]], {0: ["d9"], 1: ["d2", "d1"], 2: []}),
        (np.array([[3, 9], [1, -1], [4, -1]]), tensor([[9, -1], [2, 1], [-1, -1]])),
        (np.eye(10, dtype=bool)[[[3, 9], [1, 1], [4, 4]]].any(1), [[9], [2, 1], [77]]),
    ],
)
def test_every_form_gives_the_same_result(label, results):
    assert values_of(kt.Relevant(label), kt.Retrieved(results)) == close(RECALL_AND_MRR)


@pytest.mark.any_backend
def test_one_id_a_row_weights_and_ignored_ids():
    results = kt.Retrieved([[7, 0], [0, 5]])
    assert values_of([7, 5], results) == [1, 0.75]
    assert values_of(kt.Relevant([[0, 0, 3], [5, 0, 0]]), results, ignore_class=0) == [0.5, 0.25]
    weights = pd.Series([0, 0, 3, 1], ["q4", "q3", "q2", "q1"])
    assert values_of(kt.Relevant(QRELS), kt.Retrieved(RUN), weights) == [3.5 / 4, 2.5 / 4]
    each = F.recall_at_k(kt.Relevant(QRELS), kt.Retrieved(RUN))
    assert to_numpy(each).tolist() == close([0.5, 1, 0, np.nan])


@pytest.mark.any_backend
def test_ids_are_exact_text_and_scores_keep_their_digits():
    run = kt.Retrieved({"q": {"AB": 3, "7": 2, "ab": 1 + 1e-12, "x": 1}})
    assert values_of(kt.Relevant({"q": ["ab", "007"]}), run) == close([0.5, 1 / 3])


@pytest.mark.any_backend
def test_exclusions_by_query():
    items = pd.DataFrame([[3.0], [2.0], [1.0]], list("abc"))
    users = pd.DataFrame([[1.0], [1.0]], ["u", "v"])
    scores = kt.DotProduct(users, items, exclude={"v": ["a", "gone"], "other": ["b"]})
    assert values_of(kt.Relevant({"u": ["c"], "v": ["c"]}), scores) == close(
        [1, (1 / 3 + 1 / 2) / 2]
    )


def test_ties_match_brute_force(rng):
    grades, scores = tied_counts(rng, 30, 6), tied_counts(rng, 30, 6).astype(float)
    scores[rng.random(scores.shape) < 0.2] = -np.inf
    label = kt.Relevant({q: dict(enumerate(row)) for q, row in enumerate(grades)})
    run = {q: {d: x for d, x in enumerate(row) if x > -np.inf} for q, row in enumerate(scores)}
    for ours, theirs, k in [
        (F.average_precision, reference.average_precision, 3),
        (F.average_precision, reference.average_precision, None),
        (F.ndcg, reference.ndcg, 3),
        (F.recall_at_k, reference.recall, 2),
    ]:
        expected = reference.each_row(theirs, grades, scores, k=k)
        for batch in [(label, kt.Retrieved(run)), (grades, scores)]:
            assert to_numpy(ours(*batch, k)) == close(expected)
    expected = reference.each_row(reference.reciprocal_rank, grades > 0, scores, k=3)
    assert to_numpy(F.reciprocal_rank(label, kt.Retrieved(run), 3)) == close(expected)


@pytest.mark.parametrize("k", [None, 3000])
def test_average_precision_in_long_ties(rng, k):
    scores = rng.integers(0, [[1], [3], [40]], (3, 5000)).astype("float32")
    relevant = rng.random(scores.shape) < [[0.5], [0.01], [0.1]]

    def by_definition(label, row):
        total = 0.0
        for level in np.unique(row):
            n, r = np.sum(row == level), label[row == level].sum()
            a, above = np.sum(row > level), label[row > level].sum()
            j = np.arange(1, n + 1)[: max((k or 5000) - a, 0)]
            total += np.sum(r / n * (above + 1 + (j - 1) * (r - 1) / (n - 1)) / (a + j))
        return total / label.sum()

    expected = pytest.approx(list(map(by_definition, relevant, scores)), rel=1e-4)
    assert to_numpy(F.average_precision(kt.Relevant(relevant), scores, k)) == expected
    step = compiled(lambda y, x: F.average_precision(y, x, k))
    assert to_numpy(step(tensor(relevant, "float32"), tensor(scores))) == expected


@pytest.mark.any_backend
def test_one_deep_query_changes_no_other():
    run = {q: list(range(50_000 if q == 7 else 10)) for q in range(300)}
    label = kt.Relevant({q: [q % 20] for q in run})
    expected = [0.5, sum(1 / place for place in range(1, 11)) / 20]
    assert values_of(label, kt.Retrieved(run)) == close(expected)
    assert kt.compare(label, {"a": kt.Retrieved(run)}).to_frame().value[1:].tolist() == close(
        expected
    )


@pytest.mark.any_backend
@pytest.mark.parametrize(
    ("make_results", "message"),
    [
        (lambda: kt.Retrieved({"Q1": ["d3"]}), "no queries in common"),
        (lambda: kt.Retrieved([["d3"]] * 4), "never taken for ids"),
        (lambda: kt.Retrieved(pd.concat([table(RUN)] * 2)), "twice"),
        (lambda: kt.Retrieved({"q1": {"d3": np.nan}}), "NaN score, for 'd3'"),
        (lambda: kt.Retrieved({"q1": {"d3", "d9"}}), "ordered list"),
        (lambda: kt.Retrieved({"q1": pd.Series(["d3"])}), "a list of ids"),
        (lambda: kt.Retrieved([[0.3, 0.7]]), "fractions"),
        (lambda: kt.Retrieved({"q1": [("d3", 0.7)]}), "a dict of scores"),
        (lambda: kt.Retrieved({"q1": [{"id": "d3", "score": 0.7}]}), "a dict of scores"),
        (lambda: kt.Retrieved(pd.DataFrame({"query": [0, 1], "doc": [3, 9]})), "long table"),
        (lambda: RUN, "is a dict"),
        (lambda: kt.DotProduct(pd.DataFrame([[1.0]], ["q1"]), [[1.0], [2.0]]), "ids as its index"),
        (lambda: kt.DotProduct(*(pd.DataFrame(1.0, x, [0]) for x in (["q1"], ["d3"] * 2))), "'d3'"),
    ],
)
def test_bad_results_raise_and_leave_the_counts(make_results, message):
    metric = kt.RecallAtK()
    metric.update_state(kt.Relevant(QRELS), kt.Retrieved(RUN))
    with pytest.raises(ValueError, match=message):
        metric.update_state(kt.Relevant(QRELS), make_results())
    assert metric.counts() == (1.5, 3, 0)


@pytest.mark.any_backend
def test_only_metrics_that_rank_take_search_results():
    with pytest.raises(ValueError, match="`Retrieved`"):
        kt.BrierScore()(kt.Relevant(QRELS), kt.Retrieved(RUN))
