"""Imports point one way: from a layer to those below it."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import pytest

import gpuseg

PACKAGE = Path(gpuseg.__file__).parent
# From the top down. Names that share a line may not import each other.
LAYERS = """
__main__
cli
runs
methods metrics
operations
core files
picture
addresses backends channels
kernels
"""
HEIGHTS = {name: height for height, line in enumerate(LAYERS.split("\n")[::-1]) for name in line.split()}
MODULES = sorted(path for path in PACKAGE.rglob("*.py") if path != PACKAGE / "__init__.py")


def imported(path):
    """The dotted names below `gpuseg` that a module imports, also inside functions and for typing."""
    package = ".".join(path.relative_to(PACKAGE.parent).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            names = [f"{base}.{alias.name}" for alias in node.names]
        else:
            continue
        yield from (name for name in names if name.partition(".")[0] == "gpuseg")


def layer_of(path):
    return path.relative_to(PACKAGE).parts[0].removesuffix(".py")


def test_every_part_of_the_package_has_a_layer():
    assert {layer_of(path) for path in MODULES} == HEIGHTS.keys()


@pytest.mark.parametrize("layer", HEIGHTS)
def test_a_layer_imports_only_from_below(layer):
    allowed = {name for name in HEIGHTS if HEIGHTS[name] < HEIGHTS[layer]} | {layer, "__version__"}
    wrong = [
        f"{path.relative_to(PACKAGE)} imports {name}"
        for path in MODULES
        if layer_of(path) == layer
        for name in imported(path)
        if name.partition(".")[2].partition(".")[0] not in allowed
    ]
    assert not wrong


def test_only_the_backends_reach_into_a_device():
    """Everything else goes through `Backend`, so that it works on both."""
    wrong = [
        f"{path.relative_to(PACKAGE)} imports {name}"
        for path in MODULES
        if layer_of(path) in ("kernels", "core", "methods")
        for name in imported(path)
        if name.startswith(("gpuseg.backends.cpu", "gpuseg.backends.cuda"))
    ]
    assert not wrong
