"""Element statements and whole-tensor statements."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from akg.dsl.elaborate import builtins
from akg.dsl.elaborate.frame import CallFrame
from akg.dsl.elaborate.walker import calls, control, expressions, ranges, rewrites, statements, subscripts
from akg.dsl.ir.expression import FALSE, TRUE, Axis, Expression, Load, apply, cast, compare, select
from akg.dsl.ir.index import ONE
from akg.dsl.ir.types import Type
from akg.dsl.prove.coverage import distinctness, hits_once
from akg.dsl.prove.prover import is_affine
from akg.dsl.sema.builtin_names import BUILTIN_NAMES
from akg.dsl.sema.diagnostics import ArgumentMismatch, SourceError, listed
from akg.dsl.sema.numbers import INFIX_OPERATORS, as_array, convert, operand_of, operate, stored, truth
from akg.dsl.sema.parameters import is_attribute
from akg.dsl.sema.values import (
    Array,
    DefiningOp,
    Element,
    SourceValue,
    TensorVariable,
    compute_type,
    element_of,
    expression_of,
    from_array,
    is_tensor,
    reads_data,
    shape_of,
    tensors_in,
    type_of,
    view_of,
    weak,
)
from akg.dsl.syntax import nodes


def assign(frame: CallFrame, node: nodes.Assignment) -> None:
    operation, targets = node.operator and INFIX_OPERATORS[node.operator], node.targets
    if len(targets) > 1 and operation:
        raise SourceError(f"`{node.operator}=` takes one target")
    if any(isinstance(target, nodes.Subscript) and _free_indices(frame, target, node) for target in targets):
        _assign_each(frame, node, operation)
        return
    if node.guard:
        _assign_where(frame, node, operation, expressions.evaluate(frame, node.guard))
        return
    if isinstance(node.value, nodes.Call) and not nodes.choice_of(node.value):
        value = expressions.evaluated_by(partial(calls.call, stands_alone=True), frame, node.value)
        if isinstance(value, tuple) and len(targets) == 1 and nodes.text_of(nodes.base_of(targets[0])) in frame.names:
            _check_one_output(frame, node.value.name)
    else:
        value = expressions.evaluate(frame, node.value)
        value = _snapshot(frame, value) if isinstance(value, tuple) else value
    for position, target in enumerate(targets):
        assign_whole(frame, target, operation, _value_for_target(value, position, len(targets)))


def _check_one_output(frame: CallFrame, name: str) -> None:
    if (callee := frame.unit.find(name)) and len(outputs := [each.name for each in callee.syntax.outputs]) > 1:
        fix = f"write `{', '.join(outputs)} = {name}(...)`, with `_` before a name that you do not need"
        raise SourceError(f"`{name}` has {len(outputs)} outputs, but there is one target", fix)


def _assign_where(frame: CallFrame, node: nodes.Assignment, operation: str | None, guard: SourceValue) -> None:
    """A guarded statement without free indices."""
    for target in node.targets:
        statements.writable(frame, nodes.base_of(target))
    if not isinstance(guard, Array):
        plain = nodes.Assignment(node.span, node.targets, node.operator, node.value)
        control.branch(frame, nodes.Branch(node.span, node, (plain,), ()), truth(guard))
        return
    if len(node.targets) > 1 or operation == "matmul":
        raise SourceError("a guard that is a whole tensor needs one target, and an elementwise update")
    with frame.builder.setting(is_lazy=True):
        value = expressions.evaluate(frame, node.value)
    assign_whole(frame, node.targets[0], operation, value, guard)


def _value_for_target(value: SourceValue, position: int, count: int) -> SourceValue:
    """The part of `value` that goes to one of `count` targets."""
    if count == 1:
        return value
    if not (isinstance(value, tuple) and len(value) == count):
        raise ArgumentMismatch(
            f"{count} targets need as many values, not {len(value) if isinstance(value, tuple) else 1}"
        )
    return value[position]


def _snapshot(frame: CallFrame, value: SourceValue) -> SourceValue:
    """A copy that later writes do not change."""
    if isinstance(value, tuple):
        return tuple(_snapshot(frame, item) for item in value)
    return from_array(frame.builder.store(as_array(value))) if reads_data(value) and not frame.is_inlined else value


def _free_indices(frame: CallFrame, target: nodes.Subscript, node: nodes.Assignment) -> list[str]:
    """The target's free indices, in order. A lone `...` counts only if every operand is a single element."""
    parts = list(nodes.walk(*target.items))
    reduced = {part.name for part in parts if isinstance(part, nodes.Range)}
    named = [part.name for part in parts if isinstance(part, nodes.Name | nodes.Dots) and part.name not in reduced]
    free = list(dict.fromkeys(name for name in named if name == "..." or name not in frame.names))
    return (
        []
        if free == ["..."] and _has_whole_operand(frame, *target.items, node.value, *filter(None, [node.guard]))
        else free
    )


