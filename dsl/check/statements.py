"""Elaborates the statements of an operator."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Sequence
from dataclasses import replace

from akg.dsl.check import assignments, calls, expressions, ranges, signature
from akg.dsl.check.faults import AlreadyReported, Fault, Misfit
from akg.dsl.check.frame import FAILED, Frame
from akg.dsl.check.numbers import as_array, choose, truth
from akg.dsl.check.proofs import Place
from akg.dsl.check.values import Array, Value, Variable, expression_of, from_index, is_number, is_tensor, settled
from akg.dsl.errors import CompileError, Diagnostic
from akg.dsl.ir.expression import Expression, Load, apply
from akg.dsl.ir.index import index
from akg.dsl.ir.program import Branch, Loop, Statement
from akg.dsl.ir.traversal import loads
from akg.dsl.syntax import nodes

MAX_UNROLLED = 256


def run_operator(frame: Frame, operator: nodes.Operator) -> list[Array]:
    """Elaborates the body in a frame that holds the parameters, and gives the outputs."""
    builder, frame = frame.builder, replace(frame, outputs=tuple(output.name for output in operator.outputs))
    known, body = len(builder.diagnostics), list(operator.body)
    while body and isinstance(body[0], nodes.Require) and not set(nodes.names_in(body[0])) & set(frame.outputs):
        _run(frame, body.pop(0))
    for output in operator.outputs:
        if output.annotation:
            declare(frame, output.name, output.annotation, Misfit)
    run_block(frame, body)
    if len(builder.diagnostics) > known:
        return []
    results = []
    for output in operator.outputs:
        if output.name not in frame.names:
            raise CompileError.at(output.span, f"the output `{output.name}` is never written")
        with builder.setting(span=output.span):
            results.append(view := frame.lookup(output.name).view)
            axes = builder.axes(view.shape)
            if isinstance(element := view.at(tuple(axis.index for axis in axes)), Load):
                builder.step()
                builder.note(element, Place(builder.place.axes + axes, builder.place.conditions), "result")
    return results


def declare(frame: Frame, name: str, annotation: nodes.Annotation, error: type[Fault] = Fault) -> None:
    type = signature.element_type(frame, annotation)
    shape = signature.declared_shape(frame, annotation, lambda size: frame.builder.dimension(size, f"`{name}`", error))
    if frame.is_inlined and shape:
        raise error(f"`{name}` is no single element, so this operator cannot be applied to single elements")

    def unwritten(_: object) -> Expression:
        raise Fault(f"`{name}` is read before it is written")

    frame.names[name] = Variable(
        Array(type, (), unwritten) if frame.is_inlined else frame.builder.declare(name, type, shape), True
    )


def writable(frame: Frame, node: nodes.Node) -> Variable:
    if not isinstance(node, nodes.Name):
        raise Fault(f"`{nodes.text_of(node)}` cannot be written")
    variable = frame.lookup(node.name)
    if not isinstance(variable, Variable):
        raise Fault(
            f"`{node.name}` stands for a size, attribute, index or constant, so it cannot be reassigned",
            f"to make a local a variable, give it a type: `{node.name}: f32 = 0`",
        )
    if not variable.writable:
        raise Fault(
            f"`{node.name}` is an input, which is read-only", f"declare it `inout {node.name}`, or write to a local"
        )
    return variable


def run_block(frame: Frame, body: Sequence[nodes.Node]) -> None:
    """A faulty statement is reported, and the rest go on without the names that it would have defined."""
    builder = frame.builder
    for statement in body:
        try:
            with builder.setting(span=statement.span):
                _run(frame, statement)
            continue
        except Misfit:
            raise
        except Fault as fault:
            builder.diagnostics.append(Diagnostic(statement.span, fault.cause, fault.fix))
        except CompileError as error:
            builder.diagnostics += error.diagnostics
        except AlreadyReported:
            pass
        for name in assigned_names(statement):
            frame.names.setdefault(name, FAILED)


def assigned_names(*statements: nodes.Node) -> dict[str, nodes.Node]:
    """The names that these declare or assign, each with the first place."""
    found: dict[str, nodes.Node] = {}
    for node in nodes.walk(*statements):
        for target in node.targets if isinstance(node, nodes.Assignment) else [node] * isinstance(node, nodes.Local):
            if isinstance(
                base := target.value if isinstance(target, nodes.Subscript) else target, nodes.Name | nodes.Local
            ):
                found.setdefault(base.name, base)
    return found


def _run(frame: Frame, node: nodes.Node) -> None:
    match node:
        case nodes.Assignment():
            assignments.assign(frame, node)
        case nodes.Local(name=name, annotation=annotation, value=initial):
            if name in frame.names:
                raise Fault(f"`{name}` is already defined")
            value = expressions.evaluate(frame, initial) if initial else None
            declare(frame, name, annotation)
            if initial:
                assignments.assign_whole(frame, nodes.Name(node.span, name), None, value)
        case nodes.Loop(ranges=parts, body=body):
            _loop(frame, parts, body)
        case nodes.Branch():
            _branch(frame, node)
        case nodes.Require(condition=condition, message=message):
            shown = [(name, frame.names.get(name)) for name in nodes.names_in(condition)]
            values = ", ".join(f"{name} = {value}" for name, value in shown if isinstance(value, int | float | str))
            text = f"`{frame.stack[-1].name}` requires `{nodes.text_of(condition)}`" + f", but {values}" * bool(values)
            frame.builder.require(
                expression_of(_condition(frame, condition)), f"{message}: {text}" if message else text, Misfit
            )
        case nodes.Call() if expressions.located(node, calls.call, frame, node, True) == ():
            pass
        case _:
            raise Fault("this value is never used", "assign it: `y = ...`")


def _condition(frame: Frame, node: nodes.Node) -> Value:
    value = expressions.evaluate(frame, node)
    if is_tensor(value) or loads(expression_of(truth(value))):
        raise CompileError.at(
            node.span, "this condition cannot depend on data", "to choose on data, write `a if condition else b`"
        )
    return truth(value)


def _loop(frame: Frame, parts: Sequence[nodes.Range], body: nodes.Block) -> None:
    if not parts:
        return run_block(frame, body)
    builder, part, inner = frame.builder, parts[0], frame.nested()
    if not part.values or part.name == "...":
        raise Fault("a loop needs a variable and a range", "write `for i in range(N)`")
    if part.name in frame.names:
        raise Fault(f"`{part.name}` is already defined", "give the loop variable another name")
    axis, position = ranges.explicit(frame, part.name, part.values)
    if frame.is_inlined:
        if axis.extent.known is None or axis.extent.known > MAX_UNROLLED:
            raise Fault(f"on single elements, a loop must have a constant length of at most {MAX_UNROLLED}")
        for n in range(axis.extent.constant):
            inner = frame.nested()
            inner.names[part.name] = position.constant + n * position.coefficient(axis.symbol)
            _loop(inner, parts[1:], body)
        return None
    builder.note_reads(axis.extent)
    written = [frame.names[name].view for name in assigned_names(*body) if isinstance(frame.names.get(name), Variable)]
    changed = {load.tensor for view in written for load in loads(view.at((index(0),) * len(view.shape)))}
    if changed & {load.tensor for load in loads(position)}:
        raise Fault("the loop changes the tensor that its start is read from", "copy the start to a local first")
    inner.names[part.name] = from_index(position)
    statements: list[Statement] = []
    builder.epoch += 1
    with (
        builder.within([axis]),
        builder.setting(statements=statements, time=(*builder.time, index(builder.step()), axis.index)),
    ):
        if axis.extent.known is None or axis.extent.known > 0:
            _loop(inner, parts[1:], body)
    builder.step()
    builder.epoch += 1
    builder.statements += [Loop(axis, tuple(statements))] if statements else []
    return None


def _branch(frame: Frame, node: nodes.Branch) -> None:
    builder, condition = frame.builder, _condition(frame, node.condition)
    if isinstance(condition, bool):
        return run_block(frame, node.then if condition else node.otherwise)
    test = expression_of(condition)
    arms = [replace(frame, names=ChainMap(dict(frame.names))) if frame.is_inlined else frame.nested() for _ in "ab"]
    bodies: list[list[Statement]] = [[], []]
    guards = (test, apply("not", test))
    for arm, statements, guard, body in zip(arms, bodies, guards, (node.then, node.otherwise), strict=True):
        with builder.within(condition=guard), builder.setting(statements=statements):
            run_block(arm, body)
        builder.epoch += 1
    for name, first in arms[0].names.maps[0].items():
        second = arms[1].names.maps[0].get(name, frame)
        if second is frame or first is second is frame.names.get(name):
            continue
        if FAILED in (first, second) or first == second:
            frame.names[name] = first if first == second else FAILED
        elif is_number(first) and is_number(second):
            frame.names[name] = choose(condition, first, second)
        elif not (isinstance(first, Variable) and isinstance(second, Variable)) or (
            first.view.type,
            len(first.view.shape),
        ) != (second.view.type, len(second.view.shape)):
            raise Fault(f"the two arms give `{name}` different types or ranks")
        elif frame.is_inlined:
            assignments.rebind(frame, name, as_array(choose(condition, settled(first.view), settled(second.view))))
        else:
            frame.names[name] = Variable(builder.declare(name, first.view.type, first.view.shape), True)
            for statements, guard, variable in zip(bodies, guards, (first, second), strict=True):
                with builder.within(condition=guard), builder.setting(statements=statements):
                    assignments.assign_whole(frame, nodes.Name(node.span, name), None, settled(variable.view))
    builder.epoch += 1
    builder.statements += [Branch(test, tuple(bodies[0]), tuple(bodies[1]))] if any(bodies) else []
    return None
