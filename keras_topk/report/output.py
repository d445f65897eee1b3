"""What a report and a comparison have in common: printing, saving, and pandas."""

import importlib
import json
import os
import shutil
import uuid
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from keras_topk.report.compute.entries import TEXT_COLUMNS

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame


def from_extra(module: str) -> ModuleType:
    """Imports a module that needs the `report` extra."""
    try:
        return importlib.import_module(module, __package__)
    except ModuleNotFoundError as error:
        error.add_note("Install keras-topk[report] (in a clone: pip install '.[report]').")
        raise


def checked_title(title: Any) -> str | None:
    if not (title is None or isinstance(title, str)):
        raise ValueError(f"`title` must be a string. Received: title={title!r:.100}")
    return title


class Output:
    """A subclass gives its data, its lines for pandas, and its content for a page or a figure."""

    _suffixes: tuple[str, ...] = (".html", ".png", ".svg", ".pdf", ".json")
    _data: dict[str, Any]
    _lines: Callable[[], Sequence[dict[str, Any]]]
    _content: Callable[[], Any]

    def to_dict(self) -> dict[str, Any]:
        """Every figure as strict JSON data. Gaps are `None`."""
        return json.loads(json.dumps(self._data))

    def to_frame(self) -> "DataFrame":
        """A pandas DataFrame with a line for each model, metric and group."""
        frame = from_extra("pandas").DataFrame(self._lines())
        return frame.astype(dict.fromkeys(frame.columns.difference([*TEXT_COLUMNS, "runs"]), float))

    def plot(self, panels: Iterable[str] | None = None) -> "Figure":
        """The panels in one Matplotlib figure, which `pyplot.show()` displays.

        Args:
            panels: Names of panels, such as `["metrics", "reliability"]`. By default, all that
                have something to say. An unknown name raises, listing those that there are.
        """
        return from_extra(".draw.layout").in_pyplot(self._content(), panels)

    def _as_bytes(self, suffix: str) -> bytes:
        if suffix == ".json":
            return json.dumps(self._data, indent=1, allow_nan=False).encode()
        if suffix == ".html":
            return from_extra(".draw.layout").html(self._content(), standalone=True).encode()
        return from_extra(".draw.layout").as_bytes(self._content(), suffix[1:])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes .html, .png, .svg, .pdf, .json or a comparison's .tex, whole or not at all."""
        suffix = Path(path).suffix.lower()
        if suffix not in self._suffixes:
            raise ValueError(f"`path` must end in one of {self._suffixes}. Received: {path!r}")
        content, target = self._as_bytes(suffix), Path(path).resolve()
        if not target.parent.is_dir():
            raise FileNotFoundError(f"There is no folder {target.parent} to save the report in.")
        partial = target.with_name(f".{uuid.uuid4().hex}.partial")
        try:
            partial.write_bytes(content)
            if target.exists():
                shutil.copymode(target, partial)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)

    def _repr_html_(self) -> str | None:
        try:
            return from_extra(".draw.layout").html(self._content(), standalone=False)
        except ModuleNotFoundError:
            return None  # the notebook then shows the text
