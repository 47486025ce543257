"""Folds what is known at compile time, and spells out small constant powers. Only the powers' last bits may change."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

from akg.dsl.ir.expression import (
    COMBINE,
    FALSE,
    Apply,
    Constant,
    Expression,
    Reduction,
    apply,
    constant,
    identity,
    select,
)
from akg.dsl.ir.index import ZERO
from akg.dsl.ir.ranges import Simplifier
from akg.dsl.ir.traversal import substitute
from akg.dsl.ir.types import Type

_EXACT: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "neg": operator.neg,
}
_HIGHEST_POWER = 4  # three products stay within the 4 ULP that `pow` is allowed
_ROOTS: dict[float, Callable[[Expression], Expression]] = {
    0.5: lambda x: apply("sqrt", x),
    -0.5: lambda x: apply("rsqrt", x),
    1.5: lambda x: apply("mul", x, apply("sqrt", x)),
    -1.5: lambda x: apply("div", apply("rsqrt", x), x),
}


class Folder(Simplifier):
    def expression(self, node: Expression) -> Expression:
        match node:
            case Apply(name, operands) if name in _EXACT and all(isinstance(o, Constant) for o in operands):
                return constant(_EXACT[name](*(o.value for o in operands if isinstance(o, Constant))), node.type)
            case Apply("mul" | "div" | "pow", [value, Constant(1)]) | Apply("mul", [Constant(1), value]):
                return value
            case Apply("add", [left, Apply("neg", [right])]):
                return apply("sub", left, right)
            case Apply("pow", [base, Constant(power)]) if power in range(2, _HIGHEST_POWER + 1):
                return reduce(lambda product, _: apply("mul", product, base), range(int(power) - 1), base)
            case Apply("pow", [base, Constant(power)]) if node.type.is_float and power in _ROOTS:
                return _ROOTS[power](_without_sign_at_ends(base))
            case Apply("div", [value, Constant(divisor)]) if abs(math.frexp(divisor)[0]) == 0.5 and is_invertible(
                divisor
            ):
                return apply("mul", value, constant(1 / divisor, node.type))
            case Reduction():
                return _trim(node)
        return super().expression(node)


def _without_sign_at_ends(base: Expression) -> Expression:
    """A fractional power of -0.0 or -inf is that of 0.0 or inf, though their square roots differ."""
    infinity, zero = constant(math.inf, base.type), constant(0, base.type)
    return select(apply("eq", base, constant(-math.inf, base.type)), infinity, apply("add", base, zero))


def is_invertible(divisor: float) -> bool:
    """Whether the reciprocal is a normal number in every float type that we compute in."""
    return 2.0**-125 < abs(divisor) < 2.0**125


def _trim(reduction: Reduction) -> Expression:
    """Drops axes of one point, and the whole reduction if it has no point at all."""
    kind, axes = reduction.kind, reduction.axes
    if reduction.where is FALSE or any(axis.extent.known is not None and axis.extent.known <= 0 for axis in axes):
        return identity(kind, reduction.type) if kind in COMBINE else constant(-1, Type.I64)
    single = {axis.symbol: ZERO for axis in axes if axis.extent.known == 1}
    if not single or kind not in COMBINE or any(single.keys() & axis.extent.symbols for axis in axes):
        return reduction
    value, where = substitute(reduction.value, single), substitute(reduction.where, single)
    kept = tuple(axis for axis in axes if axis.symbol not in single)
    return Reduction(kind, kept, value, where) if kept else select(where, value, identity(kind, value.type))
