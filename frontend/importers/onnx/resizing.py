"""Resize and Upsample, one axis at a time, by tables of positions and weights. Static tables are made at import."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from akg.dsl.graph.builder import SourceError, Value
from akg.dsl.graph.movement import convert, replaced
from akg.dsl.graph.sizes import Size, SymbolicSize, greatest
from akg.dsl.graph.terms import Term, TermLike, all_of, any_of, function, in_range, term, where
from akg.dsl.ir.types import Type
from akg.dsl.sema.values import compute_type
from akg.importers.onnx.builder import Converter, OnnxBuilder, axes_in, concrete
from akg.importers.onnx.tensors import Unsupported


def _real(number: TermLike) -> Term:
    return term(number).to(Type.F64)


@dataclass(frozen=True)
class _Stretch:
    """What happens to one axis."""

    old: Size
    new: Size
    exact: Term  # the new size before it is rounded
    crop: Sequence[float] = (0, 1)

    def scaled(self, position: Term) -> Term:
        return position * _real(self.old) / self.exact

    def cropped(self, j: Term) -> Term:
        (start, end), last = self.crop, _real(self.old - 1)
        steps = _real(greatest(self.new - 1, 1))
        return where(self.new > 1, j * (end - start) * last / steps, (end - start) * last / 2) + start * last


# Where element j lies in the input.
_POSITIONS: dict[str, Callable[[Term, _Stretch], Term]] = {
    "align_corners": lambda j, axis: j * _real(axis.old - 1) / _real(greatest(axis.new - 1, 1)),
    "asymmetric": lambda j, axis: axis.scaled(j),
    "half_pixel": lambda j, axis: axis.scaled(j + 0.5) - 0.5,
    "half_pixel_symmetric": lambda j, axis: axis.scaled(j + 0.5 + (axis.exact - _real(axis.new)) / 2) - 0.5,
    "pytorch_half_pixel": lambda j, axis: where(axis.new > 1, axis.scaled(j + 0.5) - 0.5, 0),
    "tf_crop_and_resize": lambda j, axis: axis.cropped(j),
    "tf_half_pixel_for_nn": lambda j, axis: axis.scaled(j + 0.5),
}
_ROUNDINGS: dict[str, Callable[[Term], Term]] = {
    "ceil": lambda position: function("ceil", position),
    "floor": lambda position: function("floor", position),
    "round_prefer_ceil": lambda position: function("floor", position + 0.5),
    "round_prefer_floor": lambda position: function("ceil", position - 0.5),
}
# With these, a whole scale repeats each element.
_REPEATING = {("asymmetric", "floor"), ("half_pixel", "round_prefer_floor"), ("half_pixel", "round_prefer_ceil")}
_RADII = {"linear": 1, "cubic": 2}


def _by_scale(graph: OnnxBuilder, old: Size, scale: float, axis: int) -> _Stretch:
    """The product is an `f32`, as in ONNX Runtime."""
    if not scale >= 0:
        raise SourceError(f"an axis of {old} cannot be resized by {scale}")
    if isinstance(old, int):
        exact = float(np.float32(scale) * np.float32(old))
        return _Stretch(old, int(exact), _real(exact))
    if scale.is_integer():
        return _Stretch(old, old * int(scale), _real(old * int(scale)))
    product = old.as_term().to(Type.F32) * term(scale).to(Type.F32)
    return _Stretch(old, graph.size_from(graph.define((), lambda: product, Type.I64), f"size{axis}"), _real(product))


def _by_sizes(olds: Sequence[Size], news: Sequence[Size], policy: str) -> list[_Stretch]:
    if policy == "stretch":
        return [_Stretch(old, new, _real(new)) for old, new in zip(olds, news, strict=True)]
    sizes = list(map(concrete, olds))
    scale = {"not_larger": min, "not_smaller": max}[policy](
        concrete(n) / old for old, n in zip(sizes, news, strict=True)
    )
    return [_Stretch(old, int(scale * old + 0.5), _real(scale * old)) for old in sizes]


def _resize(
    graph: OnnxBuilder,
    x: Value,
    roi: Value | None = None,
    scales: Any = None,
    sizes: Value | None = None,
    *,
    mode: str,
    coordinate_transformation_mode: str = "asymmetric",
    nearest_mode: str = "",
    cubic_coeff_a: float = 0,
    exclude_outside: int = 0,
    extrapolation_value: float = 0,
    antialias: int = 0,
    axes: list[int] | None = None,
    keep_aspect_ratio_policy: str = "stretch",
) -> Value:
    if graph.opset < 11:  # there is no region of interest yet
        scales, mode = scales or roi, mode.replace("bilinear", "linear")
    if coordinate_transformation_mode not in _POSITIONS or mode not in ("nearest", *_RADII):
        raise Unsupported(f"the mode {mode} with {coordinate_transformation_mode} is not supported")
    if mode != "nearest" and not x.type.is_float:
        raise Unsupported("interpolating integers is not supported")
    type, axes, wanted = x.type, axes_in(x.rank, axes or range(x.rank)), graph.elements(sizes)
    if len(amounts := wanted or graph.elements(scales)) != len(axes):
        raise SourceError(f"it needs a size or a scale for each of {len(axes)} axes")
    crops = coordinate_transformation_mode == "tf_crop_and_resize"
    region = graph.elements(roi) if crops else [0] * len(axes) + [1] * len(axes)
    if wanted:
        stretches = _by_sizes([x.shape[axis] for axis in axes], wanted, keep_aspect_ratio_policy)
    else:
        stretches = [_by_scale(graph, x.shape[axis], scale, axis) for axis, scale in zip(axes, amounts, strict=True)]
    outside: dict[int, Value] = {}
    for n, (axis, plain) in enumerate(zip(axes, stretches, strict=True)):
        each = _Stretch(plain.old, plain.new, plain.exact, (region[n], region[len(axes) + n]))
        if each.new == each.old and each.crop == (0, 1) and (wanted or amounts[n] == 1):
            continue
        message = f"an axis of {each.old} cannot be resized to {each.new}"
        graph.require(all_of(each.new >= 0, any_of(each.old > 0, each.new <= 0)), message)
        place = _POSITIONS[coordinate_transformation_mode]
        positions = graph.define([each.new], lambda j: place(_real(j), each), Type.F64)  # noqa: B023
        if crops:
            outside[axis] = _table(graph, graph.map(lambda p: (p < 0) | (p > _real(each.old - 1)), positions))  # noqa: B023
        if mode != "nearest":
            x = _blend(graph, x, axis, *_taps(graph, positions, each, mode, cubic_coeff_a, exclude_outside, antialias))
            continue
        rounding = nearest_mode or ("floor" if amounts[n] >= 1 else "ceil")  # as runtimes read the older opsets
        is_repetition = (coordinate_transformation_mode, rounding) in _REPEATING and not wanted
        if is_repetition and float(amounts[n]).is_integer() and isinstance(each.old, SymbolicSize):
            x = graph.call("repeat_interleave", x, int(amounts[n]), axis, shape=replaced(x.shape, axis, each.new))
        else:
            x = _nearest(graph, x, axis, graph.map(_ROUNDINGS[rounding], positions))
    return _filled(graph, x, outside, extrapolation_value, type) if outside else convert(x, type)


def _table(graph: OnnxBuilder, table: Value) -> Value:
    is_static = all(isinstance(size, int) and size for size in table.shape) and not graph.subgraph(table).sizes
    return (
        graph.known(np.reshape(graph.elements(table), graph.integers(list(table.shape))), table.type, "table")
        if is_static
        else table
    )


def _clamped(position: Term, size: Size) -> Term:
    return function("min", function("max", position.to(Type.I64), 0), size - 1)


def _nearest(graph: OnnxBuilder, x: Value, axis: int, positions: Value) -> Value:
    index = _table(graph, graph.map(lambda position: _clamped(position, x.shape[axis]), positions, type=Type.I32))
    return graph.call("index_select", x, axis, index, shape=replaced(x.shape, axis, *index.shape))


def _taps(
    graph: OnnxBuilder, positions: Value, axis: _Stretch, mode: str, a: float, excludes_outside: int, antialias: int
) -> tuple[Value, Value]:
    """For each element of the result, the elements that it blends and their weights."""
    scale = 1.0
    if antialias:  # the filter widens as the image shrinks
        (exact,) = graph.elements(graph.define((), lambda: axis.exact)) if concrete(axis.new) else [1]
        scale = min(exact / concrete(axis.old), 1.0)
    reach = math.ceil(_RADII[mode] / scale)

    def source(j: Term, tap: Term) -> Term:
        return function("floor", positions[j]) + _real(tap + 1 - reach)

    def weight(j: Term, tap: Term) -> Term:
        d = abs(source(j, tap) - positions[j]) * scale
        cubic = where(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, a * (((d - 5) * d + 8) * d - 4))
        counts = in_range(source(j, tap), _real(axis.old)) if excludes_outside else True
        return where(all_of(counts, d < _RADII[mode]), 1 - d if mode == "linear" else cubic, 0)

    shape = (axis.new, 2 * reach)
    weights = plain = graph.define(shape, weight)
    if excludes_outside or antialias:
        weights = graph.define(
            shape, lambda j, tap: plain[j, tap] / graph.reduce("sum", shape[1:], lambda k: plain[j, k])
        )
    return graph.define(shape, lambda j, tap: _clamped(source(j, tap), axis.old), Type.I32), weights


def _blend(graph: OnnxBuilder, x: Value, axis: int, positions: Value, weights: Value) -> Value:
    index, taps = _table(graph, positions), _table(graph, convert(weights, compute_type(x.type)))

    def element(*at: Term) -> Term:
        j = at[axis]
        return graph.reduce("sum", taps.shape[1:], lambda k: x[replaced(at, axis, index[j, k])] * taps[j, k])

    return graph.define(replaced(x.shape, axis, index.shape[0]), element, taps.type)


def _filled(graph: OnnxBuilder, x: Value, outside: dict[int, Value], fill: float, type: Type) -> Value:
    def element(*at: Term) -> Term:
        return where(any_of(*(flags[at[axis]] for axis, flags in outside.items())), term(fill).to(x.type), x[at])

    return graph.define(x.shape, element, type)


CONVERTERS: dict[str, Converter] = {"Resize": _resize, "Upsample": _resize}
