"""Loops and branches."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Sequence
from dataclasses import replace

from akg.dsl.elaborate.builder import MAX_STEPS, TOO_LARGE
from akg.dsl.elaborate.frame import FAILED, Binding, CallFrame
from akg.dsl.elaborate.walker import assignments, expressions, ranges, statements
from akg.dsl.errors import CompileError
from akg.dsl.ir.expression import Tensor, apply
from akg.dsl.ir.index import Index, index
from akg.dsl.ir.program import Branch, Loop, Statement
from akg.dsl.sema.diagnostics import SourceError
from akg.dsl.sema.numbers import as_array, choose, truth
from akg.dsl.sema.values import (
    TensorVariable,
    Weak,
    as_index,
    expression_of,
    from_array,
    from_index,
    reads_data,
    tensors_in,
    weak,
)
from akg.dsl.syntax import nodes

MAX_UNROLLED = 64


def static_condition(frame: CallFrame, node: nodes.Node) -> bool | Weak:
    if reads_data(value := expressions.evaluate(frame, node)):
        raise CompileError.at(
            node.span, "this condition cannot depend on data", "to choose on data, write `a if condition else b`"
        )
    test = weak(expression_of(truth(value)))
    return test if isinstance(test, Weak) else bool(test)


def loop(frame: CallFrame, parts: Sequence[nodes.Range], body: nodes.Block) -> None:
    if not parts:
        statements.run_block(frame, body)
        return
    builder, part = frame.builder, parts[0]
    if not part.values or part.name == "...":
        raise SourceError("a loop needs a variable and a range", "write `for i in range(N)`")
    if part.name in frame.names:
        raise SourceError(f"`{part.name}` is already defined", "give the loop variable another name")
    axis, start, step = ranges.explicit(frame, part.name, part.values)

    def iterate(position: Index) -> None:
        inner = frame.nested()
        inner.names[part.name] = from_index(start + position * step)
        loop(inner, parts[1:], body)

    if frame.is_inlined:
        if axis.extent.known is None or axis.extent.known > MAX_UNROLLED:
            raise SourceError(f"on single elements, a loop must have a constant length of at most {MAX_UNROLLED}")
        before = builder.steps
        for position in range(axis.extent.constant):
            builder.step()
            iterate(index(position))
            if (builder.steps - before) * axis.extent.constant > MAX_STEPS * (position + 1):  # extrapolated
                raise OverflowError(TOO_LARGE)
    elif axis.extent.known is None or axis.extent.known > 0:
        builder.note_reads(axis.extent)
        if not set(_forget_defining_ops(frame, body)).isdisjoint(tensors_in(from_index(start))):
            start = as_index(from_array(builder.store(as_array(from_index(start)), "start")))
        inside: list[Statement] = []
        with builder.within([axis]), builder.setting(statements=inside, time=(*builder.now(), axis.index)):
            iterate(axis.index)
        _forget_defining_ops(frame, body)
        builder.statements += [Loop(axis, tuple(inside))] if inside else []


def _forget_defining_ops(frame: CallFrame, body: Sequence[nodes.Node]) -> list[Tensor]:
    """Marks every tensor that a block may write as written now, and returns those tensors.

    The block may run many times or not at all, so rewrites must not match through the values that it writes.
    """
    passed = [argument for part in nodes.walk(*body) if isinstance(part, nodes.Call) for argument in part.arguments]
    variables = [frame.names.get(name) for name in [*nodes.assigned_in(*body), *nodes.names_in(*passed)]]
    tensors = [t for v in variables if isinstance(v, TensorVariable) and v.writable for t in tensors_in(v.view)]
    frame.builder.last_written |= dict.fromkeys(tensors, frame.builder.step())
    return tensors


def branch(frame: CallFrame, node: nodes.Branch) -> None:
    builder, condition = frame.builder, static_condition(frame, node.condition)
    if isinstance(condition, bool):
        statements.run_block(frame, node.then if condition else node.otherwise)
        return
    guards = (condition.expression, apply("not", condition.expression))
    bodies: tuple[list[Statement], list[Statement]] = ([], [])
    scopes = []
    for guard, source, body in zip(guards, (node.then, node.otherwise), bodies, strict=True):
        # In an inlined operator an assignment only rebinds a name, so each arm needs its own copy of all names.
        arm = replace(frame, names=ChainMap(dict(frame.names))) if frame.is_inlined else frame.nested()
        with builder.within(condition=guard), builder.setting(statements=body):
            statements.run_block(arm, source)
        scopes.append(arm.names.maps[0])
        if not frame.is_inlined:
            _forget_defining_ops(frame, source)
    for name, first in scopes[0].items():
        if name not in scopes[1]:
            continue
        merged = _merged(frame, name, condition, first, second := scopes[1][name])
        if isinstance(merged, TensorVariable) and not frame.is_inlined:
            frame.names[name] = TensorVariable(builder.declare(name, merged.view.type, merged.view.shape), True, True)
            for guard, body, own in zip(guards, bodies, (first, second), strict=True):
                assert isinstance(own, TensorVariable)
                with builder.within(condition=guard), builder.setting(statements=body):
                    assignments.assign_whole(frame, nodes.Name(node.span, name), None, from_array(own.view))
        else:
            frame.rebind(name, merged)
    if any(bodies):
        for coverage in builder.unfilled.values():
            coverage.join(builder.domain, guards, builder.now())
        builder.unfilled = {tensor: coverage for tensor, coverage in builder.unfilled.items() if not coverage.is_filled}
        builder.statements.append(Branch(guards[0], *map(tuple, bodies)))


def _merged(frame: CallFrame, name: str, condition: Weak, first: Binding, second: Binding) -> Binding:
    """The binding, after a branch, of a name that both arms define. Of two stored tensors, it is the first."""
    if first == second:
        return first
    if first is FAILED or second is FAILED:
        return FAILED
    if not isinstance(first, TensorVariable) and not isinstance(second, TensorVariable):
        return choose(condition, first, second)
    if (
        not isinstance(first, TensorVariable)
        or not isinstance(second, TensorVariable)
        or first.view.type is not second.view.type
    ):
        raise SourceError(
            f"the two arms give `{name}` different types", f"declare it before the `if`: `{name}: f32[N]`"
        )
    if not frame.is_inlined:
        return first
    return replace(first, view=as_array(choose(condition, from_array(first.view), from_array(second.view))))
