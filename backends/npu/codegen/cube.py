"""Sums of products on the cube unit. A convolution's window becomes loops around products of copied patches."""

from __future__ import annotations

from collections.abc import Mapping

from akg.backends.npu.codegen import memory
from akg.backends.npu.codegen.formulas import Formula
from akg.backends.npu.codegen.mlir import MlirValue
from akg.backends.npu.codegen.primitives import held_as
from akg.backends.npu.codegen.scope import MlirScope
from akg.backends.npu.codegen.tiles import Lane, Tile, arrange, pad, shape_of
from akg.backends.npu.codegen.windows import is_safe, stride_of
from akg.dsl.ir.expression import (
    TRUE,
    Apply,
    Axis,
    Cast,
    Constant,
    Expression,
    Load,
    Select,
    compare,
    constant,
)
from akg.dsl.ir.index import ONE
from akg.dsl.ir.kernel import Contract, expressions_of
from akg.dsl.ir.ranges import Ranges
from akg.dsl.ir.types import Type

Sizes = Mapping[Axis, int]


def plan(scope: MlirScope, contract: Contract) -> Sizes | None:
    """The chunk's rows, columns and depth, if the cube unit can do this contraction."""
    fold, pair = contract.fold, {contract.left, contract.right}
    is_product = isinstance(fold.value, Apply) and fold.value.operation == "mul" and set(fold.value.operands) == pair
    if fold.kind != "sum" or fold.where is not TRUE or not is_product:
        return None
    chunker = scope.chunker(contract.axes + contract.reduced, expressions_of(contract))
    sizes = chunker.for_cube(contract.rows, contract.columns, contract.reduced)
    if sizes is None or fold.value.type is Type.F32:
        return sizes
    rows, columns, depth = sizes
    sides = (contract.left, rows), (contract.right, columns)
    plain = all(_stored(scope, operand, Type.I8, [axis, depth], chunker.ranges) for operand, axis in sides)
    return sizes if plain and fold.value.type is Type.I32 else None


def multiply(scope: MlirScope, contract: Contract, sizes: Sizes) -> Tile:
    """The results at the scope's rows and columns."""
    writer, (rows, columns, depth) = scope.writer, sizes
    sides = [next(lane for lane in scope.lanes if lane.symbol is axis.symbol) for axis in (rows, columns)]
    type, operands = contract.fold.value.type, (contract.left, contract.right)
    narrow = next((t for t in (Type.F16, Type.BF16, Type.I8) if all(_holds(t, side) for side in operands)), type)

    def step(inner: MlirScope, running: list[MlirValue]) -> list[MlirValue]:
        deep = next(lane for lane in inner.lanes if lane.symbol is depth.symbol)
        left = _stage(inner, contract.left, narrow, {sides[0]: rows, deep: depth}, deep)
        right = _stage(inner, contract.right, narrow, {deep: depth, sides[1]: columns}, deep)
        text = f"linalg.matmul ins({left}, {right} : {left.type}, {right.type}) outs({running[0].typed}) ->"
        return [writer.emit(text, held_as(type), shape_of(sides))]

    scope.frame.uses_cube = True
    zeros = writer.fill(writer.constant(0, held_as(type)), shape_of(sides))
    order = sorted(contract.reduced, key=lambda axis: axis is depth)
    result, target = Tile(scope.each_chunk(order, sizes, [zeros], step)[0], tuple(sides)), contract.fold.target
    if target.tensor in scope.frame.resident or stride_of(target, columns.symbol) is ONE:
        return result
    return _through_vectors(scope, scope.name(result, type))


def _through_vectors(scope: MlirScope, value: Expression) -> Tile:
    """Makes a value pass through UB, whose copies can stride and skip. The vendor's compiler would remove `+ 0`."""
    return scope.tile(Formula(value).call("max", value.type.lowest).node)


def _holds(type: Type, operand: Expression) -> bool:
    """Whether this type holds every value of the operand."""
    match operand:
        case Cast(value):
            return value.type is type and type.is_float == operand.type.is_float
        case Select(_, then, otherwise):
            return _holds(type, then) and _holds(type, otherwise)
    return isinstance(operand, Constant) and operand.value == 0


def _stored(scope: MlirScope, operand: Expression, type: Type, axes: list[Axis], ranges: Ranges) -> Load | None:
    """The load, if the operand is a matrix with dense rows in global memory, which a copy can bring straight to L1."""
    load = operand.value if isinstance(operand, Cast) else operand
    if not isinstance(load, Load) or load.type is not type or load.tensor in scope.frame.resident:
        return None
    dense = any(stride_of(load, axis.symbol) is ONE for axis in axes)
    return load if dense and all(axis.symbol in load.symbols for axis in axes) and is_safe(load, ranges) else None


def _stage(scope: MlirScope, operand: Expression, type: Type, axes: Mapping[Lane, Axis], deep: Lane) -> MlirValue:
    """An operand as a matrix, with zeros past the end of the reduced axis."""
    writer, lanes = scope.writer, list(axes)
    if load := _stored(scope, operand, type, list(axes.values()), scope.ranges):
        return arrange(writer, memory.copy_in(scope, load, compare("lt", deep.length, deep.size)), lanes)
    is_bare = isinstance(operand.value if isinstance(operand, Cast) else operand, Load)
    matrix = arrange(writer, _through_vectors(scope, operand) if is_bare else scope.tile(operand), lanes)
    lengths = [scope.extent(lane.length) if lane == deep else lane.size for lane in lanes]
    matrix = pad(writer, matrix, lengths, scope.scalar(constant(0, operand.type)))
    return matrix if type is operand.type else writer.convert("truncf", matrix, str(type))
