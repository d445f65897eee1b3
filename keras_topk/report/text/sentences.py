"""A report's findings in plain sentences, under the question that each of them answers.

People act on these sentences, so each is written only where the data supports it.
"""

from collections.abc import Iterator

from keras_topk.report.compute import history
from keras_topk.report.text import choice, decisions, formats, verdicts
from keras_topk.report.text.choice import Result
from keras_topk.report.text.formats import (
    Data,
    clipped,
    number,
    numbers,
    percent,
    plural,
    quoted,
    whole_rows,
)

GOOD = "How good is it?"
BETTER = "Is it better than the reference?"
ROOM = "How much room is left?"
WRONG = "Where is it wrong?"
ACTION = "What can be done?"
TRAINING = "How did training go?"

_VISIBLE_LIFT = 0.001  # tied labels are mentioned if they raise top-1 accuracy by this much
_VISIBLE_FLOOR = 0.001  # floored probabilities are mentioned if this share of the rows has one
_GROUPS_NAMED = 3
_LITTLE_HARDER = 0.05  # the most by which voters may match less often on a class that is not hard


def answers(data: Data) -> dict[str, list[str]]:
    """Returns the sentences that answer each question, with the most important first."""
    return {
        GOOD: list(_how_good(data)),
        BETTER: list(_against_reference(data)),
        ROOM: list(_room_left(data)),
        WRONG: list(_where_wrong(data)),
        ACTION: list(decisions.what_can_be_done(data)),
        TRAINING: list(_training(data)),
    }


# How good is it?


def _how_good(data: Data) -> Iterator[str]:
    if data["are_tokens"]:
        yield f"Perplexity is {choice.result(data, 'token_perplexity').with_interval()}."
    if choice.has_votes(data):
        yield _match_with_voters(data)
    yield top_1_against_constant(data)
    yield from _worse_than_chance(data)

    labels = data["labels"]
    ties_broken = labels["top_1_with_ties_split"]
    lift = data["top_1_accuracy"]["value"] - ties_broken
    if lift >= _VISIBLE_LIFT and not choice.is_multi_hot(data):
        yield (
            f"In {labels['tied_rows']:,} of the {plural(data['rows'], 'row')}, the label has "
            "several classes tied for first place, and any of them counts as right. If one of "
            f"them were drawn at random, top-1 accuracy would be {percent(ties_broken)}."
        )


def _has_single_votes(data: Data) -> bool:
    """Whether some rows have one vote, so that the estimates about voters leave them out."""
    return data["baselines"]["brier_floor"]["rows"] < data["rows"]


def _match_with_voters(data: Data) -> str:
    share = choice.result(data, "top_1_label_share").with_interval(" of the time")
    model = f"The model picks the same class as a voter {share}."
    floor = data["baselines"]["brier_floor"]
    if not floor:
        return model
    voters = f"pick the same class {percent(1 - floor['value'])} of the time"
    if _has_single_votes(data):
        on_those_rows = percent(floor["label_share"]["value"])
        return (
            f"{model} On the rows with two votes or more it does so {on_those_rows} of the time, "
            f"and two voters {voters}."
        )
    return f"{model} Two voters {voters}."


def top_1_against_constant(data: Data) -> str:
    accuracy = choice.result(data, "top_1_accuracy").with_interval()
    if data["labels"]["is_binary"]:
        accuracy += ", with the cut between the classes at a probability of 0.5"
    elif choice.has_votes(data):
        accuracy += ", taking the class with the most votes as the true class"
    constant = data["baselines"]["best_constant_guess"]["top_1_accuracy"]
    return (
        f"Top-1 accuracy is {accuracy}. Always predicting {quoted(constant['class'])} would score "
        f"{percent(constant['value'])}."
    )


def _worse_than_chance(data: Data) -> Iterator[str]:
    interval = data["top_1_accuracy"]["interval"]
    chance = 1 / len(data["class_names"])
    if interval is not None and interval[1] < chance:
        yield (
            f"That is below the {percent(chance)} of a random pick. Check that the predictions "
            "have their classes in the same order as the labels."
        )


# Is it better than the reference?


def verdict_and_warnings(data: Data) -> list[str]:
    """Returns the verdict against the reference, and then what qualifies it."""
    results = {"the model": choice.main_results(data)}
    conclusions = verdicts.conclusions(results, "the reference", choice.votes_per_row(data))
    return [*conclusions, verdicts.about_single_runs("each model")]


