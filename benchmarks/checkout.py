"""Imports a second copy of keras_topk, so that two versions can take turns in one process."""

import importlib
import sys
from pathlib import Path


def _unload():
    names = [name for name in sys.modules if name.partition(".")[0] == "keras_topk"]
    return {name: sys.modules.pop(name) for name in names}


def import_from(folder):
    """Returns the `keras_topk` of the checkout in `folder`. The one in use stays as it is."""
    folder = Path(folder).resolve()
    if not (folder / "keras_topk" / "__init__.py").exists():
        raise ValueError(f"{folder} has no keras_topk package. Pass the root of a checkout.")
    ours = _unload()
    sys.path.insert(0, str(folder))
    try:
        return importlib.import_module("keras_topk")
    finally:
        sys.path.remove(str(folder))
        _unload()
        sys.modules.update(ours)
