"""Elementwise operators, as formulas over their operands {0}, {1}... and their attributes."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from akg.dsl.ir.types import Type
from akg.onnx_import import sizes
from akg.onnx_import.sizes import Refused, common_shape
from akg.onnx_import.values import FLOATS, Value, elements, known, type_of
from akg.onnx_import.writer import Converter, Writer, fold

_SAME_NAME = """Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Expm1 Floor HardSwish Log Log1p Mish
Reciprocal Relu Round Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Tan Tanh"""
_FORMULAS = {name: f"{name.lower()}({{0}})" for name in _SAME_NAME.split()} | {
    "Add": "{0} + {1}",
    "BitwiseAnd": "{0} & {1}",
    "BitwiseNot": "~{0}",
    "BitwiseOr": "{0} | {1}",
    "BitwiseXor": "{0} ^ {1}",
    "Celu": "celu({0}, {alpha})",
    "Elu": "elu({0}, {alpha})",
    "Gelu": "gelu({0}, {approximate})",
    "HardSigmoid": "clamp({alpha} * {0} + {beta}, 0, 1)",
    "LeakyRelu": "leaky_relu({0}, {alpha})",
    "Mul": "{0} * {1}",
    "Neg": "-{0}",
    "PRelu": "{0} * {1} if {0} < 0 else {0}",
    "Selu": "{gamma} * elu({0}, {alpha})",
    "Shrink": "{T}({0} + {bias} if {0} < -{lambd} else {0} - {bias} if {0} > {lambd} else 0)",
    "Sub": "{0} - {1}",
    "Swish": "{0} * sigmoid({alpha} * {0})",
    "ThresholdedRelu": "{0} if {0} > {alpha} else 0",
    "Where": "{1} if {0} else {2}",
}
_TESTS = {
    "And": "{0} and {1}",
    "Equal": "{0} == {1}",
    "Greater": "{0} > {1}",
    "GreaterOrEqual": "{0} >= {1}",
    "IsInf": "({0} == inf and {detect_positive} != 0) or ({0} == -inf and {detect_negative} != 0)",
    "IsNaN": "isnan({0})",
    "Less": "{0} < {1}",
    "LessOrEqual": "{0} <= {1}",
    "Not": "not {0}",
    "Or": "{0} or {1}",
    "Xor": "{0} != {1}",
}
_CHAINS = {"Max": "max({0}, {1})", "Min": "min({0}, {1})", "Sum": "{0} + {1}"}


def _truncated(left: Any, right: Any) -> Any:
    first, second = (-1 if sizes.is_negative(size) else 1 for size in (left, right))
    return first * second * sizes.floor_divide(first * left, second * right) if right != 0 else 0


# What shape arithmetic uses, on single integers or symbolic sizes.
_ON_SIZES: dict[str, Callable[..., Any]] = {
    "Add": operator.add,
    "And": operator.and_,
    "Div": _truncated,
    "Equal": sizes.are_equal,
    "Greater": lambda left, right: sizes.is_negative(right - left),
    "Less": lambda left, right: sizes.is_negative(left - right),
    "Max": sizes.greatest,
    "Min": sizes.least,
    "Mod": lambda left, right: left - right * sizes.floor_divide(left, right) if right != 0 else 0,
    "Mul": operator.mul,
    "Neg": operator.neg,
    "Not": operator.not_,
    "Or": operator.or_,
    "Sub": operator.sub,
    "Where": lambda condition, left, right: left if condition else right,
}
_ON_FLOATS = {"Add": np.add, "Ceil": np.ceil, "Div": np.divide, "Floor": np.floor, "Mul": np.multiply}


def _folded(kind: str, type: Type, operands: tuple[Value, ...]) -> Value | None:
    if operands[-1].type in (Type.I64, Type.BOOL) and kind in _ON_SIZES:
        return fold(np.frompyfunc(_ON_SIZES[kind], len(operands), 1), type, *operands)
    return fold(_ON_FLOATS[kind], type, *operands) if type in FLOATS and kind in _ON_FLOATS else None


def _apply(template: str, writer: Writer, *operands: Value, **attributes: Any) -> Value:
    if unknown := [name for name in attributes if f"{{{name}}}" not in template]:
        raise Refused(f"the attribute {unknown[0]} is not supported")
    type = Type.BOOL if writer.kind in _TESTS else operands[-1].type
    shape = common_shape(*(operand.shape for operand in operands))
    return _folded(writer.kind, type, operands) or writer.formula(template, shape, type, *operands, **attributes)


def _chain(template: str, writer: Writer, *operands: Value) -> Value:
    return functools.reduce(functools.partial(_apply, template, writer), operands)


def _mean(writer: Writer, *operands: Value) -> Value:
    return _apply("{0} / {count}", writer, _chain(_CHAINS["Sum"], writer, *operands), count=len(operands))


def _divide(writer: Writer, a: Value, b: Value) -> Value:
    toward_zero = "{0} // {1} + {T}({0} % {1} != 0 and ({0} < 0) != ({1} < 0))"
    return _apply("{0} / {1}" if a.type in FLOATS else toward_zero, writer, a, b)


def _modulo(writer: Writer, a: Value, b: Value, *, fmod: int) -> Value:
    if not fmod:
        return _apply("{0} % {1}", writer, a, b)
    toward_zero = "{0} % {1} - ({1} if {0} % {1} != 0 and ({0} < 0) != ({1} < 0) else 0)"
    template = "fmod({0}, {1})" if a.type in FLOATS else toward_zero
    return writer.formula(template, common_shape(a.shape, b.shape), a.type, a, b)


def _power(writer: Writer, x: Value, exponent: Value) -> Value:
    shape = common_shape(x.shape, exponent.shape)
    if exponent.rank == 0 and exponent.data is not None and elements(exponent)[0] in (2, 3):
        return writer.formula("{0} ** {power}", shape, x.type, x, power=int(elements(exponent)[0]))
    is_mixed = x.type not in FLOATS and exponent.type in FLOATS
    template = "{T}(f64({0}) ** f64({1}))" if is_mixed else "{0} ** {1}" if x.type in FLOATS else "{0} ** {T}({1})"
    return writer.formula(template, shape, x.type, x, exponent)


def _shift(writer: Writer, x: Value, amount: Value, *, direction: str) -> Value:
    return _apply("{0} << {1}" if direction == "LEFT" else "{0} >> {1}", writer, x, amount)


def _clip(writer: Writer, x: Value, min: Any = None, max: Any = None) -> Value:
    for name, bound in (("max", min), ("min", max)):
        x = x if bound is None else writer.call(name, x, bound)
    return x


def _cast(writer: Writer, x: Value, *, to: int, saturate: int = 1, round_mode: str = "") -> Value:
    """The other attributes concern only 8-bit floats."""
    return _cast_like(writer, x, Value(type_of(to), ()))


def _cast_like(writer: Writer, x: Value, like: Value, *, saturate: int = 1, round_mode: str = "") -> Value:
    if x.data is None or (x.data.dtype == object and like.type not in (Type.I32, Type.I64)):
        return writer.cast(x, like.type)
    return fold(np.asarray, like.type, x) or x


def _dropout(writer: Writer, x: Value, ratio: Any = 0.5, training: Any = None, *, seed: int = 0) -> list[Value]:
    if any(elements(training)) and elements(ratio) != [0]:
        raise Refused("random dropout is not supported")
    return [x, writer.assign("true", x.shape, Type.BOOL)]


def _constant(writer: Writer, **attributes: Any) -> Value:
    ((name, value),) = attributes.items()
    if isinstance(value, Value):
        return value
    if not name.startswith(("value_int", "value_float")):
        raise Refused(f"the attribute {name} is not supported")
    return known(value, Type.I64 if name.startswith("value_int") else Type.F32)


CONVERTERS: dict[str, Converter] = {
    **{name: functools.partial(_apply, template) for name, template in (_FORMULAS | _TESTS).items()},
    **{name: functools.partial(_chain, template) for name, template in _CHAINS.items()},
    "BitShift": _shift,
    "Cast": _cast,
    "CastLike": _cast_like,
    "Clip": _clip,
    "Constant": _constant,
    "Div": _divide,
    "Dropout": _dropout,
    "Identity": lambda writer, x: x,
    "Mean": _mean,
    "Mod": _modulo,
    "Pow": _power,
}
