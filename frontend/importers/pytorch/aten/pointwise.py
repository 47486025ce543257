"""Elementwise operators, and those that make a tensor from numbers.

As PyTorch's CPU kernels do, these convert every operand to the common type first, so a number beside an `f16` tensor is
rounded, and one beside a `u8` tensor wraps. The exceptions use `_unrounded`.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch.fx import Node

from akg.dsl.graph import movement
from akg.dsl.graph.builder import Value
from akg.dsl.graph.sizes import decide
from akg.dsl.graph.terms import Term, TermLike, function, term, where
from akg.dsl.ir.types import Type
from akg.importers.pytorch.aten.table import LOWERINGS, lowers, lowers_own
from akg.importers.pytorch.context import TYPES, Context, compute_type
from akg.importers.pytorch.random import draw
from akg.importers.pytorch.sizes import Unsupported

Formula = Callable[..., TermLike]

_BUILT_INS = """
abs neg sign sqrt rsqrt exp exp2 expm1 log log2 log1p sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh
atan2 erf erfc floor ceil trunc round
"""
_LIBRARY = "relu sigmoid silu reciprocal log10"
_ARITHMETIC: dict[str, Formula] = {name: partial(function, name) for name in _BUILT_INS.split()} | {
    "sign": lambda x: (x > 0).to(Type.I32) - (x < 0).to(Type.I32),  # which is 0 for a NaN
    "pow.Tensor_Tensor pow.Scalar": operator.pow,
}
# These take booleans too.
_ORDER_AND_LOGIC: dict[str, Formula] = {
    "maximum clamp_min": partial(function, "max"),
    "minimum clamp_max": partial(function, "min"),
    "fmax": lambda a, b: where((a > b) | (b != b), a, b),
    "fmin": lambda a, b: where((a < b) | (b != b), a, b),
    "bitwise_and.Tensor bitwise_and.Scalar logical_and": operator.and_,
    "bitwise_or.Tensor bitwise_or.Scalar logical_or": operator.or_,
    "bitwise_xor.Tensor bitwise_xor.Scalar logical_xor": operator.xor,
    "bitwise_not logical_not": operator.invert,
}
_POWERS: dict[float, Formula] = {
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    0.5: partial(function, "sqrt"),
    -0.5: partial(function, "rsqrt"),
    -1: lambda x: 1 / x,
}


def _map(context: Context, formula: Formula, operands: Sequence[Any], types: Sequence[Type] | None = None) -> Value:
    """The formula gets each operand's element in the given type, or else in the result's."""
    shape = context.shape
    operands = [context.broadcast(each, shape) if isinstance(each, Value) else each for each in operands]
    pairs = list(zip(operands, types or [context.type] * len(operands), strict=True))

    def element(*at: Term) -> TermLike:
        return formula(*((x[at] if isinstance(x, Value) else term(x)).to(type) for x, type in pairs))

    return context.graph.define(shape, element, context.type)


def _unrounded(context: Context, operand: Any) -> Type:
    """The type for a second factor, a divisor or a slope. A single element is not rounded to a half type."""
    is_single = not isinstance(operand, Value) or all(size == 1 for size in operand.shape)
    return compute_type(context.type) if is_single else context.type


def _apply(formula: Formula, context: Context, *operands: Any) -> Value:
    return _map(context, formula, operands)


def _apply_to_numbers(formula: Formula, context: Context, *operands: Any) -> Value:
    if context.type is Type.BOOL:
        raise Unsupported("it does arithmetic on booleans")
    return _map(context, formula, operands)


def _call_library(name: str, context: Context, x: Value) -> Value:
    return context.graph.call(name, movement.convert(x, context.type))


def _compare(name: str, context: Context, left: Value, right: Any) -> Value:
    examples = (each.meta["val"] if isinstance(each, Node) else each for each in context.node.args)
    common = torch.result_type(*({torch.SymInt: 1, torch.SymFloat: 1.0}.get(type(each), each) for each in examples))
    return _map(context, partial(function, name), [left, right], [TYPES[common]] * 2)


def _classify(name: str, context: Context, x: Value) -> Value:
    return _map(context, lambda x: function(name, x) if x.type.is_float else False, [x], [x.type])


def _add(name: str, context: Context, left: Any, right: Any, alpha: Any) -> Value:
    if context.type is Type.BOOL:
        return _map(context, lambda left, right, alpha: left | (right & alpha), [left, right, alpha])
    if isinstance(alpha, int | float) and alpha == 1:
        return _map(context, partial(function, name), [left, right])
    return _map(context, lambda left, right, alpha: function(name, left, alpha * right), [left, right, alpha])


def _remainder(name: str, context: Context, left: Any, right: Any) -> Value:
    return _map(context, partial(function, name), [left, _divisor(context, right)])


def _divisor(context: Context, divisor: Any) -> Any:
    """An integer divisor of 0 is an error in PyTorch."""
    graph, message = context.graph, "an integer is divided by zero"
    if context.type.is_float:
        return divisor
    if isinstance(divisor, Value):
        divisor = context.broadcast(movement.convert(divisor, context.type), context.shape)
        return graph.call("checked", divisor, graph.map(lambda each: each != 0, divisor, type=Type.BOOL), message)
    if decide(is_usable := term(divisor).to(context.type) != 0) is False:
        raise Unsupported(f"{message}, which PyTorch reports")
    graph.require(is_usable, message)
    return divisor


for _names, _formula in _ARITHMETIC.items():
    lowers(_names)(partial(_apply_to_numbers, _formula))
for _names, _formula in _ORDER_AND_LOGIC.items():
    lowers(_names)(partial(_apply, _formula))
for _name in _LIBRARY.split():
    lowers(_name)(partial(_call_library, _name))
for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    lowers(f"{_name}.Tensor {_name}.Scalar")(partial(_compare, _name))
for _name in ("isnan", "isinf"):
    lowers(_name)(partial(_classify, _name))
for _name in ("add", "sub"):
    lowers(f"{_name}.Tensor {_name}.Scalar")(partial(_add, _name))
lowers("fmod.Tensor fmod.Scalar")(partial(_remainder, "fmod"))
lowers("remainder.Tensor remainder.Scalar")(partial(_remainder, "mod"))


@lowers("clone lift_fresh_copy _to_copy")
def _convert(context: Context, x: Value, *_: Any) -> Value:
    return movement.convert(x, context.type)


LOWERINGS[torch.ops.prims.convert_element_type.default] = _convert


@lowers("copy")
def _copy(context: Context, target: Value, source: Value, *_: Any) -> Value:
    return _map(context, lambda element: element, [source])


@lowers("mul.Tensor mul.Scalar")
def _multiply(context: Context, left: Any, right: Any) -> Value:
    formula = operator.and_ if context.type is Type.BOOL else operator.mul
    return _map(context, formula, [left, right], [context.type, _unrounded(context, right)])


@lowers("div.Tensor div.Scalar true_divide.Tensor div.Tensor_mode div.Scalar_mode")
def _divide(context: Context, left: Any, right: Any, rounding: str | None = None) -> Value:
    def truncated(left: Term, right: Term) -> Term:
        if context.type.is_float:
            return function("trunc", (left / right).to(right.type))
        return (left - function("fmod", left, right)) // right

    right = _divisor(context, right)
    formulas: dict[str | None, Formula] = {None: operator.truediv, "floor": operator.floordiv, "trunc": truncated}
    return _map(context, formulas[rounding], [left, right], [context.type, _unrounded(context, right)])


@lowers("pow.Tensor_Scalar")
def _power(context: Context, x: Value, exponent: Any) -> Value:
    if isinstance(exponent, int | float) and exponent in _POWERS:
        return _apply_to_numbers(_POWERS[exponent], context, x)
    return _apply_to_numbers(operator.pow, context, x, exponent)


@lowers("leaky_relu")
def _leaky_relu(context: Context, x: Value, slope: Any) -> Value:
    return _map(context, lambda x, slope: where(x > 0, x, x * slope), [x, slope], [x.type, _unrounded(context, slope)])


@lowers("gelu")
def _gelu(context: Context, x: Value, approximate: str) -> Value:
    return context.graph.call("gelu", x, *([] if approximate == "none" else [approximate]))


@lowers("clamp clamp.Tensor hardtanh")
def _clamp(context: Context, x: Value, low: Any, high: Any) -> Value:
    limits = {name: limit for name, limit in (("max", low), ("min", high)) if limit is not None}

    def formula(element: Term, *bounds: Term) -> Term:
        for name, bound in zip(limits, bounds, strict=True):
            element = function(name, element, bound)
        return element

    return _map(context, formula, [x, *limits.values()])


@lowers("where.self")
def _where(context: Context, condition: Value, then: Value, otherwise: Value) -> Value:
    return _map(context, where, [condition, then, otherwise], [Type.BOOL, context.type, context.type])


@lowers("full full_like")
def _full(context: Context, like: Any, number: Any, *_: Any) -> Value:
    return _scalar(context, number)


@lowers("scalar_tensor")
def _scalar(context: Context, number: Any, *_: Any) -> Value:
    return _map(context, lambda element: element, [number])


@lowers_own(draw)
def _draw(context: Context, kind: str, seed: Value, shape: Sequence[Any]) -> Value:
    extent = shape[0] if kind == "permutation" else shape
    return context.graph.call(f"random_{kind}", seed, extent, shape=context.shape, type=context.type)


@lowers("arange.start_step")
def _arange(context: Context, start: Any, end: Any, step: Any, *_: Any) -> Value:
    if not context.type.is_float:  # PyTorch cuts off the fractions first
        start, step = (int(number) if isinstance(number, float) else number for number in (start, step))
    return context.graph.define(context.shape, lambda i: i * step + start, context.type)
