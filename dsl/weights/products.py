"""Finds the products that have a constant operand: matrix products and convolutions alike, by their accesses."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from akg.dsl.ir.expression import Apply, Axis, Expression, Load, Tensor
from akg.dsl.ir.program import Assign
from akg.dsl.ir.ranges import is_pure
from akg.dsl.ir.statements import is_definition, reduction_of
from akg.dsl.ir.traversal import loads
from akg.dsl.ir.words import dots_in


@dataclass(frozen=True)
class WeightedProduct:
    """`sum(data * weight)` over the axes `reduced`. Only the weight moves along `columns`, the output channels."""

    data: Expression
    weight: Expression
    columns: Axis
    reduced: tuple[Axis, ...]


def weighted_product(statement: Assign, constants: Collection[Tensor]) -> WeightedProduct | None:
    reduction = reduction_of(statement)
    if not (reduction and reduction.kind == "sum" and not loads(reduction.where) and is_definition(statement)):
        return None
    if not (isinstance(term := reduction.value, Apply) and term.operation == "mul") or dots_in(term):
        return None
    reduced = {axis.symbol for axis in reduction.axes}
    for data, weight in (term.operands, term.operands[::-1]):
        if not (data.symbols & reduced and weight.symbols & reduced and loads(data) and (read := loads(weight))):
            continue
        if all(load.tensor in constants and all(map(is_pure, load.subscripts)) for load in read):
            candidates = [
                axis
                for axis in statement.axes
                if axis.symbol in weight.symbols - data.symbols - reduction.where.symbols
                and all(axis.symbol not in load.symbols or dimension_along(load, axis) is not None for load in read)
            ]
            if candidates:
                return WeightedProduct(data, weight, candidates[-1], reduction.axes)
    return None


def dimension_along(load: Load, axis: Axis) -> int | None:
    """The one dimension in which the axis steps from element to element, if it appears in no other."""
    moved = [n for n, subscript in enumerate(load.subscripts) if axis.symbol in subscript.symbols]
    return moved[0] if len(moved) == 1 and load.subscripts[moved[0]].slope(axis.symbol) == 1 else None


def is_innermost(tensor: Tensor, dimension: int | None) -> bool:
    return dimension is not None and all(size.known == 1 for size in tensor.shape[dimension + 1 :])
