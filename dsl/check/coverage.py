"""Proves that no element is read before it is written, and that no two points of a statement write one element."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import TYPE_CHECKING

from akg.dsl.check.faults import listed
from akg.dsl.check.proofs import Claim, Place, Prover, Witness, every, is_affine
from akg.dsl.errors import Span
from akg.dsl.ir.expression import TRUE, Axis, apply, compare
from akg.dsl.ir.index import ZERO, Index, Symbol, index
from akg.dsl.ir.traversal import substitute, walk

if TYPE_CHECKING:
    from akg.dsl.polyhedra import Polyhedra


@dataclass(frozen=True)
class Access:
    """A read or write of a tensor. Its time alternates statement numbers and loop variables, and sorts as it runs."""

    subscripts: tuple[Index, ...]
    place: Place
    time: tuple[Index, ...]
    span: Span
    kind: str  # "read", "write", or "result" for an output at the end of its operator


def is_filled_by(access: Access, shape: Sequence[Index], place: Place) -> bool:
    """Whether this writes a whole tensor, whenever the place that declares it is reached."""
    own = {axis.index: axis.extent for axis in access.place.axes[len(place.axes) :]}
    spanned = [own.pop(s, index(1) if s is ZERO else None) for s in access.subscripts]
    return access.kind == "write" and access.place.conditions == place.conditions and spanned == list(shape) and not own


def prove_written(prover: Prover, name: str, lifetime: Place, accesses: Sequence[Access], read: Access) -> None:
    """`lifetime` holds the loops around the declaration: each iteration of those has a tensor of its own."""
    from akg.dsl.polyhedra import LOCK, Polyhedra

    def explain(at: Witness) -> str:
        element = name + (listed(map(at, read.subscripts)) if read.subscripts else "")
        return f"{element} is never written" if read.kind == "result" else f"{element} is read before it is written"

    writes = [_renamed(access, lifetime, read) for access in accesses if access.kind == "write"]
    with LOCK:
        polyhedra = Polyhedra([*read.place.symbols, *(s for write in writes for s in write.place.symbols)])
        wanted = tuple(s if polyhedra.affine(s) else index(Symbol(f"'{n}")) for n, s in enumerate(read.subscripts))
        unknown = [(new, old.atom) for new, old in zip(wanted, read.subscripts, strict=True) if new is not old]
        anywhere = tuple(Axis(Symbol(str(new)), getattr(old, "size", index(1 << 62))) for new, old in unknown)
        place = Place(read.place.axes + anywhere, read.place.conditions)
        polyhedra.variables.update(place.symbols)
        missing = polyhedra.set(place.symbols, [*place.constraints(polyhedra), *prover.facts(polyhedra)])
        for write in writes:
            own = [axis for axis in write.place.axes if axis not in read.place.axes]
            exact = [*write.subscripts, *(axis.extent for axis in own)]
            if all(polyhedra.affine(part) for part in exact) and not any(hasattr(n, "site") for n in walk(*exact)):
                same = [polyhedra.condition(compare("eq", a, b)) for a, b in zip(write.subscripts, wanted, strict=True)]
                constraints = [*write.place.constraints(polyhedra, "false"), *same, _before(polyhedra, write, read)]
                missing = missing.subtract(polyhedra.set(place.symbols, constraints))
                if missing.is_empty():
                    return
        claim = Claim(TRUE, place, read.span, explain, read.subscripts, f"write `{name} = 0` first")
        prover.refute(polyhedra, missing, claim)


def _renamed(write: Access, lifetime: Place, read: Access) -> Access:
    """The write with variables of its own, but for the loops in whose iteration the read must find it."""
    loops = [axis for axis in write.place.axes if axis.index in write.time and axis in read.place.axes]
    shared = max([len(lifetime.axes), *(n + 1 for n, axis in enumerate(loops) if not is_affine(axis.extent))])
    fresh = {symbol: index(Symbol(symbol.name + "'")) for symbol in write.place.symbols[shared:]}
    axes = tuple(Axis(Symbol(str(substitute(a.index, fresh))), substitute(a.extent, fresh)) for a in write.place.axes)
    place = Place(axes, tuple(substitute(condition, fresh) for condition in write.place.conditions))
    subscripts, time = (tuple(substitute(s, fresh) for s in part) for part in (write.subscripts, write.time))
    return Access(subscripts, place, time, write.span, write.kind)


def _before(polyhedra: Polyhedra, first: Access, second: Access) -> str:
    def earlier(rest: str, pair: tuple[Index, Index]) -> str:
        return (
            f"({polyhedra.condition(compare('lt', *pair))} or ({polyhedra.condition(compare('eq', *pair))} and {rest}))"
        )

    return reduce(earlier, reversed(list(zip(first.time, second.time, strict=False))), "false")


def distinctness(target: str, subscripts: Sequence[Index], axes: Sequence[Axis], place: Place, span: Span) -> Claim:
    """The claim that different points of `axes` have different subscripts."""
    twin = {axis.symbol: index(Symbol(axis.symbol.name + "'")) for axis in axes}
    others = tuple(Axis(Symbol(axis.symbol.name + "'"), axis.extent) for axis in axes)
    clash = every(compare("eq", s, substitute(s, twin)) for s in subscripts)
    same = every(compare("eq", axis.index, twin[axis.symbol]) for axis in axes)

    def explain(at: Witness) -> str:
        return f"two points write {target}{listed(map(at, subscripts))}"

    both = Place(place.axes + others, (*place.conditions, apply("not", same)))
    return Claim(apply("not", clash), both, span, explain, fix="use `+=` to add them up")
