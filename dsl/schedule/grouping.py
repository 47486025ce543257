"""Merges the statements of a block into groups that share a tile, without cycles.

Legality goes first, then the memory limit, then the rules, whose guards see the planner's estimates.
"""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise, permutations

from akg.dsl import progress
from akg.dsl.analysis.contractions import narrows_sums
from akg.dsl.analysis.exponentials import Maxima, is_row_maximum
from akg.dsl.analysis.loop_nests import is_nest
from akg.dsl.analysis.measures import measure
from akg.dsl.analysis.policy import Edge, Policy
from akg.dsl.ir.expression import Tensor
from akg.dsl.ir.program import Assign, Statement
from akg.dsl.ir.ranges import Ranges
from akg.dsl.ir.statements import RECOMPUTED, iteration_axes, reads, reduction_of, writes
from akg.dsl.schedule.planner import Estimate, Plan, Planner
from akg.dsl.schedule.recurrences import Recurrence
from akg.dsl.transforms.values import Usage

_LARGEST_GROUP = 24  # statements, after inlining; each merge plans the whole group anew
_LONGEST_CHAIN = 6  # statements from a product to the maximum of its rows
_LINEAR_MEMORY = 2  # what it is worth, in time, that memory need not hold a softmax's scores

Item = Statement | Recurrence


@dataclass(frozen=True)
class Group:
    """Statements that share a kernel, and those of their tensors that must go to memory."""

    statements: list[Assign]
    stored: list[Tensor]

    def plan(self, planner: Planner, ranges: Ranges) -> Plan:
        plan = planner.plan(self.statements, self.stored, ranges)
        assert plan
        return plan


@dataclass(eq=False)
class _Node:
    """A group so far, in the graph of dependences between groups."""

    positions: list[int]
    estimate: Estimate | None = None  # a loop, branch or scatter has none, and stays alone
    before: dict[_Node, None] = field(default_factory=dict)
    after: dict[_Node, None] = field(default_factory=dict)


def group_statements(
    block: Sequence[Item], ranges: Ranges, usage: Usage, policy: Policy, planner: Planner
) -> list[Group | Item]:
    """The groups, and the statements that join none, in an order that keeps their dependences."""
    grouper = _Grouper(block, ranges, usage, policy, planner)
    for copy in grouper.recomputed_products():
        grouper.try_merging(*copy, least_gain=_LINEAR_MEMORY)
    for positions in progress.track([*grouper.softmaxes(), *grouper.candidates()], "fusing"):
        grouper.try_merging(*positions)
    return [
        grouper.contents(each.positions) if each.estimate else block[each.positions[0]] for each in grouper.in_order()
    ]


