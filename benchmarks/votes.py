"""Times `count_votes` against `pandas.crosstab`, on the same votes.

    python benchmarks/votes.py [--votes N] [--rounds R]

Each of the items has ten votes, for ten classes. No backend does any work here.
"""

import argparse
import statistics
import time

import numpy as np
import pandas as pd
import polars as pl

from keras_topk import count_votes

VOTES_AN_ITEM = 10
CLASSES = 10


def cases(votes):
    """For each way to store the votes: its name, our call, and any table for crosstab."""
    rng = np.random.default_rng(0)
    items = votes // VOTES_AN_ITEM
    ids = rng.integers(0, CLASSES, (items, VOTES_AN_ITEM))
    order = rng.permutation(ids.size)
    integers = pd.DataFrame({"item": order // VOTES_AN_ITEM, "label": ids.ravel()[order]})
    class_names = pd.Index([f"class {i}" for i in range(CLASSES)])
    item_names = pd.Index([f"{i:08}.png" for i in range(items)])
    text = pd.DataFrame(
        {"item": item_names[integers["item"]], "label": class_names[integers["label"]]}
    )
    in_polars = pl.from_pandas(text)
    wide = pd.DataFrame({f"rater {i}": class_names[ids[:, i]] for i in range(VOTES_AN_ITEM)})
    lists = np.array(class_names, object)[ids].tolist()

    def of_long(table):
        return lambda: count_votes(table["label"], items=table["item"])

    yield "a row for each vote, integers", of_long(integers), integers
    yield "a row for each vote, text", of_long(text), text
    yield "a row for each vote, text in Polars", of_long(in_polars), None
    yield "a column for each annotator, text", lambda: count_votes(wide), None
    yield "a list for each item, text", lambda: count_votes(lists), None


def timed(call, rounds):
    """The median seconds of a call, and its result."""
    seconds = []
    for _ in range(rounds):
        start = time.perf_counter()
        result = call()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds), result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--votes", type=int, default=10_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()

    print("| Votes stored as | count_votes (s) | pandas.crosstab (s) |\n| --- | --- | --- |")
    for name, call, table in cases(args.votes):
        ours, counts = timed(call, args.rounds)
        theirs = ""
        if table is not None:
            seconds, expected = timed(lambda x=table: pd.crosstab(x["item"], x["label"]), 1)
            theirs = f"{seconds:.1f}"
        np.testing.assert_array_equal(counts, expected)
        print(f"| {name} | {ours:.1f} | {theirs} |", flush=True)


if __name__ == "__main__":
    main()