def _against_reference(data: Data) -> Iterator[str]:
    if not choice.has_reference(data):
        return
    verdict, *warnings = verdict_and_warnings(data)
    yield verdict
    for result in choice.main_results(data):
        if verdicts.can_judge(result, choice.votes_per_row(data)):
            yield _size_of_difference(result)
    fixed = whole_rows(data["mistakes"]["fixed"])
    broken = whole_rows(data["mistakes"]["broken"])
    if fixed or broken:
        yield (
            f"The model fixes {plural(fixed, 'row')} that the reference gets wrong, and breaks "
            f"{formats.count(broken)} that it gets right."
        )
    for by in choice.groupings(data):
        yield from _worsened_groups(data, by)
    yield from warnings


def _size_of_difference(result: Result) -> str:
    title = result.metric.title
    difference = result.estimate["difference"]
    values = [result.estimate["value"], result.estimate["reference"]["value"]]
    if None in values:
        return f"{title} is not finite for at least one of the two models."
    ours, theirs = numbers(values, result.is_percent, apart=verdicts.side(difference) != 0)
    size, bounds = formats.value_and_interval(difference, result.is_percent, "+")
    if bounds:
        size += f", 95% interval {bounds}"
    return f"{title} is {ours} against the reference's {theirs} ({size})."


def _worsened_groups(data: Data, by: str) -> Iterator[str]:
    groups = choice.worsened_groups(data, by)
    if not groups:
        return
    names = [quoted(group["label"]) for group in groups[:_GROUPS_NAMED]]
    if len(groups) > _GROUPS_NAMED:
        names.append(f"{len(groups) - _GROUPS_NAMED:,} more")
    yield f"By {clipped(by)}, top-1 accuracy is below the reference's for {formats.listed(names)}."


# How much room is left?


def _room_left(data: Data) -> Iterator[str]:
    if choice.is_multi_hot(data):  # such a label is no distribution to compare probabilities with
        missed = percent(1 - data["top_1_accuracy"]["value"])
        yield f"The predicted class is none of the row's true classes {missed} of the time."
        return
    baselines = data["baselines"]
    yield _brier_score(data)
    floored = data["mistakes"].get("floored_rows", 0)
    if floored >= _VISIBLE_FLOOR * data["rows"]:
        yield (
            f"In {plural(floored, 'row')}, the model gives a class of the label a probability "
            "below 1e-7. The cross-entropy counts that as 1e-7, as Keras does, so the real loss "
            "is higher."
        )
    if baselines["one_voter"]:
        yield _against_a_voter(data)
    alpha = baselines["krippendorff_alpha"]
    if alpha and alpha["value"] is not None:
        yield (
            f"Krippendorff's alpha is {number(alpha['value'])}, where 1 means that the voters "
            "always pick the same class, and 0 that they do so only as often as chance would."
        )
    if baselines["has_extra_votes_on_disputes"]:
        yield (
            "Disputed rows appear to have been given extra votes, which would make the voters seem "
            "to match more often than they do, so the report gives no Brier floor, one-voter "
            "baseline or Krippendorff's alpha."
        )


def _brier_score(data: Data) -> str:
    floor = data["baselines"]["brier_floor"]
    name = "The Brier score"
    if data["labels"]["is_binary"]:  # it is often taken on one class, which gives half the value
        name += ", summed over both classes,"
    if not floor:
        constant = data["baselines"]["best_constant_guess"]["brier_score"]
        return (
            f"{name} is {number(data['brier_score']['value'])}, where lower is better. "
            "Always predicting the overall share of each class would score "
            f"{number(constant['value'])}."
        )
    model, least = numbers([floor["model"]["value"], floor["value"]])
    rows = " on the rows with two votes or more" if _has_single_votes(data) else ""
    score = f"{name} is {model}{rows}, where lower is better."
    if floor["model"]["value"] < floor["value"]:
        return (
            f"{score} Differences between the voters put its floor at {least}. A model gets below "
            "that only by luck, or if it has seen these votes."
        )
    return (
        f"{score} Of that, {least} comes from differences between the voters, which no model can "
        "expect to remove."
    )


