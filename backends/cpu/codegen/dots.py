"""One step of several sums of dot products: the rows of a register tile."""

from __future__ import annotations

from collections.abc import Sequence

from akg.backends.cpu import arithmetic
from akg.backends.cpu.builder import LlvmValue
from akg.backends.cpu.codegen.accumulators import Accumulator
from akg.backends.cpu.codegen.scope import LoopScope
from akg.backends.cpu.words import multiply_matrices
from akg.dsl.ir.expression import Apply
from akg.dsl.ir.words import chain_of, dots_in, has_several_words


def add_dot_products(scope: LoopScope, accumulators: Sequence[Accumulator]) -> None:
    """All rows take each word in turn, so that it is unpacked once and soon gives up its register."""
    rows = [[(accumulator, dot) for dot in dots_in(accumulator.value)] for accumulator in accumulators]
    if "i8mm" in scope.function.unit.features:
        for pair in zip(accumulators[::2], accumulators[1::2], strict=False):
            _add_matrix_products(scope, pair)
        rows = [row for row in rows if row[-1][1] not in scope.known]
    is_by_word = has_several_words(accumulators[0].value) and len(set(map(len, rows))) == 1
    for group in zip(*rows, strict=True) if is_by_word else rows:
        for accumulator, dot in group:
            scope.known[dot] = arithmetic.apply(
                dot.operation, _total_before(scope, accumulator, dot), *scope.values(dot.operands[1:])
            )
    for accumulator in accumulators:
        if chain_of(accumulator.value):
            accumulator.running.set(scope.value(accumulator.value), None)
        else:
            accumulator.add(scope, scope.function.constant(0, accumulator.value.type), None)


def _add_matrix_products(scope: LoopScope, pair: Sequence[Accumulator]) -> None:
    """Computes the last dot product of each of two rows, if Arm's matrix instruction can take them."""
    upper, lower = rows = [dots_in(accumulator.value) for accumulator in pair]
    if len(upper) != len(lower) or len(upper) % 2 or scope.lanes.width < 4:
        return
    for first, second in zip(upper, lower, strict=True):
        if first.operation != "dot_i8_i8" or first.operands[2] is not second.operands[2]:
            return
        if scope.varies(first.operands[1]) or scope.varies(second.operands[1]):
            return
    totals = [_total_before(scope, accumulator, row[0]) for accumulator, row in zip(pair, rows, strict=True)]
    lefts = [scope.values(dot.operands[1] for dot in row) for row in rows]
    rights = [word.splat(scope.lanes.width) for word in scope.values(dot.operands[2] for dot in upper)]
    scope.known[upper[-1]], scope.known[lower[-1]] = multiply_matrices(totals, lefts, rights)


def _total_before(scope: LoopScope, accumulator: Accumulator, dot: Apply) -> LlvmValue:
    is_first = [dot] == chain_of(accumulator.value)[-1:]
    return accumulator.running.get(None) if is_first else scope.values(dot.operands[:1])[0]
