"""The liberties that the language gives us with floats: windows spelt out, FMAs, and reciprocals.

A value that is computed twice must have the same bits both times. So each choice is made once for the whole program,
for all expressions that differ only in their subscripts.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from itertools import product

from akg.dsl.analysis.contractions import contractions_in
from akg.dsl.ir.expression import (
    BITCASTS,
    COMBINE,
    COMPARISONS,
    FLOAT_TESTS,
    ROUNDING,
    Apply,
    Cast,
    Constant,
    Expression,
    IndexValue,
    Load,
    Reduction,
    Tensor,
    apply,
    constant,
    identity,
    select,
)
from akg.dsl.ir.index import index, symbol
from akg.dsl.ir.program import Assign, Program, assignments
from akg.dsl.ir.ranges import Ranges
from akg.dsl.ir.statements import map_assigns
from akg.dsl.ir.traversal import Replacement, Rewriter, Substitution, walk
from akg.dsl.ir.types import Type
from akg.dsl.transforms.constants import is_invertible
from akg.dsl.transforms.normalise import simplify

LARGEST_UNROLLED_WINDOW, _LARGEST_UNROLLED = 9, 160  # points, and nodes in all
_SHORTEST_ROW = 32  # that repays taking a reciprocal
# The last bit of an operand can decide these.
_EXACTING = (*COMPARISONS, *FLOAT_TESTS, *ROUNDING, *BITCASTS, "floordiv", "mod", "fmod", "sign")


def unroll_windows(program: Program) -> Program:
    """A reduction of a few points becomes plain arithmetic, which can be inlined and vectorised along any axis."""

    def unroll(statement: Assign, ranges: Ranges) -> list[Assign]:
        def spell(node: Expression) -> Expression:
            if (
                not isinstance(node, Reduction)
                or node.kind not in COMBINE
                or any(contractions_in(statement.axes, node))
            ):
                return node
            counts = [axis.extent.known or LARGEST_UNROLLED_WINDOW + 1 for axis in node.axes]
            if math.prod(counts) > min(LARGEST_UNROLLED_WINDOW, _LARGEST_UNROLLED / sum(1 for _ in walk(node.value))):
                return node
            term = select(node.where, node.value, identity(node.kind, node.type))
            points = [
                dict(zip((a.symbol for a in node.axes), map(index, p), strict=True))
                for p in product(*map(range, counts))
            ]
            return reduce(
                lambda a, b: _combine(COMBINE[node.kind], a, b), (Substitution(point)(term) for point in points)
            )

        value = Replacement(spell)(statement.value)
        return [statement if value is statement.value else simplify(replace(statement, value=value), ranges)]

    return map_assigns(program, unroll)


def _combine(operation: str, total: Expression, term: Expression) -> Expression:
    if operation == "add" and term.type.is_float and isinstance(term, Apply) and term.operation == "mul":
        return apply("fma", *term.operands, total)
    return apply(operation, total, term)


class _Outline(Rewriter):
    """An expression without its subscripts."""

    def visit(self, node: Expression) -> Expression:
        match node:
            case Load(tensor):
                return Load(tensor, ())
            case IndexValue():
                return IndexValue(symbol("?"))
            case Apply(operation, operands, type):
                return Apply(operation, tuple([self(operand) for operand in operands]), type)
            case Reduction(kind, _, value, where):
                return Reduction(kind, (), self(value), self(where))
        return self.rebuild(node)


def use_reciprocals(program: Program) -> Program:
    """Multiplies in place of dividing by a constant, or by a value that a whole row shares."""
    outline = _Outline()
    exact = _exact_values(program, outline)
    shared = set()
    for statement in assignments(program.body):
        if statement.axes and (row := statement.axes[-1]).extent.known not in range(_SHORTEST_ROW):
            quotients = [node for node in walk(statement.value) if isinstance(node, Apply) and node.operation == "div"]
            shared |= {outline(q) for q in quotients if row.symbol in q.symbols - q.operands[1].symbols}

    def invert(old: Expression, new: Expression) -> Expression:
        match new:
            case Apply("div", [value, Constant(divisor)]) if is_invertible(divisor) and outline(old) not in exact:
                return apply("mul", value, constant(1 / divisor, new.type))
            case Apply("div", [value, divisor]) if outline(old) in shared and outline(old) not in exact:
                return new if isinstance(divisor, Constant) else _times_reciprocal(value, divisor)
        return new

    return _Guided(invert).over(program)


def _times_reciprocal(value: Expression, divisor: Expression) -> Expression:
    """Both are first scaled by a power of two, which is 1 unless the reciprocal would not be a normal number."""
    type, size = value.type, apply("abs", divisor)
    edge, boost = (2.0**120, 2.0**30) if type is Type.F32 else (2.0**1000, 2.0**60)
    scale = select(apply("lt", size, constant(1 / edge, type)), constant(boost, type), constant(1, type))
    scale = select(apply("lt", constant(edge, type), size), constant(1 / boost, type), scale)
    return apply("mul", apply("mul", value, scale), apply("div", constant(1, type), apply("mul", divisor, scale)))


def _exact_values(program: Program, outline: _Outline) -> set[Expression]:
    """The outlines of all that feeds a rounding function, an integer cast or a comparison."""
    sources: dict[Tensor, list[Expression]] = {}
    pending: list[Expression] = []
    for statement in assignments(program.body):
        sources.setdefault(statement.target.tensor, []).append(statement.value)
        for node in walk(statement.value, statement.target):
            match node:
                case Apply(operation, operands) if operation in _EXACTING:
                    pending += operands
                case Cast(value, type) if not type.is_float:
                    pending.append(value)
                case Reduction("argmax" | "argmin", _, value):
                    pending.append(value)
    exact: set[Expression] = set()
    while pending:
        if outline(node := pending.pop()) not in exact:
            exact.add(outline(node))
            pending += (
                sources.get(node.tensor, [])
                if isinstance(node, Load)
                else [p for p in node.parts if isinstance(p, Expression)]
            )
    return exact


def form_fmas(program: Program) -> Program:
    """A product whose only use is one addition is not rounded on its own."""
    outline = _Outline()
    users: dict[Expression, set[object]] = {}
    for statement in assignments(program.body):
        users.setdefault(outline(statement.value), set()).add(statement)
        for node in walk(statement.value, statement.target):
            for place, part in enumerate(node.parts if isinstance(node, Expression) else ()):
                if isinstance(node, Expression) and isinstance(part, Apply) and _is_product(part):
                    users.setdefault(outline(part), set()).add((outline(node), place))

    def fuse(old: Expression, new: Expression) -> Expression:
        if not (isinstance(old, Apply) and isinstance(new, Apply) and new.operation in ("add", "sub")):
            return new
        for place, (before, term) in enumerate(zip(old.operands, new.operands, strict=True)):
            if _is_product(before) and isinstance(term, Apply) and len(users[outline(before)]) == 1:
                (a, b), other = term.operands, new.operands[1 - place]
                if new.operation == "add":
                    return apply("fma", a, b, other)
                return apply("fma", apply("neg", a), b, other) if place else apply("fma", a, b, apply("neg", other))
        return new

    return _Guided(fuse).over(program)


def _is_product(node: object) -> bool:
    return isinstance(node, Apply) and node.operation == "mul" and node.type in (Type.F32, Type.F64)


class _Guided(Rewriter):
    """Shows a function each expression as it was, and with its operands rebuilt."""

    def __init__(self, change: Callable[[Expression, Expression], Expression]) -> None:
        super().__init__()
        self.change = change

    def visit(self, node: Expression) -> Expression:
        return self.change(node, self.rebuild(node))

    def over(self, program: Program) -> Program:
        return map_assigns(program, lambda statement, _: [replace(statement, value=self(statement.value))])
