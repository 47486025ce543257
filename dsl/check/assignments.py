"""Element statements and whole-tensor statements."""

from __future__ import annotations

from dataclasses import replace

from akg.dsl.check import builtins, calls, expressions, ranges, statements, subscripts
from akg.dsl.check.coverage import distinctness
from akg.dsl.check.faults import Fault
from akg.dsl.check.frame import Frame
from akg.dsl.check.numbers import SIGNS, as_array, convert, operate, stored
from akg.dsl.check.proofs import is_affine
from akg.dsl.check.values import (
    Array,
    Element,
    Value,
    Variable,
    element_of,
    held,
    is_tensor,
    settled,
    shape_of,
    type_of,
    view_of,
)
from akg.dsl.ir.expression import Axis, Expression, Load, apply
from akg.dsl.syntax import nodes


def assign(frame: Frame, node: nodes.Assignment) -> None:
    operation, target = node.sign and SIGNS[node.sign], node.targets[0] if len(node.targets) == 1 else None
    if isinstance(target, nodes.Subscript) and (free := _free_indices(frame, target, node.value)):
        return _assign_elements(frame, target, free, operation, node.value)
    if isinstance(node.value, nodes.Call) and node.value.name != "where":
        value = expressions.located(node.value, calls.call, frame, node.value, True)
    else:
        value = expressions.evaluate(frame, node.value)
    if target:
        return assign_whole(frame, target, operation, value)
    if operation or not isinstance(value, tuple) or len(value) != len(node.targets):
        raise Fault(f"{len(node.targets)} targets need `=` and as many values")
    if isinstance(node.value, nodes.Sequence) and not frame.is_inlined:
        value = tuple(settled(frame.builder.store(as_array(item))) if is_tensor(item) else item for item in value)
    for target, item in zip(node.targets, value, strict=True):
        assign_whole(frame, target, None, item)
    return None


def _free_indices(frame: Frame, target: nodes.Subscript, value: nodes.Node) -> list[str]:
    """The target's free indices. A lone `...` is one too, unless the right side is a whole tensor."""
    parts = list(nodes.walk(*target.items))
    reduced = {part.name for part in parts if isinstance(part, nodes.Range)}
    free = [name for name in nodes.names_in(*target.items) if name not in frame.names and name not in reduced]
    if not any(isinstance(item, nodes.Dots) for item in target.items):
        return free
    if not free:
        right = list(nodes.walk(value))
        if any(isinstance(part, nodes.Slice) or subscripts.is_new_axis(part) for part in parts + right):
            return []
        if isinstance(target.value, nodes.Name) and target.value.name in frame.names:
            return []
        if not any(isinstance(part, nodes.Generator) for part in right):
            return []
    return ["...", *free]


def rebind(frame: Frame, name: str, view: Array) -> None:
    scope = next((scope for scope in frame.names.maps if name in scope), frame.names)
    scope[name] = Variable(view, True)


def assign_whole(frame: Frame, target: nodes.Node, operation: str | None, value: Value) -> None:
    builder, base = frame.builder, target.value if isinstance(target, nodes.Subscript) else target
    is_whole = not isinstance(target, nodes.Subscript) or [type(item) for item in target.items] == [nodes.Dots]
    if isinstance(base, nodes.Name) and base.name not in frame.names and is_whole and not operation:
        if is_tensor(value) or base.name in frame.outputs or base is not target:
            array = as_array(value)
            view = array if frame.is_inlined else builder.store(array, base.name)
            value = Variable(replace(view, recipe=getattr(value, "recipe", None)), True)
        frame.names[base.name] = value
        return
    view = statements.writable(frame, base).view
    if isinstance(target, nodes.Subscript):
        view = subscripts.view(frame, view, target, "writes")
    if operation == "matmul":
        operation, value = None, calls.sign(frame, "matmul", settled(view), value)
    shape = shape_of(value)
    while len(shape) > len(view.shape) and shape[0].known == 1 and not is_whole:
        shape = shape[1:]
    builtins.require_fit(builder, shape, view.shape)
    axes = builder.axes(view.shape)
    at = tuple(axis.index for axis in axes)
    _store(
        frame,
        base,
        axes,
        view if frame.is_inlined else replace(view, shape=(), at=lambda _: view.at(at)),
        operation,
        element_of(value, (*shape_of(value), *at)),
    )
    if (
        isinstance(base, nodes.Name)
        and is_whole
        and not operation
        and is_tensor(value)
        and value.recipe
        and not frame.is_inlined
        and (value.type, shape) == (view.type, view.shape)
        and value.recipe.epoch == builder.epoch
    ):
        rebind(frame, base.name, replace(view, recipe=value.recipe))


