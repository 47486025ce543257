"""Element statements and whole-tensor statements."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from akg.dsl.check import builtins, calls, expressions, ranges, rewrites, statements, subscripts
from akg.dsl.check.coverage import distinctness, hits_once
from akg.dsl.check.faults import Fault, Misfit, listed
from akg.dsl.check.frame import Frame
from akg.dsl.check.numbers import SIGNS, as_array, convert, operand_of, operate, stored
from akg.dsl.check.operator import is_attribute
from akg.dsl.check.proofs import is_affine
from akg.dsl.check.values import (
    Array,
    Element,
    Value,
    Variable,
    element_of,
    held,
    is_tensor,
    reads_data,
    settled,
    shape_of,
    tensors_in,
    type_of,
    view_of,
    weak,
)
from akg.dsl.ir.expression import Axis, Load, apply, cast, compare
from akg.dsl.ir.index import ONE
from akg.dsl.ir.types import Type
from akg.dsl.syntax import nodes


def assign(frame: Frame, node: nodes.Assignment) -> None:
    operation, targets = node.sign and SIGNS[node.sign], node.targets
    if len(targets) > 1 and operation:
        raise Fault(f"`{node.sign}=` takes one target")
    if any(isinstance(target, nodes.Subscript) and _free_indices(frame, target, node.value) for target in targets):
        _assign_each(frame, node, operation)
        return
    if isinstance(node.value, nodes.Call) and not nodes.choice_of(node.value):
        value = expressions.located(node.value, calls.call, frame, node.value, True)
    else:
        value = expressions.evaluate(frame, node.value)
        value = _kept(frame, value) if isinstance(value, tuple) else value
    for position, target in enumerate(targets):
        assign_whole(frame, target, operation, _share(value, position, len(targets)))


def _share(value: Value, position: int, count: int) -> Value:
    """What one of `count` targets gets."""
    if count > 1 and not (isinstance(value, tuple) and len(value) == count):
        raise Misfit(f"{count} targets need as many values, not {len(value) if isinstance(value, tuple) else 1}")
    return value[position] if count > 1 else value


def _kept(frame: Frame, value: Value) -> Value:
    """A copy that later writes do not change."""
    if isinstance(value, tuple):
        return tuple(_kept(frame, item) for item in value)
    return settled(frame.builder.store(as_array(value))) if reads_data(value) and not frame.is_inlined else value


def _free_indices(frame: Frame, target: nodes.Subscript, value: nodes.Node) -> list[str]:
    """The target's free indices, in order. A lone `...` is one only if every operand is a single element."""
    parts = list(nodes.walk(*target.items))
    reduced = {part.name for part in parts if isinstance(part, nodes.Range)}
    named = [part.name for part in parts if isinstance(part, nodes.Name | nodes.Dots) and part.name not in reduced]
    free = list(dict.fromkeys(name for name in named if name == "..." or name not in frame.names))
    return [] if free == ["..."] and _has_whole_operand(frame, *target.items, value) else free


def _has_whole_operand(frame: Frame, *parts: nodes.Node) -> bool:
    for part in parts:
        inside = list(nodes.children(part))
        match part:
            case nodes.Slice() | nodes.Literal(value=None):
                return True
            case nodes.Name(name=name) if isinstance(variable := frame.names.get(name), Variable):
                if variable.view.shape:
                    return True
            case nodes.Call(name=name) if name in builtins.WHOLE or not _keeps_elements(frame, name):
                return True
            case nodes.Operation(sign="@"):
                return True
            case nodes.Subscript(value=nodes.Name(), items=items):
                inside = list(items)
            case nodes.Generator():
                continue
            case nodes.Call(name=name) if name in builtins.MEASURES:
                continue
        if _has_whole_operand(frame, *inside):
            return True
    return False


