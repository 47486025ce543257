"""Reductions: generators such as `sum(x[i] for i)`, and the folds behind the `reduce_` built-ins."""

from __future__ import annotations

from dataclasses import replace
from typing import cast

from akg.dsl.check import expressions, ranges
from akg.dsl.check.faults import Fault
from akg.dsl.check.frame import Frame
from akg.dsl.check.numbers import as_array, convert, operate, promote, truth, widened
from akg.dsl.check.proofs import is_plainly_natural
from akg.dsl.check.values import Array, Element, Shape, Value, Weak, expression_of, from_index, is_tensor, type_of
from akg.dsl.errors import suggestion
from akg.dsl.ir.expression import TRUE, Axis, Expression, Kind, Reduction, apply, constant, index_of, select, value_of
from akg.dsl.ir.index import ZERO, Symbol, greatest, index, volume
from akg.dsl.ir.traversal import substitute
from akg.dsl.ir.types import Type
from akg.dsl.syntax import nodes

KINDS = ("sum", "prod", "max", "min", "mean", "any", "all", "argmax", "argmin")


def fold(kind: str, axes: tuple[Axis, ...], value: Value, where: Expression = TRUE) -> Element:
    if kind in ("any", "all"):
        return fold("max" if kind == "any" else "min", axes, truth(value), where)
    type = type_of(value)
    if kind == "mean":
        own = {axis.symbol for axis in axes}
        if where is TRUE and all(own.isdisjoint(axis.extent.symbols) for axis in axes):
            count = from_index(
                volume(a.extent if is_plainly_natural(a.extent) else greatest(a.extent, 0) for a in axes)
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


def generator(frame: Frame, node: nodes.Generator) -> Value:
    if node.name not in KINDS:
        raise Fault(f"`{node.name}` is not a reduction", suggestion(node.name, KINDS))
    names = [part.name for part in node.ranges]
    if len(set(names)) < len(names):
        raise Fault("an index is listed twice")
    if "arg" in node.name and (len(names) != 1 or names == ["..."]):
        raise Fault(f"`{node.name}` takes one index")
    if frame.is_elementwise:
        return _reduce(frame, node)
    builder, inner = frame.builder, replace(frame.nested(), is_elementwise=True)
    inner, axes = ranges.bind(inner, "...", ranges.inferred(inner, "...", None, node))
    with builder.within(axes):
        value = _reduce(inner, node)
    if not axes:
        return value
    symbols, shape = [axis.symbol for axis in axes], tuple(axis.extent for axis in axes)

    def at(subscripts: Shape) -> Expression:
        return substitute(expression_of(value), dict(zip(symbols, subscripts, strict=True)))

    with builder.calling(node.name):
        return builder.result(as_array(Array(type_of(value), shape, at, is_weak=not is_tensor(value))))


def _reduce(frame: Frame, node: nodes.Generator) -> Value:
    builder, frame = frame.builder, frame.nested()
    axes: tuple[Axis, ...] = ()
    start, step = ZERO, 1
    for part in node.ranges:
        with builder.within(axes):
            if part.values and part.name == "...":
                raise Fault("`...` takes no range")
            if part.values:
                axis, start, step = ranges.explicit(frame, part.name, part.values)
                frame.names[part.name] = from_index(start + axis.index * step)
                axes += (axis,)
            else:
                reads = [node.value, node.where, *(other.values for other in node.ranges)]
                frame, new = ranges.bind(frame, part.name, ranges.inferred(frame, part.name, None, *reads))
                axes += new
    with builder.within(axes):
        where = expression_of(truth(expressions.evaluate(frame, node.where))) if node.where else TRUE
        with builder.within(condition=where):
            value = expressions.evaluate(frame, node.value)
    result = fold(node.name, axes, value, where)
    if "arg" not in node.name:
        return result if is_tensor(value) else Weak(result.expression)
    if (start, step) == (ZERO, 1):
        return result
    found = result.expression
    return Element(
        select(apply("lt", found, constant(0, Type.I64)), found, value_of(start + index_of(found) * step)), Type.I64
    )
