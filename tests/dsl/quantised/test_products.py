"""Quantised products give the formula's values on each instruction set, with its instruction and packed weights."""

from dataclasses import dataclass

import numpy as np
import pytest
from block_formats import random_blocks, values_of
from machines import run_module
from ml_dtypes import bfloat16
from scheduled import assert_close, normal

import akg
from akg.backends.cpu.codegen import emit_module
from akg.backends.cpu.machine import assembly
from akg.backends.cpu.targets import find_target
from akg.dsl.ir.kernel import Contract, Module, steps_in
from akg.dsl.ir.program import assignments
from akg.dsl.ir.words import dots_in
from akg.dsl.pipeline import compile_program, prepare_weights
from akg.dsl.target import Target

# GGUF's Q5_0, which the compiler has never heard of: an f16 scale, the 32 fifth bits, and 16 bytes of low halves.
FIVE_BITS = """
op f(x: f32[M, 32 * B], w: u8[N, B, 22]) -> (y: f32[M, N]) {
  q: i32[N, 32 * B]
  q[n, k] = w[n, k // 32, 6 + k % 16] >> 4 * (k % 32 // 16) & 15 | (w[n, k // 32, 2 + k % 32 // 8] >> k % 8 & 1) << 4
  values[n, k] = f16_from_bytes(w[n, k // 32, 0], w[n, k // 32, 1]) * (q[n, k] - 16)
  y = linear(round_blocks(x), values)
}"""
INTEGERS = """
op f[P: int, Q: int](a: P[M, K], za: P, b: Q[K, N], zb: Q[N]) -> (c: i32[M, N]) { c = matmul_integer(a, b, za, zb) }"""


@dataclass
class Product:
    module: Module
    target: Target
    arguments: list
    weight_bytes: int

    @property
    def assembly(self):
        return assembly(emit_module(self.module, self.target, "f"), self.target)

    def run(self, folder):
        return run_module(self.module, self.target, self.arguments, folder)[0]


def product(source, variant, inputs, **weights):
    target, compilation = find_target(f"cpu:{variant}"), akg.loads(source).f.compilation(*inputs, **weights)
    program, recipes = prepare_weights(compilation.program, weights, target)
    packed = [recipe.make([weights[name] for name in recipe.sources]) for recipe in recipes]
    module = compile_program(program, target, compilation.options)
    return Product(module, target, [*packed, *inputs], sum(each.nbytes for each in packed))


def uses_dots(operator, *arguments):
    return any(dots_in(each.value) for each in assignments(operator.compilation(*arguments).program.body))


def rounded(x):
    blocks = x.reshape(len(x), -1, 32)
    scale = np.abs(blocks).max(-1, keepdims=True) * np.float32(1 / 127)
    return (np.round(blocks / scale) * scale).reshape(x.shape).astype(np.float64)


def extremes(type, *shape):
    """Mostly the ends of the type, whose products overflow 16 bits."""
    rng, limits = np.random.default_rng(shape), np.iinfo(type)
    values = rng.integers(limits.min, limits.max, shape, type, endpoint=True)
    return np.where(rng.random(shape) < 0.7, rng.choice(np.array([limits.min, limits.max], type), shape), values)


@pytest.mark.parametrize(
    ("variant", "instruction"),
    [
        ("x86-64-v2", "pmaddubsw"),
        ("x86-64-v3", "vpmaddubsw"),
        ("x86-64-v4-vnni", "vpdpbusd"),
        ("aarch64-dotprod", "sdot"),
        ("aarch64-i8mm", "smmla"),
    ],
)
def test_a_format_of_five_bits_uses_the_dot_product_and_stays_packed(variant, instruction, tmp_path):
    x, w = normal(3, 96), random_blocks(np.random.default_rng(0), "Q5_0", 64, 96)
    made = product(FIVE_BITS, variant, [x], w=w)
    assert instruction in made.assembly
    assert made.weight_bytes == w.nbytes
    assert_close(made.run(tmp_path), rounded(x) @ values_of(w, "Q5_0").T)


