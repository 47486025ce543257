"""Translates one node: by its converter, or through the definition in other operators that ONNX gives it."""

from __future__ import annotations

import functools
import itertools
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping, MutableMapping, Sequence
from dataclasses import dataclass
from typing import Any

import onnx

from akg.dsl.graph.builder import SourceError, Value
from akg.dsl.graph.movement import convert
from akg.dsl.ir.dtypes import TYPES
from akg.dsl.ir.types import Type
from akg.importers.onnx.builder import OnnxBuilder, Unknown, widened
from akg.importers.onnx.inlining import CONTROL_FLOW
from akg.importers.onnx.subgraphs import kind_of_node
from akg.importers.onnx.table import CONTRIBUTED, CONVERTERS, EXPANDED
from akg.importers.onnx.tensors import CODES, Unsupported, array_of

Attributes = Mapping[str, onnx.AttributeProto]
Scope = MutableMapping[str, Value]


@dataclass(frozen=True)
class _Signature:
    defaults: Attributes
    input_types: list[str]  # a type variable, such as "T", for each input; the last may repeat
    output_types: list[str]


@functools.cache
def _signature(kind: str, opset: int) -> _Signature:
    if kind in CONTRIBUTED:  # ONNX has no schema, so the converter has the defaults
        return _Signature({}, ["(any)"], [])
    schema = onnx.defs.get_schema(kind, opset)
    defaults = {name: each.default_value for name, each in schema.attributes.items() if each.default_value.type}
    inputs = [each.type_str if each.is_homogeneous else "(any)" for each in schema.inputs]
    return _Signature(defaults, inputs, [each.type_str for each in schema.outputs])


def add_node(graph: OnnxBuilder, node: onnx.NodeProto, opset: int, scope: Scope, path: str) -> None:
    """Finds the node's inputs in the scope, and puts its outputs there. No other node has this `path`."""
    names = list(node.input)
    while names and not names[-1]:
        names.pop()
    operands = [graph.scope.get(f"{path}:{n}", scope[name]) if name else None for n, name in enumerate(names)]
    try:
        results = _results(graph, node, opset, operands, scope, path)
    except Unknown as unknown:
        if not unknown.name and unknown.value is not None and unknown.value in operands:
            unknown.name = f"{path}:{operands.index(unknown.value)}"
        raise
    for number, (name, result) in enumerate(itertools.zip_longest(node.output, results)):
        if name and not result:
            raise Unsupported(f"its output {number} is not supported")
    scope.update((name, result) for name, result in zip(node.output, results, strict=False) if name and result)


def _results(
    graph: OnnxBuilder, node: onnx.NodeProto, opset: int, operands: list[Value | None], scope: Scope, path: str
) -> Sequence[Value | None]:
    kind = kind_of_node(node)
    graph.kind, graph.opset, graph.output_count, graph.path = kind, opset, len(node.output), path
    if kind in CONTROL_FLOW:
        paths = (f"{path}{number}/" for number in itertools.count())
        return CONTROL_FLOW[kind](
            graph, node, lambda body, given: _inline(graph, body, opset, given, scope, next(paths)), *operands
        )
    signature = _signature(kind, opset)
    attributes = {**signature.defaults, **{each.name: each for each in node.attribute}}
    types = _type_variables(signature, operands)
    if kind in EXPANDED:
        wide = _expand(graph, node, opset, [x and widened(x) for x in operands], attributes)
        usual = operands[0].type if kind == "LinearAttention" and operands[0] else None  # of a state that is new
        return [
            y and convert(y, types.get(name, usual or y.type))
            for y, name in zip(wide, signature.output_types, strict=False)
        ]
    if not (converter := CONVERTERS.get(kind) or CONTRIBUTED.get(kind)):
        raise Unsupported(f"its definition uses {kind}, which is not supported")
    given = converter(graph, *operands, **{k: _decoded(graph, v) for k, v in attributes.items()})
    return given if isinstance(given, list) else [given]


def _inline(
    graph: OnnxBuilder, body: onnx.GraphProto, opset: int, arguments: Sequence[Value], outer: Scope, path: str
) -> list[Value]:
    scope = ChainMap(dict(zip((each.name for each in body.input), arguments, strict=True)), outer)
    for tensor in body.initializer:
        scope[tensor.name] = graph.known(array := array_of(tensor), TYPES[array.dtype])
    for number, node in enumerate(body.node):
        add_node(graph, node, opset, scope, f"{path}{number}/")
    return [scope[each.name] for each in body.output]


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
    if attribute.type == onnx.AttributeProto.STRINGS:
        return [each.decode() for each in value]
    return value.decode() if isinstance(value, bytes) else value


def _expand(
    graph: OnnxBuilder, node: onnx.NodeProto, opset: int, operands: list[Value | None], attributes: Attributes
) -> list[Value | None]:
    function = _definition(node, opset, operands)
    scope = {name: operand for name, operand in zip(function.input, operands, strict=False) if operand}
    inner_opset = next(each.version for each in function.opset_import if not each.domain)
    path, had_host, graph.has_host = graph.path, graph.has_host, False
    for number, inner in enumerate(function.node):
        bound = list(_bound(inner.attribute, attributes))
        step = onnx.NodeProto(op_type=inner.op_type, output=inner.output, attribute=bound)
        step.input.extend(name if name in scope else "" for name in inner.input)
        add_node(graph, step, inner_opset, scope, f"{path}{number}/")
    graph.has_host = had_host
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
