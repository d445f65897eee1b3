"""Whether one model beats another, in the same words for a report and for a comparison."""

from collections.abc import Mapping, Sequence

from keras_topk.report.compute.intervals import LEVEL
from keras_topk.report.text.choice import Result
from keras_topk.report.text.formats import Data, listed, plural

# With fewer votes per row, the metrics marked `many_votes` prefer a model that is too confident.
_MANY_VOTES = 24

_NOT_EQUAL = '"Cannot tell" does not mean equal: the models may still differ, in either direction.'


def deciding_p_value(difference: Data) -> float | None:
    """Returns the p-value of a verdict, which is adjusted where several models are compared."""
    return difference.get("adjusted_p_value", difference["p_value"])


def side(difference: Data) -> int:
    """Returns 1 or -1 if a difference is shown to be above or below 0, and otherwise 0."""
    value = difference["value"]
    p_value = deciding_p_value(difference)
    if not value or p_value is None or p_value >= LEVEL:
        return 0
    return 1 if value > 0 else -1


def gain(result: Result) -> int:
    """Returns 1 if the model is shown to be better, -1 if worse, and otherwise 0.

    For a metric in which neither direction is better, 1 means higher.
    """
    sign = side(result.estimate["difference"])
    return -sign if result.metric.direction == "down" else sign


def can_judge(result: Result, votes: float | None) -> bool:
    """Whether a metric can be trusted with this mean number of votes per row."""
    has_few_votes = votes is not None and votes < _MANY_VOTES
    return not (result.metric.many_votes and has_few_votes)


def _in_words(model: str, reference: str, results: Sequence[Result], up: str, down: str) -> str:
    """Writes one sentence, in which `up` is the word for a gain and `down` for a loss."""
    gained = [result.name for result in results if gain(result) > 0]
    lost = [result.name for result in results if gain(result) < 0]
    unknown = [result.name for result in results if gain(result) == 0]
    if gained and lost:
        opening = "The result is mixed: " if up == "better" else ""
        finding = f"{opening}{model} is {up} than {reference} on {listed(gained)}"
        finding += f", but {down} on {listed(lost)}"
    elif gained:
        finding = f"{model} is {up} than {reference} on {listed(gained)}"
    elif lost:
        finding = f"{model} is {down} than {reference} on {listed(lost)}"
    else:
        question = f"whether {model} is {up} or {down} than {reference}"
        return f"The data cannot tell {question} on {listed(unknown, 'or')}."
    if unknown:
        finding += f"; on {listed(unknown, 'or')} the data cannot tell"
    return f"{finding[0].upper()}{finding[1:]}."


def verdict(model: str, reference: str, results: Sequence[Result]) -> str:
    """Says on which of the metrics the model is better or worse than the reference."""
    directed = [result for result in results if result.metric.direction]
    undirected = [result for result in results if not result.metric.direction]
    sentences = []
    if directed:
        sentences.append(_in_words(model, reference, directed, "better", "worse"))
    if undirected:
        sentences.append(_in_words(model, reference, undirected, "higher", "lower"))
    return " ".join(sentences)


def about_votes(results: Sequence[Result], votes: float | None) -> str:
    """Returns a warning if some of the metrics need more votes than the rows have, or else ""."""
    names = [result.name for result in results if result.metric.many_votes]
    if not names or (votes is not None and votes >= _MANY_VOTES):
        return ""
    if votes is None:
        return (
            f"Trust {listed(names)} only if the labels are exact probabilities, or come from "
            "dozens of votes each."
        )
    return (
        f"There is no verdict by {listed(names, 'or')}: with only {plural(votes, 'vote')} per "
        "row, such a metric favours a model that is too confident."
    )


def conclusions(
    results: Mapping[str, Sequence[Result]], reference: str, votes: float | None
) -> list[str]:
    """Returns a verdict on each model, and then the warnings that apply to them all.

    Args:
        results: Each model's results on the same metrics, under the model's name as it should
            stand in a sentence. The reference is not among the models.
        reference: The reference's name, as it should stand in a sentence.
        votes: The mean number of votes per row, or `None` if it is not known.
    """
    sentences = []
    is_undecided = False
    for model, of_model in results.items():
        judged = [result for result in of_model if can_judge(result, votes)]
        if judged:
            sentences.append(verdict(model, reference, judged))
        is_undecided |= any(gain(result) == 0 for result in judged)
    if is_undecided:
        sentences.append(_NOT_EQUAL)
    if warning := about_votes(next(iter(results.values()), []), votes):
        sentences.append(warning)
    return sentences


def about_single_runs(models: str) -> str:
    """Warns that the verdict ignores the luck of training. `models` is as in "each model"."""
    return f"This rests on one training run of {models}, so another seed may give another result."
