"""A model as one Graph, named `model`, which takes the inputs and then the weights."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx

from akg.compiler.shapes import Pattern
from akg.dsl.errors import CompileError, Diagnostic, Span
from akg.dsl.graph.builder import SourceError, Value
from akg.dsl.graph.sizes import Size, SymbolicSize
from akg.dsl.ir.graph import Graph
from akg.dsl.ir.types import Type
from akg.importers.onnx.builder import NeedsHost, OnnxBuilder, Unknown
from akg.importers.onnx.nodes import add_node
from akg.importers.onnx.reading import Network, place_of
from akg.importers.onnx.splitting import Postponed, Split, can_be_sizes
from akg.importers.onnx.subgraphs import names_read
from akg.importers.onnx.tensors import Unsupported
from akg.runtime.weights import Weight

Dimension = tuple[int, int]  # the number of an input, and an axis of it


@dataclass(frozen=True)
class Translation:
    graph: Graph
    weights: dict[str, Weight]  # the graph's last inputs
    # The graph does not take the inputs that are arrays of sizes. After the others it takes a vector of bools for each
    # of these elements of theirs, as long as the element says.
    carried_sizes: Sequence[Dimension] = ()
    split: Split | None = None  # if the graph is only the first part of the network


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
    may_split: bool = False,
) -> Translation:
    """For the declared shapes or the given ones, and for given values of some inputs, by their numbers.

    Raises CompileError, which names the node and the cause.
    """
    shapes = [each.shape for each in network.inputs] if shapes is None else shapes
    return _Translator(network, shapes, OnnxBuilder(widens_bf16), may_split).run(values or {})


class _Translator:
    def __init__(self, network: Network, shapes: Sequence[Pattern], graph: OnnxBuilder, may_split: bool) -> None:
        self.network, self.shapes, self.graph, self.may_split = network, shapes, graph, may_split
        self.sizes: dict[str, SymbolicSize] = {}
        self.numbers: dict[str, int] = {}  # of the inputs, by their names in the graph
        self.postponed = Postponed()

    def run(self, values: Mapping[int, Any]) -> Translation:
        network, graph, scope = self.network, self.graph, self.graph.scope
        for number, each in enumerate(network.inputs):
            with self._at(f"{network.file}: input {each.name}"):
                scope[each.name] = self._input(number)
                if number in values:
                    scope[each.name] = graph.known(values[number], each.type)
        carried = self._carry_sizes()
        outputs = [(graph.reserve(name), name) for name in network.outputs]
        for name, weight in network.weights.items():
            with self._at(f"{network.file}: weight {name}"):
                scope[name] = graph.stored(re.sub(r"^\W+", "", name), weight)
        for number, node in network.numbered_nodes():
            if node.op_type != "Constant" or node.output[0] not in scope:
                stem = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", node.op_type).lower()
                with self._at(place_of(network, number, node), f"{stem}_{number}"):
                    self._node(number, node)
        scope.update(self.postponed.needed)
        split = self.postponed.split(network, scope) if self.postponed.nodes or self.postponed.host_nodes else None
        for reserved, name in [(graph.reserve(name), name) for name in split.computed] if split else outputs:
            with self._at(f"{network.file}: output {name}"):
                graph.output(reserved, scope[name])
        finished = graph.finish()
        return Translation(finished, {name: graph.bound_weights[name] for name in graph.weights}, carried, split)

    def _node(self, number: int, node: onnx.NodeProto) -> None:
        postponed, self.graph.has_host = self.postponed, self.may_split
        if postponed.names and not postponed.names.isdisjoint(names_read(node)):
            return postponed.add(number, node)
        try:
            add_node(self.graph, node, self.network.opset, self.graph.scope, f"#{number}/")
        except NeedsHost:
            if not self.graph.has_host:
                cause = "a loop is supported here only with a constant trip count, neither 0 nor large"
                raise Unsupported(cause, "" if self.may_split else "use akg.from_onnx") from None
            postponed.add(number, node, on_host=True)
        except Unknown as unknown:
            if not (self.may_split and unknown.name and unknown.value) or self._is_specialised(unknown.value):
                raise
            postponed.add(number, node)
            postponed.needed[unknown.name] = unknown.value

    def _is_specialised(self, value: Value) -> bool:
        """Whether the network is translated for each value of this tensor, which it needs, rather than split."""
        is_input = value.tensor is not None and value.tensor.name in self.numbers
        return is_input and not (self.network.sizes_from_inputs and can_be_sizes(value))

    def _sizes(self, number: int) -> list[Size]:
        for size in self.shapes[number]:
            if isinstance(size, str) and size not in self.sizes:
                self.sizes[size] = self.graph.size(size)
        return [self.sizes[size] if isinstance(size, str) else size for size in self.shapes[number]]

    def _input(self, number: int) -> Value:
        declared, sizes = self.network.inputs[number], self._sizes(number)
        if declared.array_of_sizes is not None:
            return self.graph.known(np.array(sizes, object).reshape(declared.array_of_sizes), declared.type)
        value = self.graph.input(declared.name, declared.type, sizes)
        self.numbers[self.graph.tensor_of(value).name] = number
        return value

    def _carry_sizes(self) -> list[Dimension]:
        """Adds an unread input for each size that no tensor's shape shows."""
        shown = {size for number in self.numbers.values() for size in self.shapes[number]}
        hidden = {
            size: (number, axis)
            for number, shape in enumerate(self.shapes)
            for axis, size in enumerate(shape)
            if isinstance(size, str) and size not in shown
        }
        for size in hidden:
            self.graph.input(f"with_{size}", Type.BOOL, [self.sizes[size]])
        return list(hidden.values())

    @contextmanager
    def _at(self, place: str, stem: str = "value") -> Iterator[None]:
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
        fix = "make it constant, or use akg.from_onnx, which splits or specialises the model"
        need = NeedsArguments([Diagnostic(Span.of_place(place), f"a shape, axis or setting depends on {cause}", fix)])
        need.inputs = frozenset(inputs)
        need.dimensions = frozenset(
            (number, axis)
            for number, shape in enumerate(self.shapes)
            for axis, size in enumerate(shape)
            if size in names
        )
        return need
