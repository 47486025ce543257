"""Writes the text of one operator. Views cost no statement: they only change how a value is read."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import Node

from akg.pytorch.sizes import Shape, Size, Unsupported, listed, order_of, shape_of, spell

TYPES = {
    torch.bool: "bool",
    torch.uint8: "u8",
    torch.int8: "i8",
    torch.int16: "i16",
    torch.int32: "i32",
    torch.int64: "i64",
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float32: "f32",
    torch.float64: "f64",
}
_WORD = re.compile(r"[A-Za-z_]\w*")

Order = tuple[int, ...]  # axes, from outermost to innermost in memory
Element = Callable[..., str]  # from a subscript for each axis to an expression


@dataclass(frozen=True)
class Value:
    """A tensor with its axes as PyTorch numbers them, however it is stored."""

    shape: Shape
    dtype: torch.dtype
    at: Element
    order: Order
    name: str | None = None  # the tensor that holds exactly these elements, with its axes in `order`
    flat: str | None = None  # a tensor of any shape that holds them in row-major order
    weight: Node | None = None  # what computes it, if that depends on weights alone

    @property
    def rank(self) -> int:
        return len(self.shape)


@dataclass(frozen=True)
class Parameter:
    """An argument or result of the operator: a node's tensor, with its axes permuted."""

    name: str
    node: Node
    order: Order
    is_weight: bool = False

    def __str__(self) -> str:
        example = self.node.meta["val"]
        return declaration(self.name, example.dtype, shape_of(example), self.order)


def declaration(name: str, dtype: torch.dtype, shape: Shape, order: Order) -> str:
    return f"{name}: {TYPES[dtype]}[{listed(shape[axis] for axis in order)}]"


def stored(name: str, shape: Shape, dtype: torch.dtype, order: Order, weight: Node | None = None) -> Value:
    def at(*subscripts: str) -> str:
        return f"{name}[{', '.join(subscripts[axis] for axis in order)}]" if order else name

    moving = [axis for axis in order if shape[axis] != 1]
    return Value(shape, dtype, at, order, name, name if moving == sorted(moving) else None, weight)


def indices(shape: Shape, letter: str = "i") -> list[str]:
    return ["0" if size == 1 else f"{letter}{axis}" for axis, size in enumerate(shape)]


def ranges(names: Iterable[str], sizes: Iterable[Size]) -> str:
    return ", ".join(f"{n} in range({spell(size)})" for n, size in zip(names, sizes, strict=True) if n != "0")


