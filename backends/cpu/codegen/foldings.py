"""The accumulators of one Folding, and what its Accumulate, Flush and Finish do with them."""

from __future__ import annotations

from collections.abc import Callable

from akg.backends.cpu.builder import LlvmValue
from akg.backends.cpu.codegen import dots
from akg.backends.cpu.codegen.accumulators import Accumulator, PositionAccumulator, SharedBest
from akg.backends.cpu.codegen.scope import LoopScope
from akg.backends.cpu.loops.ir import Folding, Term
from akg.backends.cpu.loops.reductions import own_terms
from akg.dsl.ir.expression import COMBINE, Kind
from akg.dsl.ir.types import Type


class FoldingState:
    def __init__(self, scope: LoopScope, folding: Folding) -> None:
        self.function, self.folding, lanes = scope.function, folding, folding.lanes
        self.strip = folding.strip and (scope.index(folding.strip.start), scope.index(folding.strip.stop))
        size = folding.strip.capacity if folding.strip else lanes
        self.by_term: dict[Term, Accumulator] = {}
        for term in own_terms(folding.terms):
            if term.kind in COMBINE:
                carry = None if not folding.has_totals else term.value.type if folding.is_register_tile else Type.F64
                self.by_term[term] = Accumulator(scope, *term, lanes, size, carry)
            else:
                counter = Type.I32 if scope.ranges.highest(folding.reduced[0].extent) < 1 << 30 else Type.I64
                self.by_term[term] = PositionAccumulator(scope, *term, lanes, size, counter)
                plain: Kind = "max" if term.kind == "argmax" else "min"
                self.by_term[term._replace(kind=plain)] = SharedBest(plain, self.by_term[term])
        self._for_each_vector(lambda accumulator, offset: accumulator.reset(offset))

    def accumulate(self, scope: LoopScope) -> None:
        folding, accumulators = self.folding, list(self.by_term.values())
        if folding.sums_dots and not folding.folds_lanes and not self.strip:
            dots.add_dot_products(scope, accumulators)
            return
        position, offset = scope.symbols[folding.reduced[-1].symbol], self._offset(scope)
        tail = scope.lanes.active(self.function) if folding.folds_lanes else None
        for accumulator in accumulators:
            accumulator.add(scope, position, tail, offset)

    def flush(self) -> None:
        self._for_each_vector(Accumulator.flush)

    def results(self, scope: LoopScope) -> list[LlvmValue]:
        folding, offset = self.folding, self._offset(scope)
        any_point = scope.index(folding.reduced[0].extent) > 0
        return [self.by_term[term].result(any_point, offset, folding.folds_lanes) for term in folding.terms]

    def _offset(self, scope: LoopScope) -> LlvmValue | None:
        """Of the scope's vector within the strip."""
        return scope.symbols[self.folding.across] - self.strip[0] if self.strip and self.folding.across else None

    def _for_each_vector(self, action: Callable[[Accumulator, LlvmValue | None], None]) -> None:
        if not self.strip:
            for accumulator in self.by_term.values():
                action(accumulator, None)
            return
        with self.function.loop(0, self.strip[1] - self.strip[0], self.folding.lanes) as offset:
            for accumulator in self.by_term.values():
                action(accumulator, offset)
