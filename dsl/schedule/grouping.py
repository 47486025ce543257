"""Merges the statements of a block into groups that share a tile, without cycles.

Legality goes first, then the memory limit, then the rules, whose guards see the planner's estimates.
"""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from akg.dsl import progress
from akg.dsl.analysis.loop_nests import is_nest
from akg.dsl.analysis.measures import measure
from akg.dsl.analysis.policy import Edge, Policy
from akg.dsl.ir.expression import Tensor
from akg.dsl.ir.program import Assign, Statement
from akg.dsl.ir.ranges import Ranges
from akg.dsl.ir.statements import reads, writes
from akg.dsl.schedule.planner import Estimate, Plan, Planner
from akg.dsl.schedule.recurrences import Recurrence
from akg.dsl.transforms.values import Usage

_LARGEST_GROUP = 24  # statements, after inlining; each merge plans the whole group anew

Item = Statement | Recurrence


@dataclass(eq=False)
class _Group:
    positions: list[int]
    estimate: Estimate | None = None  # a loop, branch or scatter has none, and stays alone
    before: dict[_Group, None] = field(default_factory=dict)
    after: dict[_Group, None] = field(default_factory=dict)


def group_statements(
    block: Sequence[Item], ranges: Ranges, usage: Usage, policy: Policy, planner: Planner
) -> list[Plan | Item]:
    """The plan of each group, and the statements that join none, in an order that keeps their dependences."""
    grouper = _Grouper(block, ranges, usage, policy, planner)
    for first, second in progress.track(grouper.candidates(), "fusing"):
        grouper.try_merging(first, second)
    return [grouper.plan(group) if group.estimate else block[group.positions[0]] for group in grouper.in_order()]


