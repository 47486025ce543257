"""Elementwise operators."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

from akg.dsl.graph.builder import SourceError, Value
from akg.dsl.graph.movement import broadcast_to, convert, full
from akg.dsl.graph.terms import Term, all_of, any_of, where
from akg.dsl.ir.types import Type
from akg.dsl.sema.numbers import reinterpreted
from akg.importers.onnx.builder import Converter, Known, OnnxBuilder
from akg.importers.onnx.movement import reshape
from akg.importers.onnx.size_arithmetic import fold_elementwise
from akg.importers.onnx.tensors import Unsupported, type_of

_SAME_NAME = """Abs Acos Acosh Asin Asinh Atan Atanh Ceil Celu Cos Cosh Elu Erf Exp Expm1 Floor Gelu HardSwish Log Log1p
Mish Reciprocal Relu Round Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Tan Tanh"""
# The callees take the node's inputs, and then its attribute if it has one.
_CALLEES = {name: name.lower() for name in _SAME_NAME.split()} | {
    "Add": "+",
    "And": "&",
    "BitwiseAnd": "&",
    "BitwiseNot": "~",
    "BitwiseOr": "|",
    "BitwiseXor": "^",
    "LeakyRelu": "leaky_relu",
    "Mul": "*",
    "Neg": "-",
    "Not": "not",
    "Or": "|",
    "Sub": "-",
    "Where": "where",
    "Xor": "!=",
}
_COMPARISONS = {"Equal": "==", "Greater": ">", "GreaterOrEqual": ">=", "Less": "<", "LessOrEqual": "<="}
_VARIADIC = {"Max": "max", "Min": "min", "Sum": "+"}


def _folded(graph: OnnxBuilder, type: Type, *operands: Value) -> Value | None:
    if not all(isinstance(each, Known) for each in operands):
        return None
    graph.broadcast_shapes(*(each.shape for each in operands))
    return fold_elementwise(graph, graph.kind, type, *operands)


def _call(callee: str, graph: OnnxBuilder, *operands: Value, **attributes: Any) -> Value:
    type = Type.BOOL if graph.kind in _COMPARISONS else operands[-1].type
    return _folded(graph, type, *operands) or graph.apply(callee, *operands, *attributes.values(), type=type)


def _variadic(callee: str, graph: OnnxBuilder, *operands: Value) -> Value:
    return convert(_combined(callee, graph, *operands), operands[0].type)


def _combined(callee: str, graph: OnnxBuilder, *operands: Value) -> Value:
    return functools.reduce(lambda a, b: _folded(graph, a.type, a, b) or graph.apply(callee, a, b), operands)


def _mean(graph: OnnxBuilder, *operands: Value) -> Value:
    return graph.apply("/", _combined("+", graph, *operands), len(operands), type=operands[0].type)


def _rounds_down(a: Term, b: Term) -> Term:
    """Whether `a // b` is below the quotient that is rounded toward zero."""
    return all_of(a % b != 0, (a < 0) != (b < 0))


def truncated_quotient(a: Term, b: Term) -> Term:
    return a // b + _rounds_down(a, b).to(a.type) if a.type.is_signed else a // b


def _divide(graph: OnnxBuilder, a: Value, b: Value) -> Value:
    if not a.type.is_signed:
        return _call("/" if a.type.is_float else "//", graph, a, b)
    return _folded(graph, a.type, a, b) or graph.map(truncated_quotient, a, b, type=a.type)


def _modulo(graph: OnnxBuilder, a: Value, b: Value, *, fmod: int) -> Value:
    if fmod and a.type.is_signed:
        return graph.map(lambda a, b: a % b - where(_rounds_down(a, b), b, 0), a, b, type=a.type)
    return _call("fmod" if fmod and a.type.is_float else "%", graph, a, b)


def _power(graph: OnnxBuilder, x: Value, exponent: Value) -> Value:
    if isinstance(exponent, Known) and exponent.rank == 0 and (power := graph.elements(exponent)[0]) in (2, 3):
        return graph.apply("**", x, int(power), type=x.type)
    if x.type is exponent.type or (x.type.is_float and exponent.type.is_float):
        return graph.apply("**", x, exponent, type=x.type)
    common = Type.F64 if x.type.is_float or exponent.type.is_float else Type.I64
    return graph.apply("**", convert(x, common), convert(exponent, common), type=x.type)


def _shift(graph: OnnxBuilder, x: Value, amount: Value, *, direction: str) -> Value:
    if direction not in ("LEFT", "RIGHT"):
        raise SourceError(f"the direction must be LEFT or RIGHT, not {direction}")
    return graph.apply("<<" if direction == "LEFT" else ">>", x, amount)


def _clip(graph: OnnxBuilder, x: Value, min: Any = None, max: Any = None) -> Value:
    for kind, bound in (("Max", min), ("Min", max)):
        if isinstance(bound, Value):
            bound = reshape(graph, bound, ())
            x = fold_elementwise(graph, kind, x.type, x, bound) or graph.apply(kind.lower(), x, bound, type=x.type)
        elif bound is not None:
            x = graph.apply(kind.lower(), x, bound, type=x.type)
    return x


def _hard_sigmoid(graph: OnnxBuilder, x: Value, *, alpha: float, beta: float) -> Value:
    return graph.apply("clamp", graph.apply("+", graph.apply("*", alpha, x), beta), 0, 1, type=x.type)


def _selu(graph: OnnxBuilder, x: Value, *, alpha: float, gamma: float) -> Value:
    return graph.apply("*", gamma, graph.apply("elu", x, alpha), type=x.type)


def _swish(graph: OnnxBuilder, x: Value, *, alpha: float) -> Value:
    return graph.apply("*", x, graph.apply("sigmoid", graph.apply("*", alpha, x)), type=x.type)


def _prelu(graph: OnnxBuilder, x: Value, slope: Value) -> Value:
    return graph.map(lambda x, slope: where(x < 0, x * slope, x), x, broadcast_to(slope, x.shape), type=x.type)


def _shrink(x: Term, *, bias: float, lambd: float) -> Term:
    x = x.to(Type.F32 if x.type.is_half else x.type if x.type.is_float else Type.F64)
    return where(x < -lambd, x + bias, where(x > lambd, x - bias, 0))


def _thresholded_relu(x: Term, *, alpha: float) -> Term:
    return where(x > alpha, x, 0)


def _is_infinite(x: Term, *, detect_negative: int, detect_positive: int) -> Term:
    return any_of(all_of(bool(detect_positive), x == math.inf), all_of(bool(detect_negative), x == -math.inf))


def _formula(formula: Callable[..., Term], type: Type | None, graph: OnnxBuilder, x: Value, **attributes: Any) -> Value:
    return graph.map(functools.partial(formula, **attributes), x, type=type or x.type)


def cast(graph: OnnxBuilder, x: Value, type: Type) -> Value:
    if x.type is type:
        return x
    if isinstance(x, Known) and x.rank == 0 and x.type.is_float and type in (Type.F32, Type.F64):
        if type.bits > x.type.bits:  # exact, and it leaves a number for `literal`
            return graph.known(x.data, type)
    result = fold_elementwise(graph, "Cast", type, x) or graph.call_elementwise(str(type), x, type=type)
    if isinstance(x, Known) and x.is_symbolic and type in (Type.F32, Type.F64):
        graph.whole_numbers[result] = x
    return result


def _cast(graph: OnnxBuilder, x: Value, *, to: int, saturate: int = 1, round_mode: str = "") -> Value:
    """The other attributes concern only 8-bit floats."""
    return cast(graph, x, type_of(to))


def _cast_like(graph: OnnxBuilder, x: Value, like: Value, *, saturate: int = 1, round_mode: str = "") -> Value:
    return cast(graph, x, like.type)


def _bitcast(graph: OnnxBuilder, x: Value, *, to: int) -> Value:
    type = type_of(to)
    if Type.BOOL in (x.type, type):
        if {x.type, type} - {Type.BOOL, Type.I8, Type.U8}:
            raise SourceError(f"{x.type} and {type} differ in width")
        return cast(graph, x, type)
    return graph.map(lambda element: Term(reinterpreted(element.value, type)), x, type=type)


def _dropout(graph: OnnxBuilder, x: Value, ratio: Any = None, training: Any = None, *, seed: int = 0) -> list[Value]:
    if any(graph.elements(training)) and graph.elements(ratio) != [0]:
        raise Unsupported("random dropout is not supported")
    return [x, full(graph, x.shape, True, Type.BOOL if graph.opset >= 10 else x.type)]


def _constant(graph: OnnxBuilder, **attributes: Any) -> Value:
    if len(attributes) != 1:
        raise SourceError("it must have exactly one attribute")
    ((name, value),) = attributes.items()
    if isinstance(value, Value):
        return value
    if not name.startswith(("value_int", "value_float")):
        raise Unsupported(f"the attribute {name} is not supported")
    return graph.known(value, Type.I64 if name.startswith("value_int") else Type.F32)


CONVERTERS: dict[str, Converter] = {
    **{name: functools.partial(_call, callee) for name, callee in (_CALLEES | _COMPARISONS).items()},
    **{name: functools.partial(_variadic, callee) for name, callee in _VARIADIC.items()},
    "BitCast": _bitcast,
    "BitShift": _shift,
    "Cast": _cast,
    "CastLike": _cast_like,
    "Clip": _clip,
    "Constant": _constant,
    "Div": _divide,
    "Dropout": _dropout,
    "HardSigmoid": _hard_sigmoid,
    "Identity": lambda graph, x: x,
    "IsInf": functools.partial(_formula, _is_infinite, Type.BOOL),
    "IsNaN": lambda graph, x: graph.apply("isnan", x, type=Type.BOOL),
    "Mean": _mean,
    "Mod": _modulo,
    "PRelu": _prelu,
    "Pow": _power,
    "Selu": _selu,
    "Shrink": functools.partial(_formula, _shrink, None),
    "Swish": _swish,
    "ThresholdedRelu": functools.partial(_formula, _thresholded_relu, None),
}
