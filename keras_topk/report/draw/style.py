"""The Matplotlib settings, colours and markers that all panels share."""

import zlib
from typing import Any

import matplotlib

from keras_topk.report.compute.metric_table import REPORT_METRICS

Style = dict[str, Any]  # keyword arguments for Matplotlib

INK = "#1A1A1A"
DARK = "#555555"
GREY = "#999999"
LIGHT = "#CCCCCC"
FAINT = "#E9E9E9"
BARS = "#9DB7CC"  # for counts of rows
HIGHLIGHT = "#D55E00"

# These also apply in axes that the user provides.
TEXT_SETTINGS: dict[Any, Any] = {
    # Class names are drawn as they were typed, even with a $ in them.
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "legend.frameon": False,
    "legend.fontsize": 8,
}
# These apply in figures that we make.
SETTINGS: dict[Any, Any] = {
    # The panels' colours need a white ground, whatever style the user has set.
    **{key: value for key, value in matplotlib.rcParamsDefault.items() if key.endswith("color")},
    **TEXT_SETTINGS,
    "axes.edgecolor": GREY,
    "axes.labelcolor": DARK,
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelcolor": DARK,
    "ytick.labelcolor": DARK,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.use_mathtext": False,
    # Text stays text in SVG and PDF files, so that it can be searched and copied.
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
}

# Okabe and Ito's colours, which colour-blind readers can tell apart.
CLASS_COLOURS = "#D55E00", "#0072B2", "#009E73", "#CC79A7", "#E69F00"

# What the model is compared with is grey.
REFERENCE: Style = {"color": DARK, "marker": "o", "markersize": 4, "markerfacecolor": "white"}
CONSTANT: Style = {"color": DARK, "marker": "^", "markersize": 4.5, "markerfacecolor": "white"}
VOTERS: Style = {"color": DARK, "marker": "v", "markersize": 4.5}

# For metrics that have no style in the table of metrics: a colour and a marker.
_SPARE_STYLES = "#000000 *", "#AA4499 x", "#44AA99 +", "#997700 1", "#6699CC 2"


def style_of(key: str, spare: int | None = None) -> Style:
    """Returns the colour and marker of the metric called `key`.

    A metric without a style of its own gets the spare one numbered `spare`. By default that number
    comes from the name, so that the metric looks the same in every panel.
    """
    if key in REPORT_METRICS and REPORT_METRICS[key].style:
        colour_and_marker = REPORT_METRICS[key].style
    else:
        if spare is None:
            spare = zlib.crc32(ascii(key).encode())
        colour_and_marker = _SPARE_STYLES[spare % len(_SPARE_STYLES)]
    colour, marker = colour_and_marker.split()
    return {"color": colour, "marker": marker, "markersize": 5.5}
