"""The shape of the package."""

import ast
import graphlib
from pathlib import Path

import pytest

import rapidhmm

ROOT = Path(rapidhmm.__file__).parent


def import_graph(root):
    """The modules that each module imports, be it at the top, in a function or only for annotations."""
    paths = {path.relative_to(root).with_suffix("").parts: path for path in root.rglob("*.py")}
    names = {parts: parts[:-1] if parts[-1] == "__init__" else parts for parts in paths}
    graph = {name: set() for name in names.values()}
    for parts, path in paths.items():
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level:
                source = (*parts[: -node.level], *(node.module.split(".") if node.module else ()))
                for alias in node.names:
                    is_module = (*source, alias.name) in graph or alias.name == "_native"
                    graph[names[parts]].add((*source, alias.name) if is_module else source)
    return graph


def test_no_module_imports_itself_by_way_of_others():
    order = list(graphlib.TopologicalSorter(import_graph(ROOT)).static_order())
    assert order.index(("_table",)) < order.index(("_estimator",)) < order.index(("hmm", "_gaussian"))


def test_an_import_inside_a_function_would_count_as_part_of_a_circle(tmp_path):
    (tmp_path / "a.py").write_text("from .b import f")
    (tmp_path / "b.py").write_text("def f():\n    from . import a")
    with pytest.raises(graphlib.CycleError):
        graphlib.TopologicalSorter(import_graph(tmp_path)).prepare()
