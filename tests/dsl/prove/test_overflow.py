"""A size or an index beside a narrow integer gives what NumPy computes in `int64`, or the call is refused."""

import numpy as np
import pytest
from elaborated import run

import akg
from akg.dsl.errors import BoundsError, CallError, CompileError
from akg.dsl.ir.dtypes import DTYPES
from akg.dsl.ir.types import Type
from akg.dsl.reference import OutOfBounds

HELPERS = """
op filled[T: any](x: T[...], value: T) -> (y: T[...]) { y = value }
op last[T: any](x: T[K], value: T = K) -> (y: T) { y = value }
"""
SCALES = {"u8": 1, "i8": 1, "u16": 300, "i16": 200, "u32": 1 << 24, "i32": 1 << 24}  # 20 times this fits, 300 times not


def elements(type, count):
    type = Type(type)
    return np.resize(np.array([type.highest, 0, 1, type.lowest, 7], DTYPES[type]), count)


def outcome(body, w, dynamic, result="i64"):
    return run(f"op f(w: {w[0]}[N]) -> (y: {result}[N]) {{ {body} }}" + HELPERS, elements(*w), dynamic=dynamic)


def numpys(formula, w, scale):
    wide, positions = elements(*w).astype(object), np.arange(w[1]).astype(object)
    names = {"w": wide, "i": positions, "N": w[1], "S": scale, "np": np, "min": np.minimum, "max": np.maximum}
    return np.broadcast_to(eval(formula.replace("w[i]", "w"), names | {"where": np.where}), w[1]).tolist()


EXACT = ["min(w[i], N * S)", "min(i * S, w[i])", "max(w[i], -N * S)", "max(-i * S, w[i])", "w[i] < N * S"]
EXACT += ["w[i] >= (i - 3) * S", "(3 - N) * S != w[i]", "w[i] == i * S", "max(w[i], i * S % 100)"]
EXACT += ["where(i < 100, max(w[i], i), w[i])", "where(w[i] == 7, i % 9, w[i])"]


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("type", [*SCALES, "u64"])
def test_comparisons_and_clamps_are_exact_for_any_number(type, dynamic):
    scale = SCALES.get(type, 1)
    for formula in EXACT:
        got = outcome(f"S = {scale}; y[i] = {formula}", (type, 300), dynamic, "u64" if type == "u64" else "i64")
        assert got.tolist() == numpys(formula, (type, 300), scale), formula


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("formula", ["w[i] + N", "w[i] * i", "N // (w[i] + 1)", "w[i] & i", "w[i] & N", "w[i] % N"])
def test_arithmetic_on_bytes_takes_any_size_that_fits_i32(formula, dynamic):
    assert outcome(f"y[i] = {formula}", ("u8", 300), dynamic).tolist() == numpys(formula, ("u8", 300), 1)


MUST_FIT = {
    "y[i] = max(w[i], N * S)": "max(w, N * S)",
    "y[i] = max(w[i], i * S)": "max(w, i * S)",
    "y[i] = w[i] ^ (N * S)": "w ^ (N * S)",
    "y[i] = w[i] | (i * S)": "w | (i * S)",
    "y[i] = w[i] if i % 2 == 0 else i * S": "where(i % 2 == 0, w, i * S)",
    "y[i] = w[i] if w[i] != 7 else i * S": "where(w != 7, w, i * S)",
    "y = where(w != 7, w, N * S)": "where(w != 7, w, N * S)",
    "y[i] = max(w[i], i * i * S // 20)": "max(w, i * i * S // 20)",
    "t = w; t[i] = i * S; y = t": "i * S",
    "t = w; for i in range(N) { t[i] = i * S }; y = t": "i * S",
    "t = w; t[i] = sum(S for j in range(N) if j < i and w[j] == w[j]); y = t": "i * S",
    "t = w; t |= N * S; y = t": "w | (N * S)",
    "y = filled(w, N * S)": "N * S",
    "y[i] = filled(w[i], i * S)": "i * S",
    "y[i] = max(max(w[i], j * S) for j in range(i + 1))": "max(w, i * S)",
}


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("type", ["i8", "u32", "i32"])
@pytest.mark.parametrize("body", MUST_FIT)
def test_a_number_that_does_not_fit_is_refused(body, type, dynamic):
    text = f"S = {SCALES[type]}; {body}"
    assert outcome(text, (type, 20), dynamic).tolist() == numpys(MUST_FIT[body], (type, 20), SCALES[type])
    with pytest.raises((CallError, CompileError, OutOfBounds), match=f"does not fit in {type}"):
        outcome(text, (type, 300), dynamic)


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_default_must_fit(dynamic):
    assert outcome("y = last(w)", ("i8", 127), dynamic)[0] == 127
    with pytest.raises((CallError, CompileError), match="does not fit in i8"):
        outcome("y = last(w)", ("i8", 128), dynamic)


