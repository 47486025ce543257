"""Gives a scatter an outer axis whose points share no element, so that it runs in parallel without atomics.

No result depends on the number of threads or on their timing.
"""

from __future__ import annotations

from dataclasses import replace

from akg.dsl.analysis.loop_nests import is_nest
from akg.dsl.analysis.work import Sizes
from akg.dsl.ir.expression import REDUCTION_KINDS, TRUE, Axis, Load, Reduction, Tensor, apply, identity, select
from akg.dsl.ir.index import Index, Symbol, ceiling, index, least, volume
from akg.dsl.ir.program import Assign, Loop, Program, Statement
from akg.dsl.ir.ranges import Ranges
from akg.dsl.ir.statements import Names, define, element_axes, reads, substitute_in
from akg.dsl.target import Target
from akg.dsl.transforms.normalise import simplify

_FEWEST_POINTS = 1 << 15  # fewer take about as long as waking the threads
_NARROWEST_STRIP = 128  # bytes; two cache lines, since processors fetch them in pairs
_MOST_COPIES, _POINTS_PER_COPIED_ELEMENT = 64, 8
_BLOCK = 1024  # points in a row that go to one copy


def parallelise_scatters(program: Program, target: Target) -> Program:
    """A Target that `filters_loops` shares out a scatter's rows instead, when it is scheduled."""
    if target.filters_loops:
        return program
    sizes, names, body = Sizes(program), Names(program), list[Statement]()
    for statement in program.body:
        if isinstance(statement, Assign) and is_nest(statement) and names.can_hold(statement.axes):
            reads_target = statement.target.tensor in reads(replace(statement, combine=None))
            if sizes.points(statement.axes) >= _FEWEST_POINTS and not reads_target:
                body += _parallel(statement, sizes, names, target)
                continue
        body.append(statement)
    return replace(program, body=tuple(body))


def _parallel(statement: Assign, sizes: Sizes, names: Names, target: Target) -> list[Statement]:
    """An axis that stands bare in the target is independent. The others keep their order."""
    subscripts = statement.target.subscripts
    columns = [axis for axis in statement.axes if subscripts and axis.index is subscripts[-1]]
    outer = [axis for axis in statement.axes if axis.index in subscripts and axis not in columns]
    colliding = [axis for axis in statement.axes if axis.index not in subscripts]
    if not colliding:
        return [statement]
    statement = replace(statement, axes=(*outer, *colliding, *columns))
    if outer:
        return [statement]
    narrowest = _NARROWEST_STRIP // statement.target.type.bytes
    if columns and (width := sizes.extent(columns[0])) >= 2 * narrowest:
        # A dynamic width is only a guess, so it gets narrow strips.
        share = -(-width // (target.units * narrowest)) if columns[0].extent.known else 2
        return [_in_strips(statement, columns[0], share * narrowest)] if target.units > 1 else [statement]
    elements = volume(statement.target.tensor.shape).known
    copies = (
        min(_MOST_COPIES, sizes.points(statement.axes) // (_POINTS_PER_COPIED_ELEMENT * elements)) if elements else 0
    )
    if statement.combine in REDUCTION_KINDS and copies > 1:
        return _with_private_copies(statement, copies, names)
    return [statement]


def _restricted(statement: Assign, axis: Axis, start: Index, length: int) -> Statement:
    """At most `length` points of the axis, from `start`, which is a multiple of that."""
    is_whole = axis.extent.known is not None and axis.extent.known % length == 0
    part = Axis(axis.symbol, index(length) if is_whole else least(length, axis.extent - start))
    narrowed = replace(statement, axes=tuple(part if each is axis else each for each in statement.axes))
    return substitute_in((narrowed,), {axis.symbol: start + part.index})[0]


def _in_strips(statement: Assign, columns: Axis, width: int) -> Loop:
    """Each task goes through all the points, for its own columns."""
    strip = Axis(Symbol(f"{columns.symbol.name}.strip"), ceiling(columns.extent, width))
    return Loop(strip, (_restricted(statement, columns, strip.index * width, width),))


def _with_private_copies(statement: Assign, copies: int, names: Names) -> list[Statement]:
    """Each task fills a copy of the target, and the copies are then combined. Sizes alone decide their number."""
    assert statement.combine
    tensor, origin, kind = statement.target.tensor, statement.origin, REDUCTION_KINDS[statement.combine]
    longest = max(
        statement.axes, key=lambda axis: (axis.index not in statement.target.subscripts, axis.extent.known or _BLOCK)
    )
    length = max(1, min(_BLOCK, (longest.extent.known or _BLOCK * copies) // copies))
    copy, elements = Axis(Symbol("@copy"), index(copies)), element_axes(tensor)
    private = Tensor(names.fresh(f"{tensor.name}.copies"), tensor.type, (copy.extent, *tensor.shape))
    element = Load(tensor, tuple(axis.index for axis in elements))
    own = Load(private, (copy.index, *element.subscripts))

    block = Axis(Symbol("@block"), ceiling(ceiling(longest.extent, length) - copy.index, copies))
    filling = replace(statement, target=Load(private, (copy.index, *statement.target.subscripts)))
    filling_block = _restricted(filling, longest, (block.index * copies + copy.index) * length, length)
    total = define(names.fresh(f"{tensor.name}.{kind}"), elements, Reduction(kind, (copy,), own, TRUE), origin)
    start = Assign((copy, *elements), own, identity(kind, tensor.type), origin)
    combined = apply(statement.combine, element, total.target)
    if kind == "sum" and tensor.type.is_float:  # adding 0 would change a -0 that no point updates
        combined = select(apply("eq", total.target, identity(kind, tensor.type)), element, combined)
    end = Assign(elements, element, combined, origin)
    start, total, end = (simplify(each, Ranges()) for each in (start, total, end))
    return [start, Loop(copy, (Loop(block, (filling_block,)),)), total, end]
