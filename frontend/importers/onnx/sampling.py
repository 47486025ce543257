"""Operators that read images between their pixels."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from akg.dsl.graph.builder import SourceError, Value
from akg.dsl.graph.movement import broadcast_to, convert
from akg.dsl.graph.sizes import Shape, exact_quotient
from akg.dsl.graph.terms import Term, all_of, function, in_range, term, where
from akg.dsl.ir.types import Type
from akg.dsl.sema.values import compute_type
from akg.importers.onnx.builder import Converter, OnnxBuilder
from akg.importers.onnx.tensors import Unsupported
from akg.importers.onnx.windows import convolution_window

_MODES = {"linear": "bilinear", "cubic": "bicubic"}  # opset 20 renamed them


def _corners(pixel: Callable[[Term, Term], Term], image: Shape, y: Term, x: Term) -> list[Term]:
    """The four terms of a bilinear sample, with zeros outside the image."""
    top, left = function("floor", y), function("floor", x)

    def corner(row: Term, column: Term) -> Term:
        i, j, weight = row.to(Type.I64), column.to(Type.I64), (1 - abs(y - row)) * (1 - abs(x - column))
        return where(all_of(in_range(i, image[0]), in_range(j, image[1])), pixel(i, j) * weight, 0)

    return [corner(top + down, left + across) for down in (0, 1) for across in (0, 1)]


def _deformable_conv(
    graph: OnnxBuilder,
    x: Value,
    weight: Value,
    offset: Value,
    bias: Value | None = None,
    mask: Value | None = None,
    *,
    group: int,
    offset_group: int,
    kernel_shape: Any = None,
    **layout: Any,
) -> Value:
    if x.rank != 4:
        raise Unsupported("only images of two dimensions are supported")
    (batch, channels, *_), (filters, depth, rows, columns) = x.shape, weight.shape
    window = convolution_window(graph, x, (rows, columns), **layout)
    strides, gaps = window.arguments["stride"], window.arguments["dilation"] or [1, 1]
    margins, taps = window.arguments["padding"] or [0, 0], offset_group * rows * columns
    graph.require_equal(channels, depth * group, "the channels do not match the weight and the groups")
    shifts = broadcast_to(offset, (batch, 2 * taps, *window.image))
    mask = mask and broadcast_to(mask, (batch, taps, *window.image))

    def sample(n: Term, c: Term, r: Term, s: Term, i: Term, j: Term) -> Term:
        tap = (c // exact_quotient(channels, offset_group) * rows + r) * columns + s
        down = shifts[n, 2 * tap, i, j] + (i * strides[0] + r * gaps[0] - margins[0])
        across = shifts[n, 2 * tap + 1, i, j] + (j * strides[1] + s * gaps[1] - margins[1])
        value = sum(_corners(lambda h, w: x[n, c, h, w], x.shape[2:], down, across), term(0))
        return value * mask[n, tap, i, j] if mask else value

    samples = graph.define((batch, channels, rows, columns, *window.image), sample, compute_type(x.type))

    def element(n: Term, f: Term, i: Term, j: Term) -> Term:
        first = f // exact_quotient(filters, group) * depth
        total = graph.reduce(
            "sum", weight.shape[1:], lambda c, r, s: samples[n, first + c, r, s, i, j] * weight[f, c, r, s]
        )
        return total + bias[f] if bias else total

    return graph.define((batch, filters, *window.image), element, x.type)


def _roi_align(
    graph: OnnxBuilder,
    x: Value,
    regions: Value,
    images: Value,
    *,
    mode: str,
    output_height: int,
    output_width: int,
    sampling_ratio: int,
    spatial_scale: float,
    coordinate_transformation_mode: str = "output_half_pixel",
) -> Value:
    if x.rank != 4 or regions.shape[1:] != (4,) or mode not in ("avg", "max"):
        raise SourceError("it needs images of rank 4, regions of four numbers, and the mode avg or max")
    count, bins = (
        graph.require_equal(regions.shape[0], images.shape[0], "each region needs an image"),
        (output_height, output_width),
    )
    is_centred = coordinate_transformation_mode == "half_pixel"

    def edge(r: Term, axis: int, side: int) -> Term:
        return regions[r, 2 * side + 1 - axis] * spatial_scale - (0.5 if is_centred else 0)

    def bin_size(r: Term, axis: int) -> Term:
        extent = edge(r, axis, 1) - edge(r, axis, 0)
        return (extent if is_centred else function("max", extent, 1)) / bins[axis]

    def samples_along(axis: int) -> Value:
        return graph.define(
            [count], lambda r: sampling_ratio or function("max", function("ceil", bin_size(r, axis)), 0), Type.I64
        )

    down, across = samples_along(0), samples_along(1)
    most = graph.define(
        (), lambda: graph.reduce("max", [count], lambda r: function("max", down[r], across[r])), Type.I64
    )
    limit = sampling_ratio or (graph.size_from(graph.map(lambda n: function("max", n, 1), most)))

    def element(r: Term, c: Term, *at: Term) -> Term:
        def sample(*taps: Term) -> Term:
            y, w = (
                edge(r, axis, 0)
                + (at[axis] + (taps[axis] + 0.5) / counts[r]).to(compute_type(x.type)) * bin_size(r, axis)
                for axis, counts in enumerate((down, across))
            )
            is_near = all_of(y >= -1, y <= x.shape[2], w >= -1, w <= x.shape[3])
            y, w = (
                function("min", function("max", p, 0), size - 1) for p, size in zip((y, w), x.shape[2:], strict=True)
            )
            a, b, d, e = _corners(lambda i, j: x[images[r], c, i, j], x.shape[2:], y, w)
            greatest = function("max", function("max", a, b), function("max", d, e))
            return where(is_near, a + b + d + e if mode == "avg" else greatest, 0)

        kind, number = "sum" if mode == "avg" else "max", down[r] * across[r]
        total = graph.reduce(kind, [limit, limit], sample, lambda i, j: all_of(i < down[r], j < across[r]))
        return where(number > 0, total / number if mode == "avg" else total, 0)

    return graph.define((count, x.shape[1], *bins), element, x.type)


def _grid_sample(
    graph: OnnxBuilder, x: Value, grid: Value, *, align_corners: int, mode: str, padding_mode: str
) -> Value:
    if x.rank not in (4, 5):
        raise Unsupported(f"only inputs of rank 4 or 5 are supported, not {x.rank}")
    callee, mode = "grid_sample" if x.rank == 4 else "grid_sample3d", _MODES.get(mode, mode)
    wide = compute_type(x.type) if x.type.is_float else Type.F64
    operands = (convert(each, x.type if x.type is grid.type else wide) for each in (x, grid))
    shape = (*x.shape[:2], *grid.shape[1:-1])
    return graph.call(callee, *operands, bool(align_corners), mode, padding_mode, shape=shape, type=x.type)


CONVERTERS: dict[str, Converter] = {"DeformConv": _deformable_conv, "GridSample": _grid_sample, "RoiAlign": _roi_align}
