"""Rough amounts of work, before any tile is chosen."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from akg.dsl.analysis.panels import panels_of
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
from akg.dsl.ir.program import ENDLESS, Assign, Branch, Interface, Loop, Program, Statement, assignments
from akg.dsl.ir.statements import iteration_axes, reduction_of
from akg.dsl.ir.traversal import Part, loads, parts_of

# In vector instructions, counted from the CPU's expansions. Other machines differ by less than these choices notice.
_WEIGHTS = dict.fromkeys(FUNCTIONS, 24) | {"fma": 1, "div": 6, "sqrt": 10, "rsqrt": 14, "exp": 14, "pow": 60}
_WEIGHTS |= {"floordiv": 30, "mod": 30, "fmod": 40}
_GATHER = 12
_SHORT_LOOP = 16  # taken for a range that comes from data
_LARGE_PROBLEM = 1 << 22  # points
_MODEST_ROWS = 128  # such as the tokens of a paragraph


class Sizes:
    """Numbers for the dynamic sizes: all alike, and large enough to make tiling matter.

    A network's layers are large whatever its sizes. It is planned for a modest input, alone in its batch, since a
    larger batch only adds tasks. The variable of a loop with a fixed length is taken at its middle.
    """

    def __init__(self, program: Program) -> None:
        self.value = 64
        self.batch: Symbol | None = None
        self.middles = dict(_middles(program.body))
        statements = [s for s in assignments(program.body) if any(axis.extent.terms for axis in iteration_axes(s))]
        if layers := [rows for statement in statements if (rows := _rows_of_layer(statement))]:
            self.value = _MODEST_ROWS
            leading = (p.tensor.shape[0].atom for p in program.interface.parameters if len(p.tensor.shape) > 1)
            self.batch = next((atom for atom in leading if isinstance(atom, Symbol)), None)
            if max(map(self.points, layers)) < _MODEST_ROWS:  # the batch was all the rows that it had
                self.batch = None
            return
        spaces = [iteration_axes(statement) for statement in statements]
        while spaces and max(map(self.points, spaces)) < _LARGE_PROBLEM and self.value < _LARGE_PROBLEM:
            self.value *= 2

    @classmethod
    def fixed(cls, value: int) -> Sizes:
        """With this number for every dynamic size."""
        sizes = cls(Program(Interface("", ()), ()))
        sizes.value = value
        return sizes

    def __call__(self, value: Index, known: Mapping[Symbol, int] | None = None) -> int:
        if not value.terms:
            return value.constant
        sizes = defaultdict(lambda: self.value, {**self.middles, **(known or {})})
        if self.batch:
            sizes.setdefault(self.batch, 1)
        try:
            return evaluate(value, sizes)
        except KeyError:
            return _SHORT_LOOP

    def extent(self, axis: Axis) -> int:
        guess = _SHORT_LOOP if axis.extent is ENDLESS else self(axis.extent)
        return max(guess, _SHORT_LOOP if axis.extent.terms and axis.extent.symbols != {self.batch} else 0)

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


def _middles(block: Iterable[Statement]) -> Iterator[tuple[Symbol, int]]:
    for statement in block:
        match statement:
            case Loop(axis, body):
                if axis.extent.known and axis.extent is not ENDLESS:
                    yield axis.symbol, axis.extent.known // 2
                yield from _middles(body)
            case Branch(_, then, otherwise):
                yield from _middles(then + otherwise)


def _rows_of_layer(statement: Assign) -> list[Axis]:
    """If the statement multiplies by packed weights, the axes along which it reuses them."""
    weights = [load for load in loads(statement.value) if panels_of(load)] if reduction_of(statement) else []
    return [axis for axis in statement.axes if weights and axis.symbol not in weights[0].symbols]
