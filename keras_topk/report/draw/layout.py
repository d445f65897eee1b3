"""Puts panels and text in sections, as one figure or as a page that loads and runs nothing."""

import base64
import io
import textwrap
import warnings
from collections.abc import Callable, Iterable, Sequence
from importlib import resources
from typing import Any, NamedTuple

import jinja2
import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import imsave

from keras_topk.report.compute.sums import CLUSTER_ADVICE
from keras_topk.report.draw import history_panels, metric_panels, mistake_panels
from keras_topk.report.draw.marks import DARK, Panel, Style
from keras_topk.report.text import choice, comparison, sentences, tables
from keras_topk.report.text.formats import Data, number, printable

_PICTURES_UNFOLDED = 2
_PANEL_WIDTH, _TITLE_HEIGHT, _LINE_HEIGHT = 4.2, 0.6, 0.2  # in inches
_STYLE: dict[Any, Any] = {
    # The panels' colours need a white ground, whatever style the user has set.
    **{key: value for key, value in matplotlib.rcParamsDefault.items() if key.endswith("color")},
    # Class names are drawn as typed, and stay text in SVG and PDF.
    "text.parse_math": False,
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.fontsize": 8,
}


class Section(NamedTuple):
    question: str
    sentences: Sequence[str]
    pictures: Sequence[Panel]
    folded_pictures: Sequence[Panel] = ()
    folded_tables: Sequence[tables.Table] = ()
    tiles: Sequence[choice.Result] = ()  # figures in large type, with their definitions


class Content(NamedTuple):
    title: str | None
    default_title: str
    overview: str
    sections: list[Section]
    method: str
    panels: dict[str, Panel]  # by name; one that would say nothing is left out


def of_report(data: Data, examples: tables.Examples, title: str | None) -> Content:
    modules = metric_panels, mistake_panels, history_panels
    panels = {name: panel for module in modules for name, panel in module.panels(data)}
    all_tables, sections = tables.by_question(data, examples), []
    for question, answer in sentences.answers(data).items():
        found = [panel for panel in panels.values() if panel.question == question]
        shown = [panel for panel in found if not panel.is_minor][:_PICTURES_UNFOLDED]
        folded = [panel for panel in found if panel not in shown]
        tiles = choice.main_results(data) if question == sentences.GOOD else []
        section = Section(question, answer, shown, folded, all_tables.get(question, []), tiles)
        sections += [section] if answer or found else []
    overview, method = sentences.overview(data), data["interval_method"].replace(CLUSTER_ADVICE, "")
    return Content(title, "Classifier report", overview, sections, method, panels)


def of_comparison(data: Data, title: str | None) -> Content:
    panels = dict(metric_panels.of_comparison(data))
    question = "Which model is better?" if len(data["models"]) > 1 else sentences.GOOD
    found = comparison.all_tables(data)
    section = Section(question, comparison.answer(data), [*panels.values()], [], found)
    method = data["interval_method"].replace(CLUSTER_ADVICE, "")
    return Content(title, "Model comparison", comparison.overview(data), [section], method, panels)


def _draw_with_title(panel: Panel, axes: Axes) -> None:
    panel.draw(axes)
    # The definition goes between the title and whatever the panel has on top.
    height = 27 if axes.child_axes else 4
    place: Style = {"xy": (0.5, 1), "xycoords": "axes fraction", "textcoords": "offset points"}
    small: Style = {"ha": "center", "va": "bottom", "fontsize": 7.5, "color": DARK}
    definition = textwrap.wrap(panel.definition, 60)
    axes.annotate("\n".join(definition), xytext=(0, height), **place | small)
    axes.set_title(panel.title, y=1, pad=height + 5 + 10 * len(definition))


def _grid(chosen: Sequence[Panel], text: list[str | None], make: Callable[..., Figure]) -> Figure:
    """The panels in rows of up to three, under paragraphs of text."""
    columns = 2 if len(chosen) == 4 else min(len(chosen), 3)
    heights = [
        _TITLE_HEIGHT + max(panel.height for panel in chosen[start : start + columns])
        for start in range(0, len(chosen), columns)
    ]
    lines = [line for x in text if x for line in textwrap.wrap(printable(x), 50 * columns)]
    with matplotlib.rc_context(_STYLE):
        size = columns * _PANEL_WIDTH, sum(heights) + _LINE_HEIGHT * len(lines)
        figure = make(figsize=size, layout="constrained")
        if lines:
            figure.suptitle("\n".join(lines), x=0.01, ha="left", fontsize=10, linespacing=1.4)
        spacing: Style = {"wspace": 0.06, "hspace": 0.06, "height_ratios": heights}
        cells = figure.add_gridspec(len(heights), columns, **spacing)
        for place, panel in enumerate(chosen):
            _draw_with_title(panel, figure.add_subplot(cells[place]))
    return figure


def _encoded(figure: Figure, file_format: str, **options: Any) -> bytes:
    buffer = io.BytesIO()
    with matplotlib.rc_context(_STYLE):
        figure.savefig(buffer, format=file_format, dpi=110, **options)
    return buffer.getvalue()


def _as_svg(panel: Panel) -> str:
    """An `<svg>` element, without the title and definition, which the page writes as text."""
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(_PANEL_WIDTH, panel.height), layout="constrained")
        panel.draw(figure.add_subplot())
    no_metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser draws with its own fonts
        svg = _encoded(figure, "svg", metadata=no_metadata).decode()
    return svg[svg.index("<svg") :]


def _as_png(image: np.ndarray) -> str:
    no_metadata: dict[str, Any] = {"Software": None}
    pixels, buffer = np.ascontiguousarray(image), io.BytesIO()
    imsave(buffer, pixels, origin="upper", format="png", metadata=no_metadata)
    return base64.b64encode(buffer.getvalue()).decode()


def html(content: Content, standalone: bool) -> str:
    source = resources.files("keras_topk.report.draw").joinpath("page.html").read_text("utf-8")
    functions = {"as_png": _as_png, "as_svg": _as_svg, "number": number}
    texts = content._asdict() | {"title": printable(content.title or content.default_title)}
    return jinja2.Template(source, autoescape=True).render(functions | texts, standalone=standalone)


def _whole(content: Content, make: Callable[..., Figure]) -> Figure:
    """The sentences, over every panel that has something to say."""
    text = [content.title, *(" ".join(x.sentences) for x in content.sections), content.overview]
    return _grid([x for x in content.panels.values() if x.question is not None], text, make)


def in_pyplot(content: Content, names: Iterable[str] | None = None) -> Figure:
    from matplotlib import pyplot  # saving needs no window, so only this picks a display

    if names is None:
        return _whole(content, pyplot.figure)
    wanted = [names] if isinstance(names, str) else list(names)
    if not wanted or any(name not in content.panels for name in wanted):
        raise ValueError(f"This report's panels are {[*content.panels]}. Received: panels={wanted}")
    return _grid([content.panels[name] for name in wanted], [content.title], pyplot.figure)


def as_bytes(content: Content, file_format: str) -> bytes:
    return _encoded(_whole(content, Figure), file_format)
