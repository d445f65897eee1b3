"""The answer to "What can be done?": apply a temperature, and accept only confident predictions."""

from collections.abc import Iterator

from keras_topk.report.compute.intervals import LEVEL
from keras_topk.report.text import choice, formats
from keras_topk.report.text.formats import Data, number, numbers, percent, quoted

# A model is only slightly miscalibrated if a temperature lowers its cross-entropy by less than this
# share, and its mean confidence is this near to its accuracy.
_SLIGHT_GAIN = 0.01
_SLIGHT_GAP = 0.05


def what_can_be_done(data: Data) -> Iterator[str]:
    """Yields the findings about the temperature, and then those about thresholds."""
    if "temperature" in data:
        yield _about_temperature(data)
        yield from _about_ruled_out_classes(data)
    if not choice.is_multi_hot(data):  # such a label is no distribution to be calibrated against
        yield _mean_confidence(data)
    yield from _about_thresholds(data)
    yield from _about_validation(data)


def advice(data: Data) -> list[str]:
    """Says how to get a temperature that was not computed. It is printed, but not on the page."""
    if "temperature" in data or choice.is_multi_hot(data):
        return []
    return [
        "With this many classes, the report looks for a temperature only if you pass "
        "keras_topk.CalibratedCrossEntropy in `metrics`."
    ]


def _means(bins: list[Data]) -> tuple[float, float]:
    """Returns the mean probability over the bins of a reliability curve, and the mean outcome."""
    bins = choice.with_rows(bins)
    total = sum(group["support"] for group in bins)
    probability = sum(group["confidence"] * (group["support"] / total) for group in bins)
    outcome = sum(group["value"] * (group["support"] / total) for group in bins)
    return probability, outcome


def _mean_confidence(data: Data) -> str:
    confidence, outcome = map(percent, _means(choice.confidence_bins(data)))
    if choice.has_votes(data):
        result = f"gets {outcome} of the votes"
    elif data["hard_labels"]:
        result = f"is right {outcome} of the time"
    else:
        result = f"holds {outcome} of the label"
    sentences = [
        f"On average the model gives its predicted class a probability of {confidence}, and that "
        f"class {result}."
    ]
    if data["labels"]["is_binary"]:
        probability, share = map(percent, _means(choice.calibration_bins(data)))
        sentences.append(
            f"Its mean probability for {quoted(data['class_names'][1])} is {probability}, and that "
            f"class makes up {share} of the labels."
        )
    sentences.append(f"The calibration error is {number(data['calibration_error']['value'])}.")
    return " ".join(sentences)


def helpful_temperature(data: Data) -> float | None:
    """Returns the best temperature, if there is one and its gain is beyond chance."""
    temperature = data.get("temperature")
    return temperature["value"] if temperature and temperature["verdict"] else None


def written_temperature(temperature: float) -> str:
    """Writes three significant digits, or more if the temperature would read as 1."""
    fewest = 3 if temperature < 1 else 2
    return f"{temperature:.{formats.digits_to_tell_apart([(temperature, 1)], fewest)}f}"


def diagnosis(data: Data) -> str | None:
    """Returns "over-confident" or "under-confident", perhaps "slightly", if the data shows it."""
    if "temperature" not in data:
        return None
    verdict = data["temperature"]["verdict"]
    confidence, outcome = _means(choice.confidence_bins(data))
    if verdict is None:
        # No temperature changes a probability of 0, but one on a class of the label is too low.
        p_value = data["temperature"]["p_value"]
        is_shown = p_value is not None and p_value < LEVEL and confidence > outcome
        return "over-confident" if is_shown and _ruled_out_rows(data) else None
    # A few confident mistakes can call for a higher temperature although the model is too timid
    # on most rows. Neither word describes such a model.
    if (confidence > outcome) != (verdict == "over_confident"):
        return None
    word = verdict.replace("_", "-")
    before = data["cross_entropy"]["value"]
    after = data["calibrated_cross_entropy"]["value"]
    is_slight = None not in (before, after) and before - after < _SLIGHT_GAIN * before
    return f"slightly {word}" if is_slight and abs(confidence - outcome) < _SLIGHT_GAP else word