def _keeps_elements(frame: Frame, name: str) -> bool:
    """Whether what a name calls could take single elements and give single elements."""
    if (
        isinstance(frame.names.get(name), Type)
        or name in calls.builtin_names()
        or not (callee := frame.unit.find(name))
    ):
        return True
    tensors = [p for p in callee.syntax.parameters + callee.syntax.outputs if not is_attribute(p)]
    plain = all(isinstance(d, nodes.Dots) for p in tensors if p.annotation for d in p.annotation.shape or ())
    return plain and not any(
        isinstance(part, nodes.Call) and part.name in builtins.WHOLE for part in nodes.walk(callee.syntax)
    )


def assign_whole(frame: Frame, target: nodes.Node, operation: str | None, value: Value) -> None:
    builder, base = frame.builder, target.value if isinstance(target, nodes.Subscript) else target
    is_whole = not isinstance(target, nodes.Subscript) or [type(item) for item in target.items] == [nodes.Dots]
    recipe = rewrites.recipe_of(builder, value) if is_whole and not operation else None
    if isinstance(base, nodes.Name) and base.name not in frame.names and not operation:
        if not is_whole:
            raise _undeclared(base.name)
        _define(frame, base.name, value, is_variable=base is not target)
    else:
        variable = statements.writable(frame, base)
        view = (
            subscripts.view(frame, variable.view, target, "writes")
            if isinstance(target, nodes.Subscript)
            else variable.view
        )
        if operation == "matmul":
            operation, value = None, calls.sign(frame, "matmul", settled(view), value)
        shape = shape_of(value)
        if variable.is_inferred and base is target and not operation and is_tensor(value):
            _check_same(frame, nodes.text_of(base), as_array(value), view)
        while len(shape) > len(view.shape) and shape[0] is ONE and base is not target:
            shape = shape[1:]
        builtins.require_fit(builder, shape, view.shape)
        axes = builder.axes(view.shape)
        at = tuple(axis.index for axis in axes)
        _store(frame, base, axes, Array(view.type, (), lambda _: view.at(at)), operation, element_of(value, at))
    if isinstance(base, nodes.Name) and isinstance(variable := frame.names[base.name], Variable) and frame.rules:
        is_same = recipe and (value.type, shape_of(value)) == (variable.view.type, variable.view.shape)
        is_intact = recipe and is_same and not set(tensors_in(variable.view)) & set(tensors_in(recipe.operands))
        recipe = replace(recipe, time=builder.step()) if recipe and is_intact else None
        frame.rebind(base.name, replace(variable, view=replace(variable.view, recipe=recipe)))


def _undeclared(name: str) -> Fault:
    cause = (
        f"`{name}` is not declared, so its first assignment must be `=` with a distinct free index for each dimension"
    )
    return Fault(cause, f"declare it first: `{name}: f32[N] = 0`")


def _define(frame: Frame, name: str, value: Value, is_variable: bool) -> None:
    """A first assignment. A value that reads no data stands for its expression."""
    if value == () and name in frame.outputs:
        raise Fault("this gives no value")
    is_variable |= name in frame.outputs or (isinstance(value, Element) and name in frame.stack[-1].reassigned)
    if is_variable or (reads_data(value) and not isinstance(value, tuple)):
        array = as_array(value)
        value = Variable(array if frame.is_inlined else frame.builder.store(array, name), True, True)
    frame.names[name] = value


def _check_same(frame: Frame, name: str, new: Array, old: Array) -> None:
    message = f"`{name}` is {old.type}{listed(old.shape)}, so it cannot become {new.type}{listed(new.shape)}"
    if held(new.type) is not held(old.type) or (new.shape and len(new.shape) != len(old.shape)):
        raise Fault(message, "use another name")
    for size, other in zip(new.shape, old.shape, strict=False):
        frame.builder.require(compare("eq", size, other), message)


