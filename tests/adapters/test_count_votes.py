"""`count_votes` gives the same counts however the votes are stored."""

import io
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import measure, tensor

import keras_topk as kt
from keras_topk import count_votes

pytestmark = pytest.mark.any_backend

LISTS = [["dog", "cat", "cat"], ["fox"], [], ["dog", "dog"]]
COUNTS = {"cat": [2, 0, 0, 0], "dog": [1, 0, 0, 2], "fox": [0, 1, 0, 0]}
WIDE = {
    "ann": ["dog", None, None, "dog"],
    "bo": ["cat", None, None, "dog"],
    "cy": ["cat", "fox", None, None],
    "di": [None] * 4,
}
LIBRARIES = [pd.DataFrame, pl.DataFrame, pa.table]


def by_class(counts):
    assert (counts.dtypes == "int64").all()
    return list(counts.to_dict("list").items())


@pytest.mark.floor
@pytest.mark.parametrize(
    "votes",
    [
        LISTS,
        tuple(map(tuple, LISTS)),
        [np.array(row) for row in LISTS],
        [["dog", b"cat", " cat"], ["fox", "", -1, "-1"], None, ["dog", np.nan, pd.NA, "dog"]],
        pd.Series(LISTS),
        pl.Series(LISTS),
        pa.array([row or None for row in LISTS]),
        *(library(WIDE) for library in LIBRARIES),
        pd.DataFrame(WIDE).to_numpy(),
        pd.DataFrame(WIDE, dtype="category"),
        pd.DataFrame(WIDE, dtype="string"),
        pd.DataFrame(WIDE).set_axis(["rater"] * 4, axis=1),
        pl.DataFrame(WIDE).cast(pl.String).cast(pl.Categorical),
    ],
)
def test_every_form_gives_the_same_counts(votes):
    assert by_class(count_votes(votes)) == list(COUNTS.items())


@pytest.mark.floor
@pytest.mark.parametrize("library", [dict, *LIBRARIES])
def test_a_row_for_each_vote_equals_crosstab_in_any_order(rng, library):
    table = pd.DataFrame(
        {"image": rng.choice([*"qwertyuiop"], 300), "label": rng.choice(["b", "a", "c"], 300)}
    )
    expected = pd.crosstab(table["image"], table["label"])
    for rows in (table, table.sample(frac=1, random_state=0)):
        given = library(rows.to_dict("list"))
        counts = count_votes(given["label"], items=given["image"])
        assert list(counts.index) == list(expected.index)
        assert by_class(counts) == by_class(expected)


def test_rows_keep_their_index_and_items_are_matched_by_it():
    wide = pd.DataFrame(WIDE, index=pd.Index([*"zyxw"], name="image"))
    assert count_votes(wide).index.equals(wide.index)
    batch = pd.Series(["p", "q", "q", "q"], [*"wxyz"], name="batch")
    counts = count_votes(wide, items=batch)
    assert (counts.index.name, counts.to_numpy().tolist()) == ("batch", [[0, 2, 0], [2, 1, 1]])


@pytest.mark.parametrize("library", LIBRARIES)
def test_several_columns_can_identify_an_item(library):
    keys = library({"clip": ["b", "a", "b", "b"], "take": [2, 1, 1, 2]})
    counts = count_votes(["x", "y", "x", "y"], items=keys)
    assert counts.index.names == ["clip", "take"]
    assert counts.T.to_dict("list") == {("a", 1): [0, 1], ("b", 1): [1, 0], ("b", 2): [1, 1]}


def test_an_item_whose_only_vote_is_missing_keeps_its_row():
    counts = count_votes(["cat", None], items=["a", "b"], classes=["cat", "dog"])
    assert counts["cat"].to_dict() == {"a": 1, "b": 0}


def test_a_blank_line_is_no_item():
    table = pd.read_csv(io.StringIO("clip,take,label\na,1,cat\n,,\nb,1,dog\n"))
    for items in (table["clip"], table[["clip", "take"]]):
        assert count_votes(table["label"], items=items)["cat"].tolist() == [1, 0]


