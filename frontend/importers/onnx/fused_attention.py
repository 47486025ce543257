"""The attention operators of the domain `com.microsoft`. Heads have the shape [batch, head, position, feature]."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import Any

from akg.dsl.graph import movement
from akg.dsl.graph.builder import SourceError, Value
from akg.dsl.graph.sizes import Size, exact_quotient, greatest
from akg.dsl.graph.terms import Term, TermLike, all_of, function, term, where
from akg.dsl.ir.types import Type
from akg.dsl.sema.values import compute_type
from akg.importers.onnx import products
from akg.importers.onnx.builder import Converter, OnnxBuilder, concrete
from akg.importers.onnx.movement import reshape
from akg.importers.onnx.tensors import Unsupported

Adjustment = Callable[[Term, Term, Term, Term, Term], Term]  # of a score, given its batch, head, query and key


def _refuse(**features: Any) -> None:
    if used := [name for name, value in features.items() if value]:
        raise Unsupported(f"{used[0]} is not supported")


def _heads(graph: OnnxBuilder, x: Value, count: int) -> Value:
    batch, length, width = x.shape
    return movement.transpose(reshape(graph, x, [batch, length, count, exact_quotient(width, count)]), [0, 2, 1, 3])


def _merged(graph: OnnxBuilder, heads: Value) -> Value:
    batch, count, length, width = heads.shape
    return reshape(graph, movement.transpose(heads, [0, 2, 1, 3]), [batch, length, count * width])


def _columns(graph: OnnxBuilder, x: Value, widths: list[Size]) -> list[Value]:
    graph.require_equal(x.shape[-1], sum(widths), "the widths of the query, key and value do not add up")
    starts = itertools.accumulate([0, *widths])
    return [movement.narrow(x, x.rank - 1, start, width) for start, width in zip(starts, widths, strict=False)]


def _attend(graph: OnnxBuilder, q: Value, k: Value, v: Value, scale: float, adjust: Adjustment) -> Value:
    (batch, heads, queries, width), keys, wide = q.shape, k.shape[2], compute_type(q.type)
    for first, second in ((k.shape[0], batch), (v.shape[0], batch), (k.shape[3], width), (v.shape[2], keys)):
        graph.require_equal(first, second, "the query, key and value do not fit each other")
    group, factor = exact_quotient(heads, k.shape[1]), scale or 1 / math.sqrt(concrete(width))

    def score(b: Term, h: Term, i: Term, j: Term) -> Term:
        return adjust(
            graph.reduce("sum", [width], lambda d: q[b, h, i, d] * k[b, h // group, j, d]) * factor, b, h, i, j
        )

    weights = graph.call("softmax", graph.define([batch, heads, queries, keys], score, wide), 3)

    def element(b: Term, h: Term, i: Term, d: Term) -> Term:
        return graph.reduce("sum", [keys], lambda j: weights[b, h, i, j] * v[b, h // group, j, d])

    return _merged(graph, graph.define([batch, heads, queries, v.shape[3]], element, q.type))


def _masked(
    graph: OnnxBuilder, q: Value, keys: Size, mask: Value | None, bias: Value | None, is_causal: int, filler: float
) -> Adjustment:
    """A mask lists each sequence's end, or the ends and then the starts, or has a flag for each key."""
    batch, heads, queries, _ = q.shape
    has_starts = bool(mask and mask.rank == 1 and mask.shape[0] == 2 * batch)
    if mask and not has_starts:
        mask = movement.broadcast_to(mask, {1: [batch], 2: [batch, keys], 3: [batch, queries, keys]}[mask.rank])
    bias = bias and movement.broadcast_to(bias, [batch, heads, queries, keys])

    def is_shown(mask: Value, b: Term, i: Term, j: Term) -> Term:
        if mask.rank == 1:
            return all_of(j < mask[b], j >= mask[b + batch] if has_starts else True)
        return (mask[b, j] if mask.rank == 2 else mask[b, i, j]) > 0

    def adjust(score: Term, b: Term, h: Term, i: Term, j: Term) -> Term:
        score = score + bias[b, h, i, j] if bias else score
        score = score + where(is_shown(mask, b, i, j), 0, term(filler).to(score.type)) if mask else score
        return where(j <= i + keys - queries, score, -math.inf) if is_causal else score

    return adjust


