"""The report's conclusions in plain sentences, under the question that each answers."""

from collections.abc import Iterator

from keras_topk.report.compute import history
from keras_topk.report.text import choice, formats, verdicts
from keras_topk.report.text.choice import Result
from keras_topk.report.text.formats import Data, clipped, number, numbers, percent, plural, quoted

GOOD, BETTER = "How good is it?", "Is it better than the reference?"
ROOM, WRONG, TRAINING = "How much room is left?", "Where is it wrong?", "How did training go?"
_VISIBLE_LIFT = 0.001  # of top-1, by tied labels
_GROUPS_NAMED = 3


def with_interval(result: Result, unit: str = "") -> str:
    value, bounds = formats.value_and_interval(result.estimate, result.is_percent)
    value = "not finite" if result.estimate["value"] is None else value + unit
    low, high = result.estimate["interval"] or (0, 0)  # rows that all score alike give no width
    return f"{value} (95% interval {bounds})" if low < high else value


def _on_voted_rows(data: Data) -> str:
    is_all = data["baselines"]["brier_floor"]["rows"] == data["rows"]
    return "" if is_all else " on the rows with two votes or more"


def _agreement_with_voters(data: Data) -> str:
    share = with_interval(choice.result(data, "top_1_label_share"), " of the time")
    model = f"The model agrees with a voter {share}"
    if not (floor := data["baselines"]["brier_floor"]):
        return f"{model}."
    voters = f"two voters agree {percent(1 - floor['value'])} of the time"
    if where := _on_voted_rows(data):
        return f"{model};{where} that is {percent(floor['label_share']['value'])}, and {voters}."
    return f"{model}; {voters}."


def _how_good(data: Data) -> Iterator[str]:
    yield from (f"Perplexity is {with_interval(x)}." for x in choice.perplexity(data))
    if choice.has_votes(data):
        yield _agreement_with_voters(data)
    labels, top_1 = data["labels"], choice.result(data, "top_1_accuracy")
    constant = data["baselines"]["best_constant_guess"]["top_1_accuracy"]
    yield (
        f"Top-1 accuracy{', at a threshold of 0.5,' if labels['is_binary'] else ''} is "
        f"{with_interval(top_1)}; always guessing {quoted(constant['class'])} scores "
        f"{percent(constant['value'])}."
    )
    split = labels["top_1_with_ties_split"]
    if top_1.estimate["value"] - split >= _VISIBLE_LIFT and not choice.is_multi_hot(data):
        yield (
            f"The label is tied in {plural(labels['tied_rows'], 'row')} of {data['rows']:,}, where "
            f"any leader counts as right; with ties broken at random, top-1 is {percent(split)}."
        )


def _size_of_difference(result: Result) -> str:
    estimate, difference = result.estimate, result.estimate["difference"]
    values = estimate["value"], estimate["reference"]["value"]
    ours, theirs = numbers(values, result.is_percent, apart=bool(verdicts.side(difference)))
    if None in values:
        return f"{result.figure.title} is not finite for one model or both."
    size, bounds = formats.value_and_interval(difference, result.is_percent, "+")
    size += f", 95% interval {bounds}" if bounds else ""
    return f"{result.figure.title} is {ours} against the reference's {theirs} ({size})."


def _worsened_groups(data: Data, by: str) -> Iterator[str]:
    if groups := choice.worsened_groups(data, by):
        names = [quoted(group["label"]) for group in groups[:_GROUPS_NAMED]]
        names += [f"{len(groups) - len(names):,} more"] if len(groups) > len(names) else []
        yield f"By {clipped(by)}, top-1 fell for {formats.listed(names)}."


def _against_reference(data: Data) -> Iterator[str]:
    if not choice.is_comparison(data):
        return
    results, votes = choice.main_results(data), choice.votes_a_row(data)
    judged = [x for x in results if verdicts.can_judge(x, votes)]
    yield verdicts.verdict("the model", "the reference", judged)
    yield from map(_size_of_difference, judged)
    if not all(map(verdicts.gain, judged)):
        yield verdicts.NOT_EQUAL
    yield verdicts.about_votes(results, votes)
    fixed, broken = data["mistakes"]["fixed"], data["mistakes"]["broken"]
    if fixed or broken:
        yield f"At top-1 the model fixes {plural(fixed, 'row')} and breaks {formats.count(broken)}."
    for by in (*data["groupings"], "class"):
        yield from _worsened_groups(data, by)
    yield "This rests on one training run of each model: another seed may differ."


def _against_a_voter(data: Data) -> str:
    voter = data["baselines"]["one_voter"]["top_1_accuracy"]
    side = verdicts.side(voter["model_minus_voter"])
    theirs, ours = numbers([voter["value"], voter["model"]["value"]], True, apart=bool(side))
    verdict = "; this test cannot tell which is ahead"
    if side:
        verdict = f", so the model is {'ahead' if side > 0 else 'behind'}"
    return f"Judged by the other voters, one voter scores {theirs} and the model {ours}{verdict}."


def _brier_score(data: Data) -> str:
    if not (floor := data["baselines"]["brier_floor"]):
        constant = data["baselines"]["best_constant_guess"]["brier_score"]
        return (
            f"The Brier score, where 0 is perfect, is {number(data['brier_score']['value'])}; "
            f"always predicting the mean label scores {number(constant['value'])}."
        )
    model, least = numbers([floor["model"]["value"], floor["value"]])
    where = _on_voted_rows(data)
    if floor["model"]["value"] < floor["value"]:  # by chance, or as the model has seen these votes
        return f"The Brier score is {model}{where}, and the voters' own disagreement {least}."
    return (
        f"Of a Brier score of {model}{where}, {least} is the voters' own disagreement, which no "
        "model can expect to remove."
    )


