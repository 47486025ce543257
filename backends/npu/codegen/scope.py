"""Evaluates expressions, as tiles, at one place in a kernel."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from akg.backends.npu.chip import TYPES
from akg.backends.npu.codegen import folds, indices, memory
from akg.backends.npu.codegen.chunks import Chunker, needs_guard
from akg.backends.npu.codegen.formulas import Formula, Recurrence
from akg.backends.npu.codegen.frame import Frame, Unsupported
from akg.backends.npu.codegen.mlir import Extent, MlirValue, MlirWriter, listed
from akg.backends.npu.codegen.primitives import (
    CONVERSIONS,
    INSTRUCTIONS,
    RECURRENCES,
    expand_cast,
    expand_operation,
    held_as,
    in_single,
)
from akg.backends.npu.codegen.tiles import Lane, Tile, arrange
from akg.dsl.ir.expression import (
    BITCASTS,
    FALSE,
    TRUE,
    Apply,
    Axis,
    Cast,
    Constant,
    Expression,
    IndexValue,
    Load,
    Reduction,
    Select,
    Tensor,
    apply,
    cast,
    constant,
    select,
    value_of,
)
from akg.dsl.ir.index import ZERO, Index, Symbol, index, least
from akg.dsl.ir.ranges import Ranges, is_index_test
from akg.dsl.ir.traversal import Substitution, loads, walk
from akg.dsl.ir.types import Type

Body = Callable[["MlirScope", list[MlirValue]], Sequence[MlirValue]]


@dataclass(frozen=True)
class MlirScope:
    frame: Frame
    ranges: Ranges
    positions: Mapping[Symbol, MlirValue] = field(default_factory=dict)  # the loop variables, as `i64`
    lanes: tuple[Lane, ...] = ()
    buffers: dict[Tensor, memory.Held] = field(default_factory=dict)  # those in UB that have been written
    active: Expression = TRUE  # whether the arms around this place are the chosen ones
    known: dict[Expression, Tile] = field(default_factory=dict)

    @property
    def writer(self) -> MlirWriter:
        return self.frame.writer

    def nested(self) -> MlirScope:
        """For the inside of a block, whose values do not outlive it."""
        return replace(self, buffers=dict(self.buffers), known=dict(self.known))

    def at(self, symbol: Symbol, position: MlirValue) -> MlirScope:
        return replace(self.nested(), positions={**self.positions, symbol: position})

    def guarded(self, condition: Expression, arm: Expression) -> MlirScope:
        """Both arms of a choice are computed. The Chunker keeps a condition scalar where that could do harm."""
        if not any(map(needs_guard, walk(arm))) or self.tile(condition).lanes:
            return self
        return replace(self.nested(), active=apply("and", self.active, condition))

    @contextmanager
    def when(self, condition: Expression, attributes: str = "") -> Iterator[MlirScope]:
        if condition is TRUE:
            yield self
        else:
            with self.writer.block(f"scf.if {self.scalar(condition)}", attributes):
                yield self.nested()

    def chunker(self, axes: Sequence[Axis], parts: Sequence[Expression | Index]) -> Chunker:
        return Chunker(self.frame, self.ranges, {lane.symbol: lane.size for lane in self.lanes}, axes, parts)

    def is_one_chunk(self, axis: Axis, size: int) -> bool:
        return self.ranges.lowest(axis.extent) >= 1 and self.ranges.highest(axis.extent) <= size

    def each_chunk(
        self, axes: Sequence[Axis], sizes: Mapping[Axis, int], carried: list[MlirValue], body: Body
    ) -> list[MlirValue]:
        """Runs the body on every chunk of a box; none is empty. An axis without a size goes a point at a time."""
        if not axes:
            return list(body(self, carried))
        axis, size = axes[0], sizes.get(axes[0], 1)

        def enter(scope: MlirScope, start: Index, length: Index, carried: list[MlirValue]) -> list[MlirValue]:
            lanes = (*scope.lanes, Lane(axis.symbol, size, start, length)) if axis in sizes else scope.lanes
            order = [other.symbol for other in sizes]
            lanes = tuple(sorted(lanes, key=lambda lane: order.index(lane.symbol) if lane.symbol in order else -1))
            inner = replace(scope, ranges=scope.ranges.inside([axis]), lanes=lanes, known=scope._without(axis.symbol))
            return inner.each_chunk(axes[1:], sizes, carried, body)

        if self.is_one_chunk(axis, size):
            here = self if axis in sizes else replace(self, positions={**self.positions, axis.symbol: self.number(0)})
            return enter(here, ZERO, axis.extent, carried)
        start = Symbol(f"%start{self.writer.count}") if axis in sizes else axis.symbol
        length = index(size) if axis.extent % size is ZERO else least(size, axis.extent - index(start))
        stop = self.extent(axis.extent)
        if self.active is not TRUE:
            stop = self._as_index(select(self.active, value_of(axis.extent), constant(0, Type.I64)))
        return self.writer.loop(
            (0, stop, size), carried, lambda at, values: enter(self.at(start, at), index(start), length, values)
        )

    def each(self, axes: Sequence[Axis], sizes: Mapping[Axis, int], action: Callable[[MlirScope], None]) -> None:
        """`each_chunk` with nothing to carry."""

        def body(scope: MlirScope, nothing: list[MlirValue]) -> list[MlirValue]:
            action(scope)
            return nothing

        self.each_chunk(axes, sizes, [], body)

    def _without(self, symbol: Symbol) -> dict[Expression, Tile]:
        return {node: tile for node, tile in self.known.items() if symbol not in node.symbols}

    def number(self, value: int) -> MlirValue:
        return self.writer.constant(value, "i64")

    def scalar(self, node: Expression) -> MlirValue:
        return self.writer.scalar(self.tile(node).value)

    def extent(self, value: Index) -> Extent:
        return self._as_index(value_of(value)) if value.terms else value.constant

    def _as_index(self, node: Expression) -> MlirValue:
        return self.writer.convert("index_cast", self.scalar(node), "index")

    def name(self, tile: Tile, type: Type) -> Expression:
        """An expression that stands for this tile."""
        node = Load(Tensor(tile.value.name, type, ()), tuple(index(lane.symbol) for lane in tile.lanes))
        self.known[node] = tile
        return node

    def tile(self, node: Expression) -> Tile:
        if node not in self.known:
            self.known[node] = self._evaluate(node)
        return self.known[node]

    def _evaluate(self, node: Expression) -> Tile:
        if node.type not in TYPES:
            raise Unsupported(str(node.type))
        if isinstance(node, Cast | Apply) and node.parts[0].type is Type.F64:
            return self._from_double(node)
        match node:
            case Constant(number, type) if type.is_half:
                return self.tile(Apply("truncf", (constant(number, Type.F32),), type))
            case Constant(number, type):
                return Tile(self.writer.constant(number, held_as(type)))
            case IndexValue(position):
                return indices.evaluate(self, position)
            case Load():
                return memory.read(self, node)
            case Cast():
                return self.tile(expand_cast(node))
            case Select():
                return self._choose(node)
            case Reduction():
                return self._reduce(node)
        return self._apply(node)

    def _reduce(self, node: Reduction) -> Tile:
        """Its axes get new names, since one may have the name of an axis around it."""
        fresh = {axis.symbol: Symbol(f"%{axis.symbol.name}.{self.writer.count}") for axis in node.axes}
        rename = Substitution({old: index(new) for old, new in fresh.items()})
        axes = [Axis(fresh[axis.symbol], rename(axis.extent)) for axis in node.axes]
        term = folds.FoldTerm(node.kind, rename(node.value), rename(node.where))
        inner = replace(self.nested(), lanes=tuple(lane for lane in self.lanes if lane.symbol in node.symbols))
        return folds.fold(inner, axes, inner.chunker(axes, [term.masked]).for_vectors(), [term])[0]

    def _from_double(self, node: Cast | Apply) -> Tile:
        """The language computes on sizes and indices in `f64`. What `f32` cannot do as well is left to the host."""
        if node.type is Type.F32 and isinstance(node, Cast) and (single := in_single(node.value, self.ranges)):
            return self.tile(single)
        if loads(node) or not node.symbols <= set(self.frame.outer):
            raise Unsupported("f64, be it declared or a fraction of an index (cast the index to f32 first)")
        passed = Type.F32 if node.type.is_float else Type.I64
        return self.tile(cast(self.name(Tile(self.frame.argument(cast(node, passed))), passed), node.type))

    def _apply(self, node: Apply) -> Tile:
        if is_index_test(node) and (quick := indices.compare_lanes(self, node)):
            return self.tile(quick)
        operands, element = [self.tile(operand) for operand in node.operands], held_as(node.type)
        if node.operation in BITCASTS and node.type.bits == 16:  # a tile holds `i16` as `i32`
            raise Unsupported("a `bitcast` of 16 bits")
        if node.operation == "same":
            return operands[0]
        if node.operation in CONVERSIONS:
            (value,), lanes = self._align(operands, element)
            return Tile(self.writer.convert(node.operation, value, element), lanes)
        if instruction := INSTRUCTIONS.get(node.operands[0].type, {}).get(node.operation):
            values, lanes = self._align(operands, element)
            result = self.writer.fresh(element, values[0].shape)
            self.writer.run(f"{result} = {instruction} {listed(values)} : {values[0].type}")
            return Tile(result, lanes)
        if recurrence := RECURRENCES.get(node.operation):
            return self._repeat(recurrence, operands, node.type)
        return self.tile(expand_operation(node))

    def _repeat(self, recurrence: Recurrence, state: Sequence[Tile], type: Type) -> Tile:
        values, lanes = self._align(state, held_as(type))

        def step(_: MlirValue, values: list[MlirValue]) -> list[MlirValue]:
            inner = self.nested()
            before = [Formula(inner.name(Tile(value, lanes), type)) for value in values]
            return [inner.tile(part.node).value for part in recurrence.step(*before)]

        return Tile(self.writer.loop((0, recurrence.times, 1), values, step)[0], lanes)

    def _choose(self, node: Select) -> Tile:
        condition = self.tile(node.condition)
        then = self.guarded(node.condition, node.then).tile(node.then)
        otherwise = self.guarded(apply("not", node.condition), node.otherwise).tile(node.otherwise)
        if node.type is Type.BOOL:
            first, second = self.name(then, node.type), self.name(otherwise, node.type)
            taken = node.condition if node.then is TRUE else apply("and", node.condition, first)
            other = apply("and", apply("not", node.condition), second)
            return self.tile(taken if node.otherwise is FALSE else apply("or", taken, other))
        values, lanes = self._align([condition, then, otherwise], then.value.element)
        text = f"arith.select {listed(values)} : {values[0].type},"
        return Tile(self.writer.emit(text, then.value.element, values[0].shape), lanes)

    def _align(self, tiles: Sequence[Tile], result: str) -> tuple[list[MlirValue], tuple[Lane, ...]]:
        """The operands in one shape. Only integers are left to the scalar unit."""
        lanes = tuple(lane for lane in self.lanes if any(lane in tile.lanes for tile in tiles))
        lanes = next((tile.lanes for tile in tiles if len(tile.lanes) == len(lanes)), lanes)
        if not lanes and all(element[0] == "i" for element in (result, *(tile.value.element for tile in tiles))):
            if all(tile.value.shape is None for tile in tiles):
                return [tile.value for tile in tiles], ()
        return [arrange(self.writer, tile, lanes) for tile in tiles], lanes
