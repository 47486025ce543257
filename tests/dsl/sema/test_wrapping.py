"""Arithmetic on indices wraps around as NumPy's `int64` does, however it is simplified."""

import numpy as np
import pytest

import akg

HASH = "({} * 6364136223846793005 + 1442695040888963407)"
POSITIONS = np.arange(37)
KEYS = np.random.default_rng(0).integers(-(1 << 63), 1 << 63, 37)
FORMULAS = [
    HASH + " % 1000",
    HASH + " // 5 % 37",
    HASH + " >> 59",
    "({} * 2654435761 % 4294967296 * 4246822519) % 1001",
    "({} * 4611686018427387904) // 4611686018427387904",
    "max({} * 4611686018427387905, 3) % 7",
]


def expected(formula, values):
    return eval(formula.format("values"), {"values": values, "max": np.maximum})


@pytest.mark.parametrize("target", ["reference", "cpu"])
@pytest.mark.parametrize("formula", FORMULAS)
def test_a_hash_of_a_position_or_of_a_key(formula, target):
    ops = akg.loads(
        f"""op f(keys: i64[N]) -> (y: i64[N], negative: bool[N], picked: i64[N]) {{
          y[i] = {formula.format("i")}
          negative[i] = {HASH.format("i")} < 0
          picked[i] = keys[({formula.format("keys[i]")}) % N]
        }}
        kernel any_size = f(keys: i64[N])""",
        target=target,
    )
    for y, negative, picked in (ops.f(KEYS), ops.any_size(KEYS)):
        np.testing.assert_array_equal(y, expected(formula, POSITIONS))
        np.testing.assert_array_equal(negative, expected(HASH, POSITIONS) < 0)
        np.testing.assert_array_equal(picked, KEYS[expected(formula, KEYS) % 37])


def test_ordinary_subscripts_are_still_proven():
    ops = akg.loads("op f(x: f32[B, 4096, 4096]) -> (y: f32[size(x) // 2]) { y[i] = x[i // 8388608, i % 8, 0] }")
    assert not ops.f.compilation(np.zeros((0, 4096, 4096), np.float32)).program.interface.sites


@pytest.mark.parametrize(
    "constant", ["10 ** 20", "1 / 2 ** 64", "2 ** 63", "2 ** 64 - 1", "-(3 * 10 ** 30)", "1 << 70", "10 ** 20 > 1e19"]
)
@pytest.mark.parametrize("spelling", ["{}", "T({})"])
def test_a_large_power_keeps_its_magnitude_among_floats(constant, spelling):
    ops = akg.loads(f"op f[T: float](x: T[N]) -> (y) {{ y = x * ({spelling.format(constant)}) }}", target="reference")
    for type in (np.float32, np.float64):
        np.testing.assert_allclose(ops.f(np.ones(1, type)), [float(eval(constant))], rtol=1e-7)


def test_a_large_power_wraps_among_integers():
    ops = akg.loads("op f(x: i64[N]) -> (y) { y = (x ^ (1 << 63)) & (2 ** 64 - 1) }", target="reference")
    assert ops.f([1]).tolist() == [1 - (1 << 63)]


@pytest.mark.parametrize("target", ["reference", "cpu"])
@pytest.mark.parametrize(
    "bounds",
    ["min(b, 40)", "max(a, 0), 40, 7", "max(a, 0), min(b, 40)", "min(b, 39), max(a, -1), -2", "min(b, 39), 0, -1"],
)
def test_a_range_from_data_is_empty_however_far_its_ends_cross(bounds, target):
    ends = [-(1 << 63), 1 - (1 << 63), -5, 3, 30, (1 << 63) - 1]
    pairs = [(a, b) for a in ends for b in ends]
    given = bounds.replace("(a", "(a[i]").replace("(b", "(b[i]")
    text = f"op f(a: i64[N], b: i64[N], x: i32[40]) -> (y: i32[N]) {{ y[i] = sum(x[k] for k in range({given})) }}"
    got = akg.loads(text, target=target).f(*np.array(pairs).T, np.arange(40, dtype=np.int32))
    assert got.tolist() == [sum(eval(f"range({bounds})", {"a": a, "b": b})) for a, b in pairs]
