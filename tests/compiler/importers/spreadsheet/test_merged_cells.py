"""Empty cells in CSV, which may be wildcards or the remains of merged cells."""

import pytest

from tests.helpers import load_spec_module
from treewright.compiler.importers.importing import import_file
from treewright.runtime.errors import TreewrightError

HEADER = "Tier,Basket,Fee\n"
MERGED = HEADER + "gold,< 10,1\n,>= 10,2\nsilver,< 10,3\n,>= 10,4\n"


@pytest.fixture
def write_csv(tmp_path):
    def write(text):
        (path := tmp_path / "fees.csv").write_text(text)
        return path

    return write


@pytest.mark.parametrize("link", [False, True])
@pytest.mark.parametrize("policy", ["first", "unique", "priority", "collect sum"])
def test_import_stops_at_a_merged_group(write_csv, policy, link):
    with pytest.raises(TreewrightError, match=r"line 3.*merged with `gold`.*write `-`"):
        import_file(write_csv(MERGED), policy=policy, link=link)


def test_import_stops_at_a_merged_last_column(write_csv):
    text = "Basket,Tier,Fee\n< 10,gold,1\n>= 10,,2\n< 10,silver,3\n>= 10,,4\n"
    with pytest.raises(TreewrightError, match="merged with `gold`"):
        import_file(write_csv(text), policy="first")


@pytest.mark.parametrize(
    ("rows", "expected_fee"),
    [
        ("gold,< 10,1\ngold,>= 10,2\nsilver,< 10,3\nsilver,>= 10,4\n", 4),
        ("gold,< 10,1\n-,>= 10,2\n-,< 10,3\n", 2),
        ("gold,< 10,1\n,>= 10,2\nsilver,< 10,3\n,>= 10,2\n,,2\n", 2),  # same results
        ("gold,> 5,1\n,> 15,2\n,,0\n", 2),  # if merged, rule 2 would be unreachable
        ("gold,> 5,1\nsilver,,2\n,,0\n", 2),  # not laid out as a group
    ],
)
def test_unambiguous_sheets_are_imported(write_csv, rows, expected_fee):
    result = import_file(write_csv(HEADER + rows), policy="first")
    assert load_spec_module(result.text).fees("silver", 20) == expected_fee


def test_a_rows_setting_still_reads_wildcards(write_csv, caplog):
    directory = write_csv(MERGED).parent
    spec = (
        "table fees:\n    policy first\n    input tier: one of gold, silver\n"
        '    input basket: decimal\n    output fee: int\n    rows "fees.csv"\n'
    )
    assert load_spec_module(spec, directory).fees("silver", 20) == 2
    assert "an empty cell under 'Tier' matches anything" in caplog.text


def test_else_that_matches_nothing_is_an_error(write_csv):
    text = HEADER + "gold,1-2,1\nnot(gold),1-2,2\nelse,1-2,3\n"
    with pytest.raises(TreewrightError, match="`else` matches nothing"):
        import_file(write_csv(text))
