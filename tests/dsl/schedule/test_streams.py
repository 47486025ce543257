import numpy as np
import pytest
from scheduled import assert_close, compiled, normal, softmax

import akg
from akg.dsl.analysis.footprints import Interval
from akg.dsl.ir.kernel import Contract, For
from akg.dsl.schedule.tiling import Tiling

MIB = 1 << 20
SPELLINGS = {
    "library": "y = scaled_dot_product_attention(q, k, v, attn_mask = bias, scale = 1)",
    "softmax": "y = softmax(q @ transpose(k) + bias) @ v",
    "formulas": """
      s[i, j] = sum(q[i, d] * k[j, d] for d) + bias[i, j]
      top[i] = max(s[i, j] for j)
      e[i, j] = exp(s[i, j] - top[i])
      total[i] = sum(e[i, j] for j)
      p[i, j] = e[i, j] / total[i]
      y[i, d] = sum(p[i, j] * v[j, d] for j)""",
}
CAUSAL = """op f(q: f32[L, D], k: f32[S, D], v: f32[S, D]) -> (y) {
  s[i, j] = sum(q[i, d] * k[j, d] for d) / 8 if 0 <= i - j < WINDOW else -inf
  y = softmax(s) @ v
}"""
HEAD_LOSS = """op f(x: f32[B, D], w: f32[V, D], target: i64[B]) -> (loss: f32) {
  z[b, v] = sum(x[b, d] * w[v, d] for d)
  top[b] = max(z[b, v] for v)
  total[b] = sum(exp(z[b, v] - top[b]) for v)
  loss = mean(top[b] + log(total[b]) - sum(x[b, d] * w[target[b], d] for d) for b)
}"""


def attention(body):
    return f"op f(q: f32[L, D], k: f32[S, D], v: f32[S, D], bias: f32[L, S]) -> (y: f32[L, D]) {{ {body}\n}}"


def is_streamed(found):
    return any(each.space and each.space.key.endswith("in blocks") for each in found.trace.kernels)


def bytes_beyond_arguments(found, threads=2):
    return found.module.workspace.constant + threads * max(kernel.scratch.constant for kernel in found.kernels)


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_attention_is_streamed_however_it_is_spelt_and_wherever_its_maximum_lies(spelling):
    q, k, v, bias = normal(200, 32), normal(9001, 32), normal(9001, 32, seed=1), np.zeros((200, 9001), np.float32)
    bias[0], bias[1] = np.linspace(-300, 300, 9001), np.linspace(300, -300, 9001)
    bias[2, :8900], bias[3, 5:] = -np.inf, -np.inf
    bias[4, :8900], bias[4, 8900:] = -np.inf, -200
    bias[5, :8900] = np.finfo(np.float32).min
    bias[6, 4000], bias[7, 4000], bias[8] = np.nan, np.inf, -np.inf
    found = compiled(attention(SPELLINGS[spelling]), q / 8, k, v, bias)
    with np.errstate(invalid="ignore"):
        want = softmax((q / 8).astype(float) @ k.T + bias) @ v
    if spelling == "library":
        want[8] = 0  # a query that sees no key
    assert is_streamed(found)
    np.testing.assert_allclose(found.result, want, atol=5e-5)


@pytest.mark.parametrize("window", [3000, 99999])
def test_blocks_that_a_mask_hides_are_skipped(window):
    q, k, v = (normal(5003, 32, seed=n) for n in range(3))
    found, distance = compiled(CAUSAL.replace("WINDOW", str(window)), q, k, v), np.subtract(*np.ogrid[:5003, :5003])
    assert is_streamed(found)
    assert_close(found.result, softmax(np.where((distance >= 0) & (distance < window), q @ k.T / 8, -np.inf)) @ v)
    [kernel] = found.kernels
    assert any(step.axis.extent.terms for step in found.steps(For) if step.axis.symbol.name.startswith("block"))
    assert kernel.scratch.constant < MIB


def test_attention_at_any_length_fits_the_cache():
    q = np.zeros((32768, 128), np.float32)
    assert bytes_beyond_arguments(compiled(CAUSAL.replace("WINDOW", "32768"), q, q, q, run=False)) < 2 * MIB


