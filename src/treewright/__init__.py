"""Decision tables, image masks and training data, compiled to readable Python.

Names load on first use, so importing the package costs almost nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from treewright.runtime.errors import TreewrightError as TreewrightError

if TYPE_CHECKING:
    from treewright import sklearn as sklearn
    from treewright.borders import Contours as Contours
    from treewright.borders import contours as contours
    from treewright.distances import distance_transform as distance_transform
    from treewright.distances import expand_labels as expand_labels
    from treewright.distances import split_objects as split_objects
    from treewright.holes import fill_holes as fill_holes
    from treewright.labeling import ComponentStats as ComponentStats
    from treewright.labeling import component_stats as component_stats
    from treewright.labeling import label as label
    from treewright.learning import Model as Model
    from treewright.learning import from_sklearn as from_sklearn
    from treewright.learning import load_model as load_model
    from treewright.learning import register_type as register_type
    from treewright.learning import train as train
    from treewright.morphology import branch_points as branch_points
    from treewright.morphology import closing as closing
    from treewright.morphology import dilate as dilate
    from treewright.morphology import end_points as end_points
    from treewright.morphology import erode as erode
    from treewright.morphology import hit_or_miss as hit_or_miss
    from treewright.morphology import opening as opening
    from treewright.morphology import thin as thin
    from treewright.objects import Contacts as Contacts
    from treewright.objects import clear_border as clear_border
    from treewright.objects import contacts as contacts
    from treewright.objects import drop_objects as drop_objects
    from treewright.objects import find_boundaries as find_boundaries
    from treewright.objects import keep_objects as keep_objects
    from treewright.objects import renumber as renumber
    from treewright.regions import PropertyName as PropertyName
    from treewright.regions import PropertyTable as PropertyTable
    from treewright.regions import measure as measure
    from treewright.selection import keep_components as keep_components
    from treewright.skeletons import Branches as Branches
    from treewright.skeletons import prune_skeleton as prune_skeleton
    from treewright.skeletons import skeleton_branches as skeleton_branches
    from treewright.tables import Table as Table
    from treewright.tables import load_table as load_table
    from treewright.thresholding import threshold_otsu as threshold_otsu
else:
    _NAMES_BY_MODULE = {
        "borders": ("Contours", "contours"),
        "distances": ("distance_transform", "expand_labels", "split_objects"),
        "holes": ("fill_holes",),
        "labeling": ("ComponentStats", "component_stats", "label"),
        "learning": ("Model", "from_sklearn", "load_model", "register_type", "train"),
        "morphology": (
            "branch_points",
            "closing",
            "dilate",
            "end_points",
            "erode",
            "hit_or_miss",
            "opening",
            "thin",
        ),
        "objects": (
            "Contacts",
            "clear_border",
            "contacts",
            "drop_objects",
            "find_boundaries",
            "keep_objects",
            "renumber",
        ),
        "regions": ("PropertyName", "PropertyTable", "measure"),
        "selection": ("keep_components",),
        "skeletons": ("Branches", "prune_skeleton", "skeleton_branches"),
        "tables": ("Table", "load_table"),
        "thresholding": ("threshold_otsu",),
    }
    _MODULES_BY_NAME = {
        name: module for module, names in _NAMES_BY_MODULE.items() for name in names
    }
    __all__ = ["TreewrightError", *_MODULES_BY_NAME]

    def __getattr__(name):
        if name == "sklearn":
            return import_module("treewright.sklearn")
        if name not in _MODULES_BY_NAME:
            raise AttributeError(f"module 'treewright' has no attribute {name!r}")
        module = import_module(f"treewright.{_MODULES_BY_NAME[name]}")
        globals()[name] = getattr(module, name)
        return globals()[name]

    def __dir__():
        return __all__
