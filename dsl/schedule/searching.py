"""A loop whose body is one `if`, as a search is, tests whole vectors, and skips those in which the test always fails.

That is exact even if the test reads what the body writes: where it fails, nothing is written.
"""

from __future__ import annotations

from collections.abc import Callable, Collection

from akg.dsl.ir.expression import TRUE, Axis, Expression, Load, Reduction, Tensor, compare, either
from akg.dsl.ir.index import Symbol, ceiling, index, least
from akg.dsl.ir.program import ENDLESS, Assign, Branch, Loop, Statement, assignments, exit_condition
from akg.dsl.ir.ranges import Ranges
from akg.dsl.ir.statements import Block, cannot_fault, inlined, rewrite_statement
from akg.dsl.ir.traversal import Substitution, loads, substitute, walk


def skipping_ahead(
    loop: Loop, temporaries: Collection[Tensor], width: int, ranges: Ranges, new_flag: Callable[[], Tensor]
) -> Loop:
    """The loop in blocks of `width` iterations, if it has that form. `temporaries` end with each iteration."""
    axis, running = loop.axis, exit_condition(loop)
    body = loop.body[0].then if running and isinstance(loop.body[0], Branch) else loop.body
    test = _only_test(body, temporaries)
    if test is None or axis.extent is ENDLESS or not axis.extent.is_pure or ranges.highest(axis.extent) < 2 * width:
        return loop
    if not _reads_rows(test, axis) or not cannot_fault(test, ranges.inside([axis])):
        return loop
    block = Axis(Symbol(f"{axis.symbol.name}.block"), ceiling(axis.extent, width))
    inner = Axis(axis.symbol, least(axis.extent - block.index * width, width))
    found, origin = Load(new_flag(), ()), next(assignments([loop])).origin
    shift = Substitution({axis.symbol: block.index * width + inner.index})
    scan = Loop(inner, tuple(rewrite_statement(s, shift, lambda a: a) for s in loop.body))
    # The last block's test overlaps the one before it, so that every test takes whole vectors.
    whole, start = Axis(axis.symbol, index(width)), least(block.index * width, axis.extent - width)
    anywhere = Reduction("max", (whole,), substitute(test, {axis.symbol: start + whole.index}), TRUE)
    steps: tuple[Statement, ...] = (
        Assign((), found, either(compare("lt", axis.extent, width), anywhere), origin),
        Branch(found, (scan,), ()),
    )
    return Loop(block, (Branch(running, steps, ()),) if running else steps)


def _only_test(body: Block, temporaries: Collection[Tensor]) -> Expression | None:
    """The condition of a Branch that only temporary scalars precede, with their values in it."""
    match body:
        case [*before, Branch(test, _, [])]:
            for statement in reversed(before):
                if not isinstance(statement, Assign) or statement.target.subscripts or statement.axes:
                    return None
                if statement.target.tensor not in temporaries:
                    return None
                test = inlined(statement, test)
            return test
    return None


def _reads_rows(test: Expression, axis: Axis) -> bool:
    moving = [load for load in loads(test) if axis.symbol in load.symbols]
    return (
        bool(moving)
        and not any(isinstance(node, Reduction) for node in walk(test))
        and all(at.is_pure for load in moving for at in load.subscripts)
        and all(at.slope(axis.symbol) == 0 for load in moving for at in load.subscripts[:-1])
        and all(load.subscripts[-1].slope(axis.symbol) in (1, -1) for load in moving)
    )
