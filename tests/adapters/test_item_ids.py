"""The ids of items are exact, and are never confused with positions or with scores."""

import io
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from entry_points import each_way, result_compiled, value_in_compare
from helpers import BACKEND, close, measure, tensor
from report_helpers import analyse
from scipy import sparse

import keras_topk as kt
from keras_topk._backend import ops

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
any_backend = pytest.mark.any_backend
BIG = 2**62 + 1
ITEMS = [[3.0], [2.0], [1.0]]  # ranked in this order by the query [1.0]


def recall(k=1):
    return kt.RecallAtK(k)


def catalogue(candidate_ids, **options):
    return kt.DotProduct([[1.0]], ITEMS, candidate_ids=candidate_ids, **options)


@any_backend
@each_way
def test_one_title_that_is_a_number_does_not_turn_positions_into_names(way):
    assert way(kt.Relevant([[0]]), catalogue(["Up", "Jaws", "Heat"]), recall()) == 1
    mixed = ["Up", "1917", "Heat"]
    for label in (kt.Relevant([[0]]), [0]):
        with pytest.raises(ValueError, match=r"'Up' and '1917'.*as text"):
            way(label, catalogue(mixed), recall())
    with pytest.raises(ValueError, match="`exclude` holds integers"):
        catalogue(mixed, exclude=[[0]])
    assert way(kt.Relevant([["1917"]]), catalogue(mixed, exclude=[["Up"]]), recall()) == 1


@any_backend
@each_way
def test_text_is_never_a_position(way):
    for y_pred in (catalogue(None), [[3.0, 2.0, 1.0]]):
        for label in ([["0"]], {0: ["0"]}):
            with pytest.raises(ValueError, match=r"text '0'.*no names"):
                way(kt.Relevant(label), y_pred, recall())
    with pytest.raises(ValueError, match="`exclude` holds the text '0'"):
        catalogue(None, exclude=[["0"]])
    assert way(kt.Relevant([["0"]]), catalogue(range(3)), recall()) == 1
    assert way(kt.Relevant([["2"]]), catalogue([2, 0, 1]), recall()) == 1


@any_backend
@each_way
def test_some_id_must_be_among_the_named_candidates(way):
    names = ["a", "b", "c"]
    with pytest.raises(ValueError, match="None of the relevant ids, such as 'A'"):
        way(kt.Relevant([["A"]]), catalogue(names), recall())
    with pytest.raises(ValueError, match="None of the ids in `exclude`, such as 'A'"):
        catalogue(names, exclude=[["A"]])
    assert (
        way(kt.Relevant([["b", "gone"]]), catalogue(names, exclude=[["a", "A"]]), recall()) == 0.5
    )
    assert way(kt.Relevant([["a"]]), catalogue(names, exclude=[[]]), recall()) == 1


@any_backend
@pytest.mark.parametrize("count", [1, 1000])
@pytest.mark.parametrize(("judged", "retrieved"), [("d7", "D7"), ("d7", "d7 "), (7, "7.0")])
def test_results_that_only_nearly_match_are_refused(count, judged, retrieved):
    label = kt.Relevant([[judged]] * count)
    with pytest.raises(ValueError, match="some nearly are"):
        measure(recall(), label, kt.Retrieved([["other", retrieved]] * count))
    assert measure(recall(), label, kt.Retrieved([["other", "d8"]] * count)) == 0
    assert measure(recall(), label, kt.Retrieved([[retrieved, judged]] * count)) == 0


QRELS_FILE = "NA 0 null 1\nNA 0 007 0\nq2 0 -1 2\n"
RUN_FILE = "q2 Q0 -1 1 9.5 bm25\nNA Q0 7 1 3.0 bm25\nNA Q0 null 2 2.0 bm25\n"


def read_trec(text, **options):
    return pd.read_csv(
        io.StringIO(text), sep=r"\s+", header=None, dtype={0: str, 2: str}, **options
    )


@any_backend
def test_a_trec_file_must_be_indexed_and_keep_its_ids():
    qrels, run = (read_trec(text, keep_default_na=False) for text in (QRELS_FILE, RUN_FILE))
    label, results = kt.Relevant(qrels.set_index([0, 2])[3]), kt.Retrieved(run.set_index([0, 2])[4])
    assert measure(kt.MeanReciprocalRank(), label, results) == 0.75
    for make, frame in [(kt.Relevant, qrels), (kt.Retrieved, run), (kt.Relevant, qrels[[3]])]:
        with pytest.raises(ValueError, match=r"set_index\(\[query, item\]\)\[column\].*to_numpy"):
            make(frame)
    with pytest.raises(ValueError, match="keep_default_na=False"):
        kt.Relevant(read_trec(QRELS_FILE).set_index([0, 2])[3])
    with pytest.raises(ValueError, match="3 levels"):
        kt.Relevant(qrels.set_index([0, 1, 2])[3])


