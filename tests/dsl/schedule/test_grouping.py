"""Each kind of fusion happens by default, keeps its intermediates out of memory, and gives the right values."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scheduled import assert_close, compiled, normal, softmax

from akg.dsl.ir.expression import Apply
from akg.dsl.ir.kernel import Contract, Map, Reduce, expressions_of
from akg.dsl.ir.traversal import walk

ATTENTION = """
op f(q: f32[H, S, D], k: f32[H, S, D], v: f32[H, S, D]) -> (o: f32[H, S, D]) {
  s[h, i, j] = sum(q[h, i, d] * k[h, j, d] for d) / sqrt(D) if j <= i else -inf
  o = softmax(s) @ v
}"""


def blur(x):
    across = (x[:, :-2] + x[:, 1:-1] + x[:, 2:]) / 3
    return (across[:-2] + across[1:-1] + across[2:]) / 3


def through_torch(function):
    return lambda *arrays: function(*map(torch.from_numpy, arrays)).numpy()


ONE_KERNEL = {
    "several outputs": (
        "op f(x: f32[M, N]) -> (a, b) { e = exp(x); a = e + 1; b = e * x }",
        [(301, 517)],
        lambda x: (np.exp(x) + 1, np.exp(x) * x),
    ),
    "siblings": (
        "op f(x: f32[M, N]) -> (a, b) { a = reduce_max(x, 1); b = reduce_sum(x * x, 1) }",
        [(301, 517)],
        lambda x: (x.max(1), (x * x).sum(1)),
    ),
    "reductions over one row": (
        "op f(x: f32[M, N]) -> (y) { y = softmax(layer_norm(x)) }",
        [(301, 517)],
        lambda x: softmax((x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)),
    ),
    "reductions over one column": (
        "op f(x: f32[M, N]) -> (y) { y = softmax(x, axis = 0) }",
        [(61, 2517)],
        lambda x: softmax(x.T).T,
    ),
    "reshape and transpose": (
        "op f(x: f32[M, 96]) -> (y) { y = reshape(moveaxis(reshape(exp(x), [M, 4, 24]), 1, 0), [4 * M, 24]) + 1 }",
        [(301, 96)],
        lambda x: np.exp(x).reshape(-1, 4, 24).transpose(1, 0, 2).reshape(-1, 24) + 1,
    ),
    "a halo": (
        """op f(x: f32[H, W]) -> (y: f32[H - 2, W - 2]) {
          across: f32[H, W - 2]
          across[i, j] = mean(x[i, j + d] for d in range(3))
          y[i, j] = mean(across[i + d, j] for d in range(3))
        }""",
        [(701, 903)],
        blur,
    ),
    "a prologue and an epilogue": (
        "op f(a: f32[M, K], b: f32[K, N]) -> (y) { y = relu(tanh(a) @ b + 1) }",
        [(403, 65), (65, 77)],
        lambda a, b: np.maximum(np.tanh(a) @ b + 1, 0),
    ),
    "convolution and pooling": (
        "op f(x: f32[N, C, H, W], w: f32[F, C, 3, 3]) -> (y) { y = max_pool2d(relu(conv2d(x, w, padding = 1)), 2, 2) }",
        [(2, 3, 67, 71), (13, 3, 3, 3)],
        through_torch(lambda x, w: F.max_pool2d(F.relu(F.conv2d(x, w, padding=1)), 2)),
    ),
    "attention": (
        ATTENTION,
        [(3, 203, 24)] * 3,
        through_torch(lambda q, k, v: F.scaled_dot_product_attention(q, k, v, is_causal=True)),
    ),
}


@pytest.mark.parametrize(("source", "shapes", "twin"), ONE_KERNEL.values(), ids=ONE_KERNEL)
def test_it_is_one_kernel_with_no_workspace(source, shapes, twin):
    arguments = [normal(*shape, seed=n) for n, shape in enumerate(shapes)]
    found = compiled(source, *arguments)
    assert (len(found.kernels), found.module.workspace.known) == (1, 0)
    assert_close(found.result, twin(*(a.astype(float) for a in arguments)))


def test_column_sums_share_the_pass_that_computes_their_terms():
    x = normal(3001, 130)
    found = compiled("op f(x: f32[M, N]) -> (y, s) { y = exp(x); s = reduce_sum(y, 0) }", x)
    assert found.steps(Reduce)[0].stores
    assert found.module.workspace.known < x.nbytes / 8
    assert_close(found.result[1], np.exp(x.astype(float)).sum(0))


def test_long_attention_holds_a_few_rows_of_scores():
    q = np.zeros((2, 8192, 64), np.float32)
    found = compiled(ATTENTION, q, q, q, run=False)
    assert found.module.workspace.known == 0
    assert found.kernels[0].scratch.known < 1 << 20


def test_a_causal_mask_shortens_both_contractions():
    q = normal(1, 512, 32)
    scores, values = compiled(ATTENTION, q, q, q, run=False).steps(Contract)
    assert scores.columns.extent.terms
    assert values.reduced[0].extent.terms


def test_a_row_that_is_masked_whole_is_still_nan():
    q = normal(1, 300, 8)
    result = compiled(ATTENTION.replace("j <= i", "j < i - 100"), q, q, q).result
    assert np.isnan(result[0, :101]).all()
    assert np.isfinite(result[0, 101:]).all()


def operations_in(found):
    roots = [part for step in found.steps(Map) for part in expressions_of(step)]
    return sorted(node.operation for node in walk(*roots) if isinstance(node, Apply))


def test_repeated_dead_and_constant_work_is_dropped():
    source = "op f(x: f32[N]) -> (y) { a = exp(x); b = exp(x); dead = log(x); two: f32 = 2; y = a / b + two * two }"
    assert operations_in(compiled(source, normal(9))) == ["add", "div", "exp"]


def test_intermediates_share_the_workspace():
    x = normal(1024)
    found = compiled("op f(x: f32[N]) -> (y) { y = sin(sin(sin(sin(sin(sin(x)))))) }", x, fuse=False)
    assert (len(found.kernels), found.module.workspace.known) == (6, 2 * x.nbytes)


def test_a_value_is_not_inlined_past_a_change_of_its_input():
    x = np.arange(5000, dtype=np.float32)
    found = compiled("op f(inout x: f32[N]) -> (y) { old = x[::-1] + 1; x = x * 2; y = old + x }", x)
    np.testing.assert_array_equal(found.result, np.arange(5000)[::-1] + 1 + 2 * np.arange(5000))


def test_a_long_chain_compiles():
    body = "\n".join(f"t{n + 1} = t{n} + x" for n in range(400))
    found = compiled(f"op f(x: i32[N]) -> (y) {{\nt0 = x\n{body}\ny = t400\n}}", np.int32([1, 2]))
    assert found.result.tolist() == [401, 802]


def test_a_result_that_is_used_again_is_computed_in_its_output():
    x = normal(40, 40)
    found = compiled("op f(x: f32[N, N]) -> (a, b) { t = x @ x; u = t @ transpose(t, [1, 0]); a = t; b = u }", x)
    assert not found.module.buffers
    assert_close(found.result[1], (t := x.astype(float) @ x) @ t.T)
    assert_close(found.result[0], t)


def test_a_local_that_changes_after_its_copy_stays_apart_from_the_output():
    x = normal(9)
    found = compiled("op f(x: f32[9]) -> (a, b) { t = x + 1; t[1] = 5; a = t; t[0] = 7; b = t * 2 }", x)
    np.testing.assert_array_equal(found.result[0], [x[0] + 1, 5, *(x[2:] + 1)])
    np.testing.assert_array_equal(found.result[1], [14, 10, *((x[2:] + 1) * 2)])
