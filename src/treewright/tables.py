"""Evaluates a spec's table for many rows at once: on a data frame, or as SQL."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, cast

from treewright.compiler.evaluate.loaded_table import LoadedTable
from treewright.compiler.ir.printing import format_table
from treewright.compiler.pipeline import read_spec
from treewright.runtime.errors import DataError
from treewright.runtime.io.dask_collections import is_lazy
from treewright.runtime.jit.threads import resolve_worker_count

if TYPE_CHECKING:
    from treewright.compiler.backends.arrays.frames import FrameEvaluator

Dialect = Literal["duckdb", "postgres", "postgresql", "sqlite"]
type _SpecTexts = tuple[tuple[Path, str], ...]


class Table:
    """A checked decision table. `load_table` makes one."""

    def __init__(
        self, text: str, path: Path, name: str | None, imported_texts: _SpecTexts = ()
    ) -> None:
        self._spec = text, path, name
        # Each imported spec is read once, so a later edit to it changes no result.
        self._imported_texts = dict(imported_texts)
        load = functools.partial(
            LoadedTable, *self._spec, read_imported_spec=self._read_imported_spec
        )
        self._load = functools.cache(load)
        self._evaluators: dict[bool, FrameEvaluator] = {}
        self.name = self._load(False).plan.name

    def _read_imported_spec(self, path: Path) -> str:
        if (key := path.absolute()) not in self._imported_texts:
            self._imported_texts[key] = read_spec(path)
        return self._imported_texts[key]

    def apply[Frame](
        self, frame: Frame, *, rule: bool = False, workers: int | None = None
    ) -> Frame:
        """Return a frame of the same library, with a column for each output.

        `frame` is from pandas, Polars or Dask, and has a column for each input. `rule`
        adds the number of the deciding rule. A Dask frame or a Polars `LazyFrame`
        gives a lazy one.
        """
        import polars as pl

        from treewright.compiler.backends.arrays.frames import FrameEvaluator
        from treewright.runtime.io.frames.libraries import is_pandas

        if is_lazy(frame) and hasattr(frame, "columns"):
            from treewright.dask.tables import apply_lazily

            return cast(Frame, apply_lazily(self, frame, rule, workers or 1))
        if not (isinstance(frame, pl.DataFrame | pl.LazyFrame) or is_pandas(frame)):
            raise DataError(
                "apply takes a DataFrame of pandas, Polars or Dask, "
                f"not a {type(frame).__name__}"
            )
        if rule not in self._evaluators:
            self._evaluators[rule] = FrameEvaluator(self._load(rule))
        evaluator = self._evaluators[rule]
        if isinstance(frame, pl.LazyFrame):
            worker_count = resolve_worker_count(1 if workers is None else workers)
            return cast(Frame, evaluator.apply_lazily(frame, worker_count))
        return cast(Frame, evaluator.apply(frame, resolve_worker_count(workers)))

    def to_sql(
        self,
        source: str | Sequence[str],
        *,
        dialect: Dialect,
        keep: Sequence[str] = (),
        rule: bool = False,
        places: int = 6,
    ) -> str:
        """Return a query for the outputs of each row of the table or view `source`.

        `source` is a name, or its parts, as in `("sales", "cases")`. The columns in
        `keep` come first, and `rule` adds the number of the deciding rule. DuckDB
        computes with decimal inputs of up to `places` decimal places.
        """
        from treewright.compiler.backends.sql.queries import build_table_query

        return build_table_query(self._load(rule), source, dialect, keep, places)

    @functools.cached_property
    def _rules(self) -> tuple[str, ...]:
        plans = self._load(False).plans.values()
        return tuple(format_table(plan.table) for plan in plans)

    def __reduce__(self) -> tuple[Any, ...]:
        text, path, name = self._spec
        imported_texts = tuple(self._imported_texts.items())
        return _unpickle_table, (
            text,
            path.absolute(),
            name,
            self._rules,
            imported_texts,
        )

    def __repr__(self) -> str:
        return f"<Table {self.name} of {self._spec[1].name}>"


@functools.lru_cache(maxsize=16)
def _unpickle_table(
    text: str,
    path: Path,
    name: str | None,
    rules: tuple[str, ...],
    imported_texts: _SpecTexts,
) -> Table:
    table = Table(text, path, name, imported_texts)
    if table._rules != rules:
        raise DataError(f"{path}: a file that it names has changed since it was loaded")
    return table


def load_table(spec: str | Path, name: str | None = None) -> Table:
    """Compile a table of a `.tw` file in memory. A spec's only table needs no name."""
    return Table(read_spec(Path(spec)), Path(spec), name)
