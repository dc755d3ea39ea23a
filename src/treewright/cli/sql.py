"""`treewright sql`: write a table, or a trained tree, as a query."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from treewright.cli.file_status import format_stale_status, write_and_report
from treewright.cli.spec_paths import is_saved_model
from treewright.runtime.errors import TreewrightError

if TYPE_CHECKING:
    from treewright.learning import Model


def run_command(
    spec: Annotated[
        Path, typer.Argument(description="A spec, or a saved model (.twm).")
    ],
    dialect: Annotated[
        Literal["duckdb", "postgres", "sqlite"], typer.Option(description="The engine.")
    ],
    source: Annotated[
        str,
        typer.Option("--from", description="The table or view that holds the cases."),
    ] = "cases",
    schema: Annotated[
        str | None, typer.Option(description="The schema of the --from table.")
    ] = None,
    only: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", description="The table or classifier, if there are several."
        ),
    ] = None,
    keep: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN", description="Select this column too. Repeatable."
        ),
    ] = None,
    rule: Annotated[
        bool, typer.Option("--rule", description="Add the deciding rule.")
    ] = False,
    proba: Annotated[
        bool,
        typer.Option("--proba", description="Add a model's probability of each class."),
    ] = False,
    leaf: Annotated[
        bool, typer.Option("--leaf", description="Add the id of a model's leaf.")
    ] = False,
    places: Annotated[
        int, typer.Option(ge=0, description="Decimal places of the inputs, for DuckDB.")
    ] = 6,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", description="The .sql file; by default, beside SPEC."
        ),
    ] = None,
    check: Annotated[
        bool,
        typer.Option(
            "--check", description="Write nothing; exit 1 if the file is stale."
        ),
    ] = False,
) -> None:
    """Write a SELECT that gives a table's outputs, or a model's, for each row."""
    from treewright.compiler.generated_files import format_sql_file, read_module
    from treewright.runtime.io.files import reject_path_conflicts

    output = output or spec.with_name(f"{spec.stem}.sql")
    reject_path_conflicts([spec], [output])
    if output.suffix.lower() != ".sql":
        raise TreewrightError(f"{output}: the output file's name must end in .sql")
    existing = read_module(output)
    parts = [schema, source] if schema else [source]
    if model := _find_model(spec, only):
        if rule:
            raise typer.BadParameter("--rule is for tables; a model has --leaf")
        query = model.to_sql(
            parts, dialect=dialect, keep=keep or (), proba=proba, leaf=leaf
        )
    elif proba or leaf:
        raise typer.BadParameter(
            "--proba and --leaf are for a saved model, or a classifier: name it with --only"
        )
    else:
        from treewright.tables import load_table

        query = load_table(spec, only).to_sql(
            parts, dialect=dialect, keep=keep or (), rule=rule, places=places
        )
    text = format_sql_file(query, spec.name, dialect)
    if check and existing != text:
        status = format_stale_status(output, existing)
        raise TreewrightError(f"{status}; run this again without --check")
    write_and_report(output, text)


def _find_model(path: Path, name: str | None) -> Model | None:
    """Return the saved model at `path`, or the model of the spec's classifier `name`."""
    from treewright.learning import Model, load_model

    if is_saved_model(path):
        if name:
            raise typer.BadParameter("--only is for specs, not saved models")
        return load_model(path)

    from treewright.compiler.evaluate.loaded_classifier import load_classifier

    tree = load_classifier(path, name)
    return Model(tree) if tree else None
