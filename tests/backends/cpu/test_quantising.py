"""The quick way to quantise gives the bits of a division, a rounding, an addition and a saturating cast."""

import numpy as np
import pytest

import akg


@pytest.mark.parametrize(("type", "zero_point"), [("u8", 0), ("u8", 131), ("i8", -5), ("i16", 1), ("u16", 40001)])
def test_it_is_exact_beside_every_tie(type, zero_point):
    limits, scales = np.iinfo(f"{type[0]}{int(type[1:]) // 8}"), np.float32([0.03435423, 2 - 2.0**-23, 3, 7e-11])
    results = [f"{type}(round(x[{n}, :] / {float(scale)}) + {zero_point})" for n, scale in enumerate(scales)]
    source = f"""op f(x: f32[4, N], s: f32[4], z: {type}) -> (y, w) {{
      y, w = reshape(concat([{", ".join(results)}]), [4, N]), quantize(x, s[:, None], z)
    }}"""
    ties = np.float32((np.arange(limits.min - 2, limits.max + 2) - zero_point + 0.5) * scales[:, None])
    near = [(ties.view(np.int32) + step).view(np.float32) for step in range(-2, 3)]
    x = np.hstack([*near, np.tile(np.float32([np.nan, np.inf, -np.inf, 3e38, -3e38, 1e-45, -0.0]), (4, 1))])
    with np.errstate(all="ignore"):
        want = np.nan_to_num(np.clip(np.round(x / scales[:, None]) + zero_point, limits.min, limits.max))
    for got in akg.loads(source).f(x, scales, limits.dtype.type(zero_point)):
        np.testing.assert_array_equal(got, want)