def test_an_accent_is_the_same_in_either_encoding():
    composed, decomposed = "caf\u00e9", "cafe\u0301"
    assert by_class(count_votes([[composed, decomposed, "tea"]])) == [(composed, [2]), ("tea", [1])]
    assert by_class(count_votes([[composed]], classes=[decomposed])) == [(decomposed, [1])]


def test_plain_ids_give_an_array_without_pandas(monkeypatch):
    ids = np.array([[3, 0, 0], [1, -1, -1]])
    forms = [ids, tensor(ids), [[3, 0, 0], [1]], [[3.0, 0, 0], [1, None, np.nan]]]
    forms.append(np.ma.masked_equal([[3, 0, 0], [1, 9, 9]], 9))
    monkeypatch.setitem(sys.modules, "pandas", None)
    results = [count_votes(form) for form in forms]
    results.append(count_votes([1, 3, 0, 0], items=[1, 0, 0, 0]))
    for counts in results:
        assert counts.dtype.kind == "i" and counts.tolist() == [[2, 0, 0, 1], [0, 1, 0, 0]]
    with pytest.raises(ModuleNotFoundError, match=r"keras-topk\[report\]"):
        count_votes(LISTS)


def test_items_that_are_not_row_numbers_are_kept_exactly():
    items = [2**62 + 1, 2**62, 2**62 + 1]
    assert count_votes([0, 1, 1], items=items).T.to_dict("list") == {
        2**62: [0, 1],
        2**62 + 1: [1, 1],
    }


@pytest.mark.parametrize("read_csv", [pd.read_csv, pl.read_csv])
def test_ratings_from_a_file_are_one_class_in_any_column_type(read_csv):
    counts = count_votes(read_csv(io.StringIO("a,b,c\n1,1,1\n5,,unsure\n")))
    assert by_class(counts) == [(1, [3, 0]), (5, [0, 1]), ("unsure", [0, 1])]


def test_classes_fix_the_columns():
    counts = count_votes([["Cat", "cat ", "DOG"]], classes=["owl", "dog", "cat"])
    assert by_class(counts) == [("owl", [0]), ("dog", [1]), ("cat", [2])]
    assert count_votes([["a", "A", "a"]], classes=["a", "A"]).to_numpy().tolist() == [[2, 1]]
    assert count_votes([[0, 0]], classes=range(3)).tolist() == [[2, 0, 0]]
    assert count_votes([[0, 0, -1]], classes=["cat", "dog"]).tolist() == [[2, 0]]
    for ratings in ([1, 2, 3], ["1", "2", "3"]):
        assert count_votes([[1, 1, 2]], classes=ratings).tolist() == [[2, 1, 0]]
    assert count_votes([[-1, -1, 1, None]], classes=[-1, 0, 1]).tolist() == [[2, 0, 1]]


def test_columns_sort_as_the_labels_do():
    scale, votes = ["low", "mid", "high"], ["high", "low", "mid", "high"]
    columns = [pd.Series(pd.Categorical(votes, scale, ordered)) for ordered in (True, False)]
    for column in [*columns, pl.Series(votes, dtype=pl.Enum(scale))]:
        expected = [("low", [1]), ("mid", [1]), ("high", [2])]
        assert by_class(count_votes(column, items=["a"] * 4)) == expected
        assert list(count_votes(column.to_frame())) == scale
    assert list(count_votes([["10", "9", "unsure", "1"]])) == ["1", "9", "10", "unsure"]


def test_no_votes_give_no_rows():
    assert count_votes([], classes=range(3)).shape == (0, 3)
    assert count_votes(pd.Series([], dtype=str), items=pd.Series([], dtype=str)).shape == (0, 0)


