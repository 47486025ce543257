"""Products of integers, and of floats with a quantised weight. Each is its formula, which the optimiser knows."""

from __future__ import annotations

import torch

from akg.dsl.graph.builder import Value
from akg.dsl.graph.movement import concatenate, convert, narrow, reshape, transpose
from akg.dsl.ir.types import Type
from akg.importers.pytorch.aten.table import lowers
from akg.importers.pytorch.context import Context
from akg.importers.pytorch.sizes import Unsupported

# `_convert_weight_to_int4pack_for_cpu` packs this many rows together, by the instruction set that PyTorch uses.
_PANEL_ROWS = {"AVX512": 64, "AVX2": 32}


@lowers("_int_mm")
def _multiply_integers(context: Context, left: Value, right: Value) -> Value:
    return context.graph.call("matmul_integer", left, right, shape=context.shape, type=Type.I32)


@lowers("_weight_int8pack_mm")
def _multiply_int8(context: Context, x: Value, weight: Value, scales: Value) -> Value:
    sums = _linear(context, x, convert(weight, Type.F32))
    return context.graph.map(lambda total, scale: total * scale.to(Type.F32), sums, scales, type=context.type)


@lowers("_weight_int4pack_mm_for_cpu")
def _multiply_int4(context: Context, x: Value, packed: Value, group: int, scales_and_zeros: Value) -> Value:
    codes, factors = _unpacked(context, packed), convert(scales_and_zeros, Type.F32)
    weight = context.graph.view(
        codes.shape,
        lambda n, k: (
            (codes[n, k].to(Type.I32) - 8).to(Type.F32) * factors[k // group, n, 0] + factors[k // group, n, 1]
        ),
        Type.F32,
    )
    return _linear(context, x, weight)


def _linear(context: Context, x: Value, weight: Value) -> Value:
    return context.graph.call("linear", convert(x, Type.F32), weight, shape=context.shape, type=Type.F32)


def _unpacked(context: Context, packed: Value) -> Value:
    """The [N, K] codes. A whole panel has its first rows in the bytes' low halves; a partial one pairs neighbours."""
    rows, depth = packed.shape[0], packed.shape[1] * 2
    if not (height := _PANEL_ROWS.get(torch.backends.cpu.get_cpu_capability())) or not isinstance(rows, int):
        raise Unsupported("akg knows the layout of its weight only on AVX2 and AVX-512, and for a static size")
    fields = context.graph.call("unpack_bits", reshape(packed, (rows * packed.shape[1],)), shape=(rows * depth,))
    (panels, rest), parts = divmod(rows, height), []
    if panels:
        whole = reshape(narrow(fields, 0, 0, panels * height * depth), (panels, depth, height // 2, 2))
        parts.append(reshape(transpose(whole, [0, 3, 2, 1]), (panels * height, depth)))
    if rest:
        parts.append(
            transpose(reshape(narrow(fields, 0, panels * height * depth, rest * depth), (depth, rest)), [1, 0])
        )
    return concatenate(parts, 0)