class Writer:
    """The statements so far, and the node that is being written, which gives the defaults for what is defined."""

    node: Node

    def __init__(self, columns: int) -> None:
        self.columns = columns  # of the target's matrix unit; 0 if it does not want weights in panels
        self.inputs: list[Parameter] = []
        self._statements: list[tuple[tuple[str, ...], str]] = []  # each with the names that it defines
        self._requirements: dict[str, None] = {}
        self._names: dict[str, int] = {}

    @property
    def example(self) -> Any:
        return self.node.meta["val"]

    def fresh(self, role: str = "") -> str:
        """Every name ends in a number, so that none hides an operator."""
        stem = re.sub(r"^_+|(_\d+)+$", "", self.node.name) + (f"_{role}" if role else "")
        stem = stem.replace("scaled_dot_product_flash_attention_for_cpu", "attention")
        self._names[stem] = self._names.get(stem, 0) + 1
        return f"{stem}_{self._names[stem]}"

    def input(self, node: Node, is_weight: bool = False) -> Value:
        example = node.meta["val"]
        self.inputs.append(parameter := Parameter(f"{node.name.strip('_')}_in", node, order_of(example), is_weight))
        return stored(parameter.name, shape_of(example), example.dtype, parameter.order, node if is_weight else None)

    def add(self, text: str, *names: str) -> None:
        self._statements.append((names, text))

    def require(self, left: Size, sign: str, right: Size) -> None:
        """Tells the proofs something about symbolic sizes that PyTorch's guards have established."""
        if left != right and not (isinstance(left, int) and isinstance(right, int)):
            self._requirements[f"require {spell(left)} {sign} {spell(right)}"] = None

    def define(
        self,
        element: Element,
        order: Order | None = None,
        role: str = "",
        shape: Shape | None = None,
        dtype: Any = None,
    ) -> Value:
        """A local, given by an element statement."""
        shape = shape_of(self.example) if shape is None else shape
        order = tuple(range(len(shape))) if order is None else order
        name, dtype, at = self.fresh(role), dtype or self.example.dtype, indices(shape)
        value = stored(name, shape, dtype, order)
        self.add(f"{declaration(name, dtype, shape, order)}\n{value.at(*at)} = {element(*at)}", name)
        return value

    def assign(self, text: str, order: Order | None = None, shape: Shape | None = None, dtype: Any = None) -> Value:
        """A local, given by a whole-tensor expression whose axes are in this order."""
        shape = shape_of(self.example) if shape is None else shape
        order = tuple(range(len(shape))) if order is None else order
        name, dtype = self.fresh(), dtype or self.example.dtype
        self.add(f"{declaration(name, dtype, shape, order)} = {text}", name)
        return stored(name, shape, dtype, order)

    def whole(self, value: Value, order: Order | None = None) -> str:
        """A whole-tensor expression for the value, with its axes in this order."""
        order = tuple(range(value.rank)) if order is None else order
        if value.name is None:
            return str(self.define(value.at, order, "operand", value.shape, value.dtype).name)
        return value.name if order == value.order else f"transpose({value.name}, {list(map(value.order.index, order))})"

    def broadcast(self, value: Any, subscripts: Sequence[str], shape: Shape, dtype: Any = None) -> str:
        """An element of a tensor that is broadcast to this shape, or a number; as this type, if one is given."""
        if not isinstance(value, Value):
            return literal(value, dtype)
        extra = len(shape) - value.rank
        for own, size in zip(value.shape, shape[extra:], strict=True):
            if own != 1:
                self.require(own, "==", size)
        text = value.at(*("0" if own == 1 else at for own, at in zip(value.shape, subscripts[extra:], strict=True)))
        return text if dtype in (None, value.dtype) else f"{TYPES[dtype]}({text})"

    def finish(self, results: Mapping[Node, Value], symbols: Iterable[str]) -> Text:
        """Leaves out what the results do not need. A symbol that no input shows gets an input just to carry it."""
        outputs = []
        for node, value in results.items():
            self.node = node
            outputs.append(output := Parameter(f"{node.name.strip('_')}_out", node, order_of(self.example)))
            self.add(f"{output.name} = {self.whole(value, output.order)}", output.name)
        body, live = [], words(*map(str, outputs), *self._requirements)
        for names, text in reversed(self._statements):
            if live.intersection(names):
                body.append(text)
                live |= words(text)
        inputs = [parameter for parameter in self.inputs if parameter.name in live]
        live |= words(*map(str, inputs))
        shown = {str(size) for parameter in inputs for size in shape_of(parameter.node.meta["val"])}
        carried = [symbol for symbol in symbols if symbol in live - shown]
        varying, constants = ([each for each in inputs if each.is_weight == kind] for kind in (False, True))
        arguments = [*varying, *(f"size_{symbol}: bool[{symbol}]" for symbol in carried), *constants]
        lines = "\n".join([*self._requirements, *reversed(body)]).splitlines()
        source = f"op graph(\n{_block(arguments, ',')}) -> (\n{_block(outputs, ',')}) {{\n{_block(lines)}}}\n"
        return Text(source, varying, carried, constants, outputs)


@dataclass(frozen=True)
class Text:
    """The operator `graph`, which takes `inputs`, an array as long as each `carried` symbol, and `constants`."""

    source: str
    inputs: list[Parameter]
    carried: list[str]
    constants: list[Parameter]
    outputs: list[Parameter]


def words(*texts: str) -> set[str]:
    return {word for text in texts for word in _WORD.findall(text)}


def _block(lines: Iterable[object], end: str = "") -> str:
    return "".join(f"  {line}{end}\n" for line in lines)


def literal(number: Any, dtype: Any = None) -> str:
    """A number or size, converted as PyTorch would convert it to this type."""
    if not isinstance(number, int | float):
        return spell(number, nested=True)
    if dtype == torch.bool:
        return "true" if number else "false"
    if dtype is None or dtype.is_floating_point:
        number = float(number)
    elif math.isfinite(number) and torch.iinfo(dtype).min <= number <= torch.iinfo(dtype).max:
        number = int(number)
    else:
        raise Unsupported(f"{number} does not fit in {TYPES[dtype]}")
    return f"({number!r})" if repr(number).startswith("-") else repr(number)