@pytest.mark.parametrize(
    ("votes", "options", "message"),
    [
        (LISTS, {"classes": ["cat", "dog"]}, "'fox' is not one of `classes`"),
        ([[0, 2]], {"classes": ["cat", "dog"]}, "2 is not one of `classes`"),
        ([[0, 1]], {"classes": [1, 2]}, "0 is not one of `classes`"),
        ([["cat", 1]], {"classes": ["cat", "dog"]}, "1 is not one of `classes`"),
        (LISTS, {"classes": {"cat", "dog", "fox"}}, "in order"),
        (LISTS, {"classes": ["cat", "cat"]}, "more than once"),
        ([["Cat", "cat"]], {}, "one class or two"),
        ([["\uff43at", "cat"]], {}, "one class or two"),  # a full-width letter
        ([["cat", "cat"]], {}, "single column.*`classes`"),
        ([[0], [0, 0]], {}, "single column.*`classes`"),
        ([[0, -100]], {}, "-100 is not a class id"),
        ([[0.5, 0.5]], {}, "0.5 is not a class id"),
        (pd.DataFrame({"a": [-2, -1, 0]}), {}, "-1 could be a class"),
        (["cat", "dog"], {}, "`items` is missing"),
        ([["cat"], "dog"], {}, "Put that value in a list"),
        ([[{"label": "cat"}]], {}, "lists or dicts"),
        (pd.DataFrame({"a": LISTS}), {}, "lists or dicts"),
        (np.zeros((2, 2, 2)), {}, "lists or dicts"),
        ({"a": ["cat"]}, {}, "items or annotators"),
        (pd.DataFrame({"at": pd.to_datetime(["2020-01-01"])}), {}, "class name or a finite"),
        (["cat"], {"items": "image"}, "`items` must be a list"),
        (["cat"], {"items": ["a", "b"]}, "2 rows and `votes` has 1"),
        (["cat", "dog"], {"items": ["a", None]}, "missing in row 1"),
        (["cat"], {"items": pd.DataFrame({"a": [1], "b": [None]})}, "missing in row 0"),
    ],
)
def test_each_mistake_is_named(votes, options, message):
    with pytest.raises(ValueError, match=message):
        count_votes(votes, **options)


@pytest.mark.parametrize("rows", [10, 1000])
@pytest.mark.parametrize("kind", [int, str])
def test_a_column_of_ids_is_no_annotator(rng, rows, kind):
    table = pd.DataFrame(rng.integers(0, 3, (rows, 2)), columns=["ann", "bo"]).astype(kind)
    assert count_votes(table).shape == (rows, 3)
    assert count_votes(table[:1], classes=range(3)).to_numpy().sum() == 2
    with pytest.raises(ValueError, match="Column 'image'"):
        count_votes(table.assign(image=np.arange(rows).astype(kind)))


def test_the_counts_are_a_label():
    scores = pd.DataFrame({"fox": [0.1] * 4, "dog": [0.2] * 4, "cat": [0.7] * 4})
    assert measure(kt.TopKCategoricalAccuracy(1), count_votes(LISTS), scores) == pytest.approx(
        1 / 3
    )


def test_each_form_of_the_crema_d_votes(data_folder, rng):
    expected = pd.read_csv(data_folder / "cremad/tabulatedVotes.csv", index_col=0)[[*"ADFHNS"]]
    lists = [rng.permutation(np.repeat([*"ADFHNS"], row)).tolist() for row in expected.to_numpy()]
    wide = pd.DataFrame(lists, expected.index).add_prefix("rater_")
    long = pd.Series(lists, expected.index).explode().sample(frac=1, random_state=0)
    columns = {"clip": long.index.tolist(), "emotion": long.tolist()}
    results = [count_votes(x) for x in (lists, pl.Series(lists), pa.array(lists))]
    in_arrow = pa.Table.from_pandas(wide, preserve_index=False)
    results += [count_votes(x) for x in (wide, pl.from_pandas(wide), in_arrow)]
    for library in LIBRARIES:
        results.append(count_votes(library(columns)["emotion"], items=library(columns)["clip"]))
        assert results[-1].index.tolist() == expected.index.tolist()
    for counts in results:
        assert by_class(counts) == by_class(expected)
