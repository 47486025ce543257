"""Translates one node: by its converter, or through the definition in other operators that ONNX gives it."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import onnx

from akg.dsl.graph.builder import SourceError, Value
from akg.dsl.graph.movement import convert
from akg.dsl.ir.dtypes import TYPES
from akg.dsl.ir.types import Type
from akg.importers.onnx.builder import OnnxBuilder, widened
from akg.importers.onnx.table import CONTRIBUTED, CONVERTERS, EXPANDED
from akg.importers.onnx.tensors import CODES, Unsupported, array_of

Attributes = Mapping[str, onnx.AttributeProto]


@dataclass(frozen=True)
class _Signature:
    defaults: Attributes
    input_types: list[str]  # a type variable, such as "T", for each input; the last may repeat
    output_types: list[str]


@functools.cache
def _signature(kind: str, opset: int) -> _Signature:
    schema = onnx.defs.get_schema(kind, opset)
    defaults = {name: each.default_value for name, each in schema.attributes.items() if each.default_value.type}
    return _Signature(defaults, [each.type_str for each in schema.inputs], [each.type_str for each in schema.outputs])


def add_node(graph: OnnxBuilder, node: onnx.NodeProto, opset: int, scope: dict[str, Value]) -> None:
    """Finds the node's inputs in the scope, and puts its outputs there."""
    kind, names = node.op_type, list(node.input)
    while names and not names[-1]:
        names.pop()
    operands = [scope[name] if name else None for name in names]
    contributed = CONTRIBUTED.get(f"{node.domain}.{kind}")
    signature = _Signature({}, [], []) if contributed else _signature(kind, opset)
    attributes = {**signature.defaults, **{each.name: each for each in node.attribute}}
    if kind in EXPANDED:
        types = _type_variables(signature, operands)
        wide = _expand(graph, node, opset, [x and widened(x) for x in operands], attributes)
        results = [
            y and convert(y, types.get(name, y.type)) for y, name in zip(wide, signature.output_types, strict=False)
        ]
    elif converter := contributed or CONVERTERS.get(kind):
        _type_variables(signature, [] if contributed else operands)
        graph.kind, graph.opset, graph.output_count = kind, opset, len(node.output)
        given = converter(graph, *operands, **{k: _decoded(graph, v) for k, v in attributes.items()})
        results = given if isinstance(given, list) else [given]
    else:
        raise Unsupported(f"its definition uses {kind}, which is not supported")
    if any(node.output[len(results) :]):
        raise Unsupported(f"only {len(results)} of its outputs are supported")
    scope.update((name, result) for name, result in zip(node.output, results, strict=False) if name and result)


def _type_variables(signature: _Signature, operands: list[Value | None]) -> dict[str, Type]:
    types: dict[str, Type] = {}
    for number, operand in enumerate(operands):
        name = signature.input_types[min(number, len(signature.input_types) - 1)]
        if operand and "(" not in name and types.setdefault(name, operand.type) is not operand.type:
            raise SourceError(f"its inputs must have one type, not {types[name]} and {operand.type}")
    return types


def _decoded(graph: OnnxBuilder, attribute: onnx.AttributeProto) -> Any:
    value = onnx.helper.get_attribute_value(attribute)
    if isinstance(value, onnx.TensorProto):
        array = array_of(value)
        return graph.known(array, TYPES[array.dtype])
    return value.decode() if isinstance(value, bytes) else value


def _expand(
    graph: OnnxBuilder, node: onnx.NodeProto, opset: int, operands: list[Value | None], attributes: Attributes
) -> list[Value | None]:
    function = _definition(node, opset, operands)
    scope = {name: operand for name, operand in zip(function.input, operands, strict=False) if operand}
    inner_opset = next(each.version for each in function.opset_import if not each.domain)
    for inner in function.node:
        bound = list(_bound(inner.attribute, attributes))
        step = onnx.NodeProto(op_type=inner.op_type, output=inner.output, attribute=bound)
        step.input.extend(name if name in scope else "" for name in inner.input)
        add_node(graph, step, inner_opset, scope)
    return [scope[formal] if actual else None for formal, actual in zip(function.output, node.output, strict=False)]


def _definition(node: onnx.NodeProto, opset: int, operands: list[Value | None]) -> onnx.FunctionProto:
    schema = onnx.defs.get_schema(node.op_type, opset)
    if schema.has_function:
        version = max(each for each in schema.function_opset_versions if each <= opset)
        return onnx.FunctionProto.FromString(schema.get_function_with_opset_version(version))
    types = [
        onnx.helper.make_tensor_type_proto(CODES[x.type], [n if isinstance(n, int) else str(n) for n in x.shape])
        if x
        else onnx.TypeProto()
        for x in operands
    ]
    version = max(each for each in schema.context_dependent_function_opset_versions if each <= opset)
    serialised = [each.SerializeToString() for each in types]
    body = schema.get_context_dependent_function_with_opset_version(version, node.SerializeToString(), serialised)
    if not body:
        raise SourceError("ONNX does not define it for these inputs and attributes")
    return onnx.FunctionProto.FromString(body)


def _bound(own: Iterable[onnx.AttributeProto], outer: Attributes) -> Iterator[onnx.AttributeProto]:
    """The attributes of a node in a definition, some of which refer to the defined node's."""
    for attribute in own:
        if source := outer.get(attribute.ref_attr_name) if attribute.ref_attr_name else attribute:
            (copy := onnx.AttributeProto()).CopyFrom(source)
            copy.name = attribute.name
            yield copy
