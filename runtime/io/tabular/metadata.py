"""The name, type and role of each column."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from treewright.runtime.errors import DataError
from treewright.runtime.io.tabular.options import Location
from treewright.runtime.io.tabular.value_types import (
    NUMBER_TYPES,
    UnknownNameError,
    Value,
    get_value_type,
)

Role = Literal["discrete", "continuous", "weights", "class", "ignore"]
ROLES: tuple[Role, ...] = get_args(Role)


@dataclass(frozen=True, slots=True)
class Attribute:
    """One column. `values` are those of a discrete or class column, once known.

    In training, a continuous string column may list its values in ascending order.
    """

    name: str
    type: str
    role: Role
    values: tuple[Value, ...] = ()


type Metadata = tuple[Attribute, ...]
# A file, a database URL, or for each column its name, type and role.
type MetadataSource = Location | Sequence[Attribute | Sequence[str]]


def parse_attribute(name: str, type_name: str, role_name: str) -> Attribute:
    """Build an attribute from the names of its type and role, in any letter case."""
    value_type = get_value_type(type_name.strip().lower())
    normalized_role = role_name.strip().lower()
    role = next(
        (
            candidate
            for candidate in ROLES
            if normalized_role in (candidate, candidate.removesuffix("s"))
        ),
        None,
    )
    if role is None:
        raise UnknownNameError(
            f"unknown role {role_name!r}: use one of {', '.join(ROLES)}",
            category="role",
            name=role_name,
            valid_names=ROLES,
        )
    if role == "weights" and value_type.name not in NUMBER_TYPES:
        raise DataError(
            f"weights must be integer, float or double, not {value_type.name}"
        )
    if role == "continuous" and value_type.name == "boolean":
        raise DataError("a boolean column cannot be continuous; make it discrete")
    return Attribute(name, value_type.name, role)
