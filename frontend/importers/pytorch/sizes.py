"""PyTorch's sizes and strides, and its symbolic numbers as those of a Graph.

They are read as SymPy expressions, since arithmetic on a SymInt could add guards to the user's graph.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, TypeAlias

import sympy
import torch
from torch.fx.experimental.symbolic_shapes import optimization_hint
from torch.utils._sympy import functions

from akg.dsl.graph.sizes import Size, ceil_divide, greatest, least
from akg.dsl.graph.terms import Term, function, term
from akg.dsl.ir.types import Type

Number: TypeAlias = Size | float | Term  # a Term is a float that is computed from sizes

_ON_SIZES: dict[Any, Callable[..., Any]] = {
    sympy.Add: operator.add,
    sympy.Mul: operator.mul,
    functions.FloorDiv: operator.floordiv,
    (functions.Mod, functions.PythonMod): operator.mod,
    (sympy.Max, functions.Max): greatest,
    (sympy.Min, functions.Min): least,
}
_ON_FLOATS: dict[Any, str] = {
    sympy.Add: "add",
    sympy.Mul: "mul",
    (functions.IntTrueDiv, functions.FloatTrueDiv): "div",
    (sympy.Pow, functions.FloatPow): "pow",
    (sympy.Max, functions.Max): "max",
    (sympy.Min, functions.Min): "min",
}


class Unsupported(Exception):
    """Says why a node has to run in PyTorch."""


def expression_of(number: Any) -> Any:
    """A Python number as it is, and a symbolic one as an `int` or a SymPy expression."""
    if not isinstance(number, torch.SymInt | torch.SymFloat):
        return number
    return int(expression) if (expression := number.node.expr).is_Integer else expression


def symbols_in(*numbers: Any) -> set[Any]:
    return {symbol for number in numbers for symbol in getattr(expression_of(number), "free_symbols", ())}


def order_of(tensor: torch.Tensor) -> tuple[int, ...]:
    """The axes from outermost to innermost in memory. Those whose strides say nothing keep their places."""
    strides = [optimization_hint(stride) for stride in tensor.stride()]
    moving = [axis for axis, size in enumerate(tensor.shape) if expression_of(size) != 1 and strides[axis]]
    ranked = iter(sorted(moving, key=lambda axis: -strides[axis]))
    return tuple(next(ranked) if axis in moving else axis for axis in range(len(strides)))


def inverse(permutation: Sequence[int]) -> list[int]:
    return [permutation.index(axis) for axis in range(len(permutation))]


def translate_number(expression: Any, size_for: Callable[[Any], Size]) -> Any:
    """Gives a Number. `size_for` gives the Graph's size for a SymPy symbol."""

    def operands(of: Any) -> list[Any]:
        return [translate_number(operand, size_for) for operand in of.args]

    match expression:
        case int() | float():
            return expression
        case sympy.Integer():
            return int(expression)
        case sympy.Float() | sympy.Rational():
            return float(expression)
        case sympy.Symbol():
            return size_for(expression)
        case functions.ToFloat():
            return term(operands(expression)[0]).to(Type.F64)
        case functions.OpaqueUnaryFn_sqrt():
            return function("sqrt", term(operands(expression)[0]).to(Type.F64))
        case sympy.Pow(exp=sympy.Integer() as power) if power > 0:
            return reduce(operator.mul, operands(expression)[:1] * int(power))
        case functions.CeilToInt(args=[functions.IntTrueDiv() as ratio]) if ratio.args[1].is_positive:
            return ceil_divide(*operands(ratio))
    parts = operands(expression)
    if not any(isinstance(part, float | Term) for part in parts):
        for kind, combine in _ON_SIZES.items():
            if isinstance(expression, kind):
                return reduce(combine, parts)
    for kind, name in _ON_FLOATS.items():
        if isinstance(expression, kind):
            return reduce(lambda a, b: function(name, a, b), [term(part).to(Type.F64) for part in parts])
    raise Unsupported(f"the size {expression} is not plain arithmetic")
