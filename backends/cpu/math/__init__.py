"""Math functions of `f32` and `f64` vectors, without libm. A lane's result never depends on the other lanes."""

from __future__ import annotations

from collections.abc import Callable

from akg.backends.cpu.builder import LlvmValue
from akg.backends.cpu.math import exponential, hyperbolic, logarithm, power, probability, rounding, trigonometry
from akg.backends.cpu.math.floats import fma, in_double, outlined, sqrt

# The functions that networks lean on are inlined. The others are called, which keeps a kernel quick to compile.
FUNCTIONS: dict[str, Callable[..., LlvmValue]] = {
    "fma": fma,
    "sqrt": sqrt,
    "rsqrt": lambda x: 1 / sqrt(x),
    "floor": rounding.floor,
    "ceil": rounding.ceil,
    "trunc": rounding.trunc,
    "round": rounding.nearest,
    "fmod": rounding.fmod,
    "mod": rounding.mod,
    "floordiv": rounding.floordiv,
    "exp": exponential.exp,
    "exp2": exponential.exp2,
    "expm1": exponential.expm1,
    "log": logarithm.log,
    "log2": logarithm.log2,
    "log1p": logarithm.log1p,
    "pow": power.power,
    "erf": probability.erf,
    "erfc": outlined(in_double(probability.erfc)),
    "sin": outlined(trigonometry.sin),
    "cos": outlined(trigonometry.cos),
    "tan": outlined(in_double(trigonometry.tan)),
    "asin": outlined(in_double(trigonometry.asin)),
    "acos": outlined(in_double(trigonometry.acos)),
    "atan": outlined(trigonometry.atan),
    "atan2": outlined(trigonometry.atan2),
    "tanh": hyperbolic.tanh,
    "sinh": outlined(in_double(hyperbolic.sinh)),
    "cosh": outlined(hyperbolic.cosh),
    "asinh": outlined(in_double(hyperbolic.asinh)),
    "acosh": outlined(in_double(hyperbolic.acosh)),
    "atanh": outlined(in_double(hyperbolic.atanh)),
}
