"""Places tensors in one block of memory, reusing the room of those that are no longer needed."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from akg.dsl.ir.expression import Tensor
from akg.dsl.ir.index import ZERO, Index, ceiling, greatest
from akg.dsl.ir.kernel import Buffer, Step, expressions_of, steps_in
from akg.dsl.ir.ranges import Ranges, Simplifier
from akg.dsl.ir.traversal import loads

ALIGNMENT = 64  # a cache line, and the widest vector


def aligned(size: Index) -> Index:
    return ceiling(size, ALIGNMENT) * ALIGNMENT


def tensors_in(step: Step) -> list[Tensor]:
    parts = [part for inner in steps_in([step]) for part in expressions_of(inner)]
    return list(dict.fromkeys(load.tensor for load in loads(*parts)))


def place(steps: Sequence[Step], outside: Collection[Tensor]) -> tuple[tuple[Buffer, ...], Index]:
    """Offsets for the tensors that the steps use, other than those `outside`, and the bytes that they need in all."""
    lives: dict[Tensor, list[int]] = {}
    for position, step in enumerate(steps):
        for tensor in tensors_in(step):
            if tensor not in outside:
                lives.setdefault(tensor, [position, position])[1] = position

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
