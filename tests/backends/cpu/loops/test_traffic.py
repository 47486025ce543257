"""What is done for the caches' sake happens where it should, and changes no result."""

import ctypes

import numpy as np
import pytest
from scheduled import assert_close, compiled, normal, softmax

import akg
from akg.backends.cpu.codegen import emit_module
from akg.backends.cpu.targets import find_target


def llvm_of(source, *arguments, target="cpu:x86-64-v3"):
    found = compiled(source, *arguments, run=False, target=target)
    return str(emit_module(found.module, find_target(target), "f"))


DOUBLE = "op f(x: f32[N]) -> (y: f32[N]) { y = x * 2 }"
SOFTMAX = "op f(x: f32[M, N]) -> (y) { y = softmax(x) }"


def test_only_a_result_that_outgrows_the_caches_is_streamed():
    assert "nontemporal" in llvm_of(DOUBLE, np.empty(1 << 24, np.float32))
    assert "nontemporal" not in llvm_of(DOUBLE, np.empty(1 << 18, np.float32))


@pytest.mark.parametrize("shift", [0, 1, 8])
def test_a_streamed_result_may_lie_anywhere(shift):
    x = np.arange(1 << 25, dtype=np.float32)
    room = np.zeros(len(x) + 32, np.float32)
    start = -room.ctypes.data % 64 // ctypes.sizeof(ctypes.c_float) + shift
    akg.loads(DOUBLE).f(x, out=room[start : start + len(x)])
    assert np.array_equal(room[start : start + len(x)], x * 2)
    assert not room[:start].any() and not room[start + len(x) :].any()


def test_a_busy_pass_fetches_the_next_tile():
    x = normal(4001, 1003)
    assert "llvm.prefetch" in llvm_of(SOFTMAX, x)
    assert "llvm.prefetch" not in llvm_of(SOFTMAX, x[:20])
    assert_close(compiled(SOFTMAX, x).result, softmax(x))


@pytest.mark.parametrize("shape", [(3, 1001, 517), (11, 517, 1001), (37, 9001, 61)])
@pytest.mark.parametrize(("kind", "twin"), [("sum", np.sum), ("min", np.min)])
def test_contractions_in_k_blocks(shape, kind, twin):
    a, b = normal(*shape[:2]), normal(*shape[1:], seed=1)
    source = f"op f(a: f32[M, K], b: f32[K, N]) -> (c: f32[M, N]) {{ c[i, j] = {kind}(a[i, k] * b[k, j] for k) }}"
    assert_close(compiled(source, a, b).result, twin(a.astype(float)[:, :, None] * b, 1))


@pytest.mark.parametrize("rows", [9, 12, 203])
def test_long_rows_that_are_folded_four_at_a_time_keep_their_order(rows):
    source = """op f(x: f32[M, N], w: f32[M]) -> (total, best) {
      total[j] = sum(x[i, j] * w[i] for i)
      best[j] = argmax(x[i, j] for i)
    }"""
    x, w = normal(rows, 2500).round(), normal(rows).round()
    total, best = akg.loads(source).f(x, w)
    np.testing.assert_array_equal(total, w @ x)
    np.testing.assert_array_equal(best, x.argmax(0))
