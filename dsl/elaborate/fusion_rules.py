"""Checks `fuse` and `split` rules, and compiles their guards into tests on ranges of values."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping

from akg.dsl.elaborate.walker import rewrites
from akg.dsl.errors import CompileError, Diagnostic, suggestion
from akg.dsl.rules import CLASSES, MEASURES, Estimate, FusionRule
from akg.dsl.sema.builtin_names import BUILTIN_NAMES
from akg.dsl.sema.numbers import INFIX_OPERATORS, PREFIX_OPERATORS
from akg.dsl.sema.units import SourceUnit, once_per_unit
from akg.dsl.syntax import nodes

_ARITHMETIC: dict[str, Callable[[float, float], float]] = {"+": operator.add, "-": operator.sub, "*": operator.mul}
_ARITHMETIC |= {"/": operator.truediv, "**": math.pow, "<<": lambda a, b: a * math.pow(2, b)}
_OPPOSITE = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}
_ANYTHING = Estimate(-math.inf, math.inf)


def call_names(unit: SourceUnit) -> list[str]:
    """The name of every operation, built-in and operator that a rule's chain can match in this unit."""
    return [*INFIX_OPERATORS.values(), *PREFIX_OPERATORS.values(), *BUILTIN_NAMES, "cast", *unit.visible_names()]


@once_per_unit
def fusion_rules_of(unit: SourceUnit) -> tuple[FusionRule, ...]:
    """Every `fuse` and `split` rule in force, the library's included."""
    found = ((home, node) for home in unit.sources for node, _ in home.declarations(nodes.Fusion, "fuse", "split"))
    return tuple(fusion_rule(home, node, unit) for home, node in found)


def fusion_rule(unit: SourceUnit, node: nodes.Fusion, user: SourceUnit) -> FusionRule:
    """The rule of one unit, as it applies to another. A file of rules alone may name the operators of any file."""
    known = [*CLASSES, *call_names(unit), *user.visible_names()]
    errors = [
        Diagnostic(step.span, f"`{step.name}` is no operator or class", suggestion(step.name, known))
        for choices in node.chain
        for step in choices
        if step.name not in known
    ]
    if len(node.chain) < 2:
        errors.append(Diagnostic(node.span, "a chain needs at least two steps", "write `producer -> consumer`"))
    if errors:
        raise CompileError(errors)

    def guard(target: str, measures: Mapping[str, Estimate]) -> bool:
        return node.guard is None or _surely(node.guard, True, target, measures)

    # Every part of a guard is always evaluated, so this finds its errors.
    guard("", dict.fromkeys(MEASURES, _ANYTHING))
    chain = tuple(tuple(step.name for step in choices) for choices in node.chain)
    priority = rewrites.priority_of(unit, node.priority)
    return FusionRule(
        "fuse" if node.verdict == "fuse" else "split", node.name, node.span, chain, guard, priority, unit.is_library
    )


def _surely(node: nodes.Node, wanted: bool, target: str, measures: Mapping[str, Estimate]) -> bool:
    """Whether the guard equals `wanted` for all values within the measures' ranges."""
    match node:
        case nodes.Literal(value=bool(truth)):
            return truth == wanted
        case nodes.Operation(operator="not", operands=[operand]):
            return _surely(operand, not wanted, target, measures)
        case nodes.Operation(operator="and" | "or" as symbol, operands=operands):
            return (all if (symbol == "and") == wanted else any)(
                [_surely(o, wanted, target, measures) for o in operands]
            )
        case nodes.Operation(
            operator="==" | "!=" as symbol,
            operands=[nodes.Name(name="target"), nodes.Literal(value=str(name))]
            | [nodes.Literal(value=str(name)), nodes.Name(name="target")],
        ):
            return (name in (target, target.partition(":")[0])) == ((symbol == "==") == wanted)
        case nodes.Operation(operator=symbol, operands=operands) if symbol in _OPPOSITE:
            a, b = (_estimate(operand, measures) for operand in operands)
            outcomes = {"<": a.high < b.low, "<=": a.high <= b.low, ">": a.low > b.high, ">=": a.low >= b.high}
            outcomes |= {"==": outcomes["<="] and outcomes[">="], "!=": outcomes["<"] or outcomes[">"]}
            return outcomes[symbol if wanted else _OPPOSITE[symbol]]
    raise CompileError.at(node.span, "a guard is made of comparisons, joined by `and`, `or` and `not`")


def _estimate(node: nodes.Node, measures: Mapping[str, Estimate]) -> Estimate:
    match node:
        case nodes.Literal(value=int(number) | float(number)):
            return Estimate(number, number)
        case nodes.Name(name=name) if name in MEASURES:
            return measures.get(name, _ANYTHING)
        case nodes.Name(name=name):
            raise CompileError.at(
                node.span,
                f"`{name}` is not a measure",
                suggestion(name, MEASURES) or f"use one of {', '.join(MEASURES)}",
            )
        case nodes.Operation(operator="-", operands=[operand]):
            inner = _estimate(operand, measures)
            return Estimate(-inner.high, -inner.low)
        case nodes.Operation(operator=symbol, operands=[left, right]) if symbol in _ARITHMETIC:
            a, b = _estimate(left, measures), _estimate(right, measures)
            if (symbol == "/" and b.low <= 0 <= b.high) or (symbol == "**" and a.low < 0):
                return _ANYTHING
            try:
                corners = [_ARITHMETIC[symbol](x, y) for x in (a.low, a.high) for y in (b.low, b.high)]
            except (OverflowError, ValueError):
                return _ANYTHING
            return _ANYTHING if any(map(math.isnan, corners)) else Estimate(min(corners), max(corners))
    raise CompileError.at(node.span, "expected a measure, a number, or `+ - * / ** <<` of those")
