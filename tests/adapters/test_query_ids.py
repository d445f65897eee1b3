"""Queries are joined by id, and row numbers are never taken for ids."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from entry_points import each_way, value_in_compare
from helpers import close, compiled, measure, only_on, tensor
from report_helpers import identity_model

import keras_topk as kt

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
any_backend = pytest.mark.any_backend

# Recall at 1 is 1 for "a" and 0 for "b".
LABEL = {"a": ["x"], "b": ["y"]}
RUN = {"b": ["x"], "a": ["x"]}


def recall():
    return kt.RecallAtK(1)


def by_group(*batch, groups):
    metric = kt.ByGroup(recall(), 2)
    metric.update_state(*batch, groups=groups)
    return metric.breakdown().values.tolist()


def groups_in_compare(y_true, y_pred, groups):
    table = kt.compare(y_true, {"m": y_pred}, metrics=[recall()], groups=groups).to_frame()
    return table.dropna(subset="group").set_index("group").value.to_dict()


@any_backend
@each_way
def test_a_keyed_label_needs_keyed_predictions_unless_its_keys_count_the_rows(way):
    shuffled = kt.Relevant({1: [0], 0: [1]})
    with pytest.raises(ValueError, match=r"`y_true` is matched by id.*query_ids=range"):
        way(shuffled, np.eye(2), recall())
    assert way(shuffled, kt.DotProduct(np.eye(2), np.eye(2), query_ids=range(2)), recall()) == 0
    assert way(shuffled, kt.DotProduct(np.eye(2), np.eye(2), query_ids=[1, 0]), recall()) == 1
    assert way(kt.Relevant({0: [0], 1: [0]}), np.eye(2), recall()) == 0.5
    with pytest.raises(ValueError, match="never taken for ids"):
        way(kt.Relevant({"0": [0], "1": [0]}), np.eye(2), recall())


@any_backend
@each_way
def test_keyed_predictions_need_a_keyed_label_unless_their_keys_count_the_rows(way):
    label = kt.Relevant([["x"], ["y"]])
    assert way(label, kt.Retrieved({0: ["x"], 1: ["x"]}), recall()) == 0.5
    with pytest.raises(ValueError, match="never taken for ids"):
        way(label, kt.Retrieved({1: ["x"], 0: ["x"]}), recall())
    with pytest.raises(ValueError, match="never taken for ids"):
        way([0, 1], kt.DotProduct(np.eye(2), np.eye(2), query_ids=["a", "b"]), recall())
    with pytest.raises(ValueError, match="has 1 ids, but `y_true` has 2 rows"):
        way(label, kt.Retrieved({0: ["x"]}), recall())


@any_backend
@pytest.mark.parametrize("count", [1, 1000])
def test_judgements_numbered_from_1_are_not_shifted_onto_unnamed_rows(count):
    """Query i and document i belong together, and there are more of both than were judged."""
    angles = np.linspace(0, 3, count + 25)
    vectors = np.column_stack([np.cos(angles), np.sin(angles)])
    names = [str(i) for i in range(1, count + 26)]
    label = kt.Relevant({name: [name] for name in names[:count]})
    named = kt.DotProduct(vectors, vectors, query_ids=names, candidate_ids=names)
    assert measure(recall(), label, named) == 1
    with pytest.raises(ValueError, match="never taken for ids"):
        measure(recall(), label, kt.DotProduct(vectors, vectors, candidate_ids=names))
    with pytest.raises(ValueError, match=r"text '1'.*candidate_ids"):
        measure(recall(), label, kt.DotProduct(vectors, vectors, query_ids=names))


@any_backend
@pytest.mark.parametrize("form", [dict, pd.Series])
def test_weights_and_groups_are_joined_by_id_and_their_extra_keys_ignored(form):
    label, results = kt.Relevant(LABEL), kt.Retrieved(RUN)
    weights = form({"z": 50, "b": 1, "a": 3})
    assert measure(recall(), label, results, weights) == 0.75
    assert kt.evaluate([recall()], label, results, weights) == {"recall_at_1": 0.75}
    assert value_in_compare(label, results, recall(), sample_weight=weights) == 0.75

    groups = form({"b": 0, "z": 7, "a": 1})
    assert by_group(label, results, groups=groups) == [0, 1]
    metric = kt.ByGroup(recall(), 2)
    kt.evaluate([metric], label, results, groups=groups)
    assert metric.breakdown().values.tolist() == [0, 1]
    assert groups_in_compare(label, results, {"topic": groups}) == {"0": 0, "1": 1}


@any_backend
def test_groups_may_be_one_dict_by_query():
    found = groups_in_compare(kt.Relevant(LABEL), kt.Retrieved(RUN), {"b": "long", "a": "short"})
    assert found == {"long": 0, "short": 1}


@any_backend
@pytest.mark.parametrize("argument", ["sample_weight", "groups", "clusters"])
def test_a_missing_key_is_named(argument):
    given = {"a": 1, "z": 1}
    with pytest.raises(ValueError, match=f"`{argument}.*nothing for the id 'b'"):
        value_in_compare(kt.Relevant(LABEL), kt.Retrieved(RUN), recall(), **{argument: given})


@any_backend
def test_a_gap_in_the_clusters_of_other_queries_is_ignored():
    batch = kt.Relevant(LABEL), kt.Retrieved(RUN), recall()
    assert value_in_compare(*batch, clusters={"a": "p", "z": None, "b": "q"}) == 0.5
    with pytest.raises(ValueError, match="missing values"):
        value_in_compare(*batch, clusters={"a": "p", "b": None})


@any_backend
def test_positional_weights_and_groups_need_the_keyed_arguments_in_one_order():
    label, in_order = kt.Relevant(LABEL), kt.Retrieved({"a": ["x"], "b": ["x"]})
    assert measure(recall(), label, in_order, [3, 1]) == 0.75
    assert by_group(label, in_order, groups=[1, 0]) == [0, 1]
    assert groups_in_compare(label, in_order, {"g": ["p", "q"]}) == {"p": 1, "q": 0}
    assert measure(recall(), label, kt.Retrieved(RUN), 2.0) == 0.5
    for call in [
        lambda: measure(recall(), label, kt.Retrieved(RUN), [3, 1]),
        lambda: by_group(label, kt.Retrieved(RUN), groups=[1, 0]),
        lambda: by_group(label, in_order, {"b": 1, "a": 1}, groups=[1, 0]),
        lambda: groups_in_compare(label, kt.Retrieved(RUN), {"g": ["p", "q"]}),
        lambda: value_in_compare(label, kt.Retrieved(RUN), recall(), clusters=[0, 1]),
    ]:
        with pytest.raises(ValueError, match="same ids in the same order"):
            call()


@any_backend
def test_a_report_joins_dicts_to_the_index_of_its_frames():
    labels = pd.Series([0, 1, 2, 2], list("abcd"))
    scores = pd.DataFrame(np.eye(6)[[0, 1, 0, 0]], labels.index)
    options = {
        "groups": {"site": dict(zip("zdcba", "wssnn", strict=True))},
        "clusters": dict(zip("dcba", [0, 1, 2, 2], strict=True)),
    }
    weights = dict(zip("dbca", [1, 3, 1, 3], strict=True))
    batches = [(labels[:3], scores[:3][::-1], weights), (labels[3:], scores[3:], weights)]
    for report in [
        kt.Report.from_predictions(labels, scores[::-1], sample_weight=weights, **options),
        kt.Report.from_batches(batches, **options),
        kt.Report.from_model(
            identity_model(), scores, labels, sample_weight=pd.Series(weights), **options
        ),
    ]:
        data = report.to_dict()
        assert data["top_1_accuracy"]["value"] == 0.75
        sites = data["top_1_accuracy_by_site"]["groups"]
        assert {x["label"]: x["value"] for x in sites if x["rows"]} == {"n": 1, "s": 0}
    with pytest.raises(ValueError, match="never taken for ids"):
        kt.Report.from_predictions(labels.to_numpy(), scores.to_numpy(), **options)


@any_backend
def test_class_labels_and_teachers_are_joined_to_query_ids_and_need_them_all():
    product = kt.DotProduct(9 * np.eye(3), np.eye(3), query_ids=list("abc"))
    top_1 = kt.TopKCategoricalAccuracy(1)
    assert measure(top_1, pd.Series([2, 0], ["c", "a"]), product) == 1
    teacher = kt.DotProduct(9 * np.eye(3)[::-1], np.eye(3), query_ids=list("cba"))
    assert kt.evaluate([top_1], teacher, product) == {"top_1_accuracy": 1}
    with pytest.raises(ValueError, match="nothing for the id 'z'"):
        measure(top_1, pd.Series([2, 0], ["z", "a"]), product)


@any_backend
@pytest.mark.parametrize("form", [list, np.array, tensor, pd.Index, pd.Series, pl.Series, pa.array])
def test_ids_of_a_product_in_any_container(form):
    product = kt.DotProduct(
        np.eye(2), np.eye(2), query_ids=form([7, 3]), candidate_ids=form([5, 4])
    )
    assert measure(recall(), kt.Relevant({3: [4], "7": [5, 99]}), product) == 0.75


@any_backend
def test_ids_of_a_product_must_fit_it():
    for options, message in [
        ({"query_ids": ["a"]}, "one id for each"),
        ({"candidate_ids": range(3)}, "one id for each"),
        ({"query_ids": {"a", "b"}}, "in their order"),
        ({"candidate_ids": "ab"}, "in their order"),
        ({"candidate_ids": np.array([1, 2**24], "float32")}, "rounds whole numbers"),
    ]:
        with pytest.raises(ValueError, match=message):
            kt.DotProduct(np.eye(2), np.eye(2), **options)
    twice = kt.DotProduct(np.eye(2), np.eye(2), query_ids=["a", "a"])
    with pytest.raises(ValueError, match="2 rows for the query 'a'"):
        measure(recall(), kt.Relevant({"a": [0]}), twice)


@any_backend
def test_a_second_update_with_the_whole_label_is_refused():
    metric = recall()
    metric.update_state(kt.Relevant(LABEL), kt.Retrieved({"a": ["x"]}))
    with pytest.raises(ValueError, match="same judgements"):
        metric.update_state(kt.Relevant(LABEL), kt.Retrieved({"b": ["y"]}))
    assert metric.counts() == (1, 2, 0)

    metric.reset_state()
    for query in LABEL:
        own = {query: LABEL[query]}
        metric.update_state(kt.Relevant(own), kt.Retrieved(own))
    assert metric.counts() == (2, 2, 0)


@any_backend
def test_a_keyed_label_may_be_used_again_after_a_reset_a_refusal_or_with_all_its_results():
    metric, label, part = recall(), kt.Relevant(LABEL), kt.Retrieved({"a": ["x"]})
    with pytest.raises(ValueError, match="`sample_weight` has shape"):
        metric.update_state(label, part, {"a": [1, 2], "b": [1, 2]})
    metric.update_state(label, part)
    assert kt.evaluate([metric], label, part) == kt.evaluate([metric], label, part)
    metric.reset_state()
    metric.update_state(label, kt.Retrieved(RUN))
    metric.update_state(label, kt.Retrieved(LABEL))
    assert metric.counts() == (3, 4, 0)


@any_backend
@each_way
def test_lists_from_a_groupby_are_joined_to_the_users_of_a_product(way):
    users = pd.DataFrame(np.ones((4, 1)), [3, 1, 2, 0])
    items = [[3.0], [2.0], [1.0]]
    held_out = pd.DataFrame({"user": [0, 1, 1, 2], "item": [1, 0, 2, 2]})
    seen = pd.DataFrame({"user": [2, 0, 2, 9], "item": [0, 0, 1, 0]})
    label = kt.Relevant(held_out.groupby("user").item.agg(list))
    exclude = seen.groupby("user").item.agg(list)
    for product in [
        kt.DotProduct(users, items, exclude=exclude),
        kt.DotProduct(users.to_numpy(), items, query_ids=users.index, exclude=exclude),
    ]:
        assert way(label, product, recall()) == close((1 + 0.5 + 1) / 3)
    with pytest.raises(ValueError, match="which of them it follows"):
        way(label, kt.DotProduct(np.ones((3, 1)), items, exclude=exclude), recall())


@any_backend
def test_lists_from_a_groupby_beside_search_results_or_unnamed_rows():
    lists = pd.DataFrame({"user": [7, 2], "item": [1, 0]}).groupby("user").item.agg(list)
    assert measure(recall(), lists, kt.Retrieved({7: [1], 2: [1], 5: [0]})) == 0.5
    assert measure(recall(), kt.Relevant(lists), np.eye(2)) == 1
    with pytest.raises(ValueError, match="query_ids=range"):
        measure(recall(), kt.Relevant(lists), np.eye(8))


@any_backend
@each_way
def test_users_that_are_shuffled_row_numbers_are_not_paired_by_position(way):
    table = pd.DataFrame({"user": [1, 0], "item": [1, 0]})
    lists = table.groupby("user", sort=False).item.agg(list)
    with pytest.raises(ValueError, match=r"query_ids=range.*to_numpy"):
        way(kt.Relevant(lists), np.eye(2), recall())
    with pytest.raises(ValueError, match="`exclude` is matched by id"):
        kt.DotProduct(np.eye(2), np.eye(2), exclude=lists)
    by_id = kt.DotProduct(np.eye(2), np.eye(2), query_ids=range(2))
    assert way(kt.Relevant(lists), by_id, recall()) == 1
    assert way(kt.Relevant(lists.to_numpy()), np.eye(2), recall()) == 0
    assert way(kt.Relevant(table[::-1].item), np.eye(2), recall()) == 1


@any_backend
@pytest.mark.parametrize("form", [list, pd.Series, pl.Series, pa.array])
def test_a_gap_in_a_list_leaves_large_ids_exact(form):
    label = kt.Relevant(form([[2**62 + 1, None], [2**62]]))
    assert measure(recall(), label, kt.Retrieved(form([[2**62 + 1], [2**62 + 1, None]]))) == 0.5


@any_backend
def test_a_bias_is_joined_to_the_candidates_ids():
    bias = pd.Series({"y": 0.0, "z": 9.0, "x": 5.0})
    product = kt.DotProduct([[1.0]], [[1.0], [2.0]], candidate_ids=["x", "y"], bias=bias)
    assert measure(recall(), kt.Relevant([["x"]]), product) == 1


@any_backend
def test_a_frame_of_scores_by_query_may_have_no_leftover_column():
    scores = pd.DataFrame({"x": [0.5, 0.7], "y": [0.7, 0.5]}, ["b", "a"])
    assert measure(recall(), kt.Relevant(LABEL), scores) == 1
    with pytest.raises(ValueError, match="'user'"):
        measure(recall(), kt.Relevant(LABEL), scores.assign(user=[8, 7]))


@any_backend
def test_columns_of_one_table_stay_together_whatever_its_index():
    table = pd.DataFrame({"user": [5, 7], "seen": [[0], [1]]}, index=[7, 5])
    product = kt.DotProduct(
        np.ones((2, 1)), [[2.0], [1.0]], query_ids=table.user, exclude=table.seen
    )
    assert measure(recall(), kt.Relevant({5: [1], 7: [0]}), product) == 1


@any_backend
def test_exclude_by_query_needs_named_queries_and_may_lack_some():
    items = [[2.0], [1.0]]
    with pytest.raises(ValueError, match="`exclude` is matched by id"):
        kt.DotProduct(np.ones((2, 1)), items, exclude={1: [0]})
    numbered = kt.DotProduct(np.ones((2, 1)), items, query_ids=range(2), exclude={1: [0]})
    assert measure(recall(), [0, 1], numbered) == 1
    new_user = kt.DotProduct([[1.0]], items, query_ids=["new"], exclude={"old": [0]})
    assert measure(recall(), kt.Relevant({"new": [0]}), new_user) == 1
    for misspelt in ("NEW", 7):
        with pytest.raises(ValueError, match="no queries in common"):
            kt.DotProduct([[1.0]], items, query_ids=["new"], exclude={misspelt: [0]})


@any_backend
def test_a_series_of_single_ids_may_not_repeat_a_query_that_is_joined():
    table = pd.DataFrame({"user": ["a", "a"], "item": ["x", "y"]})
    with pytest.raises(ValueError, match=r"'a' several times.*groupby"):
        measure(recall(), kt.Relevant(table.set_index("user").item), kt.Retrieved(RUN))


@any_backend
def test_a_comparison_counts_what_each_model_lacks_and_keeps_the_query_ids():
    label = kt.Relevant(
        {"a": {"x": 1, "w": 0}, "b": {"y": 1, "z": 2}, "c": {"z": 1}, "d": {"x": 0}}
    )
    models = {
        "run": kt.Retrieved({"b": [], "a": ["x"]}),
        "dense": kt.DotProduct(
            np.eye(2), np.eye(2), query_ids=["c", "b"], candidate_ids=["x", "y"]
        ),
    }
    result = kt.compare(label, models, metrics=[recall()], keep_rows=True)
    counts = {name: list(join.values()) for name, join in result.to_dict()["unmatched"].items()}
    assert counts == {"run": [3, 2, 3, 0], "dense": [3, 1, 3, 1]}
    assert result.rows["dense", "recall_at_1"].to_dict() == {"a": 0, "b": 0.5, "c": 0}


@only_on("jax")
def test_a_jitted_step_refuses_ids_that_it_would_drop():
    metric = recall()
    scores = kt.DotProduct(np.eye(2), np.eye(2), query_ids=[0, 1])
    with pytest.raises(ValueError, match="jitted"):
        compiled(metric.stateless_update_state)(
            metric.stateless_reset_state(), kt.Relevant({1: [0], 0: [1]}), scores
        )
