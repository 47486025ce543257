import itertools
import math
from fractions import Fraction

import numpy as np
import pytest

from akg.dsl.ir import expression, words
from akg.dsl.ir.dtypes import DTYPES
from akg.dsl.ir.types import Type
from akg.dsl.reference.numbers import OPERATIONS, convert

INTEGERS = [type for type in Type if type.is_integer]
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def edges(type):
    near = [0, 1, 2, 3, 7, type.bits - 1, type.bits, type.bits + 1, -1, -2, -7]
    return [n for n in [*near, type.lowest, type.lowest + 1, type.highest] if n >= type.lowest]


def wrap(number, type):
    return (number - type.lowest) % 2**type.bits + type.lowest


def power(a, b, bits):
    return pow(a, b, 2**bits) if b >= 0 else a ** (b % 2) if abs(a) == 1 else 0


ON_INTEGERS = {
    "add": lambda a, b, bits: a + b,
    "sub": lambda a, b, bits: a - b,
    "mul": lambda a, b, bits: a * b,
    "floordiv": lambda a, b, bits: a // b if b else 0,
    "mod": lambda a, b, bits: a % b if b else 0,
    "fmod": lambda a, b, bits: a - b * math.trunc(Fraction(a, b)) if b else 0,
    "pow": power,
    "shl": lambda a, b, bits: a << b if 0 <= b < bits else 0,
    "shr": lambda a, b, bits: a >> b if 0 <= b < bits else -(a < 0),
}


def test_every_operation_of_the_ir_has_a_meaning():
    groups = ["COMPARISONS", "FLOAT_TESTS", "ARITHMETIC", "ORDERING", "LOGIC", "SHIFTS", "ROUNDING", "FUNCTIONS"]
    on_bits = {*expression.BITCASTS, *words.DOTS, words.PACK, words.PAIRS, words.WIDEN}
    assert set(OPERATIONS) == {name for group in groups for name in getattr(expression, group)} | on_bits


@pytest.mark.parametrize("type", INTEGERS)
@pytest.mark.parametrize("name", ON_INTEGERS)
def test_integer_arithmetic_never_traps(name, type):
    pairs = list(itertools.product(edges(type), repeat=2))
    left, right = np.array(pairs, DTYPES[type]).T
    want = [wrap(ON_INTEGERS[name](a, b, type.bits), type) for a, b in pairs]
    got = OPERATIONS[name](left, right)
    assert (got.dtype, got.tolist()) == (DTYPES[type], want)
    assert [int(OPERATIONS[name](a, b)) for a, b in zip(left, right, strict=True)] == want


@pytest.mark.parametrize("type", INTEGERS)
@pytest.mark.parametrize("source", [Type.F16, Type.BF16, Type.F32, Type.F64])
def test_a_cast_to_an_integer_truncates_and_saturates(source, type):
    numbers = [0.9, -0.9, -1.5, 255.5, 2.0**31, -(2.0**31), 2.0**63, 2.0**63 - 1024, 2.0**64, math.inf, -math.inf]
    values = np.array([*numbers, math.nan]).astype(DTYPES[source])
    want = [0 if x != x else int(max(type.lowest, min(type.highest, x))) for x in values.astype(float).tolist()]
    assert convert(values, type).tolist() == want


@pytest.mark.parametrize(
    ("value", "want"),
    [
        (np.float64(1 + 2**-8 + 2**-40), 1 + 2**-7),
        (np.float64(1 + 2**-8), 1),
        (np.float64(-1 - 3 * 2**-8 + 2**-40), -1 - 2**-7),
        (np.float64(1e300), math.inf),
        (np.float64(1e-300), 0),
        (np.float64(math.nan), math.nan),
        (np.int32(2**30 + 2**22 + 1), 2**30 + 2**23),
        (np.int64(-(2**62) - 2**54 - 1), -(2**62) - 2**55),
        (np.int64(-(2**63)), -(2**63)),
        (np.uint64(2**63 + 2**55 + 1), 2**63 + 2**56),
        (np.True_, 1),
    ],
)
def test_a_cast_to_bfloat16_rounds_once(value, want):
    np.testing.assert_equal(float(convert(value, Type.BF16)), float(want))


def test_a_power_of_one_half_is_not_a_square_root():
    got = OPERATIONS["pow"](np.array([-math.inf, -0.0]), np.float64(0.5))
    assert [repr(x) for x in got.tolist()] == ["inf", "0.0"]


@pytest.mark.parametrize("name", ["exp", "log1p", "tan", "asinh", "erf", "erfc"])
def test_f32_functions_are_rounded_from_f64(name):
    values = np.linspace(0.01, 9, 101, dtype=np.float32)
    want = np.float32([getattr(math, name)(x) for x in values.tolist()])
    np.testing.assert_array_equal(OPERATIONS[name](values), want, strict=True)
