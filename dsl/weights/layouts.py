"""Chooses, across kernels, which dimension of each local lies innermost in memory.

A product with packed weights wants its output channels there. That choice spreads to its neighbours, so images stay
channels-last from one convolution to the next, and are transposed only where they enter and leave.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from akg.dsl.analysis.contractions import contractions_in
from akg.dsl.ir.expression import Expression, Load, Tensor
from akg.dsl.ir.program import Assign, Program, assignments
from akg.dsl.ir.statements import is_definition, iteration_axes, reduction_of, rewrite_statement
from akg.dsl.ir.traversal import Replacement, loads
from akg.dsl.target import MatrixUnit
from akg.dsl.weights.products import WeightedProduct, dimension_along, is_innermost, weighted_product
from akg.dsl.weights.recipes import Layout


def choose_layouts(program: Program, constants: Collection[Tensor], unit: MatrixUnit) -> dict[Tensor, Layout]:
    """For the locals and constants whose dimensions are better in another order."""
    fixed = {parameter.tensor for parameter in program.interface.parameters} - set(constants)
    wishes: list[tuple[Tensor, int]] = []
    neighbours: dict[Tensor, list[tuple[Assign, Load]]] = {}
    for statement in assignments(program.body):
        reduction = reduction_of(statement)
        if product := weighted_product(statement, constants):
            if is_innermost(statement.target.tensor, dimension_along(statement.target, product.columns)):
                fixed.add(statement.target.tensor)
            else:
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