def _assign_elements(
    frame: Frame, target: nodes.Subscript, free: list[str], operation: str | None, right: nodes.Node
) -> None:
    builder, base, inner = frame.builder, target.value, replace(frame.nested(), is_elementwise=True)
    is_new = isinstance(base, nodes.Name) and base.name not in frame.names
    if is_new:
        bare = [item.name for item in target.items if isinstance(item, nodes.Name | nodes.Dots)]
        if operation or sorted(bare) != sorted(free) or len(bare) < len(target.items):
            raise Fault(
                f"`{nodes.text_of(base)}` is not declared, so it must be assigned with `=` at distinct free indices",
                f"declare it first: `{nodes.text_of(base)}: T[...] = 0`",
            )
    else:
        view = statements.writable(frame, base).view
    order = [part.name for part in nodes.walk(*target.items) if isinstance(part, nodes.Name | nodes.Dots)]
    shapes = {
        name: ranges.inferred(inner, name, None if is_new else target, right) for name in sorted(free, key=order.index)
    }
    axes: tuple[Axis, ...] = ()
    for name, shape in shapes.items():
        inner, new = ranges.bind(inner, name, shape, axes)
        axes += new
    if frame.is_inlined and axes:
        raise Fault("this statement has an index, so its operator cannot be applied to single elements")
    with builder.within(axes):
        value = expressions.evaluate(inner, right)
        if not is_new:
            view = subscripts.view(inner, view, target, "writes")
            if view.shape:
                raise Fault("a target cannot have both free indices and slices", "use an index for each dimension")
            if (
                axes
                and not operation
                and isinstance(load := view.at(()), Load)
                and not all(axis.index in load.subscripts for axis in axes)
                and is_affine(*load.subscripts)
            ):
                builder.claims.append(
                    distinctness(nodes.text_of(base), load.subscripts, axes, builder.place, target.span)
                )
    if not is_new:
        return _store(frame, base, axes, view, operation, value)
    name, array = nodes.text_of(base), as_array(value)
    if not frame.is_inlined:
        shape = tuple(axis.extent for axis in axes)
        element, array = array.at(()), view_of(builder.tensor(name, held(array.type), shape), array.type, shape)
        builder.emit(axes, array.at(tuple(axis.index for axis in axes)), element)
    frame.names[name] = Variable(array, True)
    return None


def _store(
    frame: Frame, base: nodes.Node, axes: tuple[Axis, ...], place: Array, operation: str | None, value: Value
) -> None:
    """Stores into a rank-0 view, at every point of the axes."""
    builder, type = frame.builder, place.type
    combined = operate(operation, settled(place), value) if operation else value
    result = stored(combined, type)
    if frame.is_inlined:
        return rebind(frame, nodes.text_of(base), Array(type, (), lambda _: result))
    target = place.at(())
    assert isinstance(target, Load)
    record = builder.unwritten.get(target.tensor)
    builder.epoch += record is None or bool(record.accesses)
    if not operation:
        return builder.emit(axes, target, result)
    hits_once = all(axis.index in target.subscripts for axis in axes)
    wraps_alike = type.is_integer and operation in ("add", "sub", "mul", "and", "or", "xor")
    if held(type_of(combined)) is not held(type) and hits_once and not wraps_alike:
        return builder.emit(axes, target, result)
    operand: Expression = convert(Element(convert(value, type_of(combined)), type_of(combined)), type)
    if operation == "sub":
        return builder.emit(axes, target, apply("neg", operand), "add")
    return builder.emit(axes, target, operand, operation)
