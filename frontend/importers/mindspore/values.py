"""Literals, conversions and changes of shape. Each is a call where the language has one, so that rules can name it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from akg.dsl.graph.builder import GraphBuilder, Value
from akg.dsl.graph.terms import term
from akg.dsl.ir.expression import Constant
from akg.dsl.ir.types import Scalar, Type
from akg.importers.mindspore.schema import Malformed

Shape = tuple[int, ...]


@dataclass(eq=False)
class Literal(Value):
    """A known number of rank 0."""

    number: Scalar = 0


def shape_of(x: Value) -> Shape:
    """Every size in a composite kernel is static."""
    return cast(Shape, x.shape)


def volume_of(x: Value) -> int:
    return math.prod(shape_of(x))


def common_shape(graph: GraphBuilder, *shapes: Shape) -> Shape:
    return cast(Shape, graph.broadcast_shapes(*shapes))


def literal(graph: GraphBuilder, number: Scalar, type: Type) -> Literal:
    """The type must hold the number exactly."""
    if type.is_float:
        number = float(number if type is Type.F64 else str(np.float32(number)))  # with the fewest digits
    else:
        number = bool(number) if type is Type.BOOL else int(number)
    return Literal(graph, type, (), lambda: term(number).to(type), number=number)


def elementwise(callee: str, *operands: Value, type: Type) -> Value:
    """A call that gives this type. A literal is passed as a plain number if another operand states its type."""
    stated = {x.type for x in operands if not isinstance(x, Literal)}
    arguments: list[Value | Scalar] = []
    for x in operands:
        # The language has no literals for the upper half of `u64`.
        if isinstance(x, Literal) and x.type in stated and (x.type.is_float or x.number <= Type.I64.highest):
            arguments.append(x.number)
        else:
            arguments.append(x)
            stated.add(x.type)
    return operands[0].graph.call_elementwise(callee, *arguments, type=type)


def convert(x: Value, type: Type) -> Value:
    if x.type is type:
        return x
    if isinstance(x, Literal) and isinstance(converted := x[()].to(type).expression, Constant):
        return literal(x.graph, converted.value, type)
    return x.graph.call(type.value, x, type=type)


def reshape(x: Value, shape: Shape) -> Value:
    if math.prod(shape) != volume_of(x):
        raise Malformed("shape", f"{list(x.shape)} cannot become {list(shape)}")
    return x if shape == x.shape else x.graph.call("reshape", x, shape, shape=shape)


def transpose(x: Value, order: Sequence[int]) -> Value:
    return x.graph.call("transpose", x, order, shape=[x.shape[axis] for axis in order])


def fit(x: Value, shape: Shape) -> Value:
    """Reshaped if it has the right size, and otherwise broadcast."""
    if volume_of(x) == math.prod(shape):
        return reshape(x, shape)
    if volume_of(x) == 1 and x.rank > len(shape):
        x = reshape(x, ())
    if common_shape(x.graph, shape_of(x), shape) != shape:
        raise Malformed("shape", f"{list(x.shape)} does not broadcast to {list(shape)}")
    return x.graph.call("broadcast", x, shape, shape=shape)
