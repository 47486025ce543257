"""Matches `rewrite` rules against the calls that made a value, and elaborates the right side in its place."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from akg.dsl.check import builtins, calls, expressions, signature
from akg.dsl.check.builder import Builder
from akg.dsl.check.declarations import faults_of
from akg.dsl.check.faults import Fault
from akg.dsl.check.frame import Frame
from akg.dsl.check.numbers import PREFIXES, SIGNS, truth
from akg.dsl.check.operator import Operator, name_arguments
from akg.dsl.check.unit import Unit
from akg.dsl.check.values import Recipe, Value, Variable, as_constant, expression_of, is_tensor
from akg.dsl.errors import CompileError
from akg.dsl.syntax import nodes

Bindings = dict[str, Value]
_Match = tuple[Bindings, tuple[tuple[nodes.Node, Value], ...]]  # the variables, and constants still to be compared


@dataclass(frozen=True)
class Rule:
    syntax: nodes.Rewrite
    unit: Unit


def priority_of(unit: Unit, node: nodes.Node | None) -> int:
    if node is None:
        return 0
    value = expressions.evaluate(Frame(Builder(node.span), unit), node)
    return int(expressions.located(node, as_constant, value, "a priority"))


def rules_of(unit: Unit) -> tuple[Rule, ...]:
    rules = [Rule(node, home) for home in unit.sources for node, _ in home.declarations(nodes.Rewrite, "rewrite")]
    if faults := [fault for rule in rules for fault in faults_of(rule.syntax)]:
        raise CompileError(faults)
    return tuple(sorted(rules, key=lambda rule: (-priority_of(rule.unit, rule.syntax.priority), rule.unit.is_library)))


def apply(frame: Frame, recipe: Recipe) -> Value:
    """The value of the first rule that matches, or None. No rule fires within a right side, so rewriting ends."""
    for rule in frame.rules:
        inner = replace(frame, unit=rule.unit, names=ChainMap(), rules=())
        for bindings, constants in _match_call(inner, rule.syntax, rule.syntax.pattern, recipe, ({}, ())):
            inner = replace(inner, names=ChainMap())
            if _admits(inner, rule.syntax, bindings, constants):
                if frame.on_rewrite:
                    frame.on_rewrite(rule.syntax.name, frame.builder.span)
                result = expressions.evaluate(inner, rule.syntax.replacement)
                if is_tensor(result):
                    return replace(result, recipe=None)
    return None


def _admits(
    frame: Frame, rule: nodes.Rewrite, bindings: Bindings, constants: Sequence[tuple[nodes.Node, Value]]
) -> bool:
    """Whether the types fit and the guard holds, for every value of the sizes."""
    builder, prover = frame.builder, frame.builder.prover
    trial = replace(prover, requirements=dict(prover.requirements), dimensions=dict(prover.dimensions))
    try:
        with builder.setting(prover=trial):
            signature.fit(frame, rule, bindings)
    except Fault:
        return False
    conditions = [condition for condition in trial.requirements if condition not in prover.requirements]
    if rule.guard:
        conditions.append(expression_of(truth(expressions.evaluate(frame, rule.guard))))
    if any(
        is_tensor(value) or repr(_number(expressions.evaluate(frame, node))) != repr(_number(value))
        for node, value in constants
    ):
        return False
    return all(prover.proves(condition, builder.place) for condition in conditions)


def _number(value: Value) -> Value:
    return float(value) if isinstance(value, int) and abs(value) < 1 << 53 else value


def _match(frame: Frame, rule: nodes.Rewrite, node: nodes.Node, value: Value, found: _Match) -> Iterator[_Match]:
    bindings, constants = found
    variables = {parameter.name for parameter in rule.parameters}
    if isinstance(node, nodes.Name) and node.name in variables:
        if bindings.get(node.name, value) == value and not isinstance(value, Variable):
            yield bindings | {node.name: value}, constants
    elif not is_tensor(value):
        yield bindings, (*constants, (node, value))
    elif value.recipe and value.recipe.epoch == frame.builder.epoch:
        yield from _match_call(frame, rule, node, value.recipe, found)


def _match_call(frame: Frame, rule: nodes.Rewrite, node: nodes.Node, recipe: Recipe, found: _Match) -> Iterator[_Match]:
    if isinstance(node, nodes.Operation):
        name = (SIGNS if len(node.operands) == 2 else PREFIXES).get(node.sign)
        callee: object = frame.unit.environment.library["matmul"] if name == "matmul" else name
        positional, named = list(node.operands), {}
    elif isinstance(node, nodes.Call):
        callee = (
            node.name
            if frame.unit.find(node.name) is None and node.name not in calls.builtin_names()
            else calls.resolve(frame, node.name)
        )
        positional = [part for part in node.arguments if not isinstance(part, nodes.Keyword)]
        named = {part.name: part.value for part in node.arguments if isinstance(part, nodes.Keyword)}
    else:
        return
    if callee != recipe.callee:
        return
    patterns: Sequence[Value] = positional
    if isinstance(callee, Operator):
        given = name_arguments([parameter.name for parameter in callee.parameters], positional, named)
        patterns = [given.get(parameter.name, parameter.default) for parameter in callee.syntax.parameters]
    elif callee in builtins.WHOLE:
        operands = calls.builtin_operands(builtins.WHOLE[str(callee)], positional, named)
        patterns = [part if isinstance(part, nodes.Node) else nodes.Literal(node.span, part) for part in operands]
    for order in [patterns, patterns[::-1]] if callee in ("add", "mul") else [patterns]:
        matches = [found] * (len(order) == len(recipe.operands) and all(order))
        for pattern, operand in zip(order, recipe.operands, strict=False):
            matches = [more for match in matches for more in _match(frame, rule, pattern, operand, match)]
        yield from matches
