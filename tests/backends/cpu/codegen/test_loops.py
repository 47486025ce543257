"""Each way of running a tile operation, on sizes that leave tails, against NumPy."""

import re

import ml_dtypes
import numpy as np
import pytest
from scheduled import assert_close, compiled, normal

import akg
from akg.backends.cpu.codegen import emit_module
from akg.backends.cpu.machine import assembly
from akg.backends.cpu.targets import find_target

PRODUCT = "op f[T: float](a: T[M, K], b: T[K, N]) -> (c: T[M, N]) { c = a @ b }"


@pytest.mark.parametrize(
    ("expression", "shape", "twin"),
    [
        ("transpose(x, [1, 0])", (67, 131), lambda x: x.T),
        ("x[:, ::-1]", (3, 77), lambda x: x[:, ::-1]),
        ("x[:, 1::2] + x[:, ::2]", (3, 154), lambda x: x[:, 1::2] + x[:, ::2]),
        ("x[:, ::3]", (3, 154), lambda x: x[:, ::3]),
        ("x[:, 1:] * 2", (5, 1003), lambda x: x[:, 1:] * 2),
        ("concat([x, x * 2], 1)", (9, 21), lambda x: np.concatenate([x, x * 2], 1)),
        ("reduce_sum(x, 0)", (700, 1100), lambda x: x.sum(0)),
        ("reduce_sum(x, 0)", (700, 11), lambda x: x.sum(0)),
        ("reduce_sum(x, 1)", (11, 7001), lambda x: x.sum(1)),
        ("reduce_max(x, 1)", (1001, 11), lambda x: x.max(1)),
    ],
)
def test_access_patterns(expression, shape, twin):
    x = normal(*shape)
    assert_close(compiled(f"op f(x: f32[M, N]) -> (y) {{ y = {expression} }}", x).result, twin(x.astype(float)))


@pytest.mark.parametrize("shape", [(2, 3, 4), (13, 2500, 17), (131, 67, 203), (500, 40, 3), (3, 40, 500)])
@pytest.mark.parametrize("layout", ["a[i, k] * b[k, j]", "a[k, i] * b[j, k]", "a[i, k] * b[j, k]"])
def test_contractions_in_any_layout(shape, layout):
    sizes, (left, right) = dict(zip("ikj", shape, strict=True)), re.findall(r"\[(.), (.)\]", layout)
    a, b = normal(*map(sizes.get, left)), normal(*map(sizes.get, right), seed=1)
    found = compiled(f"op f(a: f32[A, B], b: f32[C, D]) -> (c) {{ t[i, j] = sum({layout} for k); c = t }}", a, b)
    assert_close(found.result, np.einsum(f"{''.join(left)},{''.join(right)}->ij", a.astype(float), b))


def test_one_dynamic_contraction_serves_every_size():
    kernel = akg.loads(PRODUCT + "\nkernel any_size = f(a: f32[M, K], b: f32[K, N])").any_size
    for m, k, n in [(1, 1, 1), (7, 5, 17), (300, 2100, 333), (0, 4, 4), (4, 0, 4)]:
        a, b = normal(m, k), normal(k, n, seed=1)
        np.testing.assert_allclose(kernel(a, b), a.astype(float) @ b, atol=1e-5 * k**0.5)


@pytest.mark.parametrize("axis", [0, 1])
def test_argmax_gives_the_first_best(axis):
    x = np.round(normal(75, 75))
    x[3], x[:, 3] = -np.inf, -np.inf
    x[40, 50] = x[40, 60] = x[45, 50] = np.nan
    read = "x[j, i]" if axis == 0 else "x[i, j]"
    body = f"y[i] = argmax({read} for j); m[i] = max({read} for j)"
    found = compiled(f"op f(x: f32[N, N]) -> (y: i64[N], m: f32[N]) {{ {body} }}", x)
    np.testing.assert_array_equal(found.result, (x.argmax(axis), x.max(axis)))


@pytest.mark.parametrize("expression", ["reduce_sum(x)", "reduce_sum(x, 0)", "transpose(x, [1, 0]) @ (x * 0 + 1)"])
def test_long_sums_do_not_stall(expression):
    x = np.full((1 << 20, 16), 1.1, np.float32)
    result = compiled(f"op f(x: f32[M, N]) -> (y) {{ y = {expression} }}", x).result
    np.testing.assert_allclose(result, 1.1 * (x.size if result.ndim == 0 else len(x)), rtol=2e-5)


def test_a_fault_names_the_first_bad_index_of_a_vector():
    at = np.arange(100)
    at[[37, 38]] = 500, 600
    with pytest.raises(akg.BoundsError, match="500"):
        compiled("op f(x: f32[N], at: i64[M]) -> (y: f32[M]) { y[i] = x[at[i]] }", normal(100), at)


def code_for(source, *arguments, target):
    module, machine = compiled(source, *arguments, run=False, target=target).module, find_target(target)
    return assembly(emit_module(module, machine, "f"), machine)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.float64])
@pytest.mark.parametrize(
    ("target", "instruction"),
    [
        ("cpu:x86-64-v3", r"vfmadd\d+p[sd].*ymm"),
        ("cpu:x86-64-v4", r"vfmadd\d+p[sd].*zmm"),
        ("cpu:aarch64", r"fmla\s+v"),
    ],
)
def test_every_float_type_gets_a_vector_register_tile(dtype, target, instruction):
    a = np.zeros((96, 96), dtype)
    assert len(re.findall(instruction, code_for(PRODUCT, a, a, target=target))) >= 12


@pytest.mark.parametrize("fill", [0.0, -0.0, 2.0])
@pytest.mark.parametrize("step", [1, 2])
def test_a_guarded_read_gives_its_fill_with_its_sign(fill, step):
    x, at = normal(75), f"{step} * i - 9"
    f = akg.loads(f"op f(x: f32[N]) -> (y: f32[99]) {{ y[i] = x[{at}] if 0 <= {at} < N else {fill} }}").f
    assert f(x).tobytes() == np.pad(x, (9, 198), constant_values=fill)[::step][:99].tobytes()
