"""Sums of products of `f16` or `bf16` values: a pipeline of copies into shared memory feeds the tensor cores."""

from __future__ import annotations

from akg.backends.gpu.codegen.accesses import alignment, contiguous_axis
from akg.backends.gpu.codegen.maps import distribute
from akg.backends.gpu.codegen.points import THREAD, Box, if_multiples
from akg.backends.gpu.codegen.products import THREADS, Product, Side, outer_axes
from akg.backends.gpu.codegen.scope import CudaScope
from akg.backends.layout import power_of_two
from akg.dsl.ir.expression import Axis, Cast, Constant, Expression, Load, Select, Tensor, apply, both, compare, select
from akg.dsl.ir.index import ZERO, Symbol, index
from akg.dsl.ir.kernel import Contract, Map, Store
from akg.dsl.ir.ranges import Simplifier
from akg.dsl.ir.traversal import loads
from akg.dsl.ir.types import Type

_DEPTH = 32
_STAGES = 3
_RUN = 8  # the elements in one copy; as padding, it puts the rows of an 8 x 8 matrix in different banks
_SMALLEST = (32, 64)  # one fragment down and two across for each warp
_LARGEST = 128


def half_type(operation: Contract) -> Type | None:
    """The type in which tensor cores can take both operands exactly, if there is one."""
    fold, operands = operation.fold, (operation.left, operation.right)
    if fold.kind != "sum" or fold.value not in (apply("mul", *operands), apply("mul", *reversed(operands))):
        return None
    return next((type for type in (Type.F16, Type.BF16) if all(_narrowed(each, type) for each in operands)), None)


def _narrowed(value: Expression, type: Type) -> Expression | None:
    match value:
        case Cast(half, Type.F32) if half.type is type:
            return half
        case Constant(0 as zero, Type.F32):
            return Constant(zero, type)
        case Select(condition, then, otherwise):
            first, second = _narrowed(then, type), _narrowed(otherwise, type)
            return first and second and select(condition, first, second)
    return None


class _Operand:
    """Staged the way round that it lies in memory."""

    def __init__(
        self, scope: CudaScope, name: str, value: Expression | None, side: Side, depth: Side, offset: int
    ) -> None:
        assert value
        self.value = value
        transposed = contiguous_axis([side.padded, depth.padded], loads(value)) is side.padded
        self.outer, self.inner = (depth, side) if transposed else (side, depth)
        pitch = self.inner.size + _RUN
        self.tensor = Tensor(f"{name}:stages", value.type, (index(_STAGES), index(self.outer.size), index(pitch)))
        self.layout = f"Staged<{pitch}, {'true' if transposed else 'false'}>"
        scope.block.place(self.tensor, offset)

    def stage(self, scope: CudaScope, slot: Axis) -> None:
        """Starts to fill a slot, with zeros for padding."""
        value, writer, axes = self.value, scope.writer, (self.outer.padded, self.inner.padded)
        target = Load(self.tensor, (slot.index, *(axis.index for axis in axes)))
        tests = [compare("lt", index(side.within), side.rest) for side in (self.outer, self.inner)]
        inside = Simplifier(scope.ranges.inside(axes))(both(*tests))

        def by_elements() -> None:
            filled = select(inside, value, Constant(0.0, value.type))
            distribute(scope.child(), Map(axes, (Store(target, filled),)), axes[-1])

        def by_runs() -> None:
            assert isinstance(value, Load)
            with Box(scope, axes, _RUN).shared_out(scope.child(), THREAD, THREADS) as point:
                [holds] = point.values([inside])
                source = f"{holds} ? &{point.element(value)} : {scope.block.pointers[value.tensor]}"
                writer.line(f"start_copy(&{point.element(target)}, {source}, {holds});")

        needed = None
        if isinstance(value, Load) and value.tensor not in scope.block.on_chip and len(loads(value)) == 1:
            whole = Axis(self.inner.within, self.inner.length)
            needed = alignment([value], whole, _RUN, scope.block.interface.sizes)
        return by_elements() if needed is None else if_multiples(scope, needed, _RUN, by_runs, by_elements)

    def start(self, scope: CudaScope, slot: Axis) -> str:
        return "&" + scope.element(Load(self.tensor, (slot.index, ZERO, ZERO)))


def emit_tensor_cores(scope: CudaScope, operation: Contract, type: Type) -> None:
    writer, scratch = scope.writer, scope.block.scratch
    rows, columns = (
        max(smallest, power_of_two(scope.most(scope.count(axis.extent for axis in axes)), _LARGEST))
        for axes, smallest in zip(outer_axes(operation), _SMALLEST, strict=True)
    )
    product = Product(scope, operation, rows, columns, _DEPTH)
    left = _Operand(scope, "left", _narrowed(product.left, type), product.rows, product.depth, scratch)
    after_left = scratch + left.tensor.bytes.constant
    right = _Operand(scope, "right", _narrowed(product.right, type), product.columns, product.depth, after_left)
    chunks, slot = product.depth.tiles, Axis(Symbol("slot:"), index(_STAGES))

    with product.tiles(scope) as tile:
        sums = writer.fresh("sums")
        writer.line(f"MatrixTile<{rows}, {columns}, {_DEPTH}, {left.layout}, {right.layout}> {sums};")
        # Each step starts to copy one chunk, and multiplies the one that was started `_STAGES - 1` steps before.
        with tile.loop(Axis(Symbol("step:"), chunks.extent + (_STAGES - 1))) as inner:
            step = inner.symbols[Symbol("step:")]
            writer.line(f"await_copies<{_STAGES - 2}>();")
            writer.barrier()
            with writer.when(f"{step} < {inner.index(chunks.extent)}"):
                filling = inner.at(chunks, step).at(slot, f"{step} % {_STAGES}")
                for operand in (left, right):
                    operand.stage(filling.child(), slot)
            writer.line("commit_copies();")
            with writer.when(f"{step} >= {_STAGES - 1}"):
                ready = inner.at(slot, f"({step} + 1) % {_STAGES}")
                writer.line(f"{sums}.multiply({left.start(ready, slot)}, {right.start(ready, slot)});")
        with writer.unrolled("n", rows * columns // THREADS) as n:
            product.store(tile, f"{sums}.row({n})", f"{sums}.column({n})", f"{sums}.sum({n})")
