"""Finds the class column and the weights column."""

from treewright.runtime.io.tabular.metadata import Attribute, Metadata


def find_class_column(metadata: Metadata) -> int:
    return [attribute.role for attribute in metadata].index("class")


def get_target(metadata: Metadata) -> Attribute:
    return metadata[find_class_column(metadata)]


def find_weights_column(metadata: Metadata) -> int | None:
    return next((i for i, a in enumerate(metadata) if a.role == "weights"), None)


def has_weights(metadata: Metadata) -> bool:
    return find_weights_column(metadata) is not None