@any_backend
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_boolean_frame_is_a_mask(frame):
    mask = frame({"c": [False], "a": [True]})
    assert measure(recall(), kt.Relevant(mask), catalogue(["a", "b", "c"])) == 1


@any_backend
@pytest.mark.parametrize(
    ("label", "results"),
    [
        ([[BIG]], [[BIG, 2**63 + 5]]),
        ([[BIG, None]], [[BIG, None]]),
        ([[BIG, np.nan]], [[BIG]]),
        ([[2**70 + 1]], [[2**70 + 1, 2**70]]),
        ([[2**63 + 5]], np.array([[2**63 + 5, 2**63 + 4]], "uint64")),
        ([[str(BIG)]], np.array([[BIG, -1]])),
        (pd.Series([BIG, None], dtype="Int64"), [[BIG], [3]]),
        (pl.Series([BIG, None]), [[BIG], [3]]),
        ([["-1"]], [["-1"]]),
        ({"q": ["-1"]}, {"q": {"-1": 1.0}}),
        ([[None, "None"]], [["None", None]]),
        ([[uuid.UUID(int=5)]], [[str(uuid.UUID(int=5))]]),
        (np.array([[3.0, np.nan]]), [[3]]),
    ],
)
def test_ids_are_exact(label, results):
    assert measure(recall(), kt.Relevant(label), kt.Retrieved(results)) == 1


@any_backend
def test_neighbouring_ids_and_padding_do_not_match():
    for label, results in [
        ([[BIG]], [[BIG - 1, None]]),
        ([["-1"]], [[-1]]),
        ([["None"]], [[None]]),
    ]:
        assert measure(recall(), kt.Relevant(label), kt.Retrieved(results)) == 0
    assert measure(recall(), kt.Relevant([[2**63 + 1]]), catalogue([2**63 + 1, 2**63, -4])) == 1


@any_backend
@pytest.mark.parametrize(("dtype", "limit"), [("float64", 2**53), ("float32", 2**24)])
def test_a_float_id_that_may_have_been_rounded_is_refused(dtype, limit):
    exact, rounded = np.array([[limit - 1]], dtype), np.array([[limit]], dtype)
    assert measure(recall(), kt.Relevant(exact), kt.Retrieved([[limit - 1]])) == 1
    for make in (kt.Relevant, kt.Retrieved):
        for given in (rounded, list(rounded), {"q": rounded[0]}, [[None, rounded[0, 0]]]):
            with pytest.raises(ValueError, match="rounds whole numbers"):
                make(given)


@pytest.mark.skipif(BACKEND == "jax", reason="JAX's tensors have 32 bits by default")
@pytest.mark.parametrize("has_grades", [False, True])
def test_ids_above_32_bits_survive_on_a_device_and_when_compiled(monkeypatch, has_grades):
    """Keras's own operations would narrow them."""
    ids, retrieved = np.array([[2**40 + 1, 0]]), np.array([[2**40 + 1, 5]])
    metric = kt.RecallAtK(1, from_sorted_ids=True)

    def batch(ids, retrieved, grades):
        return kt.Relevant(ids, grades if has_grades else None), retrieved

    arrays = tensor(ids, "int64"), tensor(retrieved, "int64"), tensor([[1.0, 1.0]])
    assert result_compiled(metric, batch, *arrays) == 0.5
    monkeypatch.setattr(ops, "is_on_cpu", lambda x: False)
    metric.reset_state()
    metric.update_state(*batch(*arrays))
    metric.update_state(*batch(0 * arrays[0], *arrays[1:]))
    assert metric.counts() == (0.5, 1, 1)


@each_way
@pytest.mark.parametrize("is_on_cpu", [True, False])
def test_a_candidate_with_nan_is_named(monkeypatch, way, is_on_cpu):
    if not is_on_cpu and way.__name__ == "value_of_metric":
        pytest.skip("An update does not wait for a device")
    monkeypatch.setattr(ops, "is_on_cpu", lambda x: is_on_cpu)
    items = tensor([[1.0, 0.0], [0.0, np.nan]])
    with pytest.raises(ValueError, match="candidate in row 1 has NaN"):
        way([0], kt.DotProduct([[1.0, 0.0]], items), recall())
    with pytest.raises(ValueError, match="candidate 'b' has a NaN bias"):
        way([0], catalogue(["a", "b", "c"], bias=[0, np.nan, 0]), recall())