def test_a_size_that_was_made_dynamic_acts_as_a_static_one():
    ops = akg.loads("""
        op low(b: f32[N], w: u8[K]) -> (y: i32[K]) { y[j] = min(w[j], N - 1) }
        op high(b: f32[N], w: u8[K]) -> (y: i32[K]) { y[j] = max(w[j], N - 1) }
        op halved(b: f32[N], w: u8[K]) -> (y: f32[K]) { y = w * 2 ** (8 - N) }
        op doubled(b: f32[N], w: u8[K]) -> (y: f32[K]) { y = f32(w) * 2 ** N }
        op either(b: f32[N], w: u8[K]) -> (y) { y = w if N > 2 else f32(w) / 2 }
    """)
    w = np.uint8([10, 100, 250])
    for n in (5, 6, 7, 8, 100):
        b = np.zeros(n, np.float32)
        assert ops.high(b, w).tolist() == np.maximum(w, n - 1).tolist()
        assert ops.halved(b, w).tolist() == (w * 2.0 ** (8 - n)).tolist()
        assert ops.doubled(b, w).tolist() == (w * 2.0**n).tolist()
        assert ops.either(b, w).dtype == np.uint8
        assert ops.low(np.zeros(3 * n, np.float32), w).tolist() == np.minimum(w.astype(int), 3 * n - 1).tolist()
    with pytest.raises(akg.Error, match="299 does not fit in u8"):
        ops.high(np.zeros(300, np.float32), w)


def test_a_number_that_data_chooses_is_checked_where_it_is_chosen():
    f = akg.loads("op f(keep: bool[N]) -> (y: u8[N]) { y[i] = i if keep[i] else 0 }").f
    assert f(np.arange(300) < 256).tolist() == [*range(256), *[0] * 44]
    with pytest.raises(BoundsError, match="1:37: error: a size or an index does not fit in u8"):
        f(np.arange(300) < 257)


@pytest.mark.parametrize("value", ["i * N + j", "i if x[i, j] > 0 else -1", "max(x[i, j], i - j)", "x[i, j] + i * j"])
def test_indices_beside_i32_cost_no_check_at_run_time(value):
    ops = akg.loads(f"op f(x: i32[M, N]) -> (y: i32[M, N]) {{ y[i, j] = {value} }}\nkernel k = f(x: i32[M, N])")
    assert not ops.k.interface.sites


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("type", ["u32", "i32", "u64"])
def test_a_hash_of_an_index_wraps_around_with_its_result(type, dynamic):
    w, factor = elements(type, 300), 6364136223846793005
    mixed = w ^ (np.arange(300) * factor).astype(w.dtype)
    assert np.array_equal(outcome(f"y[i] = (w[i] ^ i * {factor}) >> 3", (type, 300), dynamic, type), mixed >> 3)


@pytest.mark.parametrize("dynamic", [False, True])
def test_subscripts_do_not_take_the_type_of_narrow_tensors(dynamic):
    text = "op f(w: u8[N]) -> (y) { at = arange(0, 512); y[i] = at[(w[i] ^ i) if i % 2 else N] }"
    w, i = elements("u8", 300), np.arange(300)
    assert run(text, w, dynamic=dynamic).tolist() == np.where(i % 2, w ^ i, 300).tolist()


def test_a_scatter_does_not_narrow_its_divisor():
    text = "op f(inout y: u8[1], at: i64[N], by: i32[N]) { y[at[i]] //= by[i] }"
    assert run(text, np.uint8([200]), [0, 0], np.int32([2, 5])).tolist() == [20]
    with pytest.raises(OutOfBounds, match="does not fit in u8"):
        run(text, np.uint8([200]), [0, 0], np.int32([2, 257]))


@pytest.mark.parametrize("formula", ["w[i] == 2 ** 64 - 1", "w[i] < 2 ** 64", "w[i] >= 2 ** 63", "min(w[i], 10 ** 30)"])
@pytest.mark.parametrize("type", ["u8", "u64"])
def test_a_power_beyond_i64_is_compared_by_its_value(formula, type):
    assert outcome(f"y[i] = {formula}", (type, 5), False, "u64").tolist() == numpys(formula, (type, 5), 1)
