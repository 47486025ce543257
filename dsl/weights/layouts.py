"""Chooses, across kernels, which dimension of each local lies innermost in memory.

A product with packed weights wants its output channels there. That choice spreads to its neighbours, so images stay
channels-last from one convolution to the next, and are transposed only where they enter and leave.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from akg.dsl.analysis.contractions import contractions_in, joined_runs
from akg.dsl.ir.expression import Expression, Load, Tensor
from akg.dsl.ir.index import volume
from akg.dsl.ir.program import Assign, Program, assignments
from akg.dsl.ir.statements import is_definition, iteration_axes, reads, reduction_of, rewrite_statement
from akg.dsl.ir.traversal import Replacement, loads
from akg.dsl.ir.words import dots_in
from akg.dsl.target import MatrixUnit
from akg.dsl.weights.products import WeightedProduct, dimension_along, is_innermost, weighted_product
from akg.dsl.weights.recipes import Layout

_TRANSPOSE = 24  # multiply-adds that take as long as transposing one element
# A window over this many channel planes outgrows the first-level cache, which slows the product by about this factor.
_MANY_PLANES, _SCATTERED = 64, 1.15


def choose_layouts(program: Program, constants: Collection[Tensor], unit: MatrixUnit) -> dict[Tensor, Layout]:
    """For the locals and constants whose dimensions are better in another order."""
    fixed = {parameter.tensor for parameter in program.interface.parameters} - set(constants)
    wishes: list[tuple[Tensor, int]] = []
    neighbours: dict[Tensor, list[tuple[Assign, Load]]] = {}
    statements = list(assignments(program.body))
    products = {statement: product for statement in statements if (product := weighted_product(statement, constants))}
    after_product, before_product = _around_products(statements, products)
    for statement in statements:
        reduction = reduction_of(statement)
        if dots_in(statement.value):
            # Its tensors are laid out already, and their neighbours follow them.
            own = [load.tensor for load in _accesses(statement) if load.tensor not in constants]
            long = [each for each in own if each.shape and each.shape[-1].known not in range(unit.columns)]
            wishes[:0] = [(tensor, len(tensor.shape) - 1) for tensor in long]
            fixed.update(load.tensor for load in _accesses(statement) if load.tensor not in long)
        elif product := products.get(statement):
            is_first = after_product.isdisjoint(load.tensor for load in loads(product.data))
            is_last = statement.target.tensor not in before_product
            if is_innermost(statement.target.tensor, dimension_along(statement.target, product.columns)):
                fixed.add(statement.target.tensor)
            elif _gains_by_channels_last(statement, product, unit, is_first, is_last):
                wishes += _wishes(statement, product, unit)
        elif not (reduction and any(contractions_in(statement.axes, reduction))):
            for access in _accesses(statement):
                neighbours.setdefault(access.tensor, []).append((statement, access))

    innermost: dict[Tensor, int] = {}
    for tensor, dimension in wishes:  # the list grows as the choices spread
        if tensor not in innermost and tensor not in fixed:
            innermost[tensor] = dimension
            for statement, access in neighbours.get(tensor, ()):
                wishes += _same_dimension(statement, access, dimension)
    return {
        tensor: Layout((*(n for n in range(len(tensor.shape)) if n != dimension), dimension))
        for tensor, dimension in innermost.items()
        if not is_innermost(tensor, dimension)
    }


def _around_products(statements: list[Assign], products: Collection[Assign]) -> tuple[set[Tensor], set[Tensor]]:
    """The tensors that depend on some product, and those that some product depends on."""
    after: set[Tensor] = set()
    before: set[Tensor] = set()
    for statement in statements:
        if statement in products or not after.isdisjoint(reads(statement)):
            after.add(statement.target.tensor)
    for statement in reversed(statements):
        if statement in products or statement.target.tensor in before:
            before.update(reads(statement))
    return after, before


def _gains_by_channels_last(
    statement: Assign, product: WeightedProduct, unit: MatrixUnit, is_first: bool, is_last: bool
) -> bool:
    """Between two products it does. At an end of the model it must also repay a transposition there."""
    if not (is_first or is_last):
        return True

    def lanes(points: int) -> float:
        """For each point, in vectors whose last is partly empty. A tile of one vector waits for its own sums."""
        step = unit.columns // 2
        return max(-(-points // step), 1.5) * step / points

    data = max(loads(product.data), key=lambda load: len(load.symbols))
    row = next((axis for axis in statement.axes if axis.index is statement.target.subscripts[-1]), None)
    channels, depth = product.columns.extent.constant, volume(axis.extent for axis in product.reduced).constant
    if not (row and row.extent.known and channels and depth and data.subscripts[-1].slope(row.symbol) == 1):
        return True
    # In multiply-adds, for each element of the result.
    planes = max(axis.extent.constant for axis in product.reduced)
    reading = _TRANSPOSE * planes / channels
    with_channels = depth * lanes(channels) + reading * is_first + _TRANSPOSE * is_last
    pixels = row.extent.known * joined_runs(statement, data, row, product.weight)
    slowdown = _SCATTERED if depth > planes >= _MANY_PLANES else 1
    return with_channels < depth * lanes(pixels) * slowdown + reading * (not is_first) + _TRANSPOSE * (not is_last)


def _wishes(statement: Assign, product: WeightedProduct, unit: MatrixUnit) -> Iterator[tuple[Tensor, int]]:
    """Channels last, in and out. With few input channels, such as an image's three, rows make as good vectors."""
    channels = max(product.reduced, key=lambda axis: axis.extent.known or 0)
    if (channels.extent.known or 0) >= unit.columns:
        for access, axis in [(statement.target, product.columns), *((load, channels) for load in loads(product.data))]:
            if (dimension := dimension_along(access, axis)) is not None:
                yield access.tensor, dimension


def _accesses(statement: Assign) -> list[Load]:
    return [statement.target, *loads(statement.value)]


def _same_dimension(statement: Assign, known: Load, dimension: int) -> Iterator[tuple[Tensor, int]]:
    """The dimensions of the statement's other tensors that move together with this one."""
    axes = [axis for axis in iteration_axes(statement) if axis.symbol in known.subscripts[dimension].symbols]
    if len(axes) == 1 and dimension_along(known, axes[0]) == dimension:
        for access in _accesses(statement):
            if (other := dimension_along(access, axes[0])) is not None:
                yield access.tensor, other


def laid_out(tensor: Tensor, layout: Layout) -> Tensor:
    return Tensor(tensor.name, tensor.type, layout.shape(tensor.shape))


def apply_layouts(program: Program, layouts: Mapping[Tensor, Layout]) -> Program:
    def moved(node: Expression) -> Expression:
        if isinstance(node, Load) and (layout := layouts.get(node.tensor)):
            return Load(laid_out(node.tensor, layout), layout.subscripts(node.subscripts))
        return node

    def store(statement: Assign) -> Assign:
        if (target := moved(statement.target)) is statement.target:
            return statement
        assert isinstance(target, Load)
        axes = statement.axes
        if is_definition(statement):  # its points may run in any order, so they follow memory
            axes = tuple(sorted(axes, key=lambda axis: target.subscripts.index(axis.index)))
        return replace(statement, axes=axes, target=target)

    if not layouts:
        return program
    change = Replacement(moved)
    return replace(program, body=tuple(rewrite_statement(statement, change, store) for statement in program.body))