@any_backend
def test_large_candidates_and_a_bias_of_minus_infinity_are_valid():
    items = np.array([[60_000, 60_000], [1, 1], [2, 2]], "float16")
    assert measure(recall(), [2], kt.DotProduct([[1.0, 1.0]], items, bias=[-np.inf, 0, 0])) == 1


@any_backend
@each_way
@pytest.mark.parametrize("dtype", ["int64", "int16", "uint32", "uint8"])
def test_integers_beside_relevant_could_be_ids(way, dtype):
    label, found = kt.Relevant([[2]]), np.array([[2, 1, 0]], dtype)
    with pytest.raises(ValueError, match=r"could be ids.*Retrieved"):
        way(label, found, recall())
    assert way(label, kt.Retrieved(found), recall()) == 1
    assert way(label, found.astype(float), recall()) == 0


@any_backend
@each_way
def test_one_id_for_each_query_needs_no_list(way):
    assert way(kt.Relevant({"q": "d1"}), kt.Retrieved({"q": ["d1", "d"]}), recall()) == 1
    table = pd.DataFrame({"gold_id": [0, 0, 1], "gold_name": ["x", "x", "y"]}, index=[9, 4, 6])
    scores = np.array([[1.0, 0.0], [1.0, 0.0], [1.0, 0.0]])
    for gold in (table.gold_id, table.gold_id.tolist(), pl.from_pandas(table.gold_id)):
        assert way(kt.Relevant(gold), scores, recall()) == close(2 / 3)
    assert way(kt.Relevant(table.gold_name), kt.Retrieved([["x"]] * 3), recall()) == close(2 / 3)
    assert way(table.gold_name, kt.Retrieved([["x"]] * 3), recall()) == close(2 / 3)


@any_backend
def test_a_vector_of_ids_beside_a_vector_of_scores_is_one_row():
    assert measure(recall(), kt.Relevant([0, 2]), [3.0, 2.0, 1.0]) == 0.5


@any_backend
@pytest.mark.parametrize("form", [sparse.dok_array, sparse.dok_matrix, sparse.lil_array])
def test_every_scipy_format_is_a_matrix(form):
    product = catalogue(None, exclude=form(np.array([[1, 0, 0]])))
    assert measure(recall(), kt.Relevant(form(np.array([[0, 1, 0]]))), product) == 1


@any_backend
@each_way
@pytest.mark.parametrize("results", [[[0]], [[0], [1], [2]]])
def test_results_for_another_number_of_rows_are_refused(way, results):
    with pytest.raises(ValueError, match=f"2 rows, but .* has results for {len(results)}"):
        way(kt.Relevant([[0], [1]]), kt.Retrieved(results), recall())


@any_backend
@each_way
@pytest.mark.parametrize("series", [pd.Series, pl.Series, pa.array])
def test_a_series_of_equally_long_lists_is_a_matrix(way, series):
    votes, vectors = series([[3, 1], [0, 4], [1, 3]]), series([[1.0, 0.0], [0.0, 1.0], [1.0, 0.0]])
    product = kt.DotProduct(vectors, series([[1.0, 0.0], [0.0, 1.0]]))
    for y_pred in (vectors, product):
        assert way(votes, y_pred, kt.TopKCategoricalAccuracy(1)) == close(2 / 3)


@any_backend
def test_a_report_refuses_an_exclude_that_holds_every_answer():
    def scores(exclude):
        return kt.DotProduct(np.ones((len(exclude), 1)), ITEMS, exclude=exclude)

    with pytest.raises(ValueError, match="every right answer"):
        analyse([0, 1], scores([[0], [1]]), from_logits=True)
    with pytest.raises(ValueError, match="every right answer"):
        kt.Report.from_batches([([0], scores([[0]])), ([1], scores([[1]]))], from_logits=True)
    assert value_in_compare([0, 1], scores([[0], [0]]), recall()) == 0.5


@any_backend
@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_ordered_dates_are_groups_in_their_order(zone):
    days = pd.to_datetime(["2024-03-01", "2024-01-01"]).tz_localize(zone)
    ordered = pd.Categorical(days[[1, 0, 1]], days, ordered=True)
    for groups in (ordered, pd.Series(ordered), pa.array(ordered)):
        found = analyse([0, 0, 1], [[0.9, 0.1]] * 3, groups={"day": groups})
        lines = [(x["label"][:10], x["value"]) for x in found["top_1_accuracy_by_day"]["groups"]]
        assert lines == [("2024-03-01", 1), ("2024-01-01", 0.5)]
