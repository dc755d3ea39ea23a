"""A trained tree as a PMML 4.4 TreeModel.

PMML's `weightedConfidence` is meant for missing values, but scoring engines differ on
it: pypmml mixes the children of the test and looks no deeper. So where a tree
distributes them, the mix is written out as arithmetic that every engine has. Derived fields give each
node's weight and each class's score, and a child of the root picks the best score
for rows that lack a value. All other rows go down the tree itself.

A row with a misspelled category, which the model rejects, takes a node with no true
child. By the default `noTrueChildStrategy`, it gets no prediction.
"""

import math
import re
import sys
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any, NoReturn
from xml.sax.saxutils import escape, quoteattr

from treewright.runtime.errors import DataError
from treewright.runtime.io.tabular.metadata import Attribute
from treewright.runtime.io.tabular.names import make_unique_name
from treewright.runtime.io.tabular.value_types import Value, get_value_type, to_number
from treewright.runtime.model.formats.formatting import walk_depth_first
from treewright.runtime.model.tree import Branch, TreeModel

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_TYPES = {"float": "double", "double": "double", "boolean": "boolean"}
_OPERATORS = {"<=": "lessOrEqual", ">": "greaterThan", "in": "equal"}
_INTEGER = re.compile("0|-?[1-9][0-9]{0,8}")
_DOUBLE = {"optype": "continuous", "dataType": "double"}
_MAX_INDENT_DEPTH = 40
# The characters that `str.strip` removes, in the syntax of Java's regular expressions.
# It is no character class, because pypmml drops a Constant's text up to a `]`.
_WHITESPACE = r"(?:\s|\p{Z}|\x1c|\x1d|\x1e|\x1f|\x85)"
_WORD_SEPARATORS = r"(\w)(?:\s|_|-)+(?=\w)"  # for Python too; pypmml mangles a `<`


def format_pmml(tree: TreeModel) -> str:
    writer = _Writer(tree)
    model = _format_element(
        "TreeModel",
        [
            *_format_element("MiningSchema", writer.format_mining_fields()),
            *_format_element("Output", writer.format_output_fields()),
            *writer.format_transformations(),
            *writer.format_nodes(),
        ],
        modelName=tree.target.name,
        functionName="classification",
        splitCharacteristic="multiSplit",
    )
    fields = [
        line for attribute in writer.fields for line in _format_data_field(attribute)
    ]
    document = _format_element(
        "PMML",
        [
            *_format_element(
                "Header", [_format_empty_tag("Application", name="Treewright")]
            ),
            *_format_element(
                "DataDictionary", fields, numberOfFields=len(writer.fields)
            ),
            *model,
        ],
        xmlns="http://www.dmg.org/PMML-4_4",
        version="4.4",
    )
    return "\n".join(['<?xml version="1.0" encoding="UTF-8"?>', *document, ""])


def _format_start_tag(name: str, /, **attributes: object) -> str:
    texts = {key: str(value) for key, value in attributes.items()}
    if text := next(filter(_NOT_XML.search, texts.values()), None):
        raise DataError(f"PMML cannot hold the control character in {text!r}")
    return (
        f"<{name}{''.join(f' {key}={quoteattr(text)}' for key, text in texts.items())}>"
    )


def _format_empty_tag(name: str, /, **attributes: object) -> str:
    return f"{_format_start_tag(name, **attributes)[:-1]}/>"


def _format_element(
    name: str, children: Iterable[str], /, **attributes: object
) -> list[str]:
    return [
        _format_start_tag(name, **attributes),
        *(f"  {line}" for line in children),
        f"</{name}>",
    ]


def _format_value(attribute: Attribute, value: Value) -> str:
    text = get_value_type(attribute.type).format(value)
    return text.lower() if attribute.type == "boolean" else text


