"""Proves that no element is read before it is written, and that no two points of a statement write one element."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from akg.dsl.errors import Span
from akg.dsl.ir.expression import FALSE, TRUE, Axis, Expression, apply, both, compare, either
from akg.dsl.ir.index import ONE, ZERO, Index, Symbol, index
from akg.dsl.ir.program import Call
from akg.dsl.ir.traversal import Substitution, loads
from akg.dsl.prove.prover import Claim, Domain, Prover, Witness, every, is_affine, proving
from akg.dsl.sema.diagnostics import listed
from akg.dsl.sema.values import Shape

if TYPE_CHECKING:
    from akg.dsl.polyhedra import Polyhedra


@dataclass(frozen=True)
class Access:
    """A read or write of a tensor. Its time alternates statement numbers and loop variables, in lexicographic order."""

    subscripts: Shape
    domain: Domain
    time: tuple[Index, ...]
    span: Span
    kind: str  # "read", "write", or "result" for an output at the end of its operator
    callee: str = ""  # the operator that makes the access, if the tensor was passed to one at `span`


@dataclass
class Coverage:
    """The accesses to an uninitialised tensor, up to the first write whose form shows that it covers every element."""

    name: str
    shape: Shape
    lifetime: Domain  # of its declaration: each iteration of the loops there has a tensor of its own
    calls: tuple[Call, ...]  # that lead to its declaration
    writes: list[Access] = field(default_factory=list)
    reads: list[Access] = field(default_factory=list)
    is_filled: bool = False
    written: dict[tuple[Shape, Domain], None] = field(default_factory=dict)

    def note(self, access: Access) -> None:
        if access.kind == "write":
            self.writes.append(access)
            self.is_filled = self._is_filled_by(access)
            if not loads(*access.subscripts, *(axis.extent for axis in access.domain.axes)):
                self.written[access.subscripts, access.domain] = None
        elif (access.subscripts, access.domain) not in self.written:
            self.reads.append(access)

    def _is_filled_by(self, write: Access) -> bool:
        inner = write.domain.axes[len(self.lifetime.axes) :]
        own = {axis.index: axis.extent for axis in inner if axis.extent is not ONE or axis.index in write.subscripts}
        if write.domain.conditions != self.lifetime.conditions or any(axis.index in write.time for axis in inner):
            return False
        return tuple(own.pop(at, ONE if at is ZERO else None) for at in write.subscripts) == self.shape and not own

    def join(self, outer: Domain, guards: Sequence[Expression], time: tuple[Index, ...]) -> None:
        """What both arms of a branch write counts as written after it, even if the condition is not affine."""

        def elements(write: Access) -> tuple[Shape, Shape]:
            own = write.domain.axes[len(outer.axes) :]
            rename = Substitution({axis.symbol: index(Symbol(f"axis {n}")) for n, axis in enumerate(own)})
            return tuple(map(rename, write.subscripts)), tuple(rename(axis.extent) for axis in own)

        arms = [
            {elements(w): w for w in self.writes if w.domain.conditions == (*outer.conditions, guard)}
            for guard in guards
        ]
        for key, write in arms[0].items():
            if key in arms[1] and not self.is_filled:
                self.note(replace(write, domain=Domain(write.domain.axes, outer.conditions), time=time))

    def prove(self, prover: Prover) -> None:
        for read in self.reads:
            self._prove_read(prover, read)

    def _prove_read(self, prover: Prover, read: Access) -> None:
        # A subscript that is not affine is treated as any position in its dimension.
        anywhere = {
            n: Axis(Symbol(f"subscript {n}"), self.shape[n])
            for n, at in enumerate(read.subscripts)
            if not is_affine(at)
        }
        wanted = tuple(anywhere[n].index if n in anywhere else at for n, at in enumerate(read.subscripts))
        domain = Domain((*read.domain.axes, *anywhere.values()), read.domain.conditions)

        def explain(at: Witness) -> str:
            element = self.name + (listed(map(at, wanted)) if wanted else "")
            if any(not is_affine(*write.subscripts) for write in self.writes):
                return f"it cannot be proven that {element} is written"
            if read.kind == "result":
                return f"{element} is never written"
            return f"{element} is read{read.callee and f' by `{read.callee}`'} before it is written"

        fix = f"write `{self.name} = 0` first"
        with proving(f"that every element of `{self.name}` is written", read.span, fix):
            polyhedra = prover.polyhedra(domain)
            missing = polyhedra.set(domain.symbols, [*domain.constraints(polyhedra), *prover.facts(polyhedra)])
            for write in self._candidates(read):
                if missing.is_empty():
                    return
                if constraints := self._covering_constraints(polyhedra, write, read, wanted):
                    missing = missing.subtract(polyhedra.set(domain.symbols, constraints))
            about = () if read.kind == "result" or read.callee else tuple(at for at in read.subscripts if is_affine(at))
            claim = Claim(TRUE, domain, read.span, explain, (*about, *self.shape), fix)
            prover.refute(polyhedra, missing, claim)

    def _candidates(self, read: Access) -> Iterator[Access]:
        """The writes that may precede the read and may hit its element, latest first."""
        for write in reversed(self.writes):
            if write.time[0].constant <= read.time[0].constant and not any(
                a is not b and not a.terms and not b.terms
                for a, b in zip(write.subscripts, read.subscripts, strict=True)
            ):
                yield write

    def _covering_constraints(self, polyhedra: Polyhedra, write: Access, read: Access, wanted: Shape) -> list[str]:
        """The constraints under which the write surely comes first and hits the element; none if that is unknown.

        The write gets variables of its own, except in the loops where the read must find it in the same iteration:
        the declaration's, and those up to the last whose extent or conditions are not affine.
        """
        common = [
            a for a, b in zip(write.domain.axes, read.domain.axes, strict=False) if a is b and a.index in read.time
        ]
        common = common[: sum(a is b for a, b in zip(write.time[:-1:2], read.time[:-1:2], strict=False))]
        opaque = [c for c in write.domain.conditions if c in read.domain.conditions and not is_affine(c)]
        pinned = [
            n + 1
            for n, axis in enumerate(common)
            if not is_affine(axis.extent) or any(axis.symbol in c.symbols for c in opaque)
        ]
        shared = max([len(self.lifetime.axes), *pinned])
        fresh = {symbol: Symbol(symbol.name + "'") for symbol in write.domain.symbols[shared:]}
        rename = Substitution({old: index(new) for old, new in fresh.items()})
        polyhedra.variables.update(fresh.values())
        own = tuple(Axis(fresh[axis.symbol], rename(axis.extent)) for axis in write.domain.axes[shared:])
        subscripts = [rename(at) for at in write.subscripts]
        if not all(map(polyhedra.affine, [*subscripts, *(axis.extent for axis in own)])):
            return []
        conditions = tuple(rename(c) for c in write.domain.conditions if rename(c) is not c or c not in opaque)
        hits = every(compare("eq", a, b) for a, b in zip(subscripts, wanted, strict=True))
        before: Expression = FALSE
        for first, second in reversed(list(zip(map(rename, write.time), read.time, strict=False))):
            before = either(compare("lt", first, second), both(compare("eq", first, second), before))
        return Domain(own, (*conditions, hits, before)).constraints(polyhedra, unknown="false")


def distinctness(target: str, subscripts: Shape, axes: Sequence[Axis], domain: Domain, span: Span) -> Claim:
    """The claim that different points of `axes` have different subscripts."""
    twins = {axis: Axis(Symbol(axis.symbol.name + "'"), axis.extent) for axis in axes}
    rename = Substitution({axis.symbol: twin.index for axis, twin in twins.items()})
    clash = every(compare("eq", at, rename(at)) for at in subscripts)
    same = every(compare("eq", axis.index, twin.index) for axis, twin in twins.items())

    def explain(at: Witness) -> str:
        return f"two points write {target}{listed(map(at, subscripts))}"

    conditions = dict.fromkeys([*domain.conditions, *map(rename, domain.conditions), apply("not", same)])
    pairs = Domain((*domain.axes, *twins.values()), tuple(conditions))
    return Claim(apply("not", clash), pairs, span, explain, fix="use `+=` to add them up")


def hits_once(axes: Sequence[Axis], subscripts: Shape) -> bool:
    """Whether the form of the subscripts shows that no two points write the same element."""
    return all(axis.extent is ONE or any(_follows(at, axis, axes) for at in subscripts) for axis in axes)


def _follows(subscript: Index, axis: Axis, axes: Iterable[Axis]) -> bool:
    return bool(subscript.slope(axis.symbol)) and all(a is axis or a.symbol not in subscript.symbols for a in axes)
