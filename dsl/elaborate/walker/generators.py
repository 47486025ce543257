"""Reductions written as generators, such as `sum(x[i] for i)`."""

from __future__ import annotations

from akg.dsl.elaborate.frame import CallFrame
from akg.dsl.elaborate.walker import expressions, ranges
from akg.dsl.errors import suggestion
from akg.dsl.ir.expression import TRUE, Axis, Expression, apply, constant, index_of, select, value_of
from akg.dsl.ir.index import ZERO
from akg.dsl.ir.traversal import substitute
from akg.dsl.ir.types import Type
from akg.dsl.sema.diagnostics import SourceError
from akg.dsl.sema.numbers import as_array, truth
from akg.dsl.sema.reductions import REDUCTIONS, fold
from akg.dsl.sema.values import Array, Element, Shape, SourceValue, Weak, expression_of, from_index, is_tensor, type_of
from akg.dsl.syntax import nodes


def generator(frame: CallFrame, node: nodes.Generator) -> SourceValue:
    if node.name not in REDUCTIONS:
        raise SourceError(f"`{node.name}` is not a reduction", suggestion(node.name, REDUCTIONS))
    names = [part.name for part in node.ranges]
    if len(set(names)) < len(names):
        raise SourceError("an index is listed twice")
    if "arg" in node.name and (len(names) != 1 or names == ["..."]):
        raise SourceError(f"`{node.name}` takes one index")
    if frame.is_elementwise:
        return _reduce(frame, node)
    builder, inner = frame.builder, frame.for_elements()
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


def _reduce(frame: CallFrame, node: nodes.Generator) -> SourceValue:
    builder, frame = frame.builder, frame.nested()
    axes: tuple[Axis, ...] = ()
    start, step = ZERO, 1
    for part in node.ranges:
        with builder.within(axes):
            if part.values and part.name == "...":
                raise SourceError("`...` takes no range")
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
