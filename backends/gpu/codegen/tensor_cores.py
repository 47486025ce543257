"""Sums of products of narrow values: a pipeline of copies into shared memory feeds the tensor cores."""

from __future__ import annotations

from collections.abc import Sequence
from operator import mul

from akg.backends.gpu.codegen.accesses import alignment
from akg.backends.gpu.codegen.maps import distribute
from akg.backends.gpu.codegen.narrowing import NarrowOperand
from akg.backends.gpu.codegen.points import ACCESS_BYTES, THREAD, Box, if_multiples
from akg.backends.gpu.codegen.products import THREADS, Product, Side, outer_axes
from akg.backends.gpu.codegen.scope import CudaScope
from akg.backends.gpu.targets import SHARED_BYTES
from akg.backends.layout import power_of_two
from akg.dsl.ir.expression import Axis, Load, Tensor, both, compare, constant, select
from akg.dsl.ir.index import ZERO, Symbol, index
from akg.dsl.ir.kernel import Contract, Map, Store
from akg.dsl.ir.ranges import Simplifier
from akg.dsl.ir.traversal import loads

_DEPTH_BYTES = 64
_SMALLEST = (32, 64)  # one fragment down and two across for each warp
_LARGEST, _LARGEST_IN_PIECES = 128, 64  # sides whose sums and fragments fit the registers


class _Operand:
    """Staged the way round that it lies in memory, unless it is of bytes, which `ldmatrix` cannot transpose."""

    def __init__(
        self, scope: CudaScope, product: Product, side: Side, operand: NarrowOperand, slot: Axis, offset: int
    ) -> None:
        self.value, self.slot, self.pieces = product.moved(operand.value), slot, operand.pieces
        pieces, self.along = operand.pieces(), product.contiguous_side(operand.value, side)
        self.run, transposed = ACCESS_BYTES // operand.type.bytes, self.along is side and operand.type.is_float
        self.outer, self.inner = (product.depth, side) if transposed else (side, product.depth)
        pitch = self.inner.size + self.run  # this puts the eight rows of a matrix in different banks
        shape = slot.extent, index(len(pieces)), index(self.outer.size), index(pitch)
        self.tensor = Tensor(f"{side.within.name}stages", operand.type, shape)
        self.layout = f"Staged<{pitch}, {str(transposed).lower()}, {len(pieces)}, {self.outer.size * pitch}>"
        scope.block.place(self.tensor, offset)

    def stage(self, scope: CudaScope) -> None:
        """Starts to fill a slot, with zeros for padding."""
        value, writer, axes = self.value, scope.writer, (self.outer.padded, self.inner.padded)
        tests = [compare("lt", index(side.within), side.rest) for side in (self.outer, self.inner)]
        inside = Simplifier(scope.ranges.inside(axes))(both(*tests))
        stores = tuple(
            Store(Load(self.tensor, (self.slot.index, index(n), *(axis.index for axis in axes))), piece)
            for n, piece in enumerate(self.pieces(select(inside, value, constant(0, value.type))))
        )

        def by_elements() -> None:
            distribute(scope.child(), Map(axes, stores), self.along.padded)

        def by_runs() -> None:
            assert isinstance(value, Load)
            with Box(scope, axes, self.run).shared_out(scope.child(), THREAD, THREADS) as point:
                [holds] = point.values([inside])
                source = f"{holds} ? &{point.element(value)} : {scope.block.pointers[value.tensor]}"
                writer.line(f"start_copy(&{point.element(stores[0].target)}, {source}, {holds});")

        needed = None
        if (
            isinstance(value, Load)
            and value.tensor not in scope.block.on_chip
            and len(stores) == len(loads(value)) == 1
        ):
            whole = Axis(self.inner.within, self.inner.length)
            needed = alignment([value], whole, self.run, scope.block.interface.sizes)
        return by_elements() if needed is None else if_multiples(scope, needed, self.run, by_runs, by_elements)

    def start(self, scope: CudaScope) -> str:
        return "&" + scope.element(Load(self.tensor, (self.slot.index, ZERO, ZERO, ZERO)))


def _tile_shape(scope: CudaScope, operation: Contract, pieces: Sequence[int]) -> tuple[int, int, int]:
    """The rows, columns and stages: as many as shared memory has room for. Pieces are not copied ahead."""
    largest, stages = (_LARGEST, 3) if max(pieces) == 1 else (_LARGEST_IN_PIECES, 2)
    sides = [
        max(smallest, power_of_two(scope.most(scope.count(axis.extent for axis in axes)), largest))
        for axes, smallest in zip(outer_axes(operation), _SMALLEST, strict=True)
    ]
    room = (SHARED_BYTES - scope.block.scratch) // (_DEPTH_BYTES + ACCESS_BYTES)  # in padded rows
    while stages * sum(map(mul, sides, pieces)) > room and (stages > 2 or tuple(sides) != _SMALLEST):
        if stages > 2:
            stages -= 1
        else:
            sides[sides[0] == _SMALLEST[0]] //= 2
    return sides[0], sides[1], stages


def emit_tensor_cores(scope: CudaScope, operation: Contract, operands: tuple[NarrowOperand, NarrowOperand]) -> None:
    writer, scratch, pieces = scope.writer, scope.block.scratch, [len(each.pieces()) for each in operands]
    (rows, columns, stages), depth = _tile_shape(scope, operation, pieces), _DEPTH_BYTES // operands[0].type.bytes
    product, slot = Product(scope, operation, rows, columns, depth), Axis(Symbol("slot:"), index(stages))
    left = _Operand(scope, product, product.rows, operands[0], slot, scratch)
    right = _Operand(scope, product, product.columns, operands[1], slot, scratch + left.tensor.bytes.constant)
    chunks, count = product.depth.tiles, rows * columns // THREADS

    with product.tiles(scope) as tile:
        sums, type = writer.fresh("sums"), operation.fold.value.type
        writer.line(f"MatrixTile<{type}, {rows}, {columns}, {depth}, {left.layout}, {right.layout}> {sums};")
        # Each step starts to copy one chunk, and multiplies the one that was started `stages - 1` steps before.
        with tile.loop(Axis(Symbol("step:"), chunks.extent + (stages - 1))) as inner:
            step = inner.symbols[Symbol("step:")]
            writer.line(f"await_copies<{stages - 2}>();")
            writer.barrier()
            with writer.when(f"{step} < {inner.index(chunks.extent)}"):
                filling = inner.at(chunks, step).at(slot, f"{step} % {stages}")
                for operand in (left, right):
                    operand.stage(filling.child())
            writer.line("commit_copies();")
            with writer.when(f"{step} >= {stages - 1}"):
                ready = inner.at(slot, f"({step} + 1) % {stages}")
                writer.line(f"{sums}.multiply({left.start(ready)}, {right.start(ready)});")
        with writer.unrolled("n", count) as n:
            product.store(tile, f"{sums}.row({n})", f"{sums}.column({n})", f"{sums}.sum({n})")
        # An infinity times a piece that is 0 is NaN, as is whatever could not be split.
        if type.is_float and max(pieces) > 1:
            with writer.when(f"!{sums}.is_finite()"), writer.loop("n", count) as n:
                product.compute_alone(tile, f"{sums}.row({n})", f"{sums}.column({n})")
