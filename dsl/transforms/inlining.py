"""The tightest fusion: a producer's expression takes the place of its loads, and its values never leave registers."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter
from dataclasses import replace

from akg.dsl.analysis.contractions import narrows_sums
from akg.dsl.analysis.dependences import is_injective, overwrites_its_input, reads_of
from akg.dsl.analysis.loop_nests import has_contraction
from akg.dsl.analysis.measures import measure
from akg.dsl.analysis.policy import Policy
from akg.dsl.analysis.work import Sizes
from akg.dsl.ir.expression import Expression, Load, Reduction, Select, Tensor
from akg.dsl.ir.index import ZERO, Checked, Index
from akg.dsl.ir.program import Assign, Loop, Program, Statement, assignments
from akg.dsl.ir.ranges import Ranges
from akg.dsl.ir.statements import (
    Block,
    assignments_within,
    axes_at,
    element_at,
    is_definition,
    map_blocks,
    reads,
    reduction_of,
    rewrite_assign,
    writes,
)
from akg.dsl.ir.traversal import Replacement, loads, walk
from akg.dsl.ir.words import dots_in
from akg.dsl.target import Target
from akg.dsl.transforms.normalise import simplify
from akg.dsl.transforms.values import Usage, count_readers

_LARGEST_EXPRESSION = 120  # nodes; what stays apart for this reason can still share a tile
_LARGEST_INDEX = 32  # atoms. A reshape or a reflection uses its index several times, so a chain of them multiplies this
_MOST_COPIES = (
    8  # of one load, under different conditions. A backend writes each out, so a chain of choices doubles them
)
_MOST_PASSES = 3  # over a row that is too long to keep: a mean, a variance and their use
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
            for tensor in reads(statement) if isinstance(statement, Assign) or _takes_producers(statement) else ():
                self.readers.setdefault(tensor, {})[position] = None
        hosts = {position for readers in self.readers.values() for position in readers}
        inside = count_readers(tuple(self.block[position] for position in hosts))
        self.contained = {tensor for tensor in self.readers if inside[tensor] == usage.readers[tensor]}

    def run(self, repeating: bool) -> list[Statement]:
        for position in reversed(list(self.block)):
            producer = self.block[position]
            if not (isinstance(producer, Assign) and self.usage.defines_box(producer)):
                continue
            tensor = producer.target.tensor
            if tensor not in self.contained or reduction_of(producer):
                continue
            hosts = {n: self.block[n] for n in self.readers[tensor] if n in self.block}
            if self._pays(producer, list(hosts.values()), repeating):
                merged = {n: self._substitute_within(producer, position, host, n) for n, host in hosts.items()}
                if all(merged.values()):
                    self._commit(producer, position, {n: host for n, host in merged.items() if host})
        return list(self.block.values())

    def _pays(self, producer: Assign, readers: list[Statement], repeating: bool) -> bool:
        tensor, sizes = producer.target.tensor, self.sizes
        around = {host: axes for host, axes in assignments_within(readers) if tensor in reads(host)}
        hosts = list(around)
        if any(dots_in(host.value) for host in hosts) and not _copies_rows(producer):
            return False  # they read words as they lie in memory
        places = {
            (host.target, load): axes + inner
            for host, axes in around.items()
            for load, inner, _ in reads_of(host)
            if load.tensor is tensor
        }
        repeats = sum(map(sizes.points, places.values())) / max(1, sizes.points(producer.axes))
        cost = max(1, sizes.instructions(producer.value))
        apart = cost + 1 + repeats + _HIDDEN * self._waits(producer, hosts)  # a store, and a load for each use
        apart += cost * (repeats - 1) * (repeats <= _MOST_PASSES and self._has_long_rows(producer, hosts))
        gain = apart / max(repeats * cost, 1e-9)
        gain = max(gain, 1) if self._is_widened_in_staging(producer, hosts) else gain
        if gain < 1 or (repeats > 1 and not repeating and not isinstance(producer.value, Load)):
            return False
        sources = [self.block.get(n) for each in reads(producer) for n in self.writers.get(each, ())]
        if repeats > 1 and any(isinstance(each, Assign) and narrows_sums(producer, each) for each in sources):
            return False
        edges = self.policy.edges([tensor], [host.target.tensor for host in hosts])
        measures = measure(tensor, len(self.policy.consumers.get(tensor, ())), ZERO, max(1, repeats), gain)
        return not self.policy.forbids(edges) and self.policy.allows(edges, measures)

    def _has_long_rows(self, producer: Assign, hosts: list[Assign]) -> bool:
        """Whether it is reduced along rows that no buffer can hold. To share a kernel, each pass must compute them."""
        target, reductions = self.target, [reduction_of(host) for host in hosts if not has_contraction(host)]
        longest = max((self.sizes.points(each.axes) for each in reductions if each), default=0)
        return target.streams and not target.spills and longest * producer.target.type.bytes > target.memories[-1].bytes

    def _is_widened_in_staging(self, producer: Assign, hosts: list[Assign]) -> bool:
        """Whether it makes a product's operand from bytes, which move faster, and which the matrix unit may take."""
        if not (self.target.matrix and self.target.matrix.stages and all(map(has_contraction, hosts))):
            return False
        largest = max(reads(producer), key=lambda tensor: self.sizes(tensor.bytes), default=None)
        return largest is not None and largest.type.bytes == 1 < producer.target.type.bytes

    def _waits(self, producer: Assign, hosts: list[Assign]) -> bool:
        """Whether together they would be one pass from large parameters to a parameter, at the pace of memory."""
        target, ends = self.target, [*reads(producer), *(host.target.tensor for host in hosts)]
        near = target.second_memory.bytes * target.units
        large = self.sizes(producer.target.tensor.bytes) > near
        return target.spills and large and len(hosts) == 1 and all(tensor in self.usage.roles for tensor in ends)

    def _substitute_within(self, producer: Assign, source: int, host: Statement, position: int) -> Statement | None:
        if isinstance(host, Assign):
            return self._substitute(producer, source, host, position, self.ranges)
        assert isinstance(host, Loop)
        if not set(writes(host)).isdisjoint(reads(producer)):
            return None
        ranges, body = self.ranges.inside([host.axis]), []
        for inner in assignments(host.body):
            is_host = producer.target.tensor in reads(inner)
            if (merged := self._substitute(producer, source, inner, position, ranges) if is_host else inner) is None:
                return None
            body.append(merged)
        return Loop(host.axis, tuple(body))

    def _substitute(self, producer: Assign, source: int, host: Assign, position: int, ranges: Ranges) -> Assign | None:
        """The host with the producer inside it, unless that would change what is read or checked, or grow too large."""
        tensor, inputs = producer.target.tensor, reads(producer)
        for changes in (self.writers.get(each, []) for each in inputs):
            if (following := bisect_right(changes, source)) < len(changes) and changes[following] < position:
                return None
        uses = [load for load in loads(host.value, *host.target.subscripts) if load.tensor is tensor]
        if not (is_definition(producer) or _reads_within(host, producer, ranges)):
            return None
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

        merged = simplify(rewrite_assign(host, Replacement(expand)), ranges)
        if _largest_index(merged) > max(_LARGEST_INDEX, _largest_index(host), _largest_index(producer)):
            return None
        if _most_copies(merged) > max(_MOST_COPIES, _most_copies(host), _most_copies(producer)):
            return None
        if host.target.tensor in inputs:
            if reduction_of(merged) or not is_injective(merged.axes, merged.target):
                return None
            if overwrites_its_input(merged, ranges):
                return None
        return merged

    def _commit(self, producer: Assign, position: int, hosts: dict[int, Statement]) -> None:
        merged = [
            host for host in assignments(map(self.block.__getitem__, hosts)) if producer.target.tensor in reads(host)
        ]
        del self.block[position]
        self.block.update(hosts)
        for tensor in reads(producer):
            del self.readers[tensor][position]
            self.readers[tensor] |= dict.fromkeys(hosts)
        trace = self.policy.trace
        for host in merged:
            members = [*trace.members(producer.target.tensor), *trace.inlined.get(host.target.tensor, ())]
            trace.inlined[host.target.tensor] = list(dict.fromkeys(members))


