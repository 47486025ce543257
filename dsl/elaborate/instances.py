"""The instances of operators that a file names: kernels and examples."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from akg.dsl.elaborate.builder import ProgramBuilder
from akg.dsl.elaborate.frame import CallFrame
from akg.dsl.elaborate.specialise import shape_in
from akg.dsl.elaborate.walker import calls, expressions, signature
from akg.dsl.errors import CallError, CompileError, Span, suggestion
from akg.dsl.ir.dtypes import TYPES
from akg.dsl.ir.expression import Tensor
from akg.dsl.ir.index import Index, Symbol, symbol
from akg.dsl.ir.types import Type
from akg.dsl.sema.arguments import Argument, TensorSpec
from akg.dsl.sema.diagnostics import SourceError
from akg.dsl.sema.literals import convert_literals
from akg.dsl.sema.parameters import default_type, has_dots, is_attribute, name_arguments
from akg.dsl.sema.units import DeclaredOperator, SourceUnit, once_per_unit
from akg.dsl.sema.values import Shape, SourceValue, from_array, from_index, view_of
from akg.dsl.syntax import nodes


@dataclass(frozen=True)
class KernelInstance:
    """An operator with the argument types and attributes for which it is built ahead of time."""

    name: str
    operator: DeclaredOperator
    arguments: dict[str, Argument]
    span: Span
    doc: str = ""
    backward: list[str] | None = None  # the inputs whose gradients it gives, if it is the operator's backward


@dataclass(frozen=True)
class ExampleInstance:
    """An `example` line: a call, and the results that it must give."""

    operator: DeclaredOperator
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


def _operator(unit: SourceUnit, name: str, span: Span) -> DeclaredOperator:
    if not (found := unit.find(name)):
        raise CompileError.at(span, f"there is no operator `{name}`", suggestion(name, unit.visible_names()))
    return found


def _spec(type: Type, shape: Shape) -> TensorSpec:
    def plain(size: Index) -> int | str | Index:
        return size.atom.name if isinstance(size.atom, Symbol) else size if size.terms else size.constant

    return TensorSpec(type, tuple(map(plain, shape)))


def _symbolic(frame: CallFrame, annotation: nodes.Annotation) -> TensorSpec:
    """The TensorSpec for an annotation, in which each unbound name is a dynamic size."""
    for name in nodes.names_in(annotation):
        frame.names.setdefault(name, from_index(symbol(name)))
    for dimension in annotation.shape or ():
        if isinstance(dimension, nodes.Dots) and dimension.name not in frame.names:
            raise CompileError.at(dimension.span, "a kernel has a fixed rank", "name each dimension")
    return _spec(signature.element_type(frame, annotation), signature.declared_shape(frame, annotation))


def general_arguments(
    unit: SourceUnit,
    syntax: nodes.Operator | nodes.Rewrite,
    given: Mapping[str, SourceValue] | None = None,
    rank: int = 1,
) -> dict[str, Argument] | None:
    """An instance with `rank` dimensions for `...` and `*S`, or None if an attribute has no value.

    Names that are not `given` are symbolic sizes, or have their default type or value.
    """
    frame, given = CallFrame(ProgramBuilder(syntax.span), unit), given or {}
    frame.names.update({generic.name: default_type(generic.kind) for generic in syntax.generics})
    frame.names.update(given)
    arguments: dict[str, Argument] = {}
    for parameter in filter(is_attribute, syntax.parameters):
        if parameter.name in given:
            arguments[parameter.name] = given[parameter.name]
        elif not parameter.default:
            return None
        elif not nodes.names_in(parameter):
            expressions.located(parameter, signature.bind_attribute, frame, parameter, {})
    for part in nodes.walk(*syntax.parameters):
        if isinstance(part, nodes.Dots) and part.name not in frame.names:
            labels = [leading_size(part.name, n) for n in range(rank)]
            frame.names[part.name] = tuple(given.get(label, from_index(symbol(label))) for label in labels)
    tensors = [parameter for parameter in syntax.parameters if not is_attribute(parameter)]
    return arguments | {p.name: _symbolic(frame, p.annotation) for p in tensors if p.annotation}


def _placeholder(builder: ProgramBuilder, name: str, argument: Argument) -> SourceValue:
    """A value of the argument's type and shape, to match against a signature."""
    if not isinstance(argument, TensorSpec):
        return argument
    return from_array(view_of(Tensor(name, argument.type, shape_in(builder, argument)), argument.type))


