"""Matrix products, attention and whole blocks."""

import numpy as np
import torch
import torch.nn.functional as F

from .rows import Random, X, choice, floats, integers, normal, row, same, uniform

attention = F.scaled_dot_product_attention

PRODUCTS = [
    same(torch, "matmul", normal(3, 1, 5, 37), normal(7, 37, 19)),
    same(torch, "matmul", normal(5), X),
    same(F, "linear", X, normal(19, 7), normal(19)),
    same(F, "bilinear", X, normal(3, 5, 9), normal(11, 7, 9), normal(11)),
    same(torch, "bmm", normal(3, 5, 7, type=np.float16), normal(3, 7, 9, type=np.float16)),
    same(torch, "addmm", normal(5, 1), normal(5, 7), normal(7, 9), beta=0.5, alpha=3),
    same(torch, "baddbmm", normal(9), X, normal(3, 7, 9), beta=0.5, alpha=3),
    same(torch, "mv", normal(5, 37), normal(37)),
    same(torch, "dot", normal(37), normal(37)),
    same(torch, "outer", normal(5), normal(7)),
    same(torch, "kron", normal(3, 5), normal(7, 3)),
    same(torch.linalg, "cross", normal(7, 3), normal(1, 3)),
    *(same(torch, "cdist", X, normal(9, 7), p) for p in [1, 2]),
    same(F, "pairwise_distance", X, X),
    same(F, "cosine_similarity", X, normal(1, 7), axis=1),
]


def rope(x, cos, sin, interleaved=False):
    """Each pair of features is a complex number."""
    real, imaginary = (x[..., ::2], x[..., 1::2]) if interleaved else x.chunk(2, -1)
    turned = torch.view_as_real(torch.complex(real, imaginary) * torch.complex(cos, sin))
    return (turned if interleaved else turned.mT).flatten(-2)


def rope_tables(positions, features):
    angles = positions[..., None] / 10000 ** (torch.arange(0, features, 2).double() / features)
    return angles.cos(), angles.sin()


def split_heads(x, heads):
    return x.unflatten(-1, (heads, -1)).transpose(-3, -2)


def merge_heads(x):
    return x.transpose(-3, -2).flatten(-2)


def kv_cache_update(cache, new, position):
    return cache.slice_scatter(new, -2, position, position + new.shape[-2])


def kv_cache_attention(q, k, v, k_cache, v_cache, position):
    keys, values = kv_cache_update(k_cache, k, position), kv_cache_update(v_cache, v, position)
    end = position + q.shape[-2]
    seen = torch.ones(q.shape[-2], end, dtype=bool).tril(position)
    return keys, values, attention(q, keys[..., :end, :], values[..., :end, :], seen, enable_gqa=True)


def sliding_window_attention(q, k, v, window):
    return attention(q, k, v, torch.ones(q.shape[-2], k.shape[-2], dtype=bool).tril().triu(1 - window))


def cache(features):
    """Five entries, and then NaN."""
    return Random(lambda rng: floats(np.where(np.arange(13)[:, None] < 5, rng.normal(size=(3, 13, features)), np.nan)))


QKV = normal(3, 3, 19, 7), normal(3, 3, 23, 7), normal(3, 3, 23, 5)
SEEN = np.array([np.arange(23) % 3 > 0, np.arange(23) < 0, np.arange(23) < 9]).reshape(3, 1, 1, 23)
TABLES = normal(5, 7), normal(5, 7)

ATTENTION = [
    same(F, "scaled_dot_product_attention", *QKV, choice([0, 1, -np.inf], 19, 23), scale=3),
    same(F, "scaled_dot_product_attention", *QKV, is_causal=True),
    row("attend", lambda scores, v: scores.softmax(-1) @ v, normal(3, 5, 7, scale=100), normal(7, 9)),
    row("masked_attention", attention, *QKV, SEEN),
    row(
        "grouped_query_attention",
        lambda *qkv, is_causal: attention(*qkv, is_causal=is_causal, enable_gqa=True),
        *(normal(3, 9, 19, 7), *QKV[1:]),
        is_causal=True,
    ),
    row("sliding_window_attention", sliding_window_attention, *[normal(3, 19, 7)] * 3, 5),
    row("kv_cache_update", kv_cache_update, normal(3, 11, 7), X, 6),
    row(
        "kv_cache_attention",
        kv_cache_attention,
        *(normal(9, 3, 7), normal(3, 3, 7), normal(3, 3, 5), cache(7), cache(5), 5),
    ),
    *(row("rope", rope, normal(3, 5, 14), *TABLES, interleaved) for interleaved in [False, True]),
    row("rope_tables", rope_tables, integers(100_000, 3, 5), 14),
    row("split_heads", split_heads, normal(3, 5, 21), 3),
    row("merge_heads", merge_heads, X),
]


