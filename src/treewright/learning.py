"""Training trees, and using, saving and loading them."""

from __future__ import annotations  # `inspect.signature` evaluates them otherwise

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack, cast

from numpy.typing import NDArray

from treewright.runtime.errors import DataError
from treewright.runtime.io.dask_collections import is_lazy
from treewright.runtime.io.files import write_text
from treewright.runtime.io.tabular.metadata import Metadata, MetadataSource
from treewright.runtime.io.tabular.options import Data, Location, ReadOptions
from treewright.runtime.io.tabular.value_types import Value
from treewright.runtime.io.tabular.value_types import register_type as register_type
from treewright.runtime.model.diagnostics import warn_if_single_leaf
from treewright.runtime.model.options import (
    Costs,
    Criterion,
    Growth,
    MaxLeaves,
    Monotone,
    Objective,
    Options,
    Pruning,
    normalize_costs,
    normalize_monotone,
    normalize_positive,
)
from treewright.runtime.model.roles import has_weights
from treewright.runtime.model.tree import TreeModel

# Numba, Polars and the compiler each take a while to import, so each is imported only
# by the calls that need it.
if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from treewright.dask.scoring import Output
    from treewright.runtime.model.explanation import Explanation
    from treewright.runtime.model.leaf_table import LeafTable
    from treewright.runtime.model.scoring import Scorer
    from treewright.runtime.training.metrics import Confusion
    from treewright.tables import Dialect


