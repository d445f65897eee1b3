"""The report as HTML that loads nothing and runs no script."""

import base64
import io
from importlib import resources
from typing import Any

import jinja2
import numpy as np
from matplotlib.image import imsave

from keras_topk.report.draw.content import Content
from keras_topk.report.draw.layout import as_svg
from keras_topk.report.text.formats import number, printable


def _as_png(image: np.ndarray) -> str:
    no_metadata: dict[str, Any] = {"Software": None}
    pixels, buffer = np.ascontiguousarray(image), io.BytesIO()
    imsave(buffer, pixels, origin="upper", format="png", metadata=no_metadata)
    return base64.b64encode(buffer.getvalue()).decode()


def html(content: Content, standalone: bool) -> str:
    source = resources.files("keras_topk.report.draw").joinpath("page.html").read_text("utf-8")
    functions = {"as_png": _as_png, "as_svg": as_svg, "number": number}
    texts = content._asdict() | {"title": printable(content.title or content.default_title)}
    return jinja2.Template(source, autoescape=True).render(functions | texts, standalone=standalone)