def _calibration(data: Data) -> str:
    bins = choice.with_rows(choice.calibration_bins(data))
    total = sum(group["support"] for group in bins)
    sure, earned = (
        percent(sum(group[key] * (group["support"] / total) for group in bins))
        for key in ("confidence", "value")
    )
    if data["labels"]["is_binary"]:
        claim = f"gives {quoted(data['class_names'][1])} a probability of {sure}"
        outcome = f"and its share of the labels is {earned}"
    else:
        claim = f"is {sure} sure of its guess"
        outcome = {
            "hard": f"which is right {earned} of the time",
            "votes": f"which gets {earned} of the votes",
        }.get(data["labels"]["kind"], f"which holds {earned} of the label")
    error = number(data["calibration_error"]["value"])
    return f"On average the model {claim}, {outcome}; the calibration error is {error}."


def _room_left(data: Data) -> Iterator[str]:
    if choice.is_multi_hot(data):  # such a label is no distribution to hold probabilities against
        missed = percent(1 - data["top_1_accuracy"]["value"])
        yield f"The top guess is none of the row's right classes {missed} of the time."
        return
    yield _brier_score(data)
    if data["baselines"]["one_voter"]:
        yield _against_a_voter(data)
    yield _calibration(data)


def _lowest_group(data: Data, by: str) -> Iterator[str]:
    if (index := data["standouts"][by]["lowest"]) is not None:
        group, overall = choice.groups_by(data, by)[index], data["top_1_accuracy"]
        low, usual = numbers([group["value"], overall["value"]], True, apart=True)
        yield (
            f"By {clipped(by)}, {quoted(group['label'])} stands out: its top-1 is {low} on "
            f"{plural(group['rows'], 'row')}, against {usual} overall."
        )


def _where_wrong(data: Data) -> Iterator[str]:
    mistakes = data["mistakes"]
    if not (total := mistakes["total"]):
        yield "The model makes no top-1 mistake on these rows."
        return
    lowest = [x for by in (*data["groupings"], "class") for x in _lowest_group(data, by)]
    kinds = "class or group" if data["groupings"] else "class"
    yield from lowest or [f"This test singles out no {kinds} as the weakest."]
    pairs = mistakes["confused_pairs"]
    if len(pairs) == 1 or (pairs and pairs[0]["count"] > pairs[1]["count"]):
        guess, label = quoted(pairs[0]["guess"]), quoted(pairs[0]["label"])
        yield f"The most common confusion is to guess {guess} for {label}."
    if choice.has_votes(data) and mistakes["chose_some_votes"]:
        share = percent(mistakes["chose_some_votes"] / total)
        yield f"In {share} of the mistakes, some voter chose the model's guess too."


def _training(data: Data) -> Iterator[str]:
    """About one curve: on validation if possible, and the loss before any other."""
    curves = history.overall_curves(data, "down") | history.overall_curves(data, "up")
    if not curves:
        return
    key = min(curves, key=lambda key: not key.startswith("val_"))
    (epochs, values), best = curves[key], min if history.direction_of(data, key) == "down" else max
    name = f"{'Validation' if key.startswith('val_') else 'Training'} "
    name += clipped(key.removeprefix("val_"))
    peak = values.index(best(values))
    top, last, first = numbers([values[peak], values[-1], values[0]], apart=True)
    if len(values) == 1:
        yield f"{name} was {last} at epoch {epochs[0]}."
        return
    course = f"{name} went from {first} at epoch {epochs[0]} to {last} at epoch {epochs[-1]}"
    is_best = values[peak] == values[-1]
    yield course + (", its best." if is_best else f"; its best was {top}, at epoch {epochs[peak]}.")


def answers(data: Data) -> dict[str, list[str]]:
    """For each question, the sentences that answer it, the most telling first."""
    writers = _how_good, _against_reference, _room_left, _where_wrong, _training
    found = [list(filter(None, write(data))) for write in writers]
    return dict(zip([GOOD, BETTER, ROOM, WRONG, TRAINING], found, strict=True))


def _how_labels_were_read(labels: Data) -> str:
    if labels["kind"] == "votes":
        ends = dict.fromkeys(formats.count(labels["votes"][end]) for end in ("min", "max"))
        return f"votes, {' to '.join(ends)} a row"
    return {
        "hard": "one right class a row",
        "shares": "shares",
        "multi_hot": "multi-hot, where any marked class is right",
        "weights": "weights and not as votes",
    }[labels["kind"]]


def advice(data: Data) -> str:
    """For the programmer, so it is printed, and left off the page."""
    return {
        "votes": "If they are percentages or grades, pass voters=False.",
        "shares": "If they are shares of votes, pass their number as voters=.",
        "multi_hot": "If they are votes, pass voters=.",
    }.get(data["labels"]["kind"], "") * data["labels"]["is_guessed"]


def rows_counted(data: Data) -> str:
    skipped = f" ({data['skipped_rows']:,} more skipped)" if data["skipped_rows"] else ""
    return plural(data["rows"], "row") + skipped


def overview(data: Data) -> str:
    """What was analysed, and how it was read."""
    names, labels = data["class_names"], data["labels"]
    scores = f"{len(names):,} classes"
    if labels["is_binary"]:
        scores = f"each with a probability of {quoted(names[1])}"
    return f"{rows_counted(data)}, {scores}. Labels were read as {_how_labels_were_read(labels)}."
