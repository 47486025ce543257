"""Matches arguments to the parameters of an operator or a rewrite, which binds its type variables and sizes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TypeGuard

from akg.dsl.elaborate.frame import CallFrame
from akg.dsl.elaborate.walker import expressions
from akg.dsl.errors import CompileError, suggestion
from akg.dsl.ir.expression import compare
from akg.dsl.ir.index import ONE, ZERO, Index, Symbol, index
from akg.dsl.ir.traversal import substitute
from akg.dsl.ir.types import Type
from akg.dsl.sema.diagnostics import ArgumentMismatch, SourceError, listed
from akg.dsl.sema.numbers import MAX_LIST, as_array, convert, quotient, stored
from akg.dsl.sema.parameters import CLASSES, default_type, is_attribute
from akg.dsl.sema.values import (
    Array,
    Shape,
    SourceValue,
    TensorValue,
    TensorVariable,
    as_size,
    describe,
    element_of,
    from_index,
    is_number,
    is_tensor,
    shape_of,
    type_of,
)
from akg.dsl.syntax import nodes

Signature = nodes.Operator | nodes.Rewrite
_Pending = list[tuple[nodes.Parameter, nodes.Node, Index]]


def fit(frame: CallFrame, signature: Signature, arguments: Mapping[str, SourceValue], inferring: bool = False) -> None:
    """Binds every parameter in the frame. With `inferring`, tensors that are left out stay unbound."""
    tensors = [parameter for parameter in signature.parameters if not is_attribute(parameter)]
    attributes = [parameter for parameter in signature.parameters if is_attribute(parameter)]
    given = [parameter for parameter in tensors if arguments.get(parameter.name) is not None]
    for parameter in signature.parameters:
        is_absent = (
            parameter not in given and not inferring if parameter in tensors else parameter.name not in arguments
        )
        if is_absent and not parameter.default:
            raise ArgumentMismatch(f"the argument `{nodes.text_of(parameter)}` is missing")
    _bind_types(frame, signature, given, arguments)
    pending: _Pending = []
    leading: dict[str, Shape] = {}
    # A number that is given for an optional tensor fills it, as its default would.
    shaped = [parameter for parameter in given if is_tensor(arguments[parameter.name]) or not parameter.default]
    for parameter in shaped:
        frame.names[parameter.name] = TensorVariable(
            _tensor(frame, parameter, arguments[parameter.name]), parameter.inout
        )
    late = [
        p
        for p in attributes
        if set(nodes.names_in(p)) - {"pi"} and (p.name not in arguments or nodes.names_in(p.annotation))
    ]
    for parameter in attributes:
        if parameter not in late:
            bind_attribute(frame, parameter, arguments)
    for parameter in shaped:
        _bind_shape(frame, parameter, shape_of(arguments[parameter.name]), pending, leading)
    names = " and ".join(f"`{name}`" for name in leading)
    common = frame.builder.broadcast(*leading.values(), what=f"the leading dimensions of {names}")
    frame.names["..."] = tuple(map(from_index, common))
    _solve(frame, pending, {parameter.name for parameter in late})
    for parameter in late:
        bind_attribute(frame, parameter, arguments)
    _solve(frame, pending, set())
    if pending:
        unknown = " and ".join(f"`{name}`" for name in nodes.names_in(pending[0][1]) if name not in frame.names)
        raise CompileError.at(pending[0][1].span, f"nothing determines {unknown}", "use it bare in a parameter's shape")
    for parameter in tensors:
        if parameter.inout and parameter in shaped:
            _check_updated(frame, parameter, shape_of(arguments[parameter.name]))
        elif parameter.default and parameter not in shaped:
            filler = arguments[parameter.name] if parameter in given else _default(frame, parameter)
            frame.names[parameter.name] = (
                None if filler is None else TensorVariable(_tensor(frame, parameter, filler), False)
            )


def _default(frame: CallFrame, parameter: nodes.Parameter) -> SourceValue:
    assert parameter.default
    return expressions.evaluate(frame, parameter.default)


def _tensor(frame: CallFrame, parameter: nodes.Parameter, value: SourceValue) -> Array:
    assert parameter.annotation
    type = element_type(frame, parameter.annotation)
    if _has_type(value):
        return as_array(value)
    if parameter.inout:
        raise ArgumentMismatch(f"`{parameter.name}` is updated in place, so it must be a tensor")
    if isinstance(value, Array):
        return Array(type, value.shape, lambda at: stored(element_of(value, at), type))
    filler = convert(value, type) if value in (0, 1) else stored(value, type)
    return Array(type, declared_shape(frame, parameter.annotation) if parameter.default else (), lambda _: filler)


def bind_attribute(frame: CallFrame, parameter: nodes.Parameter, arguments: Mapping[str, SourceValue]) -> None:
    assert parameter.annotation
    kind, length = parameter.annotation.name, parameter.annotation.shape
    value = arguments[parameter.name] if parameter.name in arguments else _default(frame, parameter)
    if kind == "ints" and value is not None:
        count = as_size(expressions.evaluate(frame, length[0])).known if length else None
        value = value if isinstance(value, tuple) else (value,) * min(1 if count is None else count, MAX_LIST)
        fits = all(is_number(item) and type_of(item) is Type.I64 for item in value) and count in (None, len(value))
    elif value is None:
        fits = isinstance(parameter.default, nodes.Literal) and parameter.default.value is None
    elif kind == "str" or not is_number(value):
        fits = kind == "str" and isinstance(value, str)
    else:
        fits = type_of(value) in {"int": [Type.I64], "bool": [Type.BOOL], "float": [Type.I64, Type.F64]}[kind]
        value = float(value) if kind == "float" and isinstance(value, int) else value
    if not fits or any(isinstance(n, int) and abs(n) >> 63 for n in (value if isinstance(value, tuple) else [value])):
        raise ArgumentMismatch(f"the attribute `{nodes.text_of(parameter)}` cannot be {describe(value)}")
    frame.names[parameter.name] = value


def _bind_types(
    frame: CallFrame, signature: Signature, given: Sequence[nodes.Parameter], arguments: Mapping[str, SourceValue]
) -> None:
    classes = {generic.name: generic.kind for generic in signature.generics}
    for parameter in given:
        assert parameter.annotation
        value, name = arguments[parameter.name], parameter.annotation.name
        if not is_tensor(value) and not is_number(value):
            raise ArgumentMismatch(f"`{nodes.text_of(parameter)}` must be a tensor, not {describe(value)}")
        if not _has_type(value):
            continue
        if name in classes and name not in frame.names:
            if not CLASSES[classes[name]](value.type):
                raise ArgumentMismatch(
                    f"`{nodes.text_of(parameter)}` must be of the class `{classes[name]}`, not {value.type}"
                )
            frame.names[name] = value.type
        elif value.type is not (type := element_type(frame, parameter.annotation)):
            raise ArgumentMismatch(f"`{nodes.text_of(parameter)}` must be {type}, not {value.type}")
    for name, kind in classes.items():
        frame.names.setdefault(name, default_type(kind))


def _bind_shape(
    frame: CallFrame, parameter: nodes.Parameter, shape: Shape, pending: _Pending, leading: dict[str, Shape]
) -> None:
    assert parameter.annotation
    dimensions = parameter.annotation.shape or ()
    fixed = sum(not isinstance(dimension, nodes.Dots) for dimension in dimensions)
    if len(shape) < fixed or (len(shape) > fixed == len(dimensions)):
        wanted = f"{fixed}{'' if fixed == len(dimensions) else ' or more'}"
        raise ArgumentMismatch(
            f"`{nodes.text_of(parameter)}` must have rank {wanted}, but its shape is {listed(shape)}"
        )
    rest = list(shape)
    for dimension in dimensions:
        if not isinstance(dimension, nodes.Dots):
            pending.append((parameter, dimension, rest.pop(0)))
            continue
        taken, rest = tuple(rest[: len(shape) - fixed]), rest[len(shape) - fixed :]
        if dimension.name == "...":
            leading[parameter.name] = taken
            continue
        frame.names.setdefault(dimension.name, tuple(map(from_index, taken)))
        bound = _sizes_named(frame, dimension.name)
        message = f"`{nodes.text_of(parameter)}` has {dimension.name} = {listed(taken)}, but it is {listed(bound)}"
        _require_equal(frame, taken, bound, message)


def _solve(frame: CallFrame, pending: _Pending, unready: set[str]) -> None:
    """Binds dimensions that are a single name, constants first. Then solves or checks the rest until none is ready."""
    pending.sort(key=lambda entry: (not isinstance(entry[1], nodes.Name), entry[2].known is None))
    while solved := [e for e in pending if unready.isdisjoint(nodes.names_in(e[1])) and _solve_one(frame, *e)]:
        pending[:] = [entry for entry in pending if entry not in solved]


def _solve_one(frame: CallFrame, parameter: nodes.Parameter, dimension: nodes.Node, actual: Index) -> bool:
    unknown = [name for name in nodes.names_in(dimension) if name not in frame.names]
    mismatch, text = f"`{nodes.text_of(parameter)}` has a dimension of {actual}", nodes.text_of(dimension)
    if unknown:
        if len(unknown) > 1 or (size := _solve_linear(frame, dimension, unknown[0], actual)) is None:
            return False
        if size is not actual:
            frame.builder.require(compare("le", 0, size), f"{mismatch}, which would make {unknown[0]} negative")
            frame.builder.assume_nonempty(size)
        frame.names[unknown[0]] = from_index(size)
    if (wanted := as_size(expressions.evaluate(frame, dimension))) is not actual:
        reason = f"but {text} is {wanted}" if text != str(wanted) else f"but it must be {wanted}"
        frame.builder.require(
            compare("eq", wanted, actual), f"{mismatch}, {f'which {text} cannot be' if unknown else reason}"
        )
    return True


def element_type(frame: CallFrame, annotation: nodes.Annotation) -> Type:
    types: dict[str, Type] = {type.value: type for type in Type}
    found = frame.names.get(annotation.name, types.get(annotation.name))
    if not isinstance(found, Type):
        raise CompileError.at(
            annotation.span, f"`{annotation.name}` is not an element type", suggestion(annotation.name, types)
        )
    return found


def declared_shape(frame: CallFrame, annotation: nodes.Annotation, check: Callable[[Index], Index] = index) -> Shape:
    shape: list[Index] = []
    for dimension in annotation.shape or ():
        try:
            if isinstance(dimension, nodes.Dots):
                sizes = _sizes_named(frame, dimension.name)
            else:
                sizes = [as_size(expressions.evaluate(frame, dimension))]
        except SourceError as error:
            raise CompileError([error.at(dimension.span)]) from None
        shape += map(check, sizes)
    return tuple(shape)


def _sizes_named(frame: CallFrame, name: str) -> list[Index]:
    """The dimensions that `...` or `*name` stands for."""
    if not isinstance(sizes := frame.lookup(name), tuple):
        raise SourceError(f"`{name}` is not a list of sizes")
    return list(map(as_size, sizes))


def _has_type(value: SourceValue) -> TypeGuard[TensorValue]:
    """Whether the value has an element type of its own, unlike a number or an array of numbers."""
    return is_tensor(value) and not (isinstance(value, Array) and value.is_weak)


def _check_updated(frame: CallFrame, parameter: nodes.Parameter, actual: Shape) -> None:
    """An `inout` tensor does not broadcast."""
    assert parameter.annotation
    wanted = declared_shape(frame, parameter.annotation)
    message = f"`{parameter.name}` is updated in place, so its shape must be {listed(wanted)}, not {listed(actual)}"
    _require_equal(frame, actual, wanted, message)


def _require_equal(frame: CallFrame, shape: Sequence[Index], other: Sequence[Index], message: str) -> None:
    for first, second in [(index(len(shape)), index(len(other))), *zip(shape, other, strict=False)]:
        frame.builder.require(compare("eq", first, second), message)


def _solve_linear(frame: CallFrame, dimension: nodes.Node, name: str, actual: Index) -> Index | None:
    """Solves `dimension == actual` for the size `name`, if the dimension is linear in it."""
    if isinstance(dimension, nodes.Name):
        return actual
    trial, unknown = frame.nested(), Symbol("?")
    trial.names[name] = from_index(index(unknown))
    form = as_size(expressions.evaluate(trial, dimension))
    offset = substitute(form, {unknown: ZERO})
    slope = substitute(form, {unknown: ONE}) - offset
    return quotient(actual - offset, slope) if form is slope * index(unknown) + offset else None