def _attention(
    graph: OnnxBuilder,
    x: Value,
    weight: Value,
    bias: Value | None = None,
    mask: Value | None = None,
    past: Value | None = None,
    score_bias: Value | None = None,
    past_length: Value | None = None,
    *,
    num_heads: int,
    unidirectional: int = 0,
    qkv_hidden_sizes: list[Size] | None = None,
    scale: float = 0,
    mask_filter_value: float = -10000,
    do_rotary: int = 0,
    rotary_embedding_dim: int = 0,
    past_present_share_buffer: int = 0,
) -> list[Value]:
    _refuse(do_rotary=do_rotary, past_present_share_buffer=past_present_share_buffer)
    projected = products.CONVERTERS["MatMul"](graph, x, weight, compute_type(x.type) if bias else x.type)
    projected = graph.apply("+", projected, bias, type=x.type) if bias else projected
    widths = qkv_hidden_sizes or [exact_quotient(weight.shape[1], 3)] * 3
    q, k, v = (_heads(graph, each, num_heads) for each in _columns(graph, projected, widths))
    if past:
        earlier = [reshape(graph, movement.narrow(past, 0, n, 1), past.shape[1:]) for n in range(2)]
        k, v = (movement.concatenate(pair, 2) for pair in zip(earlier, (k, v), strict=True))
    y = _attend(
        graph, q, k, v, scale, _masked(graph, q, k.shape[2], mask, score_bias, unidirectional, mask_filter_value)
    )
    if graph.output_count == 1:
        return [y]
    return [y, movement.concatenate([reshape(graph, each, (1, *each.shape)) for each in (k, v)], 0)]


def _multi_head_attention(
    graph: OnnxBuilder,
    query: Value,
    key: Value | None = None,
    value: Value | None = None,
    bias: Value | None = None,
    mask: Value | None = None,
    score_bias: Value | None = None,
    past_key: Value | None = None,
    past_value: Value | None = None,
    *shared_buffer: Value | None,
    num_heads: int,
    unidirectional: int = 0,
    scale: float = 0,
    mask_filter_value: float = -10000,
) -> list[Value]:
    if not (key and value) or shared_buffer:
        raise Unsupported("packed inputs and a shared buffer for the past are not supported")
    parts = [query, key, value]  # a key and a value of rank 4 are in heads already, and have their biases
    if bias:
        biases = _columns(graph, bias, [x.shape[2] if x.rank == 3 else x.shape[3] * num_heads for x in parts])
        parts = [graph.apply("+", x, b, type=x.type) if x.rank == 3 else x for x, b in zip(parts, biases, strict=True)]
    q, k, v = (_heads(graph, x, num_heads) if x.rank == 3 else x for x in parts)
    if past_key and past_value:
        k, v = movement.concatenate([past_key, k], 2), movement.concatenate([past_value, v], 2)
    adjust = _masked(graph, q, k.shape[2], mask, score_bias, unidirectional, mask_filter_value)
    return [_attend(graph, q, k, v, scale, adjust), k, v]


