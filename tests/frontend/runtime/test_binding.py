"""`operator.bind`, and the passes on weights behind it."""

import pickle

import ml_dtypes
import numpy as np
import pytest
import torch
import torch.nn.functional as F

import akg

ops = akg.loads("""
op dense[T: float](x: T[M, K], w: T[N, K], b: T[N], slope: float = 0) -> (y) { y = leaky_relu(linear(x, w, b), slope) }
op quantised(x: f32[M, K], q: i8[K, N], scale: f32[N]) -> (y) { y = x @ (q * scale) }
op tied(at: i64[M], table: f32[V, K]) -> (y) { y = embedding(at, table) @ transpose(table) }
op both_ways(x: f32[M, K], w: f32[K, K]) -> (y) { y = x @ w @ transpose(w) }
op adapted(x: f32[M, K], w: f32[K, N], a: f32[K, R], b: f32[R, N]) -> (y) { y = x @ (w + a @ b) }
op recur(x: f32[S, M, K], w: f32[K, K]) -> (h: f32[M, K]) { h = 0; for t in range(S) { h = tanh(x[t, :, :] + h @ w) } }
op pick(x: f32[N], table: f32[V], at: i64[N]) -> (y: f32[N]) { y[i] = x[i] + table[at[i]] }
op only_weights(x: f32[N], w: f32[N]) -> (y, z) { y = w * 2; z = w }
op step(inout p: f32[N], g: f32[N], rate: f32) { p -= rate * g }
op block(x: f32[N, C, H, W], w1: f32[F, C, 3, 3], mean: f32[F], variance: f32[F], gain: f32[F], shift: f32[F],
         depthwise: f32[F, 1, 3, 3], w2: f32[G, F, 1, 1]) -> (y) {
  c = conv2d(x, w1, padding = 1)
  n[b, f, i, j] = (c[b, f, i, j] - mean[f]) * rsqrt(variance[f] + 1e-5) * gain[f] + shift[f]
  y = max_pool2d(conv2d(depthwise_conv2d(relu(n), depthwise, padding = 1, stride = 2), w2), 2)
}
""")


def floats(*shape, seed=0):
    return np.random.default_rng(sum(shape) + seed).standard_normal(shape).astype(np.float32)


def inputs_of(operator, *arguments):
    """The type and shape of each input of the compiled program."""
    parameters = operator.compilation(*arguments).program.interface.parameters
    return [(str(p.tensor.type), [size.known for size in p.tensor.shape]) for p in parameters if p.role == "in"]


def portable(name):
    """For a target whose panels are 16 wide."""
    return ops(target="cpu:x86-64-v3")[name]


@pytest.mark.parametrize("columns", [1, 5, 16, 37, 96])
def test_a_bound_layer_is_right_for_any_rows(columns):
    w, b = floats(columns, 24), floats(columns)
    layer = ops.dense.bind(w=w, b=b, slope=0.5)
    assert list(layer.parameters) == ["x"]
    for rows in (1, 3, 20, 50, 0, 77):
        y = (x := floats(rows, 24)) @ w.T + b
        np.testing.assert_allclose(layer(x), np.where(y > 0, y, y / 2), atol=2e-5)


def test_values_are_copied_when_they_are_bound():
    w, x = floats(40, 8), floats(2, 8)
    layer, want = ops.dense.bind(w=w).bind(b=[1] * 40), np.maximum(x @ w.T + 1, 0)
    w[:] = 0
    np.testing.assert_allclose(layer(x), want, atol=1e-5)


def test_instances_share_one_packed_copy():
    layer = ops.dense.bind(w=floats(40, 8), b=floats(40))
    for rows in (1, 2, 30, 31, 32):
        layer(floats(rows, 8))
    assert [len(weight.prepared) for weight in layer._weights.values()] == [1, 1]


def test_the_last_panel_is_padded():
    layer = portable("dense").bind(w=floats(37, 8), b=floats(37))
    assert ("f32", [3, 8, 16]) in inputs_of(layer, floats(4, 8))


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_half_weights_stay_narrow(dtype):
    x, w, b = (array.astype(dtype) for array in (floats(20, 8), floats(40, 8), floats(40)))
    assert all(type != "f32" for type, _ in inputs_of(ops.dense.bind(w=w, b=b), x))
    want = np.maximum(x.astype("f4") @ w.astype("f4").T + b.astype("f4"), 0)
    np.testing.assert_allclose(ops.dense.bind(w=w, b=b)(x).astype("f4"), want, rtol=2**-8, atol=1e-5)


@pytest.mark.parametrize("rows", [1, 4, 40])
def test_int8_stays_int8(rows):
    x, q, scale = floats(rows, 24), (floats(24, 37) * 30).astype(np.int8), floats(37)
    assert inputs_of(portable("quantised").bind(q=q, scale=scale), x)[:2] == [("i8", [3, 24, 16]), ("f32", [37])]
    np.testing.assert_allclose(ops.quantised.bind(q=q, scale=scale)(x), x @ (q * scale), rtol=1e-4, atol=1e-3)


