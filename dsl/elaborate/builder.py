"""The Program under construction: its statements, its names, and what is still to be proven of it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count

from akg.dsl.elaborate import guards
from akg.dsl.elaborate.lengths import DataLengths
from akg.dsl.errors import CompileError, Diagnostic, Span
from akg.dsl.ir.expression import TRUE, Axis, Expression, Load, Reduction, Tensor, both, compare
from akg.dsl.ir.index import ONE, Checked, Index, Site, Symbol, greatest, index, volume
from akg.dsl.ir.program import Assign, Branch, Call, Loop, Origin, Statement
from akg.dsl.ir.ranges import Ranges
from akg.dsl.ir.statements import rewrite_assign
from akg.dsl.ir.traversal import Replacement, Rewriter, guarded, loads, substitute
from akg.dsl.ir.types import Type
from akg.dsl.prove import overflow
from akg.dsl.prove.coverage import Access, Coverage
from akg.dsl.prove.prover import Claim, Domain, Prover, Witness, is_affine
from akg.dsl.sema.bounds import extreme, is_evidently_nonnegative, upper_bound
from akg.dsl.sema.diagnostics import ArgumentMismatch, SourceError, listed
from akg.dsl.sema.values import (
    Array,
    Number,
    Shape,
    TensorValue,
    check_rank,
    compute_type,
    from_array,
    view_of,
)

MAX_STEPS = 200_000  # bounds elaboration; each statement and call takes a few steps
MAX_CALLS = MAX_STEPS // 4
MAX_REDUCTIONS = 2000  # in one statement, where a shared one counts for each reduction around it
TOO_LARGE = f"this operator expands to more than the limit of {MAX_STEPS} steps"


@dataclass(frozen=True)
class SourceStatement:
    """The one that is being elaborated. Its slices share the locals for equal bounds from data."""

    domain: Domain
    bounds: dict[tuple[Index, ...], Index] = field(default_factory=dict)


class ProgramBuilder:
    def __init__(self, span: Span) -> None:
        self.span = span
        self.prover = Prover()
        self.domain = Domain()
        self.time: tuple[Index, ...] = ()  # the statement number and the variable of each enclosing loop
        self.calls: tuple[Call, ...] = ()
        self.expression: Span | None = None  # the innermost that is being evaluated
        self.on_miss: Callable[[str, Span, str], None] | None = None  # hears why a rewrite that matches does not fire
        self.statements: list[Statement] = []
        self.is_lazy = False  # whether results stay unstored expressions, as in a conditionally evaluated arm
        self.is_marked = False  # whether the program gets the marks that differentiating it needs
        self.diagnostics: list[Diagnostic] = []
        self.claims: list[Claim] = []
        self.coverages: dict[Tensor, Coverage] = {}
        self.unfilled: dict[Tensor, Coverage] = {}  # the coverages that still need to hear of accesses
        self.last_written: dict[Tensor, int] = {}  # the step of each tensor's latest write
        self.constants: set[Tensor] | None = set()  # bound weights, and what follows from them. None stands for all
        self.steps, self.most_steps = 0, MAX_STEPS
        self.rewrites: list[int] = []  # within a rewrite: how many more may follow from it
        self.names: Counter[str] = Counter()
        self.stems: dict[Tensor, str] = {}  # the name that was asked for, before it was made unique
        self.lengths = DataLengths()
        self.source_statement = SourceStatement(self.domain)

    @contextmanager
    def setting(self, **changes: object) -> Iterator[None]:
        """Changes some of the builder's attributes for the duration of a `with` block."""
        before = {name: getattr(self, name) for name in changes}
        vars(self).update(changes)
        try:
            yield
        finally:
            vars(self).update(before)

    def within(self, axes: Sequence[Axis] = (), condition: Expression = TRUE) -> AbstractContextManager[None]:
        return self.setting(domain=self.domain.within(axes, condition))

    @contextmanager
    def looping(self, axis: Axis) -> Iterator[None]:
        """What is emitted meanwhile becomes the body of a Loop."""
        body: list[Statement] = []
        self.note_reads(axis.extent)
        with self.within([axis]), self.setting(statements=body, time=(*self.now(), axis.index)):
            yield
        self.statements += [Loop(axis, tuple(body))] if body else []

    @contextmanager
    def only_if(self, condition: Expression) -> Iterator[None]:
        """What is emitted meanwhile runs only if the condition holds."""
        body: list[Statement] = []
        self.note_reads(condition)
        with self.within(condition=self.as_evaluated_now(condition)), self.setting(statements=body):
            yield
        self.statements += [Branch(condition, tuple(body), ())] if body and condition is not TRUE else body

    def as_evaluated_now(self, condition: Expression) -> Expression:
        """The condition for the proofs, which must not take it for the same one at another time: data may change."""
        if not loads(condition):
            return condition
        step, iteration = self.step(), tuple(axis.index for axis in self.domain.axes)

        def dated(node: Expression) -> Expression:
            if not isinstance(node, Load):
                return node
            return Load(Tensor(f"{node.tensor.name} at {step}", node.type, ()), node.subscripts + iteration)

        return Replacement(dated)(condition)

    def calling(self, name: str) -> AbstractContextManager[None]:
        call = Call(name, self.step(), self.span, self.expression.source if self.expression else "")
        return self.setting(calls=(*self.calls, call))

    def step(self) -> int:
        """Counts one unit of work against the limit. The count also serves as a clock."""
        self.steps += 1
        if self.steps > self.most_steps:
            raise OverflowError(TOO_LARGE)
        return self.steps

    def axis(self, name: str, extent: Index, beside: Sequence[Axis] = ()) -> Axis:
        """An axis whose symbol differs from every size and from every axis in scope."""
        return Axis(_unused(name, {*self.domain.within(beside).symbols, *self.prover.sizes}), extent)

    def axes(self, shape: Shape, prefix: str = "i") -> tuple[Axis, ...]:
        return tuple(self.axis(f"{prefix}{n}", size) for n, size in enumerate(shape))

    def tensor(self, name: str, type: Type, shape: Shape) -> Tensor:
        """New storage, large enough for `shape` in any iteration of the enclosing loops."""
        check_rank(len(shape))
        if (volume(shape).known or 0) * type.bytes >> 62:
            raise ArgumentMismatch(f"a tensor of the shape {listed(shape)} is too large for any memory")
        self.names[name] += 1
        unique = name if self.names[name] == 1 else f"{name}.{self.names[name]}"
        tensor = Tensor(unique, type, tuple(map(self._bound, shape)))
        self.stems[tensor] = name
        return tensor

    def _bound(self, size: Index) -> Index:
        bound = upper_bound(size, (*self.domain.axes, *self.lengths.axes))
        if bound is None or loads(bound):
            raise SourceError(
                f"the size `{size}` has no bound that sizes alone give", "declare a local of a fixed shape"
            )
        # A size is proven non-negative only where its branch is taken, but storage is allocated in any case.
        return (
            bound
            if (bound is size and not self.domain.conditions) or is_evidently_nonnegative(bound)
            else greatest(bound, 0)
        )

    def declare(self, name: str, type: Type, shape: Shape) -> Array:
        """A tensor that must be proven to be written before it is read."""
        tensor = self.tensor(name, compute_type(type), shape)
        self.coverages[tensor] = self.unfilled[tensor] = Coverage(name, shape, self.domain, self.calls)
        return view_of(tensor, type, shape)

    def store(self, array: Array, name: str = "") -> Array:
        """Computes a tensor into a fresh local."""
        name = name or (self.calls[-1].name if self.calls else "value")
        view = view_of(self.tensor(name, compute_type(array.type), array.shape), array.type, array.shape)
        axes = self.axes(array.shape)
        subscripts = tuple(axis.index for axis in axes)
        with self.within(axes):
            value = array.at(subscripts)
        self.emit(axes, view.at(subscripts), value)
        return view

    def result(self, array: Array) -> Number | TensorValue:
        """The value of a whole-tensor operation, which is stored unless it is weakly typed or evaluated lazily."""
        return from_array(array if self.is_lazy or array.is_weak else self.store(array))

    def emit(
        self,
        axes: tuple[Axis, ...],
        target: Expression,
        value: Expression,
        combine: str | None = None,
        guard: Expression = TRUE,
    ) -> None:
        assert isinstance(target, Load)
        with self.within(axes):
            separate = Unshadowing({*self.domain.symbols, *self.prover.sizes})
            target, value = Load(target.tensor, tuple(map(separate, target.subscripts))), separate(value)
            self.note_reads(guard := separate(guard), *(axis.extent for axis in axes))
            with self.within(condition=self.as_evaluated_now(guard)):
                self.note_reads(value, *target.subscripts, *([target] if combine else []))
                if not combine:
                    self.note(target, self.domain, "write")
        if self.constants:
            sources = [load.tensor for load in loads(value, *target.subscripts)]
            # Dequantised weights are never stored, so a rule must not count on their being transformed ahead.
            is_dequantised = target.type.is_float and any(t.type.is_integer and len(t.shape) > 1 for t in sources)
            is_constant = self.constants.issuperset(sources) and not is_dequantised
            is_first = target.tensor not in self.last_written
            (self.constants.add if is_constant and is_first else self.constants.discard)(target.tensor)
        self.last_written[target.tensor] = self.step()
        statement = Assign(axes, target, value, Origin(self.span, self.calls), combine)
        self.statements += [statement] if guard is TRUE else self._guarded(statement, guard)

    def _guarded(self, statement: Assign, guard: Expression) -> list[Statement]:
        if whole := guards.without_branch(statement, guard, Ranges(self.domain.axes)):
            return [whole]
        tensor = statement.target.tensor
        if all(load.tensor is not tensor for load in loads(guard, statement.value, *statement.target.subscripts)):
            return [guards.in_loops(statement, guard)]
        # Everything is read before anything is written, so the loops read a copy.
        old, axes = self.tensor(f"{tensor.name}.old", tensor.type, tensor.shape), self.axes(tensor.shape)
        at = tuple(axis.index for axis in axes)
        swap = Replacement(lambda n: Load(old, n.subscripts) if isinstance(n, Load) and n.tensor is tensor else n)
        copy = Assign(axes, Load(old, at), Load(tensor, at), statement.origin)
        return [copy, guards.in_loops(rewrite_assign(statement, swap), swap(guard))]

    def note_reads(self, *roots: Expression | Index) -> None:
        if any(load.tensor in self.unfilled for load in loads(*roots)):
            for node, axes, guard in guarded(*roots):
                if isinstance(node, Load):
                    self.note(node, self.domain.within(axes, guard), "read")

    def note(self, load: Load, domain: Domain, kind: str) -> None:
        if coverage := self.unfilled.get(load.tensor):
            access = Access(load.subscripts, domain, self.now(), self.span, kind)
            # Only the operator that declares the tensor can write it first, so an error belongs at its call.
            call = next((call for call in self.calls if call not in coverage.calls), None)
            if call and call.span and call.span != self.span and kind == "read":
                access = replace(access, span=call.span, callee=call.name)
            coverage.note(access)
            if coverage.is_filled:
                del self.unfilled[load.tensor]

    def require(self, condition: Expression, message: str, kind: type[ArgumentMismatch] = ArgumentMismatch) -> None:
        why = kind(message).at(self.span)
        if self.calls and (call := self.calls[0]).span and not condition.symbols.isdisjoint(self.prover.lengths):
            why = kind(f"in this call of `{call.name}`, {message}").at(call.span)  # it is reported at run time
        if condition is not TRUE and not self.prover.require(condition, self.domain, why):
            raise kind(message)

    def dimension(self, size: Index, what: str) -> Index:
        """Requires that a new dimension is not negative."""
        if not is_evidently_nonnegative(size):
            self.require(compare("le", 0, size), f"{what} would have a negative dimension, {size}")
        self.assume_nonempty(size)
        return size

    def assume_nonempty(self, size: Index) -> None:
        if size.symbols <= self.prover.sizes.keys() and not self.domain.conditions:
            self.prover.dimensions[size] = None

    def broadcast(self, *shapes: Shape, what: str = "the shapes") -> Shape:
        result: list[Index] = []
        for back in range(max(map(len, shapes), default=0), 0, -1):
            first, *others = [s[-back] for s in shapes if len(s) >= back and s[-back] is not ONE] or [ONE]
            for other in others:
                if other is not first:
                    message = f"{what} do not broadcast: {' and '.join(map(listed, shapes))}"
                    self.require(compare("eq", first, other), message)
            result.append(next((size for size in others if size.known is not None), first))
        return tuple(result)

    def bounded(self, position: Index, size: Index, site: Site, explain: Callable[[Witness], str]) -> Index:
        """`position`, claimed to be in `range(size)`; or checked at run time where isl cannot decide."""
        axes = self.domain.axes
        if all(is_evidently_nonnegative(extreme(margin, axes, -1)) for margin in (position, size - 1 - position)):
            return position
        inside = both(compare("le", 0, position), compare("lt", position, size))
        related = [fact for fact in self.prover.requirements if not fact.symbols.isdisjoint(size.symbols)]
        exact = is_affine(position, size, *(axis.extent for axis in axes), *self.domain.conditions, *related)
        holds = None if loads(position) else self.prover.decide(inside, self.domain)
        exact &= inside.symbols.isdisjoint(self.prover.lengths)
        if holds is False and exact:  # a later requirement may still make it hold
            self.claims.append(Claim(inside, self.domain, site.span, explain))
            return position
        if holds:
            return position
        return index(Checked(position, size, site))

    def finish(self) -> None:
        """Proves every claim, and raises all the errors at once."""
        proofs: list[Callable[[], None]] = [self.prover.check_requirements]
        proofs += [partial(self.prover.settle, claim) for claim in self.claims]
        if not self.diagnostics:  # A statement that failed may be the one that writes.
            proofs += [partial(coverage.prove, self.prover) for coverage in self.coverages.values()]
        for proof in proofs:
            try:
                proof()
            except CompileError as error:
                self.diagnostics += error.diagnostics
        if self.diagnostics:
            raise CompileError(dict.fromkeys(self.diagnostics))
        # Last, so that the proofs above do not assume the requirements that this adds.
        overflow.settle_requirements(self.prover)
        self.statements = self.lengths.resolve(overflow.settle(self.prover, self.statements, Domain()), self.prover)

    def now(self) -> tuple[Index, ...]:
        """A timestamp later than that of every statement emitted so far."""
        return *self.time, index(self.step())


