"""The report as HTML that loads nothing and runs no script."""

import base64
import io
from collections.abc import Sequence
from importlib import resources
from typing import Any, NamedTuple

import jinja2
import numpy as np
from matplotlib.image import imsave

from keras_topk.report.draw.layout import as_svg
from keras_topk.report.draw.marks import Panel
from keras_topk.report.draw.panels import panels
from keras_topk.report.text import choice, sentences, tables
from keras_topk.report.text.formats import Data, number, printable

_PICTURES_UNFOLDED = 2


class Section(NamedTuple):
    question: str
    sentences: Sequence[str]
    pictures: Sequence[Panel]
    folded_pictures: Sequence[Panel] = ()
    folded_tables: Sequence[tables.Table] = ()
    tiles: Sequence[choice.Result] = ()  # figures in large type, with their definitions


def _as_png(image: np.ndarray) -> str:
    no_metadata: dict[str, Any] = {"Software": None}
    pixels, buffer = np.ascontiguousarray(image), io.BytesIO()
    imsave(buffer, pixels, origin="upper", format="png", metadata=no_metadata)
    return base64.b64encode(buffer.getvalue()).decode()


def html(data: Data, title: str, overview: str, sections: list[Section], standalone: bool) -> str:
    source = resources.files("keras_topk.report.draw").joinpath("page.html").read_text("utf-8")
    functions = {"as_png": _as_png, "as_svg": as_svg, "number": number}
    texts = {"title": printable(title), "overview": overview, "method": data["interval_method"]}
    template = jinja2.Template(source, autoescape=True)
    return template.render(functions | texts, sections=sections, standalone=standalone)


def render(data: Data, examples: tables.Examples, title: str | None, standalone: bool) -> str:
    all_panels, all_tables, sections = panels(data), tables.by_question(data, examples), []
    for question, answer in sentences.answers(data).items():
        found = [panel for panel in all_panels if panel.question == question]
        shown = [panel for panel in found if not panel.is_minor][:_PICTURES_UNFOLDED]
        folded = [panel for panel in found if panel not in shown]
        tiles = choice.main_results(data) if question == sentences.GOOD else []
        section = Section(question, answer, shown, folded, all_tables.get(question, []), tiles)
        sections += [section] if answer or found else []
    return html(data, title or "Classifier report", sentences.overview(data), sections, standalone)
