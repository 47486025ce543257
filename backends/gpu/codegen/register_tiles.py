"""Contractions of any type and kind: operands pass through shared memory, and each thread holds a tile of results."""

from __future__ import annotations

from akg.backends.gpu.codegen.maps import distribute
from akg.backends.gpu.codegen.points import THREAD
from akg.backends.gpu.codegen.products import Product, Side, outer_axes
from akg.backends.gpu.codegen.scope import CudaScope
from akg.backends.gpu.codegen.spelling import literal
from akg.backends.layout import power_of_two
from akg.dsl.ir.expression import TRUE, Expression, Load, Tensor, identity
from akg.dsl.ir.index import index
from akg.dsl.ir.kernel import Contract, Map, Store
from akg.dsl.ir.traversal import Rewriter

_SIDE = 16  # the threads form a square
_DEPTH = 16
_PADDING = 4  # spreads a column over the banks, and keeps rows aligned
_BLOCK = 1024  # a longer sum of floats is added up in blocks of this length


def emit_register_tiles(scope: CudaScope, operation: Contract) -> None:
    writer, fold, type = scope.writer, operation.fold, operation.fold.value.type
    depth = scope.most(scope.count(axis.extent for axis in operation.reduced))
    is_long = fold.kind == "sum" and type.is_float and depth > _BLOCK
    widest = max(type.bytes, operation.left.type.bytes, operation.right.type.bytes)
    limits = (4, 4) if widest == 8 else (8, 4 if is_long else 8)  # as many results as registers can hold
    down, across = (
        power_of_two(scope.most(scope.count(axis.extent for axis in axes)) / _SIDE, limit)
        for axes, limit in zip(outer_axes(operation), limits, strict=True)
    )
    product = Product(scope, operation, down * _SIDE, across * _SIDE, _DEPTH)
    left = _chunk(scope, "left", operation.left, product.rows, product.depth, scope.block.scratch)
    after_left = scope.block.scratch + left.tensor.bytes.constant
    right = _chunk(scope, "right", operation.right, product.columns, product.depth, after_left)
    staged = Rewriter()
    staged.done.update({operation.left: left, operation.right: right})

    # A thread's rows are neighbours, for wide loads; its columns are interleaved, for coalesced stores.
    def place(number: str) -> tuple[str, str]:
        return (
            f"{THREAD} / {_SIDE} * {down} + {number} / {across}",
            f"{THREAD} % {_SIDE} + {number} % {across} * {_SIDE}",
        )

    with product.tiles(scope) as tile:
        folds, totals, count = writer.fresh("folds"), writer.fresh("totals"), down * across
        writer.line(f"{fold.kind.title()}<{type}> {folds}[{count}]{f', {totals}[{count}] = {{}}' * is_long};")
        with writer.unrolled("n", count) as n:
            writer.line(f"{folds}[{n}] = {{{literal(identity(fold.kind, type))}}};")
        with tile.loop(product.depth.tiles) as chunk:
            steps = product.depth.actual(chunk)
            for target, operand, side in (
                (left, operation.left, product.rows),
                (right, operation.right, product.columns),
            ):
                axes, copy = (steps, side.actual(chunk)), Store(target, product.moved(operand))
                distribute(chunk.child(), Map(axes, (copy,)), axes[product.contiguous_side(operand, side) is side])
            writer.barrier()
            with writer.loop("k", chunk.index(steps.extent), unroll=4) as k, writer.unrolled("n", count) as n:
                row, column = place(n)
                point = chunk.at(steps, k).at(product.rows.padded, row).at(product.columns.padded, column)
                point.fold_in(f"{folds}[{n}]", fold.kind, staged(fold.value), TRUE, ())
            writer.barrier()
            if is_long:
                ends_block = f"({chunk.index(product.depth.tiles.index)} + 1) % {_BLOCK // _DEPTH} == 0"
                with writer.when(ends_block), writer.unrolled("n", count) as n:
                    writer.line(f"{totals}[{n}].merge({folds}[{n}]), {folds}[{n}] = {{}};")
        with writer.unrolled("n", count) as n:
            product.store(tile, *place(n), f"{folds}[{n}].value" + f" + {totals}[{n}].value" * is_long)


def _chunk(scope: CudaScope, name: str, operand: Expression, side: Side, depth: Side, offset: int) -> Load:
    """The operand's element in shared memory. Padding is left as it is: its results are never stored."""
    tensor = Tensor(f"{name}:chunk", operand.type, (index(depth.size), index(side.size + _PADDING)))
    scope.block.place(tensor, offset)
    return Load(tensor, (index(depth.within), index(side.within)))
