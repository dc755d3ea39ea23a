import sys

import pytest

from treewright.runtime.jit import source_digests

FILES = {
    "app/__init__.py": "",
    "app/inner/main.py": "",
    "app/inner/near.py": "from .. import limits",
    "app/limits.py": "import settings",
    "shelf/deep/values.py": "from app.limits import *",
    "settings.py": "LIMIT = 1",
    "unrelated.py": "",
}


@pytest.mark.parametrize(
    "statement",
    [
        "import settings",
        "\ufeffimport os, settings as s  # import unrelated",
        "import os; from settings import LIMIT",
        "try:\r\n    import absent, \\\r\n settings\r\nexcept ImportError: pass",
        "import shelf.deep.values",
        "from shelf.deep import (\n  other,  # (unused)\n  values as unrelated,\n)",
        "from . import near",
        "from .near import limits",
        "from ..limits import settings",
    ],
)
def test_every_form_of_import_is_followed(tmp_path, monkeypatch, statement):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)

    def write_and_digest(name, text):
        (tmp_path / name).write_text(text)
        source_digests.compute_source_digest.cache_clear()
        source_digests._hash_file.cache_clear()
        main = str(tmp_path / "app/inner/main.py")
        return source_digests.compute_source_digest(main, statement.encode())

    original_digest = write_and_digest("settings.py", "LIMIT = 1")
    assert write_and_digest("unrelated.py", "LIMIT = 2") == original_digest
    assert write_and_digest("settings.py", "LIMIT = 2") != original_digest
    assert "settings" not in sys.modules
