"""Which axis of a box runs across the lanes, how wide its vectors are, and the order of the other axes."""

from __future__ import annotations

import math
from collections.abc import Sequence

from akg.backends.cpu.loops.addresses import LARGEST_SHUFFLED_STRIDE, panel_width, step_along
from akg.backends.cpu.loops.place import Place
from akg.backends.layout import power_of_two
from akg.dsl.ir.expression import FUNCTIONS, Apply, Axis, Expression, Load, Reduction
from akg.dsl.ir.index import Index, Quotient
from akg.dsl.ir.traversal import loads, walk

Roots = Sequence[Expression | Index]

_LONG = 256  # taken for an extent without a bound
_LONGEST_BODY = 200  # instructions; more parallelism between them than this only spills registers
_LARGE_INDEX = 64  # atoms; a smaller one costs little beside the load that it serves


def length(place: Place, axis: Axis) -> int:
    """The extent at its greatest, or a guess."""
    most = place.ranges.highest(axis.extent)
    return _LONG if math.isinf(most) else max(1, int(most))


def points(place: Place, axes: Sequence[Axis]) -> int:
    return math.prod(length(place, axis) for axis in axes)


def machine_lanes(place: Place, roots: Roots) -> int:
    """How many of the values that are computed fit in a register."""
    sizes = [node.type.bytes for node in walk(*roots) if isinstance(node, Load | Apply) and node.type.is_float]
    sizes = sizes or [node.type.bytes for node in loads(*roots)]
    return max(2, place.target.vector_bytes // max(4, *sizes, 0))


def weight(roots: Roots) -> int:
    """Roughly the instructions for one vector."""
    return sum(12 if node.operation in FUNCTIONS[3:] else 1 for node in walk(*roots) if isinstance(node, Apply))


def vector_width(place: Place, axis: Axis, roots: Roots, registers: int = 4) -> int:
    """Several registers' worth, to hide latencies, if the body is short enough and the axis and its panels long."""
    lanes, extent = machine_lanes(place, roots), length(place, axis)
    # A partial vector of a dynamic extent does the work of a whole one, so it should be a small share of the row.
    fitting = max(1, extent // (lanes * (1 if axis.extent.known else 8)))
    arithmetic = sum(node.size for node in walk(*roots) if isinstance(node, Index) and node.size > _LARGE_INDEX)
    registers = min(registers, max(1, _LONGEST_BODY // max(1, weight(roots) + arithmetic)), fitting)
    panels = [panel_width(node, axis.symbol) or 0 for node in walk(*roots) if isinstance(node, Quotient)]
    limits = [width & -width for width in panels if width & -width >= 4]
    return min(lanes << registers.bit_length() - 1, power_of_two(extent), *limits)


def vector_cost(place: Place, axis: Axis, roots: Roots) -> float:
    """Instructions for each point if this axis runs across the lanes; infinite if lanes would loop differently."""
    ranging = (inner for node in walk(*roots) if isinstance(node, Reduction) for inner in node.axes)
    if any(axis.symbol in inner.extent.symbols for inner in ranging):
        return math.inf
    lanes, extent = machine_lanes(place, roots), length(place, axis)
    steps = [step_along(load, axis) for load in loads(*roots)]
    moving = sum(
        2 * min(lanes, extent) if s is None or abs(s) > LARGEST_SHUFFLED_STRIDE else abs(s) + (s < 0) for s in steps
    )
    return ((weight(roots) + moving + 1) * -(-extent // lanes) + 4) / extent


def by_locality(axes: Sequence[Axis], roots: Roots) -> list[Axis]:
    """The axes, with those that take the shortest steps through memory innermost."""
    accesses = loads(*roots)

    def distance(axis: Axis) -> float:
        steps = [step_along(load, axis) for load in accesses]
        return sum(math.log2(1 + (abs(step) if step is not None else 1 << 20)) for step in steps)

    return sorted(axes, key=distance, reverse=True)
