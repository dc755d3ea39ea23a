from datetime import datetime

import pytest

from treewright.runtime.io.tabular.cell_format import (
    infer_cell_format,
    reject_malformed_cell,
)
from treewright.runtime.io.tabular.cell_parsing import (
    AmbiguousValueError,
    CellParseError,
)


@pytest.mark.parametrize(
    "texts, expected",
    [
        (["1.250"], "1.250"),
        (["1.250", "2,5"], "1250"),
        (["1,250", "2,5"], "1.250"),
        (["$1,250", "$2.50"], "1250"),
        (["12.5%"], "0.125"),
        (["(1,250.00)"], "-1250.00"),
        (["($5)"], "-5"),
        (["-5,50 €"], "-5.50"),
    ],
)
def test_numbers_follow_their_column(texts, expected):
    assert infer_cell_format(texts, {}).normalize_number(texts[0]) == expected


def test_ambiguity_names_both_values_and_the_option():
    with pytest.raises(
        AmbiguousValueError, match=r"1125 with --decimal \., or 1\.125 with"
    ):
        infer_cell_format(["1,125", "7"], {}).normalize_number("1,125")
    with pytest.raises(AmbiguousValueError, match="--decimal"):
        infer_cell_format(["1.125"], {}, "doubtful").normalize_number("1.125")
    with pytest.raises(
        AmbiguousValueError, match=r"1 February with --dates day-.*2 January"
    ):
        infer_cell_format(["1/2/2024"], {}).parse_timestamp("1/2/2024")
    with pytest.raises(
        AmbiguousValueError, match="1951 with --first-year 1900, or 2051"
    ):
        infer_cell_format(["3/30/51"], {}).parse_timestamp("3/30/51")
    since_1930 = infer_cell_format(["3/30/51"], {"first_year": 1930})
    assert since_1930.parse_timestamp("3/30/51") == datetime(1951, 3, 30)
    assert since_1930.parse_timestamp("3/30/29") == datetime(2029, 3, 30)


@pytest.mark.parametrize("text", ["#REF!", "#DIV/0!", "#N/A", "=B2*2", "1,2,3.4", "5-"])
def test_malformed_cells_are_rejected(text):
    with pytest.raises(CellParseError):
        reject_malformed_cell(text)