class _Grouper:
    def __init__(self, block: Sequence[Item], ranges: Ranges, usage: Usage, policy: Policy, planner: Planner) -> None:
        self.ranges, self.usage, self.policy, self.planner = ranges, usage, policy, planner
        self.tiled = {n: s for n, s in enumerate(block) if isinstance(s, Assign) and not is_nest(s)}
        parts = [item.statements if isinstance(item, Recurrence) else (item,) for item in block]
        self.reads = [list(dict.fromkeys(tensor for part in each for tensor in reads(part))) for each in parts]
        self.groups = [_Node([n], self._estimate([n]) if n in self.tiled else None) for n in range(len(block))]
        self.flows: list[tuple[int, int]] = []
        self.readers: dict[Tensor, list[int]] = {}
        self.tried: set[tuple[_Node, ...]] = set()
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
        flows.sort(key=lambda flow: not narrows_sums(self.tiled[flow[1]], self.tiled[flow[0]]))
        flows.sort(key=lambda flow: self.policy.priority(self._edges([flow[0]], [flow[1]])), reverse=True)
        sharing = [[n for n in readers if n in self.tiled] for tensor, readers in self.readers.items() if tensor.shape]
        return flows + [pair for readers in sharing for pair in pairwise(readers)]

    def _tensors(self, positions: list[int]) -> list[Tensor]:
        return [self.tiled[n].target.tensor for n in positions]

    def _edges(self, producers: list[int], consumers: list[int]) -> list[Edge]:
        return self.policy.edges(self._tensors(producers), self._tensors(consumers))

    def _estimate(self, positions: list[int]) -> Estimate | None:
        group = self.contents(positions)
        return self.planner.estimate(group.statements, group.stored, self.ranges)

    def contents(self, positions: list[int]) -> Group:
        statements = [self.tiled[n] for n in positions]
        # A read before the write, in a loop, wants the last iteration's value, which only memory keeps.
        places = dict(zip(self._tensors(positions), positions, strict=True))
        inside = Counter(tensor for n in positions for tensor in self.reads[n] if places.get(tensor, n) < n)
        stored = [
            tensor
            for statement, tensor in zip(statements, self._tensors(positions), strict=True)
            if not (self.usage.defines_value(statement) and 0 < inside[tensor] == self.usage.readers[tensor])
        ]
        return Group(statements, stored)

    def recomputed_products(self) -> Iterator[list[int]]:
        """Each copy of what a backward computes again, with its readers. The copy is made so as not to be stored."""
        copies: dict[int, dict[int, None]] = {}
        for n, statement in self.tiled.items():
            for call in (call for call in statement.origin.calls if call.name == RECOMPUTED):
                readers = [m for m in self.readers.get(statement.target.tensor, ()) if m in self.tiled]
                copies.setdefault(call.number, {}).update(dict.fromkeys([n, *readers]))
        return (sorted(positions) for positions in copies.values() if len(positions) > 1)

    def softmaxes(self) -> Iterator[list[int]]:
        """Each long row maximum, with the product before it and the sums of exponentials after it.

        Streaming pays only once all of these share a kernel, so merging them in pairs might never get there.
        """
        positions = {statement.target.tensor: n for n, statement in self.tiled.items()}
        for n, statement in self.tiled.items():
            if is_row_maximum(statement) and self.planner.candidates.may_stream(iteration_axes(statement)[-1]):
                chain, product = [n], None
                while product is None and len(chain) < _LONGEST_CHAIN:
                    sources = [positions[t] for t in self.reads[chain[0]] if positions.get(t, n) < chain[0]]
                    if not sources:
                        break
                    chain.insert(
                        0, max(sources, key=lambda m: self.planner.sizes.points(iteration_axes(self.tiled[m])))
                    )
                    product = reduction_of(self.tiled[chain[0]])
                if product:
                    yield chain + self._sums_shifted_by(n)

    def _sums_shifted_by(self, position: int) -> list[int]:
        """With the statements between the maximum and them."""
        maximum = self.tiled[position]
        later = {n: self.tiled[n] for n in range(position + 1, position + 1 + _LARGEST_GROUP) if n in self.tiled}
        maxima = Maxima([maximum], (statement for statement in later.values() if not reduction_of(statement)))
        found: list[int] = []
        for n, statement in reversed(later.items()):
            if reduction := reduction_of(statement):
                if any(maxima.shift_of(reduction, statement.axes, axis) for axis in reduction.axes):
                    found.insert(0, n)
            elif statement.target.tensor in maxima.derived:
                if any(statement.target.tensor in self.reads[m] for m in found):
                    found.insert(0, n)
        return found

    def try_merging(self, source: int, *others: int, least_gain: float = 0) -> None:
        """The statement at `source` is the producer that the rules' guards ask about."""
        groups = tuple(dict.fromkeys(self.groups[n] for n in (source, *others)))
        apart = [group.estimate.cost for group in groups if group.estimate]
        if len(groups) == 1 or groups in self.tried or len(apart) < len(groups):
            return
        self.tried.add(groups)
        producer, consumer = self._tensors([source, others[0]])
        edges = [
            edge for first, second in permutations(groups, 2) for edge in self._edges(first.positions, second.positions)
        ]
        edges = edges or [(producer, consumer)]
        positions = sorted(n for group in groups for n in group.positions)
        if self.policy.forbids(edges):
            return
        if reason := self._obstacle(groups, positions):
            self.policy.refuse(edges, reason)
            return
        merged = self._estimate(positions)
        if merged is None:
            self.policy.refuse(edges, f"no tile's buffers fit the memory limit of {self.planner.limit} bytes")
            return
        recompute = merged.cost.arithmetic / max(sum(cost.arithmetic for cost in apart), 1e-9)
        gain = sum(cost.cycles for cost in apart) / merged.cost.cycles
        was_streamed = any(group.estimate and group.estimate.streams_softmax for group in groups)
        if merged.streams_softmax and not was_streamed and not self.planner.target.spills:
            gain *= _LINEAR_MEMORY
        uses = len(self.policy.consumers.get(producer, ()))
        if self.policy.allows(
            edges, measure(producer, uses, merged.footprint, max(1, recompute), max(gain, least_gain))
        ):
            self._merge(groups, _Node(positions, merged))

    def _obstacle(self, groups: Collection[_Node], positions: list[int]) -> str | None:
        if len(positions) > _LARGEST_GROUP:
            return f"a kernel takes at most {_LARGEST_GROUP} statements that are not inlined"
        if len(set(self._tensors(positions))) < len(positions):
            return "both would write the same tensor"
        if _has_detour(groups):
            return "another kernel must run between them"
        return None

    def _merge(self, groups: Collection[_Node], merged: _Node) -> None:
        for old in groups:
            for other in old.before.keys() - groups:
                del other.after[old]
                other.after[merged] = merged.before[other] = None
            for other in old.after.keys() - groups:
                del other.before[old]
                other.before[merged] = merged.after[other] = None
        for position in merged.positions:
            self.groups[position] = merged

    def in_order(self) -> Iterator[_Node]:
        """Of the groups that are ready, the one that ends first in the source."""
        waiting = {group: len(group.before) for group in self.groups}
        ready = sorted(group.positions[-1] for group, count in waiting.items() if not count)
        while ready:
            yield (group := self.groups[heapq.heappop(ready)])
            for following in group.after:
                waiting[following] -= 1
                if not waiting[following]:
                    heapq.heappush(ready, following.positions[-1])


def _has_detour(groups: Collection[_Node]) -> bool:
    """Whether a path of dependences leads from one of them to another through a group outside."""
    seen = {following for group in groups for following in group.after if following not in groups}
    pending = list(seen)
    while pending:
        following = pending.pop().after
        if any(group in following for group in groups):
            return True
        pending += following.keys() - seen
        seen.update(following)
    return False
