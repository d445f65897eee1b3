"""A report's data as tables of text, which are printed and also shown on the page."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from keras_topk.report.text import choice, formats, sentences, verdicts
from keras_topk.report.text.choice import SHOWN
from keras_topk.report.text.formats import Data, clipped, count, number, printable, row_count

# For "worst_rows" and "worsened_rows", the image or text of each row in the list.
Examples = Mapping[str, Sequence[Any]]

_BETTER = {"up": "higher", "down": "lower", None: ""}
_BADNESS = {
    "hard": "how little probability the true class gets",
    "distribution_overlap": "how little the prediction and the label overlap",
    "votes_times_kl": "the KL divergence from the label, multiplied by the number of votes",
}
_WORSENING = {
    "hard": "how far the true class's probability fell",
    "distribution_overlap": "how far the overlap of the prediction and the label fell",
    "votes_times_kl": "how far the KL divergence rose, multiplied by the number of votes",
}


class Table(NamedTuple):
    """A table whose cells are ready to be shown."""

    title: str
    header: list[str]
    rows: list[list[Any]]  # a cell is text, a `MetricInfo` or an image
    note: str = ""


def table(title: str, rows: Sequence[Data], note: str = "") -> Table:
    """Makes a table from a dict of cells for each row, without the columns that stay empty."""

    def is_filled(cell: Any) -> bool:
        return not isinstance(cell, str) or cell != ""

    def shown(cell: Any) -> Any:
        return printable(cell) if isinstance(cell, str) else cell

    names = dict.fromkeys(name for row in rows for name in row)
    header = [name for name in names if any(is_filled(row.get(name, "")) for row in rows)]
    lines = [[shown(row.get(name, "")) for name in header] for row in rows]
    return Table(printable(title), header, lines, note)


def value_cells(estimate: Data, as_percent: bool, name: str = "Value") -> Data:
    """Returns the cells for a value, in the column `name`, and for its interval."""
    value, bounds = formats.value_and_interval(estimate, as_percent)
    return {name: value, "95% interval": bounds}


def difference_cells(estimate: Data, as_percent: bool) -> Data:
    """Returns the cells for the difference from the reference, if there is a reference."""
    if "difference" not in estimate:
        return {}
    value, bounds = formats.value_and_interval(estimate["difference"], as_percent, "+")
    return {"Difference": value, "Its interval": bounds}


def _cells_against_reference(estimate: Data, as_percent: bool) -> Data:
    return {
        "Model": number(estimate["value"], as_percent),
        "Reference": number(estimate["reference"]["value"], as_percent),
        **difference_cells(estimate, as_percent),
    }


def _metrics(data: Data) -> Table:
    rows = []
    for result in choice.all_results(data):
        constant = data["baselines"]["best_constant_guess"].get(result.metric.key)
        rows.append(
            {
                "Metric": result.metric,
                "Better": _BETTER[result.metric.direction],
                **value_cells(result.estimate, result.is_percent),
                "Baseline": number(constant["value"], result.is_percent) if constant else "",
            }
        )
    note = "The baseline is the best score of a model that makes the same prediction for every row."
    return table("All metrics", rows, note)


def _differences(data: Data) -> Table:
    results = [
        result
        for result in choice.all_results(data)
        if result.metric.direction or result.metric.key in data["own_metrics"]
    ]
    rows = [
        {
            "Metric": result.metric,
            **_cells_against_reference(result.estimate, result.is_percent),
            "p": formats.p_value(result.estimate["difference"]["p_value"]),
        }
        for result in results
        if "difference" in result.estimate
    ]
    return table("All differences", rows, verdicts.about_votes(results, choice.votes_per_row(data)))


def _group_column(by: str) -> str:
    return "Class" if by == "class" else "Group"


def _worsened_groups(data: Data, by: str) -> Table:
    rows = [
        {
            _group_column(by): group["label"],
            **_cells_against_reference(group, as_percent=True),
            "Rows": row_count(group["rows"]),
        }
        for group in choice.worsened_groups(data, by)[:SHOWN]
    ]
    return table(f"Where top-1 accuracy fell, by {clipped(by)}", rows)


def _class_columns(data: Data) -> dict[str, Data]:
    """Returns the breakdowns that the table by class has beside the accuracy, by their headings."""
    columns = {
        "Precision": data.get("precision_by_class"),
        "F1": data.get("f1_by_class"),
        "Voters match": data["baselines"]["voters_match_by_class"],
    }
    return {heading: breakdown for heading, breakdown in columns.items() if breakdown}


def _groups(data: Data, by: str) -> Table:
    title, order = choice.worst_groups(data, by)
    columns = _class_columns(data) if by == "class" else {}
    accuracy_heading = "Top-1 (recall)" if "Precision" in columns else "Top-1"
    rows = []
    for index in order:
        group = choice.groups_by(data, by)[index]
        row = {_group_column(by): group["label"], **value_cells(group, True, accuracy_heading)}
        if "reference" in group:
            row["Reference"] = number(group["reference"]["value"], as_percent=True)
        for heading, breakdown in columns.items():
            row[heading] = number(breakdown["groups"][index]["value"], as_percent=True)
        row["Rows"] = row_count(group["rows"])
        rows.append(row)

    notes = []
    if "Voters match" in columns:
        notes.append('"Voters match" is how often two voters pick the same class on these rows.')
    if "Precision" in columns and data["labels"]["tied_rows"]:
        notes.append(
            "A row whose label is tied counts in part for each tied class. For precision and F1, "
            "if the model predicts one of the tied classes, that class is taken as the true one."
        )
    return table(title, rows if len(rows) > 1 else [], " ".join(notes))


def _rounded_share(share: float) -> str:
    if 0.99 < share < 1:
        return ">99%"
    return "<1%" if share < 0.01 else f"{share:.0%}"


def _largest_shares(shares: dict[str, float]) -> str:
    """Writes the first classes of a label or a prediction, as in "cat (80%), dog (20%)"."""
    largest = list(shares.items())[:3]
    shown = [(name, share) for name, share in largest if share >= 0.01] or largest
    return ", ".join(f"{name} ({_rounded_share(share)})" for name, share in shown)


def _identity(row: Data) -> Data:
    """Returns the cell that names a row. A token is named by its sample and its position."""
    if row["id"] is None:
        return {"Index": str(row["index"])}
    position = f" {row['index'][1:]}" if isinstance(row["index"], list) else ""
    return {"Id": f"{row['id']}{position}"}


def _listed_rows(data: Data, examples: Examples, key: str) -> list[Data]:
    return [
        {
            **_identity(row),
            "Example": examples[key][place] if examples.get(key) else "",
            "Votes": "" if row["votes"] is None else count(row["votes"]),
            "Label": _largest_shares(row["label"]),
            "Prediction": _largest_shares(row["prediction"]),
            "Reference": _largest_shares(row.get("reference", {})),
        }
        for place, row in enumerate(data["mistakes"].get(key, [])[:SHOWN])
    ]


def _measure(data: Data) -> str:
    """The key, in `_BADNESS` and `_WORSENING`, of what the listed rows are ranked by."""
    measure = data["mistakes"]["worst_rows_by"]
    return "hard" if data["hard_labels"] and measure == "distribution_overlap" else measure


def _worst_rows(data: Data, examples: Examples) -> Table:
    rows = _listed_rows(data, examples, "worst_rows")
    return table("Worst rows", rows, f"Ranked by {_BADNESS[_measure(data)]}.")


def _worsened_rows(data: Data, examples: Examples) -> Table:
    rows = _listed_rows(data, examples, "worsened_rows")
    note = f"Ranked by {_WORSENING[_measure(data)]}."
    return table("Rows that got worse", rows, note)


def confused_pairs(data: Data) -> Table:
    """This table is only printed, as the page has a panel for it."""
    rows = [
        {"True class": pair["label"], "Predicted": pair["guess"], "Count": count(pair["count"])}
        for pair in data["mistakes"]["confused_pairs"][:SHOWN]
    ]
    note = (
        f"Top-1 mistakes in all: {count(data['mistakes']['total'])}. Rows in which several classes "
        "tie for the highest score are left out of this table."
    )
    return table("Most confused pairs", rows, note)


def by_question(data: Data, examples: Examples) -> dict[str, list[Table]]:
    """Returns the tables that belong to each question. None of them is empty."""
    tables = {
        sentences.GOOD: [_metrics(data)],
        sentences.BETTER: [
            _differences(data),
            *(_worsened_groups(data, by) for by in choice.groupings(data)),
            _worsened_rows(data, examples),
        ],
        sentences.WRONG: [
            *(_groups(data, by) for by in choice.groupings(data)),
            _worst_rows(data, examples),
        ],
    }
    return {
        question: [found for found in of_question if found.rows]
        for question, of_question in tables.items()
    }
