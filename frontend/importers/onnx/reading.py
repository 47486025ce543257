"""Reads and checks a model, and finds the operators in it that akg lacks."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import onnx
import onnx.inliner
from google.protobuf.message import DecodeError

from akg.compiler.shapes import Pattern
from akg.dsl.errors import CallError, CompileError, Span
from akg.dsl.graph.builder import SourceError
from akg.dsl.ir.types import Type
from akg.importers.onnx.subgraphs import RANDOM_OPERATORS, RANDOM_STATE, STANDARD_DOMAINS, all_nodes, kind_of_node
from akg.importers.onnx.table import CONTRIBUTED, OPERATORS
from akg.importers.onnx.tensors import NIBBLE_TYPES, Unsupported, array_of, nibbles_of, type_of
from akg.runtime.weights import Weight

_OLDEST_OPSET = 7  # the first with NumPy's broadcasting
_TAKE_NIBBLES = ("DequantizeLinear", "GatherBlockQuantized")  # which mean the same when 4-bit operands have 8 bits
_FIRST_WITH_NIBBLES = 10  # the IR version
_PLACEHOLDERS = ("none", "null", "unk", "unknown", "dynamic")  # what exporters write for a dimension without a name


@dataclass(frozen=True)
class Input:
    name: str
    type: Type
    shape: Pattern
    # If this is given, the input is an array of sizes that has this shape, and `shape` describes its elements.
    array_of_sizes: tuple[int, ...] | None = None


@dataclass(frozen=True)
class Network:
    file: str
    opset: int
    inputs: Sequence[Input]
    weights: Mapping[str, Weight]  # the initializers, and the tensors of Constant nodes
    nodes: Sequence[onnx.NodeProto]
    outputs: Sequence[str]
    has_external_data: bool
    sizes_from_inputs: bool = False  # whether an input's elements may become dynamic sizes, rather than constants
    numbers: Sequence[int] | None = None  # of the nodes, if they are not all of a graph's

    @property
    def given_inputs(self) -> list[Input]:
        """Those that the user passes."""
        return [each for each in self.inputs if each.name != RANDOM_STATE]

    def numbered_nodes(self) -> Iterator[tuple[int, onnx.NodeProto]]:
        return zip(self.numbers or range(len(self.nodes)), self.nodes, strict=True)


def place_of(network: Network, number: int, node: onnx.NodeProto) -> str:
    return f"{network.file}: node {node.name or number} ({node.op_type})"


def read(source: str | os.PathLike[str] | onnx.ModelProto, contents: bytes | None = None) -> Network:
    """`contents` are the file's, if already read. Raises CompileError, which lists every unsupported operator."""
    if isinstance(source, onnx.ModelProto):
        file, path = source.graph.name or "model", None
    elif isinstance(source, str | os.PathLike):
        file, path = os.fspath(source), Path(source)
    else:
        raise CallError(f"from_onnx takes a path or an onnx.ModelProto, not {type(source).__name__}")
    try:
        whole = onnx.ModelProto.FromString(contents or path.read_bytes()) if path else source
        model, tensors = _separate_weights(whole)
        model = onnx.inliner.inline_local_functions(model) if model.functions else model
        kinds = Counter(map(kind_of_node, all_nodes(model.graph.node)))
        if lacking := {kind: count for kind, count in kinds.items() if kind not in (*OPERATORS, *CONTRIBUTED)}:
            names = ", ".join(f"{name} ({count})" for name, count in sorted(lacking.items()))
            raise CompileError.at(None, f"{file}: these operators are not supported: {names}")
        onnx.checker.check_model(model)
    except OSError as error:
        raise CompileError.at(None, f"cannot read {file}: {error.strerror}") from None
    except (DecodeError, RuntimeError, ValueError, onnx.checker.ValidationError) as error:
        raise CompileError.at(None, f"{file} is not a valid ONNX model: {error}") from None
    newest = onnx.defs.onnx_opset_version()
    opset = next((each.version for each in model.opset_import if each.domain in STANDARD_DOMAINS), newest)
    if not _OLDEST_OPSET <= opset <= newest:
        raise CompileError.at(None, f"{file}: opset {opset} is not supported, only {_OLDEST_OPSET} to {newest}")
    inputs, weights = [], {}
    for info in model.graph.input:
        if info.name not in tensors:
            with _at(f"{file}: input {info.name}"):
                inputs.append(_input(info))
    if not kinds.keys().isdisjoint(RANDOM_OPERATORS):
        inputs.append(Input(RANDOM_STATE, Type.I64, (2,)))
    exact = {name for node in model.graph.node if node.op_type not in _TAKE_NIBBLES for name in node.input}
    exact.update(each.name for each in model.graph.output)
    for name, tensor in tensors.items():
        reader = nibbles_of if tensor.data_type in NIBBLE_TYPES and name not in exact else array_of
        with _at(f"{file}: weight {name}"):
            weights[name] = Weight(reader(tensor, path), is_private=True)
    is_external = any(tensor.data_location == onnx.TensorProto.EXTERNAL for tensor in tensors.values())
    return Network(
        file, opset, inputs, weights, model.graph.node, [each.name for each in model.graph.output], is_external
    )


