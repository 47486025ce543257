"""How loads and stores lie in memory: which axis threads should run along, and how many elements each can move."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

from akg.backends.layout import is_multiple, offset_of
from akg.dsl.ir.expression import Axis, Load, Reduction, Select
from akg.dsl.ir.index import Index, Symbol, index, volume
from akg.dsl.ir.ranges import is_pure
from akg.dsl.ir.traversal import Part, parts_of


def runs_along(load: Load, axis: Axis) -> bool:
    return offset_of(load).slope(axis.symbol) == 1


def contiguous_axis(axes: Sequence[Axis], accesses: Iterable[Load]) -> Axis | None:
    """The axis along which most bytes are contiguous, or else the last."""
    candidates = [axis for axis in axes if axis.extent.known != 1]
    weights = {
        load: load.type.bytes * 16 ** sum(axis.symbol in load.symbols for axis in candidates) for load in accesses
    }

    def score(axis: Axis) -> int:
        return sum(weight for load, weight in weights.items() if runs_along(load, axis))

    return max(reversed(candidates), key=score, default=None)


def unconditional(*roots: Part) -> dict[Part, None]:
    """The nodes that are evaluated whenever the roots are, without those inside an arm or a reduction."""
    found: dict[Part, None] = {}
    pending = list(reversed(roots))
    while pending:
        if (node := pending.pop()) not in found:
            found[node] = None
            if not isinstance(node, Reduction):
                pending += [node.condition] if isinstance(node, Select) else reversed(parts_of(node))
    return found


def alignment(loads: Iterable[Load], axis: Axis, width: int, sizes: Collection[Symbol]) -> list[Index] | None:
    """What must be multiples of `width` for the axis to fall into whole, aligned runs of that length in every load.

    None if it never can. The indices are the same for all threads of a block.
    """
    needed = [axis.extent]
    for load in loads:
        if not runs_along(load, axis):
            return None
        start = offset_of(load) - axis.index
        needed.append(index(start.constant))
        for product, factor in start.terms:
            fixed = [part for part in map(index, product) if is_pure(part) and part.symbols <= set(sizes)]
            needed.append(volume(fixed) * factor)
    needed = [value for value in dict.fromkeys(needed) if not is_multiple(value, width)]
    return None if any(value.known is not None for value in needed) else needed
