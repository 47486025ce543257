"""Matches `rewrite` rules against a value's defining ops, and elaborates the right side in its place."""

from __future__ import annotations

import math
from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from akg.dsl.elaborate import builtins
from akg.dsl.elaborate.builder import ProgramBuilder
from akg.dsl.elaborate.frame import CallFrame
from akg.dsl.elaborate.walker import calls, control, expressions, signature
from akg.dsl.errors import CompileError
from akg.dsl.ir.program import Origin
from akg.dsl.sema.builtin_names import BUILTIN_NAMES
from akg.dsl.sema.declarations import signature_errors
from akg.dsl.sema.diagnostics import SourceError
from akg.dsl.sema.names import callee_of
from akg.dsl.sema.numbers import INFIX_OPERATORS, PREFIX_OPERATORS
from akg.dsl.sema.parameters import name_arguments
from akg.dsl.sema.rewrite_rules import RewriteRule
from akg.dsl.sema.units import DeclaredOperator, SourceUnit, once_per_unit
from akg.dsl.sema.values import (
    DefiningOp,
    SourceValue,
    as_constant,
    as_tuple,
    describe,
    expression_of,
    is_tensor,
    reads_data,
    tensors_in,
)
from akg.dsl.syntax import nodes

MAX_REWRITES = 64  # for each call in the source; rules that enable each other could otherwise fire exponentially often
_CIRCULAR = "that is within an operator that the rule's own right side calls"

Bindings = dict[str, SourceValue]
_Match = tuple[
    Bindings, tuple[tuple[nodes.Node, SourceValue], ...]
]  # the variables, and constants still to be compared


def priority_of(unit: SourceUnit, node: nodes.Node | None) -> int:
    if node is None:
        return 0
    value = expressions.evaluate(CallFrame(ProgramBuilder(node.span), unit), node)
    return int(expressions.located(node, as_constant, value, "a priority"))


def _obstacle(
    frame: CallFrame, rule: nodes.Rewrite, bindings: Bindings, constants: Sequence[tuple[nodes.Node, SourceValue]]
) -> str:
    """Why a match may not fire. It is "" if the types and constants fit and the guard holds, for all sizes."""
    builder, prover = frame.builder, frame.builder.prover
    trial = replace(prover, requirements=dict(prover.requirements), dimensions=dict(prover.dimensions))
    try:
        with builder.setting(prover=trial, statements=[], claims=[]):
            signature.fit(frame, rule, bindings)
            plain = replace(frame, rules=())
            for node, value in constants:
                if not _is_same(expressions.evaluate(plain, node), value):
                    return f"its pattern has `{nodes.text_of(node)}` where the source has {describe(value)}"
            guard = control.static_condition(plain, rule.guard) if rule.guard else True
    except SourceError as error:
        return error.cause
    except CompileError as error:
        return error.diagnostics[0].cause
    added = [condition for condition in trial.requirements if condition not in prover.requirements]
    if unproven := next((condition for condition in added if not prover.proves(condition, builder.domain)), None):
        return f"its parameters' shapes need `{unproven}`, which does not hold for every value of the sizes"
    if rule.guard and (guard is False or not prover.proves(expression_of(guard), builder.domain)):
        known = [(name, frame.names.get(name)) for name in nodes.names_in(rule.guard)]
        values = ", ".join(f"{name} = {value}" for name, value in known if isinstance(value, int | float | str))
        verdict = "is false" if guard is False else "does not hold for every value of the dynamic sizes"
        return f"its guard `{nodes.text_of(rule.guard)}` {verdict}" + (values and f", with {values}")
    return ""


def rewrites_of(unit: SourceUnit, has_constants: bool = False) -> tuple[RewriteRule, ...]:
    """The rewrites in force, in the order that they are tried. The library's for constants need there to be some."""
    return tuple(rule for rule in _all_rewrites(unit) if has_constants or not rule.is_for_constants)


@once_per_unit
def _all_rewrites(unit: SourceUnit) -> tuple[RewriteRule, ...]:
    rules = [
        RewriteRule(node, home) for home in unit.sources for node, _ in home.declarations(nodes.Rewrite, "rewrite")
    ]
    rules = [rule for rule in rules if not signature_errors(rule.syntax)]
    return tuple(sorted(rules, key=lambda rule: (-priority_of(rule.unit, rule.syntax.priority), rule.unit.is_library)))


def call_or_rewrite(
    frame: CallFrame, name: str, callee: object, operands: tuple[SourceValue, ...], compute: Callable[[], SourceValue]
) -> SourceValue:
    """The result of a call, or of the first rewrite that matches it."""
    builder, defining_op = frame.builder, DefiningOp(callee, operands, frame.builder.steps, frame.rules)
    allowance = builder.rewrites or [MAX_REWRITES]
    for rule in frame.rules if allowance[0] else ():
        for bindings, constants in _match_call(frame, rule, rule.syntax.pattern, defining_op, ({}, ())):
            if _differs_in_a_literal(rule, constants):
                continue
            # A rule is not in force within its own right side, so rewriting ends.
            others = tuple(other for other in frame.rules if other is not rule)
            inner = replace(frame, unit=rule.unit, rules=others, names=ChainMap())
            is_circular = not rule.callees.isdisjoint(frame.stack)
            if obstacle := _CIRCULAR if is_circular else _obstacle(inner, rule.syntax, bindings, constants):
                _report_miss(builder, rule, obstacle)
                continue
            if frame.on_rewrite:
                frame.on_rewrite(rule.syntax.name, Origin(builder.span, builder.calls).place)
            for later in frame.rules[frame.rules.index(rule) + 1 :]:
                if any(_match_call(frame, later, later.syntax.pattern, defining_op, ({}, ()))):
                    _report_miss(builder, later, f"`rewrite {rule.syntax.name}` goes first")
            allowance[0] -= 1
            with builder.setting(rewrites=allowance):
                return expressions.evaluate(inner, rule.syntax.replacement)
    with builder.calling(name):
        result = compute()
    return (
        replace(result, defining_op=replace(defining_op, time=builder.step()))
        if is_tensor(result) and frame.rules
        else result
    )


