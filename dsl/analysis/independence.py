"""Whether a loop's iterations are independent, whatever control flow they hold, once their own locals are private."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from functools import reduce

from akg.dsl.analysis.dependences import Access, accesses, relation
from akg.dsl.budget import answer
from akg.dsl.ir.expression import Axis, Tensor
from akg.dsl.ir.program import Assign, Branch, Loop
from akg.dsl.ir.ranges import Ranges
from akg.dsl.ir.statements import Block, is_definition, reads, writes
from akg.dsl.ir.traversal import loads
from akg.dsl.polyhedra import Map, Polyhedra


def read_before_set(block: Block, defined: set[Tensor] | None = None) -> set[Tensor]:
    """The tensors whose earlier contents the block may read. It adds those that it surely sets whole to `defined`."""
    defined, exposed = set() if defined is None else defined, set[Tensor]()
    for statement in block:
        match statement:
            case Assign(_, target):
                exposed |= set(reads(statement)) - defined
                defined |= {target.tensor} if is_definition(statement) else set()
            case Loop(axis, body):
                exposed |= {load.tensor for load in loads(axis.extent)} - defined
                exposed |= read_before_set(body, set(defined))
            case Branch(condition, then, otherwise):
                exposed |= {load.tensor for load in loads(condition)} - defined
                first, second = set(defined), set(defined)
                exposed |= read_before_set(then, first) | read_before_set(otherwise, second)
                defined |= first & second
    return exposed


def is_independent(loop: Loop, private: Collection[Tensor], ranges: Ranges) -> bool:
    """Whether it is proven that no iteration touches an element that another writes, outside the private tensors."""
    shared = [tensor for tensor in writes(loop) if tensor not in private]
    found = list(_accesses_within(loop.body, ()))

    def stays_apart(tensor: Tensor) -> bool:
        polyhedra = Polyhedra([loop.axis.symbol])
        domain = polyhedra.within([*ranges.axes, loop.axis])
        maps = [
            (relation(polyhedra, [loop.axis.symbol], access, domain), is_write)
            for access, is_write in dict.fromkeys(found)
            if access[0].tensor is tensor
        ]
        written = _union(each for each, is_write in maps if is_write)
        meetings = written.apply_range(_union(each for each, _ in maps).reverse())
        return bool(meetings.is_subset(written.domain().identity()))

    return loop.axis.extent.known == 1 or all(answer(lambda: stays_apart(tensor), False) for tensor in shared)  # noqa: B023


def _union(maps: Iterator[Map]) -> Map:
    return reduce(lambda first, second: first.union(second), maps)


def _accesses_within(block: Block, around: tuple[Axis, ...]) -> Iterator[tuple[Access, bool]]:
    """Each with all the axes around it, and with whether it writes."""
    for statement in block:
        match statement:
            case Assign(axes, target, value):
                for load, inner, guard in accesses(target, value, *(axis.extent for axis in axes)):
                    yield (load, around + axes + inner, guard), load is target
            case Loop(axis, body):
                yield from (((load, around + inner, guard), False) for load, inner, guard in accesses(axis.extent))
                yield from _accesses_within(body, (*around, axis))
            case Branch(condition, then, otherwise):
                yield from (((load, around + inner, guard), False) for load, inner, guard in accesses(condition))
                yield from _accesses_within(then + otherwise, around)
