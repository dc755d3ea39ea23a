"""Selects the learner for the options, and imports only that one."""

from collections.abc import Callable

from treewright.runtime.io.tabular.table import Table
from treewright.runtime.model.options import Options
from treewright.runtime.model.tree import TreeModel


def select_learner(
    options: Options,
) -> Callable[[Table, Options, int | None], TreeModel]:
    if options.max_leaves is None:
        from treewright.runtime.training.learner import train_c45

        return train_c45
    from treewright.runtime.training.small.learner import train_small_tree

    return train_small_tree