def gated_mlp(x, gate, up, down):
    return F.linear(F.silu(F.linear(x, gate)) * F.linear(x, up), down)


def multi_head_attention(x, qkv, output, heads, qkv_bias, output_bias):
    module = torch.nn.MultiheadAttention(x.shape[-1], heads, batch_first=True)
    weights = dict(zip(module.state_dict(), [qkv, qkv_bias, output, output_bias], strict=True))
    return torch.func.functional_call(module, weights, (x, x, x))[0]


def llama_decoder_layer(x, cos, sin, attention_norm, query, key, value, output, mlp_norm, *mlp):
    normed = F.rms_norm(x, x.shape[-1:], attention_norm, 1e-5)
    q, k, v = (split_heads(F.linear(normed, w), len(w) // (2 * cos.shape[1])) for w in (query, key, value))
    mixed = attention(rope(q, cos, sin), rope(k, cos, sin), v, is_causal=True, enable_gqa=True)
    hidden = x + F.linear(merge_heads(mixed), output)
    return hidden + gated_mlp(F.rms_norm(hidden, x.shape[-1:], mlp_norm, 1e-5), *mlp)


def conv_batch_norm(x, weight, norm, stride=1):
    return F.batch_norm(F.conv2d(x, weight, None, stride, weight.shape[-1] // 2), *norm)


def resnet_block(x, *weights):
    return (conv_batch_norm(conv_batch_norm(x, *weights[:2]).relu(), *weights[2:]) + x).relu()


def resnet_bottleneck(x, *weights, stride):
    hidden = conv_batch_norm(conv_batch_norm(x, *weights[:2]).relu(), *weights[2:4], stride).relu()
    return (conv_batch_norm(hidden, *weights[4:6]) + conv_batch_norm(x, *weights[6:], stride)).relu()


def matrix(rows, columns):
    return normal(rows, columns, scale=columns**-0.5)


def convolution(outputs, inputs, size):
    return normal(outputs, inputs, size, size), uniform(4, outputs)


IMAGES = normal(3, 5, 9, 11)
MLP = matrix(19, 7), matrix(19, 7), matrix(7, 19)

BLOCKS = [
    row(
        "mlp",
        lambda x, up, down, up_bias, down_bias: F.linear(F.gelu(F.linear(x, up, up_bias)), down, down_bias),
        *(X, *MLP[1:], normal(19), normal(7)),
    ),
    row("gated_mlp", gated_mlp, X, *MLP),
    row(
        "multi_head_attention",
        multi_head_attention,
        *(normal(3, 7, 15), matrix(45, 15), matrix(15, 15), 3, normal(45), normal(15)),
    ),
    row(
        "llama_decoder_layer",
        llama_decoder_layer,
        *(X, normal(5, 3), normal(5, 3), normal(7), matrix(54, 7), matrix(18, 7), matrix(18, 7), matrix(7, 54)),
        *(normal(7), *MLP),
    ),
    row("conv_batch_norm", conv_batch_norm, IMAGES, *convolution(7, 5, 3), 2),
    row("resnet_block", resnet_block, IMAGES, *convolution(7, 5, 3), *convolution(5, 7, 3)),
    row(
        "resnet_bottleneck",
        resnet_bottleneck,
        *(IMAGES, *convolution(3, 5, 1), *convolution(3, 3, 3), *convolution(9, 3, 1), *convolution(9, 5, 1)),
        stride=2,
    ),
    row(
        "lstm_cell",
        lambda x, h, c, *weights: torch.lstm_cell(x, (h, c), *weights),
        *(normal(3, 7), normal(3, 5), normal(3, 5), matrix(20, 7), matrix(20, 5), normal(20), normal(20)),
    ),
    same(torch, "gru_cell", normal(3, 7), normal(3, 5), matrix(15, 7), matrix(15, 5), normal(15), normal(15)),
]

ROWS = PRODUCTS + ATTENTION + BLOCKS