def _format_threshold(attribute: Attribute, value: Any) -> str:
    """Return `value` as a double, which must still differ from the next value up."""
    if not get_value_type(attribute.type).is_numeric:
        _reject_column(attribute, f"it cannot order values of type {attribute.type}")
    number = to_number(value)
    scale = 1_000_000 if attribute.type == "datetime" else 1
    if isinstance(number, int) and number / scale == (number + 1) / scale:
        _reject_column(
            attribute, f"a double cannot tell {value} from the next value up"
        )
    return repr(number / scale)


def _reject_column(attribute: Attribute, reason: str) -> NoReturn:
    raise DataError(
        f"PMML cannot hold column {attribute.name!r}: {reason}. "
        "Save the model as .twm or .py instead"
    )


def _get_data_type(attribute: Attribute) -> str:
    """Return PMML's type. Dates are doubles: engines disagree on its date types."""
    if attribute.role == "continuous":
        return "double"
    if attribute.type != "integer":
        return _TYPES.get(attribute.type, "string")
    max_magnitude = max(abs(int(str(value))) for value in attribute.values)
    if max_magnitude < 2**31:  # JPMML's integers have 32 bits
        return "integer"
    if attribute.role == "class" and max_magnitude >= 2**53:
        _reject_column(
            attribute, f"a double cannot tell {max_magnitude} from its neighbours"
        )
    return "double" if attribute.role == "class" else "string"


def _normalize_attribute(attribute: Attribute) -> Attribute:
    """Retype text such as 2 or TRUE as most readers do; engines take either form."""
    if attribute.type == "string" and attribute.role == "discrete":
        texts = list(map(str, attribute.values))
        if all(map(_INTEGER.fullmatch, texts)):
            return replace(attribute, type="integer")
        if sorted(map(str.lower, texts)) == ["false", "true"]:
            return replace(attribute, type="boolean")
        normalized = tuple(map(_normalize_text, texts))
        if len(set(normalized)) == len(texts):
            return replace(attribute, values=normalized)
    return attribute


def _normalize_text(text: str) -> str:
    return unicodedata.normalize("NFC", text).replace("\xa0", " ")


def _is_text_input(attribute: Attribute) -> bool:
    return attribute.type == "string" and attribute.role == "discrete"


def _format_field_ref(field: str) -> str:
    return _format_empty_tag("FieldRef", field=field)


def _format_text(text: str) -> str:
    return f'<Constant dataType="string">{escape(text)}</Constant>'


def _build_folding_formula(field: str) -> str:
    """Return `field` without differences of case, word separators and a final period."""
    reference = _format_field_ref(field)
    formula = _format_apply("lowercase", reference)
    for pair in (r"(?s)\A(.*)\.\z", "$1"), (f"(?U){_WORD_SEPARATORS}", "$1_"):
        formula = _format_apply("replace", formula, *map(_format_text, pair))
    return _format_apply("if", _format_apply("isNotMissing", reference), formula)


def _list_folded_spellings(attribute: Attribute) -> list[str]:
    """Return what `_build_folding_formula` gives for the categories, in either case."""
    spellings = {
        re.sub(_WORD_SEPARATORS, r"\1_", convert_case(str(value)).removesuffix("."))
        for value in attribute.values
        for convert_case in (str.lower, str.casefold)
    }
    return sorted(spellings - {""})


def _format_membership_test(field: str, values: Iterable[Value]) -> str:
    matches = (
        _format_empty_tag("NormDiscrete", field=field, value=value, mapMissingTo=0)
        for value in values
    )
    zero = _format_constant(0.0)
    return _format_apply("greaterThan", _format_apply("sum", zero, *matches), zero)


