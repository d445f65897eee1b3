"""However the queries of each argument are ordered, the values are the same or the call raises."""

import numpy as np
import pandas as pd
import pytest
from helpers import close

import keras_topk as kt

pytestmark = [pytest.mark.any_backend, pytest.mark.filterwarnings("error::UserWarning")]
QUERIES, ITEMS, K = 8, 7, 2
NAMINGS = {
    "text": [f"q{i}" for i in range(QUERIES)],
    "from 1": list(range(1, QUERIES + 1)),
    "from 0": list(range(QUERIES)),
}


class Problem:
    """A small recommender's test set, and its recall by brute force."""

    def __init__(self, rng, names):
        self.rng, self.names = rng, names
        picks = [rng.permutation(ITEMS).tolist() for _ in names]
        self.relevant = [row[: rng.integers(1, 4)] for row in picks]
        self.seen = [row[5 : rng.integers(5, 8)] for row in picks]
        self.scores = rng.normal(size=(QUERIES, ITEMS))
        self.weights = rng.integers(1, 9, QUERIES).tolist()
        self.groups = (rng.permutation(QUERIES) % 2).tolist()
        self.clusters = (rng.permutation(QUERIES) % 4).tolist()
        self.ranked = [
            [item for item in np.argsort(-row).tolist() if item not in seen]
            for row, seen in zip(self.scores, self.seen, strict=True)
        ]
        pairs = zip(self.relevant, self.ranked, strict=True)
        self.recalls = np.array([len({*ours} & {*found[:K]}) / len(ours) for ours, found in pairs])

    def recall_by_group(self):
        in_groups = [np.equal(self.groups, group) * self.weights for group in (0, 1)]
        return [np.average(self.recalls, weights=weights) for weights in in_groups]

    def order(self):
        """One time in four, an argument is left in the first order."""
        return self.rng.permutation(QUERIES) if self.rng.random() < 0.75 else np.arange(QUERIES)

    def as_dict(self, values):
        return {self.names[i]: values[i] for i in self.order()}

    def as_series(self, values):
        return pd.Series(self.as_dict(values)).rename_axis("query")

    def as_table(self, lists):
        """A Series by (query, item), whose values fall along each list."""
        rows = self.as_dict(lists).items()
        return pd.Series({(q, item): 9.0 - i for q, row in rows for i, item in enumerate(row)})

    def one_of(self, *forms):
        return forms[self.rng.integers(len(forms))]

    def label(self):
        return kt.Relevant(self.one_of(self.as_dict, self.as_series, self.as_table)(self.relevant))

    def predictions(self):
        if self.rng.random() < 0.5:
            return kt.Retrieved(
                self.one_of(self.as_dict, self.as_series, self.as_table)(self.ranked)
            )
        order = self.order()
        ids = pd.Index([self.names[i] for i in order], name="query")
        exclude = self.one_of(self.as_dict, self.as_series, self.as_table)(self.seen)
        if self.rng.random() < 0.5:
            return kt.DotProduct(self.scores[order], np.eye(ITEMS), query_ids=ids, exclude=exclude)
        return kt.DotProduct(pd.DataFrame(self.scores[order], ids), np.eye(ITEMS), exclude=exclude)

    def keyed(self, values):
        return self.one_of(self.as_dict, self.as_series)(values)


def by_update(label, predictions, weights, groups):
    metric = kt.ByGroup(kt.RecallAtK(K), 2)
    metric.update_state(label, predictions, weights, groups=groups)
    return metric.breakdown().values.tolist()


def by_evaluate(label, predictions, weights, groups):
    metric = kt.ByGroup(kt.RecallAtK(K), 2)
    kt.evaluate([metric], label, predictions, weights, groups=groups)
    return metric.breakdown().values.tolist()


def compared(label, predictions, weights, groups, clusters=None):
    return kt.compare(
        label,
        {"model": predictions},
        metrics=[kt.RecallAtK(K)],
        sample_weight=weights,
        groups={"half": groups},
        clusters=clusters,
    ).to_frame()


def by_compare(*arguments):
    return compared(*arguments).sort_values("group").value[:2].tolist()


@pytest.mark.parametrize("naming", NAMINGS)
@pytest.mark.parametrize("way", [by_update, by_evaluate, by_compare])
def test_keyed_arguments_in_any_order_give_the_same_values(rng, way, naming):
    problem = Problem(rng, NAMINGS[naming])
    for _ in range(12):
        extras = problem.keyed(problem.weights), problem.keyed(problem.groups)
        found = way(problem.label(), problem.predictions(), *extras)
        assert found == close(problem.recall_by_group())


def test_keyed_clusters_in_any_order_give_the_same_interval(rng):
    problem = Problem(rng, NAMINGS["text"])
    by_position = kt.Relevant(problem.relevant), kt.Retrieved(problem.ranked)
    extras = problem.weights, problem.groups, problem.clusters
    expected = compared(*by_position, *extras)
    for _ in range(8):
        found = compared(problem.label(), problem.predictions(), *map(problem.keyed, extras))
        pd.testing.assert_frame_equal(found, expected, atol=1e-6)


@pytest.mark.parametrize("naming", NAMINGS)
@pytest.mark.parametrize("way", [by_update, by_compare])
def test_a_positional_argument_among_shuffled_ones_is_never_misread(rng, way, naming):
    """The positional argument is in the first order, and the label or the predictions are too."""
    problem = Problem(rng, NAMINGS[naming])
    in_first_order = [
        kt.Relevant(dict(zip(problem.names, problem.relevant, strict=True))),
        kt.Retrieved(dict(zip(problem.names, problem.ranked, strict=True))),
    ]
    positional = [
        kt.Relevant(problem.relevant),
        kt.Retrieved(problem.ranked),
        problem.weights,
        problem.groups,
    ]
    refusals = 0
    for trial in range(40):
        arguments = [problem.label(), problem.predictions()]
        arguments += [problem.as_dict(problem.weights), problem.as_dict(problem.groups)]
        unnamed = trial % 4
        arguments[unnamed] = positional[unnamed]
        if unnamed >= 2:
            anchor = rng.integers(2)
            arguments[anchor] = in_first_order[anchor]
        try:
            found = way(*arguments)
        except ValueError as error:
            assert "by id" in str(error)
            refusals += 1
        else:
            assert found == close(problem.recall_by_group())
    assert refusals > 20
