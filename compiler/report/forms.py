"""Serializes what the navigator needs to follow entered values down a tree.

Every kind of declaration has a field for each variable and, for each branch, the sets
of field values that take it. `navigator/trace.js` reads both.
"""

from treewright.compiler.ir.nodes import Condition, Expression, Variable, walk
from treewright.compiler.ir.printing import format_scale_excess
from treewright.compiler.ir.types import BIT, Type, TypeKind
from treewright.compiler.lower.masks import MaskPlan
from treewright.compiler.lower.plan import AnyPlan
from treewright.compiler.masks.geometry import Mask
from treewright.compiler.report import javascript
from treewright.compiler.report.outline import OutlineEntry

type JsonObject = dict[str, object]

_FORMAT_HINTS = {
    TypeKind.DATE: "YYYY-MM-DD",
    TypeKind.DATETIME: "YYYY-MM-DD HH:MM",
    TypeKind.TIME: "HH:MM",
    TypeKind.INSTANT: "YYYY-MM-DD HH:MMZ",
    TypeKind.DURATION: "1h30min or 1:30:00",
    TypeKind.LIST: "a, b or []",
}


class Form:
    """Serializes the fields and branches of one plan."""

    def __init__(self, plan: AnyPlan) -> None:
        self.plan = plan
        self.field_indices = {
            variable: index for index, variable in enumerate(plan.variables)
        }
        # Fields and leaves refer to a JavaScript function by its index here.
        self.formula_indices: dict[str, int] = {}

    def serialize_declaration(self) -> JsonObject:
        mask = self.plan.mask if isinstance(self.plan, MaskPlan) else None
        return {
            "fields": list(map(self.serialize_field, self.field_indices)),
            "mask": _serialize_mask(mask) if mask else None,
        }

    def serialize_node(self, entry: OutlineEntry) -> JsonObject:
        """Return the keys that this kind of declaration adds to the node of `entry`."""
        return {}

    def serialize_field(self, variable: Variable) -> JsonObject:
        field = self.serialize_type(variable.name, variable.type)
        return {**field, "lazy": variable.lazy}

    def serialize_type(self, name: str, value_type: Type) -> JsonObject:
        """Return what the script needs to parse, check and print the field `name`.

        A record in a list has no `name`, so the paths of its fields start at the item.
        """
        kind = value_type.kind
        field: JsonObject = {"name": name, "type": kind}
        if value_type.item:
            item_name = "" if value_type.item.fields else name
            field["item"] = self.serialize_type(item_name, value_type.item)
        elif value_type.fields:
            prefix = f"{name}." if name else ""
            field["fields"] = [
                {**self.serialize_type(prefix + key, field_type), "key": key}
                for key, field_type in value_type.fields
            ]
        elif value_type.choices:
            literals = list(map(value_type.format_literal, value_type.choices))
            field["type"] = "choice"
            field["literals"] = literals
            field["choices"] = [
                choice if isinstance(choice, str) else literal
                for choice, literal in zip(value_type.choices, literals, strict=True)
            ]
        elif value_type is BIT:
            field["choices"] = ["0", "1"]
        elif kind == TypeKind.BOOL:
            field["choices"] = ["false", "true"]

        if self.plan.model:
            if kind == TypeKind.INT:  # a model compares any number with the threshold
                field["type"] = TypeKind.DECIMAL
            return {**field, "hint": _FORMAT_HINTS.get(kind, "number")}
        domain_text = value_type.format_domain()
        hint = _FORMAT_HINTS.get(kind, kind)
        if value_type.scale is not None:
            field["scale"] = value_type.scale
            field["scaleExcessText"] = format_scale_excess(value_type)
            hint += f" places {value_type.scale}"
        is_restricted = bool(value_type.get_closed_domain().bounds)
        return {
            **field,
            "domain": javascript.encode_value_set(value_type.domain),
            "domainText": domain_text,
            "hint": f"{hint} {domain_text}" if is_restricted else hint,
        }

    def serialize_condition(self, condition: Expression) -> list[object]:
        """Return the field index and the value set of each test in a conjunction."""
        tests = (node for node in walk(condition) if isinstance(node, Condition))
        return [
            [
                self.field_indices[test.subject.variable],
                javascript.encode_value_set(test.values),
            ]
            for test in tests
        ]

    def serialize_branches(self, test: object) -> list[list[object] | None]:
        """Return the conditions of each branch of `test`.

        The first is None if it is the negation of a conjunction.
        """
        first, *others = self.plan.get_branch_conditions(test)
        return [
            self.serialize_condition(first) if isinstance(first, Condition) else None,
            *map(self.serialize_condition, others),
        ]


def _serialize_mask(mask: Mask) -> JsonObject:
    """Return a grid in which the planes lie side by side, one empty column apart."""
    offsets = [(0, *offset)[-3:] for offset in mask.pixels.values()]
    front, top, left = map(min, zip(*offsets, strict=True))
    width = max(x for _, _, x in offsets) - left + 2
    columns = [(z - front) * width + x - left for z, _, x in offsets]
    cells = [
        {"row": y - top, "column": column, "block": name in mask.block}
        for name, (_, y, _), column in zip(mask.pixels, offsets, columns, strict=True)
    ]
    return {"cells": cells, "columns": max(columns) + 1}
