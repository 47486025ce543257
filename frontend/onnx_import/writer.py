"""Writes the statements of a model's operator, and collects its weights."""

from __future__ import annotations

import contextlib
import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from akg.drafts import Draft, indices, subscripted, zero_of
from akg.dsl.ir.types import Type
from akg.onnx_import.sizes import Refused, Shape, Unknown, listed, simplified, spell
from akg.onnx_import.values import FLOATS, Value, known

# Takes the writer, then a node's inputs by position and its attributes by name. Gives a value, or a list of them.
Converter = Callable[..., Any]


class Writer:
    """The source so far, and the node that is being translated."""

    def __init__(self) -> None:
        self.body = Draft()
        self.weights: dict[str, Value] = {}
        self.kind, self.opset, self.outputs = "", 0, 0
        self._counts: Counter[str] = Counter()

    def text(self, value: Value) -> str:
        """A name or a literal. A known tensor becomes a weight here, so one that is only folded never does."""
        if value.name:
            return value.name
        if 0 in value.shape:
            value.name = self.assign("", value.shape, value.type).name
        elif value.data.dtype == object:
            value.name = self._declare(value, "sizes")
            for index, size in np.ndenumerate(value.data):
                self.body.write(value.name, f"{subscripted(value.name, list(map(str, index)))} = {spell(size)}")
        elif value.rank == 0 and value.type is not Type.U64:
            number = float(value.data) if value.type in FLOATS else value.data.item()
            return str(number).lower() if value.type is Type.BOOL else f"{value.type}({number})"
        elif value.type is Type.BF16:  # which an .npz file cannot hold
            value.name = self.cast(known(value.data, Type.F32, value.label), Type.BF16).name
        else:
            value.name = self.body.fresh(re.sub(r"^\W+", "", value.label))
            self.weights[value.name] = value
        return value.name

    def at(self, value: Value, subscripts: Sequence[str]) -> str:
        return subscripted(self.text(value), subscripts)

    def assign(self, text: str, shape: Sequence[Any], type: Type) -> Value:
        """A local, given by a whole-tensor expression."""
        value = Value(type, tuple(map(simplified, shape)), self._fresh(self.kind))
        self.body.write(value.name, f"{value.name}: {value.declared} = {zero_of(type) if 0 in value.shape else text}")
        return value

    def define(self, element: Callable[[list[str]], str], shape: Sequence[Any], type: Type) -> Value:
        """A local, given by an element statement."""
        value, at = Value(type, tuple(map(simplified, shape))), list(indices(len(shape)))
        if 0 in value.shape:
            return self.assign("", shape, type)
        text = element(at)
        value.name = self._declare(value, self.kind)
        self.body.write(value.name, f"{subscripted(value.name, at)} = {text}")
        return value

    def call(self, name: str, x: Value, *arguments: Any, shape: Shape | None = None, **named: Any) -> Value:
        """A call whose result has x's type, and by default its shape. Arguments that are None are left out."""
        parts = [self._argument(argument) for argument in (x, *arguments)]
        parts += [f"{key} = {self._argument(argument)}" for key, argument in named.items() if argument is not None]
        return self.assign(f"{name}({', '.join(parts)})", x.shape if shape is None else shape, x.type)

    def formula(self, template: str, shape: Shape, type: Type, *operands: Value, **named: Any) -> Value:
        spelt = {key: self._argument(argument) for key, argument in named.items()}
        return self.assign(template.format(*map(self.text, operands), T=type, **spelt), shape, type)

    def cast(self, x: Value, type: Type) -> Value:
        return x if x.type is type else self.formula("{0} != 0" if type is Type.BOOL else "{T}({0})", x.shape, type, x)

    def reshape(self, x: Value, shape: Sequence[Any]) -> Value:
        if (sizes := tuple(map(simplified, shape))) == x.shape:
            return x
        return fold(lambda data: data.reshape(sizes), x.type, x) or self.call("reshape", x, sizes, shape=sizes)

    def transpose(self, x: Value, order: Sequence[int]) -> Value:
        shape = tuple(x.shape[axis] for axis in order)
        return fold(lambda data: data.transpose(order), x.type, x) or self.call("transpose", x, order, shape=shape)

    def _argument(self, argument: Any) -> str:
        match argument:
            case Value():
                return self.text(argument)
            case bool():
                return str(argument).lower()
            case str() if not re.fullmatch(r"\w*", argument):
                raise Refused(f"the attribute {argument!r} is no plain word")
            case str():
                return f'"{argument}"'
            case list() | tuple():
                return listed(argument)
        return spell(argument)

    def _fresh(self, kind: str) -> str:
        stem = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", kind).lower()
        self._counts[stem] += 1
        return self.body.fresh(f"{stem}_{self._counts[stem]}")

    def _declare(self, value: Value, kind: str) -> str:
        value.name = self._fresh(kind)
        self.body.write(value.name, f"{value.name}: {value.declared}")
        return value.name


def fold(function: Callable[..., Any], type: Type, *operands: Value) -> Value | None:
    """The result, if the operands' elements are known and decide it."""
    if all(operand.data is not None for operand in operands):
        with contextlib.suppress(Unknown), np.errstate(all="ignore"):
            return known(function(*(operand.data for operand in operands)), type, operands[0].label)
    return None
