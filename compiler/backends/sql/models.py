"""A trained tree as a query: its table, with the inputs read as the model reads them."""

import functools
from collections.abc import Sequence
from pathlib import Path

from treewright.compiler.backends.sql.model_dialects import MODEL_DIALECTS
from treewright.compiler.backends.sql.model_inputs import read_feature
from treewright.compiler.backends.sql.queries import build_table_query
from treewright.compiler.evaluate.loaded_table import LoweredTable
from treewright.compiler.importers.tree_model import lower_model_table
from treewright.runtime.model.formats.formatting import list_output_names
from treewright.runtime.model.tree import TreeModel


def build_model_query(
    tree: TreeModel,
    source: str | Sequence[str],
    dialect: str,
    keep: Sequence[str],
    proba: bool,
    leaf: bool,
) -> str:
    plan, columns = lower_model_table(tree, "model", proba, leaf)
    discrete_columns = {a.name for a in tree.metadata if a.role == "discrete"}
    discrete_inputs = {name for name in columns if columns[name] in discrete_columns}
    read = functools.partial(read_feature, discrete_inputs)
    table = LoweredTable([plan], plan.name, Path("the model"))
    table.column_names = list_output_names(tree, proba, leaf)
    return build_table_query(
        table, source, dialect, keep, 0, columns, read, MODEL_DIALECTS
    )
