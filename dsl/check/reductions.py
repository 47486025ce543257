"""Reductions: generators such as `sum(x[i] for i)`, and the folds behind the `reduce_` built-ins."""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import replace
from typing import cast

from akg.dsl.check import expressions, ranges
from akg.dsl.check.faults import Fault, suggestion
from akg.dsl.check.frame import Frame
from akg.dsl.check.numbers import convert, operate, truth, widened
from akg.dsl.check.proofs import is_plainly_natural
from akg.dsl.check.values import Array, Element, Value, Weak, expression_of, from_index, is_tensor, type_of
from akg.dsl.ir.expression import TRUE, Axis, Expression, Kind, Reduction, apply, constant, index_of, select, value_of
from akg.dsl.ir.index import Symbol, greatest, index, volume
from akg.dsl.ir.traversal import loads, substitute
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
        type = type if type.is_float else Type.F32
        return cast(Element, operate("div", fold("sum", axes, Element(convert(value, type), type), where), count))
    type = widened(type) if kind in ("sum", "prod") else type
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
    symbols, expression = [axis.symbol for axis in axes], expression_of(value)
    shape = tuple(axis.extent for axis in axes)
    with builder.calling(node.name):
        return builder.result(
            Array(type_of(value), shape, lambda at: substitute(expression, dict(zip(symbols, at, strict=True))))
        )


def _reduce(frame: Frame, node: nodes.Generator) -> Value:
    builder, frame = frame.builder, frame.nested()
    axes: tuple[Axis, ...] = ()
    new: tuple[Axis, ...]
    with ExitStack() as scopes:
        for part in node.ranges:
            if part.values and part.name != "...":
                axis, position = ranges.explicit(frame, part.name, part.values)
                frame.names[part.name], new = from_index(position), (axis,)
            elif part.values:
                raise Fault("`...` takes no range")
            else:
                later = [other.values for other in node.ranges if other is not part]
                frame, new = ranges.bind(
                    frame, part.name, ranges.inferred(frame, part.name, None, node.value, node.where, *later)
                )
            axes += new
            scopes.enter_context(builder.within(new))
        where = expression_of(truth(expressions.evaluate(frame, node.where))) if node.where else TRUE
        with builder.within(condition=where):
            value = expressions.evaluate(frame, node.value)
    result = fold(node.name, axes, value, where)
    if "arg" in node.name and node.ranges[0].values and position is not axes[0].index:
        mapped = value_of(substitute(position, {axes[0].symbol: index_of(result.expression)}))
        empty = apply("lt", result.expression, constant(0, Type.I64))
        return Element(select(empty, result.expression, mapped), Type.I64)
    return (
        result
        if is_tensor(value) or (loads(result.expression) and not result.type.is_float)
        else Weak(result.expression)
        if not loads(result.expression)
        else Element(convert(result, Type.F32), Type.F32)
    )
