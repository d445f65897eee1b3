"""What a report and a comparison have in common: their data, their pictures, and saving them."""

import importlib
import json
import os
import shutil
import uuid
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from keras_topk.report.compute.table import TEXT_COLUMNS
from keras_topk.report.text.formats import listed

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from pandas import DataFrame


def from_extra(module: str) -> ModuleType:
    """Imports a module that needs the `report` extra, and says how to install it if it is not."""
    try:
        return importlib.import_module(module, __package__)
    except ModuleNotFoundError as error:
        error.add_note("Install keras-topk[report] (in a clone: pip install '.[report]').")
        raise


def checked_title(title: Any) -> str | None:
    if not (title is None or isinstance(title, str)):
        raise ValueError(f"`title` must be a string. Received: title={title!r:.100}")
    return title


def _write_whole(target: Path, content: bytes) -> None:
    """Writes beside the target and then renames, so that a failure leaves the old file intact."""
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        partial.write_bytes(content)
        if target.exists():
            shutil.copymode(target, partial)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


class Output:
    """The methods that `Report` and `Comparison` share.

    A subclass provides `_data` for `to_dict`, `_lines` for `to_frame`, and `_content` for the
    page and the picture.
    """

    _suffixes: tuple[str, ...] = (".html", ".png", ".svg", ".pdf", ".json")
    _data: dict[str, Any]
    _lines: Callable[[], Sequence[dict[str, Any]]]
    _content: Callable[[], Any]

    def to_dict(self) -> dict[str, Any]:
        """Returns all the results as plain data, to read in a program or to store as JSON.

        A report has an entry for each metric, under the metric's name, with its `value` and its
        95% `interval`. A comparison has a list called `results`, with the lines of `to_frame()`.

        Returns:
            A new dict of dicts, lists, strings and numbers. A value that is missing or infinite
            is `None`.

        Example:
            >>> y_true = [0, 1, 1, 1]
            >>> y_pred = [[0.2, 0.8]] * 4
            >>> report = keras_topk.Report.from_predictions(y_true, y_pred)
            >>> accuracy = report.to_dict()["top_1_accuracy"]
            >>> accuracy["value"]
            0.75
            >>> [round(end, 2) for end in accuracy["interval"]]
            [0.3, 0.95]
        """
        return json.loads(json.dumps(self._data))

    def to_frame(self) -> "DataFrame":
        """Returns the results as a table, to filter, join or write to a CSV file.

        This needs pandas, which comes with `keras-topk[report]`.

        Returns:
            A pandas DataFrame with a line for each `model`, `metric`, `grouping` and `group`. The
            last two are missing on a line that covers all the rows. `value` holds the result, and
            `low` and `high` the ends of its 95% interval. `difference` and `p_value` compare a
            model with the reference, if there is one.

        Example:
            >>> y_true = [0, 1, 1, 1]
            >>> y_pred = [[0.2, 0.8]] * 4
            >>> table = keras_topk.Report.from_predictions(y_true, y_pred).to_frame()
            >>> by_class = table.query("metric == 'top_1_accuracy' and grouping == 'class'")
            >>> print(by_class[["group", "value", "rows"]].to_string(index=False))
            group  value  rows
                0    0.0   1.0
                1    1.0   3.0
        """
        frame = from_extra("pandas").DataFrame(self._lines())
        numeric_columns = frame.columns.difference([*TEXT_COLUMNS, "runs"])
        return frame.astype(dict.fromkeys(numeric_columns, float))

    def plot(self, panels: Iterable[str] | None = None, ax: "Axes | None" = None) -> "Figure":
        """Draws the results with Matplotlib, which comes with `keras-topk[report]`.

        By default, the figure opens with the main numbers and the verdict, and has the main
        panels below them. Call `matplotlib.pyplot.show()` to display it.

        Args:
            panels: The names of the panels to draw instead, in order. A report's panels include
                `"metrics"`, `"by_class"`, `"confusion_matrix"`, `"reliability"` and `"coverage"`.
                A comparison has one for each metric, under the metric's name. An unknown name
                raises a `ValueError` that lists the names that these results have.
            ax: Matplotlib axes to draw into, so that a panel can be part of your own figure.
                `panels` must then name exactly one panel.

        Returns:
            The Matplotlib figure. With `ax`, that is the figure which `ax` belongs to.

        Example:
            >>> from matplotlib import pyplot
            >>> y_true = [0, 1, 1, 1]
            >>> y_pred = [[0.6, 0.4], [0.7, 0.3], [0.2, 0.8], [0.1, 0.9]]
            >>> report = keras_topk.Report.from_predictions(y_true, y_pred)
            >>> figure = report.plot(panels=["metrics", "confusion_matrix"])
            >>> [axes.get_title() for axes in figure.axes]
            ['Metrics and baselines', 'Confusion matrix']
            >>> pyplot.close(figure)

            To draw one panel beside a plot of your own:

            >>> figure, (left, right) = pyplot.subplots(1, 2, layout="constrained")
            >>> report.plot(panels=["reliability"], ax=left) is figure
            True
            >>> pyplot.close(figure)
        """
        picture = from_extra(".draw.picture")
        if ax is None:
            return picture.in_pyplot(self._content(), panels)
        return picture.in_axes(self._content(), panels, ax)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the results to a file, in the format that its suffix names.

        An existing file is replaced only once the new one is complete. Pages and pictures need
        `keras-topk[report]`.

        Args:
            path: The file to write, in a folder that exists. `.html` gives a web page with all
                the sentences, tables and panels, in one file that loads nothing else. `.png`,
                `.svg` and `.pdf` give the picture that `plot()` draws. `.json` gives the data of
                `to_dict()`. For a comparison, `.tex` gives a LaTeX table.

        Example:
            >>> import pathlib, tempfile
            >>> report = keras_topk.Report.from_predictions([0, 1, 1, 1], [[0.2, 0.8]] * 4)
            >>> with tempfile.TemporaryDirectory() as folder:
            ...     path = pathlib.Path(folder, "report.html")
            ...     report.save(path)
            ...     print(path.read_text("utf-8").splitlines()[0])
            <!doctype html>
        """
        suffix = Path(path).suffix.lower()
        if suffix not in self._suffixes:
            raise ValueError(
                f"`path` must end in {listed(self._suffixes, 'or')}, which chooses the format. "
                f"Received: path={path!r}"
            )
        target = Path(path).resolve()
        if not target.parent.is_dir():
            raise FileNotFoundError(
                f"There is no folder {target.parent} to save {target.name} in. Create it first."
            )
        _write_whole(target, self._as_bytes(suffix))

    def _as_bytes(self, suffix: str) -> bytes:
        if suffix == ".json":
            return json.dumps(self._data, indent=1, allow_nan=False).encode()
        if suffix == ".html":
            return from_extra(".draw.page").html(self._content(), standalone=True).encode()
        return from_extra(".draw.picture").as_bytes(self._content(), suffix.removeprefix("."))

    def _repr_html_(self) -> str | None:
        """A notebook calls this to show the page, and shows the text if it returns `None`."""
        try:
            return from_extra(".draw.page").html(self._content(), standalone=False)
        except ModuleNotFoundError:
            return None
