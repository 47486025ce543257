"""The derivative of each operation. At ties, zeros and kinks it is PyTorch's."""

from __future__ import annotations

import math
from collections.abc import Callable

from akg.dsl.autodiff.formulas import Formula
from akg.dsl.ir.expression import ROUNDING, Constant, both, select
from akg.dsl.ir.types import Type

Rule = Callable[..., tuple[Formula, ...]]
"""From the result's gradient `g`, the result `y` and the operands, to the operands' gradients."""

STEP_FUNCTIONS = (*ROUNDING, "sign", "floordiv")  # their derivative is 0 wherever there is one

_LOG_2, _ERF_SLOPE = math.log(2), 2 / math.sqrt(math.pi)
_LAST_SQUARE = {Type.F32: 75, Type.F64: 690}  # `exp` of their negatives is about 3e-33 and 2e-300


def _times_exponential(g: Formula, exponential: Formula) -> Formula:
    """An exponential that overflows in a denominator, as in `1 / (1 + exp(-x))`, gets a gradient of 0, not of NaN."""
    return g * exponential.unless(both(exponential.test("eq", math.inf), g.test("eq", 0)))


def _gaussian(x: Formula) -> Formula:
    """`exp(-x²)`, but 0 from a little above the subnormal numbers, which would slow every product downstream."""
    limit, square = _LAST_SQUARE[x.value.type], x * x
    return (-square.apply("min", limit)).apply("exp").unless(Formula(x.operand(limit)).test("lt", square))


def _power(g: Formula, y: Formula, base: Formula, exponent: Formula) -> tuple[Formula, Formula]:
    if isinstance(exponent.value, Constant):
        power = exponent.value.value
        slope = base.apply("pow", power - 1) * power if power else Formula(g.operand(0))
    else:
        slope = (exponent * base.apply("pow", exponent - 1)).unless(exponent.test("eq", 0))
    is_flat = both(base.test("eq", 0), Formula(g.operand(0)).test("le", exponent))
    return g * slope, g * (y * base.apply("log")).unless(is_flat)


def _larger(g: Formula, first: Formula, second: Formula) -> tuple[Formula, Formula]:
    """The gradient goes to the larger operand, and in a tie half goes to each."""
    share = Formula(select(first.test("eq", second), (g * 0.5).value, g.value))
    return share.unless(first.test("lt", second)), share.unless(second.test("lt", first))


def _angle(g: Formula, _: Formula, a: Formula, b: Formula) -> tuple[Formula, Formula]:
    squared = a * a + b * b
    scaled = (g / squared).unless(squared.test("eq", 0))
    return scaled * b, -(scaled * a)


RULES: dict[str, Rule] = {
    "neg": lambda g, y, x: (-g,),
    "abs": lambda g, y, x: (g * x.apply("sign"),),
    "add": lambda g, y, a, b: (g, g),
    "sub": lambda g, y, a, b: (g, -g),
    "mul": lambda g, y, a, b: (g * b, g * a),
    "fma": lambda g, y, a, b, c: (g * b, g * a, g),
    "div": lambda g, y, a, b: (g / b, -(g / b * y)),
    "mod": lambda g, y, a, b: (g, -(g * a.apply("floordiv", b))),
    "fmod": lambda g, y, a, b: (g, -(g * (a / b).apply("trunc"))),
    "pow": _power,
    "max": lambda g, y, a, b: _larger(g, a, b),
    "min": lambda g, y, a, b: _larger(g, b, a),
    "sqrt": lambda g, y, x: (g * 0.5 / y,),
    "rsqrt": lambda g, y, x: (g * (y * y * y * -0.5),),
    "exp": lambda g, y, x: (_times_exponential(g, y),),
    "exp2": lambda g, y, x: (_times_exponential(g, y) * _LOG_2,),
    "expm1": lambda g, y, x: (_times_exponential(g, x.apply("exp")),),
    "log": lambda g, y, x: (g / x,),
    "log2": lambda g, y, x: (g / (x * _LOG_2),),
    "log1p": lambda g, y, x: (g / (x + 1),),
    "erf": lambda g, y, x: (g * (_gaussian(x) * _ERF_SLOPE),),
    "erfc": lambda g, y, x: (g * (_gaussian(x) * -_ERF_SLOPE),),
    "sin": lambda g, y, x: (g * x.apply("cos"),),
    "cos": lambda g, y, x: (-(g * x.apply("sin")),),
    "tan": lambda g, y, x: (g * (y * y + 1),),
    "asin": lambda g, y, x: (g * ((1 - x) * (x + 1)).apply("rsqrt"),),
    "acos": lambda g, y, x: (-(g * ((1 - x) * (x + 1)).apply("rsqrt")),),
    "atan": lambda g, y, x: (g / (x * x + 1),),
    "atan2": _angle,
    "sinh": lambda g, y, x: (g * x.apply("cosh"),),
    "cosh": lambda g, y, x: (g * x.apply("sinh"),),
    "tanh": lambda g, y, x: (g * (1 - y * y),),
    "asinh": lambda g, y, x: (g * (x * x + 1).apply("rsqrt"),),
    "acosh": lambda g, y, x: (g * ((x - 1) * (x + 1)).apply("rsqrt"),),
    "atanh": lambda g, y, x: (g / ((1 - x) * (x + 1)),),
}
