"""Runs the code that was generated for a spec's tables."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from decimal import DecimalException, DivisionUndefined
from typing import Any, NamedTuple

from treewright.compiler.backends.python.linking import TRACE_SUFFIX, make_flat_name
from treewright.compiler.ir.interpreter import count_call
from treewright.compiler.ir.nodes import Call, Table
from treewright.compiler.ir.policies import LISTING_POLICIES
from treewright.compiler.ir.types import Scalar, Type

type Results = tuple[tuple[Scalar, ...], ...] | None  # None for a null default

type TraceStep = tuple[str, str | int | None, Mapping[str, Scalar]]

UNFETCHED = object()  # the value of a lazy input that a logged case did not fetch


class ErrorResult(NamedTuple):
    cause: str
    is_input_missing: bool = False


def is_error_result(results: object) -> bool:
    return isinstance(results, ErrorResult)


class UnfetchedInputError(LookupError):
    """A lazy input is needed, and the case has no value for it."""


def execute_module(text: str, filename: str) -> dict[str, Any]:
    """Run a generated module with no kernels, and return its namespace.

    The spec's text occurs in `text` only as literals.
    """
    namespace: dict[str, Any] = {"__name__": "tables"}
    exec(compile(text, filename, "exec"), namespace)
    return namespace


class ModuleRunner:
    """Calls the functions in `text`, a module as `ModuleMode.MEMORY` describes it."""

    def __init__(
        self, tables: Sequence[Table], text: str, *, memoize: bool = False
    ) -> None:
        """With `memoize`, each of `tables` runs once for each tuple of arguments."""
        self._module = execute_module(text, "<tables>")
        self._call_counter = itertools.count()
        for name in (make_flat_name(table.name) for table in tables):
            function = functools.partial(self._call_with_limit, self._module[name])
            self._module[name] = functools.cache(function) if memoize else function
        self._get_function = functools.cache(
            lambda table: self._module[make_flat_name(table.name)]
        )

    def _call_with_limit(
        self, function: Callable[..., object], *arguments: object
    ) -> object:
        count_call(self._call_counter)
        return function(*arguments)

    @contextlib.contextmanager
    def transform_results(
        self, table: Table, transform: Callable[[Any], object]
    ) -> Iterator[None]:
        """Within the context, apply `transform` to what `table` returns to other tables."""
        name, function = make_flat_name(table.name), self._get_function(table)
        self._module[name] = lambda *arguments: transform(function(*arguments))
        try:
            yield
        finally:
            self._module[name] = function

    def call(self, table: Table, arguments: Sequence[object]) -> Any:
        """Call the function of `table`. `arguments` has plain values for lazy inputs too."""
        self._call_counter = itertools.count()
        call_arguments = _wrap_lazy_inputs(table, arguments)
        function = self._get_function(table)
        if table.is_model:
            names = (parameter.name for parameter in table.parameters)
            return function(**dict(zip(names, call_arguments, strict=True)))
        return function(*call_arguments)

    def try_call(
        self, table: Table, arguments: Sequence[object]
    ) -> Results | ErrorResult:
        try:
            returned = self.call(table, arguments)
        except UnfetchedInputError as error:
            return ErrorResult(str(error), is_input_missing=True)
        except (ArithmeticError, TypeError, ValueError) as error:
            return ErrorResult(describe_exception(error))
        if returned is None and table.default == ():
            return None
        items = returned if table.policy in LISTING_POLICIES else [returned]
        has_several_outputs = len(get_result_columns(table)) > 1
        return tuple(map(tuple, items) if has_several_outputs else zip(items))


def trace_call(table: Table, arguments: Sequence[object], text: str) -> list[TraceStep]:
    """Return the steps of a call of `table`, in a `TRACED_MEMORY` module's `text`."""
    function = execute_module(text, "<tables>")[
        make_flat_name(table.name) + TRACE_SUFFIX
    ]
    _, steps = function(*_wrap_lazy_inputs(table, arguments))
    return list(steps)


def _wrap_lazy_inputs(table: Table, arguments: Sequence[object]) -> list[object]:
    return [
        (
            functools.partial(_fetch_input, parameter.name, value)
            if parameter.lazy
            else _fetch_input(parameter.name, value)
        )
        for parameter, value in zip(table.parameters, arguments, strict=True)
    ]


def _fetch_input(name: str, value: object) -> object:
    if value is UNFETCHED:
        raise UnfetchedInputError(f"it needs a value for {name}")
    return value


def describe_exception(error: Exception) -> str:
    """Return the cause of an `error` that a generated function raised."""
    # The first argument of a decimal exception lists its conditions, such as 0 / 0.
    is_decimal = isinstance(error, DecimalException)
    if isinstance(error, ZeroDivisionError) or (
        is_decimal and DivisionUndefined in error.args[0]
    ):
        return "it divides by zero"
    if is_decimal:
        return "a calculation is undefined or overflows"
    return str(error)


def iter_calls(table: Table) -> Iterator[Call]:
    return (node for node in table.walk_formulas() if isinstance(node, Call))


@functools.lru_cache(maxsize=16)
def get_result_columns(table: Table) -> tuple[tuple[str, Type], ...]:
    """Return the name and type of each value in a result of `table`."""
    value_type = table.result_type
    return value_type.fields or ((table.outputs[0].name, value_type),)


def get_result_types(table: Table) -> list[Type]:
    return [value_type for _, value_type in get_result_columns(table)]


def format_results(table: Table, results: Results) -> str:
    """Format `results` as an `example` line writes them."""
    value_types, rows = get_result_types(table), ((),) if results is None else results
    return join_result_texts(
        table,
        [
            list(map(Type.format_literal, value_types, row, strict=False))
            for row in rows
        ],
    )


def join_result_texts(table: Table, results: Sequence[Sequence[str]]) -> str:
    """Join the formatted values of `results`. A result with no values is null."""
    if results and not results[0]:
        return "null"
    if table.policy not in LISTING_POLICIES:
        return ", ".join(results[0])
    items = (
        f"({', '.join(texts)})" if len(texts) > 1 else texts[0] for texts in results
    )
    return f"[{', '.join(items)}]"
