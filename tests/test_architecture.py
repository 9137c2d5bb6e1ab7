"""Imports point one way."""

import ast
from pathlib import Path

import reflectremove

PACKAGE = Path(reflectremove.__file__).parent
ORDER = ["cli", "demo", "training", "inference", "zoo", "models", "hub", "layers"]


def test_no_module_imports_from_above_itself():
    crossings = set()
    for path in PACKAGE.rglob("*.py"):
        parts = path.relative_to(PACKAGE).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.level == len(parts) and node.module:
                crossings.add((parts[0], node.module.split(".")[0]))

    def rank(name):
        return ORDER.index(name) if name in ORDER else len(ORDER)

    assert ("zoo", "models") in crossings
    assert [(a, b) for a, b in crossings if rank(a) > rank(b) and not a.startswith("__")] == []
    assert [b for a, b in crossings if a == "layers"] == []
