"""Fits the polynomials of the CPU's math functions, and prints backends/cpu/math/coefficients.py. Needs mpmath."""

import itertools
import math

import mpmath as mp
import numpy as np

mp.mp.dps = 60
HALF_LN2, QUARTER_PI, ROOT2 = mp.log(2) / 2 * 1.001, mp.pi / 4 * 1.001, mp.sqrt(2)
LOG_LIMIT = ((ROOT2 - 1) / (ROOT2 + 1)) ** 2 * 1.001
ERF_LIMIT = 4.0


def of_square(function):
    return lambda z: function(mp.sqrt(z))


def scaled_erfc(t):
    a = 4 * (1 + t) / (1 - t)
    return mp.erfc(a) * mp.exp(a * a) * (1 + 2 * a)


# By name: what is fitted, the weight of its error, the interval, and the degree for each width of float.
FITS = {
    "exp": (lambda r: mp.expm1(r) / r, lambda r: abs(r) / mp.exp(r), -HALF_LN2, HALF_LN2, {32: 4}),
    "expm1": (lambda r: (mp.expm1(r) - r) / r**2, abs, -HALF_LN2, HALF_LN2, {32: 4, 64: 10}),
    "exp2": (lambda r: (2**r - 1) / r, lambda r: abs(r) / 2**r, -0.5, 0.5, {32: 4, 64: 10}),
    "log": (lambda f: (mp.log1p(f) - f) / f**2, abs, 1 / ROOT2 - 1, ROOT2 - 1, {32: 7}),
    "atanh": (of_square(lambda s: 2 * (mp.atanh(s) - s) / s**3), abs, 0, LOG_LIMIT, {64: 6}),
    "atanh_tail": (of_square(lambda s: 2 * (mp.atanh(s) - s - s**3 / 3) / s**5), abs, 0, LOG_LIMIT, {64: 7}),
    "sin": (of_square(lambda r: mp.sin(r) / r**3 - 1 / r**2), abs, 0, QUARTER_PI**2, {32: 2, 64: 5}),
    "cos": (of_square(lambda r: (mp.cos(r) - 1) / r**2), abs, 0, QUARTER_PI**2, {32: 3, 64: 6}),
    "atan": (of_square(lambda t: (mp.atan(t) - t) / t**3), abs, 0, 1, {32: 7, 64: 19}),
    "erf": (of_square(lambda x: mp.erf(x) / x - 1), lambda z: 1, 0, 1, {64: 11}),
    "erfc": (scaled_erfc, lambda t: 1, -0.78, 0.75, {64: 20}),
}


def minimax(function, weight, low, high, degree, points=400):
    """Remez's exchange on a grid. Coefficients come lowest first."""
    grid = [low + (high - low) * (1 - mp.cos(mp.pi * (n + 0.5) / points)) / 2 for n in range(points)]
    values, weights = [function(x) for x in grid], [weight(x) for x in grid]
    picks = [round((points - 1) * (n + 0.2) / (degree + 1.5)) for n in range(degree + 2)]
    for _ in range(6):
        rows = [[grid[p] ** k for k in range(degree + 1)] + [mp.mpf(-1) ** n / weights[p]] for n, p in enumerate(picks)]
        *coefficients, _ = mp.lu_solve(rows, [values[p] for p in picks])
        errors = [(mp.polyval(coefficients[::-1], x) - y) * w for x, y, w in zip(grid, values, weights, strict=True)]
        runs = itertools.groupby(enumerate(errors), lambda point: point[1] > 0)
        picks = [max(run, key=lambda point: abs(point[1]))[0] for _, run in runs]
        while len(picks) > degree + 2:
            picks.pop(0 if abs(errors[picks[0]]) < abs(errors[picks[-1]]) else -1)
    return coefficients


def erf_odds(above, below):
    """Lawson's fit of erf(a) = N / (N + (ERF_LIMIT - a) Q(a)), where N = a P(a) and P(0) = 1: the error, P and Q."""
    a = ERF_LIMIT * (1 - np.cos(np.linspace(0.002, np.pi, 3000))) / 2
    erf, erfc = np.vectorize(math.erf)(a), np.vectorize(math.erfc)(a)
    top = a[:, None] ** np.arange(1, above + 2)
    bottom = (ERF_LIMIT - a)[:, None] * a[:, None] ** np.arange(below + 1)
    system = np.hstack([top * erfc[:, None], -bottom * erf[:, None]])
    weights, total, best = np.ones_like(a), np.ones_like(a), (np.inf,)
    for step in range(200):
        rows = system * (np.sqrt(weights) / (erf * total))[:, None]
        p, q = np.split(np.append(1, np.linalg.lstsq(rows[:, 1:], -rows[:, 0], rcond=1e-15)[0]), [above + 1])
        total = top @ p + bottom @ q
        errors = np.abs(top @ p / total / erf - 1)
        best = min(best, (errors.max(), list(p), list(q)))
        if step > 10:
            weights = weights * errors / (weights @ errors) + 1e-12
    return best


def main():
    tables = {(name, bits): minimax(*fit[:4], degree) for name, fit in FITS.items() for bits, degree in fit[4].items()}
    _, tables["erf_above", 32], tables["erf_below", 32] = erf_odds(6, 5)
    print('"""Written by benchmarks/fit_math.py."""\n')
    print("# By name and the width of the float, lowest power first.\nPOLYNOMIALS = {")
    for key, coefficients in tables.items():
        numbers = [str(np.dtype(f"float{key[1]}").type(float(c))) for c in coefficients]
        print(f'    ("{key[0]}", {key[1]}): (')
        for start in range(0, len(numbers), 4):
            print(f"        {', '.join(numbers[start : start + 4])},")
        print("    ),")
    print(f"}}  # fmt: skip\n\nERF_LIMIT = {ERF_LIMIT}")
    with mp.workprec(1500):
        digits, half_pi = f"{int(2**1280 * 2 / mp.pi):x}", int(mp.pi * 2**159)
    print(f"\nHALF_PI = 0x{half_pi:X}  # times 2 ** 160\nTWO_OVER_PI = int(  # times 2 ** 1280")
    for start in range(0, len(digits), 80):
        print(f'    "{digits[start : start + 80]}"' + "," * (start + 80 >= len(digits)))
    print("    16,\n)")


if __name__ == "__main__":
    main()
