"""Whether one model beats another, for a report and a comparison alike."""

from collections.abc import Sequence

from keras_topk.report.compute.estimates import LEVEL
from keras_topk.report.text.choice import Result
from keras_topk.report.text.formats import Data, listed, plural

_MANY_VOTES = 24
NOT_EQUAL = "Where the test cannot tell, the models may still differ, in either direction."


def deciding_p_value(difference: Data) -> float | None:
    return difference.get("adjusted_p_value", difference["p_value"])


def side(difference: Data) -> int:
    """1 or -1 where a difference is shown to be above or below 0, else 0."""
    value, p = difference["value"], deciding_p_value(difference)
    return 0 if value is None or p is None or p >= LEVEL else (value > 0) - (value < 0)


def gain(result: Result) -> int:
    """1 where the model is shown to be better, or with no direction higher; -1 for the opposite."""
    return side(result.estimate["difference"]) * (-1 if result.figure.direction == "down" else 1)


def can_judge(result: Result, votes: float | None) -> bool:
    return not (result.figure.many_votes and votes is not None and votes < _MANY_VOTES)


def verdict(model: str, reference: str, results: Sequence[Result]) -> str:
    kinds = {
        ("better", "worse"): [x for x in results if x.figure.direction],
        ("higher", "lower"): [x for x in results if not x.figure.direction],
    }
    return " ".join(_in_words(model, reference, x, *words) for words, x in kinds.items() if x)


def _in_words(model: str, reference: str, results: Sequence[Result], up: str, down: str) -> str:
    gained, lost, unknown = ([x.name for x in results if gain(x) == way] for way in (1, -1, 0))
    if not (gained or lost):
        question = f"whether {model} is {up} or {down} than {reference}"
        return f"This test cannot tell {question} on {listed(unknown, 'or')}."
    found = f"{model} is {up if gained else down} than {reference} on {listed(gained or lost)}"
    if gained and lost:
        opening = "the figures disagree: " if up == "better" else ""
        found = f"{opening}{found}, but {down} on {listed(lost)}"
    found = found[0].upper() + found[1:]
    return found + (f"; on {listed(unknown, 'or')} this test cannot tell." if unknown else ".")


def about_votes(results: Sequence[Result], votes: float | None) -> str:
    """The warning that goes with figures that take the label for the truth, or ""."""
    names = [x.name for x in results if x.figure.many_votes]
    if not names or (votes is not None and votes >= _MANY_VOTES):
        return ""
    if votes is None:
        return f"Trust {listed(names)} only if the labels are exact or have dozens of votes."
    return (
        f"There is no verdict by {listed(names, 'or')}: with {plural(votes, 'vote')} a row, that "
        "would favour a model that is too sure."
    )