def test_a_tied_embedding_is_stored_once():
    at, table = np.array([0, 49, 17]), floats(50, 8)
    assert inputs_of(portable("tied").bind(table=table), at) == [("f32", [4, 8, 16]), ("i64", [3])]
    tied = ops.tied.bind(table=table)
    np.testing.assert_allclose(tied(at), table[at] @ table.T, atol=1e-5)
    for outside in (50, -1):  # the first lies within the padding
        with pytest.raises(akg.BoundsError, match=f"index {outside} is out of range"):
            tied(np.array([0, outside, 1]))


def test_a_weight_is_packed_for_each_way_that_it_is_used():
    x, w = floats(7, 40), floats(40, 40)
    np.testing.assert_allclose(ops.both_ways.bind(w=w)(x), x @ w @ w.T, atol=1e-3)


def test_arithmetic_on_weights_is_done_once():
    x, w, a, b = floats(5, 20), floats(20, 32), floats(20, 2), floats(2, 32)
    assert inputs_of(portable("adapted").bind(w=w, a=a, b=b), x) == [("f32", [2, 20, 16]), ("f32", [5, 20])]
    np.testing.assert_allclose(ops.adapted.bind(w=w, a=a, b=b)(x), x @ (w + a @ b), atol=1e-4)


def test_a_weight_within_a_loop():
    x, w, want = floats(4, 3, 40), floats(40, 40) / 8, np.zeros((3, 40))
    for row in x:
        want = np.tanh(row + want @ w)
    np.testing.assert_allclose(ops.recur.bind(w=w)(x), want, atol=1e-5)


def test_a_bad_bound_index_is_still_reported():
    with pytest.raises(akg.BoundsError, match="index 3 is out of range"):
        ops.pick.bind(table=floats(3), at=np.array([0, 3]))(floats(2))


def test_results_that_depend_on_weights_alone_are_fresh_arrays():
    bound = ops.only_weights.bind(w=np.ones(3, np.float32))
    for _ in range(2):
        y, z = bound(floats(3))
        assert (y.tolist(), z.tolist()) == ([2] * 3, [1] * 3)
        y[:] = z[:] = 0


@pytest.mark.parametrize("channels", [3, 32])
def test_a_block_of_convolutions(channels):
    x = floats(2, channels, 9, 12)
    weights = {"w1": floats(40, channels, 3, 3), "depthwise": floats(40, 1, 3, 3), "w2": floats(20, 40, 1, 1)}
    weights |= {name: floats(40, seed=n) for n, name in enumerate(["mean", "gain", "shift"])}
    weights["variance"] = floats(40) ** 2 + 1
    t = {name: torch.from_numpy(array) for name, array in weights.items()}
    want = F.conv2d(torch.from_numpy(x), t["w1"], padding=1)
    want = F.batch_norm(want, t["mean"], t["variance"], t["gain"], t["shift"]).relu()
    want = F.max_pool2d(F.conv2d(F.conv2d(want, t["depthwise"], None, 2, 1, 1, 40), t["w2"]), 2)
    np.testing.assert_allclose(ops.block.bind(**weights)(x), want, rtol=1e-4, atol=2e-3)

    stored = [shape for _, shape in inputs_of(portable("block").bind(**weights), x)]
    assert stored.count([40]) == 2, "the norm is one scale and one shift"
    assert [1, 1, 2, 40, 16] in stored
    assert [1, 3, 3, 40] in stored, "the depthwise weight follows its channels-last images"


def test_a_bound_operator_updates_in_place():
    ops.step.bind(rate=0.5)(p := np.ones(2, np.float32), np.ones(2, np.float32))
    assert p.tolist() == [0.5, 0.5]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"p": floats(2)}, "p is updated in place"),
        ({"rat": 1}, "did you mean rate"),
        ({"g": None}, "needs a value for g"),
    ],
)
def test_what_cannot_be_bound_is_refused(values, message):
    with pytest.raises(akg.CallError, match=message):
        ops.step.bind(**values)


def test_an_argument_that_does_not_fit_the_weights_is_refused():
    with pytest.raises(akg.CallError, match="K is"):
        ops.dense.bind(w=floats(4, 8), b=floats(4))(floats(2, 9))


def test_an_argument_that_does_not_fit_a_bound_weight_is_named():
    bound = akg.loads("op f(x: f32[M, K], w: f32[K, N]) -> (y) { y = x @ w }").f.bind(w=np.ones((20, 4), np.float32))
    with pytest.raises(akg.CallError, match=r"K is 21; that parameter is bound, and this call gives x: f32\[2, 21\]"):
        bound(np.ones((2, 21), np.float32))


def test_an_operator_that_was_never_called_can_be_pickled():
    bound = akg.loads("op f(x: f32[N], w: f32[N]) -> (y) { y = x * w }").f.bind(w=[2, 3])
    assert pickle.loads(pickle.dumps(bound))([1, 10]).tolist() == [2, 30]


def test_a_kernel_says_how_to_bind():
    kernel = akg.loads("op f(x: f32[N], w: f32[N]) -> (y) { y = x * w }\nkernel k = f(x: f32[2])").k
    with pytest.raises(akg.CallError, match="k is a kernel, which is compiled already; bind its operator"):
        kernel.bind(w=floats(2))
