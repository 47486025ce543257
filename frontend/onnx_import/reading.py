"""Reads and checks a model, and finds the operators in it that akg lacks."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import onnx
import onnx.inliner
from google.protobuf.message import DecodeError

from akg.dsl.errors import CallError, CompileError
from akg.onnx_import import indexing, movement, pointwise, reductions, resizing, windows

CONVERTERS = {
    name: converter
    for module in (indexing, movement, pointwise, reductions, resizing, windows)
    for name, converter in module.CONVERTERS.items()
}
# Translated through the definitions in other operators that ONNX gives them.
EXPANDED = ("Attention", "CenterCropPad", "MeanVarianceNormalization", "NegativeLogLikelihoodLoss", "RotaryEmbedding")
OPERATORS = sorted([*CONVERTERS, *EXPANDED])

_STANDARD = ("", "ai.onnx")
_OLDEST_OPSET = 7  # the first with NumPy's broadcasting


@dataclass(frozen=True)
class Network:
    file: str
    graph: onnx.GraphProto
    opset: int

    @property
    def inputs(self) -> list[onnx.ValueInfoProto]:
        """Without the weights, which older files list among them."""
        weights = {tensor.name for tensor in self.graph.initializer}
        return [each for each in self.graph.input if each.name not in weights]


def read(source: str | os.PathLike[str] | onnx.ModelProto) -> Network:
    """Raises CompileError, which lists every unsupported operator."""
    if not isinstance(source, str | os.PathLike | onnx.ModelProto):
        raise CallError(f"from_onnx takes a path or an onnx.ModelProto, not {type(source).__name__}")
    file = (source.graph.name or "model") if isinstance(source, onnx.ModelProto) else os.fspath(source)
    try:
        model = source if isinstance(source, onnx.ModelProto) else onnx.load(file, format="protobuf")
        model = onnx.inliner.inline_local_functions(model) if model.functions else model
        if lacking := Counter(_unsupported(model.graph)):
            names = ", ".join(f"{name} ({count})" for name, count in sorted(lacking.items()))
            raise CompileError.at(None, f"{file}: these operators are not supported: {names}")
        onnx.checker.check_model(source if isinstance(source, onnx.ModelProto) else file)
    except OSError as error:
        raise CompileError.at(None, f"cannot read {file}: {error.strerror}") from None
    except (DecodeError, ValueError, onnx.checker.ValidationError) as error:
        raise CompileError.at(None, f"{file} is not a valid ONNX model: {error}") from None
    newest = onnx.defs.onnx_opset_version()
    opset = next((each.version for each in model.opset_import if each.domain in _STANDARD), newest)
    if not _OLDEST_OPSET <= opset <= newest:
        raise CompileError.at(None, f"{file}: opset {opset} is not supported, only {_OLDEST_OPSET} to {newest}")
    return Network(file, model.graph, opset)


def _unsupported(graph: onnx.GraphProto) -> Iterator[str]:
    for node in graph.node:
        if node.domain not in _STANDARD:
            yield f"{node.domain}.{node.op_type}"
        elif node.op_type not in OPERATORS:
            yield node.op_type
        for attribute in node.attribute:
            yield from _unsupported(attribute.g)