@pytest.mark.parametrize(
    ("variant", "left", "right", "instruction"),
    [
        ("x86-64-v3", np.uint8, np.int8, "vpmaddwd"),
        ("x86-64-v4", np.int8, np.uint8, "vpmaddwd"),
        ("x86-64-v3-vnni", np.uint8, np.uint8, "vpdpbusd"),
        ("x86-64-v4-vnni", np.int8, np.int8, "vpdpbusd"),
        ("aarch64", np.uint8, np.int8, "smull"),
        ("aarch64-dotprod", np.uint8, np.uint8, "sdot"),
        ("aarch64-i8mm", np.int8, np.int8, "smmla"),
    ],
)
def test_integer_products_never_saturate(variant, left, right, instruction, tmp_path):
    a, b, zb, za = extremes(left, 5, 61), extremes(right, 61, 37), extremes(right, 37), left(101)
    made = product(INTEGERS, variant, [a, za], b=b, zb=zb)
    assert instruction in made.assembly
    np.testing.assert_array_equal(made.run(tmp_path), (a.astype(np.int64) - za) @ (b.astype(np.int64) - zb))


def test_operands_that_are_not_bound_are_packed_narrow_at_each_call():
    operator = akg.loads(INTEGERS, dynamic=True).f
    for rows, depth, columns in [(9, 35, 40), (1, 0, 3), (0, 5, 5), (2, 3, 70)]:
        a, b, zb = extremes(np.uint8, rows, depth), extremes(np.int8, depth, columns), extremes(np.int8, columns)
        want = (a.astype(np.int64) - 7) @ (b.astype(np.int64) - zb)
        np.testing.assert_array_equal(operator(a, np.uint8(7), b, zb), want)


def test_a_weight_with_its_depth_last_is_transposed_as_words():
    x, w = extremes(np.int8, 6, 72), extremes(np.int8, 64, 72)
    np.testing.assert_array_equal(akg.ops.linear_int8(x, w, np.ones(6, "f"), np.ones(64, "f")), np.int32(x) @ w.T)


@pytest.mark.parametrize("name", ["Q8_0", "Q4_0", "Q4_K", "Q6_K"])
@pytest.mark.parametrize("rounds", [True, False])
def test_a_gguf_weight_is_read_in_its_own_bits(name, rounds, tmp_path):
    x, w = normal(1, 512), random_blocks(np.random.default_rng(1), name, 32, 512)
    left = "round_blocks(x)" if rounds else "x"
    source = f"op f(x: f32[M, K], w: u8[N, B, S]) -> (y) {{ y = linear({left}, dequantize_{name.lower()}(w)) }}"
    made = product(source, "x86-64-v3", [x], w=w)
    assert made.weight_bytes <= 1.03 * w.nbytes  # Q4_K's scales of 6 bits become bytes
    assert_close(made.run(tmp_path), (rounded(x) if rounds else x) @ values_of(w, name).astype(np.float64).T)


def test_one_row_meets_the_panels_of_a_large_weight_side_by_side():
    x, w = normal(1, 1024), random_blocks(np.random.default_rng(2), "Q8_0", 35 * 32, 1024)
    source = "op f(x: f32[M, K], w: u8[N, B, 34]) -> (y) { y = linear(round_blocks(x), dequantize_q8_0(w)) }"
    assert_close(akg.loads(source).f.bind(w=w)(x), rounded(x) @ values_of(w, "Q8_0").T)


def test_a_depth_is_padded_although_no_code_equals_the_zero_point():
    a, b = extremes(np.uint8, 5, 31), extremes(np.uint8, 31, 32)
    source = "op f(a: u8[M, K], z: i16, b: u8[K, N]) -> (c: i32[M, N]) { c = (a - z) @ (b - 3) }"
    got = akg.loads(source).f.bind(b=b)(a, np.int16(-1000))
    np.testing.assert_array_equal(got, (a.astype(np.int64) + 1000) @ (b.astype(np.int64) - 3))


