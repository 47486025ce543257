"""Evaluates expressions. Work on whole tensors is emitted as it is met; single elements stay expressions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from akg.dsl.check import calls, reductions, subscripts
from akg.dsl.check.faults import Fault, Misfit
from akg.dsl.check.frame import Frame
from akg.dsl.check.numbers import PREFIXES, SIGNS, choose, truth
from akg.dsl.check.values import Array, Value, Variable, expression_of, is_tensor, settled, type_of
from akg.dsl.errors import CompileError
from akg.dsl.ir.expression import TRUE, apply
from akg.dsl.ir.program import Branch, Statement
from akg.dsl.ir.types import Type
from akg.dsl.syntax import nodes


def evaluate(frame: Frame, node: nodes.Node) -> Value:
    value = operand(frame, node)
    if frame.is_elementwise and isinstance(value, Array):
        cause = f"`{nodes.text_of(node)}` is a whole tensor, but every operand here is a single element"
        raise CompileError.at(node.span, cause, "give it a subscript for each dimension")
    return value


def operand(frame: Frame, node: nodes.Node) -> Value:
    """Like `evaluate`, but a whole tensor may come back even in an element statement."""
    return located(node, _operand, frame, node)


def located(node: nodes.Node, function: Callable[..., Value], *arguments: object) -> Value:
    """Calls a function, and places its faults at a node."""
    try:
        return function(*arguments)
    except Fault as fault:
        cause = f"in this call, {fault.cause}" if isinstance(fault, Misfit) else fault.cause
        raise CompileError.at(node.span, cause, fault.fix) from None


def _operand(frame: Frame, node: nodes.Node) -> Value:
    match node:
        case nodes.Literal(value=value):
            return value
        case nodes.Name(name=name):
            found = frame.lookup(name)
            return settled(found.view) if isinstance(found, Variable) else found
        case nodes.Sequence(items=items):
            return tuple([evaluate(frame, item) for item in items])
        case nodes.Subscript():
            return subscripts.read(frame, node)
        case nodes.Generator():
            return reductions.generator(frame, node)
        case nodes.Call(name="where", arguments=[_, _, _] as parts) if not any(
            isinstance(p, nodes.Keyword) for p in parts
        ):
            return _conditional(frame, evaluate(frame, parts[0]), *(partial(evaluate, frame, p) for p in parts[1:]))
        case nodes.Call():
            return calls.call(frame, node)
        case nodes.Operation(sign="if", operands=[test, *arms]):
            return _conditional(frame, evaluate(frame, test), *(partial(evaluate, frame, arm) for arm in arms))
        case nodes.Operation(sign="and" | "or" as sign, operands=[left, right]):
            first = evaluate(frame, left)
            decided = (sign == "or") if type_of(first) is Type.BOOL else first
            sides: list[Callable[[], Value]] = [partial(evaluate, frame, right), lambda: decided]
            return _conditional(frame, first, *(sides if sign == "and" else sides[::-1]))
        case nodes.Operation(sign=sign, operands=operands):
            name = (SIGNS if len(operands) == 2 else PREFIXES)[sign]
            return calls.sign(frame, name, *[evaluate(frame, part) for part in operands])
    raise Fault(f"`{nodes.text_of(node)}` cannot stand here")


def _conditional(frame: Frame, condition: Value, *arms: Callable[[], Value]) -> Value:
    """Evaluates each arm only where it is chosen."""
    builder = frame.builder
    if not is_tensor(condition) and isinstance(decided := truth(condition), bool):
        return arms[not decided]()
    test = TRUE if isinstance(condition, Array) else expression_of(truth(condition))
    values, bodies = [], []
    for arm, holds in zip(arms, (test, test if isinstance(condition, Array) else apply("not", test)), strict=True):
        body: list[Statement] = []
        with (
            builder.within(condition=holds),
            builder.setting(is_lazy=builder.is_lazy or is_tensor(condition), statements=body),
        ):
            values.append(arm())
        bodies.append(tuple(body))
    if is_tensor(condition) or not any(bodies):
        builder.statements += bodies[0] + bodies[1]
    else:
        builder.statements.append(Branch(test, *bodies))
    return calls.elementwise(replace(frame, rules=()), "where", choose, condition, *values)
