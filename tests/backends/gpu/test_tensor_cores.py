"""Products of bytes, and of a half float with another float, run on tensor cores and lose no bit."""

import ml_dtypes
import numpy as np
import pytest
from scheduled import normal, softmax

import akg
from akg.backends.gpu.sim import counting

SOURCE = """
op product[L: number, R: number](a: L[M, K], b: R[K, N]) -> (c) { c[i, j] = sum(a[i, k] * b[k, j] for k) }
op shifted(a: u8[M, K], b: i8[K, N], p: u8, q: i8[N]) -> (c) { c = matmul_integer(a, b, p, q) }
op linear[L: number, R: number](a: L[M, K], b: R[N, K]) -> (c) { c[i, j] = sum(a[i, k] * b[j, k] for k) }
op four_bit(x: f16[M, 2 * K], w: u8[N, K]) -> (y: f32[M, N]) {
  y[i, j] = sum(x[i, k] * ((w[j, k // 2] >> 4 * (k % 2) & 15) - 8) for k)
}
op attention(q: f16[H, L, D], k: f16[H, S, D], v: f16[H, S, D]) -> (y: f32[H, L, D]) {
  s[h, i, j] = sum(q[h, i, d] * k[h, j, d] for d) / 4
  y = softmax(s) @ v
}
"""


@pytest.fixture(scope="module")
def ops():
    return akg.loads(SOURCE, target="gpu:sim", dynamic=False)


def ptx(operator, *arguments):
    return next(
        data for name, data in operator.instance_for(*arguments).artifact.files.items() if "ptx" in name
    ).decode()


@pytest.mark.parametrize(("name", "left", "depth"), [("linear", np.int8, 144), ("product", np.uint8, 77)])
def test_bytes(ops, name, left, depth):
    random = np.random.default_rng(0)
    a, b = random.integers(0, 256, (35, depth)).astype(left), random.integers(-128, 128, (depth, 70), np.int8)
    given = a, b if name == "product" else b.T
    np.testing.assert_array_equal(ops[name](*given), a.astype(np.int32) @ b)
    assert "mma.sync.aligned.m16n8k32" in ptx(ops[name], *given)
    assert ("cp.async.cg" in ptx(ops[name], *given)) == (name == "linear")


@pytest.mark.parametrize("half", [np.float16, ml_dtypes.bfloat16])
def test_an_f32_operand_keeps_every_bit_and_every_special_value(ops, half):
    a, b = normal(35, 40), np.diag(normal(40)).astype(half)
    a[0, 0], a[1, 1], a[2, 2], a[3, 3], a[4, 4], a[5, 5] = 1e-44, 1.2345678e-36, np.inf, np.nan, 3.4028235e38, 1
    b[0, 0], b[1, 1], b[4, 4], b[5, 5] = 1024, 1, 0.5, np.inf
    with np.errstate(invalid="ignore"):
        want = (a[:, :, None].astype(float) * b.astype(float)).sum(1).astype(np.float32)
    np.testing.assert_array_equal(ops.product(a, b), want)
    assert "bf16.bf16" in ptx(ops.product, a, b)


def test_attention_moves_no_scores_through_global_memory(ops):
    heads, rows, keys, depth = 1, 256, 256, 32
    q, k, v = (normal(heads, n, depth, seed=seed, dtype=np.float16) for seed, n in enumerate((rows, keys, keys)))
    with counting() as counters:
        y = ops.attention(q, k, v)
    np.testing.assert_allclose(y, softmax(q.astype(float) @ k.swapaxes(1, 2) / 4) @ v, atol=2e-6)
    # Each block of 32 queries reads the keys and values once, and its queries once for each 64 keys at most.
    assert counters.used_bytes <= (k.nbytes + v.nbytes) * rows // 32 + q.nbytes * keys // 64 + y.nbytes
    assert len(counters.blocks) == 1
    assert ops.attention.instance_for(q, k, v).artifact.metadata["host"]["workspace"] == 0
    assert "f16.f16" in ptx(ops.attention, q, k, v) and "bf16.bf16" in ptx(ops.attention, q, k, v)


def test_bytes_less_their_zero_points(ops):
    random, operator = np.random.default_rng(0), ops.shifted
    a, b = random.integers(0, 256, (9, 70), np.uint8), random.integers(-128, 128, (70, 11), np.int8)
    arguments = a, b, np.uint8(255), np.resize(np.int8([-128, 127, 3]), 11)
    np.testing.assert_array_equal(operator(*arguments), (np.int32(a) - 255) @ (np.int32(b) - arguments[3]))
    assert "m16n8k32" in ptx(operator, *arguments)


def test_four_bit_weights_are_unpacked_on_their_way_to_the_tensor_cores(ops):
    x, packed = normal(9, 48, dtype=np.float16), np.random.default_rng(0).integers(0, 256, (11, 24), np.uint8)
    weights = np.stack([packed & 15, packed >> 4], -1).reshape(11, 48).astype(float) - 8
    np.testing.assert_allclose(ops.four_bit(x, packed), x @ weights.T, atol=1e-5)
    assert "f16.f16" in ptx(ops.four_bit, x, packed)


def test_the_gradient_of_attention_holds_no_scores(ops):
    q = np.zeros((32, 2048, 64), np.float16)
    module, _ = ops.attention.vjp("q", "k", "v").compilation(q, q, q, np.float32(q)).scheduled()
    assert module.workspace.constant < 16 * q.nbytes  # the scores would take 64 times
