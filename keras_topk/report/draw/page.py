"""Fills in `page.html`, to make one web page that loads nothing and runs no script."""

import base64
import io
import warnings
from importlib import resources
from typing import Any

import jinja2
import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.image import imsave

from keras_topk.report.draw import picture, style
from keras_topk.report.draw.content import Content
from keras_topk.report.draw.panel import WIDTH, Panel
from keras_topk.report.text.formats import printable


def _as_svg(panel: Panel) -> str:
    """Returns an `<svg>` element. The page writes the title and the caption as ordinary text."""
    with matplotlib.rc_context(style.SETTINGS):
        figure = Figure(figsize=(WIDTH, panel.height), layout="constrained")
        panel.draw(figure.add_subplot())
    no_metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
    with warnings.catch_warnings():
        # Matplotlib warns of letters that its font lacks, but the browser uses its own fonts.
        warnings.filterwarnings("ignore", "Glyph")
        svg = picture.encoded(figure, "svg", no_metadata).decode()
    return svg[svg.index("<svg") :]


def _as_base64_png(image: np.ndarray) -> str:
    no_metadata: dict[str, Any] = {"Software": None}
    buffer = io.BytesIO()
    imsave(buffer, np.ascontiguousarray(image), origin="upper", format="png", metadata=no_metadata)
    return base64.b64encode(buffer.getvalue()).decode()


def html(content: Content, standalone: bool) -> str:
    """Returns a whole document if `standalone`, and otherwise a fragment for a notebook."""
    source = resources.files("keras_topk.report.draw").joinpath("page.html").read_text("utf-8")
    return jinja2.Template(source, autoescape=True).render(
        content=content,
        title=printable(content.title or content.default_title),
        standalone=standalone,
        as_svg=_as_svg,
        as_base64_png=_as_base64_png,
    )
