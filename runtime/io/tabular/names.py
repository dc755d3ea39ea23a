"""Matching of names that differ in letter case or word separators."""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Container, Sequence


def normalize_name(name: str) -> str:
    """Fold the letter case of `name`, and replace word separators with one space."""
    folded = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"[\s_-]+", " ", folded).strip() or name


def match_names(
    requested_names: Sequence[str], available_names: Sequence[str]
) -> list[int | None]:
    """Return each requested name's index in `available_names`, or None.

    An exact match takes priority. Otherwise names match by `normalize_name`, if that
    pairs exactly one unmatched name on each side.
    """
    index_by_name = {name: index for index, name in enumerate(available_names)}
    indices = [index_by_name.get(name) for name in requested_names]
    if None not in indices:
        return indices
    matched_indices = set(indices)
    unmatched_by_key: dict[str, int | None] = {}
    for index, name in enumerate(available_names):
        if index not in matched_indices:
            key = normalize_name(name)
            unmatched_by_key[key] = None if key in unmatched_by_key else index
    request_counts = Counter(
        normalize_name(name)
        for name, index in zip(requested_names, indices, strict=True)
        if index is None
    )
    return [
        (
            unmatched_by_key.get(normalize_name(name))
            if index is None and request_counts[normalize_name(name)] == 1
            else index
        )
        for name, index in zip(requested_names, indices, strict=True)
    ]


def make_default_names(count: int) -> list[str]:
    """Return column1, column2 and so on, for `count` unnamed columns."""
    return [f"column{number}" for number in range(1, count + 1)]


def make_unique_name(
    name: str, taken_names: Container[str], fold: Callable[[str], str] = str
) -> str:
    """Append underscores to `name` until `fold(name)` is not in `taken_names`."""
    while fold(name) in taken_names:
        name += "_"
    return name


def format_value_list(values: Sequence[object], max_count: int = 12) -> str:
    text = ", ".join(repr(value) for value in values[:max_count])
    return (
        text
        if len(values) <= max_count
        else f"{text} and {len(values) - max_count} more"
    )


def format_name_hint(name: str, available_names: Sequence[str]) -> str:
    """Return the closest match to a missing `name`, or else the available names."""
    close_matches = difflib.get_close_matches(name, available_names, n=1, cutoff=0.7)
    return (
        f"did you mean {close_matches[0]!r}?"
        if close_matches
        else f"there are {format_value_list(available_names)}"
    )
