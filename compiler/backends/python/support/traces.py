"""The classes that a module copies for a table with `trace`."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple


class Step(NamedTuple):
    """One rule that decided a table, with the values of that evaluation."""

    table: str
    rule: str | int | None  # its name, else its number; None if no rule matched
    values: Mapping[str, object]  # the inputs and lets that were read, and the outputs


class _Trace:
    """Collects the steps of one evaluation of `table`."""

    def __init__(
        self, table: str, inputs: dict[str, object], outputs: list[str]
    ) -> None:
        self._table = table
        self._values = inputs
        self._outputs = outputs
        self._steps: list[Step] = []

    def record[T](self, name: str, value: T) -> T:
        self._values[name] = value
        return value

    def include[T](
        self,
        traced: tuple[T, Iterable[tuple[str, str | int | None, Mapping[str, object]]]],
    ) -> T:
        """Add the steps of a called table, and return its result."""
        result, steps = traced
        self._steps += (Step(*step) for step in steps)
        return result

    def finish[T](
        self, result: T, rule: str | int | None
    ) -> tuple[T, tuple[Step, ...]]:
        return result, (*self._steps, self._make_step(rule, result))

    def finish_collected[T](
        self, result: T, matches: Mapping[str | int, object]
    ) -> tuple[T, tuple[Step, ...]]:
        """Add a step for each rule in `matches`, or one with no rule if it is empty."""
        steps = [self._make_step(*match) for match in matches.items()]
        if not steps:
            steps.append(Step(self._table, None, self._values))
        return result, (*self._steps, *steps)

    def _make_step(self, rule: str | int | None, result: object) -> Step:
        outputs = dict.fromkeys(self._outputs, result)
        if len(outputs) > 1 and isinstance(result, tuple):
            outputs = dict(zip(outputs, result, strict=True))
        return Step(self._table, rule, self._values | outputs)
