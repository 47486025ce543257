"""The running state of one fold, in a register or in a strip of memory."""

from __future__ import annotations

from akg.backends.cpu import arithmetic
from akg.backends.cpu.builder import Function, LlvmValue, spell
from akg.backends.cpu.codegen.scope import LoopScope
from akg.backends.cpu.conversion import convert
from akg.backends.layout import stored_type
from akg.dsl.ir.expression import COMBINE, TRUE, Apply, Expression, Kind, identity
from akg.dsl.ir.types import Scalar, Type


class _Slots:
    """Room for `size` values. One vector's worth, at no offset, ends up in registers unless it is `pinned`."""

    def __init__(
        self, function: Function, type: Type, lanes: int, size: int, initial: Scalar, pinned: bool = False
    ) -> None:
        self.type, self.lanes, self.initial, self.access = type, lanes, initial, "volatile " * pinned
        self.start = function.allocate(f"[{size // lanes} x {spell(stored_type(type), lanes)}]")

    def _address(self, offset: LlvmValue | None) -> LlvmValue:
        return self.start if offset is None else self.start.offset(offset, stored_type(self.type))

    def get(self, offset: LlvmValue | None) -> LlvmValue:
        type = stored_type(self.type)
        value = self.start.function.emit(
            type, self.lanes, f"load {self.access}{spell(type, self.lanes)}, {self._address(offset)}"
        )
        return value.differs(0) if self.type is Type.BOOL else value

    def set(self, value: LlvmValue, offset: LlvmValue | None) -> None:
        value = value.resize(Type.U8) if self.type is Type.BOOL else value
        self.start.function.do(f"store {self.access}{value.splat(self.lanes)}, {self._address(offset)}")

    def reset(self, offset: LlvmValue | None) -> None:
        self.set(self.start.function.constant(self.initial, self.type), offset)


class Accumulator:
    """For `sum`, `prod`, `max` and `min`. With a `carry` type, `flush` moves each block's sum into a second total."""

    def __init__(
        self,
        scope: LoopScope,
        kind: Kind,
        value: Expression,
        where: Expression,
        lanes: int,
        size: int,
        carry: Type | None,
    ) -> None:
        self.kind, self.value, self.where, self.lanes = kind, value, where, lanes
        self.running = _Slots(scope.function, value.type, lanes, size, identity(kind, value.type).value)
        carries = carry and kind == "sum" and value.type.is_float
        self.total = _Slots(scope.function, carry, lanes, size, 0, pinned=True) if carry and carries else None

    def reset(self, offset: LlvmValue | None = None) -> None:
        for slots in filter(None, (self.running, self.total)):
            slots.reset(offset)

    def add(
        self, scope: LoopScope, position: LlvmValue, tail: LlvmValue | None, offset: LlvmValue | None = None
    ) -> None:
        """Takes in the scope's points, which are at `position` along the last reduced axis, except outside `tail`."""
        holds = None if self.where is TRUE else scope.values([self.where])[0]
        if holds is not None and holds.lanes == 1:
            with scope.function.when(holds):
                self._update(scope.child(), position, tail, offset)
        elif holds is not None:
            self._update(scope.masked(holds), position, holds if tail is None else holds & tail, offset)
        else:
            self._update(scope, position, tail, offset)

    def _update(
        self, scope: LoopScope, position: LlvmValue, counted: LlvmValue | None, offset: LlvmValue | None
    ) -> None:
        old, value = self.running.get(offset), self.value
        if self.kind == "sum" and isinstance(value, Apply) and value.operation == "mul" and value.type.is_float:
            left, right = scope.values(value.operands)
            new = scope.function.fma(left, right, old)
        else:
            new = arithmetic.apply(COMBINE[self.kind], old, scope.values([value])[0])
        self.running.set(new if counted is None else counted.choose(new, old), offset)

    def flush(self, offset: LlvmValue | None = None) -> None:
        if self.total:
            self.total.set(self.total.get(offset) + convert(self.running.get(offset), self.total.type), offset)
            self.running.reset(offset)

    def result(self, any_point: LlvmValue, offset: LlvmValue | None = None, across_lanes: bool = False) -> LlvmValue:
        value = (self.total or self.running).get(offset)
        if across_lanes and value.type is Type.BOOL and self.kind in ("max", "min"):
            return value.function.any(value) if self.kind == "max" else ~value.function.any(~value)
        while across_lanes and value.lanes > 1:
            value = arithmetic.apply(COMBINE[self.kind], *_halves(value))
        return convert(value, self.value.type)


class PositionAccumulator(Accumulator):
    """For `argmax` and `argmin`: the best value so far, and where it was first seen. Positions are -1 until then."""

    def __init__(
        self, scope: LoopScope, kind: Kind, value: Expression, where: Expression, lanes: int, size: int, counter: Type
    ) -> None:
        super().__init__(scope, kind, value, where, lanes, size, None)
        self.positions = _Slots(scope.function, counter, lanes, size, -1)

    def reset(self, offset: LlvmValue | None = None) -> None:
        super().reset(offset)
        self.positions.reset(offset)

    def _beats(self, value: LlvmValue, best: LlvmValue) -> LlvmValue:
        """A NaN beats every number, and nothing beats a NaN."""
        no_better = arithmetic.apply("le", *((value, best) if self.kind == "argmax" else (best, value)))
        return ~no_better & best.equals(best)

    def _update(
        self, scope: LoopScope, position: LlvmValue, counted: LlvmValue | None, offset: LlvmValue | None
    ) -> None:
        [value], best, where = scope.values([self.value]), self.running.get(offset), self.positions.get(offset)
        better = self._beats(value, best) if self.where is TRUE else self._beats(value, best) | (where < 0)
        better = better if counted is None else better & counted
        self.running.set(better.choose(value, best), offset)
        self.positions.set(better.choose(position.resize(where.type), where), offset)

    def result(self, any_point: LlvmValue, offset: LlvmValue | None = None, across_lanes: bool = False) -> LlvmValue:
        best, where = self.running.get(offset), self.positions.get(offset)
        if across_lanes:  # each lane holds the position of lane 0 at the time
            where = (where < 0).choose(where, where + where.function.vector(range(where.lanes), where.type))
        while across_lanes and best.lanes > 1:
            (low, high), (early, late) = _halves(best), _halves(where)
            sooner = (late >= 0) & ((early < 0) | (late < early))
            better = self._beats(high, low) | (~self._beats(low, high) & sooner)
            best, where = better.choose(high, low), better.choose(late, early)
        if self.where is TRUE:  # if nothing beat the identity, the first point is as good as any
            where = ((where < 0) & any_point).choose(0, where)
        return where.resize(Type.I64)


class SharedBest(Accumulator):
    """A `max` beside the `argmax` of the same values, which keeps the best value anyway. Likewise for `min`."""

    def __init__(self, kind: Kind, keeper: Accumulator) -> None:
        self.kind, self.value, self.running, self.total = kind, keeper.value, keeper.running, None

    def add(
        self, scope: LoopScope, position: LlvmValue, tail: LlvmValue | None, offset: LlvmValue | None = None
    ) -> None:
        pass


def _halves(value: LlvmValue) -> tuple[LlvmValue, LlvmValue]:
    half = value.lanes // 2
    return value.shuffle(range(half)), value.shuffle(range(half, value.lanes))
