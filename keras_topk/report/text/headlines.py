"""What opens the page and the picture: a few numbers in large type, and the verdict."""

from typing import NamedTuple

from keras_topk.report.text import choice, comparison, decisions, formats, sentences, verdicts
from keras_topk.report.text.choice import Result
from keras_topk.report.text.formats import Data, clipped, quoted

_MOST_TILES = 4


class Tile(NamedTuple):
    """One number in large type."""

    title: str
    value: str
    detail: str  # the interval, or the difference from the reference
    gain: int  # 1 or -1 where the model is shown to be better or worse than the reference
    definition: str


def _tile(title: str, result: Result, reference: str, votes: float | None) -> Tile:
    estimate = result.estimate
    value, bounds = formats.value_and_interval(estimate, result.is_percent)
    detail = f"95% interval {bounds}" if choice.has_interval(estimate) else ""
    gain = 0
    if "difference" in estimate and estimate["difference"]["value"] is not None:
        difference, _ = formats.value_and_interval(estimate["difference"], result.is_percent, "+")
        detail = f"{difference} vs. {reference}"
        if result.metric.direction and verdicts.can_judge(result, votes):
            gain = verdicts.gain(result)
    if estimate["value"] is None:
        value = "not finite"
    return Tile(title, value, detail, gain, result.metric.definition)


def _other_tiles(data: Data) -> list[str]:
    """Returns the keys of the metrics that may follow those by which the model is judged."""
    if choice.is_multi_hot(data):
        return ["top_5_accuracy"]
    if data["hard_labels"]:
        return ["top_1_accuracy", "macro_f1", "calibration_error", "top_5_accuracy"]
    return ["top_1_accuracy", "calibration_error", "soft_top_2_accuracy"]


def tiles_of_report(data: Data) -> list[Tile]:
    others = [key for key in _other_tiles(data) if choice.is_worth_showing(data, key)]
    results = choice.main_results(data) + [choice.result(data, key) for key in others]
    chosen = choice.without_repeats(results)[:_MOST_TILES]
    chosen.sort(key=lambda result: result.metric.key in ("brier_score", "calibration_error"))
    votes = choice.votes_per_row(data)
    return [_tile(result.metric.title, result, "reference", votes) for result in chosen]


def tiles_of_comparison(data: Data) -> list[Tile]:
    """Returns a tile for each of a few models on the first metric, or for one model's metrics."""
    if len(data["models"]) > _MOST_TILES:
        return []
    reference = data["reference"]
    by_metric = list(comparison.overall_results(data).values())
    if len(data["models"]) == 1:
        results = [by_model[reference] for by_model in by_metric[:_MOST_TILES]]
        return [_tile(result.metric.title, result, "", data["votes"]) for result in results]
    tiles = []
    for model, result in by_metric[0].items():
        title = f"{clipped(model, 20)}: {result.name}"
        tile = _tile(title, result, f'"{clipped(reference, 14)}"', data["votes"])
        tiles.append(tile._replace(definition=""))  # it would be the same in every tile
    return tiles


def summary(data: Data) -> list[str]:
    """Returns a report's main findings, each in one short sentence."""
    findings = []
    if choice.has_reference(data):
        findings.append(sentences.verdict_and_warnings(data)[0])
    if voter := data["baselines"]["one_voter"]:
        side = verdicts.side(voter["top_1_accuracy"]["model_minus_voter"])
        if side:
            often = "more" if side > 0 else "less"
            findings.append(
                f"The model matches the voters' favourite {often} often than one voter does."
            )
    for by in choice.groupings(data):
        if (index := data["standouts"][by]["lowest"]) is not None:
            name = quoted(choice.groups_by(data, by)[index]["label"])
            subject = "The class" if by == "class" else f"By {clipped(by)}, the group"
            findings.append(f"{subject} {name} stands out for its low accuracy.")
    if word := decisions.diagnosis(data):
        finding = f"The model is {word}"
        if temperature := decisions.helpful_temperature(data):
            finding += f", and a temperature of {decisions.written_temperature(temperature)} helps"
        findings.append(f"{finding}.")
    return findings or [sentences.top_1_against_constant(data)]
