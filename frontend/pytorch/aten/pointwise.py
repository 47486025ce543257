"""Elementwise operators, and those that make a tensor from numbers."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch

from akg.pytorch.aten.table import LOWERINGS, lowers
from akg.pytorch.sizes import Unsupported, order_of, shape_of
from akg.pytorch.writer import TYPES, Order, Value, Writer, literal

_BUILT_INS = "abs sqrt rsqrt exp exp2 expm1 log log2 log1p sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"
_LIBRARY = "relu sigmoid silu reciprocal log10"

# Operands are converted to the result's type.
_FORMULAS = {name: f"{name}({{}})" for name in f"{_BUILT_INS} erf erfc {_LIBRARY}".split()} | {
    "neg": "-{}",
    "sign": "({0} > 0) - ({0} < 0)",
    "clone lift_fresh_copy _to_copy": "{}",
    "mul.Tensor mul.Scalar": "{} * {}",
    "div.Tensor div.Scalar true_divide.Tensor": "{} / {}",
    "pow.Tensor_Tensor pow.Scalar": "{} ** {}",
    "fmod.Tensor fmod.Scalar": "fmod({}, {})",
    "remainder.Tensor remainder.Scalar": "{} % {}",
    "atan2": "atan2({}, {})",
    "maximum clamp_min": "max({}, {})",
    "minimum clamp_max": "min({}, {})",
    "hardtanh": "min(max({}, {}), {})",
    "leaky_relu": "{0} if {0} > 0 else {0} * {1}",
    "bitwise_and.Tensor bitwise_and.Scalar logical_and": "{} & {}",
    "bitwise_or.Tensor bitwise_or.Scalar logical_or": "{} | {}",
    "bitwise_xor.Tensor bitwise_xor.Scalar logical_xor": "{} ^ {}",
    "bitwise_not logical_not": "~{}",
    "copy": "{1}",
}
_ON_BOOLEANS = {"{} * {}": "{} & {}", "min({}, {})": "{} & {}", "max({}, {})": "{} | {}"}
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}


def elementwise(writer: Writer, formula: str, operands: Sequence[Any], types: Sequence[Any] | None = None) -> Value:
    shape, dtype = shape_of(writer.example), writer.example.dtype
    pairs = list(zip(operands, types or [dtype] * len(operands), strict=True))

    def element(*at: str) -> str:
        return formula.format(*(writer.broadcast(operand, at, shape, type) for operand, type in pairs))

    return writer.define(element, _order(writer, operands))


def _order(writer: Writer, operands: Sequence[Any]) -> Order:
    """The layout of an operand, so that a layout that suits a kernel lasts until the next one."""
    shape = shape_of(writer.example)
    full = (each.order for each in operands if isinstance(each, Value) and each.shape == shape)
    return next(full, None) or order_of(writer.example)


def _by_formula(formula: str, writer: Writer, *arguments: Any) -> Value:
    count = 1 if formula == "{}" else len(arguments)  # what follows the tensor in a copy is no operand
    if writer.example.dtype == torch.bool:
        formula = _ON_BOOLEANS.get(formula, formula)
        if not set(formula) <= set("{01}&|^~ "):
            raise Unsupported("it does arithmetic on booleans")
    if "%" in formula or "fmod" in formula:
        _refuse_zero_divisor(writer, arguments[1])
    return elementwise(writer, formula, arguments[:count])


def _refuse_zero_divisor(writer: Writer, divisor: Any) -> None:
    if not writer.example.dtype.is_floating_point and (isinstance(divisor, Value) or divisor == 0):
        raise Unsupported("an integer divisor might be zero, which PyTorch reports")


def _compare(sign: str, writer: Writer, left: Value, right: Any) -> Value:
    operands = (node.meta["val"] if isinstance(node, torch.fx.Node) else node for node in writer.node.args)
    common = torch.result_type(*({torch.SymInt: 1, torch.SymFloat: 1.0}.get(type(each), each) for each in operands))
    if common in (torch.float16, torch.bfloat16):  # a number is rounded before it is compared
        return elementwise(writer, f"{{}} {sign} {TYPES[common]}({{}})", [left, right], [common] * 2)
    return elementwise(writer, f"{{}} {sign} {{}}", [left, right], [common] * 2)


def _round(function: str, writer: Writer, x: Value) -> Value:
    return elementwise(writer, f"{function}({{}})" if x.dtype.is_floating_point else "{}", [x])


def _classify(function: str, writer: Writer, x: Value) -> Value:
    return elementwise(writer, f"{function}({{}})" if x.dtype.is_floating_point else "false", [x], [x.dtype])


def _add(formula: str, writer: Writer, left: Any, right: Any, alpha: Any) -> Value:
    if writer.example.dtype == torch.bool:
        return elementwise(writer, "{} | ({} & {})", [left, right, alpha])
    return elementwise(writer, formula.replace("{1}", "{1}" if alpha == 1 else "{2} * {1}"), [left, right, alpha])


for _names, _formula in _FORMULAS.items():
    lowers(_names)(partial(_by_formula, _formula))
for _name, _sign in _COMPARISONS.items():
    lowers(f"{_name}.Tensor {_name}.Scalar")(partial(_compare, _sign))
for _name in ("floor", "ceil", "trunc", "round"):
    lowers(_name)(partial(_round, _name))
for _name in ("isnan", "isinf"):
    lowers(_name)(partial(_classify, _name))
LOWERINGS[torch.ops.prims.convert_element_type.default] = partial(_by_formula, "{}")
lowers("add.Tensor add.Scalar")(partial(_add, "{0} + {1}"))
lowers("sub.Tensor sub.Scalar")(partial(_add, "{0} - {1}"))


@lowers("div.Tensor_mode div.Scalar_mode")
def _divide(writer: Writer, left: Any, right: Any, rounding: str | None) -> Value:
    _refuse_zero_divisor(writer, right)
    formulas = {None: "{} / {}", "floor": "{} // {}", "trunc": "trunc({} / {})"}
    if not writer.example.dtype.is_floating_point:
        formulas["trunc"] = "({0} - fmod({0}, {1})) // {1}"
    return elementwise(writer, formulas[rounding], [left, right])


@lowers("pow.Tensor_Scalar")
def _power(writer: Writer, x: Value, exponent: Any) -> Value:
    formulas = {2: "{0} * {0}", 3: "{0} * {0} * {0}", 0.5: "sqrt({0})", -0.5: "rsqrt({0})", -1: "1 / {0}"}
    return _by_formula(formulas.get(exponent, "{} ** {}"), writer, x, exponent)


@lowers("gelu")
def _gelu(writer: Writer, x: Value, approximate: str) -> Value:
    return elementwise(writer, "gelu({})" if approximate == "none" else 'gelu({}, "tanh")', [x])


@lowers("clamp clamp.Tensor")
def _clamp(writer: Writer, x: Value, low: Any, high: Any) -> Value:
    raised = "{}" if low is None else "max({}, {})"
    operands = [each for each in (x, low, high) if each is not None]
    return elementwise(writer, raised if high is None else f"min({raised}, {{}})", operands)


@lowers("where.self")
def _where(writer: Writer, condition: Value, then: Value, otherwise: Value) -> Value:
    dtype = writer.example.dtype
    return elementwise(writer, "{} if {} else {}", [then, condition, otherwise], [dtype, torch.bool, dtype])


@lowers("full full_like")
def _full(writer: Writer, like: Any, number: Any, *_: Any) -> Value:
    return _scalar(writer, number)


@lowers("scalar_tensor")
def _scalar(writer: Writer, number: Any, *_: Any) -> Value:
    dtype = writer.example.dtype
    return writer.define(lambda *at: f"{TYPES[dtype]}({literal(number, dtype)})", order_of(writer.example))


@lowers("arange.start_step")
def _arange(writer: Writer, start: Any, end: Any, step: Any, *_: Any) -> Value:
    if not writer.example.dtype.is_floating_point:  # PyTorch cuts off the fractions first
        start, step = (int(number) if isinstance(number, float) else number for number in (start, step))
    exact = torch.float64 if isinstance(start, float) or isinstance(step, float) else torch.int64
    text = f"{TYPES[writer.example.dtype]}({literal(start, exact)} + {{}} * {literal(step, exact)})"
    return writer.define(text.format)