class Model:
    """A trained tree. `train`, `load_model` and `from_sklearn` make one.

    Rows to score can come from any source that `train` reads. Their columns are matched
    by name, and only the tested ones are required. A category that training never saw
    counts as unknown, but a misspelling of a known one raises `ValueError`.
    """

    def __init__(self, tree: TreeModel) -> None:
        self.tree = tree

    @property
    def metadata(self) -> Metadata:
        """The name, type and role of each training column, given or inferred."""
        return self.tree.metadata

    @property
    def classes(self) -> tuple[Value, ...]:
        """The classes, in the order of the columns of `predict_proba`."""
        return self.tree.classes

    @property
    def nodes(self) -> int:
        """The number of tests and leaves, which C4.5 calls the size."""
        return self.tree.node_count

    @property
    def leaves(self) -> int:
        return self.tree.leaf_count

    @property
    def levels(self) -> int:
        """The number of tests on the longest path."""
        return self.tree.depth

    @property
    def importances(self) -> dict[str, float]:
        """Each attribute's fraction of the tree's total information gain."""
        from treewright.runtime.model.explanation import compute_importances

        return compute_importances(self.tree)

    def predict(
        self,
        data: Data,
        *,
        workers: int | None = None,
        **read_options: Unpack[ReadOptions],
    ) -> NDArray[Any]:
        """Return the class of each row. A Dask frame gives a lazy series."""
        if is_lazy(data):
            return self._score_lazily(data, workers, read_options, "prediction")
        return self.scorer.predict(data, workers, **read_options)

    def predict_proba(
        self,
        data: Data,
        *,
        workers: int | None = None,
        **read_options: Unpack[ReadOptions],
    ) -> NDArray[Any]:
        """Return each row's probability of each of `classes`, lazily for Dask."""
        if is_lazy(data):
            return self._score_lazily(data, workers, read_options, "probabilities")
        return self.scorer.predict_probabilities(
            self.scorer.read(data, **read_options), workers
        )

    def apply(
        self,
        data: Data,
        *,
        workers: int | None = None,
        **read_options: Unpack[ReadOptions],
    ) -> NDArray[Any]:
        """Return the id of each row's leaf, lazily for Dask.

        A row that C4.5 distributes among branches gets the id of the test that does so.
        """
        if is_lazy(data):
            return self._score_lazily(data, workers, read_options, "leaf")
        return self.scorer.find_terminal_nodes(
            self.scorer.read(data, **read_options), workers
        )

    def explain(self, row: Data) -> Explanation:
        """Return the path that `row` takes, with the training weight at each step."""
        from treewright.runtime.model.explanation import explain_row

        return explain_row(self.scorer, row)

    def evaluate(
        self,
        data: Data,
        *,
        weighted: bool = False,
        costs: Costs | None = None,
        **read_options: Unpack[ReadOptions],
    ) -> Confusion:
        """Compare the predictions for `data` with its class column.

        Each row counts once or, if `weighted`, as its value in the weights column.
        `costs` replace the model's own in `expected_cost`, and change no prediction.
        """
        from treewright.runtime.training.evaluation import evaluate_tree

        return evaluate_tree(self.tree, data, weighted, costs, **read_options)

    def leaf_table(
        self,
        data: Data | None = None,
        *,
        positive: Value | None = None,
        weighted: bool = False,
        **read_options: Unpack[ReadOptions],
    ) -> LeafTable:
        """Return a dict of columns: each leaf's rule, and predicted and observed rates.

        The rates are those of the class `positive`, by default the model's, in `data`
        or else in the training counts. `lower` and `upper` are Wilson's 95% interval.
        """
        from treewright.runtime.model.leaf_table import build_leaf_table
        from treewright.runtime.model.risk import select_risk_class
        from treewright.runtime.training.evaluation import read_labelled_rows

        label, table = select_risk_class(self.tree, positive), None
        if data is not None:
            table = read_labelled_rows(self.tree, data, weighted, read_options)
        return build_leaf_table(self.scorer, table, label)

    def refit(self, data: Data, **read_options: Unpack[ReadOptions]) -> Model:
        """Return a model with the same tests and leaf ids, and leaves fitted to `data`.

        Costs and monotone constraints still hold. A leaf that no row reaches keeps its
        estimate. `data` needs the weights column if training had one.
        """
        from treewright.runtime.training.evaluation import read_labelled_rows
        from treewright.runtime.training.refit import refit_tree

        weighted = has_weights(self.metadata)
        table = read_labelled_rows(self.tree, data, weighted, read_options)
        return Model(refit_tree(self.tree, table))

    def plot(
        self,
        ax: Axes | None = None,
        *,
        data: Data | None = None,
        positive: Value | None = None,
        weighted: bool = False,
        **read_options: Unpack[ReadOptions],
    ) -> Axes:
        """Draw the tree, coloured by risk, and return its axes. Needs Matplotlib.

        Without `ax`, a new figure of the tree's size has `plot_calibration` beside it.
        """
        from treewright import plots

        drawing = plots.TreeDrawing(self.tree, positive)
        if ax is None:
            from matplotlib import pyplot

            table = self.leaf_table(
                data, positive=positive, weighted=weighted, **read_options
            )
            return plots.draw_figure(pyplot.figure, drawing, table)
        if data is not None:
            raise DataError(
                "with `ax`, plot draws only the tree: give `data` to plot_calibration"
            )
        drawing.draw(ax)
        return ax

    def plot_calibration(
        self,
        data: Data | None = None,
        ax: Axes | None = None,
        *,
        positive: Value | None = None,
        weighted: bool = False,
        **read_options: Unpack[ReadOptions],
    ) -> Axes:
        """Chart the observed rates of `leaf_table` against its predicted ones."""
        from treewright import plots

        table = self.leaf_table(
            data, positive=positive, weighted=weighted, **read_options
        )
        if ax is None:
            from matplotlib import pyplot

            ax = pyplot.figure(figsize=(4.5, 4.5), layout="constrained").add_subplot()
        plots.draw_calibration(ax, table)
        return ax

    def to_sql(
        self,
        source: str | Sequence[str],
        *,
        dialect: Dialect,
        keep: Sequence[str] = (),
        proba: bool = False,
        leaf: bool = False,
    ) -> str:
        """Return a query for `keep`, and a `prediction`, of each row of `source`.

        `proba` adds `probability_CLASS` for each class, and `leaf` the leaf's id.
        """
        from treewright.compiler.backends.sql.models import build_model_query

        return build_model_query(self.tree, source, dialect, keep, proba, leaf)

    def save(self, path: Location, *, dialect: Dialect = "duckdb") -> None:
        """Write the model in the format that the extension names.

        `.twm` is the one that `load_model` reads. The others are `.py` (a module with a
        function named after the file), `.tw` (a table to edit), `.pmml`, `.txt`, `.dot`,
        `.svg`, `.html`, `.png` and `.pdf` (the figure of `plot`), and `.sql` (a query in
        `dialect`, on a table called `cases`).
        """
        from treewright.runtime.model.formats import dot, pmml, serialization, text

        path = Path(path)
        suffix = path.suffix.lower()
        writers = {
            ".twm": serialization.dumps,
            ".pmml": pmml.format_pmml,
            ".txt": text.format_tree,
            ".dot": dot.format_dot,
        }
        if suffix in writers:
            write_text(path, writers[suffix](self.tree))
        elif suffix == ".tw":
            from treewright.compiler.importers.tree_model import save_spec

            save_spec(self.tree, path)
        elif suffix == ".py":
            from treewright.compiler.generated_files import write_module
            from treewright.compiler.pipeline import emit_model_module

            write_module(path, emit_model_module(self.tree, path.stem))
        elif suffix == ".sql":
            from treewright.compiler.generated_files import (
                format_sql_file,
                write_module,
            )

            query = self.to_sql("cases", dialect=dialect)
            write_module(path, format_sql_file(query, "a trained model", dialect))
        elif suffix == ".html":
            from treewright.compiler.report.models import render_model_page

            write_text(path, render_model_page(self.tree, path.stem))
        elif suffix == ".svg":
            from treewright.compiler.report.models import render_model_svg

            write_text(path, render_model_svg(self.tree))
        elif suffix in (".png", ".pdf"):
            from treewright.plots import TreeDrawing, save_figure

            save_figure(path, TreeDrawing(self.tree), self.leaf_table())
        else:
            raise DataError(
                f"{path}: the extension picks the format; "
                "use .twm, .py, .tw, .sql, .pmml, .txt, .dot, .svg, .html, .png or .pdf"
            )

    @cached_property
    def scorer(self) -> Scorer:
        """The tree's scorer, for typed tables."""
        from treewright.runtime.model.scoring import Scorer

        return Scorer(self.tree)

    def _score_lazily(
        self,
        frame: Data,
        workers: int | None,
        read_options: ReadOptions,
        output: Output,
    ) -> NDArray[Any]:
        from treewright.dask.scoring import score_lazily

        return cast(
            NDArray[Any], score_lazily(self.tree, frame, workers, read_options, output)
        )

    def __reduce__(self) -> tuple[type[Model], tuple[TreeModel]]:
        return Model, (self.tree,)

    def _repr_html_(self) -> str:
        """Return the HTML that a notebook shows."""
        from treewright.compiler.report.models import render_notebook_html

        return render_notebook_html(self.tree)

    def __repr__(self) -> str:
        return (
            f"<Model of {self.tree.target.name!r}: {self.nodes} nodes, "
            f"{self.leaves} leaves, {self.levels} levels>"
        )

    def __str__(self) -> str:
        from treewright.runtime.model.formats.text import format_tree

        return format_tree(self.tree)


