"""Places tensors in one block of memory, reusing the room of those that are no longer needed."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import count

from akg.dsl.ir.expression import Tensor
from akg.dsl.ir.index import ZERO, Index, ceiling, greatest
from akg.dsl.ir.kernel import Buffer, For, Kernel, Module, Step, expressions_of, steps_in
from akg.dsl.ir.ranges import Ranges, Simplifier
from akg.dsl.ir.traversal import loads

ALIGNMENT = 64  # a cache line, and the widest vector


def plan_workspace(module: Module) -> Module:
    """Places the tensors that pass between kernels."""
    outside = {buffer.tensor for step in steps_in(module.steps) if isinstance(step, Kernel) for buffer in step.buffers}
    buffers, workspace = place(module.steps, outside | {each.tensor for each in module.interface.parameters})
    return replace(module, buffers=buffers, workspace=workspace)


def aligned(size: Index) -> Index:
    return ceiling(size, ALIGNMENT) * ALIGNMENT


def tensors_in(step: Step) -> list[Tensor]:
    parts = [part for inner in steps_in([step]) for part in expressions_of(inner)]
    return list(dict.fromkeys(load.tensor for load in loads(*parts)))


def _lifetimes(steps: Sequence[Step], per_iteration: bool, clock: Iterator[int]) -> dict[Tensor, tuple[int, int]]:
    """The first and last moment at which each tensor is needed."""
    lives: dict[Tensor, tuple[int, int]] = {}
    for step in steps:
        inner = _lifetimes(step.body, per_iteration, clock) if per_iteration and isinstance(step, For) else {}
        now = next(clock)
        for tensor in tensors_in(step):
            lives[tensor] = (lives[tensor][0], now) if tensor in lives else inner.get(tensor, (now, now))
    return lives


def place(
    steps: Sequence[Step], outside: Collection[Tensor], per_iteration: bool = False
) -> tuple[tuple[Buffer, ...], Index]:
    """Offsets for the tensors that the steps use, other than those `outside`, and the bytes that they need in all.

    With `per_iteration`, a tensor that is first used inside a loop carries nothing from one iteration to the next.
    """
    lives = {
        tensor: life for tensor, life in _lifetimes(steps, per_iteration, count()).items() if tensor not in outside
    }
    lives = dict(sorted(lives.items(), key=lambda item: item[1][0]))

    # Constant sizes take the first gap that fits. A dynamic one takes a free slot of the same size, after them all.
    buffers: list[Buffer] = []
    taken: list[tuple[int, int, int]] = []  # start, end, and the last step that needs it
    top = 0
    for tensor, (first, last) in lives.items():
        if (size := aligned(tensor.bytes).known) is not None:
            taken = sorted(slot for slot in taken if slot[2] >= first)
            start = 0
            for other, end, _ in taken:
                if start + size > other:
                    start = max(start, end)
            taken.append((start, start + size, last))
            buffers.append(Buffer(tensor, ZERO + start))
            top = max(top, start + size)
    whole = ZERO + top
    slots: list[tuple[Index, Index, int]] = []  # offset, size, and the last step that needs it
    for tensor, (first, last) in lives.items():
        if (room := aligned(tensor.bytes)).terms:
            free = next((slot for slot in slots if slot[1] is room and slot[2] < first), None)
            slots = [slot for slot in slots if slot is not free] + [(free[0] if free else whole, room, last)]
            buffers.append(Buffer(tensor, slots[-1][0]))
            whole += ZERO if free else Simplifier(Ranges())(greatest(room, 0))
    return tuple(buffers), whole
