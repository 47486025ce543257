"""The result type and the expression of each kind of reduction."""

from __future__ import annotations

from typing import cast

from akg.dsl.ir.expression import TRUE, Axis, Expression, Kind, Reduction, constant
from akg.dsl.ir.index import Symbol, greatest, index, volume
from akg.dsl.ir.types import Type
from akg.dsl.sema.bounds import is_evidently_nonnegative
from akg.dsl.sema.numbers import convert, operate, promote, truth, widened
from akg.dsl.sema.values import Element, SourceValue, Weak, from_index, is_tensor, type_of

REDUCTIONS = ("sum", "prod", "max", "min", "mean", "any", "all", "argmax", "argmin")


def fold(kind: str, axes: tuple[Axis, ...], value: SourceValue, where: Expression = TRUE) -> Element:
    if kind in ("any", "all"):
        return fold("max" if kind == "any" else "min", axes, truth(value), where)
    type = type_of(value)
    if kind == "mean":
        own = {axis.symbol for axis in axes}
        if where is TRUE and all(own.isdisjoint(axis.extent.symbols) for axis in axes):
            count = from_index(
                volume(a.extent if is_evidently_nonnegative(a.extent) else greatest(a.extent, 0) for a in axes)
            )
        else:
            count = Weak(Reduction("sum", axes, constant(1, Type.I64), where))
        type = type if type.is_float else Type.F32 if is_tensor(value) else Type.F64
        return cast(Element, operate("div", fold("sum", axes, Element(convert(value, type), type), where), count))
    if kind in ("sum", "prod"):
        type = widened(type) if is_tensor(value) else promote(type, Type.I64)
    if not axes and where is TRUE:
        return Element(convert(value, type), type)
    axes = axes or (Axis(Symbol("once."), index(1)),)
    return Element(Reduction(cast(Kind, kind), axes, convert(value, type), where), Type.I64 if "arg" in kind else type)
