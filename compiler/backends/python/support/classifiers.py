"""Definitions that classifier modules copy: argument readers, and C4.5's evaluation.

`_read_value` covers numbers and plain text categories. A module gets `_read_any_value`
as well only if one of its attributes needs it.
"""

from collections.abc import Callable, Collection
from contextlib import suppress
from datetime import UTC, date, datetime
from itertools import accumulate
from math import isnan
from typing import Any, Self
from unicodedata import normalize

from treewright.runtime.io.tabular.folding import fold_spelling


def _read_value(name: str, value: object, domain: Any) -> Any:
    """Return `value` as training reads it, or None if it is missing or unseen."""
    if type(value) is domain and not (isinstance(value, float) and isnan(value)):
        return value
    text = normalize("NFC", str(value)).strip().replace("\xa0", " ")
    if not isinstance(value, str) and text.lower() in {"none", "nan", "nat", "<na>"}:
        return None
    if not isinstance(value, str) and domain in (int, float):
        text = {"False": "0", "True": "1"}.get(text, text)
        with suppress(ValueError):  # as it prints, so that a float32 0.1 is 0.1
            return domain(text) if text.lstrip("-").isdigit() else float(text)
    if not isinstance(value, str) or isinstance(domain, type):
        expected = getattr(domain, "__name__", "str")
        raise TypeError(f"{name} takes {expected} values, not {value!r}")
    if text not in domain and (spelling := fold_spelling(text)) in domain.values():
        seen = next(category for category in domain if domain[category] == spelling)
        raise ValueError(f"{name}: training never saw {text!r}; did you mean {seen!r}?")
    return text if text in domain else None


def _read_date(value: Any, expected: type[date]) -> Any:
    """Convert `value` to UTC, then to `expected`. A date counts as its midnight."""
    if type(value).__name__ == "datetime64" and str(value) != "NaT":  # NumPy's
        value = datetime.fromisoformat(str(value))
    if not isinstance(value, date) or str(value) == "NaT":
        return value
    if not isinstance(value, datetime):
        value = datetime.combine(value, datetime.min.time())
    if value.tzinfo:
        value = value.astimezone(UTC).replace(tzinfo=None)
    return value if expected is datetime else value.date()


def _read_text(text: str, domain: Any) -> str:
    """Return the category that `text` spells in another valid way, else `text`."""

    def clean(spelling: str) -> str:
        spelling = normalize("NFC", spelling).strip().replace("\xa0", " ")
        return spelling.lower() if spelling.lower() in {"true", "false"} else spelling

    if domain is str:
        return normalize("NFC", text).strip().replace("\xa0", " ")
    folded = fold_spelling(text)
    similar = (category for category in domain if domain[category] == folded)
    matches = (category for category in similar if clean(category) == clean(text))
    return text if text in domain else next(matches, text)


def _read_any_value(name: str, value: Any, domain: Any) -> Any:
    """Extend `_read_value` to dates, booleans, and categories of any type."""
    expected = domain if isinstance(domain, type) else type(next(iter(domain)))
    if issubclass(expected, date):
        value = _read_date(value, expected)
    if expected is str and isinstance(value, str):
        value = _read_text(value, domain)
        if domain is not str and value not in domain:
            return _read_value(name, value, domain)
    elif expected is bool and not isinstance(value, str):
        with suppress(TypeError):
            value = _read_value(name, value, int)
        if not isinstance(value, int | float | None):
            raise TypeError(f"{name} takes bool values, not {value!r}")
    elif expected is float or not isinstance(value, expected) or str(value) == "NaT":
        value = _read_value(name, value, expected)
    return value if isinstance(domain, type) or value in domain else None


def _read[Value](
    name: str,
    value: Any,
    domain: type[Value] | Collection[Value],
    convert: Callable[[str, Any, Any], Any] = _read_value,
) -> Value | None:
    """Return `value` if it is a category or a number of `domain`; else `convert` it."""
    if type(domain) is dict:
        is_clean = type(value) in (str, int, bool) and value in domain
    elif domain is float:
        is_clean = type(value) is float and not isnan(value)
    else:
        is_clean = type(value) is int and domain is int
    result: Value | None = value if is_clean else convert(name, value, domain)
    return result


class _Node[Class]:
    # A split, {(attribute, operator, value): subtree}, or a leaf, {class: weight}.
    def __init__(self, tree: dict[Any, Any], domains: Any, classes: Any) -> None:
        self.domains, self.classes, self.read = domains, classes, _read_value
        tests = [key for key in tree if isinstance(key, tuple)]
        self.counts: dict[Class, float] = {} if tests else tree
        self.label: Class = max(tree, key=lambda key: self.counts.get(key, 0))
        self.children: list[Any] = [_Node(tree[t], domains, classes) for t in tests]
        *_, self.weight = accumulate([c.weight for c in self.children] or tree.values())
        self.column = list(domains).index(tests[0][0]) if tests else 0
        self.limit = tests[0][2] if tests and tests[0][1] == "<=" else None
        self.indices = {value: i for i, test in enumerate(tests) for value in test[2:]}

    def descend(self, *row: Any) -> Self:
        node = self  # ends at a leaf, or at the first split whose value is missing
        while node.children and (value := row[node.column]) is not None:
            index = node.indices[value] if node.limit is None else value > node.limit
            node = node.children[index]
        return node

    def predict_proba(self, arguments: Any) -> dict[Class, float]:
        """Send a missing value down every branch, in proportion to its weight."""
        row = [self.read(n, arguments[n], domain) for n, domain in self.domains.items()]
        scores, stack = dict.fromkeys(self.classes, 0.0), [(self.descend(*row), 1.0)]
        while stack:
            node, part = stack.pop()
            for label, count in node.counts.items():
                scores[label] += part * (count / node.weight if count else 1)
            for child in reversed(node.children):
                stack.append((child.descend(*row), part * (child.weight / node.weight)))
        return scores


def _format_reasons(tests: dict[str, str], row: dict[str, Any]) -> list[str]:
    """Return each column's name and test. A missing value is reported as that."""
    reasons = []
    for column, test in tests.items():
        value = row[column]() if callable(row[column]) else row[column]
        reasons.append(f"{column} {'is unknown' if value is None else test}")
    return reasons


def _find_reasons(root: _Node[Any], steps: dict[Any, Any], arguments: Any) -> list[str]:
    """Sum the changes of risk by attribute. Below a missing value, weight each branch."""
    row = [root.read(n, arguments[n], domain) for n, domain in root.domains.items()]
    changes, texts = dict.fromkeys(range(len(row)), 0.0), {}
    pending: list[tuple[_Node[Any], tuple[int, ...], float]] = [(root, (), 1.0)]
    for node, path, part in pending:
        if node.children and (value := row[node.column]) is not None:
            index = (
                node.indices[value] if node.limit is None else int(value > node.limit)
            )
            texts[node.column], change = steps[*path, index]
            changes[node.column] += part * change
            pending.append((node.children[index], (*path, index), part))
            continue
        for index, child in enumerate(node.children):
            pending.append((child, (*path, index), part * child.weight / node.weight))
    columns = sorted(texts, key=changes.__getitem__, reverse=True)
    return [texts[column] for column in columns if changes[column] > 1e-9]
