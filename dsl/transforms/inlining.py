"""The tightest fusion: a producer's expression takes the place of its loads, and its values never leave registers."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter
from dataclasses import replace

from akg.dsl.analysis.dependences import is_injective, reads_of
from akg.dsl.analysis.measures import measure
from akg.dsl.analysis.policy import Policy
from akg.dsl.analysis.work import Sizes
from akg.dsl.ir.expression import Expression, Load, Reduction, Select, Tensor
from akg.dsl.ir.index import ZERO, Checked, Index
from akg.dsl.ir.program import Assign, Program, Statement
from akg.dsl.ir.ranges import Ranges
from akg.dsl.ir.statements import Block, element_at, map_blocks, reads, reduction_of, rewrite_assign, writes
from akg.dsl.ir.traversal import Replacement, loads, walk
from akg.dsl.target import Target
from akg.dsl.transforms.normalise import simplify
from akg.dsl.transforms.values import Usage

_LARGEST_EXPRESSION = 120  # nodes; what stays apart for this reason can still share a tile
_LARGEST_INDEX = 32  # atoms. A reshape or a reflection uses its index several times, so a chain of them multiplies this
_MOST_COPIES = (
    8  # of one load, under different conditions. A backend writes each out, so a chain of choices doubles them
)
_HIDDEN = 10  # instructions that one pass runs while it waits for memory, and that two passes in turn cannot hide


def inline_producers(program: Program, policy: Policy, target: Target, repeating: bool) -> Program:
    """With `repeating`, also those that are then computed more than once, but are cheaper than being stored."""
    usage, sizes = Usage(program), Sizes(program)

    def inline(block: Block, ranges: Ranges) -> list[Statement]:
        return _Inliner(block, ranges, usage, sizes, policy, target).run(repeating)

    return replace(program, body=map_blocks(program.body, inline, Ranges()))


class _Inliner:
    """Works through one block from its end, so that a producer meets its consumers in their final form."""

    def __init__(
        self, block: Block, ranges: Ranges, usage: Usage, sizes: Sizes, policy: Policy, target: Target
    ) -> None:
        self.ranges, self.usage, self.sizes, self.policy, self.target = ranges, usage, sizes, policy, target
        self.block = dict(enumerate(block))
        self.readers: dict[Tensor, dict[int, None]] = {}
        self.writers: dict[Tensor, list[int]] = {}
        for position, statement in self.block.items():
            for tensor in writes(statement):
                self.writers.setdefault(tensor, []).append(position)
            for tensor in reads(statement) if isinstance(statement, Assign) else ():
                self.readers.setdefault(tensor, {})[position] = None
        self.contained = {tensor for tensor, readers in self.readers.items() if len(readers) == usage.readers[tensor]}

    def run(self, repeating: bool) -> list[Statement]:
        for position in reversed(list(self.block)):
            producer = self.block[position]
            if not (isinstance(producer, Assign) and self.usage.defines_value(producer)):
                continue
            tensor = producer.target.tensor
            if tensor not in self.contained or reduction_of(producer):
                continue
            hosts = {n: host for n in self.readers[tensor] if isinstance(host := self.block.get(n), Assign)}
            if self._pays(producer, list(hosts.values()), repeating):
                merged = {n: self._substitute(producer, position, host, n) for n, host in hosts.items()}
                if all(merged.values()):
                    self._commit(producer, position, {n: host for n, host in merged.items() if host})
        return list(self.block.values())

    def _pays(self, producer: Assign, hosts: list[Assign], repeating: bool) -> bool:
        tensor, sizes = producer.target.tensor, self.sizes
        places = {
            (host.target, load): host.axes + inner
            for host in hosts
            for load, inner, _ in reads_of(host)
            if load.tensor is tensor
        }
        repeats = sum(map(sizes.points, places.values())) / max(1, sizes.points(producer.axes))
        cost = max(1, sizes.instructions(producer.value))
        apart = cost + 1 + repeats + _HIDDEN * self._waits(producer, hosts)  # a store, and a load for each use
        gain = apart / max(repeats * cost, 1e-9)
        if gain < 1 or (repeats > 1 and not repeating and not isinstance(producer.value, Load)):
            return False
        edges = self.policy.edges([tensor], [host.target.tensor for host in hosts])
        measures = measure(tensor, len(self.policy.consumers.get(tensor, ())), ZERO, max(1, repeats), gain)
        return not self.policy.forbids(edges) and self.policy.allows(edges, measures)

    def _waits(self, producer: Assign, hosts: list[Assign]) -> bool:
        """Whether together they would be one pass from large parameters to a parameter, at the pace of memory."""
        target, ends = self.target, [*reads(producer), *(host.target.tensor for host in hosts)]
        near = target.second_memory.bytes * target.units
        large = self.sizes(producer.target.tensor.bytes) > near
        return target.spills and large and len(hosts) == 1 and all(tensor in self.usage.roles for tensor in ends)

    def _substitute(self, producer: Assign, source: int, host: Assign, position: int) -> Assign | None:
        """The host with the producer inside it, unless that would change what is read or checked, or grow too large."""
        tensor, inputs = producer.target.tensor, reads(producer)
        for changes in (self.writers.get(each, []) for each in inputs):
            if (following := bisect_right(changes, source)) < len(changes) and changes[following] < position:
                return None
        uses = [load for load in loads(host.value, *host.target.subscripts) if load.tensor is tensor]
        nodes = list(walk(producer.value))
        if position < source or len(uses) * len(nodes) + sum(1 for _ in walk(host.value)) > _LARGEST_EXPRESSION:
            if position < source or not isinstance(producer.value, Load):
                return None
        if any(isinstance(node, Checked) for node in walk(*uses)):
            reached = {axis.symbol for axis in producer.axes} <= producer.value.symbols
            if (
                not reached
                or len(producer.axes) < len(tensor.shape)
                or any(isinstance(n, Select | Reduction) for n in nodes)
            ):
                return None

        def expand(node: Expression) -> Expression:
            return element_at(producer, node.subscripts) if isinstance(node, Load) and node.tensor is tensor else node

        merged = simplify(rewrite_assign(host, Replacement(expand)), self.ranges)
        if _largest_index(merged) > max(_LARGEST_INDEX, _largest_index(host), _largest_index(producer)):
            return None
        if _most_copies(merged) > max(_MOST_COPIES, _most_copies(host), _most_copies(producer)):
            return None
        if host.target.tensor in inputs:
            in_place = all(
                load is merged.target for load, _, _ in reads_of(merged) if load.tensor is host.target.tensor
            )
            if not in_place or reduction_of(merged) or not is_injective(merged.axes, merged.target):
                return None
        return merged

    def _commit(self, producer: Assign, position: int, hosts: dict[int, Assign]) -> None:
        del self.block[position]
        self.block.update(hosts)
        for tensor in reads(producer):
            del self.readers[tensor][position]
            self.readers[tensor] |= dict.fromkeys(hosts)
        trace = self.policy.trace
        for host in hosts.values():
            members = [*trace.members(producer.target.tensor), *trace.inlined.get(host.target.tensor, ())]
            trace.inlined[host.target.tensor] = list(dict.fromkeys(members))


def _most_copies(statement: Assign) -> int:
    return max(Counter(load for load, _, _ in reads_of(statement)).values(), default=0)


def _largest_index(statement: Assign) -> int:
    return max((node.size for node in walk(statement.target, statement.value) if isinstance(node, Index)), default=0)
