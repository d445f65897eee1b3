"""The table of the metrics that every report computes, with all that it knows about each.

To add one, write a formula in `_scoring/formulas/` and add an entry to `_TABLE`. Its sums,
intervals, tables and panels follow from that entry.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from keras_topk._scoring import formulas
from keras_topk._scoring.formulas import FRACTION, POSITIVE, traits_of

_KS = (*range(1, 11), 20, 50, 100)
_MOST_TAGS = 20  # A sequence with more classes than this may be text, so it gets a perplexity.


class MetricInfo(NamedTuple):
    """How to compute, test and show one metric.

    Attributes:
        key: Its key in `to_dict()`, and the name of its column of row scores.
        title: Its name in sentences and pictures.
        definition: One sentence that explains it on the page.
        formula: The score of a row, or None for a metric that is not a mean of rows.
        direction: "up" if higher is better, "down" if lower is, and None if neither is.
        range: The lowest and highest possible row score. Intervals are cut to it.
        style: A colour and a Matplotlib marker, as in "#0072B2 o".
        k: The `k` to give the formula, if it takes one.
        is_accuracy: Whether it is a rate of hits, which gets Wilson's interval.
        by_groups: Whether a report also computes it for each of the user's groups.
        soft_only: Whether it says nothing new on hard labels.
        many_votes: Whether it favours an over-confident model when a row has few votes.
        is_log: Whether its value is the exponential of the mean, as perplexity is.
    """

    key: str
    title: str
    definition: str
    formula: Callable[..., Any] | None
    direction: str | None
    range: tuple[float, float]
    style: str = ""
    k: int | None = None
    is_accuracy: bool = False
    by_groups: bool = False
    soft_only: bool = False
    many_votes: bool = False
    is_log: bool = False

    def flags(self) -> dict[str, bool]:
        """What `to_dict()` says about a metric that the user chose."""
        return {
            "is_accuracy": self.is_accuracy,
            "many_votes": self.many_votes,
            "is_log": self.is_log,
        }


def summed_share(key: str) -> MetricInfo:
    """Describes a column of shares that is summed on the way to a metric, and is not shown."""
    return MetricInfo(key, title=key, definition="", formula=None, direction=None, range=FRACTION)


def _mean_of(formula: Callable[..., Any], key: str, title: str, definition: str) -> MetricInfo:
    """Describes the mean of a formula, which declares its own direction and range."""
    traits = traits_of(formula)
    return MetricInfo(key, title, definition, formula, traits.direction, traits.range)


def _top_k(k: int) -> MetricInfo:
    definition = f"How often the true class is among the {k} highest scores."
    if k == 1:
        definition = "How often the predicted class is the true class."
    info = _mean_of(formulas.top_k, f"top_{k}_accuracy", f"Top-{k} accuracy", definition)
    style = {1: "#0072B2 o", 5: "#56B4E9 p"}.get(k, "")
    return info._replace(style=style, k=k, is_accuracy=True, by_groups=k == 1)


# Metrics that share a panel have colours that colour-blind readers can tell apart.
_TABLE = [
    *map(_top_k, _KS),
    _mean_of(
        formulas.soft_top_k,
        "soft_top_2_accuracy",
        "Soft top-2 accuracy",
        "How often the predicted class is one of the label's two heaviest classes.",
    )._replace(style="#D55E00 s", k=2, is_accuracy=True, by_groups=True, soft_only=True),
    _mean_of(
        formulas.label_share,
        "top_1_label_share",
        "Label share",
        "The predicted class's share of the label. With votes, how often the model picks the same "
        "class as a voter.",
    )._replace(style="#009E73 D", k=1, by_groups=True, soft_only=True),
    MetricInfo(
        "macro_f1",
        "Macro F1",
        "The mean of the classes' F1 scores, so that a rare class counts as much as a common one.",
        formula=None,
        direction="up",
        range=FRACTION,
        style="#661100 H",
    ),
    _mean_of(
        formulas.overlap,
        "distribution_overlap",
        "Overlap",
        "How much probability the prediction and the label have in common.",
    )._replace(style="#CC79A7 h", soft_only=True, many_votes=True),
    _mean_of(
        formulas.brier,
        "brier_score",
        "Brier score",
        "The squared error of the probabilities, from 0 (perfect) to 2.",
    )._replace(style="#E69F00 P", by_groups=True),
    _mean_of(
        formulas.cross_entropy,
        "cross_entropy",
        "Cross-entropy",
        "Minus the log of the probability given to the label; 0 is perfect.",
    )._replace(style="#882255 X", by_groups=True),
    MetricInfo(
        "calibrated_cross_entropy",
        "Calibrated cross-entropy",
        "The cross-entropy after the logits are divided by the best temperature.",
        formula=None,
        direction="down",
        range=POSITIVE,
        style="#44AA99 v",
    ),
    _mean_of(
        formulas.cross_entropy,
        "token_perplexity",
        "Perplexity",
        "The model is as unsure as if it chose evenly among this many tokens.",
    )._replace(is_log=True),
    MetricInfo(
        "calibration_error",
        "Calibration error",
        "The mean gap between the model's confidence and how often it is right.",
        formula=None,
        direction="down",
        range=FRACTION,
        style="#332288 d",
    ),
    _mean_of(
        formulas.jensen_shannon,
        "jensen_shannon_distance",
        "Jensen-Shannon distance",
        "How far the prediction is from the label, from 0 to 0.83.",
    )._replace(style="#117733 <", soft_only=True, many_votes=True),
    _mean_of(
        formulas.agreement_error,
        "agreement_error",
        "Agreement error",
        "The mean gap between the agreement of the prediction and that of the label.",
    )._replace(style="#999933 >", soft_only=True, many_votes=True),
    _mean_of(
        formulas.agreement,
        "mean_agreement",
        "Agreement of the predictions",
        "How confident the predictions are: 1 if one class has all the probability, 0 if all have "
        "the same.",
    )._replace(style="#AA4499 *"),
    _mean_of(
        formulas.label_agreement,
        "mean_label_agreement",
        "Agreement of the labels",
        "How concentrated the labels are: 1 if one class has all the weight, 0 if all have the "
        "same.",
    )._replace(soft_only=True),
]
REPORT_METRICS = {info.key: info for info in _TABLE}


def means_for(classes: int, is_sequence: bool) -> list[MetricInfo]:
    """The metrics of the table that are means of rows, and that make sense for this data."""
    may_be_text = is_sequence and classes > _MOST_TAGS

    def applies(info: MetricInfo) -> bool:
        if info.formula is formulas.top_k and info.k is not None:
            return info.k < classes  # Otherwise the top k holds every class.
        if info.key == "token_perplexity":
            return may_be_text
        return info.formula is not None

    return [info for info in REPORT_METRICS.values() if applies(info)]
