"""The instances of operators that a file names: kernels and examples."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from akg.dsl.check import calls, expressions, signature
from akg.dsl.check.arguments import Argument, TensorSpec
from akg.dsl.check.builder import Builder
from akg.dsl.check.faults import Fault
from akg.dsl.check.frame import Frame
from akg.dsl.check.literals import convert_literals
from akg.dsl.check.operator import Operator, default_type, has_dots, is_attribute, name_arguments
from akg.dsl.check.specialise import shape_in
from akg.dsl.check.unit import Unit
from akg.dsl.check.values import Shape, Value, as_size, from_index, settled, view_of
from akg.dsl.errors import CallError, CompileError, Span, suggestion
from akg.dsl.ir.dtypes import TYPES
from akg.dsl.ir.expression import Tensor
from akg.dsl.ir.index import Index, Symbol, symbol
from akg.dsl.ir.types import Type
from akg.dsl.syntax import nodes


@dataclass(frozen=True)
class Kernel:
    name: str
    operator: Operator
    arguments: dict[str, Argument]
    span: Span
    doc: str = ""


@dataclass(frozen=True)
class Example:
    operator: Operator
    arguments: dict[str, Any]
    expected: tuple[NDArray[Any], ...]
    span: Span

    @property
    def specs(self) -> dict[str, Argument]:
        """The arguments as `specialise` takes them."""
        return {name: _described(value) for name, value in self.arguments.items()}


def _described(value: Any) -> Any:
    if not isinstance(value, np.ndarray):
        return value
    return TensorSpec(TYPES[value.dtype], value.shape)


def _operator(unit: Unit, name: str, span: Span) -> Operator:
    if not (found := unit.find(name)):
        raise CompileError.at(span, f"there is no operator `{name}`", suggestion(name, unit.visible_names()))
    return found


def _spec(type: Type, shape: Shape) -> TensorSpec:
    def plain(size: Index) -> int | str | Index:
        return size.atom.name if isinstance(size.atom, Symbol) else size if size.terms else size.constant

    return TensorSpec(type, tuple(map(plain, shape)))


def _symbolic(frame: Frame, annotation: nodes.Annotation) -> TensorSpec:
    """A type whose unbound names are dynamic sizes."""
    for name in nodes.names_in(annotation):
        frame.names.setdefault(name, from_index(symbol(name)))
    for dimension in annotation.shape or ():
        if isinstance(dimension, nodes.Dots) and dimension.name not in frame.names:
            raise CompileError.at(dimension.span, "a kernel has a fixed rank", "name each dimension")
    return _spec(signature.element_type(frame, annotation), signature.declared_shape(frame, annotation))


def general_arguments(
    unit: Unit, syntax: nodes.Operator | nodes.Rewrite, given: Mapping[str, Value] | None = None, rank: int = 1
) -> dict[str, Argument] | None:
    """An instance with `rank` dimensions for `...` and `*S`, or None if an attribute has no value.

    Names that are not `given` are symbolic sizes, or have their default type or value.
    """
    frame = Frame(Builder(syntax.span), unit)
    frame.names.update({generic.name: default_type(generic.kind) for generic in syntax.generics})
    frame.names.update(given or {})
    arguments: dict[str, Argument] = {}
    for parameter in filter(is_attribute, syntax.parameters):
        if parameter.name in frame.names:
            arguments[parameter.name] = frame.names[parameter.name]
        elif not parameter.default:
            return None
        elif not nodes.names_in(parameter):
            expressions.located(parameter, signature.bind_attribute, frame, parameter, {})
    for part in nodes.walk(*syntax.parameters):
        if isinstance(part, nodes.Dots) and part.name not in frame.names:
            labels = [leading_size(part.name, n) for n in range(rank)]
            sizes = [frame.names.get(label, from_index(symbol(label))) for label in labels]
            frame.names[part.name] = tuple(map(as_size, sizes) if part.name == "..." else sizes)
    tensors = [parameter for parameter in syntax.parameters if not is_attribute(parameter)]
    return arguments | {p.name: _symbolic(frame, p.annotation) for p in tensors if p.annotation}


def kernel(unit: Unit, node: nodes.Kernel, doc: str) -> Kernel:
    operator = _operator(unit, node.operator.name, node.operator.span)
    frame = Frame(builder := Builder(node.span), unit)
    arguments: dict[str, Argument] = {}
    for binding in node.bindings:
        if binding.name in arguments:
            raise CompileError.at(binding.span, f"`{binding.name}` is given twice")
        arguments[binding.name] = (
            _symbolic(frame, binding.annotation)
            if binding.annotation
            else expressions.evaluate(Frame(builder, unit), binding.default or binding)
        )
    inner = Frame(builder, operator.unit)
    try:
        name_arguments([parameter.name for parameter in operator.parameters], (), arguments)
        tensors = {
            name: settled(view_of(Tensor(name, s.type, shape_in(builder, s)), s.type))
            for name, s in arguments.items()
            if isinstance(s, TensorSpec)
        }
        signature.fit(inner, operator.syntax, arguments | tensors, inferring=True)
    except Fault as fault:
        raise CompileError([fault.at(node.span)]) from None
    for parameter in operator.syntax.parameters:
        if parameter.name not in arguments and not parameter.default and (annotation := parameter.annotation):
            if unknown := [name for name in nodes.names_in(annotation) if name not in inner.names]:
                raise CompileError.at(
                    node.span, f"`{parameter.name}` does not follow from the others: {unknown[0]} is unknown"
                )
            arguments[parameter.name] = _symbolic(inner, annotation)
    return Kernel(node.name, operator, operator.bind((), arguments), node.span, doc)


def kernels_of(unit: Unit) -> Iterator[Kernel]:
    lines = [kernel(unit, node, doc) for node, doc in unit.declarations(nodes.Kernel, "kernel")]
    yield from lines
    named = {line.operator for line in lines}
    for operator in unit.operators.values():
        syntax = operator.syntax
        if syntax.generics or has_dots(syntax) or operator in named:
            continue
        if (arguments := general_arguments(unit, syntax)) is not None:
            yield Kernel(operator.name, operator, arguments, operator.span, operator.doc)


def example(unit: Unit, node: nodes.Example) -> Example:
    match node.claim:
        case nodes.Operation(sign="==", operands=[nodes.Call() as call, right]):
            operator, frame = _operator(unit, call.name, call.span), Frame(Builder(node.span), unit)
        case _:
            raise CompileError.at(node.span, "an example is `operator(arguments) == value`")
    sources, keywords = calls.split_arguments(call)
    positional = [expressions.evaluate(frame, part) for part in sources]
    named = {name: expressions.evaluate(frame, part) for name, part in keywords.items()}
    value = expressions.evaluate(frame, right)
    total = len(operator.outputs) + sum(parameter.inout for parameter in operator.parameters)
    if total > 1 and not (isinstance(value, tuple) and len(value) == total):
        raise CompileError.at(
            right.span, f"`{operator.name}` has {total} results", "list each `inout`, then each output"
        )
    try:
        arguments = operator.bind(positional, named)
        arguments |= convert_literals(operator, arguments)
        expected = tuple(np.asarray(item) for item in (value if total > 1 else [value]))
    except ValueError as error:
        raise CompileError.at(
            node.span, str(error) if isinstance(error, CallError) else "the rows differ in length"
        ) from None
    if any(array.dtype.kind not in "biuf" for array in expected):
        raise CompileError.at(right.span, "the expected value must be made of numbers")
    return Example(operator, arguments, expected, node.span)


def leading_size(name: str, position: int) -> str:
    """What messages call a dimension of `...` or `*S`."""
    return f"{'leading' if name == '...' else name}[{position}]"
