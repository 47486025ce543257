"""The Program under construction: its statements, its names, and what is still to be proven of it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from akg.dsl.check.coverage import Access, is_filled_by, prove_written
from akg.dsl.check.faults import Fault, listed
from akg.dsl.check.proofs import Claim, Place, Prover, Witness, extreme, is_affine, is_plainly_natural
from akg.dsl.check.values import Array, Element, Shape, held, settled, view_of
from akg.dsl.errors import CompileError, Diagnostic, Span
from akg.dsl.ir.expression import TRUE, Axis, Expression, Load, Tensor, both, compare
from akg.dsl.ir.index import ONE, Checked, Index, Site, Symbol, greatest, index
from akg.dsl.ir.program import Assign, Call, Origin, Statement
from akg.dsl.ir.traversal import guarded, loads
from akg.dsl.ir.types import Type

MAX_RANK = 32
MAX_STEPS = 100_000  # statements and calls, after expansion


@dataclass
class Unwritten:
    """A tensor that is not yet known to be written whole."""

    name: str
    place: Place
    accesses: list[Access] = field(default_factory=list)
    is_filled: bool = False


class Builder:
    def __init__(self, span: Span) -> None:
        self.span = span
        self.prover = Prover()
        self.place = Place()
        self.time: tuple[Index, ...] = ()
        self.calls: tuple[Call, ...] = ()
        self.statements: list[Statement] = []
        self.is_lazy = False  # whether tensors stay expressions, as they must in an arm that may not be chosen
        self.epoch = 0  # moves on whenever a value that was computed before may have changed
        self.diagnostics: list[Diagnostic] = []
        self.claims: list[Claim] = []
        self.unwritten: dict[Tensor, Unwritten] = {}
        self.steps = 0
        self.names: Counter[str] = Counter()

    @contextmanager
    def setting(self, **changes: Any) -> Iterator[None]:
        before = {name: getattr(self, name) for name in changes}
        vars(self).update(changes)
        try:
            yield
        finally:
            vars(self).update(before)

    def within(self, axes: Sequence[Axis] = (), condition: Expression = TRUE) -> Any:
        conditions = self.place.conditions + ((condition,) if condition is not TRUE else ())
        return self.setting(place=Place((*self.place.axes, *axes), conditions))

    def calling(self, name: str) -> Any:
        return self.setting(calls=(*self.calls, Call(name, self.step())))

    def step(self) -> int:
        self.steps += 1
        if self.steps > MAX_STEPS:
            raise OverflowError(f"this expands to more than the limit of {MAX_STEPS} statements and calls")
        return self.steps

    def axis(self, name: str, extent: Index, beside: Sequence[Axis] = ()) -> Axis:
        """An axis whose symbol is no size's, and no other axis's in scope."""
        taken = {*self.place.symbols, *(axis.symbol for axis in beside)}
        symbol, number = Symbol(name), 1
        while symbol in taken or symbol in self.prover.sizes:
            number += 1
            symbol = Symbol(f"{name}.{number}")
        return Axis(symbol, extent)

    def axes(self, shape: Shape, prefix: str = "i") -> tuple[Axis, ...]:
        return tuple(self.axis(f"{prefix}{n}", size) for n, size in enumerate(shape))

    def tensor(self, name: str, type: Type, shape: Shape) -> Tensor:
        """New storage, large enough for `shape` in any iteration of the loops around."""
        if len(shape) > MAX_RANK:
            raise Fault(f"a rank of {len(shape)} is over the limit of {MAX_RANK}")
        self.names[name] += 1
        return Tensor(
            name if self.names[name] == 1 else f"{name}.{self.names[name]}", type, tuple(map(self._bound, shape))
        )

    def _bound(self, size: Index) -> Index:
        bound = extreme(size, self.place.axes, 1)
        if bound is None or loads(bound):
            raise Fault(f"the size `{size}` has no bound that sizes alone give", "declare a local of a fixed shape")
        return bound if bound is size or is_plainly_natural(bound) else greatest(bound, 0)

    def declare(self, name: str, type: Type, shape: Shape) -> Array:
        """A tensor that must be proven to be written before it is read."""
        tensor = self.tensor(name, held(type), shape)
        self.unwritten[tensor] = Unwritten(name, self.place)
        return view_of(tensor, type, shape)

    def store(self, array: Array, name: str = "") -> Array:
        """Computes a tensor into a fresh local."""
        name = name or (self.calls[-1].name if self.calls else "value")
        view = view_of(self.tensor(name, held(array.type), array.shape), array.type, array.shape)
        axes = self.axes(array.shape)
        subscripts = tuple(axis.index for axis in axes)
        with self.within(axes):
            value = array.at(subscripts)
        self.emit(axes, view.at(subscripts), value)
        return view

    def result(self, array: Array) -> Array | Element:
        return settled(array if self.is_lazy else self.store(array))

    def emit(self, axes: tuple[Axis, ...], target: Expression, value: Expression, combine: str | None = None) -> None:
        assert isinstance(target, Load)
        with self.within(axes):
            self.note_reads(value, *target.subscripts, *(a.extent for a in axes), *([target] if combine else []))
            self.step()
            if not combine:
                self.note(target, self.place, "write")
        self.statements.append(Assign(axes, target, value, Origin(self.span, self.calls), combine))

    def note_reads(self, *roots: Expression | Index) -> None:
        if any(self._is_open(load.tensor) for load in loads(*roots)):
            for node, axes, guard in guarded(*roots):
                if isinstance(node, Load):
                    self.note(node, Place(self.place.axes + axes, (*self.place.conditions, guard)), "read")

    def _is_open(self, tensor: Tensor) -> bool:
        return tensor in self.unwritten and not self.unwritten[tensor].is_filled

    def note(self, load: Load, place: Place, kind: str) -> None:
        if self._is_open(load.tensor):
            record = self.unwritten[load.tensor]
            access = Access(load.subscripts, place, (*self.time, index(self.steps)), self.span, kind)
            record.accesses.append(access)
            record.is_filled = is_filled_by(access, load.tensor.shape, record.place)

    def require(self, condition: Expression, message: str, error: type[Fault] = Fault) -> None:
        if condition is not TRUE and not self.prover.require(condition, self.place, message):
            raise error(message)

    def dimension(self, size: Index, what: str, error: type[Fault] = Fault) -> Index:
        """Demands that a new dimension is not negative."""
        if not is_plainly_natural(size):
            self.require(compare("le", 0, size), f"{what} would have a negative dimension, {size}", error)
        self.assume_filled(size)
        return size

    def assume_filled(self, size: Index) -> None:
        if size.symbols <= self.prover.sizes.keys():
            self.prover.dimensions[size] = None

    def broadcast(self, *shapes: Shape, error: type[Fault] = Fault) -> Shape:
        result: list[Index] = []
        for back in range(max(map(len, shapes), default=0), 0, -1):
            first, *others = [s[-back] for s in shapes if len(s) >= back and s[-back] is not ONE] or [ONE]
            for other in others:
                if other is not first:
                    message = f"the shapes {' and '.join(map(listed, shapes))} do not broadcast"
                    self.require(compare("eq", first, other), message, error)
            result.append(next((size for size in others if size.known is not None), first))
        return tuple(result)

    def bounded(self, position: Index, size: Index, site: Site, explain: Callable[[Witness], str]) -> Index:
        """`position`, claimed to be in `range(size)`; or checked at run time where isl cannot decide."""
        axes = self.place.axes
        if not loads(position) and all(
            is_plainly_natural(extreme(p, axes, -1)) and p.symbols <= {*self.place.symbols, *self.prover.sizes}
            for p in (position, size - 1 - position)
        ):
            return position
        inside = both(compare("le", 0, position), compare("lt", position, size))
        relevant = [axis.extent for axis in axes if axis.symbol in position.symbols or loads(axis.extent)]
        if is_affine(position, size, *relevant, *self.place.conditions):
            self.claims.append(Claim(inside, self.place, site.span, explain))
            return position
        if not loads(position) and self.prover.proves(inside, self.place):
            return position
        return index(Checked(position, size, site))

    def finish(self) -> None:
        """Proves all that was claimed, and raises every fault at once."""
        if not self.diagnostics:
            for claim in self.claims:
                self._collect(self.prover.settle, claim)
            for record in self.unwritten.values():
                self._collect(self._prove_written, record)
        if self.diagnostics:
            raise CompileError(dict.fromkeys(self.diagnostics))

    def _prove_written(self, record: Unwritten) -> None:
        for access in record.accesses:
            if access.kind != "write":
                prove_written(self.prover, record.name, record.place, record.accesses, access)

    def _collect(self, proof: Callable[[Any], None], subject: object) -> None:
        try:
            proof(subject)
        except CompileError as error:
            self.diagnostics += error.diagnostics
