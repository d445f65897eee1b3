"""Panels of whole-set figures: how good the model is, and whether it beats the reference."""

from collections.abc import Iterator, Sequence
from functools import partial

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from keras_topk.report.draw import marks as _marks
from keras_topk.report.draw.marks import STYLES, Panel
from keras_topk.report.text import choice as _choice
from keras_topk.report.text.formats import Data, decimals


def _rivals(data: Data, name: str) -> dict[str, tuple[Data, _marks.Style]]:
    baselines = data["baselines"]
    rivals = {
        "Reference": (data[name].get("reference"), _marks.REFERENCE),
        "Constant guess": (baselines["best_constant_guess"].get(name), _marks.CONSTANT),
        "Brier floor": (baselines["brier_floor"] if name == "brier_score" else None, _marks.VOTERS),
    }
    return {label: rival for label, rival in rivals.items() if rival[0]}


def _metrics(data: Data, names: Sequence[str], direction: str, axes: Axes) -> None:
    lines = [(name, data[name], STYLES[name], _rivals(data, name)) for name in names]
    if direction == "Higher" and (voter := data["baselines"]["one_voter"]):
        # A line of its own, as the voter faces one vote fewer than the figures above.
        voter = voter["top_1_accuracy"]
        rivals = {"One voter": (voter, _marks.VOTERS)}
        lines.insert(1, ("top-1 on the other votes", voter["model"], STYLES[names[0]], rivals))
    handles = {}
    for line, (_, figure, style, rivals) in enumerate(lines):
        _marks.dot(axes, figure, line, style)
        for step, (label, (rival, grey)) in enumerate(rivals.items()):  # below, to hide nothing
            place = line + 0.19 + 0.15 * step
            (handles[label],) = axes.plot(rival["value"], place, linestyle="", **grey)
    _marks.rules(axes, len(lines))
    _marks.name_lines(axes, [x[0] for x in lines], [decimals(x[1]["value"]) for x in lines])
    end = 1.02 if direction == "Higher" else axes.get_xlim()[1]
    axes.set(xlim=(-0.02 * end, end), xlabel=f"{direction} is better", ylabel="Metric")
    _marks.legend(axes, handles)


def _differences(data: Data, names: Sequence[str], side: str, axes: Axes) -> None:
    differences = [data[name]["difference"] for name in names]
    for line, (name, difference) in enumerate(zip(names, differences, strict=True)):
        _marks.dot(axes, difference, line, STYLES[name])
        axes.plot([0, 0], [line - 0.13, line + 0.13], color=_marks.DARK, linewidth=1, zorder=1)
    _marks.rules(axes, len(names))
    _marks.name_lines(axes, names, [decimals(x["value"], 3, "+") for x in differences])
    axes.xaxis.set_major_locator(MaxNLocator(4))
    axes.set(xlabel=f"Model minus reference; {side} 0 is better", ylabel="Metric")


def _reliability(data: Data, axes: Axes) -> None:
    groups = data["top_1_label_share_by_confidence"]["groups"]
    curves = {"Model": (groups, STYLES["top_1_label_share"])}
    if _choice.is_comparison(data):
        hollow = _marks.REFERENCE | {"markerfacecolor": "none", "markersize": 9}
        curves["Reference"] = [group["reference"] for group in groups], hollow
    handles: dict[str, object] = {
        "Calibrated": axes.plot([0, 1], [0, 1], "--", color=_marks.LIGHT)[0]
    }
    for label, (bins, style) in curves.items():
        bins = [group for group in bins if group["value"] is not None]
        values, reach = _marks.estimates(bins)
        confidences = [group["confidence"] for group in bins]
        handles[label] = axes.errorbar(confidences, values, reach, linewidth=1, **style)
    axes.set(xlim=(0, 1.03), ylim=(-0.03, 1.03), xlabel="Confidence", ylabel="Top-1 label share")
    _marks.legend(axes, handles)


def _against_k(data: Data, axes: Axes) -> None:
    ks, names = data["k"], [f"top_{k}_accuracy" for k in data["k"]]
    values, reach = _marks.estimates([data[name] for name in names])
    axes.errorbar(ks, values, reach, linewidth=1, color=_marks.DARK)
    for k, name, value in zip(ks, names, values, strict=True):
        axes.plot(k, value, zorder=3, **STYLES.get(name, {"color": _marks.DARK, "marker": "."}))
    if ks[-1] > 10:
        axes.set_xscale("log")
        axes.minorticks_off()
        ks = [k for k in ks if k in (1, 2, 5) or k >= 10]
    axes.set_xticks(ks, list(map(str, ks)))
    axes.set(xlabel="k", ylabel="Accuracy")


def panels(data: Data) -> Iterator[tuple[str, Panel]]:
    known = {
        name: way for name, way in _choice.headline(data).items() if data[name]["value"] is not None
    }
    higher, lower = ([name for name in known if known[name] == way] for way in ("up", "down"))
    means = "Means over the rows, with 95% intervals; baselines in grey."
    yield (
        "metrics",
        Panel("Metrics and baselines", means, partial(_metrics, data, higher, "Higher")),
    )
    yield "errors", Panel("Errors and baselines", means, partial(_metrics, data, lower, "Lower"))
    if _choice.is_comparison(data):
        paired = "Paired 95% intervals; one that holds 0 shows no difference."
        for name, names, side in [("metrics", higher, "above"), ("errors", lower, "below")]:
            draw = partial(_differences, data, names, side)
            yield f"difference_in_{name}", Panel(f"Difference in {name}", paired, draw)
    if len(_choice.with_rows(data["top_1_label_share_by_confidence"])) > 1:
        definition = "What the top guess earns, against its probability."
        yield "reliability", Panel("Reliability", definition, partial(_reliability, data))
    if len({data[f"top_{k}_accuracy"]["value"] for k in data["k"]}) > 1:
        definition = "How often the model's best k hold a leader of the label."
        yield "top_k", Panel("Top-k accuracy", definition, partial(_against_k, data))
