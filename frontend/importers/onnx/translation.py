"""A model as one Graph, named `model`, which takes the inputs and then the weights."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from akg.compiler.shapes import Pattern
from akg.dsl.errors import CompileError, Diagnostic, Span
from akg.dsl.graph.builder import SourceError, Value
from akg.dsl.graph.sizes import SymbolicSize
from akg.dsl.ir.graph import Graph
from akg.importers.onnx.builder import OnnxBuilder, Unknown
from akg.importers.onnx.nodes import add_node
from akg.importers.onnx.reading import Network
from akg.runtime.weights import Weight

Dimension = tuple[int, int]  # the number of an input, and an axis of it


@dataclass(frozen=True)
class Translation:
    graph: Graph
    weights: dict[str, Weight]  # the graph's last inputs


class NeedsArguments(CompileError):
    """The model can be translated only for given values of these inputs, or given sizes of these dimensions."""

    inputs: frozenset[int] = frozenset()
    dimensions: frozenset[Dimension] = frozenset()


class Inconclusive(CompileError):
    """A node failed for the symbolic sizes as they were named, but it may be valid for the sizes of a call."""


def translate(
    network: Network,
    shapes: Sequence[Pattern] | None = None,
    values: Mapping[int, Any] | None = None,
    widens_bf16: bool = False,
) -> Translation:
    """For the declared shapes or the given ones, and for given values of some inputs, by their numbers.

    Raises CompileError, which names the node and the cause.
    """
    shapes = [each.shape for each in network.inputs] if shapes is None else shapes
    return _Translator(network, shapes, OnnxBuilder(widens_bf16)).run(values or {})


class _Translator:
    def __init__(self, network: Network, shapes: Sequence[Pattern], graph: OnnxBuilder) -> None:
        self.network, self.shapes, self.graph = network, shapes, graph
        self.sizes: dict[str, SymbolicSize] = {}
        self.numbers: dict[str, int] = {}  # of the inputs, by their names in the graph

    def run(self, values: Mapping[int, Any]) -> Translation:
        network, graph = self.network, self.graph
        scope: dict[str, Value] = {}
        for number, each in enumerate(network.inputs):
            with self._at(f"input {each.name}"):
                scope[each.name] = self._input(number)
                if number in values:
                    scope[each.name] = graph.known(values[number], each.type)
        outputs = [(graph.reserve(name), name) for name in network.outputs]
        for name, weight in network.weights.items():
            with self._at(f"weight {name}"):
                scope[name] = graph.stored(re.sub(r"^\W+", "", name), weight)
        for number, node in enumerate(network.nodes):
            if node.op_type != "Constant" or node.output[0] not in scope:
                stem = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", node.op_type).lower()
                with self._at(f"node {node.name or number} ({node.op_type})", f"{stem}_{number}"):
                    add_node(graph, node, network.opset, scope)
        for reserved, name in outputs:
            with self._at(f"output {name}"):
                graph.output(reserved, scope[name])
        finished = graph.finish()
        return Translation(finished, {name: graph.bound_weights[name] for name in graph.weights})

    def _input(self, number: int) -> Value:
        declared, shape = self.network.inputs[number], self.shapes[number]
        for size in shape:
            if isinstance(size, str) and size not in self.sizes:
                self.sizes[size] = self.graph.size(size)
        value = self.graph.input(
            declared.name, declared.type, [self.sizes[n] if isinstance(n, str) else n for n in shape]
        )
        self.numbers[self.graph.tensor_of(value).name] = number
        return value

    @contextmanager
    def _at(self, part: str, stem: str = "value") -> Iterator[None]:
        place = f"{self.network.file}: {part}"
        try:
            with self.graph.at(place, stem), np.errstate(all="ignore"):
                try:
                    yield
                # ONNX's checker looks at no shape or value, and the converters check only the likely mistakes.
                except (ArithmeticError, LookupError, TypeError, ValueError) as error:
                    raise SourceError(f"its inputs or attributes are invalid: {error}") from None
        except Unknown as unknown:
            raise self._need(place, unknown) from None
        except CompileError as error:
            raise (Inconclusive(error.diagnostics) if self.graph.is_inconclusive else error) from None

    def _need(self, place: str, unknown: Unknown) -> NeedsArguments:
        inputs = [self.numbers[name] for name in unknown.inputs]
        names = [name for name, size in self.sizes.items() if str(size) in unknown.sizes]
        if inputs:
            cause = f"the values of {', '.join(self.network.inputs[number].name for number in inputs)}"
        else:
            cause = f"the value of the size {', '.join(names)}"
        fix = "make it constant, or use akg.from_onnx, which specialises the model at each call"
        need = NeedsArguments([Diagnostic(Span.of_place(place), f"a shape, axis or setting depends on {cause}", fix)])
        need.inputs = frozenset(inputs)
        need.dimensions = frozenset(
            (number, axis)
            for number, shape in enumerate(self.shapes)
            for axis, size in enumerate(shape)
            if size in names
        )
        return need
