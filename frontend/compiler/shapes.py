"""Between the shapes of a call and the dynamic sizes of an Interface."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from akg.dsl.errors import CallError
from akg.dsl.ir.expression import Tensor
from akg.dsl.ir.index import Index, Symbol, evaluate
from akg.dsl.ir.program import Interface
from akg.dsl.ir.ranges import is_pure
from akg.dsl.reference import evaluate_on_sizes

Shape = tuple[int, ...]
Pattern = tuple[int | str, ...]  # a shape in which a name stands for a dynamic size


def inputs_of(interface: Interface) -> list[Tensor]:
    return [parameter.tensor for parameter in interface.parameters if parameter.role != "out"]


def solve_sizes(interface: Interface, shapes: Sequence[Shape]) -> dict[Symbol, int]:
    """The values of the sizes for which the inputs have these shapes."""
    inputs = list(zip(inputs_of(interface), shapes, strict=True))
    equations = [pair for tensor, shape in inputs for pair in zip(tensor.shape, shape, strict=False)]
    sizes: dict[Symbol, int] = {}
    for size, actual in sorted(equations, key=lambda pair: pair[0].atom is None) * len(interface.sizes):
        if len(unknown := size.symbols - sizes.keys()) == 1:
            [symbol] = unknown
            at_zero, at_one = (_value(size, sizes | {symbol: n}) for n in (0, 1))
            if at_one != at_zero:
                sizes[symbol] = max(0, (actual - at_zero) // (at_one - at_zero))
    for tensor, shape in inputs:
        known = dict.fromkeys(interface.sizes, 0) | sizes
        if shape_of(tensor, known) != shape:
            involved = {s: n for s, n in sizes.items() if any(s in size.symbols for size in tensor.shape)}
            raise CallError(
                f"{interface.name}: {tensor.name} must have the shape {list(tensor.shape)}, not {list(shape)}"
                + _where(involved)
            )
    if missing := [symbol.name for symbol in interface.sizes if symbol not in sizes]:
        raise CallError(f"{interface.name}: the size {missing[0]} does not follow from the arguments' shapes")
    return sizes


def check_sizes(interface: Interface, sizes: Mapping[Symbol, int]) -> None:
    for requirement in interface.requirements:
        if not evaluate_on_sizes(requirement.condition, sizes):
            raise CallError(f"{interface.name}: {requirement.message}{_where(sizes)}")
    for parameter in interface.parameters:
        if min(shape := shape_of(parameter.tensor, sizes), default=0) < 0:
            name = parameter.tensor.name
            raise CallError(f"{interface.name}: {name} would have the negative shape {list(shape)}{_where(sizes)}")
        if math.prod(filter(None, shape)) * parameter.tensor.type.bytes >> 62:
            name = parameter.tensor.name
            raise CallError(f"{interface.name}: {name} would be {list(shape)}, which is too large for any memory")


def shape_of(tensor: Tensor, sizes: Mapping[Symbol, int]) -> Shape:
    return tuple(_value(size, sizes) for size in tensor.shape)


def _value(size: Index, sizes: Mapping[Symbol, int]) -> int:
    """Exact, so that a size that overflows is refused rather than wrapped around."""
    return evaluate(size, sizes) if is_pure(size) else evaluate_on_sizes(size, sizes)


def _where(sizes: Mapping[Symbol, int]) -> str:
    return f" (where {', '.join(sorted(f'{symbol.name} = {size}' for symbol, size in sizes.items()))})" if sizes else ""
