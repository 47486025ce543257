"""From a tile operation to the loops that are emitted for it: every pass, in order."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from akg.backends.cpu.loops import prefetching, work
from akg.backends.cpu.loops.addresses import flatten_operation
from akg.backends.cpu.loops.blocking import add_polls, block_sums
from akg.backends.cpu.loops.contractions import lower_contract
from akg.backends.cpu.loops.hoisting import hoist_filters, hoist_values
from akg.backends.cpu.loops.ir import Block, Folding, Statement
from akg.backends.cpu.loops.maps import lower_map
from akg.backends.cpu.loops.peeling import peel_edges
from akg.backends.cpu.loops.place import Place, rewrite
from akg.backends.cpu.loops.reductions import lower_reduce
from akg.backends.cpu.loops.traffic import stream_long_rows
from akg.backends.cpu.loops.unrolling import jam_strip_rows, unroll_register_tile
from akg.backends.cpu.loops.vectorising import align_rows, vectorise
from akg.backends.cpu.loops.verifier import verify_loops
from akg.dsl.ir.expression import Axis, Load
from akg.dsl.ir.kernel import Contract, For, If, Kernel, Map, Operation, Step


@dataclass(frozen=True)
class Lowered:
    operation: Operation  # with flat accesses
    loops: Block
    may_be_long: bool  # only then does anything within it poll


def optimise(block: Block, place: Place, may_be_long: bool, prefetched: Sequence[Load] = ()) -> Block:
    block = peel_edges(block, place)
    block = _in_each_folding(block, place, hoist_filters)
    block = _in_each_folding(block, place, add_polls) if may_be_long else block
    block = _in_each_folding(block, place, block_sums)
    block = _in_each_folding(block, place, jam_strip_rows)
    # Before vectorising, so that a loop's whole vectors and its tail share what is hoisted.
    block = hoist_values(block, place)
    block = align_rows(block, place)
    block = stream_long_rows(block, place)
    block = vectorise(block, place)
    # After it, since a narrow tail wants more copies of its step.
    block = _in_each_folding(block, place, unroll_register_tile)
    block = prefetching.add_prefetches(block, place, prefetched)
    return verify_loops(block, place)


def lower_steps(steps: Iterable[Step], place: Place, counter: Axis | None) -> Iterator[Lowered | For | If | Kernel]:
    """The steps, with loops for each operation among them. `counter` is the axis of the innermost loop around them."""
    steps = [flatten_operation(step, place.ranges) if isinstance(step, Operation) else step for step in steps]
    operations = [step for step in steps if isinstance(step, Operation)]
    prefetched = prefetching.next_tile(place, operations, counter) if counter and operations == steps else {}
    for step in steps:
        if isinstance(step, Operation):
            may_be_long = work.most_work([step], place.ranges) > work.SHORT
            yield Lowered(
                step, optimise(_lower(step, place), place, may_be_long, prefetched.get(step, ())), may_be_long
            )
        else:
            yield step


def _lower(operation: Operation, place: Place) -> Block:
    match operation:
        case Map():
            return lower_map(place, operation)
        case Contract():
            return lower_contract(place, operation)
    return lower_reduce(place, operation)


def _in_each_folding(block: Block, place: Place, change: Callable[[Folding, Place], Folding]) -> Block:
    def changed(statement: Statement, place: Place) -> Block | None:
        return (change(statement, place),) if isinstance(statement, Folding) else None

    return rewrite(block, place, changed)
