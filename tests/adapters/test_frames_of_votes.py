"""Frames of votes and scores: what is left over, what is missing, and what is not yet counted."""

import io

import keras
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from entry_points import each_way, value_in_compare
from helpers import close, measure
from report_helpers import analyse

import keras_topk as kt

pytestmark = pytest.mark.any_backend
each_library = pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
each_size = pytest.mark.parametrize("rows", [1, 16, 1000])
NAMES = ["cat", "dog", "fox"]
NAN = float("nan")


def top_1(**options):
    return kt.TopKCategoricalAccuracy(1, **options)


def columns_of(matrix, names=NAMES):
    return dict(zip(names, np.transpose(matrix), strict=True))


@each_library
@each_size
@pytest.mark.parametrize("extra", ["label", "id", "is_right"])
def test_an_integer_column_beside_logits_is_refused(rng, library, rows, extra):
    labels, logits = rng.integers(1, 3, rows), rng.normal(size=(rows, 3))
    column = {"label": labels, "id": 1 + rng.permutation(rows), "is_right": labels > 0}[extra]
    with pytest.raises(ValueError, match=f"Column '{extra}' of `y_pred` holds integers"):
        measure(top_1(), labels, library(columns_of(logits) | {extra: column}))


@each_way
@each_size
def test_integer_columns_that_fit_in_are_classes(rng, way, rows):
    shares = rng.dirichlet([1, 1], rows)
    is_sure = np.arange(rows) % 3 == 1
    with_zeros = pd.DataFrame({"cat": shares[:, 0] * 7, "dog": shares[:, 1] * 7, "fox": 0})
    with_ones = pd.DataFrame(shares * ~is_sure[:, None], columns=NAMES[:2]).assign(fox=is_sure * 1)
    votes = pd.DataFrame(rng.multinomial(1000, rng.dirichlet([1, 1, 1], rows)), columns=NAMES)
    for scores in (with_zeros, with_ones, with_ones * 100, votes, votes.astype({"cat": float})):
        assert way(scores.to_numpy(float), scores, top_1()) == 1


@each_way
@each_size
def test_a_thousand_votes_a_row_are_a_label(rng, way, rows):
    counts = rng.multinomial(1000, rng.dirichlet([1, 1, 0.05], rows))
    votes = pd.DataFrame(counts, columns=NAMES)
    for label in (votes, votes.assign(cat=votes["cat"] + 0.5)):
        assert way(label, label.to_numpy() / 1000, top_1()) == 1


def test_several_questions_side_by_side_have_no_leftover_column(rng):
    shares = np.hstack([rng.dirichlet([1, 1], 8), rng.dirichlet([1, 1, 1], 8)])
    frame = pd.DataFrame(shares, columns=["awake", "asleep", *NAMES])
    assert measure(kt.Columns(top_1(), [2, 3, 4], "animal"), frame, frame) == 1
    assert value_in_compare(frame, frame, kt.Columns(top_1(), [2, 3, 4], "animal")) == 1
    with pytest.raises(ValueError, match="Columns"):
        measure(top_1(), frame, frame)


def test_row_numbers_among_counts_are_refused_but_sorted_votes_are_not():
    counts = pd.DataFrame({"cat": range(30), "dog": range(30, 0, -1)})
    assert measure(top_1(), counts, counts) == 1
    with pytest.raises(ValueError, match="'n' of `y_pred` goes up by 1"):
        measure(top_1(), [0] * 30, pd.DataFrame({"n": range(30), "cat": 3, "dog": 1}))


@each_way
@pytest.mark.parametrize("read_csv", [pd.read_csv, pl.read_csv])
def test_one_text_cell_is_named_with_its_row(way, read_csv):
    votes = read_csv(io.StringIO("cat,dog\n3,1\n2,2\n0,two\n"))
    with pytest.raises(ValueError, match="Column 'dog' of `y_true` has the text 'two' in row 2"):
        way(votes, [[0.5, 0.5]] * 3, top_1())


