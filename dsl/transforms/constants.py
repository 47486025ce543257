"""Folds what is known at compile time, without changing a bit of any result."""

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
            case Apply("div", [value, Constant(divisor)]) if abs(math.frexp(divisor)[0]) == 0.5 and is_invertible(
                divisor
            ):
                return apply("mul", value, constant(1 / divisor, node.type))
            case Reduction():
                return _trim(node)
        return super().expression(node)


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
