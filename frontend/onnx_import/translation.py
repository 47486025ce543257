"""A graph as one operator, `model`, which takes the inputs and then the weights."""

from __future__ import annotations

import contextlib
import io
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx

from akg.dsl.errors import CompileError, Diagnostic
from akg.onnx_import.reading import CONVERTERS, EXPANDED, Network
from akg.onnx_import.sizes import Refused, Shape, Unknown, is_symbolic, symbol
from akg.onnx_import.values import CODES, Value, from_tensor, known, type_of
from akg.onnx_import.writer import Writer


@dataclass(frozen=True)
class Translation:
    text: str
    inputs: list[str]  # the model's names for the operator's first parameters
    weights: dict[str, Any]  # the other parameters

    def archive(self) -> bytes:
        """The weights as an .npz file."""
        np.savez(file := io.BytesIO(), allow_pickle=False, **self.weights)
        return file.getvalue()


class NeedsArguments(CompileError):
    """The model can be translated only for given values of `inputs`, or with none, for given sizes."""

    inputs: frozenset[str] = frozenset()


def translate(
    network: Network, values: Mapping[str, Any] | None = None, shapes: Mapping[str, Shape] | None = None
) -> Translation:
    """Optionally for given values or shapes of inputs. Raises CompileError, which names the node and the cause."""
    writer, scope, parameters = Writer(), {}, {}
    symbols: dict[str, Any] = {}
    for tensor in network.graph.initializer:
        with _located(network, f"weight {tensor.name}"):
            scope[tensor.name] = from_tensor(tensor)
    for each in network.inputs:
        with _located(network, f"input {each.name}"):
            value = _input(writer, each, symbols, (shapes or {}).get(each.name))
        parameters[each.name] = value
        scope[each.name] = known(values[each.name], value.type) if values and each.name in values else value
    for number, node in enumerate(network.graph.node):
        with _located(network, f"node {node.name or number} ({node.op_type})"):
            _add(writer, node, network.opset, scope)
    results = []
    for each in network.graph.output:
        results.append(result := replace(scope[each.name], name=writer.body.fresh(each.name)))
        writer.body.write(result.name, f"{result.name} = {writer.text(scope[each.name])}")
    lines = writer.body.lines(result.name for result in results)
    used = set(re.findall(r"\w+", " ".join(lines)))
    weights = {name: weight for name, weight in writer.weights.items() if name in used}
    head = f"op model({_declared([*parameters.values(), *weights.values()])}) -> ({_declared(results)}) {{"
    arrays = {name: np.array(weight.data, order="C", copy=None) for name, weight in weights.items()}
    return Translation("\n  ".join([head, *lines]) + "\n}\n", list(parameters), arrays)


def _declared(values: list[Value]) -> str:
    return "".join(f"\n  {value.name}: {value.declared}," for value in values) + "\n" * bool(values)


@contextlib.contextmanager
def _located(network: Network, place: str) -> Iterator[None]:
    try:
        yield
    except Unknown as unknown:
        fix = "make it constant, or use akg.from_onnx, which specialises the model at each call"
        error = NeedsArguments([Diagnostic(None, f"{network.file}: {place}: {unknown}", fix)])
        error.inputs = unknown.inputs
        raise error from None
    except Refused as refusal:
        raise CompileError.at(None, f"{network.file}: {place}: {refusal}") from None
    except (ArithmeticError, LookupError, TypeError, ValueError) as fault:  # ONNX's checker looks at no shape or value
        cause = f"its inputs or attributes are invalid or not supported: {fault}"
        raise CompileError.at(None, f"{network.file}: {place}: {cause}") from None


def _input(writer: Writer, info: onnx.ValueInfoProto, symbols: dict[str, Any], given: Shape | None) -> Value:
    if not info.type.HasField("tensor_type"):
        raise Refused("only tensors are supported")
    shape = []
    for axis, dimension in enumerate(info.type.tensor_type.shape.dim):
        if dimension.HasField("dim_value") and dimension.dim_value >= 0:
            shape.append(dimension.dim_value)
        elif given is not None and axis < len(given):
            shape.append(given[axis])
        else:
            if (name := dimension.dim_param or f"{info.name}_{axis}") not in symbols:
                symbols[name] = symbol(writer.body.fresh(name))
            shape.append(symbols[name])
    type = type_of(info.type.tensor_type.elem_type)
    return Value(type, tuple(shape), writer.body.fresh(info.name), inputs=frozenset([info.name]))


