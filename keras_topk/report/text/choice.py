"""Which of a report's metrics and groups are worth showing."""

from typing import NamedTuple

from keras_topk._scoring.formulas import ANY, FRACTION
from keras_topk.report.compute.metric_table import REPORT_METRICS, MetricInfo
from keras_topk.report.text import formats
from keras_topk.report.text.formats import Data, clipped

SHOWN = 10  # lines in a list of the worst groups, pairs or rows

# A sequence model with more classes than this has a vocabulary. Most of its tokens are too rare in
# a test set for macro F1 to mean much.
_MOST_TAGS = 1000


class Result(NamedTuple):
    """A metric, and the model's estimate of it: a dict with a `value` and an `interval`."""

    metric: MetricInfo
    estimate: Data

    @property
    def is_percent(self) -> bool:
        """Whether the value is written as a percentage, as accuracies are."""
        return self.metric.direction == "up" and self.metric.range == FRACTION

    @property
    def name(self) -> str:
        """The metric's title as it stands inside a sentence."""
        title = self.metric.title
        is_users_name = title == clipped(self.metric.key)
        if is_users_name or title.startswith(("Brier", "Jensen")):
            return title
        return title[0].lower() + title[1:]

    def with_interval(self, unit: str = "") -> str:
        """Writes the value as in "92.7% (95% interval 92.1% to 93.1%)". `unit` follows it."""
        if self.estimate["value"] is None:
            return "not finite"
        value, bounds = formats.value_and_interval(self.estimate, self.is_percent)
        if not has_interval(self.estimate):
            return value + unit
        return f"{value}{unit} (95% interval {bounds})"


def has_interval(estimate: Data) -> bool:
    """Rows that all score alike give an interval of no width, which would claim too much."""
    interval = estimate["interval"]
    return interval is not None and interval[0] < interval[1]


def describe_users_metric(name: str, direction: str | None, traits: Data) -> MetricInfo:
    """Describes one of `metrics=`. Its title is its name, unless every report has that metric."""
    known = REPORT_METRICS.get(name)
    if known is not None and known.direction == direction:
        return known._replace(many_votes=traits["many_votes"])
    return MetricInfo(
        key=name,
        title=clipped(name),
        definition="",
        formula=None,
        direction=direction,
        range=FRACTION if traits["is_accuracy"] else ANY,
        many_votes=traits["many_votes"],
    )


def result(data: Data, key: str) -> Result:
    return Result(REPORT_METRICS[key], data[key])


def users_results(data: Data) -> list[Result]:
    """Returns the results for `metrics=`."""
    return [
        Result(describe_users_metric(name, direction, data["own_figures"][name]), data[name])
        for name, direction in data["own_metrics"].items()
    ]


def is_worth_showing(data: Data, key: str) -> bool:
    """Whether one of the report's own metrics tells the reader something about these data."""
    if key not in data:
        return False
    metric = REPORT_METRICS[key]
    classes = len(data["class_names"])
    k = metric.k or 1
    if key == f"top_{k}_accuracy" and k not in (1, 5):  # these are drawn as a curve instead
        return False
    if k > 1 and 2 * k > classes:  # too easy, as top-5 of six classes is
        return False
    if metric.soft_only and data["hard_labels"]:  # it would repeat another metric
        return False
    if key == "token_perplexity":
        return data["are_tokens"]
    if key == "macro_f1":
        return not (data["are_tokens"] and classes > _MOST_TAGS)
    return True


def our_results(data: Data) -> list[Result]:
    """Returns the report's own metrics that are worth showing, with any perplexity first."""
    results = [result(data, key) for key in REPORT_METRICS if is_worth_showing(data, key)]
    return sorted(results, key=lambda result: not result.metric.is_log)


def without_repeats(results: list[Result]) -> list[Result]:
    """Keeps one result for each key, as `metrics=` may name one of the report's own."""
    return list({result.metric.key: result for result in results}.values())


def all_results(data: Data) -> list[Result]:
    return without_repeats(users_results(data) + our_results(data))


def main_results(data: Data) -> list[Result]:
    """Returns what a model is judged by: `metrics=`, any perplexity, an accuracy, and Brier."""
    keys = []
    if data["are_tokens"] and "perplexity" not in data["own_metrics"]:
        keys.append("token_perplexity")
    # Top-1 accuracy depends on the number of votes, and the label share does not.
    keys.append("top_1_label_share" if has_votes(data) else "top_1_accuracy")
    if not (is_multi_hot(data) or data["are_tokens"]):
        keys.append("brier_score")
    return without_repeats(users_results(data) + [result(data, key) for key in keys])


def has_reference(data: Data) -> bool:
    return "reference" in data["top_1_accuracy"]


def has_votes(data: Data) -> bool:
    return data["labels"]["kind"] == "votes"


def is_multi_hot(data: Data) -> bool:
    return data["labels"]["kind"] == "multi_hot"


def votes_per_row(data: Data) -> float | None:
    """Returns the mean number of votes, if it is known. A hard label is one vote."""
    if votes := data["labels"]["votes"]:
        return votes["mean"]
    return 1 if data["hard_labels"] else None


def confidence_bins(data: Data) -> list[Data]:
    """Returns the rows in bins of the predicted class's probability."""
    return data["top_1_label_share_by_confidence"]["groups"]


def calibration_bins(data: Data) -> list[Data]:
    """Returns the bins of the reliability curve. A sigmoid model is binned by its one output."""
    if data["labels"]["is_binary"]:
        return data["yes_share_by_probability"]["groups"]
    return confidence_bins(data)


def with_rows(groups: list[Data]) -> list[Data]:
    return [group for group in groups if group["value"] is not None]


def groupings(data: Data) -> list[str]:
    """Returns the names of the groupings in which a group can stand out."""
    return [*data["groupings"], "class"]


def groups_by(data: Data, by: str) -> list[Data]:
    """Returns the top-1 accuracy of each group of the grouping `by`."""
    return data[f"top_1_accuracy_by_{by}"]["groups"]


def worst_groups(data: Data, by: str) -> tuple[str, list[int]]:
    """Returns a title, and the indices of the groups to list, from the lowest top-1 accuracy up."""
    groups = groups_by(data, by)
    title = f"Top-1 accuracy by {clipped(by, 16)}"
    order = [index for index, group in enumerate(groups) if group["value"] is not None]
    order.sort(key=lambda index: (groups[index]["value"], -groups[index]["rows"]))
    if len(order) <= SHOWN + 2:
        return title, order
    shown = order[:SHOWN]
    title += f": worst {SHOWN} of {len(order):,}"
    # Tiny groups that are low by chance must not hide the one that the sentences name.
    standout = data["standouts"][by]["lowest"]
    if standout in order[SHOWN:]:
        shown.append(standout)
        title += " and one more"
    return title, shown


def worsened_groups(data: Data, by: str) -> list[Data]:
    """Returns the groups whose top-1 accuracy is below the reference's by more than chance."""
    return [groups_by(data, by)[index] for index in data["standouts"][by]["worsened"]]