def kernel(unit: SourceUnit, node: nodes.Kernel, doc: str) -> KernelInstance:
    operator = _operator(unit, node.operator.name, node.operator.span)
    frame = CallFrame(builder := ProgramBuilder(node.span), unit)
    arguments: dict[str, Argument] = {}
    for binding in node.bindings:
        if binding.name in arguments:
            raise CompileError.at(binding.span, f"`{binding.name}` is given twice")
        arguments[binding.name] = (
            _symbolic(frame, binding.annotation)
            if binding.annotation
            else expressions.evaluate(CallFrame(builder, unit), binding.default or binding)
        )
    inner = CallFrame(builder, operator.unit)
    try:
        name_arguments([parameter.name for parameter in operator.parameters], (), arguments)
        values = {name: _placeholder(builder, name, argument) for name, argument in arguments.items()}
        signature.fit(inner, operator.syntax, values, inferring=True)
    except SourceError as error:
        raise CompileError([error.at(node.span)]) from None
    for parameter in operator.syntax.parameters:
        if parameter.name not in arguments and not parameter.default and (annotation := parameter.annotation):
            if unknown := [name for name in nodes.names_in(annotation) if name not in inner.names]:
                raise CompileError.at(
                    node.span, f"`{parameter.name}` does not follow from the others: {unknown[0]} is unknown"
                )
            arguments[parameter.name] = _symbolic(inner, annotation)
    floats = [name for name, spec in arguments.items() if isinstance(spec, TensorSpec) and spec.type.is_float]
    for wanted in node.backward or ():
        if wanted.name not in floats:
            cause = f"`{wanted.name}` is no float tensor of this kernel, so it has no gradient"
            raise CompileError.at(wanted.span, cause, suggestion(wanted.name, floats))
    arguments = operator.bind((), arguments)
    backward = (
        None if node.backward is None else nodes.names_in(*node.backward) or [n for n in arguments if n in floats]
    )
    return KernelInstance(node.name, operator, arguments, node.span, doc, backward)


@once_per_unit
def kernels_of(unit: SourceUnit) -> tuple[KernelInstance, ...]:
    """The `kernel` lines of each file, then its operators that need no such line."""
    return tuple(kernel for member in unit.members for kernel in _kernels_in(member))


@once_per_unit
def examples_of(unit: SourceUnit) -> tuple[ExampleInstance, ...]:
    return tuple(
        example(member, node) for member in unit.members for node, _ in member.declarations(nodes.Example, "example")
    )


def _kernels_in(unit: SourceUnit) -> Iterator[KernelInstance]:
    lines = [kernel(unit, node, doc) for node, doc in unit.declarations(nodes.Kernel, "kernel")]
    yield from lines
    named = {line.operator for line in lines}
    for operator in unit.operators.values():
        syntax = operator.syntax
        if syntax.generics or has_dots(syntax) or operator in named:
            continue
        if (arguments := general_arguments(unit, syntax)) is not None:
            yield KernelInstance(operator.name, operator, arguments, operator.span, operator.doc)


def example(unit: SourceUnit, node: nodes.Example) -> ExampleInstance:
    match node.claim:
        case nodes.Operation(operator="==", operands=[nodes.Call() as call, right]):
            operator, frame = _operator(unit, call.name, call.span), CallFrame(ProgramBuilder(node.span), unit)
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
        expected = tuple(np.asarray(item) for item in (value if total > 1 and isinstance(value, tuple) else [value]))
    except ValueError as error:
        raise CompileError.at(
            node.span, str(error) if isinstance(error, CallError) else "the rows differ in length"
        ) from None
    if any(array.dtype.kind not in "biuf" for array in expected):
        raise CompileError.at(right.span, "the expected value must be made of numbers")
    return ExampleInstance(operator, arguments, expected, node.span)


def leading_size(name: str, position: int) -> str:
    """What messages call a dimension of `...` or `*S`."""
    return f"{'leading' if name == '...' else name}[{position}]"
