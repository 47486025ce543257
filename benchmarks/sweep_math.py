"""Prints the greatest error of each f32 math function, in ULP, over all bit patterns or every STRIDE-th one.

Needs numba, through which it takes the exact values from the C library's f64 functions.
"""

import argparse
import math
import sys
from functools import partial
from pathlib import Path

import numba
import numpy as np

from akg.backends.cpu.arithmetic import apply
from akg.dsl.ir.types import Type

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from elementwise import EXACT, HOST, PLAIN, compiled, ulps

BLOCK = 1 << 14
EXPONENT = 0x7FF << 52


def exact_function(name):
    if name in ("erf", "erfc"):  # NumPy has neither
        scalar = getattr(math, name)
        return numba.vectorize(["f8(f8)"])(lambda x: scalar(x))
    return EXACT[name]


@numba.njit(error_model="numpy")
def suspects(actual, exact, bound):
    """How many results may be more than `bound` ULP off. It is quicker than `ulps`, which then has the last word."""
    count, bits = 0, exact.view(np.int64)
    for n in range(len(actual)):
        got, want = actual[n], exact[n]
        unit = max(np.int64(bits[n] & EXPONENT).view(np.float64), 2.0**-126) * 2.0**-23
        near = (abs(got - want) <= bound * unit) & (abs(got) < np.inf) & (want != 0)
        same = (got == np.float32(want)) & (np.signbit(got) == np.signbit(want)) & ((want == 0) | (abs(got) == np.inf))
        count += not (near | same | (got != got) & (want != want))
    return count


def greatest_errors(name, stride):
    runs = [compiled(partial(apply, name), [Type.F32], target=target) for target in (HOST, PLAIN)]
    function, steps, worst = exact_function(name), np.arange(BLOCK, dtype=np.uint32) * np.uint32(stride), [0.5, 0.5]
    for start in range(0, 1 << 32, BLOCK * stride):
        x = (steps + np.uint32(start)).view(np.float32)
        exact = function(x.astype(float))
        for n, actual in enumerate(run(x) for run in runs):
            if suspects(actual, exact, worst[n]):
                worst[n] = max(worst[n], ulps(actual, exact).max())
    return worst


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(EXACT))
    parser.add_argument("--stride", type=int, default=1)
    arguments = parser.parse_args()
    np.seterr(all="ignore")
    print("function  this machine  without FMA")
    for name in arguments.names:
        print(f"{name:8}  {{:12.2f}}  {{:11.2f}}".format(*greatest_errors(name, arguments.stride)), flush=True)
