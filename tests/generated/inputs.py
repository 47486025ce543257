"""Random arguments of three kinds, from tame to extreme."""

import ml_dtypes
import numpy as np

from akg.dsl.ir.dtypes import DTYPES


def small(type, shape, random):
    """Whole numbers, on which a generated program is exact in any order of evaluation."""
    lowest = 0 if type == "bool" or type.startswith("u") else -6
    return np.asarray(random.integers(lowest, 2 if type == "bool" else 7, shape)).astype(DTYPES[type])


def ordinary(type, shape, random):
    """Fractions that use every bit, and integers of every length."""
    if type.is_float:
        return np.asarray(random.standard_normal(shape) * 3).astype(DTYPES[type])
    return small(type, shape, random) if type == "bool" else _integers(type, shape, random, 0.5)


def extreme(type, shape, random):
    """Each tensor has its own magnitudes, and its own share of special values, so that some sums stay finite."""
    if type == "bool":
        return small(type, shape, random)
    share = random.choice([0.003, 0.03, 0.3])
    if type.is_integer:
        edges = [type.lowest, type.lowest + 1, type.highest - 1, type.highest, 0, 1, -1 if type.is_signed else 2]
        return _mixed(_integers(type, shape, random, 0.1), np.array(edges, DTYPES[type]), share, random)
    limits = ml_dtypes.finfo(DTYPES[type])
    least, most = limits.minexp - limits.nmant, limits.maxexp
    low, high = [
        (least, most),
        (least, limits.minexp + 2),
        (most - 4, most),
        (least // 2, most // 2),
        (-2, 3),
        (-2, 3),
    ][random.integers(6)]
    values = np.ldexp(random.uniform(-1, 1, shape), random.integers(low, high + 1, shape))
    special = np.array([0, np.inf, np.nan, 1, 0.5, limits.max, limits.tiny, limits.smallest_subnormal], np.float64)
    with np.errstate(over="ignore"):
        return _mixed(values, np.concatenate([special, -special]), share, random).astype(DTYPES[type])


def _integers(type, shape, random, shortened):
    values = random.integers(type.lowest, type.highest, shape, DTYPES[type], endpoint=True)
    shifts = np.where(random.random(shape) < shortened, random.integers(0, type.bits, shape), 0)
    return np.asarray(values >> shifts.astype(DTYPES[type]))


def _mixed(values, special, share, random):
    return np.where(random.random(np.shape(values)) < share, random.choice(special, np.shape(values)), values)
