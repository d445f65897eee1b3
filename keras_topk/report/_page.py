"""The report as HTML that loads nothing and runs no script."""

from importlib import resources
from typing import Any

import jinja2

from keras_topk.report import _figure, _tables


def render(data: dict[str, Any], standalone: bool) -> str:
    source = resources.files("keras_topk.report").joinpath("page.html").read_text("utf-8")
    return jinja2.Template(source, autoescape=True).render(
        standalone=standalone,
        overview=_tables.overview(data),
        headline=_tables.headline(data),
        panels=_figure.as_svg_panels(data),
        details=_tables.details(data),
    )
