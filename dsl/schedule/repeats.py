"""Equal layers give equal groups. The first is planned and lowered, and the others get its kernel with their names."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import replace

from akg.dsl.ir.expression import Expression, Load, Tensor
from akg.dsl.ir.kernel import Buffer, Kernel
from akg.dsl.ir.operations import map_operations, rewrite_operation
from akg.dsl.ir.ranges import Ranges
from akg.dsl.ir.statements import is_recomputed, reads
from akg.dsl.ir.traversal import Replacement
from akg.dsl.schedule.grouping import Group
from akg.dsl.schedule.lowering import lower_plan
from akg.dsl.schedule.outlines import outline_group
from akg.dsl.schedule.planner import Planner
from akg.dsl.trace import Scheduled, Trace


class GroupLowering:
    def __init__(self, planner: Planner, trace: Trace) -> None:
        self.planner, self.trace = planner, trace
        self.lowered: dict[Hashable, tuple[Group, Scheduled]] = {}

    def __call__(self, group: Group, ranges: Ranges) -> Iterator[Kernel]:
        outline = outline_group(group.statements, group.stored, self.planner.candidates.supports)
        key = outline, ranges.axes, *map(is_recomputed, group.statements)
        if key in self.lowered:
            self.trace.kernels.append(scheduled := _renamed(*self.lowered[key], group))
            yield scheduled.kernel
            return
        kernels = list(lower_plan(group.plan(self.planner, ranges), self.planner, ranges, self.trace))
        # A split reduction has a tensor of its own between two kernels, and a tuned tile goes by the results' names.
        if len(kernels) == 1 and not self.planner.options.tiles:
            self.lowered[key] = group, self.trace.kernels[-1]
        yield from kernels


def _tensor_names(group: Group) -> list[str]:
    return [tensor.name for each in group.statements for tensor in (each.target.tensor, *reads(each))]


def _renamed(first: Group, scheduled: Scheduled, group: Group) -> Scheduled:
    names = dict(zip(_tensor_names(first), _tensor_names(group), strict=True))

    def name(old: str) -> str:
        """What the scheduler adds for a tensor has that name, a colon and a role."""
        stem, colon, role = old.rpartition(":")
        return names.get(old) or (name(stem) + colon + role if colon else old)

    def tensor(old: Tensor) -> Tensor:
        return Tensor(name(old.name), old.type, old.shape)

    def load(node: Expression) -> Expression:
        return Load(tensor(node.tensor), node.subscripts) if isinstance(node, Load) else node

    kernel, space, swap = scheduled.kernel, scheduled.space, Replacement(load)
    named = next(each for each in group.statements if each.target.tensor.name == name(kernel.name))
    kernel = replace(
        kernel,
        name=name(kernel.name),
        span=named.origin.place,
        buffers=tuple(Buffer(tensor(buffer.tensor), buffer.offset) for buffer in kernel.buffers),
        body=tuple(map_operations(kernel.body, lambda operation: rewrite_operation(operation, swap))),
    )
    space = space and replace(space, results=tuple(map(name, space.results)))
    return replace(scheduled, kernel=kernel, results=tuple(map(tensor, scheduled.results)), space=space)
