"""Fits arguments to the parameters of an operator or rewrite, which binds its type variables and sizes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from akg.dsl.check import expressions
from akg.dsl.check.faults import Fault, Misfit, listed, suggestion
from akg.dsl.check.frame import Frame
from akg.dsl.check.numbers import as_array, convert, stored
from akg.dsl.check.operator import CLASSES, default_type, is_attribute
from akg.dsl.check.values import (
    Array,
    Shape,
    Value,
    Variable,
    as_size,
    describe,
    from_index,
    is_number,
    is_tensor,
    shape_of,
    type_of,
)
from akg.dsl.errors import CompileError
from akg.dsl.ir.expression import compare
from akg.dsl.ir.index import Index, Symbol, index
from akg.dsl.ir.types import Type
from akg.dsl.syntax import nodes

Signature = nodes.Operator | nodes.Rewrite
_Pending = list[tuple[nodes.Parameter, nodes.Node, Index]]


def fit(frame: Frame, signature: Signature, arguments: Mapping[str, Value], inferring: bool = False) -> None:
    """Binds every parameter in the frame. With `inferring`, tensors that are left out stay unbound."""
    tensors = [parameter for parameter in signature.parameters if not is_attribute(parameter)]
    attributes = [parameter for parameter in signature.parameters if is_attribute(parameter)]
    for parameter in signature.parameters:
        if parameter.name not in arguments and not parameter.default and not (inferring and parameter in tensors):
            raise Misfit(f"the argument `{nodes.text_of(parameter)}` is missing")
    late = [p for p in attributes if p.name not in arguments and nodes.names_in(p.default)]
    for parameter in attributes:
        if parameter not in late:
            bind_attribute(frame, parameter, arguments)
    given = [parameter for parameter in tensors if arguments.get(parameter.name) is not None]
    _bind_types(frame, signature, given, arguments)
    pending: _Pending = []
    leading: dict[str, Shape] = {}
    for parameter in given:
        if is_tensor(value := arguments[parameter.name]) or not _is_filler(parameter):
            _bind_shape(frame, parameter, shape_of(value), pending, leading)
    try:
        frame.names["..."] = frame.builder.broadcast(*leading.values(), error=Misfit)
    except Misfit as misfit:
        raise Misfit(f"in the `...` of {' and '.join(f'`{name}`' for name in leading)}, {misfit.cause}") from None
    _solve(frame, pending)
    for parameter in late:
        bind_attribute(frame, parameter, arguments)
    _solve(frame, pending)
    if pending:
        unknown = ", ".join(name for name in nodes.names_in(pending[0][1]) if name not in frame.names)
        raise CompileError.at(pending[0][1].span, f"nothing determines {unknown}", "use it bare in a parameter's shape")
    for parameter in tensors:
        if parameter in given or parameter.default:
            value = arguments[parameter.name] if parameter in given else _default(frame, parameter)
            frame.names[parameter.name] = Variable(_tensor(frame, parameter, value), parameter.inout)
        elif not inferring:
            raise Misfit(f"`{nodes.text_of(parameter)}` must be a tensor, not None")


def _is_filler(parameter: nodes.Parameter) -> bool:
    """Whether a number may stand for this whole tensor."""
    return parameter.default is not None


def _default(frame: Frame, parameter: nodes.Parameter) -> Value:
    assert parameter.default
    return expressions.evaluate(frame, parameter.default)


def _tensor(frame: Frame, parameter: nodes.Parameter, value: Value) -> Array:
    assert parameter.annotation
    type = element_type(frame, parameter.annotation)
    if is_tensor(value):
        array = as_array(value)
        if parameter.inout and array.shape != (shape := declared_shape(frame, parameter.annotation)):
            message = f"`{parameter.name}` is updated in place, so its shape must be {listed(shape)}"
            for size, other in zip(array.shape, shape, strict=False):
                frame.builder.require(compare("eq", size, other), message, Misfit)
            frame.builder.require(compare("eq", len(array.shape), len(shape)), message, Misfit)
        return replace(array, recipe=value.recipe)
    if parameter.inout:
        raise Misfit(f"`{parameter.name}` is updated in place, so it must be a tensor")
    filler = convert(value, type) if value in (0, 1) else stored(value, type)
    return Array(type, declared_shape(frame, parameter.annotation) if _is_filler(parameter) else (), lambda _: filler)


def bind_attribute(frame: Frame, parameter: nodes.Parameter, arguments: Mapping[str, Value]) -> None:
    assert parameter.annotation
    kind, length = parameter.annotation.name, parameter.annotation.shape
    value = arguments[parameter.name] if parameter.name in arguments else _default(frame, parameter)
    if kind == "ints" and value is not None:
        count = as_size(expressions.evaluate(frame, length[0])).known if length else None
        value = value if isinstance(value, tuple) else (value,) * (count or 1)
        fits = all(is_number(item) and type_of(item) is Type.I64 for item in value) and count in (None, len(value))
    elif value is None:
        fits = isinstance(parameter.default, nodes.Literal) and parameter.default.value is None
    elif kind == "str" or not is_number(value):
        fits = kind == "str" and isinstance(value, str)
    else:
        fits = type_of(value) in {"int": [Type.I64], "bool": [Type.BOOL], "float": [Type.I64, Type.F64]}[kind]
        value = float(value) if kind == "float" and isinstance(value, int) else value
    if not fits or any(isinstance(n, int) and abs(n) >> 63 for n in (value if isinstance(value, tuple) else [value])):
        raise Misfit(f"the attribute `{nodes.text_of(parameter)}` cannot be {describe(value)}")
    frame.names[parameter.name] = value


def _bind_types(
    frame: Frame, signature: Signature, given: Sequence[nodes.Parameter], arguments: Mapping[str, Value]
) -> None:
    classes = {generic.name: generic.kind for generic in signature.generics}
    for parameter in sorted(given, key=lambda parameter: not is_tensor(arguments[parameter.name])):
        assert parameter.annotation
        value, name = arguments[parameter.name], parameter.annotation.name
        if not is_tensor(value):
            if not is_number(value):
                raise Misfit(f"`{nodes.text_of(parameter)}` must be a tensor, not {describe(value)}")
        elif name in classes and name not in frame.names:
            if not CLASSES[classes[name]](value.type):
                raise Misfit(f"`{nodes.text_of(parameter)}` must be of the class {classes[name]}, not {value.type}")
            frame.names[name] = value.type
        elif value.type is not (type := element_type(frame, parameter.annotation)):
            raise Misfit(f"`{nodes.text_of(parameter)}` must be {type}, not {value.type}")
    for name, kind in classes.items():
        frame.names.setdefault(name, default_type(kind))


def _bind_shape(
    frame: Frame, parameter: nodes.Parameter, shape: Shape, pending: _Pending, leading: dict[str, Shape]
) -> None:
    assert parameter.annotation
    dimensions = parameter.annotation.shape or ()
    fixed = sum(not isinstance(dimension, nodes.Dots) for dimension in dimensions)
    if len(shape) < fixed or (len(shape) > fixed == len(dimensions)):
        wanted = f"{fixed}{'' if fixed == len(dimensions) else ' or more'}"
        raise Misfit(f"`{nodes.text_of(parameter)}` must have rank {wanted}, but its shape is {listed(shape)}")
    rest = list(shape)
    for dimension in dimensions:
        if not isinstance(dimension, nodes.Dots):
            pending.append((parameter, dimension, rest.pop(0)))
            continue
        taken, rest = tuple(rest[: len(shape) - fixed]), rest[len(shape) - fixed :]
        if dimension.name == "...":
            leading[parameter.name] = taken
            continue
        bound = [as_size(size) for size in frame.names.setdefault(dimension.name, tuple(map(from_index, taken)))]
        message = f"`{nodes.text_of(parameter)}` has {dimension.name} = {listed(taken)}, but it is {listed(bound)}"
        for size, other in [(index(len(taken)), index(len(bound))), *zip(taken, bound, strict=False)]:
            frame.builder.require(compare("eq", size, other), message, Misfit)


def _solve(frame: Frame, pending: _Pending) -> None:
    """Binds bare sizes (constants first), then solves and checks the other dimensions for as long as any can be."""
    pending.sort(key=lambda entry: (not isinstance(entry[1], nodes.Name), entry[2].known is None))
    while solved := [entry for entry in pending if _solve_one(frame, *entry)]:
        pending[:] = [entry for entry in pending if entry not in solved]


def _solve_one(frame: Frame, parameter: nodes.Parameter, dimension: nodes.Node, actual: Index) -> bool:
    unknown = [name for name in nodes.names_in(dimension) if name not in frame.names]
    misfit = f"`{nodes.text_of(parameter)}` has a dimension of {actual}"
    if unknown:
        trial, symbol = frame.nested(), Symbol("?")
        trial.names[unknown[0]] = from_index(index(symbol))
        form = as_size(expressions.evaluate(trial, dimension)) if len(unknown) == 1 else None
        if form is None or not (slope := form.slope(symbol)):
            return False
        size = (actual - (form - index(symbol) * slope)) // slope
        if size is not actual:
            frame.builder.require(compare("le", 0, size), f"{misfit}, which makes {unknown[0]} negative", Misfit)
            frame.builder.assume_filled(size)
        frame.names[unknown[0]] = from_index(size)
    if (wanted := as_size(expressions.evaluate(frame, dimension))) is not actual:
        text = nodes.text_of(dimension)
        reason = (
            f"which `{text}` cannot be"
            if unknown
            else f"but it must be {wanted}" + f" (`{text}`)" * (text != str(wanted))
        )
        frame.builder.require(compare("eq", wanted, actual), f"{misfit}, {reason}", Misfit)
    return True


def element_type(frame: Frame, annotation: nodes.Annotation) -> Type:
    types: dict[str, Type] = {type.value: type for type in Type}
    found = frame.names.get(annotation.name, types.get(annotation.name))
    if not isinstance(found, Type):
        raise CompileError.at(
            annotation.span, f"`{annotation.name}` is not an element type", suggestion(annotation.name, types)
        )
    return found


def declared_shape(frame: Frame, annotation: nodes.Annotation, check: Callable[[Index], Index] = index) -> Shape:
    shape: list[Index] = []
    for dimension in annotation.shape or ():
        try:
            if not isinstance(dimension, nodes.Dots):
                sizes = [as_size(expressions.evaluate(frame, dimension))]
            elif dimension.name == "...":
                sizes = list(frame.names["..."])
            elif isinstance(named := frame.lookup(dimension.name), tuple):
                sizes = list(map(as_size, named))
            else:
                raise Fault(f"`{dimension.name}` is not a list of sizes")
        except Fault as fault:
            raise CompileError.at(dimension.span, fault.cause, fault.fix) from None
        shape += map(check, sizes)
    return tuple(shape)
