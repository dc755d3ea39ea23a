"""The names that generated labelers and filters import from Treewright.

Users check those modules in, so these names and their meanings never change.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from treewright.runtime.image.bitrows import ALL, NONE, Word
from treewright.runtime.image.labeling import actions
from treewright.runtime.image.outputs import Labels
from treewright.runtime.image.windows import (
    Pixels,
    Window,
    add_bits,
    continues,
    each_pixel,
    equal,
    shifted,
)
from treewright.runtime.jit.decorators import inline

__all__ = [
    "ALL",
    "NONE",
    "Filter",
    "Labels",
    "Pixels",
    "RunLabeler",
    "TreeLabeler",
    "Window",
    "Word",
    "actions",
    "add_bits",
    "continues",
    "each_pixel",
    "equal",
    "inline",
    "shifted",
]

if TYPE_CHECKING:
    from treewright.runtime.image.filters.passes import Filter
    from treewright.runtime.image.labeling.run_labeler import RunLabeler
    from treewright.runtime.image.labeling.tree_labeler import TreeLabeler
else:
    # Imported lazily, so that a module loads only the engines that it uses.
    _LAZY_CLASS_MODULES = {
        "Filter": "image.filters.passes",
        "RunLabeler": "image.labeling.run_labeler",
        "TreeLabeler": "image.labeling.tree_labeler",
    }

    def __getattr__(name):
        if name not in _LAZY_CLASS_MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(
            import_module(f"treewright.runtime.{_LAZY_CLASS_MODULES[name]}"), name
        )
