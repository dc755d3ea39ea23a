import numpy as np
import pytest

import treewright


@pytest.fixture(autouse=True)
def discs(tmp_path, monkeypatch):
    """Save three touching discs, of which the last is cut by the image's edge."""
    monkeypatch.chdir(tmp_path)
    y, x = np.indices((30, 50))
    squares = [
        (y - cy) ** 2 + (x - cx) ** 2 for cy, cx in [(15, 11), (13, 27), (15, 43)]
    ]
    mask = np.min(squares, axis=0) <= 81
    np.save("discs.npy", mask)
    return mask


def test_split_gives_the_labels_of_split_objects(cli, discs):
    result = cli("label", "discs.npy", "--split", "-o", "out.npy", "--stats", "-")
    expected, count = treewright.split_objects(discs)
    assert count == 3 and "3 components" in result.err
    assert (np.load("out.npy") == expected).all()
    areas = [int(line.split(",")[1]) for line in result.out.splitlines()[1:]]
    assert areas == np.bincount(expected.ravel())[1:].tolist()


@pytest.mark.parametrize(
    ("options", "summary"),
    [
        ("--clear-border", "2 components"),
        ("--spacing 0.01um", "3 components"),
        ("--min-distance 30", "1 component,"),
    ],
)
def test_split_with_other_options(cli, options, summary):
    assert summary in cli("label", "discs.npy", "--split", *options.split()).out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("discs.npy --split --by-value", "--split takes no"),
        ("discs.npy --split --wrap", "--split takes no"),
        ("discs.npy --min-distance 3", "needs --split"),
        ("discs.zarr --split", "--split needs an image that fits in memory"),
    ],
)
def test_invalid_options(cli, arguments, message):
    result = cli("label", *arguments.split())
    assert result.status == 2 and message in result.err
