"""A trained tree's tests and leaves, as text."""

import math
from collections.abc import Iterator, Sequence

from treewright.runtime.io.display import escape_control_characters
from treewright.runtime.io.tabular.value_types import Value, get_value_type
from treewright.runtime.model.conditions import ColumnCondition
from treewright.runtime.model.tree import Branch, TreeModel

_MAX_LISTED_CATEGORIES = 4  # past this, a condition lists those it excludes if fewer


def format_model_value(type_name: str, value: Value) -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return escape_control_characters(get_value_type(type_name).format(value))


def list_output_names(tree: TreeModel, proba: bool, leaf: bool) -> list[str]:
    """Return the names of the columns that scoring writes, in every format."""
    format_class = get_value_type(tree.target.type).format
    names = [f"probability_{format_class(value)}" for value in tree.classes if proba]
    return ["prediction", *names, *(["leaf"] if leaf else [])]


def format_weight(weight: float) -> str:
    return f"{weight:,.2f}".rstrip("0").rstrip(".")


def format_rate(rate: float) -> str:
    """Return a percentage with two significant digits or more, or "-" for NaN."""
    if math.isnan(rate):
        return "-"
    distance = min(rate, 1 - rate)
    decimals = -math.floor(math.log10(distance)) - 1 if distance > 0 else 1
    return f"{rate:.{min(max(decimals, 1), 6)}%}"


def format_branch_labels(tree: TreeModel, node: int) -> list[str]:
    """Return the label of each branch of `node`: "= sunny", or "<= 75" and "> 75"."""
    return list(map(format_branch, list_reachable_branches(tree, node)))


def list_reachable_branches(tree: TreeModel, node: int) -> list[Branch]:
    """Return `node`'s branches, less the categories or missing value that cannot reach it."""
    branches = tree.get_branches(node)
    if branches and (tree.missing_branch or tree.sets):
        child, reachable = node, ColumnCondition(branches[0].attribute)
        while child:
            parent = int(tree.parents[child])
            if tree.split_columns[parent] == tree.split_columns[node]:
                taken = tree.get_incoming_branch(child)
                if parent not in tree.missing_branch:
                    taken = taken._replace(takes_missing=True)
                reachable = reachable.restrict(taken)
            child = parent
        branches = [_drop_unreachable_values(b, reachable) for b in branches]
    return branches


def _drop_unreachable_values(branch: Branch, reachable: ColumnCondition) -> Branch:
    condition = reachable.restrict(branch)
    branch = branch._replace(takes_missing=condition.admits_missing)
    if branch.operator == "in" and condition.categories:
        return branch._replace(operand=condition.categories)
    if branch.operator == "in" and condition.admits_missing:
        return branch._replace(operator="is unknown", operand=None)
    return branch


def format_branch(branch: Branch) -> str:
    _, attribute, operator, operand, takes_missing = branch
    if operand is None:
        return operator
    if operator != "in":
        label = f"{operator} {format_model_value(attribute.type, operand)}"
    else:
        label = _format_membership(
            [format_model_value(attribute.type, v) for v in operand]
        )
    return f"{label} or unknown" if takes_missing else label


def _format_membership(texts: Sequence[str]) -> str:
    return f"= {texts[0]}" if len(texts) == 1 else f"in {{{', '.join(texts)}}}"


def format_rule(conditions: Sequence[ColumnCondition]) -> str:
    """Return text such as "12 < months <= 24 and (plan = basic or unknown)"."""
    tests = []
    for condition in conditions:
        name = escape_control_characters(condition.attribute.name)
        lower, upper = _format_bounds(condition)
        if not condition.admits_present:
            tests.append(f"{name} is unknown" if condition.admits_missing else "never")
            continue
        if condition.categories:
            texts, is_negated = _list_categories(condition)
            test = _format_membership(texts)
            if is_negated:
                test = f"!{test}" if len(texts) == 1 else f"not {test}"
            test = f"{name} {test}"
        elif upper:
            test = f"{lower} < {name} <= {upper}" if lower else f"{name} <= {upper}"
        else:
            test = f"{name} > {lower}" if lower else f"{name} is known"
        if condition.admits_missing:
            test = (
                f"({test} or unknown)" if len(conditions) > 1 else f"{test} or unknown"
            )
        tests.append(test)
    return " and ".join(tests) or "always"


def describe_present_values(condition: ColumnCondition) -> str:
    """Return words that are true of a value that passes, such as "is at most 12"."""
    if not condition.admits_present:
        return "is unknown"
    if condition.categories:
        texts, is_negated = _list_categories(condition)
        choices = " or ".join(filter(None, [", ".join(texts[:-1]), texts[-1]]))
        return f"is not {choices}" if is_negated else f"is {choices}"
    is_temporal = condition.attribute.type in ("date", "datetime")
    comparisons = ("after", "no later than") if is_temporal else ("over", "at most")
    pairs = zip(comparisons, _format_bounds(condition), strict=True)
    bounds = [f"{comparison} {bound}" for comparison, bound in pairs if bound]
    return f"is {' and '.join(bounds) or 'known'}"


def _format_bounds(condition: ColumnCondition) -> list[str]:
    """Return the lower and the upper bound, each as "" if there is none."""
    return [
        "" if bound is None else format_model_value(condition.attribute.type, bound)
        for bound in (condition.lower, condition.upper)
    ]


def _list_categories(condition: ColumnCondition) -> tuple[list[str], bool]:
    """Return the categories to show, and whether they are the excluded ones."""
    attribute, categories = condition.attribute, condition.categories or ()
    excluded_count = len(attribute.values) - len(categories)
    is_long = len(categories) > _MAX_LISTED_CATEGORIES
    if is_negated := is_long and 0 < excluded_count < len(categories):
        admitted = set(categories)
        categories = tuple(v for v in attribute.values if v not in admitted)
    return [format_model_value(attribute.type, v) for v in categories], is_negated


def format_tested_column(tree: TreeModel, node: int) -> str:
    return escape_control_characters(tree.metadata[tree.split_columns[node]].name)


def format_node_class(tree: TreeModel, node: int) -> str:
    return format_model_value(tree.target.type, tree.classes[tree.labels[node]])


def compute_error_weight(tree: TreeModel, node: int) -> float:
    return max(float(tree.weights[node] - tree.counts[node][tree.labels[node]]), 0.0)


def format_support(weight: float, error_weight: float) -> str:
    """Return text such as "12 cases, 1 wrong"."""
    total, errors = format_weight(weight), format_weight(error_weight)
    support = "1 case" if total == "1" else f"{total} cases"
    return support if errors == "0" else f"{support}, {errors} wrong"


def walk_depth_first(tree: TreeModel) -> Iterator[tuple[int, int, str]]:
    """Yield each node in pre-order, with its depth and its incoming branch's label."""
    stack = [(0, 0, "")]
    while stack:
        node, depth, label = stack.pop()
        yield node, depth, label
        if children := tree.get_children(node):
            edges = zip(children, format_branch_labels(tree, node), strict=True)
            stack += reversed([(child, depth + 1, text) for child, text in edges])
