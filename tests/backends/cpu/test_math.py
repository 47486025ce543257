from functools import partial

import numpy as np
import pytest
from elementwise import EXACT, HOST, PLAIN, evaluate, ulps

from akg.backends.cpu.arithmetic import apply

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
floats = pytest.mark.parametrize("dtype", [np.float32, np.float64])

# The reference for f64 is long double where NumPy has the function, and else the C library, with errors of its own.
LIMIT = {np.float32: 4, np.float64: 6}


def specials(dtype):
    info = np.finfo(dtype)
    edges = [0, 0.5, 1, 2, 3, np.inf, np.nan, info.max, info.tiny, info.smallest_subnormal, np.pi, np.pi / 2]
    edges += [1 + info.eps, 1 - info.epsneg, np.log(info.max), np.log(info.smallest_subnormal), 2.0**info.nmant + 1]
    return np.array([*edges, *np.negative(edges)], dtype)


def samples(dtype, seed=0):
    random = np.random.default_rng(seed)
    patterns = np.frombuffer(random.bytes(4000 * dtype().itemsize), dtype) * 1
    near = [random.uniform(-limit, limit, 3000) for limit in (0.01, 1, 5, 30, 110, 800, 3e6)]
    return np.concatenate([specials(dtype), patterns, *near, np.arange(2000) * (np.pi / 2)]).astype(dtype)


def pairs(dtype):
    x, y = (grid.ravel() for grid in np.meshgrid(specials(dtype), specials(dtype)))
    first, second = samples(dtype), np.random.default_rng(2).permutation(samples(dtype, 1))
    extreme = (np.linspace(-1, 1, len(first)) * np.log(np.finfo(dtype).max) / np.log(abs(first))).astype(dtype)
    return np.concatenate([x, first, first, abs(first)]), np.concatenate([y, second, second.round(), extreme])


def check(name, exact, *operands):
    results = [evaluate(partial(apply, name), *operands, target=target) for target in (HOST, PLAIN)]
    for result in results:
        errors = ulps(result, exact)
        assert errors.max() <= LIMIT[result.dtype.type], [x[errors.argmax()] for x in (*operands, result, exact)]
    assert np.array_equal(evaluate(partial(apply, name), *operands, lanes=1), results[0], equal_nan=True)


@floats
@pytest.mark.parametrize("name", EXACT)
def test_functions_are_accurate_and_the_same_on_scalars(name, dtype):
    x = samples(dtype)
    check(name, EXACT[name](x.astype(np.longdouble)), x)


@floats
@pytest.mark.parametrize("name", ["pow", "atan2"])
def test_functions_of_two_operands_are_accurate(name, dtype):
    x, y = pairs(dtype)
    check(name, getattr(np, name)(x.astype(np.longdouble), y.astype(np.longdouble)), x, y)


@pytest.mark.parametrize("exponent", [-1, -0.5, 0, 0.5, 1, 2, 3, 4, 2.5])
def test_constant_powers_keep_the_special_cases(exponent):
    x = samples(np.float32)
    result = evaluate(lambda value: apply("pow", value, value.like(exponent)), x)
    assert ulps(result, np.pow(x.astype(np.longdouble), np.full(len(x), exponent, np.longdouble))).max() <= 4


@floats
@pytest.mark.parametrize("target", [HOST, PLAIN], ids=["host", "plain"])
def test_rounding_and_remainders_are_exact(dtype, target):
    x, y = pairs(dtype)
    expected = {name: getattr(np, name)(x) for name in ("floor", "ceil", "trunc", "round", "sign")}
    for name, exact in expected.items():
        assert not ulps(evaluate(partial(apply, name), x, target=target), exact).any(), name
    for name, exact in {"fmod": np.fmod(x, y), "mod": x % y, "floordiv": x // y}.items():
        assert not ulps(evaluate(partial(apply, name), x, y, target=target), exact).any(), name


@floats
@pytest.mark.parametrize(("name", "exact"), [("max", np.maximum), ("min", np.minimum)])
def test_max_and_min_propagate_nan(name, exact, dtype):
    x, y = pairs(dtype)
    assert np.array_equal(evaluate(partial(apply, name), x, y), exact(x, y), equal_nan=True)
    for number in (0, np.nan, -np.inf):
        for compute in (lambda v, n=number: apply(name, v, v.like(n)), lambda v, n=number: apply(name, v.like(n), v)):
            assert np.array_equal(evaluate(compute, x), exact(x, number), equal_nan=True)


@floats
def test_round_numbers_come_out_exactly(dtype):
    facts = [("exp", 0, 1), ("cos", 0, 1), ("cosh", 0, 1), ("erfc", 0, 1), ("exp2", 10, 1024), ("log2", 8, 3)]
    for name, x, result in [*facts, ("erf", -9, -1), ("tanh", 30, 1), ("expm1", -np.inf, -1)]:
        assert evaluate(partial(apply, name), np.array([x], dtype))[0] == result, name
