import pytest

from akg.backends.gpu.nvrtc import compile_source
from akg.dsl.errors import InternalError

MANY_VALUES = """
extern "C" __global__ void __launch_bounds__(BOUNDS) reverse(volatile float* x) {
  float held[64];
  #pragma unroll
  for (int n = 0; n < 64; ++n) held[n] = x[n];
  #pragma unroll
  for (int n = 0; n < 64; ++n) x[n] = held[63 - n];
}
"""


@pytest.mark.parametrize(("bounds", "spills"), [("256, 1", False), ("1024, 2", True)])
def test_spills_are_reported(bounds, spills):
    assert (compile_source(MANY_VALUES.replace("BOUNDS", bounds), "sm_80").spilled_bytes > 0) == spills


def test_code_that_is_refused_is_our_bug():
    with pytest.raises(InternalError, match="BOUNDS"):
        compile_source(MANY_VALUES, "compute_80")
