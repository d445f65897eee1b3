"""The report's data as tables of text, for printing and for the page."""

import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

from keras_topk.report.text import choice as _choice
from keras_topk.report.text import formats as _text
from keras_topk.report.text import sentences as _words
from keras_topk.report.text.choice import SHOWN
from keras_topk.report.text.formats import Data, count, decimals, printable

GUESS_NAMES = {"runner_up": "Runner-up", "other_voted": "Another voted", "unvoted": "Unvoted"}
_BETTER = {"up": "higher", "down": "lower", None: ""}


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[Any]]  # a cell is text, or an image
    note: str = ""


def _table(title: str, rows: Sequence[dict[str, Any]], note: str = "") -> Table:
    cells = [[printable(x) if isinstance(x, str) else x for x in row.values()] for row in rows]
    return Table(printable(title), list(rows[0]) if rows else [], cells, note)


def _estimate(figure: Data) -> dict[str, str]:
    cells = {"Value": decimals(figure["value"], 4), "95% interval": _text.interval(figure)}
    if "difference" not in figure:
        return cells
    difference = figure["difference"]
    return cells | {
        "Reference": decimals(figure["reference"]["value"], 4),
        "Difference": decimals(difference["value"], 4, "+"),
        "Its interval": _text.interval(difference, "+"),
        "p": _text.p_value(difference),
    }


def _shares(shares: dict[str, float]) -> str:
    largest = list(shares.items())[:3]
    shown = [(name, share) for name, share in largest if share >= 0.005] or largest
    return ", ".join(f"{name} ({share:.0%})" for name, share in shown)


def overview(data: Data) -> str:
    return (
        f"{data['rows']:,} rows, {data['skipped_rows']:,} skipped; "
        f"{len(data['class_names']):,} classes; {'hard' if data['hard_labels'] else 'soft'} labels"
    )


def headline(data: Data) -> Table:
    constant, rows = data["baselines"]["best_constant_guess"], []
    for name, direction in (_choice.headline(data) | data["own_metrics"]).items():
        baseline = decimals(constant[name]["value"], 4) if name in constant else ""
        row = {"Metric": name, "Better": _BETTER.get(direction, ""), **_estimate(data[name])}
        rows.append(row | {"Constant guess": baseline})
    return _table("Metrics", rows, data["interval_method"])


def _voters(data: Data) -> Table:
    voter, floor = data["baselines"]["one_voter"], data["baselines"]["brier_floor"]
    figures = {"Top-1 of one voter": voter["top_1_accuracy"], "Brier floor": floor} if voter else {}
    rows = [
        {"Baseline": name, **_estimate(figure), "Model": decimals(figure["model"]["value"], 4)}
        for name, figure in figures.items()
    ]
    note = (
        "A voter and the model are both judged against the remaining votes. The floor is how often "
        "two voters disagree."
    )
    return _table("Against the voters", rows, note)


def _groups(data: Data, by: str) -> Table:
    title, groups = _choice.worst_groups(data, by)
    rows = [{"Group": g["label"], **_estimate(g), "Rows": count(g["rows"])} for g in groups]
    return _table(title, rows)


def mistake_kinds(data: Data) -> dict[str, dict[str, float]]:
    """The kinds of label that have mistakes, unless all the mistakes are of one kind."""
    kinds = {label: x for label, x in data["mistakes"]["by_label"].items() if any(x.values())}
    return kinds if sum(n > 0 for line in kinds.values() for n in line.values()) > 1 else {}


def _mistakes(data: Data) -> list[Table]:
    kinds = [
        {"Label": label, **{GUESS_NAMES[guess]: count(n) for guess, n in guesses.items()}}
        for label, guesses in mistake_kinds(data).items()
    ]
    pairs = [
        {"Label": pair["label"], "Guess": pair["guess"], "Count": count(pair["count"])}
        for pair in data["mistakes"]["confused_pairs"][:SHOWN]
    ]
    total = f"Top-1 mistakes: {count(data['mistakes']['total'])}."
    return [
        _table("The class that each mistake chose", kinds),
        _table("Most confused pairs", pairs, total),
    ]


def _worst_rows(data: Data, examples: Sequence[Any]) -> Table:
    rows = [
        {
            **({"Index": str(row["index"])} if row["id"] is None else {"Id": _id_of(row)}),
            **({"Example": examples[place]} if examples else {}),
            "Overlap": f"{row['distribution_overlap']:.4f}",
            "Label": _shares(row["label"]),
            "Prediction": _shares(row["prediction"]),
        }
        for place, row in enumerate(data["mistakes"]["worst_rows"][:SHOWN])
    ]
    return _table("Worst rows by overlap", rows)


def _id_of(row: Data) -> str:
    """With the position, as the rows of one sample may share an id."""
    return f"{row['id']} {row['index'][1:]}" if isinstance(row["index"], list) else str(row["id"])


def details(data: Data, examples: Sequence[Any]) -> list[Table]:
    groups = [_groups(data, by) for by in (*data["groupings"], "class")]
    tables = [_voters(data), *groups, *_mistakes(data), _worst_rows(data, examples)]
    return [table for table in tables if table.rows]


def as_text(data: Data, examples: Sequence[Any]) -> str:
    texts = [_text.clipped(x, 60) for x in examples if isinstance(x, str)]
    lines = [*_words.sentences(data), "", overview(data)]
    for table in (headline(data), *details(data, texts if len(texts) == len(examples) else ())):
        rows = [table.header, *table.rows]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines += ["", table.title]
        lines += ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        lines += textwrap.wrap(table.note, 100, initial_indent="  ", subsequent_indent="  ")
    return "\n".join(lines)