class Unshadowing(Rewriter):
    """Renames a reduction's axes where they shadow an outer symbol, as can happen if it was built in another scope."""

    def __init__(self, taken: set[Symbol], visits: Iterator[int] | None = None) -> None:
        super().__init__()
        self.taken, self.visits = taken, visits or count(1)

    def skips(self, node: Expression | Index) -> bool:
        return isinstance(node, Index) and node.has_only_symbols

    def visit(self, node: Expression) -> Expression:
        if not isinstance(node, Reduction):
            return self.rebuild(node)
        if next(self.visits) > MAX_REDUCTIONS:
            raise OverflowError(f"a statement expands to more than the limit of {MAX_REDUCTIONS} reductions")
        taken, axes = set(self.taken), []
        renamed: dict[Symbol, Index] = {}
        for axis in node.axes:
            fresh = _unused(axis.symbol.name, taken)
            axes.append(Axis(fresh, Unshadowing(taken, self.visits)(substitute(axis.extent, renamed))))
            taken.add(fresh)
            renamed |= {axis.symbol: index(fresh)} if fresh is not axis.symbol else {}
        inner = Unshadowing(taken, self.visits)
        return Reduction(
            node.kind, tuple(axes), *(inner(substitute(part, renamed)) for part in (node.value, node.where))
        )


def _unused(name: str, taken: set[Symbol]) -> Symbol:
    symbol, number = Symbol(name), 1
    while symbol in taken:
        number += 1
        symbol = Symbol(f"{name}.{number}")
    return symbol
