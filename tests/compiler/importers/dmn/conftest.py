import importlib
import sys

import pytest

from tests.compiler.importers.dmn.dmn_text import write_model
from treewright.compiler.importers.importing import import_file


@pytest.fixture
def import_spec(cli, monkeypatch):
    """Compile the specs beside a spec's path, and import its module from there."""
    modules = []

    def compile_and_import(spec):
        for path in spec.parent.glob("*.tw"):
            if not path.with_suffix(".py").exists():
                result = cli("compile", path)
                assert result.status == 0, result.err
                modules.append(path.stem)
        monkeypatch.syspath_prepend(spec.parent)
        return importlib.import_module(spec.stem)

    yield compile_and_import
    for name in modules:
        sys.modules.pop(name, None)


@pytest.fixture
def import_model(tmp_path):
    """Import a model of some elements, and return the text of its spec."""

    def import_elements(*elements, **options):
        path = write_model(tmp_path / "model.dmn", *elements)
        return import_file(path, **options).text

    return import_elements
