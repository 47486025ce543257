"""Applies `fuse` and `split` rules, and the fusion options, to the edges between statements.

A statement goes by the tensor that it sets, since that survives the passes that rebuild it.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

from akg.dsl.analysis.contractions import contractions_in
from akg.dsl.ir.expression import Constant, Expression, Load, Reduction, Select, Tensor
from akg.dsl.ir.program import Assign, Call, Program, assignments
from akg.dsl.ir.statements import reads, reduction_of
from akg.dsl.ir.traversal import loads, walk
from akg.dsl.options import Options
from akg.dsl.rules import CLASSES, Estimate, FusionRule
from akg.dsl.trace import Decision, Trace

Edge = tuple[Tensor, Tensor]
Unit = Tensor | Call  # what one step of a chain matches: a statement, or all the statements of a call


def classify(statement: Assign) -> str:
    if (reduction := reduction_of(statement)) and any(contractions_in(statement.axes, reduction)):
        return "contraction"
    if statement.combine or any(isinstance(node, Reduction) for node in walk(statement.value)):
        return "reduction"
    return "movement" if _only_moves(statement.value) else "pointwise"


def _only_moves(value: Expression) -> bool:
    if isinstance(value, Select):
        return not loads(value.condition) and _only_moves(value.then) and _only_moves(value.otherwise)
    return isinstance(value, Load | Constant)


class Policy:
    def __init__(self, program: Program, options: Options, target: str, trace: Trace) -> None:
        self.options, self.target, self.trace, self.operator = options, target, trace, program.interface.name
        statements = list(assignments(program.body))
        self.classes = {statement.target.tensor: classify(statement) for statement in statements}
        self.calls = {statement.target.tensor: statement.origin.calls for statement in statements}
        edges = [(source, s.target.tensor) for s in statements for source in reads(s) if source in self.classes]
        self.matches: dict[Edge, list[FusionRule]] = {edge: [] for edge in edges if edge[0] is not edge[1]}
        self.consumers: dict[Tensor, list[Tensor]] = {}
        for producer, consumer in self.matches:
            self.consumers.setdefault(producer, []).append(consumer)
        self.rules = sorted(
            options.rules, key=lambda rule: (-rule.priority, rule.from_library, rule.verdict != "split")
        )
        for rule in self.rules:
            for edge in dict.fromkeys(self._match(rule)):
                self.matches[edge].append(rule)
                trace.matched.add(rule)

    def _units(self, tensor: Tensor, step: tuple[str, ...]) -> list[Unit]:
        named: list[Unit] = [call for call in self.calls[tensor] if call.name in step]
        return named + [tensor] * ("any" in step or self.classes[tensor] in step)

    def _match(self, rule: FusionRule) -> Iterator[Edge]:
        """The edges along every whole occurrence of the chain. A `fuse` also holds the calls that it names together."""
        links = [
            [
                (first, second, (producer, consumer))
                for producer, consumer in self.matches
                for first in self._units(producer, before)
                for second in self._units(consumer, after)
                if first not in self.calls[consumer] and second not in self.calls[producer]
            ]
            for before, after in pairwise(rule.chain)
        ]
        for n in range(1, len(links)):
            reached = {second for _, second, _ in links[n - 1]}
            links[n] = [link for link in links[n] if link[0] in reached]
        for n in reversed(range(len(links) - 1)):
            continued = {first for first, _, _ in links[n + 1]}
            links[n] = [link for link in links[n] if link[1] in continued]
        yield from (edge for level in links for _, _, edge in level)
        if rule.verdict == "fuse":
            units = {unit for level in links for link in level for unit in link[:2]}
            yield from (e for e in self.matches if any(c in units and c in self.calls[e[1]] for c in self.calls[e[0]]))

    def edges(self, producers: Sequence[Tensor], consumers: Sequence[Tensor]) -> list[Edge]:
        """The edges of the original program that run from some of these statements to some of those."""
        inside = {member for consumer in consumers for member in self.trace.members(consumer)}
        return [(source, sink) for source in producers for sink in self.consumers.get(source, ()) if sink in inside]

    def priority(self, edges: Sequence[Edge]) -> tuple[int, bool]:
        """How early these edges should be decided: greater is earlier."""
        rules = [rule for edge in edges for rule in self.matches[edge] if rule.verdict == "fuse"]
        return max(((rule.priority, not rule.from_library) for rule in rules), default=(0, False))

    def forbids(self, edges: Sequence[Edge]) -> bool:
        """Whether an option keeps these apart, whatever the rules say."""
        reason = next((reason for edge in edges for tensor in edge if (reason := self._exclusion(tensor))), None)
        if reason:
            self.refuse(edges, reason)
        return bool(reason)

    def _exclusion(self, tensor: Tensor) -> str | None:
        names = [self.operator, *(call.name for call in self.calls[tensor])]
        if not self.options.fuse:
            return "fusion is turned off"
        if excepted := [name for name in names if name in self.options.fuse_except]:
            return f"fuse_except names {excepted[0]}"
        if self.options.fuse_only is not None and not any(name in self.options.fuse_only for name in names):
            return f"fuse_only does not name {' or '.join(names[1:] or names)}"
        return None

    def refuse(self, edges: Sequence[Edge], reason: str) -> None:
        for edge in edges:
            skipped = [rule for rule in self.matches.get(edge, ()) if rule.verdict == "fuse" and not rule.from_library]
            remarks = "".join(f"; {_cite(rule)} is skipped" for rule in skipped)
            self.trace.decided(Decision(*edge, False, reason + remarks, tuple(self.matches.get(edge, ()))))

    def allows(self, edges: Sequence[Edge], measures: Mapping[str, Estimate]) -> bool:
        """Each edge goes by the first rule whose guard holds. It takes one `fuse`, and no `split`."""
        deciding = [
            next((rule for rule in self._rules_for(edge) if rule.guard(self.target, measures)), None) for edge in edges
        ]
        rule = min(
            filter(None, deciding), key=lambda rule: (rule.verdict == "fuse", self.rules.index(rule)), default=None
        )
        figures = f"gain {measures['gain'].low:.2f}, recompute {measures['recompute'].low:.2f}"
        fused = rule is not None and rule.verdict == "fuse"
        for edge, own in zip(edges, deciding, strict=True):
            cited = own if fused and own else rule
            reason = f"{_cite(cited) if cited else 'no fuse rule holds'} ({figures})"
            self.trace.decided(Decision(*edge, fused, reason, tuple(self._rules_for(edge)), own, measures))
        return fused

    def _rules_for(self, edge: Edge) -> list[FusionRule]:
        """Siblings, which only read the same data, go by the rules between two classes."""
        if edge in self.matches:
            return self.matches[edge]
        plain = [
            r for r in self.rules if len(r.chain) == 2 and all(name in CLASSES for step in r.chain for name in step)
        ]
        return [rule for rule in plain if all(map(self._units, edge, rule.chain))]


def _cite(rule: FusionRule) -> str:
    place = "the default policy" if rule.from_library else f"{rule.span.file}:{rule.span.line}"
    return f"`{rule.verdict} {rule.name}` of {place}"
