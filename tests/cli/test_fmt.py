"""`treewright fmt`, and its pre-commit hook."""

import re
from pathlib import Path

import yaml

UNFORMATTED = "table t:\n  |a|total|\n  |<10|1|\n"
FORMATTED = "table t:\n    | a    | total |\n    | < 10 | 1     |\n"


def test_a_directory_is_formatted_once(cli, write_spec, tmp_path):
    spec, hidden = write_spec(UNFORMATTED), write_spec(UNFORMATTED, ".hidden.tw")
    spec.chmod(0o640)
    result = cli("fmt", tmp_path, spec)
    assert (result.status, result.out) == (0, f"formatted {spec}\n")
    assert (spec.read_text(), hidden.read_text()) == (FORMATTED, UNFORMATTED)
    assert spec.stat().st_mode & 0o777 == 0o640
    inode = spec.stat().st_ino
    assert vars(cli("fmt", spec)) == {"status": 0, "out": "", "err": ""}
    assert spec.stat().st_ino == inode


def test_check_shows_a_diff_and_writes_nothing(cli, write_spec):
    spec = write_spec(UNFORMATTED)
    result = cli("fmt", "--check", spec)
    assert result.status == 1
    assert "-  |<10|1|\n" in result.out and "+    | < 10 | 1     |\n" in result.out
    assert f"run: treewright fmt {spec}" in result.err
    assert spec.read_text() == UNFORMATTED
    assert cli("fmt", "--check", write_spec(FORMATTED)).status == 0


def test_invalid_specs_are_left_alone_and_stop_no_other(cli, tmp_path):
    invalid = {"a.tw": b"table t:\n  | =< 1 |\n", "b.tw": b"table  t:  # caf\xe9\n"}
    for name, content in {**invalid, "c.tw": UNFORMATTED.encode()}.items():
        (tmp_path / name).write_bytes(content)
    result = cli("fmt", tmp_path / "missing.tw", tmp_path)
    assert result.status == 1
    assert "missing.tw: cannot read" in result.err
    assert "a.tw:2:5: error: `=<` is not a comparison" in result.err
    assert "b.tw:1:17: error: this byte is not UTF-8" in result.err
    assert {name: (tmp_path / name).read_bytes() for name in invalid} == invalid
    assert (tmp_path / "c.tw").read_text() == FORMATTED


def test_a_windows_file_keeps_its_encoding(cli, tmp_path):
    spec = tmp_path / "spec.tw"
    spec.write_text(UNFORMATTED, "utf-8-sig", newline="\r\n")
    assert cli("fmt", spec).status == 0
    assert spec.read_bytes() == FORMATTED.replace("\n", "\r\n").encode("utf-8-sig")


def test_the_hook_formats_the_specs_that_it_is_given(cli, write_spec):
    hooks = Path(__file__).parents[2] / ".pre-commit-hooks.yaml"
    _, hook = yaml.safe_load(hooks.read_text())
    spec = write_spec(UNFORMATTED)
    assert re.search(hook["files"], spec.name)
    assert not re.search(hook["files"], "model.twm")
    assert cli(*hook["entry"].split()[1:], spec).status == 0
    assert spec.read_text() == FORMATTED