def _differs_in_a_literal(rule: RewriteRule, constants: Sequence[tuple[nodes.Node, SourceValue]]) -> bool:
    """Whether the pattern spells another number than the source, so that it is no match worth explaining."""
    literals = [(node, value) for node, value in constants if isinstance(node, nodes.Literal)]
    return any(not _is_same(node.value, value) and node in nodes.walk(rule.syntax.pattern) for node, value in literals)


def _report_miss(builder: ProgramBuilder, rule: RewriteRule, reason: str) -> None:
    if builder.on_miss:
        builder.on_miss(rule.syntax.name, Origin(builder.span, builder.calls).place, reason)


def defining_op_of(builder: ProgramBuilder, value: SourceValue) -> DefiningOp | None:
    """The value's defining op, if evaluating it again now would give the same result."""
    defining_op = value.defining_op if is_tensor(value) else None
    if defining_op and all(
        builder.last_written.get(t, 0) <= defining_op.time for t in tensors_in((value, *defining_op.operands))
    ):
        return defining_op
    return None


def _is_same(pattern: SourceValue, value: SourceValue) -> bool:
    """Whether two constants are equal. A single int stands for a list that repeats it, and 0.0 is not -0.0."""
    if isinstance(pattern, tuple) != isinstance(value, tuple):
        return {*as_tuple(pattern)} == {*as_tuple(value)}
    if isinstance(pattern, int | float) and isinstance(value, int | float) and pattern == value == 0:
        return math.copysign(1, pattern) == math.copysign(1, value)
    return pattern == value


def _match(
    frame: CallFrame, rule: RewriteRule, node: nodes.Node, value: SourceValue, found: _Match
) -> Iterator[_Match]:
    bindings, constants = found
    if isinstance(node, nodes.Name) and any(parameter.name == node.name for parameter in rule.syntax.parameters):
        if bindings.get(node.name, value) == value:
            yield bindings | {node.name: value}, constants
    elif isinstance(node, nodes.Sequence) and isinstance(value, tuple):
        yield from _match_all(frame, rule, node.items, value, found)
    elif not reads_data(value) and not is_tensor(value):
        yield bindings, (*constants, (node, value))
    elif (defining_op := defining_op_of(frame.builder, value)) and rule in defining_op.rules:
        yield from _match_call(frame, rule, node, defining_op, found)


def _match_all(
    frame: CallFrame,
    rule: RewriteRule,
    patterns: Sequence[nodes.Node | None],
    values: Sequence[SourceValue],
    found: _Match,
) -> list[_Match]:
    matches = [found] if len(patterns) == len(values) else []
    for pattern, value in zip(patterns, values, strict=False):
        matches = [more for match in matches if pattern for more in _match(frame, rule, pattern, value, match)]
    return matches


def _match_call(
    frame: CallFrame, rule: RewriteRule, node: nodes.Node, defining_op: DefiningOp, found: _Match
) -> Iterator[_Match]:
    called = defining_op.callee
    if isinstance(node, nodes.Call) and node.name not in BUILTIN_NAMES:
        if not isinstance(called, DeclaredOperator) or called.name != node.name:
            return  # without parsing the operator that the pattern names
    callee, patterns = _as_call(rule, node)
    if callee == called:
        for order in [patterns, patterns[::-1]] if callee in ("add", "mul") else [patterns]:
            yield from _match_all(frame, rule, order, defining_op.operands, found)


def _as_call(rule: RewriteRule, node: nodes.Node) -> tuple[object, Sequence[nodes.Node | None]]:
    """A pattern's callee, and a pattern for each operand, with the defaults filled in."""
    if choice := nodes.choice_of(node):
        return "where", choice
    if isinstance(node, nodes.Operation):
        name = (INFIX_OPERATORS if len(node.operands) == 2 else PREFIX_OPERATORS).get(node.operator)
        return rule.unit.environment.library["matmul"] if name == "matmul" else name, node.operands
    if not isinstance(node, nodes.Call) or any(generic.name == node.name for generic in rule.syntax.generics):
        return None, ()
    callee, (positional, named) = callee_of(rule.unit, node.name), calls.split_arguments(node)
    if isinstance(callee, DeclaredOperator):
        given = name_arguments([parameter.name for parameter in callee.parameters], positional, named)
        return callee, [given.get(parameter.name, parameter.default) for parameter in callee.syntax.parameters]
    if callee in builtins.WHOLE:
        operands = calls.builtin_operands(builtins.WHOLE[callee], positional, named)
        return callee, [part if isinstance(part, nodes.Node) else nodes.Literal(node.span, part) for part in operands]
    return callee, positional
