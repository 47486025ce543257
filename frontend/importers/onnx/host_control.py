"""If, Loop and Scan where the call decides the path. Python takes the decisions, and calls the compiled subgraphs."""

from __future__ import annotations

import itertools
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import onnx

from akg.dsl.errors import CallError
from akg.dsl.graph.builder import SourceError
from akg.dsl.ir.dtypes import DTYPES
from akg.importers.onnx.builder import axis_in
from akg.importers.onnx.iteration import ScanAxis, attributes_of, declared_step, loop_body, scan_layout
from akg.importers.onnx.reading import Network, place_of
from akg.importers.onnx.subgraphs import RANDOM_STATE, captured_names
from akg.importers.onnx.tensors import array_of
from akg.runtime.weights import Weight

Arrays = Mapping[str, Any]
Runner = Callable[[Arrays], list[Any]]  # gives a network's outputs
Compiler = Callable[[Network, Sequence[str]], Runner]  # for a network, and the names of inputs that it does not declare


class HostNode:
    """`outer` is the network that holds the node, with the constants that the node reads as its weights."""

    def __init__(self, outer: Network, number: int, node: onnx.NodeProto, compile: Compiler) -> None:
        self._outer, self._node, self._compile = outer, node, compile
        self._place, self._attributes = place_of(outer, number, node), attributes_of(node)
        self._constants = {name: weight.array for name, weight in outer.weights.items()}
        self._runners: dict[str, Runner] = {}  # by the attribute that holds the subgraph

    def __call__(self, given: Arrays) -> dict[str, Any]:
        arrays = ChainMap(dict(given), self._constants)
        operands = [np.asarray(arrays[name]) if name else None for name in self._node.input]
        run: Any = {"If": self._branch, "Loop": self._loop, "Scan": self._scan}[self._node.op_type]
        try:
            return dict(zip(self._node.output, run(arrays, *operands), strict=True))
        except SourceError as error:
            raise CallError(f"{self._place}: {error.cause}") from None

    def _branch(self, arrays: Arrays, condition: Any) -> list[Any]:
        return self._run("then_branch" if _only_element(condition) else "else_branch", arrays, [], 0)

    def _loop(self, arrays: Arrays, limit: Any = None, condition: Any = None, *initial: Any) -> list[Any]:
        body, carried = loop_body(self._node)
        states, steps = [np.array(each) for each in initial], []
        goes_on = np.array(True) if condition is None else condition
        for number in itertools.count() if limit is None else range(_only_element(limit)):
            # With neither a limit nor a condition, ONNX's loop never ends; runtimes then heed the body's condition.
            if (condition is not None or limit is None) and not _only_element(goes_on):
                break
            goes_on, *results = self._run("body", arrays, [np.array(number, np.int64), goes_on, *states], number)
            states = results[:carried]
            steps.append(results[carried:])
        outputs = body.output[1 + carried :]
        return states + _stacked(steps, outputs, [ScanAxis(0, False)] * len(outputs))

    def _scan(self, arrays: Arrays, *operands: Any) -> list[Any]:
        layout = scan_layout(self._node, self._outer.opset)
        states, steps = [np.array(each) for each in operands[: layout.state_count]], []
        sequences = [
            np.moveaxis(x, axis_in(x.ndim, each.axis), 0)[:: -1 if each.is_reversed else 1]
            for x, each in zip(operands[layout.state_count :], layout.inputs, strict=True)
        ]
        if len({len(x) for x in sequences}) > 1:
            raise SourceError("the scanned inputs differ in length")
        if not len(sequences[0]):  # one step on zeros shows the shapes of the empty results
            items = [np.zeros(x.shape[1:], x.dtype) for x in sequences]
            step = self._run("body", arrays, [*states, *items], 0)[layout.state_count :]
            pairs = zip(_stacked([step], [], layout.outputs), layout.outputs, strict=True)
            return states + [y.take([], each.axis) for y, each in pairs]
        for number in range(len(sequences[0])):
            results = self._run("body", arrays, [*states, *(x[number, ...] for x in sequences)], number)
            states = results[: layout.state_count]
            steps.append(results[layout.state_count :])
        return states + _stacked(steps, [], layout.outputs)

    def _run(self, attribute: str, arrays: Arrays, arguments: Sequence[Any], iteration: int) -> list[Any]:
        subgraph = self._attributes[attribute]
        own = dict(zip((each.name for each in subgraph.input), arguments, strict=True))
        if attribute not in self._runners:
            self._runners[attribute] = self._compiled(subgraph)
        if RANDOM_STATE in arrays:  # each iteration draws other numbers
            entropy, call = arrays[RANDOM_STATE]
            own[RANDOM_STATE] = np.array([entropy, np.random.default_rng([call, iteration]).integers(2**62)])
        return self._runners[attribute](ChainMap(own, arrays))  # type: ignore[arg-type]

    def _compiled(self, subgraph: onnx.GraphProto) -> Runner:
        captured, constants = captured_names(subgraph), self._outer.weights
        weights = {name: constants[name] for name in captured if name in constants}
        weights |= {each.name: Weight(array_of(each), is_private=True) for each in subgraph.initializer}
        network = replace(
            self._outer,
            file=self._place,
            inputs=[],
            weights=weights,
            nodes=list(subgraph.node),
            numbers=None,
            outputs=[each.name for each in subgraph.output],
        )
        names = [*(each.name for each in subgraph.input), *captured]
        return self._compile(network, [name for name in names if name not in weights])


def _only_element(array: Any) -> Any:
    if (array := np.asarray(array)).size != 1:
        raise SourceError(f"a condition or a trip count must have one element, not {array.size}")
    return array.item()


def _stacked(
    steps: Sequence[Sequence[Any]], declared: Sequence[onnx.ValueInfoProto], axes: Sequence[ScanAxis]
) -> list[Any]:
    """`declared` are the body's outputs, which give the results' types if there were no steps."""
    if not steps:
        if None in (kinds := [declared_step(each) for each in declared]):
            raise SourceError("it ran no iteration, and its body does not declare the types of its outputs")
        return [np.empty((0, *shape), DTYPES[type]) for type, shape in filter(None, kinds)]
    results = []
    for items, each in zip(zip(*steps, strict=True), axes, strict=True):
        if len({item.shape for item in items}) > 1:
            raise SourceError("an output that is stacked changed its shape between iterations")
        results.append(np.stack(items[:: -1 if each.is_reversed else 1], axis_in(items[0].ndim + 1, each.axis)))
    return results
