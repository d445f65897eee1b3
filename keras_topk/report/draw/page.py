"""The report as HTML that loads nothing and runs no script."""

import base64
import io
from collections.abc import Sequence
from importlib import resources
from typing import Any

import jinja2
import numpy as np
from matplotlib.image import imsave

from keras_topk.report.draw import layout as _figure
from keras_topk.report.text import sentences as _words
from keras_topk.report.text import tables as _tables


def _as_png(image: np.ndarray) -> str:
    no_metadata: dict[str, Any] = {"Software": None}
    imsave(
        buffer := io.BytesIO(),
        np.ascontiguousarray(image),
        origin="upper",
        format="png",
        metadata=no_metadata,
    )
    return base64.b64encode(buffer.getvalue()).decode()


def render(data: dict[str, Any], examples: Sequence[Any], standalone: bool) -> str:
    source = resources.files("keras_topk.report.draw").joinpath("page.html").read_text("utf-8")
    return jinja2.Template(source, autoescape=True).render(
        standalone=standalone,
        sentences=_words.sentences(data),
        overview=_tables.overview(data),
        headline=_tables.headline(data),
        panels=_figure.as_svg_panels(data),
        details=_tables.details(data, examples),
        as_png=_as_png,
    )