def _reads_within(host: Assign, producer: Assign, ranges: Ranges) -> bool:
    """Whether the host reads only the part of its tensor that the producer sets."""
    extents = {axis.symbol: axis.extent for axis in producer.axes}
    return all(
        ranges.inside(host.axes + inner).within(position, extents[symbol])
        for load, inner, _ in reads_of(host)
        if load.tensor is producer.target.tensor
        for symbol, position in axes_at(producer, load.subscripts).items()
    )


def _copies_rows(statement: Assign) -> bool:
    """Whether it only copies, and neighbours in a row of its target were neighbours in its source."""
    source, last = statement.value, statement.target.subscripts[-1:]
    if not (isinstance(source, Load) and last and source.subscripts[-1:] == last):
        return False
    return all(at.is_pure and at.symbols.isdisjoint(last[0].symbols) for at in source.subscripts[:-1])


def _takes_producers(statement: Statement) -> bool:
    """Whether this is a single loop around plain statements, as a recurrence is."""
    if not (isinstance(statement, Loop) and statement.axis.extent.is_pure):
        return False
    return all(isinstance(inner, Assign) and not has_contraction(inner) for inner in statement.body)


def _most_copies(statement: Assign) -> int:
    return max(Counter(load for load, _, _ in reads_of(statement)).values(), default=0)


def _largest_index(statement: Assign) -> int:
    return max((node.size for node in walk(statement.target, statement.value) if isinstance(node, Index)), default=0)
