"""A panel is one plot, with its title and a line that says how to read it."""

import enum
from collections.abc import Callable
from typing import NamedTuple

from matplotlib.axes import Axes

WIDTH = 4.2  # of every panel, in inches


class Place(enum.Enum):
    """How prominent a panel is by default. `plot(panels=[...])` can draw any of them.

    The page opens the first two panels of each section, and folds the others away.
    """

    FRONT = enum.auto()  # in the picture, and first in its section of the page
    SECOND = enum.auto()  # in the picture and on the page
    PAGE_ONLY = enum.auto()  # only on the page
    ON_REQUEST = enum.auto()  # nowhere


class Panel(NamedTuple):
    """A plot that is ready to be drawn into any axes."""

    question: str  # the section of the page that it belongs to
    title: str
    caption: str
    draw: Callable[[Axes], None]
    place: Place = Place.FRONT
    height: float = 3.4  # in inches, without the title and the caption


def height_for(lines: int) -> float:
    """Returns the height in inches of a panel that lists this many names."""
    return 0.9 + 0.36 * lines if lines < 7 else 1.5 + 0.27 * lines