def _has_whole_operand(frame: CallFrame, *parts: nodes.Node) -> bool:
    for part in parts:
        inside = list(nodes.children(part))
        match part:
            case nodes.Slice() | nodes.Literal(value=None):
                return True
            case nodes.Name(name=name) if isinstance(variable := frame.names.get(name), TensorVariable):
                if variable.view.shape:
                    return True
            case nodes.Call(name=name) if name in builtins.WHOLE or not _keeps_elements(frame, name):
                return True
            case nodes.Operation(operator="@"):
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


def _keeps_elements(frame: CallFrame, name: str) -> bool:
    """Whether the callee of this name can map single elements to single elements."""
    if isinstance(frame.names.get(name), Type) or name in BUILTIN_NAMES or not (callee := frame.unit.find(name)):
        return True
    tensors = [p for p in callee.syntax.parameters + callee.syntax.outputs if not is_attribute(p)]
    plain = all(isinstance(d, nodes.Dots) for p in tensors if p.annotation for d in p.annotation.shape or ())
    return plain and not any(
        isinstance(part, nodes.Call) and part.name in builtins.WHOLE for part in nodes.walk(callee.syntax)
    )


def assign_whole(
    frame: CallFrame, target: nodes.Node, operation: str | None, value: SourceValue, guard: SourceValue = True
) -> None:
    builder, base = frame.builder, target.value if isinstance(target, nodes.Subscript) else target
    is_whole = not isinstance(target, nodes.Subscript) or [type(item) for item in target.items] == [nodes.Dots]
    defining_op = rewrites.defining_op_of(builder, value) if is_whole and not operation and guard is True else None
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
            operation, value = None, calls.apply_operator(frame, "matmul", from_array(view), value)
        shape = shape_of(value)
        if variable.is_inferred and base is target and not operation and is_tensor(value):
            _check_same(frame, nodes.text_of(base), as_array(value), view)
        while len(shape) > len(view.shape) and shape[0] is ONE and base is not target:
            shape = shape[1:]
        builtins.require_fit(builder, shape, view.shape)
        builtins.require_fit(builder, shape_of(guard), view.shape)
        axes = builder.axes(view.shape)
        at = tuple(axis.index for axis in axes)
        element, holds = Array(view.type, (), lambda _: view.at(at)), expression_of(truth(element_of(guard, at)))
        _store(frame, base, axes, element, operation, element_of(value, at), holds)
    if isinstance(base, nodes.Name) and frame.rules:
        _record_defining_op(frame, base.name, value, defining_op)


def _record_defining_op(frame: CallFrame, name: str, value: SourceValue, defining_op: DefiningOp | None) -> None:
    """Lets rewrites match through a variable that now holds exactly `value`, unless it overwrote an operand."""
    if not isinstance(variable := frame.names[name], TensorVariable):
        return
    view = variable.view
    is_same = is_tensor(value) and (value.type, shape_of(value)) == (view.type, view.shape)
    if defining_op and is_same and set(tensors_in(view)).isdisjoint(tensors_in(defining_op.operands)):
        defining_op = replace(defining_op, time=frame.builder.step())
    else:
        defining_op = None
    frame.rebind(name, replace(variable, view=replace(view, defining_op=defining_op)))


def _undeclared(name: str) -> SourceError:
    cause = (
        f"`{name}` is not declared, so its first assignment must be `=` with a distinct free index for each dimension"
    )
    return SourceError(cause, f"declare it first: `{name}: f32[N] = 0`")


def _define(frame: CallFrame, name: str, value: SourceValue, is_variable: bool) -> None:
    """A first assignment. A value that reads no data gets no storage: the name is bound to its expression."""
    if value == () and name in frame.outputs:
        raise SourceError("this gives no value")
    is_variable |= name in frame.outputs or (isinstance(value, Element) and name in frame.stack[-1].reassigned)
    if is_variable or (reads_data(value) and not isinstance(value, tuple)):
        array = as_array(value)
        frame.names[name] = TensorVariable(array if frame.is_inlined else frame.builder.store(array, name), True, True)
    else:
        frame.names[name] = value


def _check_same(frame: CallFrame, name: str, new: Array, old: Array) -> None:
    message = f"`{name}` is {old.type}{listed(old.shape)}, so it cannot become {new.type}{listed(new.shape)}"
    if compute_type(new.type) is not compute_type(old.type) or (new.shape and len(new.shape) != len(old.shape)):
        raise SourceError(message, "use another name")
    for size, other in zip(new.shape, old.shape, strict=False):
        frame.builder.require(compare("eq", size, other), message)


