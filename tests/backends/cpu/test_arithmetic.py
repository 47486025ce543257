import math
import operator
from fractions import Fraction
from functools import partial

import ml_dtypes
import numpy as np
import pytest
from elementwise import DTYPES, HOST, PLAIN, evaluate

from akg.backends.cpu.arithmetic import apply, convert
from akg.dsl.ir.types import Type

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

INTEGER_OPERATIONS = {
    "floordiv": lambda a, b: b and a // b,
    "mod": lambda a, b: b and a % b,
    "fmod": lambda a, b: b and a - b * int(Fraction(a, b)),
    "pow": lambda a, b: pow(a, abs(b), 1 << 64) if b >= 0 or abs(a) == 1 else 0,
    "shl": lambda a, b: a << b if 0 <= b < 64 else 0,
    "shr": lambda a, b: a >> (b if 0 <= b < 64 else 64),
    "max": max,
    "min": min,
    "lt": operator.lt,
    "abs": abs,
    "sign": lambda a: (a > 0) - (a < 0),
}


def wrap(number, type):
    return (number - type.lowest) % (1 << type.bits) + type.lowest


@pytest.mark.parametrize("type", [Type.I8, Type.I32, Type.U32, Type.I64, Type.U64])
def test_integer_operations_wrap_and_never_trap(type):
    numbers = [wrap(n, type) for n in (0, 1, -1, 2, -2, 3, 7, -7, 8, 31, 32, 63, 64, type.lowest, type.highest)]
    columns = [a for a in numbers for _ in numbers], numbers * len(numbers)
    for name, exact in INTEGER_OPERATIONS.items():
        operands = columns[: 1 if name in ("abs", "sign") else 2]
        result = evaluate(partial(apply, name), *(np.array(x, DTYPES[type]) for x in operands), lanes=4)
        assert result.tolist() == [wrap(n, type) for n in map(exact, *operands)], name


def converted(number, type):
    """By exact arithmetic."""
    if type is Type.BOOL:
        return number != 0
    if type.is_integer and isinstance(number, float):
        return 0 if math.isnan(number) else int(max(type.lowest, min(number, type.highest)))
    if type.is_integer:
        return wrap(number, type)
    if not math.isfinite(number) or not number:
        return float(number)
    info = ml_dtypes.finfo(DTYPES[type])
    exponent = number.bit_length() if isinstance(number, int) else math.frexp(number)[1]
    place = Fraction(2) ** (max(exponent - 1, info.minexp) - info.nmant)
    rounded = abs(round(Fraction(number) / place) * place)
    return math.copysign(math.inf if rounded > float(info.max) else rounded, number)


def awkward(type):
    """Limits, and values on and just beside the ties of narrower floats."""
    ties = [(1 << top) + (odd << top - kept) for top in (30, 62) for kept in (8, 11, 24) for odd in (1, 3)]
    whole = [n + step for n in (0, 127, 255, 65519, 1 << 31, 1 << 32, 1 << 63, *ties) for step in (-1, 0, 1)]
    whole += [-n for n in whole]
    if not type.is_float:
        return np.array([wrap(n, type) for n in whole], DTYPES[type])
    fractions = [n * 2.0**scale for n in whole for scale in (0, -25, -30, -48, -160)]
    return np.array([*fractions, 0.9, -0.9, -0.0, 1e300, np.inf, -np.inf, np.nan]).astype(DTYPES[type])


def assert_same(actual, expected):
    if actual.dtype.kind not in "biu":
        actual = actual.astype(float)
    assert list(map(repr, actual.tolist())) == list(map(repr, expected))


@pytest.mark.parametrize("source", Type)
def test_every_conversion_rounds_once_and_saturates(source):
    x = awkward(source)
    numbers = x.astype(float).tolist() if source.is_float else list(map(int, x))
    for type in Type:
        for target, lanes in [(HOST, 8), *[(PLAIN, 4), (HOST, 1)] * (Type.F16 in (source, type))]:
            result = evaluate(partial(convert, type=type), x, lanes=lanes, target=target)
            assert_same(result, [converted(number, type) for number in numbers])


@pytest.mark.parametrize("type", [Type.F16, Type.BF16])
def test_every_half_widens_exactly_and_comes_back(type):
    halves = np.arange(1 << 16, dtype=np.uint16).view(DTYPES[type])
    wide = evaluate(partial(convert, type=Type.F32), halves, target=PLAIN)
    assert np.array_equal(wide, halves.astype(np.float32), equal_nan=True)
    back = evaluate(partial(convert, type=type), wide, target=PLAIN)
    assert np.array_equal(back.astype(np.float32), wide, equal_nan=True)