def test_text_in_every_column_is_named_too():
    votes = pd.DataFrame({"cat": ["3", "?"], "dog": ["1", "?"]}, index=["a.png", "b.png"])
    model = keras.Sequential([keras.layers.Softmax()])
    with pytest.raises(ValueError, match=r"'cat' of `y` has the text '\?' in row 'b.png'"):
        kt.Report.from_model(model, np.ones((2, 2)), votes)
    with pytest.raises(ValueError, match="'cat' of `y_true` holds numbers as text"):
        measure(top_1(), votes[:1], [[0.5, 0.5]])


@each_way
@pytest.mark.parametrize("annotators", [2, 3, 5])
@pytest.mark.parametrize("form", [list, np.array, pd.DataFrame, pd.Series, pl.Series])
def test_annotators_labels_are_never_counts(way, annotators, form):
    scores = pd.DataFrame([[0, 1.0, 0], [1.0, 0, 0]], columns=NAMES)
    labels = [["cat"] * annotators, ["fox"] * annotators]
    with pytest.raises(ValueError, match="count_votes") as error:
        way(form(labels), scores, top_1())
    assert "Relevant" not in str(error.value)
    assert way(kt.count_votes(form(labels), classes=NAMES), scores, top_1()) == 0


def test_annotators_labels_with_gaps_are_never_counts():
    scores = pd.DataFrame(np.eye(3)[:2], columns=NAMES)
    with_gaps = [[None, "cat", "cat"], [None, "fox", None]]
    for labels in ([["cat", "cat"], ["fox"]], with_gaps, pd.DataFrame(with_gaps)):
        with pytest.raises(ValueError, match="count_votes"):
            measure(top_1(), labels, scores)
        with pytest.raises(ValueError, match="count_votes"):
            kt.Report.from_model(keras.Sequential([keras.layers.Softmax()]), scores, labels)
    with pytest.raises(ValueError, match="count_votes"):
        measure(kt.Binary(top_1()), [["yes", "no"], ["no", "no"]], [0.9, 0.1])


def test_names_for_each_token_or_output_are_still_labels():
    tags = pd.Series([["cat", "dog"], ["dog", "dog"]])
    scores = np.array([[[0.9, 0.1]] * 2] * 2)
    assert analyse(tags, scores, class_names=NAMES[:2])["top_1_accuracy"]["value"] == 0.25
    outputs = analyse(pd.DataFrame(tags.tolist()), scores[..., 1:], class_names=NAMES[:2])
    assert outputs["top_1_accuracy"]["value"] == 0.25


@each_library
@pytest.mark.parametrize(
    ("no", "yes"),
    [
        ("no", "yes"),
        ("votes_No", "votes_Yes"),
        ("False", "True"),
        ("0", "1"),
        ("negative", "positive"),
        ("not_spam", "spam"),
        ("is non-toxic", "is toxic"),
    ],
)
def test_two_columns_that_say_which_is_yes(library, no, yes):
    for votes in ({no: [1, 9], yes: [9, 1]}, {yes: [9, 1], no: [1, 9]}):
        assert measure(kt.Binary(top_1()), library(votes), [0.9, 0.1]) == 1
        assert analyse(library(votes), [[0.9], [0.1]])["top_1_accuracy"]["value"] == 1


@pytest.mark.parametrize("other", ["featured", "total"])
def test_two_columns_that_do_not_say_which_is_yes(other):
    votes, outputs = pd.DataFrame({"smooth": [9, 1], other: [1, 9]}), [0.9, 0.1]
    with pytest.raises(ValueError, match='named "no" and "yes"'):
        measure(kt.Binary(top_1()), votes, outputs)
    with pytest.raises(ValueError, match='named "no" and "yes"'):
        analyse(votes, outputs)
    assert analyse(votes, outputs, class_names=[other, "smooth"])["top_1_accuracy"]["value"] == 1
    for default in (pd.DataFrame([[1, 9], [9, 1]]), pl.from_numpy(np.array([[1, 9], [9, 1]]))):
        assert measure(kt.Binary(top_1()), default, outputs) == 1


