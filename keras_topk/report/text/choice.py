"""Which of the report's figures and groups are worth showing."""

from typing import NamedTuple

from keras_topk.report.compute.figures import ANY, FIGURES, FRACTION, Figure
from keras_topk.report.text.formats import Data, clipped

SHOWN = 10


class Result(NamedTuple):
    """A figure, and the model's `value` and `interval` for it."""

    figure: Figure
    estimate: Data

    @property
    def is_percent(self) -> bool:
        return self.figure.direction == "up" and self.figure.range == FRACTION

    @property
    def name(self) -> str:
        """The title as it stands inside a sentence."""
        title, key = self.figure.title, self.figure.key
        is_proper = title == clipped(key) or title.startswith(("Brier", "Jensen"))
        return title if is_proper else title[0].lower() + title[1:]


def users_figure(name: str, direction: str | None, flags: Data) -> Figure:
    limits = FRACTION if flags["is_accuracy"] else ANY
    return Figure(name, clipped(name), "", None, direction, limits, many_votes=flags["many_votes"])


def result(data: Data, key: str) -> Result:
    return Result(FIGURES[key], data[key])


def perplexity(data: Data) -> list[Result]:
    return [result(data, "token_perplexity")] if data["are_tokens"] else []


def own_results(data: Data) -> list[Result]:
    return [
        Result(users_figure(name, direction, data["own_figures"][name]), data[name])
        for name, direction in data["own_metrics"].items()
    ]


def is_telling(data: Data, key: str) -> bool:
    """Not if it repeats another figure, or is too easy, as top-5 of six classes is."""
    figure = FIGURES[key]
    k = figure.k or 1
    is_only_for_the_curve = key == f"top_{k}_accuracy" and k not in (1, 5)
    is_repeat = figure.soft_only and data["hard_labels"]
    is_too_easy = k > 1 and 2 * k > len(data["class_names"])
    is_off_topic = key == ("macro_f1" if data["are_tokens"] else "token_perplexity")
    return key in data and not (is_only_for_the_curve or is_repeat or is_too_easy or is_off_topic)


def our_results(data: Data) -> list[Result]:
    results = [result(data, key) for key in FIGURES if is_telling(data, key)]
    return sorted(results, key=lambda x: not x.figure.is_log)  # for tokens, perplexity leads


def main_results(data: Data) -> list[Result]:
    """What a model is judged by: the user's metrics, any perplexity, the accuracy, and Brier."""
    accuracy = "top_1_label_share" if has_votes(data) else "top_1_accuracy"
    keys = [accuracy] if is_multi_hot(data) or data["are_tokens"] else [accuracy, "brier_score"]
    ours = [] if "perplexity" in data["own_metrics"] else perplexity(data)
    return own_results(data) + ours + [result(data, key) for key in keys]


def is_comparison(data: Data) -> bool:
    return "reference" in data["top_1_accuracy"]


def has_votes(data: Data) -> bool:
    return data["labels"]["kind"] == "votes"


def is_multi_hot(data: Data) -> bool:
    return data["labels"]["kind"] == "multi_hot"


def votes_a_row(data: Data) -> float | None:
    """The mean number of votes, if it is known. A hard label is one vote."""
    if votes := data["labels"]["votes"]:
        return votes["mean"]
    return 1 if data["hard_labels"] else None


def calibration_bins(data: Data) -> list[Data]:
    is_binary = data["labels"]["is_binary"]
    key = "yes_share_by_probability" if is_binary else "top_1_label_share_by_confidence"
    return data[key]["groups"]


def with_rows(groups: list[Data]) -> list[Data]:
    return [group for group in groups if group["value"] is not None]


def groups_by(data: Data, by: str) -> list[Data]:
    return data[f"top_1_accuracy_by_{by}"]["groups"]


def worst_groups(data: Data, by: str) -> tuple[str, list[int]]:
    """A title, and the groups' indices by top-1, worst first: all of them if they are few."""
    groups, title = groups_by(data, by), f"Top-1 by {clipped(by, 16)}"
    order = [index for index, group in enumerate(groups) if group["value"] is not None]
    order.sort(key=lambda index: (groups[index]["value"], -groups[index]["rows"]))
    if len(order) <= SHOWN + 2:
        return title, order
    # Tiny groups that are low by chance must not hide the one that the sentences name.
    named = [index for index in order[SHOWN:] if index == data["standouts"][by]["lowest"]]
    title += f": worst {SHOWN} of {len(order):,}{' and one more' if named else ''}"
    return title, order[:SHOWN] + named


def worsened_groups(data: Data, by: str) -> list[Data]:
    return [groups_by(data, by)[index] for index in data["standouts"][by]["worsened"]]
