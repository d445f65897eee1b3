"""Data as users hold it: names beat positions, and a conflict raises."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import CLASSES, close, measure
from report_helpers import analyse, identity_model, leaves, tied_data

import keras_topk as kt

pytestmark = [pytest.mark.any_backend, pytest.mark.filterwarnings("error::UserWarning")]
P = [[0.9, 0.1], [0.2, 0.8]]


def top_1(*batch, **options):
    """From a report, which must agree with the metric wherever that can be given the same."""
    value = analyse(*batch, **options)["top_1_accuracy"]["value"]
    if set(options) <= {"sample_weight"}:
        assert measure(kt.TopKCategoricalAccuracy(1), *batch, *options.values()) == close(value)
    return value


def labels_of(values):
    report = analyse([0] * len(values), [P[0]] * len(values), groups={"g": values})
    return [(group["label"], group["rows"]) for group in report["top_1_accuracy_by_g"]["groups"]]


def test_rows_are_matched_by_label():
    y = pd.DataFrame([[3.0, 0], [0, 3]], index=["a", "b"])
    assert top_1(y, y.loc[["b", "a"]]) == 1
    guesses, weights = pd.DataFrame([P[0]] * 2, ["a", "b"]), pd.Series([1, 3], ["b", "a"])
    assert top_1(y, guesses, sample_weight=weights) == 0.75
    by_group = kt.ByGroup(kt.TopKCategoricalAccuracy(1), 2)
    by_group.update_state(y, guesses, groups=pd.Series([0, 1], ["b", "a"]))
    assert by_group.breakdown().values.tolist() == [0, 1]


@pytest.mark.parametrize("source", ["predictions", "batches", "model"])
def test_every_argument_is_matched_by_label(rng, source):
    index = rng.permutation(200)
    votes, scores, other = (pd.DataFrame(x, index) for x in tied_data(3))
    columns = pd.DataFrame(rng.integers(1, 5, (200, 3)), index, ["site", "cluster", "weight"])
    texts = pd.Series([f"text {i}" for i in index], index)

    def report(order):
        options = {
            "reference": order(other),
            "groups": order(columns[["site"]]),
            "ids": order(texts),
        }
        options |= {"clusters": order(columns["cluster"]), "examples": order(texts)}
        if source == "batches":
            parts = [(votes[i : i + 80], order(scores[i : i + 80])) for i in range(0, 200, 80)]
            return kt.Report.from_batches(parts, **options)
        options["sample_weight"] = order(columns["weight"])
        if source == "model":
            return kt.Report.from_model(identity_model(), scores, order(votes), **options)
        return kt.Report.from_predictions(votes, order(scores), **options)

    expected, shuffled = report(lambda x: x), report(lambda x: x.sample(frac=1, random_state=1))
    assert leaves(shuffled.to_dict()) == close(leaves(expected.to_dict()))
    assert str(shuffled) == str(expected)


def test_a_split_of_a_frame_beside_fresh_predictions_goes_by_position():
    assert top_1(pd.Series([0, 1], [7, 3]), pd.DataFrame(P)) == 1


def test_an_array_beside_frames_in_two_orders_is_refused():
    y = pd.DataFrame([[3, 0], [0, 3]], index=["a", "b"])
    with pytest.raises(ValueError, match="`sample_weight` has no index"):
        top_1(y, y[::-1], sample_weight=[1, 2])


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_every_frame_library_is_matched_by_column(frame):
    votes, scores = (
        frame({"no": [1, 9], "yes": [9, 1]}),
        frame({"yes": [0.9, 0.1], "no": [0.1, 0.9]}),
    )
    assert top_1(votes, scores) == 1
    report = analyse(votes, scores, groups=frame({"site": ["b", "a"]}))
    assert [group["label"] for group in report["top_1_accuracy_by_site"]["groups"]] == ["a", "b"]


@pytest.mark.parametrize("columns", [[1, 0], [True, False], ["1", "0"], [1.0, 0.0]])
def test_numbered_columns_go_by_their_numbers(columns):
    assert top_1([1, 0], pd.DataFrame(P, columns=columns)) == 1
    assert top_1(pd.DataFrame([[0, 1], [1, 0]]), pd.DataFrame(P, columns=columns)) == 1
    with pytest.raises(ValueError, match="no names to say which order"):
        top_1(np.eye(2), pd.DataFrame(P, columns=columns))


def test_numbers_sorted_as_text():
    scores = pd.DataFrame(np.eye(12)).rename(columns=str).sort_index(axis=1)
    assert top_1(np.arange(12), scores) == 1


def test_ratings_beside_padding():
    scores = pd.DataFrame(np.eye(3), columns=[1, 2, 3])
    assert top_1([3, -100, 3], scores, ignore_class=-100) == 0.5
    with pytest.raises(ValueError, match="could be a name or a position"):
        analyse([0, 2, 3], scores, ignore_class=0)


def test_a_first_batch_that_looks_unshuffled_is_not_paired_with_another_order():
    labels, scores = pd.Series([0, 1, 0, 1], [0, 1, 3, 2]), pd.DataFrame(P * 2, [0, 1, 3, 2])
    batches = [(labels[:2], scores[:2]), (labels[2:], scores[2:])]
    with pytest.raises(ValueError, match="order of the batches"):
        kt.Report.from_batches(batches, groups={"g": pd.Series(list("abcd"), [1, 0, 2, 3])})


def test_groups_keep_their_time_zone():
    times = pd.Series(pd.to_datetime(["2024-01-01 09:00"])).dt.tz_localize("Asia/Tokyo")
    assert labels_of(times) == [("2024-01-01 09:00:00+09:00", 1)]


def test_class_names_number_the_classes():
    scores = pd.DataFrame(P, columns=["dog", "cat"])
    report = analyse([1, 0], scores, class_names=["cat", "dog"])
    assert (report["class_names"], report["top_1_accuracy"]["value"]) == (["cat", "dog"], 1)
    by_class = kt.ByClass(kt.TopKCategoricalAccuracy(1), 2, class_names=["cat", "dog"])
    by_class.update_state([1, 1], scores)
    assert by_class.breakdown().values.tolist() == close([np.nan, 0.5])


@pytest.mark.floor
@pytest.mark.parametrize(
    "form",
    [
        pd.Categorical,
        pd.Index,
        lambda x: pd.Series(x).values,
        pl.Series,
        lambda x: pl.Series(x, dtype=pl.Categorical),
        lambda x: pa.chunked_array([x]),
    ],
)
def test_names_in_any_container(form):
    assert top_1(form(["dog", "cat"]), pd.DataFrame(P, columns=["dog", "cat"])) == 1
    assert labels_of(form(["b", "a", "b"])) == [("a", 1), ("b", 2)]


def test_ordered_categories_keep_their_order():
    levels, values = ["low", "mid", "high"], ["high", "low", "mid"]
    ordered = pd.Categorical(values, levels, ordered=True)
    in_polars, in_arrow = pl.Series(values, dtype=pl.Enum(levels)), pa.array(ordered)
    for groups in (ordered, pd.Series(ordered), in_polars, in_arrow):
        assert [label for label, _ in labels_of(groups)] == levels


@pytest.mark.parametrize(
    "values",
    [
        [1, None, np.nan, pd.NA],
        pd.Series([1, None, None, None], dtype="Int64"),
        pl.Series([1, None, None, None]),
        ["1", np.nan, None, pd.NaT],
    ],
)
def test_missing_values_make_one_group(values):
    assert labels_of(values) == [("1", 1), ("(missing)", 3)]


def test_a_loader_that_shuffles_is_refused_beside_what_goes_by_position():
    data = pytest.importorskip("torch.utils.data")
    votes, scores = tied_data()
    loader = data.DataLoader(list(zip(scores, votes, strict=True)), 50, shuffle=True)
    for options in [{"reference": scores}, {"groups": {"site": [0] * 200}}, {"ids": range(200)}]:
        with pytest.raises(ValueError, match="shuffle=False"):
            kt.Report.from_model(identity_model(), loader, **options)
        with pytest.raises(ValueError, match="shuffle=False"):
            kt.Report.from_batches(loader, **options)
    assert kt.Report.from_model(identity_model(), loader).to_dict()["rows"] == 200


def test_long_ids_and_clusters_are_not_copied_to_every_row():
    labels, scores = np.zeros((40, 64, 64), "int8"), np.ones((40, 64, 64, 2), "float32")

    def peak(length):
        texts = [str(i) * length for i in range(40)]
        tracemalloc.start()
        analyse(labels, scores, ids=np.array(texts), clusters=texts)
        result = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return result

    assert peak(500) < 1.2 * peak(1)


def test_too_many_groups_are_refused_before_any_work(rng):
    with pytest.raises(ValueError, match=r"250,000 groups.*qcut"):
        kt.Report.from_batches(map(pytest.fail, ["read"]), groups={"age": rng.random(250_001)})


def test_examples_from_a_dataset_and_inputs_that_require_grad():
    torch = pytest.importorskip("torch")
    votes, scores = tied_data()
    x = torch.tensor(scores, requires_grad=True)
    images = torch.utils.data.TensorDataset(torch.rand(200, 3, CLASSES, 5), torch.zeros(200))
    report = kt.Report.from_model(identity_model(), x, votes, examples=images)
    assert "<img" in report._repr_html_()
    assert "a review" in str(kt.Report.from_predictions([1], P[:1], examples=[("a review", 1)]))


def test_groups_by_position_are_read_as_by_the_metric():
    labels, scores, positions = [[0, 0], [0, 1]], [P, P], [[0, 1]]
    metric = kt.ByGroup(kt.TopKCategoricalAccuracy(1), 2)
    metric.update_state(labels, scores, groups=positions)
    groups = analyse(labels, scores, groups={"t": positions})["top_1_accuracy_by_t"]["groups"]
    assert [group["value"] for group in groups] == metric.breakdown().values.tolist() == [1, 0.5]


@pytest.mark.any_backend
@pytest.mark.parametrize("dtype", [int, "Int64", "category", object])
def test_a_leftover_label_is_refused_in_any_column_type(rng, dtype):
    labels, logits = rng.integers(0, 3, 16), pd.DataFrame(rng.normal(size=(16, 3)))
    top_1 = kt.TopKCategoricalAccuracy(1)
    with pytest.raises(ValueError, match="'label'"):
        top_1.update_state(labels, logits.assign(label=pd.Series(labels).astype(dtype)))
    expected = (logits.to_numpy().argmax(1) == labels).mean()
    assert float(top_1(labels, logits.astype(object))) == expected
