"""Panels of whole-set figures: how good the model is, against a reference and what is possible."""

from collections.abc import Iterator, Sequence
from functools import partial

from matplotlib.axes import Axes

from keras_topk.report.draw import marks
from keras_topk.report.draw.marks import Panel, style_of
from keras_topk.report.text import choice, comparison, verdicts
from keras_topk.report.text.choice import Result
from keras_topk.report.text.formats import Data, clipped, number, numbers, value_and_interval
from keras_topk.report.text.sentences import BETTER, GOOD, ROOM


def _rivals(data: Data, key: str) -> dict[str, tuple[Data, marks.Style]]:
    baselines, floor = data["baselines"], data["baselines"]["brier_floor"]
    rivals = {
        "Reference": (data[key].get("reference"), marks.REFERENCE),
        "Constant guess": (baselines["best_constant_guess"].get(key), marks.CONSTANT),
    }
    if floor and floor["rows"] == data["rows"]:
        if key == "brier_score":
            rivals["Brier floor"] = floor, marks.VOTERS
        elif key == "top_1_label_share":
            rivals["Another voter"] = {"value": 1 - floor["value"]}, marks.VOTERS
    return {label: rival for label, rival in rivals.items() if rival[0]}


def _values(data: Data, results: Sequence[Result], label: str, axes: Axes) -> None:
    handles = {}
    for line, (figure, estimate) in enumerate(results):
        marks.dot(axes, estimate, line, style_of(figure.key))
        for name, (rival, grey) in _rivals(data, figure.key).items():
            (handles[name],) = axes.plot(rival["value"], line, linestyle="", zorder=1, **grey)
    values = [number(x.estimate["value"], x.is_percent) for x in results]
    marks.name_lines(axes, [x.figure.title for x in results], values)
    as_percent = all(x.is_percent for x in results)
    marks.few_ticks(axes.xaxis, as_percent)
    end = 1.02 if as_percent else axes.get_xlim()[1]
    axes.set(xlim=(min(-0.02 * end, axes.dataLim.x0), end), xlabel=label)
    marks.legend(axes, handles)


def differences(results: Sequence[Result], names: Sequence[str], axes: Axes) -> None:
    """A line for each result, all of one direction. A difference that is not shown is grey."""
    texts = []
    for line, result in enumerate(results):
        difference, style = result.estimate["difference"], style_of(result.figure.key)
        unsure = {} if verdicts.side(difference) else {"color": "#999999", "markerfacecolor": "w"}
        marks.dot(axes, difference, line, style | unsure)
        axes.plot([0, 0], [line - 0.15, line + 0.3], color=marks.DARK, linewidth=1, zorder=1)
        texts.append(value_and_interval(difference, result.is_percent, "+")[0].split()[0])
    marks.name_lines(axes, names, texts)
    as_percent = all(x.is_percent for x in results)
    marks.few_ticks(axes.xaxis, as_percent, symbol="")
    better = {"up": "; above 0 is better", "down": "; below 0 is better", None: ""}
    axes.set_xlabel(f"Difference{' in points' * as_percent}{better[results[0].figure.direction]}")


def _room(data: Data, axes: Axes) -> None:
    brier, floor = data["brier_score"], data["baselines"]["brier_floor"]
    constant = data["baselines"]["best_constant_guess"]["brier_score"]
    color = style_of("brier_score")["color"]
    bars = {
        "Always the mean label": (constant, marks.LIGHT),
        "Reference": (brier.get("reference"), "#999999"),
        "Model": (brier, color),
    }
    if floor and floor["rows"] < data["rows"]:
        bars["Model, on rows with two votes or more"] = floor["model"], color
    bars["Floor: the voters' own disagreement"] = floor, marks.DARK
    bars = {name: bar for name, bar in bars.items() if bar[0]}
    values, colors = [x["value"] for x, _ in bars.values()], [x for _, x in bars.values()]
    marks.bars(axes, list(bars), values, numbers(values), colors)
    axes.set_xlabel("Brier score; lower is better")


def _reliability(data: Data, axes: Axes) -> None:
    groups = choice.calibration_bins(data)
    curves = {"Model": (groups, style_of("top_1_label_share"))}
    if choice.is_comparison(data):
        hollow = marks.REFERENCE | {"markerfacecolor": "none", "markersize": 7}
        curves = {"Reference": ([group["reference"] for group in groups], hollow)} | curves
    handles = {"Calibrated": axes.plot([0, 1], [0, 1], "--", color=marks.LIGHT)[0]}
    for label, (bins, style) in curves.items():
        handles |= marks.binned_curve(axes, [x["confidence"] for x in bins], bins, label, style)
    earned = "How often it is right" if data["hard_labels"] else "Its share of the label"
    axes.set(xlim=(0, 1.03), xlabel="Probability of the top guess", ylabel=earned)
    if data["labels"]["is_binary"]:
        yes = clipped(data["class_names"][1], 24)
        axes.set(xlabel=f'Probability of "{yes}"', ylabel="Its share of the labels")
    marks.few_ticks(axes.xaxis, as_percent=True)
    marks.legend(axes, handles)


