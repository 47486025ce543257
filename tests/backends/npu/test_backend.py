import numpy as np
import pytest
from elementwise import EXACT
from scheduled import assert_close, compiled, normal, softmax

import akg
from akg.backends.npu import Npu, vendor

DOUBLE = "op twice[T: number](x: T[N]) -> (y) {\n  y = x + x\n}"


@pytest.mark.parametrize(("dtype", "name"), [(np.float64, "f64"), (np.uint32, "u32")])
def test_a_type_that_the_chip_lacks_is_refused_with_its_line(dtype, name):
    with pytest.raises(akg.CompileError, match=rf":2:\d+: error: .*{name}"):
        akg.loads(DOUBLE, target="npu:sim").twice(np.ones(3, dtype))


def test_f64_inside_a_kernel_is_refused_with_its_line():
    ops = akg.loads("op wide(x: f32[N]) -> (y) {\n  y = f32(exp(f64(x)))\n}", target="npu:sim")
    with pytest.raises(akg.CompileError, match=r":2:\d+: error: the NPU cannot compute f64"):
        ops.wide(np.ones(3, np.float32))


def test_the_host_computes_fractions_of_dynamic_sizes():
    ops = akg.loads("op scale(x: f32[N]) -> (y) { y = x / sqrt(N) }", target="npu:sim")
    for size in range(2, 12):
        np.testing.assert_allclose(ops.scale(np.ones(size, np.float32)), np.full(size, size**-0.5), 1e-6)


def test_the_device_target_builds_but_does_not_run():
    with pytest.raises(akg.Error, match="npu:sim"):
        akg.loads(DOUBLE, target="npu").twice(np.ones(3, np.float32))


def test_missing_tools_are_named(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(vendor, "installation", lambda: None)
    lacks = Npu().lacks(Npu().target("npu:sim"))
    assert "akg[npu]" in lacks.to_build[0]
    assert "mlir-19-tools" in lacks.to_run[-1]


def test_remainders_of_floats_are_exact():
    ops = akg.loads("op rest(a: f32[N], b: f32[N]) -> (y) { y = fmod(a, b) }", target="npu:sim")
    a, b = np.random.default_rng(0).integers(1, 0x7F800000, (2, 5000), np.int32).view(np.float32)
    np.testing.assert_array_equal(ops.rest(a, b), np.fmod(a, b))


@pytest.mark.parametrize("name", ["expm1", "log1p", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh", "erfc", "exp2"])
def test_composed_functions_are_within_four_ulps(name):
    sizes = np.concatenate([np.geomspace(1e-30, 1e30, 20_000), np.linspace(0, 12, 50_000), np.linspace(12, 90, 5000)])
    x = np.concatenate([sizes, -sizes]).astype(np.float32)
    got = akg.loads(f"op f(x: f32[N]) -> (y) {{ y = {name}(x) }}", target="npu:sim").f(x)
    with np.errstate(all="ignore"):
        want = EXACT[name](x.astype(np.float64))
        finite = np.isfinite(rounded := want.astype(np.float32))
    np.testing.assert_array_equal(got[~finite], rounded[~finite])
    assert (np.abs(got[finite] - want[finite]) / np.spacing(np.abs(rounded[finite]))).max() <= 4


def test_powers_are_within_four_ulps_up_to_the_ends_of_the_range():
    random = np.random.default_rng(0)
    x = np.concatenate([2 ** random.uniform(-140, 127, 50_000), random.uniform(0.5, 2, 50_000)]).astype(np.float32)
    y = (random.uniform(-149, 127, x.size) / np.log2(x)).astype(np.float32)
    got = akg.loads("op f(x: f32[N], y: f32[N]) -> (z) { z = x ** y }", target="npu:sim").f(x, y)
    want = np.float_power(x, y)
    assert (np.abs(got - want) / np.spacing(want.astype(np.float32))).max() <= 4


def test_an_integer_is_rounded_once_to_bf16():
    ties = [257 << shift for shift in range(1, 54)]
    x = np.array([sign * (tie + 1) for tie in ties for sign in (1, -1)])
    want = [sign * (tie // 257 * 258) for tie in ties for sign in (1, -1)]
    got = akg.loads("op f(x: i64[N]) -> (y) { y = bf16(x) }", target="npu:sim").f(x)
    assert got.astype(np.float64).tolist() == want


def test_a_quotient_of_indices_needs_no_f64():
    ops = akg.loads("op ramp(x: f32[N]) -> (y: f32[N]) { y[i] = x[i] * (i / 7) }", target="npu:sim")
    np.testing.assert_array_equal(ops.ramp(np.ones(999, np.float32)), (np.arange(999) / 7).astype(np.float32))


def test_a_row_that_outgrows_ub_is_never_stored():
    x = normal(2, 20_000)
    found = compiled("op f(x: f32[B, N]) -> (y) { y = softmax(x) }", x, target="npu:sim")
    assert_close(found.result, softmax(x))
    assert found.module.workspace.constant < x[0].nbytes / 10
    many = np.broadcast_to(np.float32(0), (960, 100_000))
    assert len(compiled("op f(x: f32[B, N]) -> (y) { y = softmax(x) }", many, run=False, target="npu").kernels) == 1


def test_attention_is_streamed_over_keys_that_outgrow_ub():
    q, k, v = normal(48, 16, 16) / 4, normal(48, 777, 16), normal(48, 777, 16, seed=1)
    source = (
        "op f(q: f32[H, L, D], k: f32[H, S, D], v: f32[H, S, D]) -> (y) { y = scaled_dot_product_attention(q, k, v) }"
    )
    found = compiled(source, q, k, v, target="npu:sim")
    assert_close(found.result, softmax(q.astype(float) @ k.swapaxes(1, 2) / 4) @ v)
    assert [each.space.key.endswith("in blocks") for each in found.trace.kernels] == [True]
