"""The report's data as tables of text, for printing and for the page."""

from typing import Any, NamedTuple

SHOWN = 10


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    note: str = ""


def count(value: float) -> str:
    if 0 < value < 1:
        return f"{value:.2g}"
    return f"{value:,.1f}".removesuffix(".0")


def _estimate(group: dict[str, Any]) -> list[str]:
    interval = "{:.3f} to {:.3f}".format(*group["interval"]) if group["interval"] else "none"
    return [f"{group['value']:.4f}", interval]


def _shares(shares: dict[str, float]) -> str:
    largest = list(shares.items())[:3]
    shown = [(name, share) for name, share in largest if share >= 0.005] or largest
    return ", ".join(f"{name} ({share:.0%})" for name, share in shown)


def overview(data: dict[str, Any]) -> str:
    return (
        f"{data['rows']:,} rows, {data['skipped_rows']:,} skipped; "
        f"{len(data['class_names']):,} classes; {'hard' if data['hard_labels'] else 'soft'} labels"
    )


def headline_names(data: dict[str, Any]) -> list[str]:
    """With hard labels, the metrics left out would repeat another or be constant."""
    for_any_label = {
        "top_1_accuracy": True,
        "top_5_accuracy": True,
        "soft_top_2_accuracy": False,
        "top_1_label_share": False,
        "distribution_overlap": True,
        "jensen_shannon_distance": True,
        "mean_agreement": True,
        "mean_label_agreement": False,
        "agreement_error": False,
    }
    soft = not data["hard_labels"]
    return [name for name, always in for_any_label.items() if name in data and (always or soft)]


def shown_classes(data: dict[str, Any]) -> tuple[str, list[dict[str, Any]]]:
    """A title, and the classes with rows: all of them if they are few, else the worst."""
    groups = [g for g in data["top_1_accuracy_by_class"]["groups"] if g["value"] is not None]
    if len(groups) <= SHOWN + 2:
        return "Top-1 accuracy by class", groups
    worst = sorted(groups, key=lambda group: (group["value"], -group["support"]))[:SHOWN]
    return f"Top-1 accuracy: worst {SHOWN} of {len(groups):,} classes", worst


def headline(data: dict[str, Any]) -> Table:
    constant, voter = data["baselines"]["best_constant_guess"], data["baselines"]["one_voter"] or {}
    rows = []
    for name in headline_names(data):
        baselines = []
        if name in constant:
            baselines.append(
                "best constant guess ({class}): {value:.4f}".format_map(constant[name])
            )
        if name in voter:
            baselines.append(f"one voter against the rest: {voter[name]['value']:.4f}")
        rows.append([name, *_estimate(data[name]), "; ".join(baselines)])
    header = ["Metric", "Value", "95% interval", "Baselines"]
    return Table("Metrics", header, rows, data["interval_method"])


def _mistakes_note(data: dict[str, Any]) -> str:
    mistakes = data["mistakes"]
    note = f"Top-1 mistakes: {count(mistakes['total'])}."
    if data["hard_labels"] or not mistakes["total"]:
        return note
    return (
        f"{note} Of these, {count(mistakes['chose_some_votes'])} chose a class with some votes "
        f"and {count(mistakes['chose_no_votes'])} a class with none."
    )


def details(data: dict[str, Any]) -> list[Table]:
    title, classes = shown_classes(data)
    pairs, worst = (data["mistakes"][key][:SHOWN] for key in ("confused_pairs", "worst_rows"))
    return [
        Table(
            title,
            ["Class", "Value", "95% interval", "Rows"],
            [[group["label"], *_estimate(group), count(group["rows"])] for group in classes],
        ),
        Table(
            "Most confused pairs",
            ["Label", "Guess", "Count"],
            [[pair["label"], pair["guess"], count(pair["count"])] for pair in pairs],
            _mistakes_note(data),
        ),
        Table(
            "Worst rows by overlap",
            ["Index", "Overlap", "Label", "Prediction"],
            [
                [
                    str(row["index"]),
                    f"{row['distribution_overlap']:.4f}",
                    _shares(row["label"]),
                    _shares(row["prediction"]),
                ]
                for row in worst
            ],
        ),
    ]


def as_text(data: dict[str, Any]) -> str:
    lines = [overview(data)]
    for table in (headline(data), *details(data)):
        lines += ["", table.title]
        rows = [table.header, *table.rows] if table.rows else []
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines += ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        lines += [f"  {table.note}"] * bool(table.note)
    return "\n".join(lines)
