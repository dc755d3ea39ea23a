"""The options for reading and writing rows, which several commands share."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, cast
from urllib.parse import unquote

from typer import Context, Option

if TYPE_CHECKING:
    from treewright.runtime.io.tabular.options import ReadOptions

DATA_HELP = "A text, .xlsx, ARFF or Parquet file, or a database URL."

Encoding = Annotated[
    str | None, Option(metavar="NAME", description="Of text files. [default: utf-8]")
]
Separator = Annotated[
    str | None,
    Option(metavar="CHARACTER", description="Between cells. [default: detected]"),
]
Quote = Annotated[
    Literal['"', "'"] | None, Option(description="Around a cell. [default: detected]")
]
DecimalMark = Annotated[
    Literal[".", ","] | None,
    Option(description="The decimal mark. [default: detected]"),
]
Dates = Annotated[
    Literal["day-first", "month-first"] | None,
    Option(description="How to read 01/02/2024. [default: detected]"),
]
FirstYear = Annotated[
    int | None,
    Option(metavar="YEAR", description="The earliest year that two digits can mean."),
]
Header = Annotated[
    bool | None,
    Option(
        "--header/--no-header",
        description="Whether a row names the columns. [default: detected]",
    ),
]
Unknown = Annotated[
    list[str] | None,
    Option(
        metavar="TEXT", description="A missing-value marker besides ?; may be repeated."
    ),
]
Sheet = Annotated[
    str | None,
    Option(metavar="NAME", description="The sheet, if a workbook has several."),
]
TableName = Annotated[
    str | None,
    Option(metavar="NAME", description="The table, when DATA is a database."),
]
Query = Annotated[
    str | None, Option(metavar="SQL", description="A query, when DATA is a database.")
]
SkipUnlabelled = Annotated[
    bool, Option("--skip-unlabelled", description="Skip and count rows with no class.")
]
Strict = Annotated[
    bool, Option("--strict", description="Stop at a category that training never saw.")
]
Raw = Annotated[
    bool,
    Option("--raw", description="Do not escape spreadsheet formulas with ' in CSV."),
]
Workers = Annotated[
    int | None, Option(ge=1, description="Threads. [default: all cores]")
]


def get_read_options(context: Context) -> ReadOptions:
    """Return the command's parameters that are read options."""
    from treewright.runtime.io.tabular.options import ReadOptions

    names = ReadOptions.__annotations__.keys() & context.params.keys()
    return cast(ReadOptions, {name: context.params[name] for name in sorted(names)})


def find_input_files(*locations: str | None) -> list[Path]:
    """Return every file that `locations` may refer to, so that no output overwrites it.

    A location is a path or a database URL. SQLite's journal files are included.
    """
    names = set()
    for location in filter(None, locations):
        url = re.match(r"(?is)(?:sqlite[\w+]*://[^/]*|\w[\w+]+://)/(.+)", location)
        if url is None:
            names.add(location)
            continue
        candidates = {url[1], url[1].rpartition("#")[0]}
        for _ in range(2):  # SQLAlchemy decodes a URL, and SQLite a file: URI within it
            candidates |= {
                text.partition(delimiter)[0]
                for text in candidates
                for delimiter in "?#"
            }
            candidates |= {re.sub("^file:(//[^/]*)?", "", text) for text in candidates}
            candidates |= set(map(unquote, candidates))
        names |= {text for text in candidates if os.path.isfile(text)}
    journals = [name + suffix for name in names for suffix in ("-wal", "-journal")]
    return [Path(name) for name in (*sorted(names), *filter(os.path.isfile, journals))]
