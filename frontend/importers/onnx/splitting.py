"""Splits a network where a shape or a path comes from data.

The translator puts off each node that needs the elements of a computed tensor, and every node that depends on it.
Those nodes are the *remainder*: a network of its own, whose inputs the first part computes. There a small tensor of
integers that was needed becomes dynamic sizes, so both parts are compiled once. The remainder may be split again.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace

import onnx

from akg.dsl.graph.builder import Value
from akg.dsl.graph.sizes import Size
from akg.importers.onnx.builder import Known, concrete, is_small
from akg.importers.onnx.reading import Input, Network
from akg.importers.onnx.subgraphs import names_read
from akg.runtime.weights import Weight


@dataclass(frozen=True)
class Split:
    computed: list[str]  # the names of the first part's outputs
    host: Network  # the control flow that Python runs next, with the constants that it reads
    remainder: Network  # it also takes `from_host`, whose types and shapes only the call shows
    from_host: list[str]
    key: Hashable  # equal for equal splits


@dataclass
class Postponed:
    """The nodes that a translation has put off so far, by their numbers."""

    nodes: dict[int, onnx.NodeProto] = field(default_factory=dict)
    host_nodes: dict[int, onnx.NodeProto] = field(default_factory=dict)
    names: set[str] = field(default_factory=set)  # of their outputs
    needed: dict[str, Value] = field(default_factory=dict)  # the tensors whose elements they need

    def add(self, number: int, node: onnx.NodeProto, on_host: bool = False) -> None:
        (self.host_nodes if on_host else self.nodes)[number] = node
        self.names.update(filter(None, node.output))

    def split(self, network: Network, scope: Mapping[str, Value]) -> Split:
        """`scope` has what the first part can give, `needed` included."""
        repeated = _constant_nodes(network, scope, self._read_by(self.nodes))
        nodes = dict(sorted((self.nodes | repeated).items()))
        made = {name for node in nodes.values() for name in node.output}
        # What an earlier part handed on for a node is named after the node's number.
        handed = [name for name in scope if name.startswith(tuple(f"#{number}/" for number in self.nodes))]
        read = [name for name in (*self._read_by(nodes), *handed) if name not in made]
        weights, host_weights = (_weights(network, scope, names) for names in (read, self._read_by(self.host_nodes)))
        given = [name for name in read if name in scope and name not in weights]
        inputs = self._inputs(given, scope)
        direct = {each.name for each in network.inputs}
        computed = [name for name in network.outputs if name not in self.names]
        computed += [name for name in given if name not in direct]
        computed += [name for name in self._read_by(self.host_nodes) if name not in direct and name not in host_weights]
        part = replace(network, sizes_from_inputs=True)
        outputs = [name for name in dict.fromkeys(network.outputs) if name in made and name in self.names]
        small = [(name, w.array) for name, w in (weights | host_weights).items() if name not in network.weights]
        return Split(
            list(dict.fromkeys(computed)),
            replace(part, weights=host_weights, nodes=list(self.host_nodes.values()), numbers=list(self.host_nodes)),
            replace(
                part, inputs=inputs, weights=weights, nodes=list(nodes.values()), numbers=list(nodes), outputs=outputs
            ),
            [name for name in read if name not in scope],
            (
                tuple(nodes),
                tuple(self.host_nodes),
                tuple(inputs),
                tuple((name, array.dtype, array.shape, array.tobytes()) for name, array in small),
            ),
        )

    def _read_by(self, nodes: Mapping[int, onnx.NodeProto]) -> list[str]:
        return list(dict.fromkeys(name for node in nodes.values() for name in names_read(node)))

    def _inputs(self, names: list[str], scope: Mapping[str, Value]) -> list[Input]:
        """Sizes that are one expression here have one name there."""
        fresh, renamed = (f"size{number}" for number in itertools.count()), dict[Size, str]()

        def dimension(size: Size) -> int | str:
            return size if isinstance(size, int) else renamed.get(size) or renamed.setdefault(size, next(fresh))

        needed = {
            value: tuple(next(fresh) for _ in range(math.prod(map(concrete, value.shape))))
            for value in dict.fromkeys(self.needed.values())
            if can_be_sizes(value)
        }
        inputs = []
        for name in names:
            if isinstance(value := scope[name], Known):
                inputs.append(Input(name, value.type, tuple(map(dimension, value.data.flat)), value.data.shape))
            elif value in needed:
                inputs.append(Input(name, value.type, needed[value], tuple(map(concrete, value.shape))))
            else:
                inputs.append(Input(name, value.type, tuple(map(dimension, value.shape))))
        return inputs


def can_be_sizes(value: Value) -> bool:
    return value.type.is_integer and is_small(value.shape)


def _weights(network: Network, scope: Mapping[str, Value], names: list[str]) -> dict[str, Weight]:
    values = {name: value for name in names if isinstance(value := scope.get(name), Known) and not value.is_symbolic}
    return {name: network.weights.get(name) or Weight(value.data, is_private=True) for name, value in values.items()}


def _constant_nodes(network: Network, scope: Mapping[str, Value], wanted: list[str]) -> dict[int, onnx.NodeProto]:
    """The nodes that compute wanted tensors from weights alone. The remainder repeats them, so that they are folded."""
    known = {name for name, value in scope.items() if isinstance(value, Known) and not value.is_symbolic}
    makers: dict[str, tuple[int, onnx.NodeProto]] = {}
    for number, node in network.numbered_nodes():
        if all(name in known or name in makers for name in names_read(node)):
            makers |= {name: (number, node) for name in node.output if name in scope and name not in known}
    nodes, waiting = {}, list(wanted)
    while waiting:
        if (maker := makers.get(waiting.pop())) and maker[0] not in nodes:
            nodes[maker[0]] = maker[1]
            waiting += names_read(maker[1])
    return nodes
