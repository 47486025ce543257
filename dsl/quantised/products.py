"""Finds the sums whose terms are products of two quantised operands, or of floats and a quantised weight."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

from akg.dsl.analysis.value_ranges import value_range
from akg.dsl.ir.expression import TRUE, Axis, Expression, Load, Reduction, Select, Tensor
from akg.dsl.ir.index import Checked, Index, Symbol, ceiling, index
from akg.dsl.ir.program import Assign
from akg.dsl.ir.ranges import Ranges, Simplifier, is_pure
from akg.dsl.ir.statements import cannot_fault, is_definition, is_recomputed, iteration_axes, reduction_of
from akg.dsl.ir.traversal import Replacement, loads, substitute, walk
from akg.dsl.ir.types import Type
from akg.dsl.ir.words import dots_in
from akg.dsl.quantised.operands import NO_OFFSET, Operand, OperandReader, bf16_operand, minus

_BLOCKS = (32, 16, 8)  # terms between two uses of a scale; a longer block is taken as several of these
_FEWEST_TERMS, _FEWEST_COLUMNS = 8, 4
_FEWEST_ROWS = 4  # that repay packing a right operand at each call
_FEWEST_BF16_ROWS, _FEWEST_BF16_TERMS = 48, 64  # likewise, against widening it to f32
_MOST_BF16_RESULTS = 1 << 25

STEP, _WITHIN = Symbol("@step"), Symbol("@within")


@dataclass(frozen=True)
class QuantisedProduct:
    """The sum of `left * right` over `outer` and `depth`. Only `right` moves along `columns`.

    With a `block`, scales, zero points and offsets may depend on `outer` and on STEP, which is `depth // block`.
    Without one, they are the same in every term.
    """

    left: Operand
    right: Operand
    columns: Axis
    outer: tuple[Axis, ...]
    depth: Axis
    block: int | None
    windows: Mapping[Axis, Index]  # axes that the left codes have in place of subscripts such as `i + r`
    is_weight: bool  # whether `right` is constant
    ranges: Ranges


def quantised_product(
    statement: Assign,
    around: Ranges,
    expand: Callable[[Expression], Expression],
    is_constant: Callable[[Expression, Ranges], bool],
) -> QuantisedProduct | None:
    """`expand` puts the definitions of elementwise locals in place of their loads."""
    reduction = reduction_of(statement)
    if not (reduction and _is_plain_sum(statement, reduction, around)):
        return None
    windows: dict[Axis, Index] = {}
    term = _with_window_axes(statement, reduction, windows)
    ranges = around.inside([*iteration_axes(statement), *windows])
    term = Simplifier(ranges)(expand(term))
    in_windows = frozenset[Symbol]().union(*(at.symbols for at in windows.values()))
    reduced = {axis.symbol for axis in (*reduction.axes, *windows)}
    depths = [axis for axis in reduction.axes if axis.symbol not in in_windows]
    if not depths:
        return None
    depth = max(reversed(depths), key=lambda axis: axis.extent.known or math.inf)
    outer = tuple(axis for axis in reduction.axes if axis is not depth)

    for block in (None, *_BLOCKS):
        inside, value, varying = ranges, term, reduced
        if block:
            inside = ranges.inside([Axis(STEP, ceiling(depth.extent, block)), Axis(_WITHIN, index(block))])
            value = Simplifier(inside)(substitute(term, {depth.symbol: index(STEP) * block + index(_WITHIN)}))
            varying = {_WITHIN, *(axis.symbol for axis in windows)}
        for left, right in _operand_pairs(value, OperandReader(varying, inside), statement):
            if block:
                back = {STEP: depth.index // block, _WITHIN: depth.index % block}
                left, right = (replace(each, codes=substitute(each.codes, back)) for each in (left, right))
            used = left.symbols.union(*(at.symbols for axis, at in windows.items() if axis.symbol in left.symbols))
            columns = [
                axis for axis in statement.axes if axis.symbol in right.codes.symbols and axis.symbol not in used
            ]
            if columns and right.symbols.isdisjoint(axis.symbol for axis in windows):
                is_weight = all(is_constant(part, inside) for part in right.parts)
                product = QuantisedProduct(left, right, columns[-1], outer, depth, block, windows, is_weight, inside)
                if _is_worthwhile(product, statement, is_constant) and _is_exact(product, reduction):
                    return product
    return None


def _is_plain_sum(statement: Assign, reduction: Reduction, around: Ranges) -> bool:
    if reduction.kind != "sum" or reduction.where is not TRUE or reduction.type not in (Type.I32, Type.F32):
        return False
    if not is_definition(statement) or dots_in(reduction.value):
        return False
    if any(isinstance(node, Checked | Reduction) for node in walk(reduction.value)):
        return False
    axes = iteration_axes(statement)
    if math.prod(axis.extent.known or _FEWEST_TERMS for axis in reduction.axes) < _FEWEST_TERMS:
        return False
    # Each operand is copied even if an axis that it lacks is empty.
    return all(axis.extent.known for axis in axes) or cannot_fault(reduction.value, around.inside(axes))


def _with_window_axes(statement: Assign, reduction: Reduction, windows: dict[Axis, Index]) -> Expression:
    """With an axis for each sliding subscript, so that a copy of the operand holds each element once."""
    kept, reduced = ({axis.symbol for axis in axes} for axes in (statement.axes, reduction.axes))

    def axis_for(subscript: Index, tensor: Tensor, dimension: int) -> Index:
        if not (subscript.symbols & kept and subscript.symbols & reduced and is_pure(subscript)):
            return subscript
        axis = Axis(Symbol(f"@window{len(windows)}"), tensor.shape[dimension])
        windows[axis] = subscript
        return axis.index

    def generalise(node: Expression) -> Expression:
        if not isinstance(node, Load):
            return node
        return Load(node.tensor, tuple(axis_for(at, node.tensor, n) for n, at in enumerate(node.subscripts)))

    is_guarded = any(isinstance(node, Select) for node in walk(reduction.value))
    return reduction.value if is_guarded else Replacement(generalise)(reduction.value)


def _operand_pairs(term: Expression, reader: OperandReader, statement: Assign) -> Iterator[tuple[Operand, Operand]]:
    """The term as a left operand times a right one. The first pair has the result's last axis on the right."""
    factors = list(reader.factors(term))
    varying = [factor for factor in factors if reader.varies(factor)]
    if len(varying) != 2 or not statement.axes:
        return
    varying.sort(key=lambda factor: statement.axes[-1].symbol in factor.symbols)
    kept = {axis.symbol for axis in statement.axes}
    for first, second in (varying, varying[::-1]):
        left, right = reader.read(first), reader.read(second)
        if term.type is Type.F32 and not (left and left.offset is NO_OFFSET):
            left = Operand(first)
        if not right and term.type is Type.F32:
            left, right = bf16_operand(first), bf16_operand(second)
        if not (left and right):
            continue
        for factor in (factor for factor in factors if not reader.varies(factor)):
            if term.type is not Type.F32:
                return
            if factor.symbols & kept <= right.symbols and factor.symbols & kept:
                right = right.times(factor)
            else:
                left = left.times(factor)
        yield left, right


