"""Resize, one axis at a time, by tables of positions and weights that are made at import."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from akg.dsl.ir.types import Type
from akg.onnx_import.sizes import Refused, concrete
from akg.onnx_import.values import FLOATS, Value, elements, known
from akg.onnx_import.writer import Converter, Writer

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
    writer: Writer,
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
    if writer.opset < 11 or coordinate_transformation_mode not in _POSITIONS:
        raise Refused(f"it needs opset 11 and a coordinate mode among {', '.join(_POSITIONS)}")
    if antialias or keep_aspect_ratio_policy != "stretch" or (mode != "nearest" and x.type not in FLOATS):
        raise Refused("antialiasing, keeping the aspect ratio and interpolating integers are not supported")
    for axis, amount in zip(map(x.axis, axes or range(x.rank)), elements(sizes) or elements(scales), strict=True):
        if amount == (x.shape[axis] if elements(sizes) else 1):
            continue
        old = concrete(x.shape[axis])
        new = concrete(amount) if elements(sizes) else float(np.float32(amount) * np.float32(old))
        positions = _POSITIONS[coordinate_transformation_mode](np.arange(int(new)), old, new)
        if mode == "nearest":
            index = known(_ROUNDINGS[nearest_mode](positions).clip(0, old - 1), Type.I32, "positions")
            x = writer.call("index_select", x, axis, index, shape=x.resized(axis, int(new)))
        else:
            x = _blend(writer, x, axis, *_taps(positions, old, mode, cubic_coeff_a, exclude_outside))
    return x


def _taps(positions: Any, size: int, mode: str, a: float, exclude_outside: int) -> tuple[Any, Any]:
    index = np.floor(positions)[:, None] + {"linear": [0, 1], "cubic": [-1, 0, 1, 2]}[mode]
    d = abs(index - positions[:, None])
    cubic = np.where(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, a * (((d - 5) * d + 8) * d - 4))
    weights = 1 - d if mode == "linear" else cubic
    if exclude_outside:
        weights = weights * ((index >= 0) & (index < size))
        weights /= weights.sum(1, keepdims=True)
    return index.clip(0, size - 1), weights


def _blend(writer: Writer, x: Value, axis: int, positions: Any, weights: Any) -> Value:
    index, taps = known(positions, Type.I32, "positions"), known(weights, x.type, "taps")

    def element(at: list[str]) -> str:
        sample = writer.at(x, [*at[:axis], writer.at(index, [at[axis], "k"]), *at[axis + 1 :]])
        return f"sum({sample} * {writer.at(taps, [at[axis], 'k'])} for k)"

    return writer.define(element, x.resized(axis, len(positions)), x.type)


CONVERTERS: dict[str, Converter] = {"Resize": _resize}
