"""Random numbers. Each node draws from its own stream, and each call of the model from another seed."""

from __future__ import annotations

import functools
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from akg.dsl.graph.builder import Value
from akg.dsl.graph.sizes import Size
from akg.dsl.ir.types import Type
from akg.importers.onnx.builder import Converter, OnnxBuilder
from akg.importers.onnx.subgraphs import RANDOM_STATE
from akg.importers.onnx.tensors import CODES, type_of


def _generator(graph: OnnxBuilder, seed: float | None) -> dict[str, Any]:
    """The library's `seed` and `stream`. With a seed of its own, a node draws the same in every process."""
    state = graph.scope[RANDOM_STATE]
    start = state[0] if seed is None else int(np.float32(seed).view(np.int32)) << 32
    return {
        "seed": graph.define((), lambda: state[1] + start, Type.I64),
        "stream": zlib.crc32(graph.path.encode()) >> 1,
    }


def _draw(
    callee: str, graph: OnnxBuilder, *, shape: Sequence[Size], dtype: int, seed: float | None = None, **limits: float
) -> Value:
    generator = _generator(graph, seed)
    named = {"std" if name == "scale" else name: number for name, number in limits.items()}
    return graph.call_for([(type_of(dtype), shape)], callee, generator.pop("seed"), shape, **named, **generator)[0]


def _draw_like(callee: str, graph: OnnxBuilder, x: Value, *, dtype: int | None = None, **attributes: Any) -> Value:
    return _draw(callee, graph, shape=x.shape, dtype=dtype or CODES[x.type], **attributes)


def _bernoulli(graph: OnnxBuilder, p: Value, *, dtype: int | None = None, seed: float | None = None) -> Value:
    return graph.call("bernoulli", p, type=type_of(dtype) if dtype else p.type, **_generator(graph, seed))


def _multinomial(
    graph: OnnxBuilder, logits: Value, *, dtype: int, sample_size: int, seed: float | None = None
) -> Value:
    shape, generator = (*logits.shape[:-1], sample_size), _generator(graph, seed)
    return graph.call("categorical", logits, samples=sample_size, shape=shape, type=type_of(dtype), **generator)


CONVERTERS: dict[str, Converter] = {
    "Bernoulli": _bernoulli,
    "Multinomial": _multinomial,
    "RandomNormal": functools.partial(_draw, "random_normal"),
    "RandomNormalLike": functools.partial(_draw_like, "random_normal"),
    "RandomUniform": functools.partial(_draw, "random_uniform"),
    "RandomUniformLike": functools.partial(_draw_like, "random_uniform"),
}