def _against_a_voter(data: Data) -> str:
    voter = data["baselines"]["one_voter"]["top_1_accuracy"]
    side = verdicts.side(voter["model_minus_voter"])
    values = [voter["value"], voter["model"]["value"]]
    theirs, ours = numbers(values, as_percent=True, apart=side != 0)
    verdict = {
        1: "so it is ahead of a single voter",
        -1: "so it is behind a single voter",
        0: "and the data cannot tell which is ahead",
    }[side]
    return (
        f"One voter picks the same class as the majority of the other voters {theirs} of the time. "
        f"The model picks that class {ours} of the time, {verdict}."
    )


# Where is it wrong?


def _where_wrong(data: Data) -> Iterator[str]:
    mistakes = data["mistakes"]
    if not mistakes["total"]:
        yield "The model makes no top-1 mistake on these rows."
        return
    weak = [by for by in choice.groupings(data) if data["standouts"][by]["lowest"] is not None]
    for by in weak:
        yield _standout(data, by)
        if by == "class":
            yield from _voters_on_the_weak_class(data)
    if not weak:
        kinds = "class or group" if data["groupings"] else "class"
        yield f"No {kinds} is below the overall accuracy by more than chance could explain."

    pairs = mistakes["confused_pairs"]
    if len(pairs) == 1 or (pairs and pairs[0]["count"] > pairs[1]["count"]):
        yield (
            f"The most common confusion is to predict {quoted(pairs[0]['guess'])} when the true "
            f"class is {quoted(pairs[0]['label'])}."
        )
    if choice.has_votes(data) and mistakes["chose_some_votes"]:
        share = percent(mistakes["chose_some_votes"] / mistakes["total"])
        yield f"In {share} of the mistakes, at least one voter picked the same class as the model."


def _standout(data: Data, by: str) -> str:
    group = choice.groups_by(data, by)[data["standouts"][by]["lowest"]]
    values = [group["value"], data["top_1_accuracy"]["value"]]
    low, overall = numbers(values, as_percent=True, apart=True)
    subject = "The class" if by == "class" else f"By {clipped(by)}, the group"
    return (
        f"{subject} {quoted(group['label'])} stands out: its top-1 accuracy is {low} on "
        f"{plural(whole_rows(group['rows']), 'row')}, against {overall} overall."
    )


def _voters_on_the_weak_class(data: Data) -> Iterator[str]:
    """Says whether the voters find the class hard too, which points to the labels."""
    baselines = data["baselines"]
    if not baselines["voters_match_by_class"]:
        return
    group = baselines["voters_match_by_class"]["groups"][data["standouts"]["class"]["lowest"]]
    if group["value"] is None:
        return
    overall = 1 - baselines["brier_floor"]["value"]
    is_lower = group["value"] < overall - 1e-9  # by more than the rounding of the sums
    is_beyond_chance = is_lower and group["interval"] is not None and group["interval"][1] < overall
    here, everywhere = numbers([group["value"], overall], as_percent=True, apart=is_beyond_chance)
    match = (
        f"On the rows of {quoted(group['label'])}, two voters pick the same class {here} of the "
        f"time, against {everywhere} overall."
    )
    if is_beyond_chance:
        conclusion = "People find this class harder too, so check its labels as well as the model."
    elif group["interval"] is not None and group["interval"][0] > overall - _LITTLE_HARDER:
        conclusion = "People find this class little or no harder, so look at the model first."
    else:
        conclusion = "The data cannot tell whether people find this class harder too."
    yield f"{match} {conclusion}"


# How did training go?


def _training(data: Data) -> Iterator[str]:
    """Describes one curve: on validation data if possible, and the loss before any other."""
    curves = history.overall_curves(data, "down") | history.overall_curves(data, "up")
    if not curves:
        return
    key = min(curves, key=lambda key: not key.startswith("val_"))
    epochs = curves[key].epochs
    values = curves[key].values
    split = "Validation" if key.startswith("val_") else "Training"
    name = f"{split} {clipped(key.removeprefix('val_'))}"

    best_value = min(values) if history.direction_of(data, key) == "down" else max(values)
    best, last, first = numbers([best_value, values[-1], values[0]], apart=True)
    course = f"{name} went from {first} at epoch {epochs[0]} to {last} at epoch {epochs[-1]}"
    if len(values) == 1:
        yield f"{name} was {last} at epoch {epochs[0]}."
    elif values[-1] == best_value:
        yield f"{course}, its best."
    else:
        yield f"{course}; its best was {best}, at epoch {epochs[values.index(best_value)]}."
