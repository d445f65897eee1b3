"""Which of the report's figures are worth showing."""

from keras_topk.report.text.formats import Data, clipped

SHOWN = 10

# The headline figures: which way is better, and whether hard labels make it more than a repeat.
_HEADLINE = {
    "top_1_accuracy": ("up", True),
    "top_5_accuracy": ("up", True),
    "soft_top_2_accuracy": ("up", False),
    "top_1_label_share": ("up", False),
    "distribution_overlap": ("up", True),
    "brier_score": ("down", True),
    "cross_entropy": ("down", True),
    "calibration_error": ("down", True),
    "jensen_shannon_distance": ("down", True),
    "agreement_error": ("down", False),
    "mean_agreement": (None, True),
    "mean_label_agreement": (None, False),
}


def headline(data: Data) -> dict[str, str | None]:
    """Our own figures, each with the direction that is better."""
    return {
        name: direction
        for name, (direction, for_hard_labels) in _HEADLINE.items()
        if name in data and (for_hard_labels or not data["hard_labels"])
    }


def is_comparison(data: Data) -> bool:
    return "reference" in data["top_1_accuracy"]


def with_rows(breakdown: Data) -> list[Data]:
    return [group for group in breakdown["groups"] if group["value"] is not None]


def worst_groups(data: Data, by: str) -> tuple[str, list[Data]]:
    """A title, and the groups by top-1 accuracy, worst first: all of them if they are few."""
    groups = with_rows(data[f"top_1_accuracy_by_{by}"])
    groups.sort(key=lambda group: (group["value"], -group["rows"]))
    title = f"Top-1 by {clipped(by, 16)}"
    if len(groups) <= SHOWN + 2:
        return title, groups
    return f"{title}: worst {SHOWN} of {len(groups):,}", groups[:SHOWN]