def _add(writer: Writer, node: onnx.NodeProto, opset: int, scope: dict[str, Value]) -> None:
    schema = onnx.defs.get_schema(node.op_type, opset)
    attributes = {name: each.default_value for name, each in schema.attributes.items() if each.default_value.type}
    attributes |= {each.name: each for each in node.attribute}
    names = list(node.input)
    while names and not names[-1]:
        names.pop()
    operands = [scope[name] if name else None for name in names]
    if node.op_type in EXPANDED:
        results = _expand(writer, node, schema, opset, operands, attributes)
    elif node.op_type in CONVERTERS:
        writer.kind, writer.opset, writer.outputs = node.op_type, opset, len(node.output)
        results = CONVERTERS[node.op_type](writer, *operands, **{k: _decoded(v) for k, v in attributes.items()})
        results = results if isinstance(results, list) else [results]
    else:
        raise Refused(f"its definition uses {node.op_type}, which is not supported")
    if any(node.output[len(results) :]):
        raise Refused(f"only {len(results)} of its outputs are supported")
    inputs = frozenset[str]().union(*(operand.inputs for operand in operands if operand))
    for name, result in zip(node.output, results, strict=False):
        if name and result.data is None and node.op_type not in EXPANDED:
            result.inputs = inputs
        scope[name] = result


def _decoded(attribute: onnx.AttributeProto) -> Any:
    value = onnx.helper.get_attribute_value(attribute)
    if isinstance(value, onnx.TensorProto):
        return from_tensor(value)
    return value.decode() if isinstance(value, bytes) else value


def _expand(
    writer: Writer,
    node: onnx.NodeProto,
    schema: Any,
    opset: int,
    operands: list[Value | None],
    attributes: dict[str, onnx.AttributeProto],
) -> list[Any]:
    function = _definition(node, schema, opset, operands)
    scope = {name: operand for name, operand in zip(function.input, operands, strict=False) if operand}
    inner_opset = next(each.version for each in function.opset_import if not each.domain)
    for inner in function.node:
        bound = list(_bound(inner.attribute, attributes))
        step = onnx.NodeProto(op_type=inner.op_type, output=inner.output, attribute=bound)
        step.input.extend(name if name in scope else "" for name in inner.input)
        _add(writer, step, inner_opset, scope)
    return [scope[formal] if actual else None for formal, actual in zip(function.output, node.output, strict=False)]


def _definition(node: onnx.NodeProto, schema: Any, opset: int, operands: list[Value | None]) -> onnx.FunctionProto:
    if schema.has_function:
        version = max(each for each in schema.function_opset_versions if each <= opset)
        return onnx.FunctionProto.FromString(schema.get_function_with_opset_version(version))
    types = [
        onnx.helper.make_tensor_type_proto(CODES[x.type], [str(n) if is_symbolic(n) else n for n in x.shape])
        if x
        else onnx.TypeProto()
        for x in operands
    ]
    version = max(each for each in schema.context_dependent_function_opset_versions if each <= opset)
    serialised = [each.SerializeToString() for each in types]
    body = schema.get_context_dependent_function_with_opset_version(version, node.SerializeToString(), serialised)
    if not body:
        raise Refused("ONNX does not define it for these inputs and attributes")
    return onnx.FunctionProto.FromString(body)


def _bound(own: Iterable[onnx.AttributeProto], outer: dict[str, onnx.AttributeProto]) -> Iterator[onnx.AttributeProto]:
    """The attributes of a node in a definition, some of which refer to the defined node's."""
    for attribute in own:
        if source := outer.get(attribute.ref_attr_name) if attribute.ref_attr_name else attribute:
            (copy := onnx.AttributeProto()).CopyFrom(source)
            copy.name = attribute.name
            yield copy
