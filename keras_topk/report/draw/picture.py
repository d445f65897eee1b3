"""Lays out panels as one Matplotlib figure, or draws one of them into the user's axes."""

import io
import textwrap
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.gridspec import SubplotSpec
from matplotlib.transforms import ScaledTranslation, blended_transform_factory

from keras_topk.report.draw import style
from keras_topk.report.draw.content import Content
from keras_topk.report.draw.heading import MARGIN, Heading
from keras_topk.report.draw.panel import WIDTH, Panel, Place

_TITLE_HEIGHT = 0.7  # in inches, for a panel's title and caption
_MOST_STRETCH = 1.3  # of a short panel, to match the others in its row
_CAPTION_CHARACTERS = 60  # in one line
_DOTS_PER_INCH = 110


def _draw_with_title(panel: Panel, axes: Axes, left: float | None = None) -> None:
    """The title starts at `left`, a share of the figure's width, or else where the axes do."""
    panel.draw(axes)
    corner = axes.transAxes
    if left is not None:
        corner = blended_transform_factory(axes.figure.transSubfigure, axes.transAxes)
    x = left or 0
    caption = textwrap.wrap(panel.caption, _CAPTION_CHARACTERS)
    axes.annotate(
        "\n".join(caption),
        xy=(x, 1),
        xycoords=corner,
        xytext=(0, 5),
        textcoords="offset points",
        va="bottom",
        fontsize=8,
        alpha=0.7,
        in_layout=False,  # the title above it already makes room for it
    )
    title = axes.set_title(panel.title, x=x, y=1, ha="left", loc="center")
    inches_above = 0.14 * (1 + len(caption))
    title.set_transform(corner + ScaledTranslation(0, inches_above, axes.figure.dpi_scale_trans))


def _top_of(cell: SubplotSpec, share: float) -> SubplotSpec:
    """Returns part of a cell as a grid of its own, whose margins no other panel shares."""
    if share == 1:
        return cell.subgridspec(1, 1)[0]
    return cell.subgridspec(2, 1, height_ratios=[share, 1 - share])[0]


def _figure(
    panels: Sequence[Panel],
    columns: int,
    write_heading: Callable[[Heading], None] | None,
    new_figure: Callable[..., Figure],
) -> Figure:
    """Puts the panels in a grid, below the heading."""
    heights = [
        _TITLE_HEIGHT + max(panel.height for panel in panels[start : start + columns])
        for start in range(0, len(panels), columns)
    ]
    with matplotlib.rc_context(style.SETTINGS):
        figure = new_figure(figsize=(columns * WIDTH, sum(heights)))
        if write_heading:
            heading = Heading(figure)
            write_heading(heading)
            figure.set_figheight(sum(heights) + heading.height)
        share_for_panels = sum(heights) / figure.get_figheight()
        figure.set_layout_engine(
            "constrained", rect=(0, 0, 1, share_for_panels), w_pad=MARGIN, h_pad=MARGIN
        )
        cells = figure.add_gridspec(len(heights), columns, height_ratios=heights)
        for position, panel in enumerate(panels):
            row, column = divmod(position, columns)
            height = min(_MOST_STRETCH * (_TITLE_HEIGHT + panel.height), heights[row])
            axes = figure.add_subplot(_top_of(cells[row, column], height / heights[row]))
            left = (column * WIDTH + MARGIN) / figure.get_figwidth()
            _draw_with_title(panel, axes, left)
    return figure


def _columns_for(panels: Sequence[Panel]) -> int:
    return 2 if len(panels) == 4 else min(len(panels), 3)


def _whole_picture(content: Content, new_figure: Callable[..., Figure]) -> Figure:
    """Draws the main numbers and findings above the main panels, in the order of the page."""
    panels = [
        panel
        for section in content.sections
        for panel in section.open_panels + section.folded_panels
        if panel.place in (Place.FRONT, Place.SECOND)
    ]
    columns = max(_columns_for(panels), 2)  # the heading needs the width of two panels
    return _figure(panels, columns, lambda heading: heading.add_content(content), new_figure)


def _named_panels(content: Content, names: Iterable[str]) -> list[Panel]:
    wanted = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    unknown = [name for name in wanted if not isinstance(name, str) or name not in content.panels]
    if unknown or not wanted:
        raise ValueError(
            f"`panels` must name some of the panels that these results have: {[*content.panels]}. "
            f"A panel that would have nothing to show is left out. Received: panels={wanted}"
        )
    return [content.panels[str(name)] for name in wanted]


def in_pyplot(content: Content, names: Iterable[str] | None = None) -> Figure:
    """Draws the whole picture, or the panels called `names`, in a new figure of pyplot's."""
    from matplotlib import pyplot  # importing it picks a display, which saving does not need

    if names is None:
        return _whole_picture(content, pyplot.figure)
    panels = _named_panels(content, names)
    title = content.title
    write_title = (lambda heading: heading.add_title(title)) if title else None
    return _figure(panels, _columns_for(panels), write_title, pyplot.figure)


def in_axes(content: Content, names: Iterable[str] | None, axes: Any) -> Figure:
    """Draws one panel into the user's axes, and returns the figure that holds them."""
    if not isinstance(axes, Axes):
        raise ValueError(
            "`ax` must be one Matplotlib Axes, such as `axes[0]` after "
            f"`figure, axes = pyplot.subplots(1, 2)`. Received: ax={axes!r:.100}"
        )
    panels = [] if names is None else _named_panels(content, names)
    if len(panels) != 1:
        raise ValueError(
            f"`ax` has room for one panel, so `panels` must name exactly one of {[*content.panels]}"
            f". Received: panels={names!r:.100}"
        )
    with matplotlib.rc_context(style.TEXT_SETTINGS):
        _draw_with_title(panels[0], axes)
    # These were made before our settings applied, and may now hold a class name with a $ in it.
    for text in (axes.title, axes.xaxis.label, axes.yaxis.label):
        text.set(parse_math=False, usetex=False)
    figure: Any = axes.figure
    while not isinstance(figure, Figure):  # the axes may be in a subfigure
        figure = figure.figure
    return figure


def encoded(figure: Figure, file_format: str, metadata: dict[str, Any] | None = None) -> bytes:
    """Returns the content of a file of the figure, such as a "png"."""
    buffer = io.BytesIO()
    with matplotlib.rc_context(style.SETTINGS):
        figure.savefig(buffer, format=file_format, dpi=_DOTS_PER_INCH, metadata=metadata)
    return buffer.getvalue()


def as_bytes(content: Content, file_format: str) -> bytes:
    """Returns the whole picture as the content of a file. It opens no window."""
    return encoded(_whole_picture(content, Figure), file_format)
