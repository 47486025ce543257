"""Stores the weight of each product in the panels that the target's matrix unit reads, so no call has to pack it."""

from __future__ import annotations

import sys
from collections.abc import Collection, Mapping
from dataclasses import replace

from akg.dsl.ir.expression import Axis, Expression, Load, Reduction, Tensor
from akg.dsl.ir.program import Assign, Program
from akg.dsl.ir.ranges import Ranges
from akg.dsl.ir.statements import Names, map_assigns, rewrite_statement
from akg.dsl.ir.traversal import Replacement, loads
from akg.dsl.target import MatrixUnit
from akg.dsl.weights.products import WeightedProduct, dimension_along, is_innermost, weighted_product
from akg.dsl.weights.recipes import Layout


def pack_weights(
    program: Program, constants: Collection[Tensor], orders: Mapping[Tensor, Layout], unit: MatrixUnit | None
) -> tuple[Program, dict[Tensor, tuple[Tensor, Layout]]]:
    """The program with new tensors in place of the constants, and the constant and the layout behind each.

    `orders` are the layouts of constants that no product reads.
    """
    copies: dict[Tensor, dict[Layout, Tensor]] = {tensor: {} for tensor in constants}
    names = Names(program)

    def read(load: Load, layout: Layout) -> Load:
        tensor = load.tensor
        if layout not in copies[tensor]:
            name = names.fresh(f"{tensor.name}.packed" if layout.panel_width else f"{tensor.name}.stored")
            copies[tensor][layout] = Tensor(name, tensor.type, layout.shape(tensor.shape))
        return Load(copies[tensor][layout], layout.subscripts(load.subscripts))

    def pack(statement: Assign, ranges: Ranges) -> list[Assign]:
        product = weighted_product(statement, constants)
        if not (unit and product):
            return [statement]
        reduction = statement.value
        assert isinstance(reduction, Reduction)
        in_panels, width = _is_along_memory(statement, product), unit.width(reduction.type)
        reduced = _in_memory_order(product) if in_panels else product.reduced
        if not unit.packs:  # one panel holds all columns; but such a unit takes bytes along the reduction
            in_panels = in_panels and all(load.type.bytes > 1 for load in loads(product.weight))
            width = sys.maxsize
        packed: dict[Expression, Expression] = {
            load: read(load, _panels(load, product.columns, reduced, width) if in_panels else _rows(load, reduced))
            for load in loads(product.weight)
            if product.columns.symbol in load.symbols
        }
        value = Replacement(lambda node: packed.get(node, node))(reduction.value)
        return [replace(statement, value=Reduction(reduction.kind, reduced, value, reduction.where))]

    def other_read(node: Expression) -> Expression:
        """It shares a packed copy if there is one, as an embedding does that is tied to the last layer."""
        if not (isinstance(node, Load) and node.tensor in copies):
            return node
        plain = orders.get(node.tensor, Layout(tuple(range(len(node.subscripts)))))
        return read(node, next(iter(copies[node.tensor]), plain))

    change = Replacement(other_read)
    body = tuple(rewrite_statement(each, change, lambda same: same) for each in map_assigns(program, pack).body)
    stored = {copy: (tensor, layout) for tensor, own in copies.items() for layout, copy in own.items()}
    return replace(program, body=body), stored


def _is_along_memory(statement: Assign, product: WeightedProduct) -> bool:
    return is_innermost(statement.target.tensor, dimension_along(statement.target, product.columns))


def _in_memory_order(product: WeightedProduct) -> tuple[Axis, ...]:
    """The reduced axes, ordered so that the innermost loop walks along the data."""
    subscripts = max(loads(product.data), key=lambda load: len(load.symbols)).subscripts
    places = {symbol: n for n, subscript in enumerate(subscripts) for symbol in subscript.symbols}
    return tuple(sorted(product.reduced, key=lambda axis: places.get(axis.symbol, -1)))


def _panels(load: Load, columns: Axis, reduced: tuple[Axis, ...], width: int) -> Layout:
    """Each panel holds `width` columns, in the order in which the reduction reads them."""
    last = dimension_along(load, columns)
    assert last is not None
    depths = {dimension: depth for dimension, depth in enumerate(_depths(load, reduced)) if dimension != last}
    order = (*sorted(depths, key=depths.__getitem__), last)
    is_narrow = load.tensor.shape[last].constant <= width or max(depths.values(), default=-1) < 0
    if is_narrow or load.subscripts[last] is not columns.index:
        return Layout(order)
    return Layout(order, width, sum(depth < 0 for depth in depths.values()))


def _rows(load: Load, reduced: tuple[Axis, ...]) -> Layout:
    """Where the vectors run along the data, each output channel's weights lie in the order of the reduction."""
    depths = _depths(load, reduced)
    return Layout(tuple(sorted(range(len(depths)), key=depths.__getitem__)))


def _depths(load: Load, reduced: tuple[Axis, ...]) -> list[int]:
    """For each dimension, the position of the innermost reduced axis that moves it, or -1."""
    return [
        max((n for n, axis in enumerate(reduced) if axis.symbol in at.symbols), default=-1) for at in load.subscripts
    ]