def test_one_instance_streams_every_length():
    operator = akg.loads(attention(SPELLINGS["softmax"]), dynamic=["L", "S"]).f
    for queries, keys in [(3, 0), (1, 1), (70, 512), (130, 513), (5, 3000)]:
        arguments = normal(queries, 32) / 8, normal(keys, 32), normal(keys, 32, seed=1), normal(queries, keys)
        q, k, v, bias = arguments
        want = softmax(q.astype(float) @ k.T + bias) @ v if keys else np.zeros((queries, 32))
        np.testing.assert_allclose(operator(*arguments), want, atol=1e-5)
    assert max(kernel.scratch for kernel in operator.explain(*arguments).facts.kernels) < MIB


def test_a_language_models_loss_holds_no_logits():
    x, w = np.zeros((4096, 768), np.float32), np.zeros((50257, 768), np.float32)
    assert bytes_beyond_arguments(compiled(HEAD_LOSS, x, w, np.arange(4096), run=False)) < 16 * MIB
    x, w, target = normal(600, 64), normal(30011, 64) / 4, np.arange(600) * 7
    found, z = compiled(HEAD_LOSS, x, w, target), x.astype(float) @ w.T
    assert is_streamed(found)
    assert_close(found.result, np.mean(np.log(np.exp(z).sum(1)) - z[np.arange(600), target]))


@pytest.mark.parametrize("term", ["exp(s[i, j] - top[i]) ** 2", "exp(2 * s[i, j] - top[i])", "s[i, j] - top[i]"])
def test_a_sum_that_depends_on_the_maximum_in_another_way_waits_for_it(term):
    source = f"""op f(q: f32[L, D], k: f32[S, D]) -> (y) {{
      s[i, j] = sum(q[i, d] * k[j, d] for d)
      top[i] = max(s[i, j] for j)
      y[i] = sum({term} for j)
    }}"""
    q, k = normal(100, 16) / 4, normal(20000, 16)
    s = q.astype(float) @ k.T
    want = eval(term.replace("[i, j]", "").replace("[i]", ""), {"exp": np.exp, "s": s, "top": s.max(1, keepdims=True)})
    assert_close(compiled(source, q, k).result, want.sum(1))


@pytest.mark.parametrize(("rows", "depth", "columns"), [(700, 20011, 500), (30, 60000, 40)])
def test_a_long_product_packs_one_block_at_a_time(rows, depth, columns):
    a, b = normal(rows, depth), normal(depth, columns)
    found = compiled("op f(a: f32[M, K], b: f32[K, N]) -> (c) { c = a @ b }", a, b)
    assert all(step.reduced[0].extent.known != depth for step in found.steps(Contract))
    assert_close(found.result, a.astype(float) @ b)


def test_a_dropped_block_is_caught(monkeypatch):
    whole = Tiling.blocks_to_run
    monkeypatch.setattr(Tiling, "blocks_to_run", lambda self: Interval(whole(self).first + 1, whole(self).last))
    with pytest.raises(akg.InternalError, match="do not run each term"):
        compiled(CAUSAL.replace("WINDOW", "9999"), *[normal(5003, 32)] * 3, run=False)


@pytest.mark.parametrize("mask", ["j <= i", "j > i", "i - 8 < j and j <= i", "i > 5"])
@pytest.mark.parametrize("stored", [False, True])
def test_a_masked_sum_may_use_the_maximum_of_the_whole_row(mask, stored):
    term = "exp(s[i, j] - top[i])"
    source = f"""op f(q: f32[L, D], k: f32[S, D], v: f32[S, D]) -> (y) {{
      s[i, j] = sum(q[i, d] * k[j, d] for d)
      top[i] = max(s[i, j] for j)
      {f"e[i, j] = {term} if {mask} else 0" if stored else ""}
      y[i, d] = sum({"e[i, j]" if stored else term} * v[j, d] for j if {mask})
    }}"""
    q, k, v = normal(700, 16), normal(1301, 16), normal(1301, 16, seed=1)
    s, (i, j) = q.astype(float) @ k.T, np.ogrid[:700, :1301]
    counts = eval(f"({mask.replace(' and ', ') & (')})", {"i": i, "j": j})
    want = (np.exp(s - s.max(1, keepdims=True)) * counts) @ v
    np.testing.assert_allclose(akg.loads(source, dynamic=True).f(q, k, v), want, atol=1e-4)


@pytest.mark.parametrize("shape", [(1, 1, 32768, 128), (5, 2, 1024, 128)])
def test_unmasked_attention_with_wide_heads_needs_no_workspace_on_a_small_cache(shape):
    q = np.zeros(shape, np.float32)
    assert akg.ops(target="cpu:x86-64-v3").scaled_dot_product_attention.explain(q, q, q).facts.fused.workspace == 0