def test_two_named_outputs_are_no_votes():
    tags, outputs = pd.DataFrame({"red": [1, 0], "big": [0, 0]}), np.array([[0.9, 0.2], [0.6, 0.1]])
    assert measure(kt.Binary(top_1()), tags, outputs) == 0.75
    assert analyse(tags, outputs[..., None])["top_1_accuracy"]["value"] == 0.75


@each_way
@pytest.mark.parametrize(
    "column",
    [
        pd.Series,
        pl.Series,
        pa.array,
        lambda rows: pd.Series(list(np.array(rows))),
        lambda rows: pl.Series(np.array(rows)),
    ],
)
def test_a_column_of_equally_long_lists_is_a_matrix(way, column):
    votes, scores = [[3, 1, 0], [0, 1, 2]], [[0.7, 0.2, 0.1], [0.2, 0.5, 0.3]]
    assert way(column(votes), scores, top_1()) == 0.5
    assert way([0, 2], column(scores), top_1()) == 0.5


def test_a_column_of_vectors_is_a_models_input():
    model = keras.Sequential([keras.layers.Softmax()])
    table = pd.DataFrame({"x": [[2.0, 1.0], [2.0, 1.0]], "y": [[3, 1], [0, 2]]})
    report = kt.Report.from_model(model, table["x"], table["y"], verbose=False)
    assert report.to_dict()["top_1_accuracy"]["value"] == 0.5


SCORES = pd.DataFrame([[0.1, 0.1, 0.8], [0.8, 0.1, 0.1], [0.8, 0.1, 0.1]], columns=NAMES)
WITH_GAP = {"cat": [None, 3, 0], "dog": [None, 1, 2], "fox": [None, 0, 1]}
MISSING_FIRST = {
    "votes with NaN": pd.DataFrame(WITH_GAP),
    "votes with NA": pd.DataFrame(WITH_GAP, dtype="Int64"),
    "votes with NA as objects": pd.DataFrame(WITH_GAP, dtype="Int64").astype(object),
    "votes in Polars": pl.DataFrame(WITH_GAP),
    "votes in Arrow": pa.table(WITH_GAP),
    "lists in pandas": pd.Series([None, [3, 1, 0], [0, 2, 1]]),
    "lists in Polars": pl.Series([None, [3, 1, 0], [0, 2, 1]]),
    "ids with None": [None, 0, 1],
    "ids with NA": pd.Series([None, 0, 1], dtype="Int64"),
    "ids in Polars": pl.Series([None, 0, 1]),
    "names with None": [None, "cat", "dog"],
    "names with NaN": pd.Series([NAN, "cat", "dog"]),
    "names with NA": pd.Series([None, "cat", "dog"], dtype="string"),
    "categories": pd.Categorical([None, "cat", "dog"]),
    "names in Polars": pl.Series([None, "cat", "dog"]),
}


@pytest.mark.parametrize("form", MISSING_FIRST)
def test_missing_labels_are_skipped_on_request(form):
    labels = MISSING_FIRST[form]
    assert measure(top_1(ignore_class=NAN), labels, SCORES) == 0.5
    assert value_in_compare(labels, SCORES, top_1(), ignore_class=NAN) == 0.5
    model = keras.Sequential([keras.layers.Identity()])
    options = {"ignore_class": NAN, "class_names": NAMES, "batch_size": 1, "verbose": False}
    in_batches = kt.Report.from_model(model, SCORES, labels, **options).to_dict()
    for report in (analyse(labels, SCORES, ignore_class=NAN), in_batches):
        assert (report["top_1_accuracy"]["value"], report["skipped_rows"]) == (0.5, 1)
        if form.startswith(("votes", "lists")):
            assert report["baselines"]["brier_floor"]["value"] == close((1 / 2 + 2 / 3) / 2)
    with pytest.raises(ValueError, match="ignore_class"):
        analyse(labels, SCORES)


def test_missing_ratings_are_skipped_on_request():
    scores, ratings = SCORES.set_axis([1, 2, 3], axis=1), pd.Series([None, 1, 2], dtype="Int64")
    assert measure(top_1(ignore_class=NAN), ratings, scores) == 0.5
    with pytest.raises(ValueError, match="is missing"):
        measure(top_1(), ratings, scores)
