"""`treewright train`: train a tree, report its errors, and save it."""

import csv
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Argument, Option

from treewright.cli import read_options as shared
from treewright.runtime.io.files import reject_path_conflicts

if TYPE_CHECKING:
    from treewright.learning import Model
    from treewright.runtime.io.tabular.metadata import Metadata
    from treewright.runtime.io.tabular.options import ReadOptions

_FORMATS = (
    ".twm",
    ".py",
    ".tw",
    ".pmml",
    ".txt",
    ".dot",
    ".svg",
    ".html",
    ".png",
    ".pdf",
)
# Allowed with --refit, as are the read options.
_REFIT_PARAMETERS = ("data", "outputs", "refit", "test", "workers")

Columns = list[str] | None


def run_command(
    context: typer.Context,
    data: Annotated[str, Argument(metavar="DATA", description=shared.DATA_HELP)],
    outputs: Annotated[
        list[Path] | None,
        Option(
            "--output",
            "-o",
            metavar="FILE",
            description=f"{', '.join(_FORMATS)}; may be repeated. [default: print the tree]",
        ),
    ] = None,
    refit: Annotated[
        Path | None,
        Option(
            metavar="MODEL",
            description="Keep this .twm's tests, and fit its leaves to DATA.",
        ),
    ] = None,
    metadata: Annotated[
        str | None,
        Option(
            metavar="FILE",
            description="Each column's type and role. [default: inferred]",
        ),
    ] = None,
    target: Annotated[
        str | None,
        Option(metavar="COLUMN", description="The class. [default: the last column]"),
    ] = None,
    weights: Annotated[
        str | None,
        Option(metavar="COLUMN", description="How many cases each row counts as."),
    ] = None,
    ignore: Annotated[
        Columns,
        Option(metavar="COLUMN", description="A column to exclude; may be repeated."),
    ] = None,
    discrete: Annotated[
        Columns,
        Option(metavar="COLUMN", description="A categorical column; may be repeated."),
    ] = None,
    test: Annotated[
        str | None,
        Option(metavar="DATA", description="Measure the error on these rows."),
    ] = None,
    holdout: Annotated[
        float | None,
        Option(
            "--holdout",
            "--hold-out",
            metavar="FRACTION",
            description="Measure the error on this fraction, after training on the rest.",
        ),
    ] = None,
    folds: Annotated[
        int | None,
        Option(
            "--folds",
            "--cv",
            ge=2,
            description="Cross-validate, with stratified folds.",
        ),
    ] = None,
    seed: Annotated[
        int, Option(ge=0, description="For --holdout, --folds and --max-leaves.")
    ] = 0,
    prune: Annotated[
        Literal["none", "error", "graft"], Option(description="How to prune.")
    ] = "error",
    criterion: Annotated[
        Literal["gain_ratio", "gain"], Option(description="How to choose a test.")
    ] = "gain_ratio",
    min_cases: Annotated[
        float,
        Option(
            description="The minimum weight in two of a test's branches, or in a small tree's leaf."
        ),
    ] = 2,
    confidence: Annotated[float, Option(description="A lower one prunes more.")] = 0.25,
    max_depth: Annotated[
        int | None, Option(ge=0, description="The maximum number of tests on a path.")
    ] = None,
    max_leaves: Annotated[
        str | None,
        Option(
            metavar="N|auto",
            description="Search for the best small tree, instead of C4.5's.",
        ),
    ] = None,
    cost: Annotated[
        list[str] | None,
        Option(
            metavar="ACTUAL,PREDICTED,COST",
            description="With --max-leaves, a misclassification's cost if not 1; may be repeated.",
        ),
    ] = None,
    objective: Annotated[
        Literal["log_loss", "error"] | None,
        Option(
            description="What --max-leaves minimises. [default: log_loss for two classes, else error]"
        ),
    ] = None,
    positive: Annotated[
        str | None,
        Option(metavar="CLASS", description="The class whose probability is the risk."),
    ] = None,
    increasing: Annotated[
        Columns,
        Option(
            metavar="COLUMN",
            description="With --max-leaves, the risk never falls as it rises; may be repeated.",
        ),
    ] = None,
    decreasing: Annotated[
        Columns,
        Option(
            metavar="COLUMN",
            description="With --max-leaves, the risk never rises as it rises; may be repeated.",
        ),
    ] = None,
    workers: shared.Workers = None,
    encoding: shared.Encoding = None,
    separator: shared.Separator = None,
    quote: shared.Quote = None,
    decimal: shared.DecimalMark = None,
    dates: shared.Dates = None,
    first_year: shared.FirstYear = None,
    header: shared.Header = None,
    unknown: shared.Unknown = None,
    skip_unlabelled: shared.SkipUnlabelled = False,
    strict: shared.Strict = False,
    sheet: shared.Sheet = None,
    table: shared.TableName = None,
    query: shared.Query = None,
) -> None:
    """Train a decision tree on rows of data."""
    outputs = outputs or []
    for output in outputs:
        if output.suffix.lower() not in _FORMATS:
            raise typer.BadParameter(
                f"--output must end in {', '.join(_FORMATS)}: {output}"
            )
    if holdout is not None and not 0 < holdout < 1:
        raise typer.BadParameter(f"--holdout must be between 0 and 1, not {holdout:g}")
    reject_path_conflicts(shared.find_input_files(data, metadata, test), outputs)

    read_options = shared.get_read_options(context)
    # These name the training rows alone, and not those of --test.
    database: ReadOptions = {
        "table": read_options.pop("table"),
        "query": read_options.pop("query"),
    }

    from treewright.cli.training_summary import format_evaluation, format_size_scores
    from treewright.learning import Model, load_model
    from treewright.runtime.errors import DataError
    from treewright.runtime.io.tabular.training import read_training
    from treewright.runtime.model.diagnostics import warn_if_single_leaf
    from treewright.runtime.model.options import Options
    from treewright.runtime.model.roles import has_weights
    from treewright.runtime.training import evaluation
    from treewright.runtime.training.dispatch import select_learner

    if refit:
        _reject_training_options(context)
        model = load_model(refit).refit(data, **(read_options | database))
        _print_model(model, outputs)
        _test_and_save(model, test, read_options, outputs)
        return
    leaves: Any = (
        int(max_leaves) if max_leaves and max_leaves.isdecimal() else max_leaves
    )
    try:
        options = Options(
            criterion,
            prune,
            min_cases,
            confidence,
            max_depth,
            max_leaves=leaves,
            costs=tuple(map(_parse_cost, cost or ())),
            objective=objective,
            positive=positive,
            monotone=(
                *((name, 1) for name in increasing or ()),
                *((name, -1) for name in decreasing or ()),
            ),
        )
    except DataError as error:
        raise typer.BadParameter(str(error)) from None
    rows = read_training(
        data,
        metadata,
        target=target,
        weights=weights,
        ignore=ignore or (),
        discrete=discrete or (),
        **(read_options | database),
    )
    if rows.is_inferred:
        _print_line(_format_metadata(rows.metadata))
    final_options = options
    if leaves is not None:
        from treewright.runtime.training.small.learner import cross_validate_sizes

        sizes = cross_validate_sizes(rows, options, workers, seed)
        is_weighted = has_weights(rows.metadata)
        _print_line(format_size_scores(sizes, is_weighted, bool(options.costs)))
        final_options = replace(
            options, max_leaves=sizes.best_leaf_count if leaves == "auto" else leaves
        )
    tree = select_learner(final_options)(rows, final_options, workers)
    _print_model(Model(tree), outputs)
    warn_if_single_leaf(tree, leaves == "auto")
    if holdout is not None:
        _, confusion = evaluation.evaluate_holdout(
            rows, options, holdout, seed, workers
        )
        _print_line(format_evaluation("Hold-out error", confusion, tree))
    if folds is not None:
        confusion = evaluation.cross_validate(rows, options, folds, seed, workers)
        _print_line(
            format_evaluation(
                f"Cross-validation error ({folds} folds)", confusion, tree
            )
        )
    _test_and_save(Model(tree), test, read_options, outputs)