def _against_k(data: Data, axes: Axes) -> None:
    ks = data["k"]
    values, reach = marks.estimates([data[f"top_{k}_accuracy"] for k in ks])
    axes.errorbar(ks, values, reach, linewidth=1, **style_of("top_1_accuracy"))
    if ks[-1] > 10:
        axes.set_xscale("log")
        axes.minorticks_off()
        ks = [k for k in ks if k in (1, 2, 5) or k >= 10]
    axes.set_xticks(ks, list(map(str, ks)))
    marks.few_ticks(axes.yaxis, as_percent=True)
    axes.set(xlabel="k", ylabel="Accuracy")


def panels(data: Data) -> Iterator[tuple[str, Panel]]:
    known = [x for x in choice.our_results(data) if x.estimate["value"] is not None]
    known = [x for x in known if not x.figure.is_log]  # the cross-entropy stands for perplexity
    votes, is_multi_hot = choice.votes_a_row(data), choice.is_multi_hot(data)
    higher, lower = ([x for x in known if x.figure.direction == way] for way in ("up", "down"))
    unbounded = [x for x in lower if x.figure.key == "cross_entropy"]  # it needs its own axis
    for name, word, results in [
        ("metrics", "Higher", higher),
        ("errors", "Lower", [x for x in lower if x not in unbounded]),
        *(("cross_entropy", "Lower", [x]) for x in unbounded),
    ]:
        is_minor, title = is_multi_hot and word == "Lower", name.replace("_", "-")
        texts = f"{title.capitalize()} and baselines", "Bars are 95% intervals; baselines are grey."
        draw = partial(_values, data, results, f"{word} is better")
        yield name, Panel(GOOD, *texts, draw, is_minor, marks.height_for(len(results)) + 0.9)
        if choice.is_comparison(data):
            paired = [x for x in results if x.figure.formula and verdicts.can_judge(x, votes)]
            texts = f"Difference in {title}", "Model minus reference; grey if the test cannot tell."
            draw = partial(differences, paired, [x.figure.title for x in paired])
            yield f"difference_in_{name}", Panel(BETTER, *texts, draw, is_minor, height=2.4)
    if not is_multi_hot:
        texts = "Room for improvement", "The squared error of the probabilities; 0 is perfect."
        question = None if data["hard_labels"] and not data["baselines"]["brier_floor"] else ROOM
        yield "room", Panel(question, *texts, partial(_room, data), height=2.4)
    curves = data["top_1_label_share_by_confidence"]["groups"], choice.calibration_bins(data)
    if any(len(choice.with_rows(bins)) > 1 for bins in curves):
        texts = "Reliability", "Below the diagonal, the probability is too high."
        yield "reliability", Panel(ROOM, *texts, partial(_reliability, data), is_minor=is_multi_hot)
    if len({data[f"top_{k}_accuracy"]["value"] for k in data["k"]}) > 1:
        texts = "Top-k accuracy", "How often the best k guesses hold the label's first choice."
        yield "top_k", Panel(ROOM, *texts, partial(_against_k, data), is_minor=not is_multi_hot)


def _value(model: str, result: Result, axes: Axes) -> None:
    marks.dot(axes, result.estimate, 0, style_of(result.figure.key))
    marks.name_lines(axes, [clipped(model)], [number(result.estimate["value"], result.is_percent)])
    marks.few_ticks(axes.xaxis, result.is_percent)
    axes.set_xlabel("Value, with its 95% interval")


def of_comparison(data: Data) -> Iterator[tuple[str, Panel]]:
    """A panel for each metric."""
    reference = data["reference"]
    for key, by_model in comparison.overall_results(data).items():
        theirs = by_model.pop(reference)
        draw, definition = partial(_value, reference, theirs), theirs.figure.definition
        if by_model:
            draw = partial(differences, list(by_model.values()), list(map(clipped, by_model)))
            value = number(theirs.estimate["value"], theirs.is_percent)
            definition = f'Minus "{clipped(reference, 24)}", at {value}; '
            is_judged = verdicts.can_judge(theirs, data["votes"])
            definition += "grey if the test cannot tell." if is_judged else "this gives no verdict."
        height = marks.height_for(max(len(by_model), 1))
        yield key, Panel("", theirs.figure.title, definition, draw, height=height)