def _is_worthwhile(
    product: QuantisedProduct, statement: Assign, is_constant: Callable[[Expression, Ranges], bool]
) -> bool:
    left, right = product.left, product.right
    if product.columns.extent.known in range(_FEWEST_COLUMNS) or not (loads(left.codes) and loads(right.codes)):
        return False
    if any(product.depth.symbol not in each.codes.symbols for each in (left, right)):
        return False
    if is_constant(left.codes, product.ranges):
        return False  # the weight belongs on the right
    rows = math.prod(axis.extent.known or _FEWEST_ROWS for axis in statement.axes if axis.symbol not in right.symbols)
    if left.is_bf16:  # an odd depth would be padded, and a zero times an infinite weight is no zero
        is_even = not product.block and (product.depth.extent % 2).known == 0
        return is_even and (product.is_weight or _repays_packing_bf16(product, statement, rows))
    return product.is_weight or (left.codes.type is Type.I32 and rows >= _FEWEST_ROWS)


def _repays_packing_bf16(product: QuantisedProduct, statement: Assign, rows: int) -> bool:
    """At each call. A product that is to be streamed stays as it is, since whole packed operands would prevent that."""
    results = math.prod(axis.extent.known or math.inf for axis in statement.axes)
    is_streamed = results > _MOST_BF16_RESULTS or is_recomputed(statement)
    return rows >= _FEWEST_BF16_ROWS and product.depth.extent.constant >= _FEWEST_BF16_TERMS and not is_streamed


def _is_exact(product: QuantisedProduct, reduction: Reduction) -> bool:
    """An integer sum wraps as it did. One that stands for a sum of floats must not."""
    if reduction.type is Type.I32 or product.left.codes.type is Type.F32 or product.left.is_bf16:
        return True
    terms = product.block or math.prod(product.ranges.highest(axis.extent) for axis in reduction.axes)
    left, right = (
        value_range(minus(each.codes, each.zero_point), product.ranges) for each in (product.left, product.right)
    )
    return terms * left.magnitude * max(1, right.magnitude) <= Type.I32.highest
