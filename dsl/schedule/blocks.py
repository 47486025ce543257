"""Turns each block of a Program into kernels, by whichever scheduler suits each of its parts."""

from __future__ import annotations

from collections.abc import Iterator

from akg.dsl import progress
from akg.dsl.analysis.loop_nests import is_nest
from akg.dsl.analysis.policy import Policy
from akg.dsl.ir.index import ZERO
from akg.dsl.ir.kernel import For, If, Module, Step
from akg.dsl.ir.program import Branch, Loop, Program
from akg.dsl.ir.ranges import Ranges
from akg.dsl.ir.statements import Block
from akg.dsl.schedule.batched_loops import lower_batched_loop
from akg.dsl.schedule.control import lower_control
from akg.dsl.schedule.grouping import Group, Item, group_statements
from akg.dsl.schedule.planner import Planner
from akg.dsl.schedule.recurrences import Recurrence, find_recurrences, lower_recurrence
from akg.dsl.schedule.repeats import GroupLowering
from akg.dsl.schedule.sequential import lower_nest
from akg.dsl.transforms.values import Usage


def group_and_lower(program: Program, policy: Policy, planner: Planner) -> Module:
    """The kernels, with no place yet for the tensors that pass between them."""
    return Module(program.interface, (), ZERO, _Scheduler(program, policy, planner).block(program.body, Ranges()))


class _Scheduler:
    def __init__(self, program: Program, policy: Policy, planner: Planner) -> None:
        self.usage, self.policy, self.planner = Usage(program), policy, planner
        self.lower_group = GroupLowering(planner, policy.trace)

    def block(self, block: Block, ranges: Ranges) -> tuple[Step, ...]:
        return tuple(self._lower(self._group(block, ranges), ranges))

    def _group(self, block: Block, ranges: Ranges) -> list[Group | Item]:
        items = list(find_recurrences(block, self.policy, self.planner))
        return group_statements(items, ranges, self.usage, self.policy, self.planner)

    def _lower(self, items: list[Group | Item], ranges: Ranges) -> Iterator[Step]:
        """Groups and recurrences are tiled, and nests go to isl whole. Other loops stay around their kernels."""
        usage, planner, trace = self.usage, self.planner, self.policy.trace
        for item in progress.track(items, "tiling"):
            match item:
                case Recurrence():
                    yield lower_recurrence(item, usage, planner, ranges, trace)
                case Group():
                    yield from self.lower_group(item, ranges)
                case Loop() if kernels := lower_control(item, usage, planner, ranges, trace):
                    yield from kernels
                case Loop(axis, body) if not is_nest(item):
                    groups = self._group(body, inside := ranges.inside([axis]))
                    kernel = lower_batched_loop(item, groups, planner, ranges, trace)
                    yield kernel or For(axis, tuple(self._lower(groups, inside)))
                case Branch(condition, then, otherwise):
                    yield If(condition, self.block(then, ranges), self.block(otherwise, ranges))
                case _:
                    yield from lower_nest(item, planner, ranges, trace)
