"""A loop around one `If`: each thread tests an iteration, and the block then runs those that passed, in order."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from akg.backends.gpu.codegen.points import THREAD, WARP
from akg.backends.gpu.codegen.scope import CudaScope
from akg.dsl.ir.index import Checked
from akg.dsl.ir.kernel import For, If, Operation, steps_in, targets_of
from akg.dsl.ir.ranges import Ranges
from akg.dsl.ir.traversal import loads, walk

_FEWEST_ITERATIONS = 16
_VOTES_BYTES = 128  # a word for each warp, at most


def filter_of(loop: For, ranges: Ranges) -> If | None:
    """The loop's one step, if its condition can be evaluated ahead: it cannot fault, and the loop cannot change it."""
    match loop.body:
        case [If(condition, then, []) as step] if loads(condition) and loop.axis.extent.is_pure:
            operations = (each for each in steps_in(then) if isinstance(each, Operation))
            written = {target.tensor for operation in operations for target in targets_of(operation)}
            is_fixed = all(load.tensor not in written for load in loads(condition))
            is_safe = not any(isinstance(node, Checked) for node in walk(condition))
            return step if is_fixed and is_safe and ranges.highest(loop.axis.extent) >= _FEWEST_ITERATIONS else None
    return None


@contextmanager
def passing_iterations(scope: CudaScope, loop: For, step: If) -> Iterator[CudaScope]:
    writer, block, axis = scope.writer, scope.block, loop.axis
    end, type = writer.constant("auto", "end", scope.index(axis.extent)), scope.counter_type(axis.extent)
    votes = writer.constant("auto", "votes", f"(u32*)({block.reserve(block.scratch, _VOTES_BYTES)})")
    block.scratch += _VOTES_BYTES
    with writer.loop("first", end, step=block.threads, type=type) as first:
        writer.line(f"bool {(passes := writer.fresh('passes'))} = false;")
        with writer.when(f"{first} + {THREAD} < {end}"):
            writer.line(f"{passes} = {scope.at(axis, f'{first} + {THREAD}').values([step.condition])[0]};")
        writer.line(f"vote({votes}, {passes});")
        left = writer.fresh("left")
        with (
            writer.loop("warp", block.threads // WARP) as warp,
            writer.block(f"for (u32 {left} = {votes}[{warp}]; {left}; {left} &= {left} - 1)"),
        ):
            position = writer.constant(type, "position", f"{first} + {warp} * {WARP} + lowest_bit({left})")
            # The vote of a warp that has left after a failed check is stale, so nothing may rest on it.
            with writer.when(f"{position} < {end}"):
                inner = scope.at(axis, position)
                with writer.when(*inner.values([step.condition])):
                    yield inner
        writer.barrier()
    block.scratch -= _VOTES_BYTES
