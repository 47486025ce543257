"""The shapes for which a model is translated to serve a call."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from akg.compiler.shapes import Pattern, Shape
from akg.dsl.errors import CallError
from akg.dsl.ir.dtypes import TYPES
from akg.dsl.sema.diagnostics import listed
from akg.importers.onnx.reading import Network
from akg.importers.onnx.translation import Dimension

_LARGEST_DYNAMIC = 2**31 - 1  # among sizes from data, such a number stands for "to the end", as -1 does for "the rest"


def check_shapes(network: Network, shapes: Sequence[Shape]) -> None:
    """Only ranks and numbers bind a call: files use one name for sizes that differ, and runtimes allow that."""
    for each, shape in zip(network.inputs, shapes, strict=True):
        pairs = zip(each.shape, shape, strict=False)
        if len(shape) != len(each.shape) or any(isinstance(wanted, int) and wanted != size for wanted, size in pairs):
            raise CallError(
                f"{network.file}: {each.name} must have the shape {listed(each.shape)}, not {listed(shape)}"
            )


def check_types(network: Network, arguments: Sequence[Any]) -> None:
    for each, argument in zip(network.inputs, arguments, strict=True):
        if isinstance(argument, np.ndarray) and (type := TYPES.get(argument.dtype, argument.dtype)) is not each.type:
            raise CallError(f"{network.file}: {each.name} must be {each.type}, not {type}") from None


def symbolic_patterns(
    network: Network, shapes: Sequence[Shape], fixed: Collection[Dimension]
) -> list[tuple[Pattern, ...]]:
    """What to try before the call's own shapes. The `fixed` dimensions are numbers throughout.

    The first has the file's names. The second makes numbers of 0 and 1, which change what a broadcast or a Reshape
    means. In both, dimensions that have one name but differ in this call get names of their own.
    """
    candidates = dict.fromkeys(_patterns(network, shapes, fixed, numbers) for numbers in ((), (0, 1)))
    return [patterns for patterns in candidates if patterns != tuple(shapes)]


def _patterns(
    network: Network, shapes: Sequence[Shape], fixed: Collection[Dimension], numbers: Collection[int]
) -> tuple[Pattern, ...]:
    sizes_by_name: dict[str, list[int]] = {}
    singles = _batches_of_one(network, shapes)
    patterns = []
    for number, (each, shape) in enumerate(zip(network.inputs, shapes, strict=True)):
        pattern: list[int | str] = list(shape)
        for axis, (name, size) in enumerate(zip(each.shape, shape, strict=True)):
            if (
                isinstance(name, str)
                and 0 <= size < _LARGEST_DYNAMIC
                and size not in numbers
                and (name, size) not in singles
                and (number, axis) not in fixed
            ):
                sizes = sizes_by_name.setdefault(name, [])
                sizes += [] if size in sizes else [size]
                pattern[axis] = name + "'" * sizes.index(size)
        patterns.append(tuple(pattern))
    return tuple(patterns)


def _batches_of_one(network: Network, shapes: Sequence[Shape]) -> set[tuple[int | str, int]]:
    """Those of the part after a split, as names with their size. A speech model's decoder is quicker if it knows."""
    tensors = [pair for pair in zip(network.inputs, shapes, strict=True) if pair[0].array_of_sizes is None]
    return {(each.shape[0], 1) for each, shape in tensors if network.numbers and len(shape) > 2 and shape[0] == 1}
