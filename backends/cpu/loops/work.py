"""Upper bounds on work, which tell the code that may run long, and so must poll, from the code that is short.

Work is counted in evaluations of one node at one point, which take from 0.01 to a few nanoseconds.
"""

from __future__ import annotations

import math
from collections.abc import Iterable

from akg.dsl.ir.expression import Axis, Reduction
from akg.dsl.ir.kernel import For, If, Kernel, Operation, Step, box_of, expressions_of
from akg.dsl.ir.ranges import Ranges
from akg.dsl.ir.traversal import walk

SHORT = 1 << 28


def most_work(steps: Iterable[Step], ranges: Ranges) -> float:
    """An upper bound, which is infinite if it depends on sizes or data."""
    work = 0.0
    for step in steps:
        match step:
            case For(axis, body):
                work += most_points([axis], ranges) * (1 + most_work(body, ranges.inside([axis])))
            case Kernel(grid=grid, body=body):
                work += most_points(grid, ranges) * (1 + most_work(body, ranges.inside(grid)))
            case If(_, then, otherwise):
                work += most_work(then + otherwise, ranges)
            case _:
                nested = [a for node in walk(*expressions_of(step)) if isinstance(node, Reduction) for a in node.axes]
                work += most_points([*box_of(step), *nested], ranges) * weight(step)

    return work


def most_points(axes: Iterable[Axis], ranges: Ranges) -> float:
    return math.prod(float(max(1, ranges.highest(axis.extent))) for axis in axes)


def weight(operation: Operation) -> int:
    """The work at one point, without the loops of nested reductions."""
    return sum(1 for _ in walk(*expressions_of(operation)))