def _assign_each(frame: CallFrame, node: nodes.Assignment, operation: str | None) -> None:
    """An element statement. Each target gets a statement of its own, so the right side may not read any of them."""
    if len(node.targets) > 1 and set(nodes.assigned_in(node)) & set(nodes.names_in(node.value, node.guard)):
        raise SourceError("an element statement with several targets cannot read them", "split it, and use a local")
    for position, target in enumerate(node.targets):
        if not isinstance(target, nodes.Subscript):
            raise SourceError("either all targets have free indices, or none has")
        _assign_elements(
            frame, target, operation, node, partial(_value_for_target, position=position, count=len(node.targets))
        )


def _assign_elements(
    frame: CallFrame,
    target: nodes.Subscript,
    operation: str | None,
    node: nodes.Assignment,
    share: Callable[[SourceValue], SourceValue],
) -> None:
    builder, base, inner = frame.builder, target.value, frame.for_elements()
    free, name = _free_indices(frame, target, node), nodes.text_of(base)
    is_new = isinstance(base, nodes.Name) and name not in frame.names
    if is_new and (operation or node.guard or [getattr(item, "name", None) for item in target.items] != free):
        raise _undeclared(name)
    variable = None if is_new else statements.writable(frame, base)
    # Infer every range before binding any index, so that one index cannot shadow a name in another's range.
    shapes = [ranges.inferred(inner, index, None if is_new else target, node.value, node.guard) for index in free]
    axes: tuple[Axis, ...] = ()
    for index, shape in zip(free, shapes, strict=True):
        inner, new = ranges.bind(inner, index, shape, axes)
        axes += new
    if frame.is_inlined and axes:
        raise ArgumentMismatch("this statement has an index, so its operator cannot be applied to single elements")
    with builder.within(axes):
        guard = expression_of(truth(expressions.evaluate(inner, node.guard))) if node.guard else TRUE
        if guard is FALSE:
            return
        distinct = axes if not operation and is_affine(guard) else ()
        with builder.within(condition=guard):
            value = share(expressions.evaluate(inner, node.value))
            destination = variable and _element_target(inner, variable.view, target, distinct)
    if destination:
        _store(frame, base, axes, destination, operation, value, guard)
    elif not axes:
        _define(frame, name, value, is_variable=True)
    else:
        single, shape = as_array(value), tuple(axis.extent for axis in axes)
        view = view_of(builder.tensor(name, compute_type(single.type), shape), single.type, shape)
        builder.emit(axes, view.at(tuple(axis.index for axis in axes)), single.at(()))
        frame.names[name] = TensorVariable(view, True, True)


def _element_target(frame: CallFrame, whole: Array, target: nodes.Subscript, distinct: tuple[Axis, ...]) -> Array:
    """The element that is written. If its subscripts are affine, no two points of `distinct` may share it."""
    view = subscripts.view(frame, whole, target, "writes")
    if view.shape:
        raise SourceError("a target cannot have both free indices and slices", "use an index for each dimension")
    if distinct and isinstance(load := view.at(()), Load):
        at, builder = load.subscripts, frame.builder
        if not hits_once(distinct, at) and is_affine(*at):
            builder.claims.append(distinctness(nodes.text_of(target.value), at, distinct, builder.domain, target.span))
    return view


def _store(
    frame: CallFrame,
    base: nodes.Node,
    axes: tuple[Axis, ...],
    destination: Array,
    operation: str | None,
    value: SourceValue,
    guard: Expression,
) -> None:
    """Stores into a rank-0 view, at every point of the axes where the guard holds."""
    type = destination.type
    if operation == "matmul":
        raise SourceError("`@=` takes whole tensors")
    combined = operate(operation, from_array(destination), value) if operation else value
    result = stored(combined, type)
    if frame.is_inlined:
        result = result if guard is TRUE else select(guard, result, destination.at(()))
        frame.rebind(nodes.text_of(base), TensorVariable(Array(type, (), lambda _: result), True))
        return
    target = destination.at(())
    assert isinstance(target, Load)
    wide = type_of(combined)
    wraps_alike = type.is_integer and operation in ("add", "sub", "mul", "and", "or", "xor")
    if not operation or (
        compute_type(wide) is not compute_type(type) and not wraps_alike and hits_once(axes, target.subscripts)
    ):
        frame.builder.emit(axes, target, result, guard=guard)
        return
    operand = operand_of(operation, value, wide)
    if type.is_integer and wide is not type and not wraps_alike:
        operand = convert(weak(cast(operand, Type.I64)), type)  # each point in turn is combined in the target's type
    operand = cast(operand, compute_type(type))
    if operation == "sub":
        operand, operation = apply("neg", operand), "add"
    frame.builder.emit(axes, target, operand, operation, guard)
