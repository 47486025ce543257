"""The ranges of indices: explicit, or inferred from the dimensions where an index is bare (a whole subscript)."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from akg.dsl.elaborate.frame import CallFrame
from akg.dsl.elaborate.walker import expressions, subscripts
from akg.dsl.errors import CompileError
from akg.dsl.ir.expression import Axis, compare
from akg.dsl.ir.index import ZERO, Index, ceiling
from akg.dsl.sema.diagnostics import ArgumentMismatch, SourceError
from akg.dsl.sema.habits import INSTEAD_OF
from akg.dsl.sema.numbers import truth
from akg.dsl.sema.values import Shape, TensorVariable, as_constant, from_index, is_tensor, shape_of
from akg.dsl.sema.wrapping import safe_to_subtract
from akg.dsl.syntax import nodes


def explicit(frame: CallFrame, name: str, values: nodes.Node) -> tuple[Axis, Index, int]:
    """An axis from 0 in steps of 1 for `range(...)`, with the range's own start and step."""
    if not (isinstance(values, nodes.Call) and values.name == "range" and 1 <= len(values.arguments) <= 3):
        cause = "expected `range(stop)`, `range(start, stop)` or `range(start, stop, step)`"
        raise CompileError.at(
            values.span, cause, INSTEAD_OF.get(values.name, "") if isinstance(values, nodes.Call) else ""
        )
    bounds, steps = values.arguments[:2], values.arguments[2:]
    step = as_constant(expressions.evaluate(frame, steps[0]), "a range's step") if steps else 1
    if step == 0:
        raise SourceError("a step cannot be 0")
    start, stop = [ZERO, *(expressions.integer(frame, bound, "a range's bound") for bound in bounds)][-2:]
    low, high = safe_to_subtract(*((start, stop) if step > 0 else (stop, start)), frame.builder.domain.axes)
    return frame.builder.axis(name, ceiling(high - low, abs(step))), low if step > 0 else high, step


def bare_uses(frame: CallFrame, name: str, *roots: nodes.Node | None) -> Iterator[tuple[nodes.Subscript, Shape]]:
    """Each subscript in which an index (or `...`) stands bare, with the dimensions that it covers there."""
    stack = [root for root in reversed(roots) if root]
    while stack:
        node = stack.pop()
        if name not in nodes.mentions(node):
            continue
        if isinstance(node, nodes.Generator) and any(part.name == name for part in node.ranges):
            continue
        stack += reversed(_live_children(frame, node))
        if not isinstance(node, nodes.Subscript):
            continue
        items = [item for item in node.items if not subscripts.is_new_axis(item)]
        if not any(isinstance(item, nodes.Name | nodes.Dots) and item.name == name for item in items):
            continue
        if (shape := _shape(frame, node.value)) is None:
            continue
        covered, dimension = subscripts.dots_length(node, len(shape)), 0
        for item in items:
            width = covered if isinstance(item, nodes.Dots) else 1
            if isinstance(item, nodes.Name | nodes.Dots) and item.name == name:
                yield node, shape[dimension : dimension + width]
            dimension += width


def _live_children(frame: CallFrame, node: nodes.Node) -> list[nodes.Node]:
    """The node's children, without the arm of a conditional that compile-time values rule out."""
    if choice := nodes.choice_of(node):
        known = [frame.names.get(name, frame) for name in nodes.names_in(choice[0])]
        is_plain = not any(isinstance(part, nodes.Generator) for part in nodes.walk(choice[0]))
        if is_plain and all(isinstance(value, int | float | str | tuple | None) for value in known):
            decided = truth(expressions.evaluate(frame, choice[0]))
            return [choice[1 if decided else 2]] if isinstance(decided, bool) else list(choice)
    return list(nodes.children(node))


def _shape(frame: CallFrame, node: nodes.Node) -> Shape | None:
    if isinstance(node, nodes.Name) and isinstance(variable := frame.names.get(node.name), TensorVariable):
        return variable.view.shape
    value = expressions.operand(frame, node)
    if isinstance(value, tuple):
        return (ZERO + len(value),)
    return shape_of(value) if is_tensor(value) else None


def inferred(frame: CallFrame, name: str, target: nodes.Subscript | None, *reads: nodes.Node | None) -> Shape:
    """The range of an index (one size) or of `...` (any number)."""
    builder = frame.builder
    own, others = list(bare_uses(frame, name, target)), list(bare_uses(frame, name, *reads))
    in_target = [shape for node, shape in own if node is target]
    if name == "...":
        shapes = in_target + [shape for _, shape in own + others]
        common = builder.broadcast(*shapes)
        if in_target and (
            len(common) > len(in_target[0])
            or any(a.known == 1 != b.known for a, b in zip(in_target[0], common, strict=True))
        ):
            raise ArgumentMismatch(
                "the target's `...` is smaller than that of the right side", "reduce it: `sum(... for ...)`"
            )
        return in_target[0] if in_target else common
    if in_target:
        return in_target[0]
    if not (uses := own + others):
        raise SourceError(
            f"the index `{name}` has no range",
            f"use it bare in a read, declare the target's shape, or in a reduction write `{name} in range(...)`",
        )
    (first, (size,)), *rest = uses
    for node, (other,) in rest:
        message = f"`{name}` runs over {size} in {nodes.text_of(first)}, but over {other} in {nodes.text_of(node)}"
        builder.require(compare("eq", size, other), message)
    return (size,)


def bind(frame: CallFrame, name: str, shape: Shape, beside: Sequence[Axis] = ()) -> tuple[CallFrame, tuple[Axis, ...]]:
    """Binds an index or `...`, in a frame that is the statement's own."""
    if name == "...":
        with frame.builder.within(beside):
            axes = frame.builder.axes(shape, "d")
        return replace(frame, dots=tuple(axis.index for axis in axes)), axes
    axis = frame.builder.axis(name, shape[0], beside)
    frame.names[name] = from_index(axis.index)
    return frame, (axis,)
