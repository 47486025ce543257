"""What Huawei's compiler makes of our kernels, read from its own output."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest

import akg
from akg.backends.npu import vendor
from akg.dsl.target import Memory

SOURCE = """
op blend(a: f32[N], b: f32[N]) -> (y) { y = a * b + exp(a) }
op product[T: number](a: T[M, K], b: T[K, N]) -> (c) { c[i, j] = sum(a[i, k] * b[k, j] for k) }
op layer(a: f16[M, K], b: f16[N, K], bias: f16[N]) -> (c) { c[i, j] = tanh(sum(a[i, k] * b[j, k] for k) + bias[j]) }
op strided(x: f32[C, H, H], w: f32[F, C, 3, 3]) -> (y: f32[F, (H - 1) // 2, (H - 1) // 2]) {
  y[f, i, j] = sum(x[c, 2 * i + r, 2 * j + s] * w[f, c, r, s] for c, r, s)
}
op running(x: f32[M, N], inout total: f32[M]) -> (top: f32[M]) {
  total[i] += sum(x[i, j] for j)
  top[i] = max(x[i, j] for j)
}
op normalise(x: f32[M, N]) -> (y: f32[M, N]) {
  total[i] = sum(exp(x[i, j]) for j)
  y[i, j] = exp(x[i, j]) / total[i]
}
op divide(a: i32[N], b: i32[N], c: u8[N]) -> (y, z) { y = a // b; z = c >> 1 }
"""


@pytest.fixture(scope="module")
def ops():
    return akg.loads(SOURCE, target="npu")


def zeros(*shape, dtype=np.float32):
    return np.zeros(shape, dtype)


def build(operator, *arguments):
    return operator.compilation(*arguments).run()


def text_of(artifact, suffix):
    return artifact.files[f"{artifact.symbol}.{suffix}"].decode()


def routines(artifact):
    return set(re.findall(r"call @(\w+)", text_of(artifact, "0.hivm.mlir")))


def test_a_pointwise_kernel_is_vector_instructions_with_double_buffering(ops):
    artifact = build(ops.blend, zeros(1_000_003), zeros(1_000_003))
    assert {"vmul_1d_float", "vexp_1d_float", "vadd_1d_float"} <= routines(artifact)
    # A tile alternates between two places in UB.
    assert re.search(r"arith.select .* : memref<\d+xf32, #hivm.address_space<ub>>", text_of(artifact, "0.hivm.mlir"))
    [launch] = json.loads(text_of(artifact, "launch.json"))["steps"]
    assert (launch["blocks"], sorted(launch["tensors"])) == (48, ["a", "b", "y"])


@pytest.mark.parametrize(
    ("dtype", "routine"),
    [("f4", "mma_tile_float_to_float"), ("f2", "mma_tile_half_to_float"), ("i1", "mma_tile_int8_t_to_int32_t")],
)
def test_a_matmul_runs_on_the_cube_unit_in_its_own_type(ops, dtype, routine):
    assert routine in routines(build(ops.product, zeros(100, 300, dtype=dtype), zeros(300, 96, dtype=dtype)))


def test_an_epilogue_shares_the_matmuls_kernel(ops):
    artifact = build(ops.layer, *(zeros(*shape, dtype="f2") for shape in [(100, 200), (96, 200), (96,)]))
    [launch] = json.loads(text_of(artifact, "launch.json"))["steps"]
    assert {"mma_tile_half_to_float_tb"} < routines(artifact)
    assert any(name.startswith("vexp") for name in routines(artifact))
    assert launch["workspace_bytes"] > 0


def test_a_strided_convolution_reaches_the_cube_unit_through_ub(ops):
    called = routines(build(ops.strided, zeros(16, 33, 33), zeros(32, 16, 3, 3)))
    assert any(name.startswith("mma_tile") for name in called)
    assert any(name.startswith("load_gm_to_ubuf") for name in called)


def test_a_strided_copy_on_the_cube_core_is_caught(ops):
    text = text_of(build(ops.product, zeros(32, 32), zeros(32, 32)), "0.mlir")
    with pytest.raises(vendor.Refused, match="rows are not dense"):
        vendor.compile_kernel(text.replace("[32, 1]", "[64, 2]"))


def test_every_reduction_starts_from_its_identity(ops):
    artifact = build(ops.running, zeros(5, 10_001), zeros(5))
    texts = [text_of(artifact, name.partition(".")[2]) for name in artifact.files if re.search(r"\d\.mlir", name)]
    starts = set()
    for text in texts:
        for start, operation in re.findall(r"linalg.reduce .* outs\((%\w+) .* = arith\.(\w+)", text):
            scalar = re.search(rf"{start} = linalg.fill ins\((%\w+)", text)[1]
            starts.add((operation, re.search(rf"{scalar} = arith.constant (\w+)", text)[1]))
    assert starts == {("addf", "0x00000000"), ("maximumf", "0xFF800000")}


def test_integers_avoid_what_the_compiler_gets_wrong(ops):
    artifact = build(ops.divide, zeros(99, dtype="i4"), zeros(99, dtype="i4"), zeros(99, dtype="u1"))
    assert "arith.divsi" in text_of(artifact, "0.hivm.mlir")
    assert not any(name.startswith("vdiv") for name in routines(artifact))  # which would divide in f32
    assert not re.search(r"arith\.\w+ui\b", text_of(artifact, "0.mlir"))


def test_tiles_shrink_until_they_fit(ops, monkeypatch):
    compile_kernel, overflows = vendor.compile_kernel, []

    def watched(text):
        try:
            return compile_kernel(text)
        except vendor.Overflow as overflow:
            overflows.append(str(overflow))
            raise

    monkeypatch.setattr(vendor, "compile_kernel", watched)
    monkeypatch.setattr("akg.backends.npu.POINTS", 1 << 17)
    x = np.random.default_rng(0).standard_normal((48, 40_001), np.float32)
    compilation = ops.normalise.compilation(x)
    roomy = Memory(name="UB", bytes=1 << 20, bytes_per_cycle=256)
    target = compilation.target.model_copy(update={"name": "npu:sim", "memories": (roomy,)})
    y = np.empty_like(x)
    compilation.backend.load(replace(compilation, target=target).run()).run([x, y], [], 1)
    assert "bytes of UB, which has 196608" in overflows[0]
    np.testing.assert_allclose(y, np.exp(x) / np.exp(x).sum(1, keepdims=True), 2e-5)


def test_routines_are_looked_up_by_their_whole_name():
    assert vendor.has_routine("vexp_1d_float")
    assert not vendor.has_routine("vexp_1d")
    assert not vendor.has_routine("enablevc_reduce_max_aar_float")  # which the compiler does call


def test_notes_give_each_operations_unit_and_each_buffers_place(ops):
    notes = "\n".join(build(ops.normalise, zeros(999, 100)).metadata["notes"])
    assert re.search(r"reduce .*total: vector unit, \d+ x 100 at a time", notes)
    assert re.search(r"total: f32\[\d+\]: UB", notes)


def test_a_kernel_that_the_compiler_does_not_finish_is_refused_at_its_line(monkeypatch):
    monkeypatch.setattr(vendor, "TIME_LIMIT", 0)
    slow = akg.loads("op slow(x: f32[77]) -> (y) {\n  y = x * 12345\n}", target="npu:sim").slow
    with pytest.raises(akg.CompileError, match=r"<text>:2:\d+: error: .* has not finished after 0 seconds"):
        slow(np.ones(77, np.float32))
