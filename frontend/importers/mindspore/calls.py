"""One op as its primitive sees it: operands as values, and attributes wherever the format's version keeps them."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from akg.dsl.graph.builder import GraphBuilder, Value
from akg.dsl.graph.terms import Term, where
from akg.dsl.ir.dtypes import DTYPES
from akg.dsl.ir.types import Type
from akg.dsl.sema.values import compute_type
from akg.importers.mindspore.schema import Malformed, Op, Tensor
from akg.importers.mindspore.values import Literal, convert, fit, literal, reshape, volume_of

_REQUIRED: Any = object()


@dataclass
class Call:
    op: Op
    graph: GraphBuilder
    values: Mapping[str, Value]  # by `tensor_name`

    def __post_init__(self) -> None:
        self.operands, self.output, self.attributes = self.op.inputs, self.op.output_desc[0], self.op.attributes

    def expect(self, least: int, most: float | None = None) -> None:
        """Checks the number of operands."""
        if not least <= len(self.operands) <= (most or least):
            wanted = least if most is None else f"at least {least}" if most == math.inf else f"{least} to {most}"
            raise Malformed("input_desc", f"the number of operands is {len(self.operands)}, but must be {wanted}")

    def loose(self, position: int) -> Value:
        """An operand that will be broadcast, so that if it is one element, any shape will do."""
        operand = self.operands[position]
        if operand.is_literal:
            return self._constant(operand)
        if (x := self.values.get(operand.tensor_name)) is None:
            raise Malformed("tensor_name", f"{operand.tensor_name} is neither an input nor an earlier result")
        if x.type is not operand.type:
            raise Malformed("data_type", f"{operand.tensor_name} is {operand.type} here, but was {x.type}")
        return x if volume_of(x) == math.prod(operand.stored_shape) == 1 else reshape(x, operand.stored_shape)

    def operand(self, position: int, rank: int | None = None) -> Value:
        """An operand in its declared shape, which has at least this rank."""
        operand = self.operands[position]
        if len(operand.shape) < (rank or 0):
            raise Malformed("shape", f"{operand.tensor_name} must have at least {rank} dimensions")
        return fit(self.loose(position), operand.stored_shape)

    def subscripts(self, position: int, rank: int | None = None) -> Value:
        """An operand of indices, in a type that any size can be compared with."""
        if not (x := self.operand(position, rank)).type.is_integer:
            raise Malformed("data_type", f"indices must be integers, not {x.type}")
        return x if x.type.bits >= 32 else convert(x, Type.I64)

    def result_type(self, computed: Type) -> Type:
        """The type for the node that computes the result: a half float is not rounded on the way to another type."""
        return computed if computed is self.output.type else compute_type(computed)

    def setting(self, name: str, position: int | None = None, default: Any = _REQUIRED) -> Any:
        """An attribute, which version 2 passes as the operand at this position."""
        if position is not None and position < len(self.operands):
            if not (operand := self.operands[position]).is_literal:
                raise Malformed(name, f"{operand.tensor_name} must be a literal")
            return [] if 0 in operand.shape else operand.value  # an empty tuple's value is uninitialised
        if name not in self.attributes and default is _REQUIRED:
            raise Malformed("attr", f"{name} is missing")
        return self.attributes.get(name, default)

    def integers(self, name: str, position: int | None = None, default: Any = _REQUIRED) -> list[int]:
        value = self.setting(name, position, default)
        items = value if isinstance(value, list) else [value]
        if not all(type(item) is int and abs(item) <= 1 << 63 for item in items):
            raise Malformed(name, f"{value!r} is not an integer or a list of them")
        return items

    def integer(self, name: str, position: int | None = None, default: Any = _REQUIRED) -> int:
        if len(items := self.integers(name, position, default)) != 1:
            raise Malformed(name, f"{items} is not one integer")
        return items[0]

    def flag(self, name: str, position: int | None = None) -> bool:
        if (value := self.setting(name, position, False)) not in (False, True):
            raise Malformed(name, f"{value!r} is neither true nor false")
        return bool(value)

    def axis(self, rank: int, position: int | None = None, default: Any = _REQUIRED) -> int:
        return _axis("axis", self.integer("axis", position, default), rank)

    def axes(self, name: str, rank: int, position: int) -> list[int]:
        return [_axis(name, axis, rank) for axis in self.integers(name, position)]

    def _constant(self, operand: Tensor) -> Value:
        if operand.is_complex:
            raise Malformed("value", "complex literals are not supported")
        items = np.ravel(np.array(operand.value, object))
        numbers = [number(self.graph, item, operand.type, "value") for item in items]
        if len(numbers) not in (1, math.prod(operand.shape)) or not numbers:
            raise Malformed("value", f"{len(numbers)} numbers do not fill the shape {list(operand.shape)}")
        if len({str(each.number) for each in numbers}) == 1:  # as text, so that -0.0 is not 0.0 and NaN is NaN
            return numbers[0]
        return reshape(self.graph.define([len(numbers)], lambda i: _pick(numbers, i), operand.type), operand.shape)


Primitive = Callable[[Call], Value]


def number(graph: GraphBuilder, value: Any, type: Type, field: str) -> Literal:
    """A literal, rounded to its type."""
    if not isinstance(value, int | float) and value not in ("inf", "-inf", "nan"):
        raise Malformed(field, f"{value!r} is not a number")
    if isinstance(value, int) and abs(value) >> 64:
        raise Malformed(field, "an integer has more than 64 bits")
    if type.is_float:
        with np.errstate(over="ignore"):
            return literal(graph, float(np.array(float(value)).astype(DTYPES[type])), type)
    if isinstance(value, str) or not type.lowest <= value <= type.highest or value % 1:
        raise Malformed(field, f"{value} does not fit in {type}")
    return literal(graph, value, type)


def _pick(numbers: Sequence[Literal], position: Term, first: int = 0) -> Term:
    """The number at a position, by binary search. The numbers' positions start at `first`."""
    if not (half := len(numbers) // 2):
        return numbers[0][()]
    middle = first + half
    return where(position < middle, _pick(numbers[:half], position, first), _pick(numbers[half:], position, middle))


def _axis(field: str, axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise Malformed(field, f"there is no axis {axis} among {rank}")
    return axis % rank
