"""Elaborates the statements of an operator."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from akg.dsl.elaborate.builder import SourceStatement
from akg.dsl.elaborate.frame import FAILED, CallFrame
from akg.dsl.elaborate.walker import assignments, backwards, calls, control, exits, expressions, signature
from akg.dsl.errors import CompileError
from akg.dsl.ir.expression import Expression, Load
from akg.dsl.ir.types import Type
from akg.dsl.sema.diagnostics import AlreadyReported, ArgumentMismatch, FailedPrecondition, SourceError
from akg.dsl.sema.habits import STATEMENTS
from akg.dsl.sema.names import read_only
from akg.dsl.sema.numbers import table_of
from akg.dsl.sema.parameters import is_number_output
from akg.dsl.sema.values import (
    Array,
    Shape,
    SourceValue,
    TensorVariable,
    describe,
    expression_of,
    is_number,
    reads_data,
    type_of,
)
from akg.dsl.syntax import nodes
from akg.dsl.syntax.habits import DOCSTRING


def run_operator(frame: CallFrame, operator: nodes.Operator) -> list[Array]:
    """Elaborates the body in a frame that holds the parameters, and gives the outputs. The builder collects errors."""
    tensors = [output for output in operator.outputs if not is_number_output(output)]
    builder, frame = frame.builder, replace(frame, outputs=tuple(output.name for output in tensors))
    known = len(builder.diagnostics)
    # Preconditions on the parameters alone come first, since the outputs' shapes may rely on them.
    early = [s for s in operator.body if isinstance(s, nodes.Require) and frame.names.keys() >= set(nodes.names_in(s))]
    run_block(frame, early)
    if len(builder.diagnostics) > known:
        return []
    for output in tensors:
        if output.annotation:
            with builder.setting(span=output.span):
                expressions.located(output, declare, frame, output.name, output.annotation)
    backward = nodes.backward_of(operator)
    run_block(frame, [statement for statement in operator.body if statement not in early and statement is not backward])
    if len(builder.diagnostics) > known:
        return []
    results = [(result_of if output in tensors else _number_of)(frame, output) for output in operator.outputs]
    return (
        backwards.with_own_backward(frame, operator, backward, results) if backward and builder.is_marked else results
    )


def declare(frame: CallFrame, name: str, annotation: nodes.Annotation) -> None:
    type = signature.element_type(frame, annotation)
    shape = signature.declared_shape(frame, annotation, lambda size: frame.builder.dimension(size, f"`{name}`"))
    declare_tensor(frame, name, type, shape)


def declare_tensor(frame: CallFrame, name: str, type: Type, shape: Shape) -> None:
    if frame.is_inlined and shape:
        raise ArgumentMismatch(f"`{name}` is no single element, so this operator cannot be applied to single elements")

    def unwritten(_: object) -> Expression:
        raise SourceError(f"`{name}` is read before it is written")

    view = Array(type, (), unwritten) if frame.is_inlined else frame.builder.declare(name, type, shape)
    frame.names[name] = TensorVariable(view, True)


def writable(frame: CallFrame, node: nodes.Node) -> TensorVariable:
    if not isinstance(node, nodes.Name):
        fix = "put all the subscripts in one pair of brackets: `y[i, j]`" * isinstance(node, nodes.Subscript)
        raise SourceError(f"`{nodes.text_of(node)}` cannot be written", fix)
    variable = frame.lookup(node.name)
    if not isinstance(variable, TensorVariable):
        cause = f"`{node.name}` stands for a size, an attribute, an index or a constant, so it cannot be reassigned"
        raise SourceError(cause, f"to make a local a variable, give it a type: {_declarations(node.name, variable)}")
    if not variable.writable:
        raise read_only(node.name)
    return variable


def _declarations(name: str, value: SourceValue) -> str:
    if isinstance(value, bool):
        return f"`{name}: bool = {str(value).lower()}`"
    start = value if isinstance(value, int | float) else "..."
    as_float = f"`{name}: f32 = {start}`"
    return (
        f"`{name}: i64 = {start}` to count, or {as_float}"
        if is_number(value) and type_of(value).is_integer
        else as_float
    )


def run_block(frame: CallFrame, body: Sequence[nodes.Node]) -> None:
    """After an error in one statement the rest are still checked, except those that use the names it defines."""
    builder = frame.builder
    for position, statement in enumerate(body):
        if position and frame.running and nodes.breaks_in([body[position - 1]]):
            exits.run_unless_left(frame, body[position:])
            return
        try:
            with builder.setting(
                span=statement.span, expression=None, source_statement=SourceStatement(builder.domain)
            ):
                _run(frame, statement)
            if frame.on_value:
                for target in nodes.writes_in(statement):
                    frame.on_value(target, frame.names.get(target.name, FAILED))
            continue
        except SourceError as error:
            builder.diagnostics.append(error.at(statement.span))
        except CompileError as error:
            builder.diagnostics += error.diagnostics
        except AlreadyReported:
            pass
        if isinstance(statement, nodes.Require):
            return
        for name in nodes.assigned_in(statement):
            frame.names.setdefault(name, FAILED)


def _run(frame: CallFrame, node: nodes.Node) -> None:
    match node:
        case nodes.Assignment():
            assignments.assign(frame, node)
        case nodes.Local(name=name, annotation=annotation, value=initial):
            if name in frame.names:
                raise SourceError(f"`{name}` is already defined")
            value = expressions.evaluate(frame, initial) if initial else None
            declare(frame, name, annotation)
            if isinstance(value, tuple):
                value = table_of(value, writable(frame, nodes.Name(node.span, name)).view.type)
            if initial:
                assignments.assign_whole(frame, nodes.Name(node.span, name), None, value)
        case nodes.Loop(ranges=parts, body=body):
            control.loop(
                exits.with_running_flag(frame) if nodes.breaks_in(body) else replace(frame, running=None), parts, body
            )
        case nodes.While():
            exits.while_loop(frame, node)
        case nodes.Break():
            exits.leave_loop(frame)
        case nodes.Branch():
            control.branch(frame, node)
        case nodes.Backward():
            raise SourceError("`backward` must be the last statement of an operator's body")
        case nodes.Require(condition=condition, message=message):
            shown = [(name, frame.names.get(name)) for name in nodes.names_in(condition)]
            values = [
                f"{name} = {describe(v).strip('`')}" for name, v in shown if isinstance(v, int | float | str | tuple)
            ]
            text = f"`{nodes.text_of(condition)}` must hold" + (f", but {', '.join(values)}" if values else "")
            test = expression_of(control.static_condition(frame, condition))
            frame.builder.require(test, f"{message}: {text}" if message else text, FailedPrecondition)
        case nodes.Call() if expressions.located(node, calls.call, frame, node, True) == ():
            pass
        case nodes.Name(name=word) if word in STATEMENTS:
            raise SourceError(f"there is no `{word}` statement", STATEMENTS[word])
        case nodes.Literal(value=str()):
            raise SourceError("this string is never used", DOCSTRING)
        case _:
            raise SourceError("this value is never used", "assign it: `y = ...`")


def _number_of(frame: CallFrame, output: nodes.Parameter) -> Array:
    if output.name not in frame.names:
        raise CompileError.at(output.span, f"the output `{output.name}` is never written")
    value = frame.lookup(output.name)
    if not is_number(value) or reads_data(value) or type_of(value) is not Type.I64:
        cause = f"the output `{output.name}` is an `int`, so it must be an integer that sizes and attributes alone give"
        if is_number(value) and not reads_data(value):
            raise CompileError.at(output.span, f"{cause}, not {type_of(value)}", "to divide integers, write `//`")
        raise CompileError.at(output.span, cause, f"for a value from data, write `{output.name}: i64`")
    return Array(Type.I64, (), lambda _: expression_of(value), is_weak=True)


def result_of(frame: CallFrame, output: nodes.Parameter) -> Array:
    builder = frame.builder
    if not isinstance(variable := frame.names.get(output.name), TensorVariable):
        raise CompileError.at(output.span, f"the output `{output.name}` is never written")
    if len(frame.stack) == 1 and any(size.symbols & builder.prover.lengths for size in variable.view.shape):
        cause = f"the shape of the output `{output.name}` cannot depend on data"
        raise CompileError.at(output.span, cause, "declare its greatest shape, and write a slice of it")
    axes = builder.axes(variable.view.shape)
    element = expressions.located(output, variable.view.at, tuple(axis.index for axis in axes))
    if not frame.is_inlined:
        assert isinstance(element, Load)
        with builder.setting(span=output.span):
            builder.note(element, builder.domain.within(axes), "result")
    return variable.view
