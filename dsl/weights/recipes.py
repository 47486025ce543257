"""How each prepared weight is made from the arrays that the user gave. Recipes are plain data, for the cache."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from akg.dsl.ir.dtypes import DTYPES
from akg.dsl.ir.expression import Tensor
from akg.dsl.ir.index import Index, ceiling, index
from akg.dsl.ir.program import Assign, Interface, Program, assignments
from akg.dsl.ir.statements import rename
from akg.dsl.ir.types import Type
from akg.dsl.reference.statements import Memory
from akg.dsl.reference.storage import dump_program, parse_program
from akg.dsl.weights.evaluation import evaluate_statements

ALIGNMENT = 64  # bytes, so that no vector of a panel straddles two cache lines


@dataclass(frozen=True)
class Layout:
    """A tensor's dimensions in another order, with the last of them perhaps split into panels.

    Panels are `panel_width` wide, and the last is padded with zeros. The dimension that counts them goes at
    `panel_position`, so a `[K, N]` matrix becomes `[ceil(N / width), K, width]`.
    """

    order: tuple[int, ...]
    panel_width: int = 0
    panel_position: int = 0

    @property
    def is_plain(self) -> bool:
        return self == Layout(tuple(sorted(self.order)))

    def shape(self, shape: Sequence[Index]) -> tuple[Index, ...]:
        sizes = [shape[dimension] for dimension in self.order]
        if self.panel_width:
            sizes.insert(self.panel_position, ceiling(sizes[-1], self.panel_width))
            sizes[-1] = index(self.panel_width)
        return tuple(sizes)

    def subscripts(self, subscripts: Sequence[Index]) -> tuple[Index, ...]:
        at = [subscripts[dimension] for dimension in self.order]
        if self.panel_width:
            at.insert(self.panel_position, at[-1] // self.panel_width)
            at[-1] %= self.panel_width
        return tuple(at)

    def copy_of(self, array: NDArray[Any]) -> NDArray[Any]:
        source, width = array.transpose(self.order), self.panel_width
        shape = [size.constant for size in self.shape([index(size) for size in array.shape])]
        result = _aligned_array(shape, array.dtype.newbyteorder("="))
        if not width:
            result[...] = source
            return result
        panels = np.moveaxis(result, self.panel_position, -2)
        whole, rest = divmod(source.shape[-1], width)
        panels[..., :whole, :] = source[..., : whole * width].reshape(*source.shape[:-1], whole, width)
        if rest:
            panels[..., whole, :rest], panels[..., whole, rest:] = source[..., whole * width :], 0
        return result


@dataclass(frozen=True)
class Recipe:
    """Computes a tensor from `sources`, the names of bound parameters, and stores it in a layout.

    `statements` are in the reference's stored form, and call the sources by their positions, so equal layers have
    equal text. Without any, the tensor is the one source itself.
    """

    sources: tuple[str, ...]
    source_types: tuple[Type, ...]
    statements: str
    layout: Layout

    @classmethod
    def of(cls, sources: Sequence[Tensor], statements: Sequence[Assign], layout: Layout) -> Recipe:
        tensors = [*sources, *(statement.target.tensor for statement in statements)]
        numbered = {tensor: Tensor(f"#{n}", tensor.type, tensor.shape) for n, tensor in enumerate(tensors)}
        body = tuple(rename(statement, numbered) for statement in statements)
        text = dump_program(Program(Interface("", ()), body)) if body else ""
        return cls(tuple(each.name for each in sources), tuple(each.type for each in sources), text, layout)

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Recipe:
        layout = Layout(**stored["layout"] | {"order": tuple(stored["layout"]["order"])})
        return cls(tuple(stored["sources"]), tuple(map(Type, stored["source_types"])), stored["statements"], layout)

    @property
    def only_copies(self) -> bool:
        return not self.statements and self.layout.is_plain

    def make(self, arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
        """A new array, from one for each source."""
        if not self.statements:
            return self.layout.copy_of(arrays[0])
        return self._fold(arrays) if self.layout.is_plain else self.layout.copy_of(self._fold(arrays))

    def _fold(self, arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
        statements = list(assignments(parse_program(self.statements, Interface("", ())).body))
        tensor = statements[-1].target.tensor
        memory = {
            Tensor(f"#{n}", type, tuple(map(index, array.shape))): np.asarray(array, order="C")
            for n, (type, array) in enumerate(zip(self.source_types, arrays, strict=True))
        }
        memory[tensor] = _aligned_array([size.constant for size in tensor.shape], DTYPES[tensor.type])
        evaluate_statements(statements, Memory(memory, {}))
        return memory[tensor]


def _aligned_array(shape: Sequence[int], dtype: np.dtype[Any]) -> NDArray[Any]:
    memory = np.empty(math.prod(shape) * dtype.itemsize + ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % ALIGNMENT)
