"""The operators of `com.microsoft` that optimised transformers use, against PyTorch."""

import numpy as np
import onnx
import torch
import torch.nn.functional as F
from networks import normal

import akg


def floats(*shape):
    return normal(*shape, dtype=torch.float32)


def check(kind, inputs, wanted, **attributes):
    """An input that is None is left out, and so is an output."""
    given = {f"x{n}": np.asarray(x) for n, x in enumerate(inputs) if x is not None}
    taken = {f"y{n}": np.asarray(y) for n, y in enumerate(wanted) if y is not None}
    names = [["" if x is None else f"{c}{n}" for n, x in enumerate(xs)] for c, xs in (("x", inputs), ("y", wanted))]
    node = onnx.helper.make_node(kind, *names, domain="com.microsoft", **attributes)
    infos = [
        [onnx.helper.make_tensor_value_info(k, onnx.helper.np_dtype_to_tensor_dtype(v.dtype), v.shape) for k, v in side]
        for side in (given.items(), taken.items())
    ]
    opsets = [onnx.helper.make_opsetid("", 18), onnx.helper.make_opsetid("com.microsoft", 1)]
    model = onnx.helper.make_model(onnx.helper.make_graph([node], kind, *infos), opset_imports=opsets, ir_version=10)
    results = akg.from_onnx(model, target="reference")(**given)
    for got, want in zip(results if len(taken) > 1 else [results], taken.values(), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5, strict=True)


def heads(x, count):
    return x.unflatten(2, (count, -1)).transpose(1, 2)


def attended(q, k, v, shown):
    return F.scaled_dot_product_attention(q, k, v, shown, enable_gqa=True).transpose(1, 2).flatten(2)


def rotated(x, angles):
    first, second = x.chunk(2, -1)
    return torch.cat([first * angles.cos() - second * angles.sin(), second * angles.cos() + first * angles.sin()], -1)


X, SCALE, SHIFT, ANGLES = floats(2, 3, 32), floats(32), floats(33)[1:], floats(8, 8)


def test_layers():
    skip = X.flip(0)
    total = X + skip + SHIFT
    normalised = F.layer_norm(total, [32], SCALE, -SHIFT, 1e-5)
    check("SkipLayerNormalization", [X, skip, SCALE, -SHIFT, SHIFT], [normalised, None, None, total], epsilon=1e-5)
    check("SkipSimplifiedLayerNormalization", [X, skip, SCALE], [F.rms_norm(X + skip, [32], SCALE)], epsilon=1e-7)
    check("BiasGelu", [X, SHIFT], [F.gelu(X + SHIFT)])
    check("FastGelu", [X], [F.gelu(X, approximate="tanh")])
    check("FusedMatMul", [X, skip], [X @ skip.mT / 2], transB=1, alpha=0.5)


def test_embeddings():
    tokens, kinds = torch.tensor([[4, 0, 2]], dtype=torch.int32), torch.tensor([[1, 1, 0]], dtype=torch.int32)
    words, places, segments = floats(5, 32), floats(4, 32), floats(2, 32)
    wanted = F.layer_norm(words[tokens] + places[:3] + segments[kinds], [32], SCALE, SHIFT)
    inputs = [tokens, kinds, words, places, segments, SCALE, SHIFT, kinds]
    check("EmbedLayerNormalization", inputs, [wanted, np.int32([2])], epsilon=1e-5)


def test_attention_with_padding():
    weight, bias, lengths = floats(32, 96) / 6, floats(96), torch.tensor([3, 2], dtype=torch.int32)
    parts, shown = (X @ weight + bias).chunk(3, 2), torch.arange(3) < lengths[:, None]
    wanted = attended(*(heads(each, 4) for each in parts), shown[:, None, None])
    check("Attention", [X, weight, bias, lengths], [wanted], num_heads=4)
    check("MultiHeadAttention", [*parts, None, shown.int()], [wanted], num_heads=4)


def test_rotary_embedding():
    positions = torch.tensor([[0, 1, 2], [5, 3, 7]])
    wanted = rotated(heads(X, 2), ANGLES[positions][:, None]).transpose(1, 2).flatten(2)
    check("RotaryEmbedding", [X, positions, ANGLES.cos(), ANGLES.sin()], [wanted])


def test_grouped_queries_extend_their_cache():
    q, k, v, past = X[:1], X[1:, :, :16], X[1:, :, 16:], floats(1, 1, 2, 16)
    keys, values = torch.cat([past, rotated(k[:, None], ANGLES[2:5])], 2), torch.cat([-past, v[:, None]], 2)
    wanted = attended(rotated(heads(q, 2), ANGLES[2:5]), keys, values, torch.ones(3, 5).tril(2).bool())
    inputs = [q, k, v, past, -past, np.int32([4]), np.int32(5), ANGLES.cos(), ANGLES.sin()]
    check("GroupQueryAttention", inputs, [wanted, keys, values], num_heads=2, kv_num_heads=1, do_rotary=1)
