"""Errors in a row of a data frame. Each is also the built-in error of a single call."""

from treewright.runtime.errors import DataError


class RowTypeError(DataError, TypeError):
    """A row holds a value of the wrong type."""

    def __init__(self, message: str, has_unexpected_text: bool = False) -> None:
        super().__init__(message)
        self.has_unexpected_text = has_unexpected_text  # for an input that is not text


class RowArithmeticError(DataError, ArithmeticError):
    """A row divides by zero, or its result overflows."""
