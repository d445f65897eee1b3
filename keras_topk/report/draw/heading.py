"""The top of the picture: the title, a few numbers in large type, and the main findings."""

import textwrap
from typing import cast

from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch
from matplotlib.transforms import Affine2D, Affine2DBase, ScaledTranslation

from keras_topk.report.draw import style
from keras_topk.report.draw.content import Content
from keras_topk.report.text.formats import clipped, printable
from keras_topk.report.text.headlines import Tile

# All lengths are in inches.
MARGIN = 0.15
_TILE_HEIGHT = 1.1
_TILE_GAP = 0.12
_CHARACTER_WIDTH = 0.0078  # on average, for each point of the font's size
_LINE_HEIGHT = 0.0205  # for each point of the font's size

_TILE_COLOUR = "#F2F5F9"
_GAIN_COLOURS = {1: "#00704A", -1: "#B03A00", 0: style.DARK}


class Heading:
    """Writes down the figure from its top left corner. `height` is the room it has used."""

    def __init__(self, figure: Figure) -> None:
        self._figure = figure
        self._width = figure.get_figwidth() - 2 * MARGIN
        # Inches right of and below the corner, which stay in place when the figure grows taller.
        corner = ScaledTranslation(0, 1, cast(Affine2DBase, figure.transFigure))
        self._inches = Affine2D().scale(1, -1) + figure.dpi_scale_trans + corner
        self.height = MARGIN

    def add_content(self, content: Content) -> None:
        self.add_title(content.title or content.default_title)
        self._add_paragraph(content.overview, 10, style.DARK)
        if content.tiles:
            self._add_tiles(content.tiles)
        self.height += 0.05
        for finding in content.summary:
            self._add_paragraph(finding, 12, style.INK)
        if content.warnings:
            self._add_paragraph(" ".join(content.warnings), 10, style.DARK)

    def add_title(self, title: str) -> None:
        size = 16
        lines = self._wrapped(title, 1.15 * size)  # bold letters are wider
        text = self._figure.suptitle(
            "\n".join(lines), x=MARGIN, y=self.height, ha="left", size=size, weight="bold"
        )
        text.set_transform(self._inches)
        self.height += len(lines) * size * _LINE_HEIGHT

    def _wrapped(self, text: str, size: float) -> list[str]:
        characters = int(self._width / (size * _CHARACTER_WIDTH))
        return textwrap.wrap(printable(text), characters, break_on_hyphens=False)

    def _write(
        self, x: float, y: float, text: str, size: float, colour: str, weight: str = "normal"
    ) -> None:
        self._figure.text(
            x, y, text, transform=self._inches, va="top", size=size, color=colour, weight=weight
        )

    def _add_paragraph(self, text: str, size: float, colour: str) -> None:
        for line in self._wrapped(text, size):
            self._write(MARGIN, self.height, line, size, colour)
            self.height += size * _LINE_HEIGHT

    def _add_tiles(self, tiles: list[Tile]) -> None:
        top = self.height + 0.08
        width = (self._width - _TILE_GAP * (len(tiles) - 1)) / len(tiles)
        # The text shrinks where four tiles share the width of two panels.
        size = min(10.0, 3.9 * width)
        characters = int((width - 0.25) / (size * _CHARACTER_WIDTH))
        for position, tile in enumerate(tiles):
            left = MARGIN + position * (width + _TILE_GAP)
            box = FancyBboxPatch(
                (left, top),
                width,
                _TILE_HEIGHT,
                boxstyle="round,pad=0,rounding_size=0.08",
                transform=self._inches,
                facecolor=_TILE_COLOUR,
                linewidth=0,
            )
            self._figure.add_artist(box)
            x = left + 0.15
            self._write(x, top + 0.13, clipped(tile.title, characters), size, style.INK)
            self._write(x, top + 0.38, tile.value, 2.6 * size, style.INK, "bold")
            self._write(x, top + 0.84, tile.detail, 0.9 * size, _GAIN_COLOURS[tile.gain])
        self.height = top + _TILE_HEIGHT + 0.12