@contextmanager
def _at(place: str) -> Iterator[None]:
    try:
        yield
    except SourceError as fault:
        raise CompileError([fault.at(Span.of_place(place))]) from None


def _separate_weights(whole: onnx.ModelProto) -> tuple[onnx.ModelProto, dict[str, onnx.TensorProto]]:
    """The model without its stored tensors, since ONNX's checker and inliner copy and parse all that they are given."""
    graph = whole.graph
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    if len(tensors) < len(graph.initializer):
        raise ValueError("two initializers have the same name")
    if graph.sparse_initializer:
        raise ValueError("sparse initializers are not supported")
    model = onnx.ModelProto(ir_version=whole.ir_version, opset_import=whole.opset_import, functions=whole.functions)
    nibbles = {name for name, tensor in tensors.items() if tensor.data_type in NIBBLE_TYPES}
    if nibbles:  # ONNX Runtime's quantiser adds them and leaves the version as it was
        model.ir_version = max(model.ir_version, _FIRST_WITH_NIBBLES)
    model.graph.name = graph.name
    model.graph.input.extend(each for each in graph.input if each.name not in tensors)  # older files list them too
    model.graph.input.extend(onnx.helper.make_tensor_value_info(k, v.data_type, v.dims) for k, v in tensors.items())
    model.graph.output.extend(graph.output)
    for node in graph.node:
        is_constant = node.op_type == "Constant" and node.domain in STANDARD_DOMAINS and len(node.output) == 1
        if is_constant and [each.name for each in node.attribute] == ["value"]:
            tensors[node.output[0]] = node.attribute[0].t
            # The node stays, with a small tensor, so that the nodes keep their numbers.
            node = onnx.NodeProto(op_type="Constant", name=node.name, input=node.input, output=node.output)
            node.attribute.append(_SMALL_VALUE)
        model.graph.node.append(node)
        if node.op_type == "GatherBlockQuantized" and not nibbles.isdisjoint(node.input):
            # Once they are read, nothing tells these tensors from packed bytes.
            model.graph.node[-1].attribute.append(onnx.helper.make_attribute("has_nibbles", 1))
        if kind_of_node(node) == "SimplifiedLayerNormalization":  # ONNX Runtime writes its own into ONNX's domain
            model.graph.node[-1].domain = "com.microsoft"
            if all(each.domain != "com.microsoft" for each in model.opset_import):
                model.opset_import.add(domain="com.microsoft", version=1)
    return model, tensors


_SMALL_VALUE = onnx.helper.make_attribute("value", onnx.helper.make_tensor("", onnx.TensorProto.FLOAT, [], [0]))


def _input(info: onnx.ValueInfoProto) -> Input:
    if not info.type.HasField("tensor_type"):
        raise Unsupported("only tensors are supported")
    shape: list[int | str] = []
    for axis, dimension in enumerate(info.type.tensor_type.shape.dim):
        name = dimension.dim_param
        if dimension.HasField("dim_value") and dimension.dim_value >= 0:
            shape.append(dimension.dim_value)
        elif any(map(str.isalpha, name)) and name.lower() not in _PLACEHOLDERS:
            shape.append(name)
        else:
            shape.append(own_name(info.name, axis))
    return Input(info.name, type_of(info.type.tensor_type.elem_type), tuple(shape))


def own_name(input: str, axis: int) -> str:
    """For a dimension that is not known to equal any other."""
    return f"{input}:{axis}"
