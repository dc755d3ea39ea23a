import random
from datetime import datetime, timedelta, timezone

import pytest

from treewright.runtime.io.iso_dates import (
    parse_iso_date,
    parse_iso_datetime,
    parse_iso_time,
)


def test_isoformat_round_trips():
    generator = random.Random(0)
    for _ in range(300):
        zone = timezone(timedelta(minutes=generator.randrange(-1439, 1440)))
        elapsed = timedelta(seconds=generator.uniform(0, 3e11))
        value = datetime(1, 1, 1, tzinfo=generator.choice([None, zone])) + elapsed
        assert parse_iso_datetime(value.isoformat(generator.choice("T "))) == value
        assert parse_iso_date(value.date().isoformat()) == value.date()
        assert parse_iso_time(value.timetz().isoformat()) == value.timetz()


@pytest.mark.parametrize(
    ("parse", "text"),
    [
        (parse_iso_time, "24:00"),
        (parse_iso_time, "T2400"),
        (parse_iso_time, "12:00+05:60"),
        (parse_iso_date, "2023050612"),
        (parse_iso_datetime, "2023-05-06T24:00:00Z"),
        (parse_iso_datetime, "2023-05-06-05:00"),
    ],
)
def test_lenient_forms_are_rejected(parse, text):
    with pytest.raises(ValueError, match="ISO 8601"):
        parse(text)
