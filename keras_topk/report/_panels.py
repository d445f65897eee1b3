"""The report's panels. Each draws on one Matplotlib axes."""

import math
import textwrap
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from keras_topk.report import _history, _tables

# Okabe and Ito's colours, which colour-blind readers can tell apart. Markers differ as well.
_STYLES: list[dict[str, Any]] = [
    {"color": color, "marker": marker, "markersize": 4.5}
    for color, marker in zip(
        ["#0072B2", "#D55E00", "#000000", "#009E73", "#CC79A7"], "os^Dv", strict=True
    )
]
_BLUE, _GREY = "#0072B2", "#BBBBBB"
_NAME_LENGTH = 48
_GROUPINGS = {
    "by_agreement": "Agreement of the label",
    "by_margin": "Top-two margin of the label",
    "by_class_count": "Classes in the label",
}
Data = dict[str, Any]


def _clipped(name: str, length: int = _NAME_LENGTH) -> str:
    name = name.replace("\n", " ")
    return name if len(name) <= length else name[: length - 1] + "…"


def _compact(rows: float) -> str:
    for size, letter in [(1e9, "G"), (1e6, "M"), (1e3, "k")]:
        if rows >= 0.9995 * size:
            return f"{rows / size:.{int(rows < 9.95 * size)}f}{letter}"
    return f"{rows:.0f}"