class _Grouper:
    def __init__(self, block: Sequence[Item], ranges: Ranges, usage: Usage, policy: Policy, planner: Planner) -> None:
        self.ranges, self.usage, self.policy, self.planner = ranges, usage, policy, planner
        self.tiled = {n: s for n, s in enumerate(block) if isinstance(s, Assign) and not is_nest(s)}
        parts = [item.statements if isinstance(item, Recurrence) else (item,) for item in block]
        self.reads = [list(dict.fromkeys(tensor for part in each for tensor in reads(part))) for each in parts]
        self.groups = [_Group([n], self._estimate([n]) if n in self.tiled else None) for n in range(len(block))]
        self.flows: list[tuple[int, int]] = []
        self.readers: dict[Tensor, list[int]] = {}
        self.tried: set[tuple[_Group, _Group]] = set()
        writer: dict[Tensor, int] = {}
        for n, each in enumerate(parts):
            earlier = [writer[tensor] for tensor in self.reads[n] if tensor in writer]
            self.flows += [(source, n) for source in earlier]
            for tensor in dict.fromkeys(tensor for part in each for tensor in writes(part)):
                earlier += [*self.readers.pop(tensor, []), writer.get(tensor, n)]
                writer[tensor] = n
            for tensor in self.reads[n]:
                self.readers.setdefault(tensor, []).append(n)
            for source in earlier:
                if source != n:
                    self.groups[n].before[self.groups[source]] = self.groups[source].after[self.groups[n]] = None

    def candidates(self) -> list[tuple[int, int]]:
        """Producers with their consumers, from the end and by priority; then siblings that read the same tensor."""
        flows = sorted(self.flows, key=lambda flow: (-flow[0], flow[1]))
        flows = [flow for flow in flows if all(n in self.tiled for n in flow)]
        flows.sort(key=lambda flow: self.policy.priority(self._edges([flow[0]], [flow[1]])), reverse=True)
        sharing = [[n for n in readers if n in self.tiled] for tensor, readers in self.readers.items() if tensor.shape]
        return flows + [pair for readers in sharing for pair in pairwise(readers)]

    def _tensors(self, positions: list[int]) -> list[Tensor]:
        return [self.tiled[n].target.tensor for n in positions]

    def _edges(self, producers: list[int], consumers: list[int]) -> list[Edge]:
        return self.policy.edges(self._tensors(producers), self._tensors(consumers))

    def plan(self, group: _Group) -> Plan:
        plan = self.planner.plan(*self._contents(group.positions), self.ranges)
        assert plan
        return plan

    def _estimate(self, positions: list[int]) -> Estimate | None:
        return self.planner.estimate(*self._contents(positions), self.ranges)

    def _contents(self, positions: list[int]) -> tuple[list[Assign], list[Tensor]]:
        """The statements of a group, and those of their tensors that must go to memory."""
        statements = [self.tiled[n] for n in positions]
        # A read before the write, in a loop, wants the last iteration's value, which only memory keeps.
        places = dict(zip(self._tensors(positions), positions, strict=True))
        inside = Counter(tensor for n in positions for tensor in self.reads[n] if places.get(tensor, n) < n)
        stored = [
            tensor
            for statement, tensor in zip(statements, self._tensors(positions), strict=True)
            if not (self.usage.defines_value(statement) and 0 < inside[tensor] == self.usage.readers[tensor])
        ]
        return statements, stored

    def try_merging(self, source: int, sink: int) -> None:
        first, second = self.groups[source], self.groups[sink]
        if first is second or (first, second) in self.tried or not (first.estimate and second.estimate):
            return
        self.tried.add((first, second))
        producer, consumer = self._tensors([source, sink])
        edges = self._edges(first.positions, second.positions) + self._edges(second.positions, first.positions)
        edges = edges or [(producer, consumer)]
        positions = sorted(first.positions + second.positions)
        if self.policy.forbids(edges):
            return
        if reason := self._obstacle(first, second, positions):
            self.policy.refuse(edges, reason)
            return
        merged = self._estimate(positions)
        if merged is None:
            self.policy.refuse(edges, f"no tile's buffers fit the memory limit of {self.planner.limit} bytes")
            return
        apart = first.estimate.cost, second.estimate.cost
        recompute = merged.cost.arithmetic / max(sum(cost.arithmetic for cost in apart), 1e-9)
        gain = sum(cost.cycles for cost in apart) / merged.cost.cycles
        uses = len(self.policy.consumers.get(producer, ()))
        if self.policy.allows(edges, measure(producer, uses, merged.footprint, max(1, recompute), gain)):
            self._merge(first, second, _Group(positions, merged))

    def _obstacle(self, first: _Group, second: _Group, positions: list[int]) -> str | None:
        if len(positions) > _LARGEST_GROUP:
            return f"a kernel takes at most {_LARGEST_GROUP} statements that are not inlined"
        if len(set(self._tensors(positions))) < len(positions):
            return "both would write the same tensor"
        if _has_detour(first, second) or _has_detour(second, first):
            return "another kernel must run between them"
        return None

    def _merge(self, first: _Group, second: _Group, merged: _Group) -> None:
        for old in (first, second):
            for other in old.before.keys() - {first, second}:
                del other.after[old]
                other.after[merged] = merged.before[other] = None
            for other in old.after.keys() - {first, second}:
                del other.before[old]
                other.before[merged] = merged.after[other] = None
        for position in merged.positions:
            self.groups[position] = merged

    def in_order(self) -> Iterator[_Group]:
        """Of the groups that are ready, the one that ends first in the source."""
        waiting = {group: len(group.before) for group in self.groups}
        ready = sorted(group.positions[-1] for group, count in waiting.items() if not count)
        while ready:
            yield (group := self.groups[heapq.heappop(ready)])
            for following in group.after:
                waiting[following] -= 1
                if not waiting[following]:
                    heapq.heappush(ready, following.positions[-1])


def _has_detour(start: _Group, end: _Group) -> bool:
    """Whether a path of dependences leads from one to the other through a third."""
    pending = [group for group in start.after if group is not end]
    seen = set(pending)
    while pending:
        following = pending.pop().after
        if end in following:
            return True
        pending += following.keys() - seen
        seen.update(following)
    return False
