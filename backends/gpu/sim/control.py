"""Runs a kernel: of the threads that are not waiting, those furthest behind run the next basic block together."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from akg.backends.gpu.sim.arithmetic import decode_arithmetic
from akg.backends.gpu.sim.counters import WARP, Array
from akg.backends.gpu.sim.movement import decode_movement
from akg.backends.gpu.sim.parser import Instruction, Operand, SimulationError
from akg.backends.gpu.sim.threads import EVERYONE, Action, Threads

_FOR_WARPS = ("shfl", "vote", "ldmatrix", "mma")


@dataclass
class _BasicBlock:
    """Only its first instruction may have to wait for the rest of the warp or block, and only its last branches."""

    actions: list[tuple[Instruction, Action]] = field(default_factory=list)
    waits_for: str | None = None
    branch: Instruction | None = None


class PtxKernel:
    """Raises SimulationError for an instruction that it does not know, even one that would never run."""

    def __init__(self, instructions: list[Instruction]) -> None:
        self.basic_blocks = [_BasicBlock()]
        self.labels: dict[Operand, int] = {}
        for instruction in instructions:
            opcode = instruction.opcode
            if opcode == "label":
                self.labels[instruction.operands[0]] = len(self.basic_blocks)
                self.basic_blocks.append(_BasicBlock())
            elif opcode in ("bra", "bra.uni"):
                self.basic_blocks[-1].branch = instruction
                self.basic_blocks.append(_BasicBlock())
            elif action := decode_movement(instruction) or decode_arithmetic(instruction):
                group = "block" if opcode.startswith("bar") else "warp" if opcode.startswith(_FOR_WARPS) else None
                if group and (group == "block" or not self.basic_blocks[-1].waits_for):
                    self.basic_blocks.append(_BasicBlock(waits_for=group))
                self.basic_blocks[-1].actions.append((instruction, action))
            else:
                raise SimulationError(f"the simulator does not know the instruction `{instruction.text}`")

    def run(self, threads: Threads) -> None:
        end = len(self.basic_blocks)
        places = np.zeros(threads.count, np.int32)
        due = places.copy()  # the same, but `end` for a thread that waits
        stalled = False
        while True:
            if (place := int(due.min())) == end:
                if places.min() == end:
                    return
                if stalled:
                    waiting = self.basic_blocks[places.min()].actions[0][0]
                    raise SimulationError(f"deadlock: not every thread reaches `{waiting.text}`")
                due, stalled = places.copy(), True  # those that they waited for may have left since
                continue
            basic_block, here = self.basic_blocks[place], places == place
            if basic_block.waits_for:
                size = WARP if basic_block.waits_for == "warp" else threads.size
                due[here] = end
                here &= np.repeat((here | (places == end)).reshape(-1, size).all(axis=1), size)
            if len(active := np.flatnonzero(here)):
                active, stalled = EVERYONE if len(active) == threads.count else active, False  # type: ignore[assignment]
                places[active] = due[active] = self._run_basic_block(place, threads, active)

    def _run_basic_block(self, place: int, threads: Threads, active: Array) -> Array:
        """Returns where each thread goes next."""
        basic_block = self.basic_blocks[place]
        for instruction, action in basic_block.actions:
            threads.active = active
            if instruction.guard:
                threads.active = threads.running[_holds(instruction, threads, active)]
                if not len(threads.active):
                    continue
            try:
                action(threads)
            except SimulationError as error:
                raise SimulationError(f"{error}, at `{instruction.text}`") from None
        if not (branch := basic_block.branch):
            return place + 1
        return np.where(_holds(branch, threads, active), self.labels[branch.operands[0]], place + 1)


def _holds(instruction: Instruction, threads: Threads, active: Array) -> Array:
    return instruction.guard is None or threads.bits(instruction.guard)[active] != instruction.negated
