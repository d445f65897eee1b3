"""Panels of the metrics over all rows, beside their baselines and the reference."""

from collections.abc import Iterator, Sequence
from functools import partial

from matplotlib.axes import Axes

from keras_topk.report.draw import marks, style
from keras_topk.report.draw.panel import Panel, Place, height_for
from keras_topk.report.draw.style import Style, style_of
from keras_topk.report.text import choice, verdicts
from keras_topk.report.text.choice import Result
from keras_topk.report.text.formats import Data, number, numbers, value_and_interval
from keras_topk.report.text.sentences import BETTER, GOOD, ROOM

_CONSTANT = "Best constant prediction"
_WHICH_SIDE_IS_BETTER = {"up": "; above 0 is better", "down": "; below 0 is better", None: ""}


def panels(data: Data) -> Iterator[tuple[str, Panel]]:
    """Yields each panel with its name."""
    yield from _metric_panels(data)
    if not choice.is_multi_hot(data):
        has_floor = bool(data["baselines"]["brier_floor"])
        room = Panel(
            question=ROOM,
            title="Room for improvement",
            caption="The Brier score is the squared error of the probabilities.",
            draw=partial(_draw_room, data),
            # Without a floor it would only repeat the panel of errors.
            place=Place.PAGE_ONLY if has_floor else Place.ON_REQUEST,
            height=3.0,
        )
        yield "room", room
    if len({data[f"top_{k}_accuracy"]["value"] for k in data["k"]}) > 1:
        top_k = Panel(
            question=ROOM,
            title="Top-k accuracy",
            caption="How often the true class is among the k highest scores.",
            draw=partial(_draw_top_k, data),
            place=Place.FRONT
            if choice.is_multi_hot(data) or data["are_tokens"]
            else Place.PAGE_ONLY,
            height=3.0,
        )
        yield "top_k", top_k


def _metric_panels(data: Data) -> Iterator[tuple[str, Panel]]:
    """Yields "metrics" and "errors", and a panel on request for each metric that they may omit."""
    votes = choice.votes_per_row(data)
    drawn = [
        result
        for result in choice.our_results(data)
        # Perplexity would dwarf the others, and the cross-entropy stands for it.
        if result.metric.direction and not result.metric.is_log
        if result.estimate["value"] is not None
    ]
    # A cross-entropy has no upper limit, so it needs an axis of its own.
    alone = [
        result
        for result in drawn
        if result.metric.key.endswith("cross_entropy") or not verdicts.can_judge(result, votes)
    ]
    together = [result for result in drawn if result not in alone]
    higher = [result for result in together if result.metric.direction == "up"]
    lower = [result for result in together if result.metric.direction == "down"]

    yield from _values_and_differences(data, "metrics", "Metrics", higher, Place.FRONT)
    place = Place.FRONT
    if choice.is_multi_hot(data):  # such a label is no distribution to measure an error from
        place = Place.ON_REQUEST
    elif data["are_tokens"]:  # tokens are judged by perplexity instead
        place = Place.PAGE_ONLY
    yield from _values_and_differences(data, "errors", "Errors", lower, place)
    for result in drawn:
        metric = result.metric
        if result in alone or metric.many_votes:
            yield from _values_and_differences(
                data, metric.key, metric.title, [result], Place.ON_REQUEST
            )


def _values_and_differences(
    data: Data, name: str, title: str, results: list[Result], place: Place
) -> Iterator[tuple[str, Panel]]:
    """Yields a panel of the results, and one of their differences from a reference."""
    values = Panel(
        question=GOOD,
        title=f"{title} and baselines",
        caption="The model is in colour, with its 95% interval.",
        draw=partial(_draw_values, data, results),
        place=place,
        height=height_for(len(results)) + 0.9,
    )
    yield name, values
    if not choice.has_reference(data):
        return
    votes = choice.votes_per_row(data)
    tested = [
        result
        for result in results
        if result.estimate["difference"]["interval"] and verdicts.can_judge(result, votes)
    ]
    if tested:
        differences = Panel(
            question=BETTER,
            title=f"Difference in {title.lower()}",
            caption="Model minus reference; grey where the data cannot tell.",
            draw=partial(draw_differences, tested, [result.metric.title for result in tested]),
            place=place,
            height=2.4,
        )
        yield f"difference_in_{name}", differences