def _build_cleaning_formula(attribute: Attribute) -> str:
    """Return the input without padding, no-break spaces or decomposed accents."""
    field = _format_field_ref(attribute.name)
    padding = f"(?s)\\A{_WHITESPACE}*(.*?){_WHITESPACE}*\\z"
    formula = _format_apply("replace", field, _format_text(padding), _format_text("$1"))
    texts = list(map(str, attribute.values))
    # A model that has two Unicode forms of one text tells them apart.
    is_normalized = all(_normalize_text(text) == text for text in texts)
    characters = set("".join(texts) if is_normalized else "")
    if " " in characters:
        # Engines trim a Constant, so the space is cut out of a longer one.
        start, length = (f'<Constant dataType="integer">{n}</Constant>' for n in (2, 1))
        space = _format_apply("substring", _format_text("a b"), start, length)
        formula = _format_apply("replace", formula, _format_text(r"\xa0"), space)
    decomposed = {c: unicodedata.normalize("NFD", c) for c in characters}
    for character in sorted(characters, key=lambda c: (-len(decomposed[c]), c)):
        if decomposed[character] != character:
            pattern = "".join(f"\\x{{{ord(c):x}}}" for c in decomposed[character])
            formula = _format_apply(
                "replace", formula, _format_text(pattern), _format_text(character)
            )
    return _format_apply("if", _format_apply("isNotMissing", field), formula)


def _format_data_field(attribute: Attribute) -> list[str]:
    # An engine would reject " a" for not being a listed value, before it is trimmed.
    values = () if _is_text_input(attribute) else attribute.values
    return _format_element(
        "DataField",
        (
            _format_empty_tag("Value", value=_format_value(attribute, value))
            for value in values
        ),
        name=attribute.name,
        optype="continuous" if attribute.role == "continuous" else "categorical",
        dataType=_get_data_type(attribute),
    )


def _list_predicates(branch: Branch) -> list[dict[str, str]]:
    """Return the SimplePredicates, any of which makes a row take `branch`."""
    _, attribute, operator, operand, takes_missing = branch
    tests = [{"operator": "isNotMissing"}] if operator == "is known" else []
    if operator != "in" and operand == -math.inf:  # engines spell it in different ways
        comparison = "lessThan" if operator == "<=" else "greaterOrEqual"
        tests = [{"operator": comparison, "value": repr(-sys.float_info.max)}]
    elif operand is not None:
        values = operand if operator == "in" else [operand]
        format_operand = _format_value if operator == "in" else _format_threshold
        tests = [
            {
                "operator": _OPERATORS[operator],
                "value": format_operand(attribute, value),
            }
            for value in values
        ]
    if takes_missing:
        tests.append({"operator": "isMissing"})
    return [{"field": attribute.name} | test for test in tests]


def _format_disjunction(comparisons: list[dict[str, str]]) -> list[str]:
    tags = [
        _format_empty_tag("SimplePredicate", **predicate) for predicate in comparisons
    ]
    if len(tags) == 1:
        return tags
    return _format_element("CompoundPredicate", tags, booleanOperator="or")


def _format_apply(function: str, *arguments: str) -> str:
    return f'<Apply function="{function}">{"".join(arguments)}</Apply>'


def _format_constant(value: float | str) -> str:
    return f'<Constant dataType="double">{value}</Constant>'


def _format_branch_factor(branch: Branch, fraction: float) -> str:
    """Return a formula: 1 if a value takes `branch`, 0 if not, `fraction` if missing."""
    field = _format_field_ref(branch.attribute.name)
    terms = [_format_constant(float(branch.operator == "is known"))]
    for test in _list_predicates(branch):
        if test["operator"] == "equal":  # a Constant would not keep white space
            terms.append(
                _format_empty_tag(
                    "NormDiscrete", field=test["field"], value=test["value"]
                )
            )
        elif "value" in test:
            condition = _format_apply(
                test["operator"], field, _format_constant(test["value"])
            )
            terms = [_format_apply("if", condition, _format_constant(1.0), *terms)]
    factor = _format_apply("sum", *terms) if len(terms) > 1 else terms[0]
    return _format_apply(
        "if", _format_apply("isMissing", field), _format_constant(fraction), factor
    )


