"""Which of a Program's statements ended up in which kernel, how values flow between them, and why."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from akg.dsl.analysis.policy import classify
from akg.dsl.errors import Span
from akg.dsl.ir.expression import Tensor
from akg.dsl.ir.printer import format_statements
from akg.dsl.ir.program import Assign, Origin, Program, assignments
from akg.dsl.ir.statements import reads
from akg.dsl.schedule.memory import tensors_in
from akg.dsl.trace import Scheduled, Trace
from akg.explain import facts
from akg.explain.facts import Fate

_NEST = "isl schedules their loop nest as a whole"
_ALONE = "a loop, branch or scatter is scheduled on its own"


def place_of(span: Span) -> facts.Place:
    return facts.Place(span.file, span.line, span.text.strip())


def own_span(origin: Origin) -> Span:
    """The innermost place in the operator's own file: a library operator's statements go by the line that calls it."""
    spans = [*(call.span for call in origin.calls if call.span), origin.span]
    return next(span for span in reversed(spans) if span.file == spans[0].file)


def type_of(tensor: Tensor) -> str:
    return f"{tensor.type}{list(tensor.shape)}"


@dataclass(frozen=True)
class _Member:
    statement: Assign
    position: tuple[int, int]
    parts: _Member | None  # where it was computed in parts, if here those are only combined


class Membership:
    """The statements are those that rules see: after normalising, and before any is inlined."""

    def __init__(self, trace: Trace) -> None:
        program = trace.stages["normalise"]
        assert isinstance(program, Program)
        self.trace, self.program = trace, program
        self.roles = {parameter.tensor: parameter.role for parameter in program.interface.parameters}
        self.order = {statement: n for n, statement in enumerate(assignments(program.body))}
        self.writers: dict[Tensor, list[Assign]] = {}
        for statement in self.order:
            self.writers.setdefault(statement.target.tensor, []).append(statement)
        self.homes: dict[Assign, list[_Member]] = {}
        self.kernels = [self._members(number, scheduled) for number, scheduled in enumerate(trace.kernels)]

    def _members(self, number: int, scheduled: Scheduled) -> list[_Member]:
        own = [statement for tensor in scheduled.results for statement in self._writers_in(scheduled, tensor)]
        parts = next((self.homes[s][-1] for s in own if s in self.homes), None) if scheduled.space else None
        if parts is None or len(own) > 1 or self._stores(parts):
            inlined = [tensor for result in scheduled.results for tensor in self.trace.inlined.get(result, ())]
            own, parts = [*own, *(s for tensor in inlined for s in self.writers.get(tensor, ()))], None
        ordered = sorted(set(own), key=self.order.__getitem__)
        members = [_Member(statement, (number, n), parts) for n, statement in enumerate(ordered)]
        for member in members:
            self.homes.setdefault(member.statement, []).append(member)
        return members

    def _writers_in(self, scheduled: Scheduled, tensor: Tensor) -> list[Assign]:
        """A Trace names tensors, so those that several statements set are matched to their schedules in order."""
        writers = self.writers.get(tensor, [])
        if len(writers) < 2:
            return writers
        schedules = list(dict.fromkeys(id(each.schedule) for each in self.trace.kernels if tensor in each.results))
        return [writers[schedules.index(id(scheduled.schedule))]] if len(schedules) == len(writers) else writers

    def _stores(self, member: _Member) -> bool:
        return member.statement.target.tensor in tensors_in(self.trace.kernels[member.position[0]].kernel)

    def statements(self, number: int) -> list[facts.Statement]:
        kernel = self.trace.kernels[number].kernel
        buffered, stored = {buffer.tensor.name for buffer in kernel.buffers}, tensors_in(kernel)

        def fate(member: _Member) -> Fate:
            tensor = member.statement.target.tensor
            if any(other.parts is member for other in self.homes[member.statement]):
                return Fate.PARTS
            if tensor.name in buffered:
                return Fate.TILE
            return Fate.REGISTERS if tensor not in stored else Fate.RESULT if tensor in self.roles else Fate.WORKSPACE

        return [self._described(member, fate(member)) for member in self.kernels[number]]

    def _described(self, member: _Member, fate: Fate) -> facts.Statement:
        statement, tensor = member.statement, member.statement.target.tensor
        return facts.Statement(
            tensor=tensor.name,
            type=type_of(tensor),
            kind=classify(statement),
            formula="combines the partial results" if member.parts else next(format_statements([statement])),
            calls=[call.name for call in statement.origin.calls],
            place=place_of(own_span(statement.origin)),
            fate=fate,
            arguments=[
                source.name
                for source in ([] if member.parts else reads(statement))
                if self.roles.get(source, "out") != "out" and not self._source(member, source)
            ],
        )

    def _source(self, reader: _Member, tensor: Tensor) -> _Member | None:
        """The last statement before the reader that sets the tensor, in the nearest kernel."""
        earlier = [s for s in self.writers.get(tensor, ()) if self.order[s] < self.order[reader.statement]]
        homes = self.homes.get(earlier[-1], []) if earlier else []
        return next((home for home in reversed(homes) if home.position < reader.position), None)

    def _edges(self) -> Iterator[tuple[_Member, _Member]]:
        for reader in (member for members in self.kernels for member in members):
            sources = [reader.parts] if reader.parts else [self._source(reader, t) for t in reads(reader.statement)]
            yield from ((source, reader) for source in sources if source)

    def flows(self) -> list[facts.Flow]:
        return [facts.Flow(source.position, sink.position) for source, sink in self._edges()]

    def decisions(self) -> list[facts.Decision]:
        """For each flow, and for each pair of siblings that was weighed. Those that were overtaken are left out."""
        together = {
            (source.statement.target.tensor, sink.statement.target.tensor): source.position[0] == sink.position[0]
            for source, sink in self._edges()
            if not sink.parts
        }
        kernels = {
            t: {home.position[0] for s in each for home in self.homes.get(s, ())} for t, each in self.writers.items()
        }
        found = []
        for producer, consumer in together | self.trace.decisions:
            shared = kernels.get(producer, set()) & kernels.get(consumer, set())
            fused, decision = (
                together.get((producer, consumer), bool(shared)),
                self.trace.decisions.get((producer, consumer)),
            )
            if decision and decision.fused == fused:
                found.append(facts.Decision(producer.name, consumer.name, fused, decision.reason))
            elif (producer, consumer) in together and (
                not fused or not any(self.trace.kernels[n].space for n in shared)
            ):
                found.append(facts.Decision(producer.name, consumer.name, fused, _NEST if fused else _ALONE))
        return found
