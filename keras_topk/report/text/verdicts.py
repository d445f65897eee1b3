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
    """1 where the model is shown to be better than the reference, -1 where worse, else 0."""
    return side(result.estimate["difference"]) * (1 if result.figure.direction == "up" else -1)


def can_judge(result: Result, votes: float | None) -> bool:
    has_too_few = result.figure.many_votes and votes is not None and votes < _MANY_VOTES
    return bool(result.figure.direction) and not has_too_few


def verdict(model: str, reference: str, results: Sequence[Result]) -> str:
    better, worse, unknown = ([x.name for x in results if gain(x) == way] for way in (1, -1, 0))
    if better and worse:
        found = (
            f"The figures disagree: {model} is better than {reference} on {listed(better)}, but "
            f"worse on {listed(worse)}"
        )
    elif better or worse:
        word = "better" if better else "worse"
        found = f"{model[0].upper()}{model[1:]} is {word} than {reference} on "
        found += listed(better or worse)
    else:
        question = f"whether {model} is better or worse than {reference}"
        return f"This test cannot tell {question} on {listed(unknown, 'or')}."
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
