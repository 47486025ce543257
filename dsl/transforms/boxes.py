"""Turns products over triangles and over rows chosen by data into products over boxes, which a matrix unit can take."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from akg.dsl.analysis.contractions import contractions_in
from akg.dsl.analysis.dependences import is_injective
from akg.dsl.ir.expression import TRUE, Axis, Expression, Load, Reduction, Tensor, both, compare
from akg.dsl.ir.index import Atom, Checked, Index, Symbol, index, least
from akg.dsl.ir.program import Assign, Branch, Loop, Program, Statement
from akg.dsl.ir.ranges import Ranges, Simplifier
from akg.dsl.ir.statements import Block, Names, cannot_fault, is_box, map_assigns, map_blocks, reads, rewrite_assign
from akg.dsl.ir.traversal import Replacement, Rewriter, guarded, loads, substitute

_SHORTEST = 32  # axis of a triangle that is worth the register tiles


def box_triangles(program: Program) -> Program:
    """`sum(... for k in range(i + 1))` runs over a whole dimension, with the condition `k <= i` on its terms."""

    def box(statement: Assign, ranges: Ranges) -> list[Assign]:
        def boxed(node: Expression) -> Expression:
            if isinstance(node, Reduction) and len(node.axes) == 1 and not is_box(node, statement.axes):
                return next(_as_boxes(node, statement.axes, ranges), node)
            return node

        return [replace(statement, value=Replacement(boxed)(statement.value))]

    return map_assigns(program, box)


def _as_boxes(reduction: Reduction, kept: tuple[Axis, ...], ranges: Ranges) -> Iterator[Reduction]:
    """Tries each dimension that the reduction steps through as its new axis."""
    [axis] = reduction.axes
    for load in loads(reduction.value) if reduction.where is TRUE and axis.extent.is_pure else ():
        for subscript, size in zip(load.subscripts, load.tensor.shape, strict=True):
            if subscript.is_pure and subscript.slope(axis.symbol) == 1 and size.known not in range(_SHORTEST):
                start, whole = subscript - axis.index, Axis(axis.symbol, size)
                value = substitute(reduction.value, {axis.symbol: axis.index - start})
                after, before = compare("le", start, axis.index), compare("lt", axis.index, start + axis.extent)
                where = Simplifier(inside := ranges.inside([*kept, whole]))(both(after, before))
                found = Reduction(reduction.kind, (whole,), value, where)
                covers = ranges.inside([*kept, axis]).within(subscript, size)
                if covers and cannot_fault(value, inside) and any(contractions_in(kept, found, filtered=True)):
                    yield found


def box_row_groups(program: Program) -> Program:
    """A loop over the rows from `start[e]` to `start[e + 1]`, around a product, becomes an axis of that product.

    The first and the last row are checked once. Two loops that each act for one value, the first row and the number of
    rows, then give those values names, so that the product's subscripts are affine.
    """
    names = Names(program)

    def box(block: Block, ranges: Ranges) -> Iterator[Statement]:
        for statement in block:
            match statement:
                case Loop(axis, [Assign() as inner]) if not axis.extent.is_pure:
                    yield _row_group(axis, inner, names) or statement
                case _:
                    yield statement

    return replace(program, body=map_blocks(program.body, box, Ranges()))


def _row_group(axis: Axis, statement: Assign, names: Names) -> Statement | None:
    places = [(node, guard) for node, _, guard in guarded(statement.target, statement.value)]
    checks = [node for node, _ in places if isinstance(node, Checked) and axis.symbol in node.index.symbols]
    rows = next((n for n, at in enumerate(statement.target.subscripts) if at.atom in checks), None)
    if rows is None or statement.combine or not all(each.extent.known for each in statement.axes):
        return None
    check = checks[0]
    start, size = check.index - axis.index, check.size
    is_unconditional = all(guard is TRUE for node, guard in places if node in checks)
    if not is_unconditional or any((c.index, c.size) != (check.index, size) for c in checks):
        return None
    moving = {axis.symbol, *(each.symbol for each in statement.axes)}
    sources = {*reads(statement), *(load.tensor for load in loads(axis.extent))}
    if (
        not moving.isdisjoint(start.symbols)
        or statement.target.tensor in sources
        or not names.can_hold([Axis(axis.symbol, size)])
    ):
        return None

    first = Axis(Symbol(f"{axis.symbol.name}.first"), size)
    count = Axis(Symbol(f"{axis.symbol.name}.count"), size - first.index + 1)
    row = Axis(axis.symbol, count.index)
    plain = rewrite_assign(statement, _Unchecked(checks, first.index + row.index))
    plain = replace(plain, axes=(row, *plain.axes))
    products = [
        n for n, inner, guard in guarded(plain.value) if isinstance(n, Reduction) and not inner and guard is TRUE
    ]
    product = next((n for n in products if is_box(n, plain.axes) and any(contractions_in(plain.axes, n))), None)
    if (
        product is None
        or not is_injective(plain.axes, plain.target)
        or any(axis.symbol in a.extent.symbols for a in statement.axes)
    ):
        return None
    body = [plain]
    if product is not plain.value:
        shape = (size, *(each.extent for each in statement.axes))
        tensor = Tensor(names.fresh(f"{statement.target.tensor.name}.{product.kind}"), product.type, shape)
        held = Load(tensor, tuple(each.index for each in plain.axes))
        rest = Replacement(lambda node: held if node is product else node)(plain.value)
        body = [replace(plain, target=held, value=product), replace(plain, value=rest)]
    # If any row is out of range, the check of this one fails with the index of the first such row.
    last = index(Checked(first.index + least(axis.extent - 1, size - first.index), size, check.site))
    named = for_value(first, index(Checked(start, size, check.site)), for_value(count, last - first.index + 1, *body))
    return Branch(compare("lt", 0, axis.extent), (named,), ())


def for_value(axis: Axis, value: Index, *body: Statement) -> Loop:
    """Runs the body once, with the axis at that value, which must be in its range."""
    return Loop(axis, (Branch(compare("eq", axis.index, value), body, ()),))


class _Unchecked(Rewriter):
    def __init__(self, checks: list[Checked], position: Index) -> None:
        super().__init__()
        self.checks, self.position = checks, position

    def atom(self, node: Atom) -> Index:
        return self.position if node in self.checks else index(node)
