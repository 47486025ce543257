"""Sizes that no memory can hold are refused, and never wrap around to a small allocation."""

import numpy as np
import pytest

import akg

OPS = """
op local(x: f32[N]) -> (y) {
  t: f32[N, N, N, N] = 0
  for i in range(1, N) { t[i, i, i, i] = t[i - 1, i - 1, i - 1, i - 1] + x[i] }
  y = t[N - 1, N - 1, N - 1, N - 1]
}
op result(x: f32[N]) -> (y: f32[N * N * N * N + N]) {
  y = 0
  for i in range(N) { y[i] = x[i] }
}
kernel any_local = local(x: f32[N])
kernel any_result = result(x: f32[N])
"""


@pytest.mark.parametrize("target", ["cpu", "reference"])
@pytest.mark.parametrize("size", [1 << 12, 1 << 16])
@pytest.mark.parametrize("name", ["any_local", "any_result"])
def test_too_much_memory_is_our_error(name, size, target):
    kernel = akg.loads(OPS, target=target)[name]
    assert kernel(np.ones(3, np.float32)).sum() == {"any_local": 2, "any_result": 3}[name]
    with pytest.raises(akg.Error, match=f"^{name}: "):
        kernel(np.ones(size, np.float32))