def _rotated(
    x: Value, cos: Value, sin: Value, position: Callable[[Term, Term], TermLike], interleaved: int, half: Size
) -> Value:
    """Turns the first `half` pairs of features. `position` takes the batch and the place in the sequence."""
    x.graph.require(2 * half <= x.shape[3], "the tables are wider than a head")

    def element(b: Term, h: Term, s: Term, d: Term) -> Term:
        pair, is_first = (d // 2, d % 2 == 0) if interleaved else (d % half, d < half)
        gap, row = 1 if interleaved else half, position(b, s)
        other = where(is_first, -x[b, h, s, d + gap], x[b, h, s, d - gap])
        return where(d < 2 * half, x[b, h, s, d] * cos[row, pair] + other * sin[row, pair], x[b, h, s, d])

    return x.graph.define(x.shape, element, x.type)


def _rotary_embedding(
    graph: OnnxBuilder,
    x: Value,
    positions: Value,
    cos: Value,
    sin: Value,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: float = 1,
    is_packed_batching: int = 0,
) -> Value:
    _refuse(is_packed_batching=is_packed_batching, scale=scale != 1)
    half = rotary_embedding_dim // 2 or cos.shape[1]
    heads = x if x.rank == 4 else _heads(graph, x, num_heads or concrete(exact_quotient(x.shape[2], 2 * half)))
    if positions.rank == 2:
        positions = movement.broadcast_to(positions, [heads.shape[0], heads.shape[2]])
    start = positions if positions.rank == 2 else reshape(graph, positions, ())
    y = _rotated(heads, cos, sin, lambda b, s: start[b, s] if start.rank else start[()] + s, interleaved, half)
    return y if x.rank == 4 else _merged(graph, y)


def _group_query_attention(
    graph: OnnxBuilder,
    query: Value,
    key: Value | None,
    value: Value | None,
    past_key: Value | None,
    past_value: Value | None,
    last_positions: Value,
    total_length: Value,
    cos: Value | None = None,
    sin: Value | None = None,
    *further: Value | None,
    num_heads: int,
    kv_num_heads: int,
    scale: float = 0,
    do_rotary: int = 0,
    rotary_interleaved: int = 0,
    local_window_size: int = -1,
    softcap: float = 0,
    **others: Any,
) -> list[Value]:
    """The caches may be longer than what they hold. They hold nothing if the queries are as long as the total."""
    _refuse(**{"an input after the rotary tables": further}, **{k: v for k, v in others.items() if v != "NONE"})
    counts = [num_heads, kv_num_heads, kv_num_heads]
    width = exact_quotient(query.shape[2], sum(counts))
    parts = [query, key, value] if key and value else _columns(graph, query, [count * width for count in counts])
    q, k, v = (_heads(graph, x, count) for x, count in zip(parts, counts, strict=True))
    (total,), (batch, _, queries, _) = graph.elements(total_length), q.shape
    last = reshape(graph, last_positions, [batch])
    held = graph.define(
        [batch], lambda b: where(term(total) == queries, 0, last[b].to(Type.I64) + 1 - queries), Type.I64
    )
    if do_rotary:
        if not (cos and sin):
            raise SourceError("do_rotary needs the tables of cosines and sines")
        q, k = (_rotated(x, cos, sin, lambda b, s: held[b] + s, rotary_interleaved, cos.shape[1]) for x in (q, k))

    def appended(past: Value | None, new: Value) -> Value:
        def element(b: Term, h: Term, t: Term, d: Term) -> Term:
            fresh = where(all_of(t >= held[b], t < held[b] + queries), new[b, h, t - held[b], d], 0)
            return where(t < held[b], past[b, h, t, d], fresh) if past and past.shape[2] != 0 else fresh

        length = greatest(total, past.shape[2]) if past else total
        return graph.define([batch, kv_num_heads, length, new.shape[3]], element, new.type)

    def adjust(score: Term, b: Term, h: Term, i: Term, j: Term) -> Term:
        score = function("tanh", score / softcap) * softcap if softcap else score
        is_near = j > held[b] + i - local_window_size if local_window_size > 0 else True
        return where(all_of(j <= held[b] + i, is_near), score, -math.inf)

    k, v = appended(past_key, k), appended(past_value, v)
    return [_attend(graph, q, k, v, scale, adjust), k, v]


CONVERTERS: dict[str, Converter] = {
    "com.microsoft.Attention": _attention,
    "com.microsoft.GroupQueryAttention": _group_query_attention,
    "com.microsoft.MultiHeadAttention": _multi_head_attention,
    "com.microsoft.RotaryEmbedding": _rotary_embedding,
}
