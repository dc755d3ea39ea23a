"""Converts between offsets in a `Source` and the positions of a client's document."""

from bisect import bisect_right
from itertools import accumulate

from lsprotocol import types
from pygls.workspace import PositionCodec

from treewright.compiler.syntax.diagnostics import Source, Span


class PositionMap:
    """Columns count the code units that `codec` negotiated, by default UTF-16's.

    pygls's own conversions split lines with `str.splitlines`, and so also at form feeds
    and U+2028, which end a line in neither the protocol nor a spec.
    """

    def __init__(self, text: str, codec: PositionCodec) -> None:
        self._source = Source(text, "")
        self._count_units = codec.client_num_units
        # `Source` drops a byte-order mark, which the client counts if it sent one.
        self._mark_units = self._count_units("\ufeff") if text[:1] == "\ufeff" else 0

    def to_range(self, span: Span) -> types.Range:
        return types.Range(self.to_position(span.start), self.to_position(span.end))

    def to_position(self, offset: int) -> types.Position:
        span = Span(offset, offset)
        line_index = self._source.get_line_number(span) - 1
        column_index = self._source.get_column_number(span) - 1
        units = self._count_units(self._source.lines[line_index][:column_index])
        return types.Position(line_index, units + self._get_first_unit(line_index))

    def to_offset(self, position: types.Position) -> int:
        """Return the offset of `position`, clamped to its line and to the document."""
        lines = self._source.lines
        if position.line >= len(lines):
            return len(self._source.text)
        units = position.character - self._get_first_unit(position.line)
        character_ends = list(accumulate(map(self._count_units, lines[position.line])))
        line_start = sum(len(line) + 1 for line in lines[: position.line])
        return line_start + bisect_right(character_ends, units)

    def get_full_range(self) -> types.Range:
        end = self.to_position(len(self._source.text))
        return types.Range(types.Position(0, 0), end)

    def _get_first_unit(self, line_index: int) -> int:
        return 0 if line_index else self._mark_units
