"""How far a result may lie from the expected one, measured for each element.

A compiler may reorder a sum or hold a half type wider, so it need not round as the oracle does. The oracle therefore
runs again with random noise, as large as a rounding error, on each operation that rounds. A result may be off by twice
as much as the noise moved it. An element that no rounding reaches must be exact.
"""

import numpy as np

NOISY_RUNS = 40
# Relative noise. Half types round once to an operation; wider ones also add up errors in sums and functions.
NOISE = {"bfloat16": 2.0**-7, "float16": 2.0**-10, "float32": 2.0**-21, "float64": 2.0**-50}
LARGEST = 2e4  # of a rounded value: noise must not carry it past the range of float16


def on_grid(values):
    """Are they so coarse that sums of their products are exact in float32, in any order?"""
    return bool(np.all((values * 64 % 1 == 0) & (np.abs(values) <= 512)))


def noise(values, dtype, random, scale=0.0):
    """Noise for these values. A function such as erf or log also has an absolute error, at the scale given."""
    absolute = scale * min(NOISE[dtype], NOISE["float32"])
    if dtype == "float16":
        absolute = absolute + 2.0**-24 * (values != 0)  # the step between subnormal numbers
    return (np.abs(values) * NOISE[dtype] + absolute) * random.uniform(-1, 1, values.shape)


def differences(got, want, run_with_noise):
    """What is wrong, by the result's name. Results are dictionaries of (type's name, array), with floats as float64."""
    found = dict.fromkeys(got.keys() ^ want.keys(), "only one side has it")
    allowed = {}
    for name in [name for name in want if name in got]:
        forms = [f"{dtype}{list(values.shape)}" for dtype, values in (got[name], want[name])]
        if forms[0] != forms[1]:
            found[name] = f"got {forms[0]}, expected {forms[1]}"
        else:
            allowed[name] = np.zeros(want[name][1].shape)

    def wrong(name):
        ours, theirs = got[name][1], want[name][1]
        return ~(np.abs(ours - theirs) <= allowed[name]) if theirs.dtype.kind == "f" else ours != theirs

    for seed in range(NOISY_RUNS):
        floats = [name for name in allowed if want[name][1].dtype.kind == "f" and wrong(name).any()]
        if not floats:  # more runs could only allow more
            break
        noisy = run_with_noise(np.random.default_rng(seed))
        for name in floats:
            moved = np.nan_to_num(np.abs(noisy[name][1] - want[name][1]), nan=0, posinf=0)
            allowed[name] = np.maximum(allowed[name], 2 * moved)

    for name in allowed:
        if (places := wrong(name)).any():
            ours, theirs, slack = (each[places][:4].tolist() for each in (got[name][1], want[name][1], allowed[name]))
            found[name] = f"{places.sum()} of {places.size} differ: got {ours}, expected {theirs} within {slack}"
    return found
