"""The report's data as tables of text, for printing and for the page."""

import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from keras_topk.report.compute.figures import Figure
from keras_topk.report.text import choice, formats, sentences, verdicts
from keras_topk.report.text.choice import SHOWN, Result
from keras_topk.report.text.formats import Data, clipped, count, number, printable

Examples = Mapping[str, Sequence[Any]]  # for each list of rows, an image or a text for each row
_BETTER = {"up": "higher", "down": "lower", None: ""}
_RANKED_BY = {
    "hard": "by the probability given to the label",
    "distribution_overlap": "by the overlap of prediction and label",
    "votes_times_kl": "by votes times KL divergence, so a miss against many voters counts for more",
}


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[Any]]  # a cell is text, a Figure or an image
    note: str = ""


def table(title: str, rows: Sequence[Data], note: str = "") -> Table:
    """From a dict of cells for each row. A column that is empty throughout is left out."""
    cells = [(name, x) for row in rows for name, x in row.items()]
    filled = {name for name, x in cells if not isinstance(x, str) or x}
    header = [name for name in dict(cells) if name in filled]
    lines = [[row.get(name, "") for name in header] for row in rows]
    lines = [[printable(x) if isinstance(x, str) else x for x in line] for line in lines]
    return Table(printable(title), header, lines, note)


def value_cells(estimate: Data, as_percent: bool, name: str = "Value") -> Data:
    value, bounds = formats.value_and_interval(estimate, as_percent)
    return {name: value, "95% interval": bounds}


def difference_cells(estimate: Data, as_percent: bool) -> Data:
    if "difference" not in estimate:
        return {}
    value, bounds = formats.value_and_interval(estimate["difference"], as_percent, "+")
    return {"Difference": value, "Its interval": bounds}


def _against_reference(estimate: Data, as_percent: bool) -> Data:
    return {
        "Model": number(estimate["value"], as_percent),
        "Reference": number(estimate["reference"]["value"], as_percent),
        **difference_cells(estimate, as_percent),
    }


def _figures(data: Data) -> Table:
    def line(result: Result, constant: Data | None = None) -> Data:
        return {
            "Figure": result.figure,
            "Better": _BETTER[result.figure.direction],
            **value_cells(result.estimate, result.is_percent),
            "Constant guess": number(constant["value"], result.is_percent) if constant else "",
        }

    constants = data["baselines"]["best_constant_guess"]
    ours = [line(x, constants.get(x.figure.key)) for x in choice.our_results(data)]
    return table("All figures", [*map(line, choice.own_results(data)), *ours])


def _differences(data: Data) -> Table:
    results = choice.own_results(data) + [x for x in choice.our_results(data) if x.figure.direction]
    rows = [
        {"Figure": x.figure, **_against_reference(x.estimate, x.is_percent)}
        | {"p": formats.p_value(x.estimate["difference"]["p_value"])}
        for x in results
        if "difference" in x.estimate
    ]
    return table("All differences", rows, verdicts.about_votes(results, choice.votes_a_row(data)))


def _worsened_groups(data: Data, by: str) -> Table:
    rows = [
        {"Group": group["label"], **_against_reference(group, True), "Rows": count(group["rows"])}
        for group in choice.worsened_groups(data, by)[:SHOWN]
    ]
    return table(f"Where top-1 fell, by {clipped(by)}", rows)


def _groups(data: Data, by: str) -> Table:
    title, order = choice.worst_groups(data, by)
    rows, has_f1 = [], by == "class" and "f1_by_class" in data
    for index in order:
        group = choice.groups_by(data, by)[index]
        others = {"Reference": group["reference"]} if "reference" in group else {}
        if has_f1:
            others["Precision"] = data["precision_by_class"]["groups"][index]
            others["F1"] = data["f1_by_class"]["groups"][index]
        cells = value_cells(group, True, "Top-1 (recall)" if has_f1 else "Top-1")
        cells |= {name: number(x["value"], True) for name, x in others.items()}
        rows.append({"Group": group["label"], **cells, "Rows": count(group["rows"])})
    note = "Precision and F1 use the confusion counts, which share out tied labels differently."
    has_ties = has_f1 and data["labels"]["tied_rows"]
    return table(title, rows if len(rows) > 1 else [], note if has_ties else "")


