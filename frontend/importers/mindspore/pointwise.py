"""The elementwise primitives."""

from __future__ import annotations

import math
from functools import partial

from akg.dsl.graph.builder import Value
from akg.dsl.ir.types import Type
from akg.dsl.sema.numbers import widened
from akg.dsl.sema.values import compute_type
from akg.importers.mindspore.calls import Call, Primitive
from akg.importers.mindspore.layouts import beside_fractal
from akg.importers.mindspore.values import convert, elementwise, literal

# Each table gives what the language calls a primitive.
_UNARY = {"Neg": "-", "Abs": "abs", "Sign": "sign", "Floor": "floor", "Round": "round"}
_BINARY = {"Add": "+", "TensorAdd": "+", "Sub": "-", "Mul": "*", "FloorDiv": "//", "FloorMod": "%"}
_BINARY |= {"Maximum": "max", "Minimum": "min", "Pow": "pow"}
_COMPARISONS = {"Greater": ">", "GreaterEqual": ">=", "Less": "<", "LessEqual": "<=", "Equal": "==", "NotEqual": "!="}
_SELECTIONS = {"SelectGT": ">", "SelectGE": ">=", "SelectLT": "<", "SelectLE": "<="}
# The language has these names in lower case.
_FUNCTIONS = ["Exp", "Expm1", "Log", "Sqrt", "Rsqrt", "Erf", "Sin", "Cos", "Tanh"]
_FUNCTIONS += ["Asin", "ACos", "Atan", "Asinh", "Acosh"]
_FLOAT_TESTS = ["IsInf", "IsNan", "IsFinite"]
_ADDENDS_IN_A_RUN = 8  # a longer sum is a tree, which keeps its expression shallow


def _operands(call: Call, count: int) -> list[Value]:
    call.expect(count)
    values = [call.loose(position) for position in range(count)]
    if not any(operand.is_fractal for operand in call.operands):
        return values
    return [
        x if operand.is_fractal or operand.shape == call.output.shape else beside_fractal(x)
        for operand, x in zip(call.operands, values, strict=True)
    ]


def _operands_as(type: Type, call: Call, count: int) -> list[Value]:
    return [convert(x, type) for x in _operands(call, count)]


def _working_type(call: Call) -> Type:
    """The result's type, unless that would lose something of a floating-point operand."""
    floats = [tensor.type for tensor in (call.output, *call.operands) if tensor.type.is_float]
    return max(floats, key=lambda type: type.bits, default=widened(call.output.type))


def _float_type(call: Call) -> Type:
    type = _working_type(call)
    return type if type.is_float else Type.F64


def _arithmetic(callee: str, count: int, call: Call) -> Value:
    type = _working_type(call)
    return elementwise(callee, *_operands_as(type, call, count), type=call.result_type(type))


def _function(callee: str, count: int, call: Call) -> Value:
    type = _float_type(call)
    return elementwise(callee, *_operands_as(type, call, count), type=call.result_type(type))


def _reciprocal(call: Call) -> Value:
    type = _float_type(call)
    return elementwise("/", literal(call.graph, 1, type), *_operands_as(type, call, 1), type=call.result_type(type))


def _divide(call: Call) -> Value:
    """Integers truncate."""
    if (type := _working_type(call)).is_float:
        return _arithmetic("/", 2, call)
    a, b = _operands_as(type, call, 2)
    return elementwise("+", elementwise("//", a, b, type=type), _floors_below_truncation(a, b), type=type)


def _remainder(call: Call) -> Value:
    """It has the sign of the dividend."""
    if (type := _working_type(call)).is_float:
        return _arithmetic("fmod", 2, call)
    a, b = _operands_as(type, call, 2)
    excess = elementwise("where", _floors_below_truncation(a, b), b, literal(call.graph, 0, type), type=type)
    return elementwise("-", elementwise("%", a, b, type=type), excess, type=type)


def _floors_below_truncation(a: Value, b: Value) -> Value:
    """Where the quotient is negative and not whole."""
    zero = literal(a.graph, 0, a.type)
    is_inexact = _test("!=", elementwise("%", a, b, type=a.type), zero)
    return _and(is_inexact, _test("!=", _test("<", a, zero), _test("<", b, zero)))


def _add_all(call: Call) -> Value:
    call.expect(1, math.inf)
    type = _working_type(call)

    def total(run: list[Value]) -> Value:
        return run[0] if len(run) == 1 else elementwise("+", total(run[:-1]), run[-1], type=compute_type(type))

    addends = _operands_as(type, call, len(call.operands))
    while len(addends) > 1:
        addends = [total(addends[n : n + _ADDENDS_IN_A_RUN]) for n in range(0, len(addends), _ADDENDS_IN_A_RUN)]
    return addends[0]


def _test(callee: str, *operands: Value) -> Value:
    return elementwise(callee, *operands, type=Type.BOOL)


def _test_operands(callee: str, count: int, call: Call) -> Value:
    return _test(callee, *_operands(call, count))


def _and(a: Value, b: Value) -> Value:
    return _test("where", a, b, literal(a.graph, False, Type.BOOL))


def _or(a: Value, b: Value) -> Value:
    return _test("where", a, literal(a.graph, True, Type.BOOL), b)


def _select(comparison: str | None, call: Call) -> Value:
    *tested, then, otherwise = _operands(call, 4 if comparison else 3)
    condition, type = _test(comparison, *tested) if comparison else convert(tested[0], Type.BOOL), call.output.type
    return elementwise("where", condition, convert(then, type), convert(otherwise, type), type=type)


def _cast(call: Call) -> Value:
    call.expect(1, 2)
    return convert(call.loose(0), call.output.type)


PRIMITIVES: dict[str, Primitive] = {
    **{name: partial(_arithmetic, callee, 1) for name, callee in _UNARY.items()},
    **{name: partial(_arithmetic, callee, 2) for name, callee in _BINARY.items()},
    **{name: partial(_function, name.lower(), 1) for name in _FUNCTIONS},
    **{name: partial(_test_operands, name.lower(), 1) for name in _FLOAT_TESTS},
    **{name: partial(_test_operands, callee, 2) for name, callee in _COMPARISONS.items()},
    **{name: partial(_select, callee) for name, callee in _SELECTIONS.items()},
    "Atan2": partial(_function, "atan2", 2),
    "Reciprocal": _reciprocal,
    "Div": _divide,
    "RealDiv": _divide,
    "Mod": _remainder,
    "AddN": _add_all,
    "LogicalAnd": lambda call: _and(*_operands_as(Type.BOOL, call, 2)),
    "LogicalOr": lambda call: _or(*_operands_as(Type.BOOL, call, 2)),
    "LogicalNot": lambda call: _test("not", *_operands_as(Type.BOOL, call, 1)),
    "Select": partial(_select, None),
    "Cast": _cast,
    "ZerosLike": lambda call: literal(call.graph, 0, call.output.type),
}
