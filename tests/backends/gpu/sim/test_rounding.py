from fractions import Fraction

import numpy as np
import pytest

from akg.backends.gpu.sim import rounding


def test_a_double_fma_is_rounded_once():
    random = np.random.default_rng(0)
    a, b = random.standard_normal((2, 600)) * 2.0 ** random.integers(-500, 500, (2, 600))
    c = -a * b * random.choice([1, 1 + 2.0**-30, 3], 600)
    exact = [float(Fraction(x) * Fraction(y) + Fraction(z)) for x, y, z in zip(a, b, c, strict=True)]
    with np.errstate(all="ignore"):
        assert rounding.fma64(a, b, c).tolist() == exact


@pytest.mark.parametrize(("mode", "steps"), [("rn", 1), ("rz", 0), ("rm", 0), ("rp", 1)])
def test_a_single_fma_sees_what_a_double_would_lose(mode, steps):
    # The product is 1 + 2**-11 + 2**-24, halfway between two floats, and the addend tips it upwards.
    a, c = np.float32([1 + 2.0**-12]), np.float32([2.0**-100])
    assert rounding.fma32(a, a, c, mode).tolist() == [1 + 2.0**-11 + steps * 2.0**-23]
