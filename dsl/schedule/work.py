"""Rough amounts of work, before any tile is chosen."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping

from akg.dsl.ir.expression import (
    FUNCTIONS,
    Apply,
    Axis,
    Cast,
    Constant,
    Expression,
    IndexValue,
    Load,
    Reduction,
    Select,
)
from akg.dsl.ir.index import Checked, Data, Index, Quotient, Remainder, Symbol, evaluate
from akg.dsl.ir.program import Program, assignments
from akg.dsl.ir.statements import iteration_axes
from akg.dsl.ir.traversal import Part, parts_of

# In vector instructions, counted from the CPU's expansions. Other machines differ by less than these choices notice.
_WEIGHTS = dict.fromkeys(FUNCTIONS, 24) | {"fma": 1, "div": 6, "sqrt": 10, "rsqrt": 14, "exp": 14, "pow": 60}
_WEIGHTS |= {"floordiv": 30, "mod": 30, "fmod": 40}
_GATHER = 12
_SHORT_LOOP = 16  # taken for a range that comes from data
_LARGE_PROBLEM = 1 << 22  # points


class Sizes:
    """Numbers for the dynamic sizes: all alike, and large enough to make tiling matter."""

    def __init__(self, program: Program) -> None:
        self.value = 64
        spaces = [iteration_axes(statement) for statement in assignments(program.body)]
        spaces = [axes for axes in spaces if any(axis.extent.terms for axis in axes)]
        while spaces and max(map(self.points, spaces)) < _LARGE_PROBLEM and self.value < _LARGE_PROBLEM:
            self.value *= 2

    def __call__(self, value: Index, known: Mapping[Symbol, int] | None = None) -> int:
        if not value.terms:
            return value.constant
        try:
            return evaluate(value, defaultdict(lambda: self.value, known or {}))
        except KeyError:
            return _SHORT_LOOP

    def extent(self, axis: Axis) -> int:
        guess = self(axis.extent)
        return max(guess, _SHORT_LOOP if axis.extent.terms else 0)

    def points(self, axes: Iterable[Axis]) -> int:
        return math.prod(map(self.extent, axes))

    def instructions(self, *roots: Expression, along: Symbol | None = None) -> float:
        """The cost of one evaluation; in a loop `along` an axis, without what stays the same."""
        total, seen = 0.0, set()
        pending: list[Part] = list(roots)
        while pending:
            node = pending.pop()
            if node in seen or (along and isinstance(node, Expression) and along not in node.symbols):
                continue
            seen.add(node)
            match node:
                case Reduction(_, axes, value, where):
                    total += self.points(axes) * (self.instructions(value, where) + 1)
                    continue
                case Apply("div", (_, Constant())):
                    total += 1  # it becomes a product
                case Apply(operation):
                    total += _WEIGHTS.get(operation, 1)
                case Load() | Cast() | Select() | IndexValue():
                    total += 1
                case Data() | Checked():
                    total += _GATHER / 2
                case Quotient() | Remainder():
                    total += 0.01  # usually outside the inner loop, but never better than none
            pending += parts_of(node)
        return total
