"""PyTorch's sizes, constant or symbolic, and how .akg writes them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import sympy
import torch
from torch.fx.experimental.symbolic_shapes import optimization_hint
from torch.utils._sympy import functions

Size: TypeAlias = Any  # an int or a SymPy expression: arithmetic on a SymInt could add guards to the user's graph
Shape = tuple[Size, ...]

_SIGNS = {sympy.Add: "+", sympy.Mul: "*", functions.FloorDiv: "//", functions.Mod: "%", functions.PythonMod: "%"}
_SIGNS |= {functions.IntTrueDiv: "/", functions.FloatTrueDiv: "/"}
_CALLS = {sympy.Max: "max", functions.Max: "max", sympy.Min: "min", functions.Min: "min"}


class Unsupported(Exception):
    """Says why a node has to run in PyTorch."""


def size_of(size: Any) -> Size:
    if not isinstance(size, torch.SymInt | torch.SymFloat):
        return size
    return int(expression) if (expression := size.node.expr).is_Integer else expression


def shape_of(tensor: torch.Tensor) -> Shape:
    return tuple(map(size_of, tensor.shape))


def order_of(tensor: torch.Tensor) -> tuple[int, ...]:
    """The axes from outermost to innermost in memory. Those whose strides say nothing keep their places."""
    strides = [optimization_hint(stride) for stride in tensor.stride()]
    moving = [axis for axis, size in enumerate(shape_of(tensor)) if size != 1 and strides[axis]]
    ranked = iter(sorted(moving, key=lambda axis: -strides[axis]))
    return tuple(next(ranked) if axis in moving else axis for axis in range(len(strides)))


def inverse(permutation: Sequence[int]) -> list[int]:
    return [permutation.index(axis) for axis in range(len(permutation))]


def spell(size: Size, nested: bool = False) -> str:
    if isinstance(size, int | sympy.Integer | sympy.Symbol):
        return str(size)
    if isinstance(size, sympy.Float):
        return repr(float(size))
    if isinstance(size, functions.ToFloat):
        return f"({spell(size.args[0], nested=True)} * 1.0)"
    if isinstance(size, sympy.Pow) and size.exp.is_Integer and size.exp > 0:
        text = " * ".join([spell(size.base, nested=True)] * int(size.exp))
    elif call := next((call for kind, call in _CALLS.items() if isinstance(size, kind)), None):
        return f"{call}({listed(size.args)})"
    elif sign := next((sign for kind, sign in _SIGNS.items() if isinstance(size, kind)), None):
        text = f" {sign} ".join(spell(part, nested=True) for part in size.args)
    else:
        raise Unsupported(f"the size {size} is not plain arithmetic")
    return f"({text})" if nested else text


def listed(sizes: Iterable[Size]) -> str:
    return ", ".join(map(spell, sizes))


def shifted(index: str, offset: Size = 0, step: Size = 1) -> str:
    """The subscript `index * step + offset`."""
    if index == "0":
        return spell(offset)
    if step != 1:
        index = f"{grouped(index)} * {spell(step, nested=True)}"
    if isinstance(offset, int) and offset <= 0:
        return f"{index} - {-offset}" if offset else index
    return f"{index} + {spell(offset, nested=True)}"


def grouped(index: str) -> str:
    return index if index.isalnum() else f"({index})"
