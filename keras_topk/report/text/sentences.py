"""The report's conclusions in plain sentences. A difference needs an interval that excludes 0."""

from keras_topk.report.text import choice as _choice
from keras_topk.report.text.formats import Data, clipped, count, decimals

_MOST_SENTENCES = 5
_FEWEST_ROWS = 10  # among many tiny groups, some score 0 by chance


def _percent(share: float) -> str:
    return f"{share:.1%}"


def _points(share: float, sign: str = "") -> str:
    points = 100 * share
    return f"{points:{sign}.1f}" if points == 0 or abs(points) >= 0.05 else f"{points:{sign}.1g}"


def _with_interval(accuracy: Data) -> str:
    bounds = " to ".join(map(_percent, accuracy["interval"] or ()))
    return _percent(accuracy["value"]) + (f" (95% interval {bounds})" if bounds else "")


def _side(difference: Data) -> int:
    """1 or -1 where the interval lies above or below 0, else 0."""
    low, high = difference["interval"] or (0, 0)
    return (low > 0) - (high < 0)


def _how_good(data: Data) -> str:
    constant = data["baselines"]["best_constant_guess"]["top_1_accuracy"]
    return (
        f"Top-1 is {_with_interval(data['top_1_accuracy'])}; always guessing "
        f'"{clipped(constant["class"])}" scores {_percent(constant["value"])}.'
    )


def _against_reference(data: Data) -> str | None:
    if not _choice.is_comparison(data):
        return None
    top_1, mistakes = data["top_1_accuracy"], data["mistakes"]
    gain, theirs = top_1["difference"], _percent(top_1["reference"]["value"])
    bounds = " to ".join(_points(x, "+") for x in gain["interval"] or ())
    size = f"{_points(gain['value'], '+')} points" + (f", 95% interval {bounds}" if bounds else "")
    verdict = {
        1: f"That is better than the reference's {theirs}",
        -1: f"That is worse than the reference's {theirs}",
        0: f"These rows cannot tell that from the reference's {theirs}",
    }[_side(gain)]
    fixed, broken = count(mistakes["fixed"]), count(mistakes["broken"])
    return f"{verdict} ({size}), with {fixed} of the rows fixed and {broken} broken."


def _against_a_voter(data: Data) -> str | None:
    if not data["baselines"]["one_voter"]:
        return None
    voter = data["baselines"]["one_voter"]["top_1_accuracy"]
    verdict = {
        1: "so the model is ahead",
        -1: "so the model is behind",
        0: "which these rows cannot tell apart",
    }[_side(voter["model_minus_voter"])]
    return (
        f"On the same votes one voter scores {_percent(voter['value'])} and the model "
        f"{_percent(voter['model']['value'])}, {verdict}."
    )


def _room_left(data: Data) -> str:
    floor = data["baselines"]["brier_floor"]
    if floor is None:
        constant = data["baselines"]["best_constant_guess"]["brier_score"]
        return (
            f"The Brier score, where lower is better, is {decimals(data['brier_score']['value'])}; "
            f"always predicting the mean label scores {decimals(constant['value'])}."
        )
    model, least = decimals(floor["model"]["value"]), decimals(floor["value"])
    where = "" if floor["rows"] == data["rows"] else " on the rows with two votes or more"
    if floor["model"]["value"] < floor["value"]:  # by chance, or as the model has seen these votes
        return f"The Brier score is {model}{where}, and the voters' own disagreement {least}."
    return (
        f"Of a Brier score of {model}{where}, {least} is the voters' own disagreement, which no "
        "model can expect to remove."
    )


def _lowest_group(data: Data, by: str) -> str | None:
    _, groups = _choice.worst_groups(data, by)
    _, highest = groups[0]["interval"] or (0, 1)
    if groups[0]["rows"] < _FEWEST_ROWS or highest >= data["top_1_accuracy"]["value"]:
        return None
    return (
        f"The lowest top-1 by {clipped(by)} is {_with_interval(groups[0])}, for "
        f'"{clipped(groups[0]["label"])}".'
    )


def _calibration(data: Data) -> str:
    bins = _choice.with_rows(data["top_1_label_share_by_confidence"])
    total = sum(group["support"] for group in bins)
    sure = sum(group["confidence"] * (group["support"] / total) for group in bins)
    earned = _percent(data["top_1_label_share"]["value"])
    outcome = (
        f"is right {earned} of the time" if data["hard_labels"] else f"has {earned} of the label"
    )
    return f"On average the model is {_percent(sure)} sure of its guess, which {outcome}."


def sentences(data: Data) -> list[str]:
    """Three to five of them, the most telling first."""
    candidates = [
        _how_good(data),
        _against_reference(data),
        _against_a_voter(data),
        _room_left(data),
        *(_lowest_group(data, by) for by in data["groupings"][:1]),
        _calibration(data),
        _lowest_group(data, "class"),
    ]
    return [sentence for sentence in candidates if sentence][:_MOST_SENTENCES]
