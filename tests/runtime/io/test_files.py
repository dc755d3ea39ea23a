import errno

import pytest

from treewright import TreewrightError
from treewright.runtime.io.files import reject_path_conflicts, write_file, write_text


@pytest.mark.parametrize(
    ("failure", "expected_error"),
    [
        (OSError(errno.ENOSPC, "disk full"), TreewrightError),
        (KeyboardInterrupt(), KeyboardInterrupt),
    ],
)
def test_a_failed_write_preserves_the_old_file(tmp_path, failure, expected_error):
    path = tmp_path / "kept.txt"
    path.write_text("old")

    def write_partially(stream):
        stream.write(b"ne")
        raise failure

    with pytest.raises(expected_error):
        write_file(path, write_partially)
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [
        ("kept.txt", "old")
    ]


def test_permissions_and_links_survive(tmp_path):
    private, link = tmp_path / "private.txt", tmp_path / "link.txt"
    private.touch(0o600)
    link.symlink_to(private)
    write_text(link, "new")
    assert (link.is_symlink(), private.read_text()) == (True, "new")
    assert private.stat().st_mode & 0o777 == 0o600


def test_conflicting_outputs_are_rejected(tmp_path):
    with pytest.raises(TreewrightError, match="is an input"):
        reject_path_conflicts([tmp_path / "a"], [None, tmp_path / "b/../a"])
    with pytest.raises(TreewrightError, match="already an output"):
        reject_path_conflicts([], [tmp_path / "a", tmp_path / "a"])


def test_an_alias_of_an_input_conflicts(tmp_path):
    (tmp_path / "a").touch()
    (tmp_path / "b").hardlink_to(tmp_path / "a")
    with pytest.raises(TreewrightError, match="is an input"):
        reject_path_conflicts([tmp_path / "a"], [tmp_path / "b"])


def test_an_invalid_path_raises_treewright_error(tmp_path):
    with pytest.raises(TreewrightError, match="cannot write"):
        write_text(tmp_path / ("a" * 300), "")