def train(
    data: Data,
    metadata: MetadataSource | None = None,
    target: str | int | None = None,
    *,
    weights: str | None = None,
    ignore: Sequence[str] = (),
    discrete: Sequence[str] = (),
    criterion: Criterion = Options.criterion,
    prune: Pruning = Options.prune,
    min_cases: float = Options.min_cases,
    confidence: float = Options.confidence,
    max_depth: int | None = None,
    growth: Growth = Options.growth,
    max_leaves: MaxLeaves | None = None,
    costs: Costs | None = None,
    objective: Objective | None = None,
    positive: Value | None = None,
    monotone: Monotone | None = None,
    workers: int | None = None,
    **read_options: Unpack[ReadOptions],
) -> Model:
    """Train a tree on a file, a database, a data frame or an array.

    `metadata` gives each column's type and role; without it they are inferred. `target`,
    `weights`, `ignore` and `discrete` name columns. `prune` is "none", "error" or
    "graft", and a lower `confidence` prunes more. Two branches of each test get at least
    `min_cases`. `workers` defaults to every core, and the tree does not depend on it.

    The tree is C4.5's, unless `max_leaves` asks for the best small one: a number, or
    "auto" to choose by cross-validation. Every leaf then gets `min_cases`, and `costs`
    may give the cost of each (actual, predicted) pair of classes. `objective` is
    "log_loss", the default for two classes, or "error". `monotone` maps a column to 1 or
    -1: the probability of the class `positive` then never falls, or never rises, with it.
    """
    from treewright.runtime.io.tabular.training import read_training
    from treewright.runtime.training.dispatch import select_learner

    options = Options(
        criterion,
        prune,
        min_cases,
        confidence,
        max_depth,
        growth,
        max_leaves,
        normalize_costs(costs),
        objective,
        normalize_positive(positive),
        normalize_monotone(monotone),
    )
    roles: dict[str, Any] = {
        "target": target,
        "weights": weights,
        "ignore": ignore,
        "discrete": discrete,
    }
    if is_lazy(data):
        if max_leaves is not None:
            raise DataError(
                "max_leaves needs the rows in memory: pass frame.compute(), or a sample "
                "such as frame.sample(frac=0.01).compute(). The model scores Dask frames"
            )
        from treewright.dask import training

        tree = training.train_distributed(
            data, metadata, roles, read_options, options, workers
        )
    else:
        tree = select_learner(options)(
            read_training(data, metadata, **roles, **read_options), options, workers
        )
    warn_if_single_leaf(tree, options.max_leaves == "auto")
    return Model(tree)


def from_sklearn(classifier: object, target: str = "class") -> Model:
    """Return a model with exactly the answers of a fitted `DecisionTreeClassifier`.

    Its columns are the tree's `feature_names_in_`, if it has any, and then `target`.
    """
    from sklearn.tree import DecisionTreeClassifier

    from treewright.runtime.model.sklearn_import import convert_sklearn_tree

    if not isinstance(classifier, DecisionTreeClassifier):
        type_name = type(classifier).__name__
        raise DataError(
            f"from_sklearn takes a DecisionTreeClassifier, not a {type_name}"
        )
    if not hasattr(classifier, "tree_"):
        raise DataError("from_sklearn takes a fitted tree: call its fit first")
    return Model(convert_sklearn_tree(classifier, target))


def load_model(path: Location) -> Model:
    """Read a `.twm` file. Nothing in it is ever run."""
    from treewright.runtime.model.formats.serialization import load

    return Model(load(path))
