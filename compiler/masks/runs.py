"""Derives the table of a `method bitwise` labeler from its connectivity.

The runtime cuts an image into bands of one or two rows, and bands into runs of connected
pixels. What is left to decide, at each column, is which earlier bands' runs to join. As
for a tree labeler, the runs in view fall into groups that are connected already, and one
join with any run of each new group will do. Earlier bands that touch each other are
connected, and so is a run that ours touched in the column before.
"""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from treewright.compiler.masks.geometry import Mask, Offset, format_direction
from treewright.compiler.masks.labeling import iter_group_representatives
from treewright.compiler.masks.logic.gates import (
    Gate,
    compute_truth_tables,
    make_input,
    make_wire,
)
from treewright.compiler.masks.logic.minimise import minimise_function
from treewright.runtime.image.connectivities import CONNECTIVITIES, list_earlier_steps

ORIGIN = (0, 0, 0)
LEFT = (0, 0, -1)

type Pair = tuple[Offset, Offset]


class WordLoad(NamedTuple):
    """A word that the kernel loads, with the runtime's function that does it."""

    name: str
    reader: str
    offset: Offset


class RunTable(NamedTuple):
    band_rows: int
    reads: Sequence[WordLoad]
    conditions: Sequence[Gate]  # the table's conditions, each with a name
    offsets: Sequence[Offset]  # of the runs that may be joined: planes, bands, columns
    # If all these conditions hold, our run touches another, or two runs are connected.
    contact_conditions: Mapping[Offset, Sequence[Gate]]
    connected: Sequence[tuple[Pair, Sequence[Gate]]]

    def find_feasible_cases(self) -> set[int]:
        """Return the cases that some pixel pattern gives. Bit i of a case is condition i."""
        tables = compute_truth_tables(
            self.conditions, [make_input(read.name) for read in self.reads]
        )
        digits = (f"{table:0{1 << len(self.reads)}b}" for table in reversed(tables))
        return {int("".join(bits), 2) for bits in zip(*digits, strict=True)}

    def find_minimal_joins(self, case: int) -> Iterable[tuple[Offset, ...]]:
        """Yield each minimal set of runs to join in `case`."""
        true_conditions = {
            condition
            for bit, condition in enumerate(self.conditions)
            if case >> bit & 1
        }
        touched = [
            offset
            for offset in self.offsets
            if true_conditions.issuperset(self.contact_conditions[offset])
        ]
        pairs = [
            pair
            for pair, conditions in self.connected
            if true_conditions.issuperset(conditions)
        ]
        return iter_group_representatives(touched, pairs, ORIGIN, touched.__contains__)


def derive_run_table(connectivity: int, mask: Mask | None, by_value: bool) -> RunTable:
    """Derive the table. `mask`, if given, sets the band height and the pixel names."""
    dimensions, max_axes = CONNECTIVITIES[connectivity]
    return (
        _derive_value_table(dimensions, max_axes)
        if by_value
        else _derive_binary_table(dimensions, max_axes, mask)
    )


def _are_adjacent(one: Offset, other: Offset, max_axes: int) -> bool:
    gaps = [abs(a - b) for a, b in zip(one, other, strict=True)]
    return max(gaps) == 1 and sum(gaps) <= max_axes


def _list_scanned_steps(dimensions: int, max_axes: int) -> list[Offset]:
    """Return the steps to neighbours already scanned, face neighbours first."""
    steps = (
        step for step in list_earlier_steps(max_axes) if dimensions == 3 or not step[0]
    )
    return sorted(
        steps, key=lambda step: (sum(map(abs, step)), [(s != 0, s) for s in step])
    )


