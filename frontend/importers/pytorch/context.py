"""What a lowering works with: the Graph so far, and what PyTorch knows of the node at hand."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import optimization_hint

from akg.dsl.graph import movement
from akg.dsl.graph.builder import GraphBuilder, Value
from akg.dsl.graph.sizes import Shape, Size, SymbolicSize, index_of_size
from akg.dsl.graph.terms import term
from akg.dsl.ir.index import Symbol, evaluate
from akg.dsl.ir.types import Type
from akg.importers.pytorch.nodes import place_of, tensors_of
from akg.importers.pytorch.sizes import Unsupported, expression_of, translate_number

TYPES = {
    torch.bool: Type.BOOL,
    torch.uint8: Type.U8,
    torch.int8: Type.I8,
    torch.int16: Type.I16,
    torch.int32: Type.I32,
    torch.int64: Type.I64,
    torch.float16: Type.F16,
    torch.bfloat16: Type.BF16,
    torch.float32: Type.F32,
    torch.float64: Type.F64,
}


def compute_type(type: Type) -> Type:
    """What PyTorch calls the op-math type: that of the intermediates within one operator."""
    return Type.F32 if type.is_half else type


class Context:
    node: Node

    def __init__(self, symbols: Mapping[Any, Node], names: Mapping[Any, str] | None = None) -> None:
        """`symbols` are the SymPy symbols whose values are known at a call, each with a node that gives it.

        `names` are for the Graph's sizes, in place of the symbols' own.
        """
        self.graph = GraphBuilder("graph")
        self.sizes: dict[Any, SymbolicSize] = {}  # for the symbols that were used
        self._symbols, self._names = symbols, names or {}
        self._hints: dict[Symbol, int] = {}

    @contextmanager
    def at(self, node: Node) -> Iterator[None]:
        """Tensors are named for the node. Every name ends in a number, so that none hides an operator."""
        self.node = node
        name = node.name.strip("_").replace("scaled_dot_product_flash_attention_for_cpu", "attention")
        with self.graph.at(place_of(node), name if name.rpartition("_")[2].isdigit() else f"{name}_0"):
            yield

    @property
    def shape(self) -> Shape:
        """That of the node's first result."""
        return self.shape_of(tensors_of(self.node)[0])

    @property
    def type(self) -> Type:
        """That of the node's first result."""
        return TYPES[tensors_of(self.node)[0].dtype]

    @property
    def types(self) -> list[Type]:
        return [TYPES[tensor.dtype] for tensor in tensors_of(self.node)]

    @property
    def results(self) -> list[tuple[Type, Shape]]:
        return [(TYPES[tensor.dtype], self.shape_of(tensor)) for tensor in tensors_of(self.node)]

    def shape_of(self, tensor: torch.Tensor) -> Shape:
        return tuple(map(self.number, tensor.shape))

    def number(self, number: Any) -> Any:
        """One of PyTorch's numbers, symbolic or not, as a Number."""
        if not isinstance(number, int | float | torch.SymInt | torch.SymFloat):
            raise Unsupported("it takes a number that is only known at run time")
        return self.expression(expression_of(number))

    def expression(self, expression: Any) -> Any:
        """A SymPy expression, as a Number."""
        return translate_number(expression, self._size_for)

    def hint(self, size: Size) -> int:
        """Its value in the call that PyTorch traced. Whoever relies on this must `require` what it concludes."""
        return evaluate(index_of_size(size), self._hints)

    def broadcast(self, x: Value, shape: Sequence[Size]) -> Value:
        """PyTorch also stretches a symbolic size, such as `n // 2`, where its guards say that it is 1."""
        for axis, (size, wanted) in enumerate(zip(x.shape, shape[len(shape) - x.rank :], strict=True)):
            if size not in (1, wanted) and self.hint(size) == 1:
                self.graph.require(term(size) == 1, f"the size {size} is broadcast, so it must be 1")
                x = movement.narrow(x, axis, 0, 1)
        return movement.broadcast_to(x, shape)

    def _size_for(self, symbol: Any) -> Size:
        if symbol not in self._symbols:
            raise Unsupported("it has a number that changes from call to call, and is no size of an argument")
        if symbol not in self.sizes:
            self.sizes[symbol] = self.graph.size(self._names.get(symbol, symbol.name))
            [own] = self.sizes[symbol].index.symbols
            self._hints[own] = optimization_hint(self._symbols[symbol].meta["val"])
        return self.sizes[symbol]
