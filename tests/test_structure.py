"""Rules for the shape of the source."""

import ast
from collections import defaultdict
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import grimp
import pytest

import millpond

SOURCE = Path(millpond.__file__).parent


def test_no_modules_import_each_other_in_a_circle():
    """Imports inside functions and under TYPE_CHECKING count too."""
    graph = grimp.build_graph("millpond", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) - {module} for module in sorted(graph.modules)}
    assert "millpond.project.checks" in imports["millpond.project.project"]  # An import inside a function is seen.
    try:
        TopologicalSorter(imports).prepare()
    except CycleError as error:
        pytest.fail(" imports ".join(reversed(error.args[1])), pytrace=False)


def test_no_two_public_classes_share_a_name():
    files = defaultdict(list)
    for file in sorted(SOURCE.rglob("*.py")):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                files[node.name].append(file.relative_to(SOURCE).as_posix())
    assert files["Project"] == ["project/project.py"]
    assert {name: places for name, places in files.items() if len(places) > 1} == {}
