"""The exceptions that Treewright raises for invalid input."""

from collections.abc import Mapping, Sequence

# Read options that would resolve an error, each with the values to choose from. An
# empty sequence stands for any value: {"dates": ("day-first",), "sheet": ()}.
type SuggestedOptions = Mapping[str, Sequence[str]]


class TreewrightError(Exception):
    """The input is invalid. The message names the location and the cause."""

    def __init__(
        self, *args: object, suggested_options: SuggestedOptions | None = None
    ) -> None:
        super().__init__(*args)
        self.suggested_options = suggested_options or {}


class ImageError(TreewrightError, ValueError):
    """An image or one of its options is invalid."""


class DataError(TreewrightError, ValueError):
    """Tabular data, its metadata or a training option is invalid."""


class NoRowsError(DataError):
    """The training data has no rows."""


class ModelError(TreewrightError, ValueError):
    """A saved model is corrupt, or was written by a newer release."""
