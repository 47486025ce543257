"""Evaluates expressions. Operations on whole tensors emit statements; those on single elements stay expressions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypeVar, TypeVarTuple

from akg.dsl.elaborate.frame import CallFrame
from akg.dsl.elaborate.walker import calls, generators, subscripts
from akg.dsl.errors import CompileError
from akg.dsl.ir.expression import apply
from akg.dsl.ir.index import Index
from akg.dsl.ir.program import Branch, Statement
from akg.dsl.ir.types import Type
from akg.dsl.sema.diagnostics import ArgumentMismatch, SourceError
from akg.dsl.sema.numbers import INFIX_OPERATORS, PREFIX_OPERATORS, check_fit, choose, common_type, truth
from akg.dsl.sema.values import (
    Array,
    Element,
    SourceValue,
    TensorVariable,
    as_index,
    expression_of,
    from_array,
    from_index,
    is_number,
    is_tensor,
    reads_data,
    type_of,
)
from akg.dsl.syntax import nodes

Arguments = TypeVarTuple("Arguments")
Result = TypeVar("Result")
Syntax = TypeVar("Syntax", bound=nodes.Node)


def evaluate(frame: CallFrame, node: nodes.Node) -> SourceValue:
    value = operand(frame, node)
    if frame.is_elementwise and isinstance(value, Array):
        cause = f"`{nodes.text_of(node)}` is a whole tensor, but every operand here is a single element"
        raise CompileError.at(node.span, cause, "give it a subscript for each dimension")
    return value


def operand(frame: CallFrame, node: nodes.Node) -> SourceValue:
    """Like `evaluate`, but a whole tensor may come back even in an element statement."""
    return evaluated_by(_operand, frame, node)


def evaluated_by(function: Callable[[CallFrame, Syntax], SourceValue], frame: CallFrame, node: Syntax) -> SourceValue:
    """Makes the expression known to the calls within it, and its value to an editor."""
    builder = frame.builder
    outer, builder.expression = builder.expression, node.span
    value = located(node, function, frame, node)
    builder.expression = outer
    if frame.on_value:
        frame.on_value(node, value)
    return value


def located(node: nodes.Node, function: Callable[[*Arguments], Result], *arguments: *Arguments) -> Result:
    """Calls a function, and reports any SourceError from it at the node."""
    try:
        return function(*arguments)
    except SourceError as error:
        raise CompileError([error.at(node.span)]) from None


def _operand(frame: CallFrame, node: nodes.Node) -> SourceValue:
    match node:
        case nodes.Literal():
            return node.value
        case nodes.Name(name=name):
            found = frame.lookup(name)
            return from_array(found.view) if isinstance(found, TensorVariable) else found
        case nodes.Sequence(items=items):
            return tuple([evaluate(frame, item) for item in items])
        case nodes.Subscript():
            return subscripts.read(frame, node)
        case nodes.Generator():
            return generators.generator(frame, node)
        case _ if parts := nodes.choice_of(node):
            return _conditional(frame, evaluate(frame, parts[0]), *(partial(evaluate, frame, arm) for arm in parts[1:]))
        case nodes.Call():
            return calls.call(frame, node)
        case nodes.Operation(operator="and" | "or" as symbol, operands=[left, right]):
            first = evaluate(frame, left)
            is_bool = (is_tensor(first) or is_number(first)) and type_of(first) is Type.BOOL
            sides: list[Callable[[], SourceValue]] = [
                partial(evaluate, frame, right),
                lambda: symbol == "or" if is_bool else first,
            ]
            return _conditional(frame, first, *(sides if symbol == "and" else sides[::-1]))
        case nodes.Operation(operator=symbol, operands=operands):
            name = (INFIX_OPERATORS if len(operands) == 2 else PREFIX_OPERATORS)[symbol]
            values = [evaluate(frame, part) for part in operands]
            for part, value in zip(operands, values, strict=True):
                if isinstance(part, nodes.Literal) and is_number(value) and any(map(is_tensor, values)):
                    check_fit(value, common_type(*values))
            return calls.apply_operator(frame, name, *values)
    raise SourceError(f"`{nodes.text_of(node)}` cannot stand here")


def _conditional(frame: CallFrame, condition: SourceValue, *arms: Callable[[], SourceValue]) -> SourceValue:
    """Evaluates each arm only where it is chosen."""
    builder, is_data = frame.builder, reads_data(condition)
    if isinstance(condition, Array):
        with builder.setting(is_lazy=True):
            elements = [arm() for arm in arms]
        return calls.elementwise(frame, "where", choose, condition, *elements)
    if isinstance(decided := truth(condition), bool):
        return arms[not decided]()
    test = expression_of(decided)
    values, bodies = [], []
    for arm, holds in zip(arms, (test, apply("not", test)), strict=True):
        body: list[Statement] = []
        with builder.within(condition=holds), builder.setting(is_lazy=builder.is_lazy or is_data, statements=body):
            values.append(arm())
        bodies.append(tuple(body))
    if (
        not is_data
        and not test.symbols.isdisjoint(builder.prover.guarded)
        and test.symbols <= builder.prover.sizes.keys()
    ):
        _check_same_type(*values)
    if any(bodies):
        builder.note_reads(test)
        builder.statements.append(Branch(test, *bodies))
    return calls.elementwise(replace(frame, rules=()), "where", choose, condition, *values)


def _check_same_type(*arms: SourceValue) -> None:
    """With static sizes the result has the type of the chosen arm. Making the sizes dynamic must not change that."""
    if any(map(is_tensor, arms)) and any(is_tensor(arm) and arm.type is not common_type(*arms) for arm in arms):
        raise ArgumentMismatch("the type of this choice depends on the sizes")


def integer(frame: CallFrame, node: nodes.Node, what: str = "a subscript") -> Index:
    """A subscript or a bound. Its arithmetic is done in `i64`, whatever tensors it reads."""
    return located(node, as_index, _as_numbers(frame, node), what)


def _as_numbers(frame: CallFrame, node: nodes.Node) -> SourceValue:
    match node:
        case nodes.Operation(
            operator="+" | "-" | "*" | "//" | "%" | "<<" | ">>" | "&" | "|" | "^" as symbol, operands=operands
        ):
            name = (INFIX_OPERATORS if len(operands) == 2 else PREFIX_OPERATORS)[symbol]
        case nodes.Call(name="min" | "max" as name, arguments=[_, _] as operands):
            pass
        case _ if parts := nodes.choice_of(node):
            arms = (partial(_as_numbers, frame, arm) for arm in parts[1:])
            return located(node, _conditional, frame, evaluate(frame, parts[0]), *arms)
        case _:
            value = evaluate(frame, node)
            return from_index(as_index(value)) if isinstance(value, Element) and value.type.is_integer else value
    return located(node, calls.apply_operator, frame, name, *[_as_numbers(frame, part) for part in operands])
