"""Each layer of the package imports only the layers below it."""

import ast

import pytest
from helpers import ROOT

pytestmark = pytest.mark.any_backend

# From the bottom up. Modules on one line may not import each other.
LAYERS = [
    ["_options", "_backend"],
    ["_batch"],
    ["_scoring", "_adapters"],
    ["_metric"],
    ["metrics", "breakdowns", "functional", "binary", "columns", "evaluation", "votes"],
    ["report.read"],
    ["report.compute"],
    ["report.text"],
    ["report.draw"],
    ["report"],
]
HEIGHT = {layer: height for height, layers in enumerate(LAYERS) for layer in layers}
FILES = sorted(set((ROOT / "keras_topk").rglob("*.py")) - {ROOT / "keras_topk" / "__init__.py"})


def layer_of(module):
    """The longest name in `LAYERS` that the module's name starts with."""
    return max((x for x in HEIGHT if f"{module}.".startswith(f"keras_topk.{x}.")), key=len)


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_point_downwards():
    upwards = []
    for path in FILES:
        own = layer_of(".".join(path.relative_to(ROOT).with_suffix("").parts))
        for module in imported_by(path):
            layer = layer_of(module) if module.startswith("keras_topk.") else own
            if layer != own and HEIGHT[layer] >= HEIGHT[own]:
                upwards.append(f"{path.relative_to(ROOT)} imports {module}")
    assert not upwards


def test_only_the_backend_layer_imports_a_backend():
    backends = {"tensorflow", "jax", "torch"}
    importers = {
        path.relative_to(ROOT).parts[1]
        for path in FILES
        if any(module.split(".")[0] in backends for module in imported_by(path))
    }
    assert importers == {"_backend"}