def _assign_each(frame: Frame, node: nodes.Assignment, operation: str | None) -> None:
    """An element statement. With several targets it is one for each, so none may read what another writes."""
    if len(node.targets) > 1 and set(nodes.assigned_in(node)) & set(nodes.names_in(node.value)):
        raise Fault("an element statement with several targets cannot read them", "split it, and use a local")
    for position, target in enumerate(node.targets):
        if not isinstance(target, nodes.Subscript):
            raise Fault("either all targets have free indices, or none has")
        _assign_elements(
            frame, target, operation, node.value, partial(_share, position=position, count=len(node.targets))
        )


def _assign_elements(
    frame: Frame, target: nodes.Subscript, operation: str | None, right: nodes.Node, share: Callable[[Value], Value]
) -> None:
    builder, base, inner = frame.builder, target.value, replace(frame.nested(), is_elementwise=True)
    free, name = _free_indices(frame, target, right), nodes.text_of(base)
    is_new = isinstance(base, nodes.Name) and name not in frame.names
    if is_new and (operation or [getattr(item, "name", None) for item in target.items] != free):
        raise _undeclared(name)
    variable = None if is_new else statements.writable(frame, base)
    # Every range is found before any index is bound, since an index may hide no name.
    shapes = [ranges.inferred(inner, index, None if is_new else target, right) for index in free]
    axes: tuple[Axis, ...] = ()
    for index, shape in zip(free, shapes, strict=True):
        inner, new = ranges.bind(inner, index, shape, axes)
        axes += new
    if frame.is_inlined and axes:
        raise Misfit("this statement has an index, so its operator cannot be applied to single elements")
    with builder.within(axes):
        value = share(expressions.evaluate(inner, right))
        place = variable and _element_target(inner, variable.view, target, axes if not operation else ())
    if place:
        _store(frame, base, axes, place, operation, value)
    elif not axes:
        _define(frame, name, value, is_variable=True)
    else:
        single, shape = as_array(value), tuple(axis.extent for axis in axes)
        view = view_of(builder.tensor(name, held(single.type), shape), single.type, shape)
        builder.emit(axes, view.at(tuple(axis.index for axis in axes)), single.at(()))
        frame.names[name] = Variable(view, True, True)


def _element_target(frame: Frame, whole: Array, target: nodes.Subscript, distinct: tuple[Axis, ...]) -> Array:
    """The element that is written. If its subscripts are affine, no two points of `distinct` may share it."""
    view = subscripts.view(frame, whole, target, "writes")
    if view.shape:
        raise Fault("a target cannot have both free indices and slices", "use an index for each dimension")
    if distinct and isinstance(load := view.at(()), Load):
        at, builder = load.subscripts, frame.builder
        if not hits_once(distinct, at) and is_affine(*at):
            builder.claims.append(distinctness(nodes.text_of(target.value), at, distinct, builder.place, target.span))
    return view


def _store(
    frame: Frame, base: nodes.Node, axes: tuple[Axis, ...], place: Array, operation: str | None, value: Value
) -> None:
    """Stores into a rank-0 view, at every point of the axes."""
    type = place.type
    if operation == "matmul":
        raise Fault("`@=` takes whole tensors")
    combined = operate(operation, settled(place), value) if operation else value
    result = stored(combined, type)
    if frame.is_inlined:
        frame.rebind(nodes.text_of(base), Variable(Array(type, (), lambda _: result), True))
        return
    target = place.at(())
    assert isinstance(target, Load)
    wide = type_of(combined)
    wraps_alike = type.is_integer and operation in ("add", "sub", "mul", "and", "or", "xor")
    if not operation or (held(wide) is not held(type) and not wraps_alike and hits_once(axes, target.subscripts)):
        frame.builder.emit(axes, target, result)
        return
    operand = operand_of(operation, value, wide)
    if type.is_integer and wide is not type and not wraps_alike:
        operand = convert(weak(cast(operand, Type.I64)), type)  # each point in turn is combined in the target's type
    operand = cast(operand, held(type))
    frame.builder.emit(axes, target, *((apply("neg", operand), "add") if operation == "sub" else (operand, operation)))
