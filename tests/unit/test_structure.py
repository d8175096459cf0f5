"""What keeps the source readable, beyond the layers that import-linter holds."""

import ast
from collections import defaultdict

import pytest

from tests.support.cli import ROOT

SOURCES = {
    str(file.relative_to(ROOT)): ast.parse(file.read_text(encoding="utf-8"))
    for file in sorted(ROOT.glob("linx/**/*.py"))
}


def test_no_class_name_is_defined_twice():
    files = defaultdict(list)
    for file, module in SOURCES.items():
        for node in module.body:
            if isinstance(node, ast.ClassDef):
                files[node.name.lstrip("_")].append(file)
    assert {name: where for name, where in files.items() if len(where) > 1} == {}


@pytest.mark.parametrize("file", [file for file in SOURCES if file.endswith("__init__.py")])
def test_a_package_opens_with_an_overview(file):
    assert len(ast.get_docstring(SOURCES[file]).splitlines()) >= 3