class _Writer:
    def __init__(self, tree: TreeModel) -> None:
        tree = replace(tree, metadata=tuple(map(_normalize_attribute, tree.metadata)))
        self.tested = [tree.metadata[column] for column in tree.used_columns]
        self.text_inputs = list(filter(_is_text_input, self.tested))
        self.fields = [*self.tested, tree.target]
        self.prefix = "_"  # of derived fields, which no column's name starts with
        while any(field.name.startswith(self.prefix) for field in self.fields):
            self.prefix += "_"
        # The tree tests a derived field in place of each text input.
        metadata = tuple(
            (
                replace(a, name=f"{self.prefix}category_{a.name}")
                if _is_text_input(a)
                else a
            )
            for a in tree.metadata
        )
        self.input_names = {attribute.name for attribute in tree.metadata}
        self.tree = replace(tree, metadata=metadata)
        self.classes = [_format_value(tree.target, value) for value in tree.classes]

    def format_mining_fields(self) -> Iterator[str]:
        for attribute in self.tested:
            # An unseen category is unknown, but text in place of a number is an error.
            invalid = "asMissing" if attribute.role == "discrete" else "returnInvalid"
            yield _format_empty_tag(
                "MiningField", name=attribute.name, invalidValueTreatment=invalid
            )
        yield _format_empty_tag(
            "MiningField", name=self.tree.target.name, usageType="target"
        )

    def format_output_fields(self) -> Iterator[str]:
        target, taken = self.tree.target, set(self.input_names)
        default_names = {f"probability_{name}" for name in self.classes}

        def allocate_name(name: str) -> str:
            name = (
                make_unique_name(name, taken | default_names) if name in taken else name
            )
            taken.add(name)
            return name

        yield _format_empty_tag(
            "OutputField",
            name=allocate_name(f"predicted_{target.name}"),
            optype="categorical",
            dataType=_get_data_type(target),
            feature="predictedValue",
        )
        for label, name in enumerate(self.classes):
            field = _DOUBLE | {"name": allocate_name(f"probability_{name}")}
            if self.tree.distributes_missing:
                score = self._format_reference(f"score_{label}")
                if self.text_inputs:
                    count = self._format_reference("misspellings")
                    is_valid = _format_apply("equal", count, _format_constant(0.0))
                    score = _format_apply("if", is_valid, score)
                yield from _format_element(
                    "OutputField", [score], **field, feature="transformedValue"
                )
            else:
                yield _format_empty_tag(
                    "OutputField", **field, feature="probability", value=name
                )

    def format_transformations(self) -> list[str]:
        fields = [line for a in self.text_inputs for line in self._derive_category(a)]
        if self.text_inputs:
            fields += self._derive_misspelling_count()
        if self.tree.distributes_missing:
            fields += self._derive_scores()
        return _format_element("LocalTransformations", fields) if fields else []

    def _derive_category(self, attribute: Attribute) -> Iterator[str]:
        """Yield three fields: the cleaned input, the same if it is seen, and else folded."""
        cleaned = f"{self.prefix}text_{attribute.name}"
        is_seen = _format_membership_test(cleaned, attribute.values)
        formulas = {
            cleaned: _build_cleaning_formula(attribute),
            f"{self.prefix}category_{attribute.name}": _format_apply(
                "if", is_seen, _format_field_ref(cleaned)
            ),
            f"{self.prefix}unseen_{attribute.name}": _format_apply(
                "if", _format_apply("not", is_seen), _build_folding_formula(cleaned)
            ),
        }
        for name, formula in formulas.items():
            yield from _format_element(
                "DerivedField",
                [formula],
                name=name,
                optype="categorical",
                dataType="string",
            )

    def _derive_misspelling_count(self) -> list[str]:
        one, zero = _format_constant(1.0), _format_constant(0.0)
        tests = (
            _format_membership_test(
                f"{self.prefix}unseen_{attribute.name}",
                _list_folded_spellings(attribute),
            )
            for attribute in self.text_inputs
        )
        terms = (_format_apply("if", test, one, zero) for test in tests)
        formula = _format_apply("sum", zero, *terms)
        name = f"{self.prefix}misspellings"
        return _format_element("DerivedField", [formula], name=name, **_DOUBLE)

    def _derive_scores(self) -> Iterator[str]:
        tree, one = self.tree, _format_constant(1.0)
        formulas = {"weight_0": _format_apply("*", one, one)}
        terms: list[list[str]] = [[_format_constant(0.0)] for _ in self.classes]
        for node, _, _ in walk_depth_first(tree):
            weight = self._format_reference(f"weight_{node}")
            branches = tree.get_branches(node)
            for branch in branches:
                fraction = tree.weight_fractions[branch.child]
                if node in tree.missing_branch:
                    fraction = branch.takes_missing
                factor = _format_branch_factor(branch, float(fraction))
                formulas[f"weight_{branch.child}"] = _format_apply("*", weight, factor)
            if not branches:
                for label, probability in enumerate(tree.distributions[node].tolist()):
                    if probability > 0:
                        terms[label].append(
                            _format_apply("*", weight, _format_constant(probability))
                        )
        scores = [
            self._format_reference(f"score_{label}") for label in range(len(terms))
        ]
        for label, summed in enumerate(terms):
            formulas[f"score_{label}"] = _format_apply("sum", *summed)
        formulas["best"] = _format_apply("max", *scores)
        for label, score in enumerate(scores):
            formulas[f"behind_{label}"] = _format_apply(
                "-", self._format_reference("best"), score
            )
        fields = (
            _format_element(
                "DerivedField", [formula], name=self.prefix + name, **_DOUBLE
            )
            for name, formula in formulas.items()
        )
        return chain.from_iterable(fields)

    def format_nodes(self) -> Iterator[str]:
        tree, open_count = self.tree, 0
        predicates = {0: ["<True/>"]}
        for node, depth, _ in walk_depth_first(tree):
            yield from self._close_nodes(open_count, depth)
            open_count = depth + 1
            margin = "  " * min(depth, _MAX_INDENT_DEPTH)
            yield margin + _format_start_tag(
                "Node",
                id=node,
                score=self.classes[tree.labels[node]],
                recordCount=float(tree.weights[node]),
            )
            predicates |= {
                b.child: _format_disjunction(_list_predicates(b))
                for b in tree.get_branches(node)
            }
            children = predicates.pop(node)
            if tree.weights[node] or tree.probabilities is not None:
                children += self._format_distribution(node)
            if node == 0 and self.text_inputs:
                children += self._format_misspelling_node()
            if node == 0 and tree.distributes_missing:
                children += self._format_missing_value_node()
            yield from (f"{margin}  {line}" for line in children)
        yield from self._close_nodes(open_count, 0)

    @staticmethod
    def _close_nodes(open_count: int, depth: int) -> Iterator[str]:
        for level in reversed(range(depth, open_count)):
            yield f"{'  ' * min(level, _MAX_INDENT_DEPTH)}</Node>"

    def _format_reference(self, derived: str) -> str:
        return _format_field_ref(self.prefix + derived)

    def _format_distribution(self, node: int) -> Iterator[str]:
        counts, probabilities = self.tree.counts[node], self.tree.distributions[node]
        for name, count, probability in zip(
            self.classes, counts, probabilities, strict=True
        ):
            yield _format_empty_tag(
                "ScoreDistribution",
                value=name,
                recordCount=count,
                probability=probability,
            )

    def _format_misspelling_node(self) -> list[str]:
        field = f"{self.prefix}misspellings"
        test = _format_disjunction(
            [{"field": field, "operator": "greaterThan", "value": "0"}]
        )
        dead_end = _format_element(
            "Node", ["<False/>"], id="none", score=self.classes[0]
        )
        return _format_element("Node", [*test, *dead_end], id="misspelled")

    def _format_missing_value_node(self) -> list[str]:
        names = (self.tree.metadata[column].name for column in self.tree.used_columns)
        children = _format_disjunction(
            [{"field": name, "operator": "isMissing"} for name in names]
        )
        for label, name in enumerate(self.classes):
            field = f"{self.prefix}behind_{label}"
            best = _format_empty_tag(
                "SimplePredicate", field=field, operator="lessOrEqual", value=0
            )
            children += _format_element(
                "Node", [best], id=f"unknown_{label}", score=name
            )
        return _format_element("Node", children, id="unknown")
