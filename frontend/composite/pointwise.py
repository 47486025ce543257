"""The elementwise primitives."""

from __future__ import annotations

import math
from functools import partial

from akg.composite.calls import Call, Primitive
from akg.composite.layouts import beside_fractal
from akg.composite.terms import Term, common_shape, zero
from akg.dsl.ir.types import Type
from akg.dsl.sema.numbers import widened

_SIGNS = {"Add": "+", "TensorAdd": "+", "Sub": "-", "Mul": "*", "FloorDiv": "//", "FloorMod": "%"}
_ARITHMETIC = {
    **{name: f"{{0}} {sign} {{1}}" for name, sign in _SIGNS.items()},
    **{"Neg": "-{0}", "Abs": "abs({0})", "Sign": "sign({0})", "Floor": "floor({0})", "Round": "round({0})"},
    **{"Maximum": "max({0}, {1})", "Minimum": "min({0}, {1})", "Pow": "pow({0}, {1})"},
}
_FUNCTIONS = {
    **{name: f"{name.lower()}({{0}})" for name in ("Exp", "Expm1", "Log", "Sqrt", "Rsqrt", "Erf", "Sin", "Cos")},
    **{name: f"{name.lower()}({{0}})" for name in ("Tanh", "Asin", "ACos", "Atan", "Asinh", "Acosh")},
    **{"Atan2": "atan2({0}, {1})", "Reciprocal": "1 / {0}"},
}
_ORDERS = {"Greater": ">", "GreaterEqual": ">=", "Less": "<", "LessEqual": "<=", "Equal": "==", "NotEqual": "!="}
_TESTS = {
    **{name: f"{{0}} {sign} {{1}}" for name, sign in _ORDERS.items()},
    **{name: f"{name.lower()}({{0}})" for name in ("IsInf", "IsNan", "IsFinite")},
    **{"LogicalAnd": "{0} and {1}", "LogicalOr": "{0} or {1}", "LogicalNot": "not {0}"},
}
_CONDITIONS = {"Select": "{0}", "SelectGT": "{0} > {1}", "SelectGE": "{0} >= {1}"}
_CONDITIONS |= {"SelectLT": "{0} < {1}", "SelectLE": "{0} <= {1}"}

# These truncate, so for integers they correct `//` and `%`, which floor. Each has its formula for floats first.
_FLOORED = "{0} % {1} != 0 and ({0} < 0) != ({1} < 0)"
_DIVISIONS = {
    **dict.fromkeys(("Div", "RealDiv"), ("{0} / {1}", f"{{0}} // {{1}} + ({_FLOORED})")),
    "Mod": ("fmod({0}, {1})", f"{{0}} % {{1}} - where({_FLOORED}, {{1}}, 0)"),
}
_ADDENDS_IN_A_LINE = 8


def _operands(call: Call, count: int) -> list[Term]:
    call.expect(count)
    terms = [call.loose(position) for position in range(count)]
    if not any(operand.is_fractal for operand in call.operands):
        return terms
    return [
        term if operand.is_fractal or operand.shape == call.output.shape else beside_fractal(call.body, term)
        for operand, term in zip(call.operands, terms, strict=True)
    ]


def _arity(formula: str) -> int:
    return 2 if "{1}" in formula else 1


def _alike(terms: list[Term], type: Type) -> list[Term]:
    """All of this type, which at least one states."""
    first, *others = terms = [term.converted(type) for term in terms]
    return [first.strong(), *others] if all(term.is_weak for term in terms) else terms


def _filled(formula: str, terms: list[Term], type: Type) -> Term:
    return Term(formula.format(*(term.text for term in terms)), type, common_shape(*(term.shape for term in terms)))


def _working_type(call: Call, terms: list[Term]) -> Type:
    """The result's type, unless that would lose something of a floating-point operand."""
    floats = [type for type in (call.output.type, *(term.type for term in terms)) if type.is_float]
    return max(floats, key=lambda type: type.bits, default=call.output.type)


def _arithmetic(formula: str, call: Call) -> Term:
    terms = _operands(call, _arity(formula))
    type = widened(_working_type(call, terms))
    return _filled(formula, _alike(terms, type), type)


def _function(formula: str, call: Call) -> Term:
    terms = _operands(call, _arity(formula))
    type = _working_type(call, terms)
    type = type if type.is_float else Type.F64
    return _filled(formula, _alike(terms, type), type)


def _division(formulas: tuple[str, str], call: Call) -> Term:
    is_float = any(tensor.type.is_float for tensor in (call.output, *call.operands))
    return _arithmetic(formulas[not is_float], call)


def _comparable(terms: list[Term]) -> list[Term]:
    return _alike(terms, terms[0].type) if len({term.type for term in terms}) == 1 else [t.strong() for t in terms]


def _test(formula: str, call: Call) -> Term:
    return _filled(formula, _comparable(_operands(call, _arity(formula))), Type.BOOL)


def _logic(formula: str, call: Call) -> Term:
    return _filled(formula, _alike(_operands(call, _arity(formula)), Type.BOOL), Type.BOOL)


def _select(condition: str, call: Call) -> Term:
    *compared, then, otherwise = _operands(call, _arity(condition) + 2)
    compared = _comparable(compared) if len(compared) > 1 else _alike(compared, Type.BOOL)
    terms = [_filled(condition, compared, Type.BOOL), *_alike([then, otherwise], call.output.type)]
    return _filled("where({0}, {1}, {2})", terms, call.output.type)


def _add_all(call: Call) -> Term:
    call.expect(1, math.inf)
    terms = _operands(call, len(call.operands))
    terms = _alike(terms, type := widened(_working_type(call, terms)))

    def total(line: list[Term]) -> Term:
        return _filled(" + ".join(["{}"] * len(line)), _alike(line, type), type)

    while len(terms) > _ADDENDS_IN_A_LINE:
        starts = range(0, len(terms), _ADDENDS_IN_A_LINE)
        terms = [call.body.named(total(terms[start : start + _ADDENDS_IN_A_LINE]), "total") for start in starts]
    return total(terms)


def _cast(call: Call) -> Term:
    call.expect(1, 2)
    return call.loose(0).cast(call.output.type)


PRIMITIVES: dict[str, Primitive] = {
    **{name: partial(_arithmetic, formula) for name, formula in _ARITHMETIC.items()},
    **{name: partial(_function, formula) for name, formula in _FUNCTIONS.items()},
    **{name: partial(_division, formulas) for name, formulas in _DIVISIONS.items()},
    **{name: partial(_logic if name.startswith("Logical") else _test, formula) for name, formula in _TESTS.items()},
    **{name: partial(_select, condition) for name, condition in _CONDITIONS.items()},
    "AddN": _add_all,
    "Cast": _cast,
    "ZerosLike": lambda call: zero(call.output.type),
}
