"""Fourier transforms. A complex number is a pair along the last axis."""

from __future__ import annotations

import math
from typing import Any

from akg.dsl.graph.builder import SourceError, Value
from akg.dsl.graph.movement import convert, narrow, pad, replaced, transpose
from akg.dsl.graph.sizes import Size, least
from akg.dsl.graph.terms import Term, all_of, function, term, where
from akg.dsl.ir.types import Type
from akg.dsl.sema.values import compute_type
from akg.importers.onnx.builder import Converter, OnnxBuilder, axis_in
from akg.importers.onnx.movement import reshape

# A shorter transform is a product with a table, which grows with the square of the length.
_SHORTEST_FFT = 512


def _basis(graph: OnnxBuilder, x: Value, count: Size, used: Size, length: Size, sign: int) -> Value:
    """What part `p` of sample `n` adds to part `q` of frequency `k`, at [k, q, n, p]."""

    def element(k: Term, q: Term, n: Term, p: Term) -> Term:
        """Quarter turns are exact, so that a real signal's first and last frequencies have no imaginary part."""
        quarters = (4 * sign * (k * n % length) + (p - q) * length) % (4 * length)
        return where(
            quarters % (2 * length) == length, 0, function("cos", quarters.to(Type.F64) * (math.pi / 2) / length)
        )

    return graph.define([count, 2, used, x.shape[-1]], element, compute_type(x.type))


def _fast_transform(graph: OnnxBuilder, x: Value, length: int, inverse: bool, onesided: bool) -> Value:
    """Along the last axis but one."""
    *lead, size, parts = x.shape
    count = length // 2 + 1 if onesided else length
    taken = count if inverse else length
    is_real = parts == 1 and onesided and not inverse
    padded = pad(x, [(0, 0)] * len(lead) + [(0, taken - size), (0, 0 if is_real else 2 - parts)])
    if is_real:
        return graph.call("rfft", reshape(graph, padded, [*lead, length]), shape=[*lead, count, 2])
    if inverse and onesided:
        return reshape(graph, graph.call("irfft", padded, length, shape=[*lead, length]), [*lead, length, 1])
    return narrow(graph.call("fft", padded, inverse), len(lead), 0, count)


def _check_pairs(x: Value) -> None:
    if x.rank < 2 or x.shape[-1] not in (1, 2):
        raise SourceError("the last axis must hold a real part, or a real and an imaginary one")


def _transform(
    graph: OnnxBuilder, x: Value, dft_length: Any = None, axis: Any = None, *, inverse: int, onesided: int
) -> Value:
    _check_pairs(x)
    (axis,) = graph.integers(axis) or [-2]
    if (axis := axis_in(x.rank, axis)) == x.rank - 1:
        raise SourceError("it cannot transform the last axis")
    size, is_to_real = x.shape[axis], inverse and onesided
    (length,) = graph.elements(dft_length) or [2 * (size - 1) if is_to_real else size]
    graph.require(length > 0, "the length must be positive")
    if isinstance(length, int) and length >= _SHORTEST_FFT:
        order = [*replaced(range(x.rank - 1), axis), axis, x.rank - 1]
        y = _fast_transform(graph, transpose(x, order), length, bool(inverse), bool(onesided))
        return transpose(y, [order.index(n) for n in range(x.rank)])
    half = length // 2 + 1
    count, used = (length, least(size, half)) if is_to_real else (half if onesided else length, least(size, length))
    basis = _basis(graph, x, count, used, length, 1 if inverse else -1)

    def element(*at: Term) -> Term:
        def product(n: Term, p: Term) -> Term:
            value = x[(*replaced(at[:-1], axis, n), p)] * basis[at[axis], at[-1], n, p]
            return where(all_of(n > 0, 2 * n != length), 2 * value, value) if is_to_real else value

        total = graph.reduce("sum", [used, x.shape[-1]], product)
        return total / term(length).to(total.type) if inverse else total

    return graph.define((*replaced(x.shape[:-1], axis, count), 1 if is_to_real else 2), element, x.type)


def _short_time_transform(
    graph: OnnxBuilder,
    x: Value,
    frame_step: Value,
    window: Value | None = None,
    frame_length: Any = None,
    *,
    onesided: int,
) -> Value:
    x = graph.view((*x.shape, 1), lambda b, n, _, x=x: x[b, n], x.type) if x.rank == 2 else x
    _check_pairs(x)
    (step,), (batch, samples, parts) = graph.integers(frame_step), x.shape
    (length,) = graph.elements(frame_length) or (window.shape if window else [samples])
    graph.require(all_of(step > 0, length > 0, length <= samples), "the step must be positive, and a frame must fit")
    frames, count = (samples - length) // step + 1, length // 2 + 1 if onesided else length
    if window:
        graph.require_equal(window.shape[0], length, "the window must be as long as a frame")

    def windowed(value: Term, n: Term) -> Term:
        return value * window[n] if window else value

    if isinstance(length, int) and length >= _SHORTEST_FFT:
        shape, wide = [batch, frames, length, parts], compute_type(x.type)
        framed = graph.define(shape, lambda b, frame, n, p: windowed(x[b, frame * step + n, p], n), wide)
        return convert(_fast_transform(graph, framed, length, False, bool(onesided)), x.type)
    plain = _basis(graph, x, count, length, length, -1)
    basis = graph.define(plain.shape, lambda k, q, n, p: windowed(plain[k, q, n, p], n), plain.type)

    def element(b: Term, frame: Term, k: Term, q: Term) -> Term:
        return graph.reduce("sum", [length, parts], lambda n, p: x[b, frame * step + n, p] * basis[k, q, n, p])

    return graph.define([batch, frames, count, 2], element, x.type)


CONVERTERS: dict[str, Converter] = {"DFT": _transform, "STFT": _short_time_transform}
