"""`treewright predict`: score rows with a saved model."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from treewright.cli import read_options as shared
from treewright.runtime.io.files import reject_path_conflicts


def run_command(
    context: Context,
    model: Annotated[Path, Argument(metavar="MODEL", description="A .twm file.")],
    data: Annotated[str, Argument(metavar="DATA", description=shared.DATA_HELP)],
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            metavar="FILE",
            description="CSV, .parquet or .xlsx. [default: CSV on standard output]",
        ),
    ] = None,
    proba: Annotated[
        bool, Option("--proba", description="Add each class's probability.")
    ] = False,
    leaf: Annotated[
        bool, Option("--leaf", description="Add the id of each row's leaf.")
    ] = False,
    keep: Annotated[
        list[str] | None,
        Option(
            metavar="COLUMN",
            description="Copy this column, such as an id; may be repeated.",
        ),
    ] = None,
    raw: shared.Raw = False,
    workers: shared.Workers = None,
    encoding: shared.Encoding = None,
    separator: shared.Separator = None,
    quote: shared.Quote = None,
    decimal: shared.DecimalMark = None,
    dates: shared.Dates = None,
    first_year: shared.FirstYear = None,
    header: shared.Header = None,
    unknown: shared.Unknown = None,
    strict: shared.Strict = False,
    sheet: shared.Sheet = None,
    table: shared.TableName = None,
    query: shared.Query = None,
) -> None:
    """Predict the class of each row, in a column named `prediction`."""
    reject_path_conflicts([model, *shared.find_input_files(data)], [output])

    from treewright.runtime.model.formats import predictions
    from treewright.runtime.model.formats.serialization import load

    read_options = shared.get_read_options(context)
    columns = predictions.compute_predictions(
        load(model), data, read_options, keep or [], proba, leaf, workers
    )
    if output is None:
        blocks = map(str.encode, predictions.iter_csv_blocks(columns, raw))
        with suppress(BrokenPipeError):  # as under `head`
            sys.stdout.buffer.writelines(blocks)
            sys.stdout.flush()
    else:
        predictions.write_columns(columns, output, raw)
