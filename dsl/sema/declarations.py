"""Errors in a signature that do not depend on any arguments."""

from __future__ import annotations

from collections.abc import Iterator

from akg.dsl.errors import Diagnostic, suggestion
from akg.dsl.ir.types import Type
from akg.dsl.sema.parameters import CLASSES, is_attribute, is_number_output
from akg.dsl.syntax import nodes


def signature_errors(signature: nodes.Operator | nodes.Rewrite) -> list[Diagnostic]:
    return [Diagnostic(node.span, cause, fix) for node, cause, fix in _errors(signature)]


def _errors(signature: nodes.Operator | nodes.Rewrite) -> Iterator[tuple[nodes.Node, str, str]]:
    outputs = signature.outputs if isinstance(signature, nodes.Operator) else ()
    seen: set[str] = set()
    named: list[nodes.Generic | nodes.Parameter] = [*signature.generics, *signature.parameters, *outputs]
    for part in named:
        if part.name in seen:
            yield part, f"`{part.name}` is declared twice", ""
        seen.add(part.name)
    for generic in signature.generics:
        if generic.kind not in CLASSES:
            yield generic, f"`{generic.kind}` is not a class of types", "use `float`, `int`, `number` or `any`"
    types = [*(type.value for type in Type), *(generic.name for generic in signature.generics)]
    for parameter in (*signature.parameters, *outputs):
        annotation = parameter.annotation
        if parameter in outputs and (parameter.inout or parameter.default or _is_odd_output(parameter)):
            is_flag = annotation and annotation.name == "bool" and is_attribute(parameter)
            fix = f"`bool` alone is an attribute: write `{parameter.name}: bool[]`" if is_flag else ""
            yield parameter, "an output is a plain tensor or an `int`, with no `inout` and no default", fix
        elif parameter.inout and (parameter.default or is_attribute(parameter)):
            yield parameter, "only a tensor with no default can be `inout`", ""
        elif not annotation and parameter not in outputs:
            yield parameter, f"`{parameter.name}` has no type", f"write `{parameter.name}: f32[N]`"
        elif annotation and not is_attribute(parameter):
            if annotation.name not in types:
                yield annotation, f"`{annotation.name}` is not an element type", suggestion(annotation.name, types)
            if sum(isinstance(dimension, nodes.Dots) for dimension in annotation.shape or ()) > 1:
                yield annotation, "a type may hold only one `...` or `*S`", ""
    if isinstance(signature, nodes.Operator):
        yield from _backward_errors(signature)
    if isinstance(signature, nodes.Operator) and not outputs and not any(p.inout for p in signature.parameters):
        yield signature, f"`{signature.name}` has no result", "add `-> (y: ...)`, or make a parameter `inout`"


def _is_odd_output(output: nodes.Parameter) -> bool:
    return is_attribute(output) and not is_number_output(output)


def _backward_errors(operator: nodes.Operator) -> Iterator[tuple[nodes.Node, str, str]]:
    if not (block := nodes.backward_of(operator)):
        return
    if any(map(is_number_output, operator.outputs)):
        yield block, "an operator with an `int` output cannot declare its backward", "make that output an `i64`"
    if any(parameter.inout for parameter in operator.parameters):
        yield block, "an operator that updates its arguments cannot declare its backward", "return the new values"
    tensors = [part.name for part in operator.parameters + operator.outputs if not is_attribute(part)]
    taken = {*(part.name for part in operator.parameters + operator.outputs), *nodes.assigned_in(*operator.body[:-1])}
    for name in tensors:
        if f"grad_{name}" in taken:
            yield (
                block,
                f"`grad_{name}` is the gradient of `{name}` here, but it already means something",
                "rename that",
            )
