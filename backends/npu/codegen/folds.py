"""Reductions on the vector unit: each chunk is reduced from the identity, and then joins the running result."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from akg.backends.npu.codegen.formulas import Formula, where
from akg.backends.npu.codegen.indices import count_along
from akg.backends.npu.codegen.mlir import MlirValue
from akg.backends.npu.codegen.primitives import INSTRUCTIONS, NARROW
from akg.backends.npu.codegen.tiles import Lane, Tile, arrange, pad, reduce_lane
from akg.dsl.ir.expression import COMBINE, Axis, Expression, Kind, cast, constant, identity, select, value_of
from akg.dsl.ir.types import Type

if TYPE_CHECKING:
    from akg.backends.npu.codegen.scope import MlirScope


@dataclass(frozen=True)
class FoldTerm:
    kind: Kind
    value: Expression
    where: Expression

    @property
    def type(self) -> Type:
        """That in which the values are combined."""
        type = self.value.type
        return Type.I32 if type in (*NARROW, Type.BOOL) else Type.F32 if type.is_half else type

    @property
    def masked(self) -> Expression:
        return select(self.where, cast(self.value, self.type), identity(self.kind, self.type))

    @property
    def initial(self) -> list[Expression]:
        """The running result: a value, and for `argmax` and `argmin` its position."""
        start = cast(identity(self.kind, self.value.type), self.type)
        return [start] if self.kind in COMBINE else [start, constant(-1, Type.I64)]


def fold(
    scope: MlirScope,
    axes: Sequence[Axis],
    sizes: Mapping[Axis, int],
    terms: Sequence[FoldTerm],
    on_the_way: Callable[[MlirScope], None] = lambda scope: None,
) -> list[Tile]:
    """Each term's result, over the lanes of `scope`."""
    layouts = [
        (tuple(lane for lane in scope.lanes if lane.symbol in term.masked.symbols), start)
        for term in terms
        for start in term.initial
    ]

    def named(scope: MlirScope, values: Sequence[MlirValue]) -> list[list[Formula]]:
        pairs = zip(values, layouts, strict=True)
        flat = (Formula(scope.name(Tile(value, lanes), start.type)) for value, (lanes, start) in pairs)
        return [[next(flat) for _ in term.initial] for term in terms]

    def tensors(scope: MlirScope, nodes: Sequence[Expression]) -> list[MlirValue]:
        return [arrange(scope.writer, scope.tile(node), lanes) for node, (lanes, _) in zip(nodes, layouts, strict=True)]

    def step(inner: MlirScope, running: list[MlirValue]) -> list[MlirValue]:
        lanes = [lane for lane in inner.lanes if lane not in scope.lanes]
        states = zip(terms, named(inner, running), strict=True)
        results = tensors(
            inner, [part.node for term, state in states for part in _join(inner, term, state, axes, lanes)]
        )
        on_the_way(inner)
        return results

    totals = scope.each_chunk(axes, sizes, tensors(scope, [start for _, start in layouts]), step)
    return [
        scope.tile((state[0].to(term.value.type) if term.kind in COMBINE else state[1]).node)
        for term, state in zip(terms, named(scope, totals), strict=True)
    ]


def _join(
    scope: MlirScope, term: FoldTerm, state: list[Formula], axes: Sequence[Axis], lanes: list[Lane]
) -> list[Formula]:
    value = Formula(term.masked)
    if term.kind in COMBINE:
        return [state[0].call(COMBINE[term.kind], _reduce(scope, term.kind, value, lanes))]
    best, position = state
    top = _reduce(scope, "max" if term.kind == "argmax" else "min", value, lanes)
    hit = Formula(term.where) & (value.equals(top) | value.differs(value))
    distance = count_along(scope, lanes[0]).to(Type.F32) if lanes else Formula(constant(0, Type.F32))
    first = _reduce(scope, "min", where(hit, distance, math.inf), lanes)
    start = Formula(value_of(lanes[0].start if lanes else axes[0].index))
    beats = (top > best if term.kind == "argmax" else top < best) | (top.differs(top) & best.equals(best))
    better = (first < math.inf) & ((position < 0) | beats)
    return [where(better, top, best), where(better, start + where(better, first, 0).raw("fptosi", Type.I64), position)]


def _reduce(scope: MlirScope, kind: Kind, value: Formula, reduced: Sequence[Lane]) -> Formula:
    tile = scope.tile(value.node)
    if not reduced:
        return value
    lanes = tuple(lane for lane in scope.lanes if lane in (*tile.lanes, *reduced))
    lanes = tile.lanes if len(tile.lanes) == len(lanes) else lanes
    neutral = scope.scalar(identity(kind, value.type))
    lengths = [scope.extent(lane.length) if lane in reduced else lane.size for lane in lanes]
    tile = Tile(pad(scope.writer, arrange(scope.writer, tile, lanes), lengths, neutral), lanes)
    for lane in (lane for lane in lanes if lane in reduced):
        tile = reduce_lane(scope.writer, tile, lane, INSTRUCTIONS[value.type][COMBINE[kind]], neutral)
    return Formula(scope.name(tile, value.type))