def test_padding_of_an_integer_convolution_adds_nothing():
    x, w = extremes(np.uint8, 2, 6, 7, 9), extremes(np.int8, 20, 6, 3, 3)
    operator = akg.ops.conv2d_integer.bind(weight=w, padding=1, stride=2)
    padded = np.pad(x.astype(np.int64) - 9, [(0, 0), (0, 0), (1, 1), (1, 1)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))[:, :, ::2, ::2]
    assert uses_dots(operator, x, np.uint8(9))
    np.testing.assert_array_equal(operator(x, np.uint8(9)), np.einsum("ncijrs,fcrs->nfij", windows, w))


def test_a_sum_of_floats_that_would_wrap_as_integers_stays_one():
    a, b = np.full((4, 70000), 255, np.uint8), np.full((70000, 4), 255, np.uint8)
    source = "op f(a: u8[M, K], b: u8[K, N]) -> (c: f32[M, N]) { c = f32(a) @ f32(b) }"
    assert_close(akg.loads(source).f(a, b), np.full((4, 4), 70000.0 * 255 * 255))


@pytest.mark.parametrize(("variant", "instruction"), [("aarch64-bf16", "bfdot"), ("x86-64-v4-bf16", "vdpbf16ps")])
def test_a_bf16_weight_uses_the_dot_product(variant, instruction, tmp_path):
    x, w = normal(5, 46, dtype=bfloat16), normal(19, 46, dtype=bfloat16)
    made = product("op f(x: bf16[M, K], w: bf16[N, K]) -> (y: f32[M, N]) { y = linear(x, w) }", variant, [x], w=w)
    assert instruction in made.assembly
    assert_close(made.run(tmp_path), x.astype(np.float64) @ w.astype(np.float64).T)


@pytest.mark.parametrize(("variant", "instruction"), [("aarch64-bf16", "bfdot"), ("x86-64-v4-bf16", "vdpbf16ps")])
def test_a_large_bf16_convolution_uses_it_with_no_weight_bound(variant, instruction, tmp_path):
    source = "op f(x: bf16[1, C, H, W], w: bf16[F, C, 3, 3]) -> (y: f32[1, F, H, W]) { y = conv2d(x, w, padding = 1) }"
    x, w = normal(1, 64, 7, 9, dtype=bfloat16), normal(19, 64, 3, 3, dtype=bfloat16)
    made = product(source, variant, [x, w])
    assert instruction in made.assembly
    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(x[0].astype(np.float64), [(0, 0), (1, 1), (1, 1)]), (3, 3), (1, 2)
    )
    assert_close(made.run(tmp_path)[0], np.einsum("cijrs,fcrs->fij", windows, w.astype(np.float64)))


@pytest.mark.parametrize("type", [np.float16, np.int8])
def test_the_stacked_weights_of_a_loop_are_packed_ahead(type):
    source = """op f[T: number](x: f32[M, K], w: T[L, K, K]) -> (y: f32[M, K]) {
      y = x
      for n in range(L) { y = linear(y, f32(w[n, :, :])) }
    }"""
    x, w = normal(3, 64), (4 * normal(2, 64, 64)).astype(type)
    operator = akg.loads(source).f.bind(w=w)
    [packed] = operator.instance_for(x).weights
    assert packed.nbytes == w.nbytes and packed.shape[-1] < 64
    assert_close(operator(x), x.astype(np.float64) @ w[0].T @ w[1].T)


def test_requantisation_happens_in_the_register_tile():
    x, w, skip = extremes(np.uint8, 29, 24), extremes(np.int8, 43, 24), extremes(np.uint8, 29, 43)
    source = """op f(x: u8[M, K], skip: u8[M, N], w: i8[N, K]) -> (y: u8[M, N]) {
      y = requantize(matmul_integer(x, transpose(w, [1, 0]), u8(3)), 1 / 1024, u8(99)) ^ skip
    }"""
    operator = akg.loads(source, dynamic=["M"]).f.bind(w=w)
    module, _ = operator.compilation(x, skip).scheduled()
    assert [bool(step.epilogue) for step in steps_in(module.steps) if isinstance(step, Contract)] == [True]
    want = np.uint8(np.clip(np.round((x.astype(np.int64) - 3) @ w.T / 1024) + 99, 0, 255)) ^ skip
    for rows in (1, 13, 29):
        np.testing.assert_array_equal(operator(x[:rows], skip[:rows]), want[:rows])
