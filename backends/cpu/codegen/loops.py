"""Loops over the axes of a box, and the choice of the axis that runs across the lanes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from akg.backends.cpu.builder import LlvmValue
from akg.backends.cpu.codegen.access import LARGEST_SHUFFLED_STRIDE, Lanes
from akg.backends.cpu.codegen.addresses import panel_width, stride
from akg.backends.cpu.codegen.scope import LoopScope
from akg.backends.layout import is_multiple, power_of_two
from akg.dsl.ir.expression import FUNCTIONS, Apply, Axis, Expression, Load, Reduction
from akg.dsl.ir.index import Greatest, Index, Least, Quotient, index
from akg.dsl.ir.ranges import Ranges
from akg.dsl.ir.traversal import loads, walk
from akg.dsl.ir.types import Type

Body = Callable[[LoopScope], None]
Roots = Sequence[Expression | Index]

_LONG = 256  # taken for an extent without a bound
_LONGEST_BODY = 200  # instructions; more parallelism between them than this only spills registers
_LARGE_INDEX = 64  # atoms; a smaller one costs little beside the load that it serves
_SMALL_INDEX = 16  # atoms; each minimum in it doubles the cases


def nest(scope: LoopScope, axes: Sequence[Axis], roots: Roots, body: Body) -> None:
    """Scalar loops. What `roots` have in common between iterations is computed outside them."""
    if not axes:
        body(scope)
        return
    scope.hoist(roots)
    with scope.function.loop(0, scope.index(axes[0].extent)) as position:
        nest(scope.at(axes[0], position), axes[1:], roots, body)


def strip_mine(
    scope: LoopScope,
    axis: Axis,
    width: int,
    body: Body,
    span: tuple[LlvmValue, LlvmValue] | None = None,
    narrow: bool = True,
) -> None:
    """Whole vectors along the axis, or along a span that starts on one, and then a partial vector for what is left.

    With `narrow` and no span, the partial vector is no wider than it needs to be.
    """
    function, known = scope.function, None if span else axis.extent.known
    start, stop = span or (function.constant(0, Type.I64), scope.index(axis.extent))
    if known == width:
        body(scope.at(axis, start, Lanes(width)))
    elif known is None or known > width:
        with function.loop(start, stop - (width - 1), width) as position:
            body(scope.at(axis, position, Lanes(width)))
    if is_multiple(axis.extent, width):
        return

    def tail(left: int) -> Lanes:
        last = min(width, power_of_two(left)) if narrow and not span else width
        return Lanes(last, None if left == last else left)

    if known is not None:
        body(scope.at(axis, function.constant(known - known % width, Type.I64), tail(known % width)))
        return
    rest, possible = (stop - start) & (width - 1), _remainders(axis.extent, width) - {0}
    if not possible:
        return
    with function.when((stop > start) & rest.differs(0)):
        body(scope.at(axis, stop - rest, tail(*possible) if len(possible) == 1 else Lanes(width, rest)))


def _remainders(extent: Index, width: int) -> set[int]:
    """What the extent may leave over. That of a tile of a static dimension is a minimum, and has two cases at most."""
    for product, factor in extent.terms:
        if factor % width:
            if len(product) == 1 and isinstance(atom := product[0], Least | Greatest) and extent.size <= _SMALL_INDEX:
                sides = [extent + (side - index(atom)) * factor for side in (atom.left, atom.right)]
                return _remainders(sides[0], width) | _remainders(sides[1], width)
            return set(range(width))
    return {extent.constant % width}


def length(axis: Axis, ranges: Ranges) -> int:
    """The extent at its greatest, or a guess."""
    most = ranges.highest(axis.extent)
    return _LONG if math.isinf(most) else max(1, int(most))


def machine_lanes(scope: LoopScope, roots: Roots) -> int:
    """How many of the values that are computed fit in a register."""
    sizes = [node.type.bytes for node in walk(*roots) if isinstance(node, Load | Apply) and node.type.is_float]
    sizes = sizes or [node.type.bytes for node in loads(*roots)]
    return max(2, scope.frame.target.vector_bytes // max(4, *sizes, 0))


def weight(roots: Roots) -> int:
    """Roughly the instructions for one vector."""
    return sum(12 if node.operation in FUNCTIONS[3:] else 1 for node in walk(*roots) if isinstance(node, Apply))


def vector_width(scope: LoopScope, axis: Axis, roots: Roots, registers: int = 4) -> int:
    """Several registers' worth, to hide latencies, if the body is short enough and the axis and its panels long."""
    lanes, extent = machine_lanes(scope, roots), length(axis, scope.ranges)
    # A partial vector of a dynamic extent does the work of a whole one, so it should be a small share of the row.
    fitting = max(1, extent // (lanes * (1 if axis.extent.known else 8)))
    arithmetic = sum(node.size for node in walk(*roots) if isinstance(node, Index) and node.size > _LARGE_INDEX)
    registers = min(registers, max(1, _LONGEST_BODY // max(1, weight(roots) + arithmetic)), fitting)
    panels = [panel_width(node, axis.symbol) or 0 for node in walk(*roots) if isinstance(node, Quotient)]
    limits = [width & -width for width in panels if width & -width >= 4]
    return min(lanes << registers.bit_length() - 1, power_of_two(extent), *limits)


def step_along(load: Load, axis: Axis) -> int | None:
    """The distance between the elements of neighbouring points, if it is a constant."""
    step = stride(load.subscripts[0], axis.symbol, 4)
    return None if step is None else step.known


def vector_cost(scope: LoopScope, axis: Axis, roots: Roots) -> float:
    """Instructions for each point if this axis runs across the lanes; infinite if lanes would loop differently."""
    ranging = (inner for node in walk(*roots) if isinstance(node, Reduction) for inner in node.axes)
    if any(axis.symbol in inner.extent.symbols for inner in ranging):
        return math.inf
    lanes, extent = machine_lanes(scope, roots), length(axis, scope.ranges)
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


def unrolled(
    scope: LoopScope, axis: Axis, times: int, body: Body, span: tuple[LlvmValue, LlvmValue] | None = None
) -> None:
    """A scalar loop along the axis or a span of it, with several copies of its body."""

    def each(points: Sequence[LoopScope]) -> None:
        for point in points:
            body(point)

    in_groups(scope, axis, times, each, span)


def in_groups(
    scope: LoopScope,
    axis: Axis,
    size: int,
    body: Callable[[Sequence[LoopScope]], None],
    span: tuple[LlvmValue, LlvmValue] | None = None,
) -> None:
    """A scalar loop whose body takes `size` neighbouring points, a power of two, and then the last few one by one."""
    function = scope.function
    start, stop = span or (function.constant(0, Type.I64), scope.index(axis.extent))
    with function.loop(start, stop - (size - 1), size) as position:
        body([scope.at(axis, position + n if n else position) for n in range(size)])
    if not is_multiple(axis.extent, size):
        with function.loop(stop - (function.intrinsic("smax", stop - start, 0) & (size - 1)), stop) as position:
            body([scope.at(axis, position)])