def _legend(axes: Axes, handles: Sequence[Any], labels: Sequence[str]) -> None:
    columns = max(1, min(3, 52 // (max(map(len, labels)) + 7)))
    axes.legend(handles, labels, loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=columns)


def _estimates(groups: Sequence[Data]) -> tuple[np.ndarray, np.ndarray]:
    """Values, and how far their intervals reach below and above."""
    values = np.array([group["value"] for group in groups], float)
    bounds = np.array([group["interval"] or [math.nan] * 2 for group in groups]).T
    return values, np.abs(bounds - values)


def _name_lines(axes: Axes, names: Sequence[str], counts: Sequence[str] = ()) -> None:
    """Writes each name above its line, where it has the panel's whole width."""
    axes.set_yticks([])
    axes.set_ylim(max(len(names), 4) - 0.5, -0.9)
    place = axes.get_yaxis_transform()
    for line, name in enumerate(names):
        axes.text(0.01, line - 0.2, name, transform=place, va="bottom", fontsize=8)
    for line, count in enumerate(counts):
        axes.text(1.02, line, count, transform=place, va="center", fontsize=8, color="#555555")


def _dots(axes: Axes, groups: Sequence[Data]) -> Any:
    values, reach = _estimates(groups)
    axes.hlines(range(len(groups)), 0, 1, color="#DDDDDD", linewidth=0.8)
    axes.set_xlim(-0.02, 1.02)
    return axes.errorbar(values, range(len(groups)), xerr=reach, linestyle="", **_STYLES[0])


def _headline(data: Data, axes: Axes) -> None:
    names = _tables.headline_names(data)
    handles = {"Model": _dots(axes, [data[name] for name in names])}
    for key, label, style in [
        ("best_constant_guess", "Best constant guess", _STYLES[1]),
        ("one_voter", "One voter", _STYLES[2]),
    ]:
        for name, baseline in (data["baselines"][key] or {}).items():
            if name in names:
                (handles[label],) = axes.plot(baseline["value"], names.index(name), ls="", **style)
    _name_lines(axes, names, [f"{data[name]['value']:.3f}" for name in names])
    axes.set(title="Metrics and baselines", xlabel="Value, with 95% interval", ylabel="Metric")
    _legend(axes, list(handles.values()), list(handles))


def _bin_centres(axes: Axes, groups: Sequence[Data]) -> np.ndarray:
    axes.set_xlim(0, 1)
    return (np.arange(len(groups)) + 0.5) / len(groups)


def _histogram(data: Data, by: str, axes: Axes) -> None:
    groups = data[f"top_1_accuracy_{by}"]["groups"]
    rows = [group["rows"] for group in groups]
    bars = axes.bar(_bin_centres(axes, groups), rows, 0.9 / len(groups), color=_BLUE)
    axes.bar_label(bars, [_compact(count) for count in rows], fontsize=7)
    axes.margins(y=0.1)
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.yaxis.set_major_formatter(lambda rows, _: _compact(rows))
    axes.set(title=f"Rows {by.replace('_', ' ')}", xlabel=_GROUPINGS[by], ylabel="Rows")


def _accuracy_against(data: Data, by: str, axes: Axes) -> None:
    groups = data[f"top_1_accuracy_{by}"]["groups"]
    centres = _bin_centres(axes, groups)
    if by == "by_class_count":
        axes.set_xticks(centres, [group["label"].replace("_", " ") for group in groups])
    handles = []
    for side, name in enumerate(["top_1_accuracy", "soft_top_2_accuracy"]):
        values, reach = _estimates(data[f"{name}_{by}"]["groups"])
        x = centres + (side - 0.5) * 0.025
        handles.append(axes.errorbar(x, values, reach, linewidth=1, **_STYLES[side]))
    counts = axes.secondary_xaxis("top")
    counts.set_xticks(centres, [_compact(group["rows"]) for group in groups], fontsize=7)
    counts.set_xlabel("Rows", fontsize=8)
    axes.set(title=f"Accuracy {by.replace('_', ' ')}", xlabel=_GROUPINGS[by], ylim=(-0.03, 1.03))
    axes.set_ylabel("Accuracy, with 95% interval")
    _legend(axes, handles, ["Top-1", "Soft top-2"])


def _by_class(data: Data, axes: Axes) -> None:
    title, groups = _tables.shown_classes(data)
    _dots(axes, groups)
    counts = [f"n={_compact(math.ceil(group['rows']))}" for group in groups]
    _name_lines(axes, [_clipped(group["label"]) for group in groups], counts)
    axes.set(title=title, xlabel="Accuracy, with 95% interval", ylabel="Class")


def _against_k(data: Data, axes: Axes) -> None:
    values, reach = _estimates([data[f"top_{k}_accuracy"] for k in data["k"]])
    axes.errorbar(data["k"], values, reach, linewidth=1, **_STYLES[0])
    ticks = data["k"]
    if ticks[-1] > 10:
        axes.set_xscale("log")
        axes.minorticks_off()
        ticks = [k for k in ticks if k in (1, 2, 5) or k >= 10]
    axes.set_xticks(ticks, list(map(str, ticks)))
    axes.set(title="Top-k accuracy", xlabel="k", ylabel="Accuracy, with 95% interval")


def _line(axes: Axes, curve: _history.Curve, **style: Any) -> Line2D:
    return axes.plot(*curve, markevery=1 + len(curve.values) // 12, linewidth=1.2, **style)[0]


def _by_epoch(curves: dict[str, _history.Curve], axes: Axes) -> None:
    names = list(dict.fromkeys(key.removeprefix("val_") for key in curves))[: len(_STYLES)]
    handles = {}
    for name, style in zip(names, _STYLES, strict=False):
        for key, dashes in [(name, "--"), (f"val_{name}", "-")]:
            if key in curves:
                _line(axes, curves[key], linestyle=dashes, **style)
        handles[_clipped(name)] = Line2D([], [], linestyle="", **style)
    handles["training"] = Line2D([], [], color="#555555", linestyle="--")
    if any(key.startswith("val_") for key in curves):
        handles["validation"] = Line2D([], [], color="#555555")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    axes.set(title="Accuracy by epoch", xlabel="Epoch", ylabel="Accuracy")
    _legend(axes, list(handles.values()), list(handles))


def _classes_by_epoch(name: str, curves: dict[str, _history.Curve], axes: Axes) -> None:
    sign = -1 if "distance" in name or "error" in name else 1
    worst_first = sorted(curves, key=lambda c: sign * curves[c].values[-1])
    handles = [
        _line(axes, curves[label], zorder=3, **style)
        for label, style in zip(worst_first, _STYLES, strict=False)
    ]
    labels = [_clipped(label) for label in worst_first[: len(handles)]]
    others = worst_first[len(handles) : 30]
    if others:
        handles.append([axes.plot(*curves[c], color=_GREY, linewidth=0.7)[0] for c in others][-1])
        labels.append("the others" if len(curves) <= 30 else f"next {len(others)} worst")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    axes.set(title="Classes by epoch, worst first", xlabel="Epoch", ylabel=textwrap.fill(name, 34))
    _legend(axes, handles, labels)


def _bars(title: str, what: str, counts: Sequence[tuple[str, float]], axes: Axes) -> None:
    names, values = zip(*counts, strict=True)
    axes.barh(range(len(values)), values, 0.3, color=_BLUE)
    _name_lines(axes, names, [_tables.count(value) for value in values])
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    axes.set(title=title, xlabel="Top-1 mistakes", ylabel=what)


def _pair_name(pair: Data) -> str:
    room = max(_NAME_LENGTH // 2, _NAME_LENGTH - min(len(pair["label"]), len(pair["guess"])))
    return f"{_clipped(pair['label'], room)} → {_clipped(pair['guess'], room)}"


def panels(data: Data) -> list[Callable[[Axes], None]]:
    """The panels that have something to say about this data."""
    chosen: list[Callable[[Axes], None]] = [partial(_headline, data)]
    if not data["hard_labels"]:
        chosen += [partial(_histogram, data, by) for by in ("by_agreement", "by_margin")]
        chosen += [partial(_accuracy_against, data, by) for by in _GROUPINGS]
    chosen.append(partial(_by_class, data))
    if len(data["k"]) > 1:
        chosen.append(partial(_against_k, data))
    if data["history"]:
        if curves := _history.accuracy_curves(data["history"]):
            chosen.append(partial(_by_epoch, curves))
        name, curves = _history.class_curves(data["history"], data["class_names"])
        if curves:
            chosen.append(partial(_classes_by_epoch, name, curves))
    mistakes = data["mistakes"]
    if mistakes["total"] and not data["hard_labels"]:
        kinds = [(f"A class with {n} votes", mistakes[f"chose_{n}_votes"]) for n in ("some", "no")]
        chosen.append(partial(_bars, "What the mistakes chose", "Guess", kinds))
    if pairs := mistakes["confused_pairs"][: _tables.SHOWN]:
        counts = [(_pair_name(pair), pair["count"]) for pair in pairs]
        chosen.append(partial(_bars, "Most confused pairs", "Label → guess", counts))
    return chosen
