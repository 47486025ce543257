"""Each class of operator is right in the simulator, and is mapped to the hardware as it should be."""

import subprocess
from importlib.metadata import files

import ml_dtypes
import numpy as np
import pytest

import akg
from akg.backends.gpu.sim import counting

SOURCE = """
op affine[T: float](x: T[B, N], bias: T[N]) -> (y: T[B, N]) { y = 2 * x + bias }
op centred(x: f32[B, N]) -> (y: f32[B, N]) { y = x - reduce_mean(x, -1, keepdims = true) }
op column_sums(x: f32[B, N]) -> (y: f32[N]) { y[j] = sum(x[i, j] for i) }
op first_best(x: f32[B, N]) -> (y: i64[B]) { y[i] = argmax(x[i, j] for j) }
op symmetric(x: f32[N, N]) -> (y: f32[N, N]) { y[i, j] = x[i, j] + x[j, i] }
op product[T: float](a: T[M, K], b: T[K, N]) -> (c: T[M, N]) { c = a @ b }
op turned[T: float](a: T[K, M], b: T[N, K]) -> (c: T[M, N]) { c[i, j] = max(sum(a[k, i] * b[j, k] for k), 0) }
op shortest(a: f32[M, K], b: f32[K, N]) -> (c: f32[M, N]) { c[i, j] = min(a[i, k] + b[k, j] for k) }
op rounds(inout x: f32[N], times: i64) {
  for t in range(times) { x = x - reduce_min(x) + f32(t) }
}
op sweep(inout x: f32[I, J, K]) { for k in range(1, K) { x[:, :, k] += 2 * x[:, :, k - 1] } }
op chase(next: i64[N], inout seen: f32[M]) {
  at: i64 = 0
  while at != 1 { seen += 1; at = next[at] }
}
kernel any_product = product(a: f16[M, K], b: f16[K, N])
kernel any_affine = affine(x: f32[B, N])
"""


@pytest.fixture(scope="module")
def ops():
    return akg.loads(SOURCE, target="gpu:sim")


def integers(*shape, dtype=np.float32):
    """Small enough that every sum is exact."""
    return np.random.default_rng(shape).integers(-2, 3, shape).astype(dtype)


def compiled(name, *arguments, target="gpu:sm_80"):
    compilation = akg.loads(SOURCE, target=target)[name].compilation(*arguments)
    return compilation.backend.compile(compilation.program, compilation.target, compilation.options, "akg_test")


def machine_code(artifact, directory):
    [disassembler] = [file.locate() for file in files("nvidia-cuda-nvdisasm") if file.name == "nvdisasm"]
    [cubin] = [content for name, content in artifact.files.items() if name.endswith(".cubin")]
    (directory / "kernel.cubin").write_bytes(cubin)
    assert not any(artifact.metadata["spilled_bytes"].values())
    return subprocess.run([disassembler, directory / "kernel.cubin"], check=True, capture_output=True, text=True).stdout


@pytest.mark.parametrize(
    ("name", "shapes", "expected"),
    [
        ("affine", [(96, 160), (160,)], lambda x, bias: 2 * x + bias),
        ("centred", [(40, 512)], lambda x: x - x.mean(-1, keepdims=True)),
        ("centred", [(1000, 32)], lambda x: x - x.mean(-1, keepdims=True)),
        ("column_sums", [(1000, 96)], lambda x: x.sum(0)),
        ("symmetric", [(224, 224)], lambda x: x + x.T),
    ],
)
def test_memory_is_used_in_whole_sectors_with_no_bank_conflicts(ops, name, shapes, expected):
    arguments = [integers(*shape) for shape in shapes]
    with counting() as counters:
        np.testing.assert_array_equal(ops[name](*arguments), expected(*arguments))
    assert counters.sectors > 0 and counters.sector_use >= 0.9
    assert counters.bank_conflicts == 0


def test_a_few_long_rows_are_split_over_blocks(ops):
    x = integers(2, 1 << 17)
    np.testing.assert_array_equal(ops.centred(x), x - x.mean(-1, keepdims=True))
    assert compiled("centred", x, target="gpu:sim").metadata["host"]["steps"][0]["blocks"] > 8


def test_argmax_keeps_the_first_of_equals_across_warps(ops):
    x = integers(3, 4096)
    x[1, [3000, 700]], x[2] = np.nan, -np.inf
    np.testing.assert_array_equal(ops.first_best(x), x.argmax(-1))


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32])
@pytest.mark.parametrize(("m", "k", "n"), [(72, 136, 200), (35, 37, 67)])
def test_products_in_either_layout(ops, dtype, m, k, n):
    a, b = integers(m, k, dtype=dtype), integers(k, n, dtype=dtype)
    expected = a.astype(np.float64) @ b.astype(np.float64)
    np.testing.assert_array_equal(ops.product(a, b).astype(np.float64), expected)
    np.testing.assert_array_equal(ops.turned(a.T, b.T).astype(np.float64), np.maximum(expected, 0))


def test_padding_does_not_enter_a_contraction_that_is_no_sum(ops):
    a, b = integers(37, 21) + 5, integers(21, 70) + 5
    np.testing.assert_array_equal(ops.shortest(a, b), (a[:, :, None] + b).min(1))


@pytest.mark.parametrize(("m", "k", "n"), [(40, 48, 72), (33, 5, 7), (3, 0, 8), (0, 8, 8)])
def test_dynamic_sizes_choose_their_access_width_at_run_time(ops, m, k, n):
    a, b = integers(m, k, dtype=np.float16), integers(k, n, dtype=np.float16)
    np.testing.assert_array_equal(ops.any_product(a, b), a @ b)
    np.testing.assert_array_equal(ops.any_affine(integers(m, n), integers(n)), 2 * integers(m, n) + integers(n))


@pytest.mark.parametrize("times", [-1, 3])
def test_a_loop_around_kernels_may_take_its_bound_from_data(ops, times):
    x = integers(50)
    expected = x - x.min() + times - 1 if times > 0 else x.copy()
    ops.rounds(x, times)
    np.testing.assert_array_equal(x, expected)


def test_a_failed_check_ends_a_while_loop_for_the_whole_block(ops):
    with pytest.raises(akg.BoundsError, match="index 9 is out of range"):
        ops.chase(np.array([2, 0, 9]), integers(100))


def test_a_recurrence_on_which_nvrtc_would_crash(ops):
    x = integers(5, 19, 11)
    expected = x @ np.triu(2.0 ** -np.subtract(*np.ogrid[:11, :11]))
    ops.sweep(x)
    np.testing.assert_array_equal(x, expected)


@pytest.mark.parametrize("target", ["gpu:sm_80", "gpu:sm_90"])
def test_a_half_product_runs_on_tensor_cores_fed_by_asynchronous_copies(tmp_path, target):
    a = np.empty((4096, 4096), np.float16)
    code = machine_code(compiled("product", a, a, target=target), tmp_path)
    assert "HMMA" in code and "LDGSTS" in code and "LDSM" in code


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_pointwise_kernel_moves_sixteen_bytes_at_once(tmp_path, dtype):
    code = machine_code(compiled("affine", np.empty((512, 1024), dtype), np.empty(1024, dtype)), tmp_path)
    assert "LDG.E.128" in code and "STG.E.128" in code


def test_a_row_is_reduced_by_shuffles(tmp_path):
    assert "SHFL.BFLY" in machine_code(compiled("centred", np.empty((512, 1024), np.float32)), tmp_path)