def _baselines(data: Data, key: str) -> dict[str, tuple[float, Style]]:
    """Returns what the metric called `key` is compared with: a value and a style, by label."""
    baselines = {}
    if reference := data[key].get("reference"):
        baselines["Reference"] = reference["value"], style.REFERENCE
    if constant := data["baselines"]["best_constant_guess"].get(key):
        baselines[_CONSTANT] = constant["value"], style.CONSTANT
    floor = data["baselines"]["brier_floor"]
    if floor and floor["rows"] == data["rows"]:  # otherwise it rests on other rows than the metric
        if key == "brier_score":
            baselines["Floor set by the voters"] = floor["value"], style.VOTERS
        elif key == "top_1_label_share":
            baselines["Another voter"] = 1 - floor["value"], style.VOTERS
    return baselines


def _draw_values(data: Data, results: Sequence[Result], axes: Axes) -> None:
    handles = {}
    for line, result in enumerate(results):
        marks.dot(axes, result.estimate, line, style_of(result.metric.key))
        for label, (value, grey) in _baselines(data, result.metric.key).items():
            handles[label] = axes.plot(value, line, linestyle="", zorder=1, **grey)[0]
    values = [number(result.estimate["value"], result.is_percent) for result in results]
    marks.name_lines(axes, [result.metric.title for result in results], values)

    as_percent = all(result.is_percent for result in results)
    marks.few_ticks(axes.xaxis, as_percent)
    end = 1.02 if as_percent else axes.get_xlim()[1]
    axes.set_xlim(min(-0.02 * end, axes.dataLim.x0), end)
    is_higher_better = results[0].metric.direction == "up"
    axes.set_xlabel("Higher is better" if is_higher_better else "Lower is better")
    marks.legend(axes, handles)


def draw_differences(results: Sequence[Result], names: Sequence[str], axes: Axes) -> None:
    """Draws each result's difference from the reference, in grey where it could be chance.

    The same direction must be better in all the results.
    """
    texts = []
    for line, result in enumerate(results):
        difference = result.estimate["difference"]
        look = style_of(result.metric.key)
        if verdicts.side(difference) == 0:
            look |= {"color": style.GREY, "markerfacecolor": "white"}
        marks.dot(axes, difference, line, look)
        axes.plot([0, 0], [line - 0.12, line + 0.25], color=style.DARK, linewidth=1, zorder=1)
        text, _ = value_and_interval(difference, result.is_percent, "+")
        texts.append(text.removesuffix(" points"))
    marks.name_lines(axes, names, texts)

    as_percent = all(result.is_percent for result in results)
    marks.few_ticks(axes.xaxis, as_percent, symbol="")
    quantity = "Difference in points" if as_percent else "Difference"
    axes.set_xlabel(quantity + _WHICH_SIDE_IS_BETTER[results[0].metric.direction])


def _draw_room(data: Data, axes: Axes) -> None:
    brier = data["brier_score"]
    floor = data["baselines"]["brier_floor"]
    colour = style_of("brier_score")["color"]
    bars = {_CONSTANT: (data["baselines"]["best_constant_guess"]["brier_score"], style.LIGHT)}
    if "reference" in brier:
        bars["Reference"] = brier["reference"], style.GREY
    bars["Model"] = brier, colour
    if floor and floor["rows"] < data["rows"]:
        bars["Model, on rows with two votes or more"] = floor["model"], colour
    if floor:
        bars["Floor, set by differences between the voters"] = floor, style.DARK
    values = [estimate["value"] for estimate, _ in bars.values()]
    marks.bars(axes, list(bars), values, numbers(values), [shade for _, shade in bars.values()])
    axes.set_xlabel("Brier score; lower is better")


def _draw_top_k(data: Data, axes: Axes) -> None:
    ks = data["k"]
    values, errors = marks.values_and_errors([data[f"top_{k}_accuracy"] for k in ks])
    axes.errorbar(ks, values, errors, linewidth=1.2, **style_of("top_1_accuracy"))
    ticks = ks
    if ks[-1] > 10:
        axes.set_xscale("log")
        axes.minorticks_off()
        ticks = [k for k in ks if k in (1, 2, 5) or k >= 10]
    axes.set_xticks(ticks, list(map(str, ticks)))
    marks.few_ticks(axes.yaxis, as_percent=True)
    marks.grid(axes)
    axes.set(xlabel="k", ylabel="Accuracy")