def _ruled_out_rows(data: Data) -> int:
    return data["mistakes"].get("ruled_out_rows", 0)


def _about_ruled_out_classes(data: Data) -> Iterator[str]:
    if rows := _ruled_out_rows(data):
        yield (
            f"In {formats.plural(rows, 'row')}, the model gives a class of the label a probability "
            "of exactly 0, which no temperature can change. If the model has logits, report on "
            "those. Otherwise, give every class a little probability."
        )


def _about_temperature(data: Data) -> str:
    word = diagnosis(data)
    opening = f"The model is {word}. " if word else ""
    before = data["cross_entropy"]["value"]
    if before is None:
        return (
            "The cross-entropy is infinite, because the model rules out a class that a label "
            "holds. No temperature can change that."
        )
    verdict = data["temperature"]["verdict"]
    if verdict is None:
        return (
            f"{opening}No temperature is suggested, as the data shows no gain from one beyond "
            "chance."
        )
    temperature = data["temperature"]["value"]
    if temperature is None:
        beyond = "16 or more" if verdict == "over_confident" else "1/16 or less"
        return (
            f"{opening}The best temperature would be {beyond}, where the search ends, so none is "
            "suggested."
        )
    written = written_temperature(temperature)
    before, after = numbers([before, data["calibrated_cross_entropy"]["value"]], apart=True)
    return (
        f"{opening}A temperature of {written} lowers the cross-entropy from {before} to about "
        f"{after}, and changes no predicted class. To apply it, {_remedy(data, written)}."
    )


def _remedy(data: Data, temperature: str) -> str:
    """Says how to apply a temperature to predictions of the kind that the report was given."""
    if data["labels"]["is_binary"]:
        if data["from_logits"]:
            return f"divide the logit by {temperature} before the sigmoid"
        return (
            f"turn each probability p into its logit, log(p/(1-p)), divide that by "
            f"{temperature}, and take the sigmoid"
        )
    if data["from_logits"]:
        return f"divide the logits by {temperature} before the softmax"
    return f"raise the probabilities to the power 1/{temperature} and rescale each row to sum to 1"


def supported_thresholds(data: Data) -> list[Data]:
    """Returns the target accuracies for which a threshold was found, each with that threshold."""
    return [found for found in data["coverage"]["thresholds"] if found["confidence"] is not None]


def _about_thresholds(data: Data) -> Iterator[str]:
    supported = supported_thresholds(data)
    if supported:
        meaning = "the probability of the predicted class"
        if data["labels"]["is_binary"]:
            meaning += ", so the larger of p and 1 - p for a sigmoid output p"
        yield (
            "For a higher accuracy, accept only the confident predictions and send the rest to a "
            f"person. The confidence is {meaning}."
        )
    for found in supported:
        yield (
            f"For {found['target']:.0%} accuracy, accept a confidence of at least "
            f"{formats.threshold(found['confidence'])}. That keeps {percent(found['coverage'])} "
            f"of the rows, and {percent(found['accuracy'])} of those are right."
        )
    unsupported = [found for found in data["coverage"]["thresholds"] if found not in supported]
    if unsupported:
        targets = formats.listed([f"{found['target']:.0%}" for found in unsupported], "or")
        yield f"These rows show no confidence threshold that safely reaches {targets} accuracy."


def _about_validation(data: Data) -> Iterator[str]:
    has_temperature = helpful_temperature(data) is not None
    has_threshold = bool(supported_thresholds(data))
    if has_temperature and has_threshold:
        yield (
            "Choose the temperature and the threshold on validation data, not on the test set. "
            "These thresholds are for the predictions as they are now, so after applying a "
            "temperature, take them from a new report."
        )
    elif has_temperature:
        yield "Choose the temperature on validation data, not on the test set."
    elif has_threshold:
        yield "Choose the threshold on validation data, not on the test set."
