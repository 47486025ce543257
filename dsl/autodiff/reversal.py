"""Writes the backward of a block, last statement first.

A store that overwrites a value which the backward needs first copies it to a tape. The backward puts it back as it
passes that store, so every tensor is then as the statement found it.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from akg.dsl.analysis.dependences import is_injective
from akg.dsl.analysis.loop_nests import has_contraction
from akg.dsl.autodiff.adjoints import Adjoints
from akg.dsl.autodiff.expressions import ChainRule, Contribution
from akg.dsl.autodiff.guards import Guarded, all_of, negated, total
from akg.dsl.autodiff.histories import written_regions
from akg.dsl.autodiff.scatters import scatter
from akg.dsl.errors import InternalError
from akg.dsl.ir import marks
from akg.dsl.ir.expression import (
    TRUE,
    Apply,
    Axis,
    Constant,
    Expression,
    Load,
    Tensor,
    apply,
    compare,
    conjuncts,
    constant,
    index_of,
    value_of,
)
from akg.dsl.ir.index import ZERO, Symbol, ceiling, index, least
from akg.dsl.ir.program import ENDLESS, Assign, Branch, Loop, Origin, Statement, assignments
from akg.dsl.ir.statements import (
    Block,
    Names,
    element_axes,
    nested_statements,
    only_writing,
    reads,
    rename,
    rewrite_statement,
    substitute_in,
    writes,
)
from akg.dsl.ir.traversal import Replacement, loads
from akg.dsl.ir.types import Type
from akg.dsl.sema.bounds import not_negative, upper_bound

_REPLAYED_STRETCH = 32  # iterations; a longer loop that data ends costs time in the square of its length over this


@dataclass(frozen=True)
class Analysis:
    """What is known of a forward block before it is reversed."""

    active: Collection[Tensor]
    stable: Collection[Tensor]  # no element is ever overwritten
    checkpoints: Mapping[Statement, int]  # the loops that keep them, with the steps from one to the next


@dataclass(frozen=True)
class _Place:
    """The loops and conditions around a statement."""

    loops: tuple[Axis, ...] = ()
    condition: Expression = TRUE
    untaped_loops: int = 0  # the outermost ones, across whose iterations a tape is used again
    is_nested: bool = False

    def inside(self, loops: Sequence[Axis] = (), condition: Expression = TRUE) -> _Place:
        condition = all_of([*conjuncts(self.condition), *conjuncts(condition)])
        return replace(self, loops=(*self.loops, *loops), condition=condition, is_nested=True)


Passes = tuple[list[Statement], list[Statement]]  # the forward with its tapes, and the backward


class Reversal:
    def __init__(self, analysis: Analysis, names: Names, needed_from: Mapping[Tensor, int]) -> None:
        """`needed_from` has the position of the first statement whose backward reads each overwritten tensor."""
        self.analysis, self.names, self.needed_from = analysis, names, needed_from
        self.adjoints = Adjoints(names, set(analysis.stable))
        self.needs = dict(needed_from)  # with what this run finds; it is right only if that is nothing new
        self.masked: set[Tensor] = set()  # products whose gradient a condition on indices confines
        self.taped: set[Tensor] = set()
        self.in_recurrence: set[Tensor] = set()
        self.deferred: list[Contribution] = []  # they read what the backward of the loop or branch at hand will write

    def run(self, block: Block) -> list[Statement]:
        """Adds the backward to the adjoints' statements, and gives the forward that goes with it."""
        first_writes = {t: position for position, each in reversed(list(enumerate(block))) for t in writes(each)}
        forward: list[Statement] = []
        for position, statement in reversed(list(enumerate(block))):
            known = len(self.adjoints.statements)
            self.taped = {t for t in writes(statement) if self.needed_from.get(t, len(block)) <= position}
            fresh = [t for t in writes(statement) if t in self.taped and first_writes[t] == position]
            if isinstance(statement, Assign):
                self.taped -= set(fresh)
            taped, backward = self._at_top(statement)
            origin = next(assignments([statement])).origin if fresh else None
            forward[:0] = [*(_zeroed(t, origin) for t in fresh if t in self.taped and origin), *taped]
            self.adjoints.statements += backward
            while self.deferred:
                self.adjoints.add(self.deferred.pop(0))
            for tensor in {t for each in self.adjoints.statements[known:] for t in reads(each)}:
                if tensor in first_writes and tensor not in self.analysis.stable:
                    self.needs[tensor] = min(position, self.needs.get(tensor, position))
        return forward

    def _at_top(self, statement: Statement) -> Passes:
        if isinstance(statement, Assign) or marks.is_backward(statement):
            return self._statement(statement, _Place())
        self.in_recurrence = set(writes(statement))
        for inner in assignments(marks.without_backwards([statement])):
            if inner.target.tensor in self.analysis.active:
                self.adjoints.for_updating(inner.target.tensor, inner.origin)
        if isinstance(statement, Loop) and (between := self.analysis.checkpoints.get(statement)):
            return self._with_checkpoints(statement, between)
        return self._statement(statement, _Place())

    def _block(self, block: Block, place: _Place) -> tuple[Block, Block]:
        passes = [self._statement(statement, place) for statement in reversed(block)]
        forward = tuple(each for taped, _ in reversed(passes) for each in taped)
        return forward, tuple(each for _, backward in passes for each in backward)

    def _statement(self, statement: Statement, place: _Place) -> Passes:
        match statement:
            case Assign():
                return self._assign(statement, place)
            case Branch(_, body) if marks.is_backward(statement):
                return [statement], self._declared(body, place)
            case Loop() if self._needs_replay(statement, place):
                return self._with_replay(statement, place)
            case Loop(axis, body):
                forward, backward = self._block(body, place.inside([axis]))
                return [Loop(axis, forward)], [_backwards(axis, backward)] if backward else []
        condition = statement.condition
        then, undo_then = self._block(statement.then, place.inside(condition=condition))
        otherwise, undo_otherwise = self._block(statement.otherwise, place.inside(condition=negated(condition)))
        undo: list[Statement] = [Branch(condition, undo_then, undo_otherwise)] if undo_then + undo_otherwise else []
        return [Branch(condition, then, otherwise)], undo

    def _with_checkpoints(self, loop: Loop, between: int) -> Passes:
        """The forward keeps the state at the start of each stretch. The backward runs the stretch again, with tapes."""
        outer = Axis(Symbol(f"{loop.axis.symbol.name}.stretch"), not_negative(ceiling(loop.axis.extent, between)))
        start = outer.index * between
        step = Axis(loop.axis.symbol, least(between, loop.axis.extent - start))
        inner = Loop(step, substitute_in(loop.body, {step.symbol: start + step.index}))
        taped, backward = self._statement(inner, replace(_Place().inside([outer]), untaped_loops=1))
        origin, saves, restores = next(assignments(loop.body)).origin, list[Statement](), list[Statement]()
        for tensor in (each for each in writes(loop) if each in self.taped):
            axes = element_axes(tensor)
            state = Load(tensor, tuple(axis.index for axis in axes))
            kept = self._holder(f"{tensor.name}.checkpoints", tensor.type, (outer, *axes))
            assert kept
            saves.append(Assign(axes, kept, state, origin))
            restores.append(Assign(axes, state, kept, origin))
        again = self._only_needed(taped)
        return [Loop(outer, (*saves, inner))], [_backwards(outer, (*restores, *again, *backward))] if backward else []

    def _needs_replay(self, loop: Loop, place: _Place) -> bool:
        """Whether no tape can be as long as the loop."""
        if any(isinstance(each, Loop) and each.axis.extent is ENDLESS for each in nested_statements([loop])):
            return loop.axis.extent is ENDLESS or not _is_bounded(loop.axis, place.loops)
        return not (_is_bounded(loop.axis, place.loops) or self.taped.isdisjoint(writes(loop)))

    def _with_replay(self, loop: Loop, place: _Place) -> Passes:
        """The forward keeps the state at the start, and counts. The backward reaches each stretch anew from there."""
        origin, body = next(assignments(loop.body)).origin, loop.body
        counting = Assign((), Load(Tensor("count", Type.I64, ()), ()), constant(1, Type.I64), origin, "add")
        count = self._copy_holder("iterations", Type.I64, counting, place, is_history=True)
        forward: list[Statement] = [Assign((), count, value_of(loop.axis.extent), origin), loop]
        if loop.axis.extent is ENDLESS:
            [branch] = loop.body
            assert isinstance(branch, Branch)
            body, counted = branch.then, replace(branch, then=(replace(counting, target=count), *branch.then))
            forward = [Assign((), count, constant(0, Type.I64), origin), Loop(loop.axis, (counted,))]

        stretch = Axis(Symbol(f"{loop.axis.symbol.name}.stretch"), ceiling(index_of(count), _REPLAYED_STRETCH))
        step, start = Axis(loop.axis.symbol, index(_REPLAYED_STRETCH)), stretch.index * _REPLAYED_STRETCH
        was_run = compare("lt", start + step.index, index_of(count))
        inner = Loop(step, (Branch(was_run, substitute_in(body, {step.symbol: start + step.index}), ()),))
        taped, backward = self._statement(inner, replace(place.inside([stretch]), untaped_loops=len(place.loops) + 1))
        if not backward:
            return [loop], []
        restores = []
        for region in written_regions(loop, self.taped, place.loops):
            kept = self._copy_holder(f"{region.target.tensor.name}.start", region.target.type, region, place, True)
            forward.insert(0, replace(region, target=kept))
            restores.append(replace(region, value=kept))
        again = self._only_needed([Loop(Axis(loop.axis.symbol, start), body), *taped])
        return forward, [_backwards(stretch, (*restores, *again, *backward))]

    def _only_needed(self, repeated: Sequence[Statement]) -> Block:
        """Of a forward that runs again, what fills the tapes and what the backward winds back."""
        return only_writing(tuple(repeated), lambda tensor: tensor in self.taped or tensor not in self.in_recurrence)

    def _assign(self, statement: Assign, place: _Place) -> Passes:
        tensor, origin = statement.target.tensor, statement.origin
        forward, backward = list[Statement]([statement]), list[Statement]()
        is_active = tensor in self.analysis.active and not self.adjoints.is_zero(tensor)
        gradient = self.adjoints.settled(tensor, origin) if is_active else None
        if tensor in self.taped:
            tape = self._copy_holder(f"{tensor.name}.tape", tensor.type, statement, place, is_history=True)
            forward.insert(0, Assign(statement.axes, tape, statement.target, origin))
            backward.append(Assign(statement.axes, statement.target, tape, origin))
        if gradient is None:
            return forward, backward
        if not place.is_nested:
            self.adjoints.statements += backward
            backward = self.adjoints.statements
        self._differentiate(statement, Load(gradient, statement.target.subscripts), place, backward)
        return forward, backward if place.is_nested else []

    def _differentiate(self, statement: Assign, gradient: Load, place: _Place, backward: list[Statement]) -> None:
        target, axes, origin = statement.target, statement.axes, statement.origin
        guard = self.adjoints.support(target)
        if has_contraction(statement) and statement.value.parts and not isinstance(statement.value, Apply):
            if any(len(each.symbols) > 1 and not loads(each) for each in conjuncts(guard)):
                self.masked.add(target.tensor)
            guard = TRUE  # its zeros do no harm there, and a condition would keep it from the matrix unit
        if target.tensor in self.analysis.stable:
            self._pass_on(statement.value, Guarded(guard, gradient), statement, place, backward, target)
            return

        self.adjoints.for_updating(target.tensor, origin)
        arrived = self._copy_holder(f"{gradient.tensor.name}.arrived", gradient.type, statement, place, False)
        backward.append(Assign(axes, arrived, gradient, origin))
        if not (statement.combine or is_injective(axes, target)):
            guard = all_of([guard, self._is_last_writer(statement, backward)])
        rule = self._chain_rule(statement, place, backward, keeps_history=False)
        contributions = list(rule.contributions(statement.value, Guarded(guard, arrived), axes))
        own = [each for each in contributions if each.element.tensor is target.tensor]
        self._contribute([each for each in contributions if each not in own], place, backward)
        if not statement.combine:
            # The old value of an element reaches the result only where this statement reads it.
            same = [each for each in own if (each.element, each.axes) == (target, axes) and is_injective(axes, target)]
            kept = total([each.amount for each in same]).or_zero if same else constant(0, gradient.type)
            backward += [Assign(axes, gradient, kept, origin)] * (kept is not arrived)
            own = [each for each in own if each not in same]
        self._contribute(own, place, backward)

    def _is_last_writer(self, statement: Assign, backward: list[Statement]) -> Expression:
        """Of the points that store to one element, only the last has any effect."""
        tensor, point = statement.target.tensor, ZERO
        for axis in statement.axes:
            point = point * axis.extent + axis.index
        writer = Load(
            Tensor(self.names.fresh(f"{tensor.name}.writer"), Type.I64, tensor.shape), statement.target.subscripts
        )
        backward.append(Assign(statement.axes, writer, value_of(point), statement.origin))
        return apply("eq", writer, value_of(point))

    def _pass_on(
        self,
        value: Expression,
        gradient: Guarded,
        statement: Assign,
        place: _Place,
        backward: list[Statement],
        result: Load | None = None,
    ) -> None:
        rule = self._chain_rule(statement, place, backward, keeps_history=result is not None)
        self._contribute(list(rule.contributions(value, gradient, statement.axes, result)), place, backward)

    def _chain_rule(
        self, statement: Assign, place: _Place, backward: list[Statement], keeps_history: bool
    ) -> ChainRule:
        def store(role: str, axes: tuple[Axis, ...], amount: Guarded) -> Expression:
            if isinstance(amount.value, Load | Constant):
                return amount.value
            name = f"grad_{statement.target.tensor.name}.{role}"
            kept = self._holder(name, amount.value.type, (*place.loops, *axes)) if keeps_history else None
            held = kept or self._holder(name, amount.value.type, axes, place.loops)
            own = {axis.symbol for axis in axes}
            if held is None or any(not own.isdisjoint(axis.extent.symbols) for axis in axes):
                return amount.value
            backward.append(Assign(axes, held, amount.or_zero, statement.origin))
            return held

        return ChainRule(self.analysis.active, store, statement.origin, None if place.is_nested else statement.axes)

    def _contribute(self, contributions: Iterable[Contribution], place: _Place, backward: list[Statement]) -> None:
        """What the recurrence does not need is left until after its loop, where it is summed over all iterations."""
        for each in contributions:
            tensor, amount = each.element.tensor, Guarded(place.condition, each.amount.value).under(each.amount.guard)
            whole = replace(each, axes=place.loops + each.axes, amount=amount)
            can_wait = self.adjoints.can_wait(whole)
            if place.is_nested and (tensor in self.in_recurrence or not can_wait):
                backward.append(scatter(each, self.adjoints.for_updating(tensor, each.origin), place.loops))
            elif place.is_nested:
                self.deferred.append(whole)
            else:
                self.adjoints.add(whole)
                if not can_wait:
                    self.adjoints.settled(tensor, each.origin)

    def _declared(self, body: Block, place: _Place) -> list[Statement]:
        """Runs an operator's own backward, with new names for its locals."""
        origin, values = next(assignments(body)).origin, [each.value for each in body if isinstance(each, Assign)]
        seeds = [value for value in values if isinstance(value, Apply) and value.operation == marks.GRADIENT_OF]
        results = [load.tensor for seed in seeds for load in loads(seed)]
        if all(tensor not in self.analysis.active or self.adjoints.is_zero(tensor) for tensor in results):
            return []
        gradients = {tensor: self.adjoints.settled(tensor, origin) for tensor in results}

        def read_gradient(node: Expression) -> Expression:
            match node:
                case Apply(marks.GRADIENT_OF, [Load(tensor, subscripts)]) if tensor in gradients:
                    return Load(gradients[tensor], subscripts)
            return node

        fresh = {t: Tensor(self.names.fresh(t.name), t.type, t.shape) for each in body for t in writes(each)}
        self.adjoints.stable.update(() if place.is_nested else fresh.values())
        backward = [] if place.is_nested else self.adjoints.statements
        for statement in (rename(each, fresh) for each in body):
            match statement:
                case Assign(value=Apply(marks.PASS_BACK, [element, gradient])):
                    self._pass_on(element, Guarded(TRUE, gradient), statement, place, backward)
                case _:
                    backward.append(rewrite_statement(statement, Replacement(read_gradient), lambda assign: assign))
        return backward if place.is_nested else []

    def _copy_holder(self, name: str, type: Type, statement: Assign, place: _Place, is_history: bool) -> Load:
        """A place for one value from each point of the statement; with `is_history`, in each iteration."""
        count = place.untaped_loops if is_history else len(place.loops)
        around, loops = place.loops[:count], place.loops[count:]
        if held := self._holder(name, type, (*loops, *statement.axes), around):
            return held
        if held := self._holder(name, type, (*loops, *element_axes(statement.target.tensor)), around):
            return Load(held.tensor, (*held.subscripts[: len(loops)], *statement.target.subscripts))
        raise InternalError(f"no size bounds a loop around {statement.origin.span}, and yet it is not replayed")

    def _holder(self, name: str, type: Type, axes: Sequence[Axis], around: Sequence[Axis] = ()) -> Load | None:
        """A new tensor with an element for each point of the axes, if sizes bound them."""
        bounds = [upper_bound(axis.extent, (*around, *axes[:n])) for n, axis in enumerate(axes)]
        shape = tuple(not_negative(bound) for bound in bounds if bound and bound.is_pure)
        if len(shape) < len(axes):
            return None
        tensor = Tensor(self.names.fresh(name), type, shape)
        if not around:
            self.adjoints.stable.add(tensor)
        return Load(tensor, tuple(axis.index for axis in axes))


def _is_bounded(axis: Axis, around: Sequence[Axis]) -> bool:
    bound = upper_bound(axis.extent, around)
    return bound is not None and bound.is_pure


def _backwards(axis: Axis, body: Block) -> Loop:
    return Loop(axis, substitute_in(body, {axis.symbol: axis.extent - 1 - axis.index}))


def _zeroed(tensor: Tensor, origin: Origin) -> Assign:
    """A tape is about to copy elements that were never set."""
    axes = element_axes(tensor)
    return Assign(axes, Load(tensor, tuple(axis.index for axis in axes)), constant(0, tensor.type), origin)
