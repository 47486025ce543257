"""A small typed writer of MLIR text."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from akg.dsl.ir.types import Scalar

Shape = tuple[int | None, ...]


@dataclass(frozen=True)
class MlirValue:
    """A scalar, or with a shape a tensor, or with a layout as well a memref."""

    name: str
    element: str
    shape: Shape | None = None
    layout: str | None = None

    @property
    def type(self) -> str:
        if self.shape is None:
            return self.element
        body = "".join(f"{'?' if size is None else size}x" for size in self.shape) + self.element
        return f"tensor<{body}>" if self.layout is None else f"memref<{body}{self.layout}>"

    @property
    def typed(self) -> str:
        return f"{self.name} : {self.type}"

    def __str__(self) -> str:
        return self.name


Extent = int | MlirValue  # an offset, size or stride: static, or a value of type `index`


def listed(items: Sequence[object]) -> str:
    return ", ".join(map(str, items))


def static(extents: Sequence[Extent]) -> Shape:
    return tuple(extent if isinstance(extent, int) else None for extent in extents)


def strided(strides: Shape, offset: int | None) -> str:
    steps = ["?" if stride is None else stride for stride in strides]
    return f", strided<[{listed(steps)}], offset: {'?' if offset is None else offset}>"


def box(offsets: Sequence[Extent], sizes: Sequence[Extent]) -> str:
    return f"[{listed(offsets)}] [{listed(sizes)}] [{listed([1] * len(sizes))}]"


class MlirWriter:
    """The body of one function."""

    def __init__(self) -> None:
        self.constants: dict[str, MlirValue] = {}
        self.lines: list[str] = []
        self.depth = 1
        self.count = 0

    @property
    def text(self) -> str:
        return "\n".join(
            [*(f"  {value} = arith.constant {text}" for text, value in self.constants.items()), *self.lines]
        )

    def fresh(self, element: str, shape: Shape | None = None, layout: str | None = None) -> MlirValue:
        self.count += 1
        return MlirValue(f"%v{self.count}", element, shape, layout)

    def run(self, text: str) -> None:
        self.lines.append("  " * self.depth + text)

    def emit(self, text: str, element: str, shape: Shape | None = None, layout: str | None = None) -> MlirValue:
        """An operation with one result, whose type ends the line."""
        result = self.fresh(element, shape, layout)
        self.run(f"{result} = {text} {result.type}")
        return result

    @contextmanager
    def block(self, header: str, attributes: str = "") -> Iterator[None]:
        self.run(header + " {")
        self.depth += 1
        yield
        self.depth -= 1
        self.run("}" + attributes)

    def constant(self, number: Scalar, element: str) -> MlirValue:
        """A half-width constant can only be zero."""
        literal = f"0x{struct.pack('>f', number).hex().upper()}" if element == "f32" else str(int(number))
        text = f"{literal}{'.0' * element.endswith('f16')} : {element}"
        if text not in self.constants:
            self.constants[text] = self.fresh(element)
        return self.constants[text]

    def index(self, extent: Extent) -> MlirValue:
        return self.constant(extent, "index") if isinstance(extent, int) else extent

    def convert(self, operation: str, value: MlirValue, element: str) -> MlirValue:
        return self.emit(f"arith.{operation} {value.typed} to", element, value.shape)

    def loop(
        self,
        bounds: tuple[Extent, Extent, Extent],
        carried: Sequence[MlirValue],
        body: Callable[[MlirValue, list[MlirValue]], Sequence[MlirValue]],
    ) -> list[MlirValue]:
        """Runs over `range(*bounds)`. The body gets the position as an `i64`, and returns what is carried on."""
        start, stop, step = map(self.index, bounds)
        position = self.fresh("index")
        inner, results = ([replace(value, name=self.fresh("").name) for value in carried] for _ in range(2))
        types = listed([value.type for value in carried])
        header = f"scf.for {position} = {start} to {stop} step {step}"
        if carried:
            pairs = [f"{name} = {value}" for name, value in zip(inner, carried, strict=True)]
            header = f"{listed(results)} = {header} iter_args({listed(pairs)}) -> ({types})"
        with self.block(header):
            if onward := body(self.convert("index_cast", position, "i64"), inner):
                self.run(f"scf.yield {listed(onward)} : {types}")
        return results

    def empty(self, element: str, shape: Shape) -> MlirValue:
        return self.emit("tensor.empty() :", element, shape)

    def fill(self, scalar: MlirValue, shape: Shape) -> MlirValue:
        into = self.empty(scalar.element, shape)
        return self.emit(f"linalg.fill ins({scalar.typed}) outs({into.typed}) ->", scalar.element, shape)

    def structured(self, operation: str, source: MlirValue, into: MlirValue, detail: str) -> MlirValue:
        result = self.fresh(into.element, into.shape)
        self.run(f"{result} = linalg.{operation} ins({source.typed}) outs({into.typed}) {detail}")
        return result

    def scalar(self, value: MlirValue) -> MlirValue:
        """The one element of a tensor."""
        if value.shape is None:
            return value
        result = self.fresh(value.element)
        self.run(f"{result} = tensor.extract {value}[{listed([self.index(0)] * len(value.shape))}] : {value.type}")
        return result

    def corner(self, tensor: MlirValue, sizes: Sequence[Extent]) -> MlirValue:
        """The part of a tensor that starts at its first element."""
        if static(sizes) == tensor.shape:
            return tensor
        part = box([0] * len(sizes), sizes)
        return self.emit(f"tensor.extract_slice {tensor}{part} : {tensor.type} to", tensor.element, static(sizes))

    def count_up(self, size: int) -> MlirValue:
        """0, 1, 2, ... as `i32`, in the form that the vendor's compiler knows as `arange`."""
        into, result, position, number = self.empty("i32", (size,)), *(self.fresh("i32", (size,)) for _ in range(3))
        traits = '{indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}'
        with self.block(f"{result} = linalg.generic {traits} outs({into.typed})", f" -> {result.type}"):
            self.run(f"^bb0({self.fresh('i32')}: i32):")
            self.run(f"{position} = linalg.index 0 : index")
            self.run(f"{number} = arith.index_cast {position} : index to i32")
            self.run(f"linalg.yield {number} : i32")
        return result
