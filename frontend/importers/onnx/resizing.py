"""Resize, one axis at a time, by tables of positions and weights that are made at import."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from akg.dsl.graph.builder import SourceError, Value
from akg.dsl.graph.movement import convert, replaced
from akg.dsl.graph.terms import Term
from akg.dsl.ir.types import Type
from akg.dsl.sema.values import compute_type
from akg.importers.onnx.builder import Converter, OnnxBuilder, axes_in, concrete
from akg.importers.onnx.tensors import Unsupported

# Where element j lies in the input, given the input's size and the result's before it is rounded down.
_POSITIONS: dict[str, Callable[[Any, int, float], Any]] = {
    "align_corners": lambda j, old, new: j * (old - 1) / max(len(j) - 1, 1),
    "asymmetric": lambda j, old, new: j * old / new,
    "half_pixel": lambda j, old, new: (j + 0.5) * old / new - 0.5,
    "half_pixel_symmetric": lambda j, old, new: (j + 0.5 + (new - len(j)) / 2) * old / new - 0.5,
    "pytorch_half_pixel": lambda j, old, new: (j + 0.5) * old / new - 0.5 if len(j) > 1 else j * 0.0,
}
_ROUNDINGS: dict[str, Callable[[Any], Any]] = {
    "ceil": np.ceil,
    "floor": np.floor,
    "round_prefer_ceil": lambda position: np.floor(position + 0.5),
    "round_prefer_floor": lambda position: np.ceil(position - 0.5),
}


def _resize(
    graph: OnnxBuilder,
    x: Value,
    roi: Value | None = None,
    scales: Value | None = None,
    sizes: Value | None = None,
    *,
    mode: str,
    coordinate_transformation_mode: str = "",
    nearest_mode: str = "",
    cubic_coeff_a: float = 0,
    exclude_outside: int = 0,
    extrapolation_value: float = 0,
    antialias: int = 0,
    axes: list[int] | None = None,
    keep_aspect_ratio_policy: str = "stretch",
) -> Value:
    if graph.opset < 11 or coordinate_transformation_mode not in _POSITIONS:
        raise Unsupported(f"it needs opset 11 and a coordinate mode among {', '.join(_POSITIONS)}")
    if antialias or keep_aspect_ratio_policy != "stretch" or (mode != "nearest" and not x.type.is_float):
        raise Unsupported("antialiasing, keeping the aspect ratio and interpolating integers are not supported")
    type, axes, wanted = x.type, axes_in(x.rank, axes or range(x.rank)), graph.elements(sizes)
    if len(amounts := wanted or graph.elements(scales)) != len(axes):
        raise SourceError(f"it needs a size or a scale for each of {len(axes)} axes")
    for axis, amount in zip(axes, amounts, strict=True):
        if amount == (x.shape[axis] if wanted else 1):
            continue
        old = concrete(x.shape[axis])
        new = concrete(amount) if wanted else float(np.float32(amount) * np.float32(old))
        if new < 0 or (new and not old):
            raise SourceError(f"an axis of {old} cannot be resized to {int(new)}")
        positions = _POSITIONS[coordinate_transformation_mode](np.arange(int(new)), old, new)
        if mode == "nearest":
            index = graph.known(_ROUNDINGS[nearest_mode](positions).clip(0, old - 1), Type.I32, "positions")
            x = graph.call("index_select", x, axis, index, shape=replaced(x.shape, axis, int(new)))
        else:
            x = _blend(graph, x, axis, *_taps(positions, old, mode, cubic_coeff_a, exclude_outside))
    return convert(x, type)


def _taps(positions: Any, size: int, mode: str, a: float, exclude_outside: int) -> tuple[Any, Any]:
    index = np.floor(positions)[:, None] + {"linear": [0, 1], "cubic": [-1, 0, 1, 2]}[mode]
    d = abs(index - positions[:, None])
    cubic = np.where(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, a * (((d - 5) * d + 8) * d - 4))
    weights = 1 - d if mode == "linear" else cubic
    if exclude_outside:
        weights = weights * ((index >= 0) & (index < size))
        weights /= weights.sum(1, keepdims=True)
    return index.clip(0, size - 1), weights


def _blend(graph: OnnxBuilder, x: Value, axis: int, positions: Any, weights: Any) -> Value:
    index, taps = graph.known(positions, Type.I32, "positions"), graph.known(weights, compute_type(x.type), "taps")

    def element(*at: Term) -> Term:
        j = at[axis]
        return graph.reduce("sum", taps.shape[1:], lambda k: x[replaced(at, axis, index[j, k])] * taps[j, k])

    return graph.define(replaced(x.shape, axis, len(positions)), element, taps.type)


CONVERTERS: dict[str, Converter] = {"Resize": _resize}
