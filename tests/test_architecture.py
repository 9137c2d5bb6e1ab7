"""Imports point down the layout."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import reflectremove

PACKAGE = Path(reflectremove.__file__).parent
ORDER = [
    "cli",
    "training",
    "evaluation",
    "losses",
    "data",
    "inference",
    "zoo",
    "models",
    "hub",
    "layers",
    "pictures",
    "_utils",
    "errors",
]


def test_no_module_imports_from_above_itself():
    crossings = set()
    for path in PACKAGE.glob("*/**/*.py"):
        parts = path.relative_to(PACKAGE.parent).parts
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.level:
                name = resolve_name("." * node.level + (node.module or ""), ".".join(parts[:-1]))
                crossings.add((parts[1], name.split(".")[1]))
    assert ("zoo", "models") in crossings
    assert [(a, b) for a, b in crossings if ORDER.index(a) > ORDER.index(b)] == []
    assert {b for a, b in crossings if a == "layers"} == {"layers"}