def _shares(shares: dict[str, float]) -> str:
    def rounded(share: float) -> str:
        return ">99%" if 0.99 < share < 1 else "<1%" if share < 0.01 else f"{share:.0%}"

    largest = list(shares.items())[:3]
    shown = [(name, share) for name, share in largest if share >= 0.01] or largest
    return ", ".join(f"{name} ({rounded(share)})" for name, share in shown)


def _identity(row: Data) -> Data:
    if row["id"] is None:
        return {"Index": str(row["index"])}
    position = f" {row['index'][1:]}" if isinstance(row["index"], list) else ""
    return {"Id": f"{row['id']}{position}"}


def _listed_rows(data: Data, examples: Examples, key: str, title: str) -> Table:
    rows = [
        {
            **_identity(row),
            "Example": examples[key][place] if examples.get(key) else "",
            "Votes": "" if row["votes"] is None else count(row["votes"]),
            "Label": _shares(row["label"]),
            "Prediction": _shares(row["prediction"]),
            "Reference": _shares(row.get("reference", {})),
        }
        for place, row in enumerate(data["mistakes"].get(key, [])[:SHOWN])
    ]
    by = data["mistakes"]["worst_rows_by"]
    by = "hard" if data["hard_labels"] and by == "distribution_overlap" else by
    return table(title, rows, f"Ranked {_RANKED_BY[by]}.")


def _confused_pairs(data: Data) -> Table:
    rows = [
        {"Label": pair["label"], "Guess": pair["guess"], "Count": count(pair["count"])}
        for pair in data["mistakes"]["confused_pairs"][:SHOWN]
    ]
    note = f"Top-1 mistakes: {count(data['mistakes']['total'])}. A tied guess makes no pair."
    return table("Most confused pairs", rows, note)


def by_question(data: Data, examples: Examples) -> dict[str, list[Table]]:
    groupings = (*data["groupings"], "class")
    tables = {
        sentences.GOOD: [_figures(data)],
        sentences.BETTER: [
            _differences(data),
            *(_worsened_groups(data, by) for by in groupings),
            _listed_rows(data, examples, "worsened_rows", "Rows that got worse"),
        ],
        sentences.WRONG: [
            *(_groups(data, by) for by in groupings),
            _listed_rows(data, examples, "worst_rows", "Worst rows"),
        ],
    }
    return {question: [x for x in found if x.rows] for question, found in tables.items()}


def printed(opening: Iterable[str], tables: Iterable[Table], closing: str) -> str:
    """Lines of text, then tables in aligned columns, where a figure goes by its key."""
    lines = list(opening)
    for title, header, cells, note in (x for x in tables if x.rows):
        rows = [[printable(x.key) if isinstance(x, Figure) else x for x in row] for row in cells]
        widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
        lines += ["", title]
        lines += ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in [header, *rows]]
        lines += textwrap.wrap(note, 100, initial_indent="  ", subsequent_indent="  ")
    return "\n".join([*lines, "", *textwrap.wrap(closing, 100)])


def as_text(data: Data, examples: Examples, title: str | None) -> str:
    texts = {
        key: [clipped(x, 60) if isinstance(x, str) else "" for x in shown]
        for key, shown in examples.items()
    }
    opening = [printable(title)] if title else []
    opening += [x for answer in sentences.answers(data).values() for x in answer]
    tables = [x for found in by_question(data, texts).values() for x in found]
    tables.insert(-1, _confused_pairs(data))  # the page has a picture of them instead
    overview = f"{sentences.overview(data)} {sentences.advice(data)}".rstrip()
    return printed([*opening, "", overview], tables, data["interval_method"])
