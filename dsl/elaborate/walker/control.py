"""Loops and branches."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Sequence
from dataclasses import replace

from akg.dsl.elaborate.builder import MAX_STEPS, TOO_LARGE
from akg.dsl.elaborate.frame import FAILED, Binding, CallFrame, NeedsStatements
from akg.dsl.elaborate.walker import assignments, exits, expressions, ranges, statements
from akg.dsl.errors import CompileError
from akg.dsl.ir.expression import Reduction, Tensor, apply
from akg.dsl.ir.index import Index, Symbol, index
from akg.dsl.ir.program import Branch, Statement
from akg.dsl.ir.traversal import walk
from akg.dsl.sema.diagnostics import SourceError, listed
from akg.dsl.sema.numbers import as_array, choose, common_type, convert, truth
from akg.dsl.sema.values import (
    Array,
    Element,
    SourceValue,
    TensorVariable,
    Weak,
    as_index,
    expression_of,
    from_array,
    from_index,
    is_number,
    is_tensor,
    reads_data,
    tensors_in,
    weak,
)
from akg.dsl.syntax import nodes

MAX_UNROLLED = 64


def static_condition(frame: CallFrame, node: nodes.Node) -> bool | Weak:
    if reads_data(value := expressions.evaluate(frame, node)):
        raise CompileError.at(node.span, "this condition cannot depend on data", "use sizes and attributes alone")
    return _test(value)


def condition_of(frame: CallFrame, node: nodes.Node) -> bool | Weak:
    """The condition of an `if` or a `while`."""
    if isinstance(value := expressions.evaluate(frame, node), Array):
        cause = f"a condition is one element, but this has the shape {listed(value.shape)}"
        raise CompileError.at(node.span, cause, "reduce it with `reduce_any`, or write `a if condition else b`")
    return _test(value)


def _test(value: SourceValue) -> bool | Weak:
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
        if frame.on_value:
            frame.on_value(part, inner.names[part.name])
        with exits.while_running(inner):
            loop(inner, parts[1:], body)

    if frame.is_inlined:
        if axis.extent.known is None or axis.extent.known > MAX_UNROLLED:
            raise NeedsStatements
        before = builder.steps
        for position in range(axis.extent.constant):
            builder.step()
            iterate(index(position))
            if (builder.steps - before) * axis.extent.constant > MAX_STEPS * (position + 1):  # extrapolated
                raise OverflowError(TOO_LARGE)
    elif axis.extent.known is None or axis.extent.known > 0:
        if not set(forget_defining_ops(frame, body)).isdisjoint(tensors_in(from_index(start))):
            start = as_index(from_array(builder.store(as_array(from_index(start)), "start")))
        with builder.looping(axis):
            iterate(axis.index)
        forget_defining_ops(frame, body)


def forget_defining_ops(frame: CallFrame, body: Sequence[nodes.Node]) -> list[Tensor]:
    """Marks every tensor that a block may write as written now, and returns those tensors.

    The block may run many times or not at all, so rewrites must not match through the values that it writes.
    """
    passed = [argument for part in nodes.walk(*body) if isinstance(part, nodes.Call) for argument in part.arguments]
    variables = [frame.names.get(name) for name in [*nodes.assigned_in(*body), *nodes.names_in(*passed)]]
    tensors = [t for v in variables if isinstance(v, TensorVariable) and v.writable for t in tensors_in(v.view)]
    frame.builder.last_written |= dict.fromkeys(tensors, frame.builder.step())
    return tensors


def branch(frame: CallFrame, node: nodes.Branch, value: SourceValue = None) -> None:
    """`value` is the condition's, if it has been evaluated."""
    builder, condition = frame.builder, _branch_condition(frame, node) if value is None else _test(value)
    if isinstance(condition, bool):
        statements.run_block(frame, node.then if condition else node.otherwise)
        return
    test = known = condition.expression
    if not frame.is_inlined:
        if reads_data(condition) and any(isinstance(part, Reduction) for part in walk(test)):
            test = builder.store(as_array(condition), "condition").at(())  # so that it is scheduled as any other
        builder.note_reads(test)
        known = builder.as_evaluated_now(test)
    guards = (known, apply("not", known))
    bodies: tuple[list[Statement], list[Statement]] = ([], [])
    scopes, lengths = [], set(builder.prover.lengths)
    for guard, source, body in zip(guards, (node.then, node.otherwise), bodies, strict=True):
        # In an inlined operator an assignment only rebinds a name, so each arm needs its own copy of all names.
        arm = replace(frame, names=ChainMap(dict(frame.names))) if frame.is_inlined else frame.nested()
        with builder.within(condition=guard), builder.setting(statements=body):
            statements.run_block(arm, source)
        scopes.append(arm.names.maps[0])
        if not frame.is_inlined:
            forget_defining_ops(frame, source)
    for name, first in scopes[0].items():
        if name not in scopes[1]:
            continue
        second = scopes[1][name]
        if reads_data(condition) and not frame.is_inlined and first != second:
            first, second = _as_variables(first, second)
        merged = _merged(frame, name, condition, first, second)
        if _sizes_in(merged) & builder.prover.lengths - lengths:
            continue  # a length from data ends with the arm that finds it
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
        builder.statements.append(Branch(test, *map(tuple, bodies)))


def _branch_condition(frame: CallFrame, node: nodes.Branch) -> bool | Weak:
    try:
        return condition_of(frame, node.condition)
    except CompileError as error:
        subscripts = [
            item for part in nodes.walk(node.condition) if isinstance(part, nodes.Subscript) for item in part.items
        ]
        (first, *_), fix = (
            error.diagnostics,
            "to choose for each element, guard the statement: `y[i] = x[i] if x[i] > 0`",
        )
        if any(first.cause == f"`{name}` is not defined" for name in nodes.names_in(*subscripts)):
            raise CompileError([replace(first, fix=first.fix or fix)]) from None
        raise


def _sizes_in(binding: Binding) -> set[Symbol]:
    if isinstance(binding, TensorVariable):
        return {symbol for size in binding.view.shape for symbol in size.symbols}
    return set(binding.expression.symbols) if isinstance(binding, Weak) else set()


def _as_variables(first: Binding, second: Binding) -> tuple[Binding, Binding]:
    """A number that data chooses must be stored, since the data may change. It takes the other arm's type."""
    values = [from_array(each.view) if isinstance(each, TensorVariable) else each for each in (first, second)]
    known = [value for value in values if is_number(value) or isinstance(value, Element)]
    if len(known) < 2:
        return first, second
    type = common_type(*known) if any(map(is_tensor, known)) else as_array(choose(True, *known)).type
    first, second = (
        TensorVariable(as_array(value if is_tensor(value) else Element(convert(value, type), type)), True)
        for value in known
    )
    return first, second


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