def _derive_binary_table(dimensions: int, max_axes: int, mask: Mask | None) -> RunTable:
    # Two rows form a band only if any two pixels of neighbouring columns touch.
    rows = min(mask.block_shape[-2] if mask else 2, max_axes, 2)

    def list_contacts(one: Offset, other: Offset) -> list[Pair]:
        """Return the adjacent pixel pairs of two bands, in this column or the previous."""
        pixels = [
            [(z, band * rows + y, x) for x in (0, -1) for y in range(rows)]
            for z, band, _ in (one, other)
        ]
        return [
            (a, b)
            for a, b in itertools.product(*pixels)
            if _are_adjacent(a, b, max_axes)
        ]

    bands = [step for step in _list_scanned_steps(dimensions, 3) if not step[2]]
    offsets = [band for band in bands if list_contacts(ORIGIN, band)]
    # A band that ours cannot touch is worth reading if it can connect two that ours can.
    bands = [
        b
        for b in bands
        if b in offsets or sum(bool(list_contacts(b, o)) for o in offsets) > 1
    ]
    pairs = {
        pair: [
            ends
            for ends in list_contacts(*pair)
            if all(-1 <= y <= rows for _, y, _ in ends)
        ]
        for pair in itertools.combinations([ORIGIN, *bands], 2)
    }
    in_view = {
        pixel for contacts in pairs.values() for pair in contacts for pixel in pair
    }
    order = [ORIGIN, *bands].index
    pixels = sorted(
        in_view, key=lambda p: (order((p[0], p[1] // rows, 0)), p[1], -p[2])
    )
    names = _choose_pixel_names(mask, pixels, rows)

    def make_contact_gate(
        name: str, needed: list[Pair], dont_care: Sequence[Pair] = ()
    ) -> Gate:
        """Return a gate that is 1 if both pixels of a `needed` pair are set.

        Its value is free where a `dont_care` pair is set.
        """

        def get_allowed_outputs(is_set: Mapping[str, bool]) -> set[bool]:
            def has_set_pair(pairs: Sequence[Pair]) -> bool:
                return any(is_set[names[a]] and is_set[names[b]] for a, b in pairs)

            return {False, True} if has_set_pair(dont_care) else {has_set_pair(needed)}

        used = {pixel for pair in needed for pixel in pair}
        inputs = [names[p] for p in sorted(pixels, key=lambda p: -p[2]) if p in used]
        return make_wire(name, minimise_function(inputs, get_allowed_outputs))

    contact_conditions: dict[Offset, list[Gate]] = {}
    connected: list[tuple[Pair, list[Gate]]] = []
    for (one, other), contacts in pairs.items():
        direction = format_direction(other, "_")
        if contacts and one == ORIGIN:
            before = [(a, b) for a, b in contacts if a[2] and b[2]]
            contact_conditions[other] = [
                make_contact_gate(f"touches_{direction}", contacts, before)
            ]
            connected.append(
                ((one, other), [make_contact_gate(f"joined_{direction}", before)])
            )
        elif contacts:
            name = f"{format_direction(one, '_')}_meets_{direction}"
            connected.append(((one, other), [make_contact_gate(name, contacts)]))
    conditions = [
        gate for (gate,) in (*contact_conditions.values(), *(f for _, f in connected))
    ]
    reads = [WordLoad(names[pixel], "shifted", pixel) for pixel in pixels]
    return RunTable(rows, reads, conditions, offsets, contact_conditions, connected)


def _choose_pixel_names(
    mask: Mask | None, pixels: list[Offset], rows: int
) -> dict[Offset, str]:
    """Return the names in `mask` if it has all `pixels`, else names of positions."""
    if mask:
        drawn = {(0, *offset)[-3:]: name for name, offset in mask.pixels.items()}
        if all(pixel in drawn for pixel in pixels):
            return {pixel: drawn[pixel] for pixel in pixels}

    def describe(z: int, y: int, x: int) -> str:
        band, layer = divmod(y, rows)
        row = "" if band or rows == 1 else ("top", "bottom")[layer]
        name = (
            "_".join(filter(None, [format_direction((z, band, 0), "_"), row])) or "here"
        )
        return f"{name}_left" if x else name

    return {pixel: describe(*pixel) for pixel in pixels}


def _derive_value_table(dimensions: int, max_axes: int) -> RunTable:
    """Derive the table for runs of equal pixels: only an equal neighbour is adjacent."""
    _, *offsets = steps = _list_scanned_steps(dimensions, max_axes)
    reads = [
        WordLoad("here", "shifted", ORIGIN),
        WordLoad("as_left", "continues", ORIGIN),
    ]
    reads += [
        WordLoad(f"as_{format_direction(step, '_')}", "equal", step) for step in offsets
    ]
    here, *equal = (make_input(read.name) for read in reads)
    same = dict(zip(steps, equal, strict=True))
    connected = [((ORIGIN, LEFT), [same[LEFT]])] + [
        ((one, other), [same[one], same[other]])
        for one, other in itertools.combinations(steps, 2)
        if _are_adjacent(one, other, max_axes)
    ]
    for step in offsets:
        # Two runs that both go on from the column before were joined there.
        if not step[2] and not _are_adjacent(step, LEFT, max_axes):
            reads.append(
                WordLoad(f"{format_direction(step, '_')}_continues", "continues", step)
            )
            connected.append(
                ((LEFT, step), [same[LEFT], same[step], make_input(reads[-1].name)])
            )
    contact_conditions = {step: [here, same[step]] for step in offsets}
    conditions = [make_input(read.name) for read in reads]
    return RunTable(1, reads, conditions, offsets, contact_conditions, connected)