def _reject_training_options(context: typer.Context) -> None:
    allowed_names = {*_REFIT_PARAMETERS, *shared.get_read_options(context)}
    for parameter in context.command.params:
        source = context.get_parameter_source(parameter.name or "")
        if parameter.name not in allowed_names and source and source.name != "DEFAULT":
            raise typer.BadParameter(
                f"--refit keeps the model's tests and options, so not {parameter.opts[0]}"
            )


def _print_model(model: Model, outputs: list[Path]) -> None:
    """Print the model's size, after the tree itself if there are no `outputs`."""
    from treewright.cli.training_summary import format_tree_size

    if not outputs:
        _print_line(str(model))
    _print_line(format_tree_size(model.tree))


def _test_and_save(
    model: Model, test: str | None, read_options: ReadOptions, outputs: list[Path]
) -> None:
    from treewright.cli.training_summary import format_evaluation

    if test is not None:
        confusion = model.evaluate(test, **read_options)
        _print_line(format_evaluation("Test error", confusion, model.tree))
    for output in outputs:
        model.save(output)
        _print_line(f"wrote {output}")


def _print_line(text: str) -> None:
    print(text, flush=True)


def _format_metadata(metadata: Metadata) -> str:
    """Return `metadata` as the lines of a metadata file."""
    from treewright.runtime.io.display import escape_control_characters
    from treewright.runtime.model.formats.predictions import quote_csv_cell

    lines = [
        "Inferred metadata (to change it, edit these lines into a --metadata file):"
    ]
    for attribute in metadata:
        name = quote_csv_cell(escape_control_characters(attribute.name))
        lines.append(f"  {name},{attribute.type},{attribute.role}")
    return "\n".join([*lines, ""])


def _parse_cost(text: str) -> tuple[str, str, float]:
    try:
        actual, predicted, cost = next(csv.reader([text], skipinitialspace=True))
        return actual, predicted, float(cost)
    except ValueError, csv.Error:
        raise typer.BadParameter(
            f"--cost takes ACTUAL,PREDICTED,COST, not {text!r}"
        ) from None
