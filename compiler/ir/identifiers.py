"""Converts users' names to valid, distinct Python identifiers."""

import keyword
import unicodedata
from collections.abc import Iterable

BUILTINS = frozenset(
    # Those that generated code may use. A fixed list is the same on every Python.
    [
        "abs",
        "all",
        "any",
        "bool",
        "bytes",
        "callable",
        "dict",
        "divmod",
        "enumerate",
        "filter",
        "float",
        "frozenset",
        "getattr",
        "hasattr",
        "int",
        "isinstance",
        "iter",
        "len",
        "list",
        "locals",
        "map",
        "max",
        "min",
        "next",
        "object",
        "range",
        "repr",
        "reversed",
        "round",
        "set",
        "slice",
        "sorted",
        "str",
        "sum",
        "tuple",
        "type",
        "zip",
        "ArithmeticError",
        "Exception",
        "KeyError",
        "TypeError",
        "ValueError",
    ]
)


def make_identifier(requested_name: str) -> str:
    """Return a valid identifier: `age (years)` gives `age_years`, `class` `class_`."""
    name = unicodedata.normalize("NFKC", requested_name)
    if not name.isidentifier():
        spaced = "".join(
            character if f"_{character}".isidentifier() else " " for character in name
        )
        name = unicodedata.normalize("NFKC", "_".join(spaced.split())) or "value"
        name = name if name.isidentifier() else f"n{name}"
    if name.startswith("__"):  # Python and mypy both give these special meanings
        name = f"_{name.lstrip('_')}"
    return f"{name}_" if keyword.iskeyword(name) else name


def make_class_name(name: str) -> str:
    """Return `name` in CamelCase, with a suffix if that would equal `name`."""
    name = make_identifier(name)
    camel_case = "".join(word[:1].upper() + word[1:] for word in name.split("_"))
    return camel_case if camel_case and camel_case != name else f"{camel_case}Type"


class NameAllocator:
    """Allocates identifiers that differ from each other and from `reserved`."""

    def __init__(self, reserved: Iterable[str] = BUILTINS) -> None:
        self.taken = set(reserved)
        self._counts: dict[str, int] = {}

    def allocate_name(self, requested_name: str) -> str:
        stem = name = make_identifier(requested_name)
        if name in self.taken and name in BUILTINS:
            name = f"{stem}_"
        while name in self.taken:
            self._counts[stem] = self._counts.get(stem, 1) + 1
            name = f"{stem.rstrip('_')}_{self._counts[stem]}"
        self.taken.add(name)
        return name
