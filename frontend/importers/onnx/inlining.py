"""If, Loop and Scan as part of the Graph: the branch that is known to be taken, and short loops unrolled."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import onnx

from akg.dsl.graph import movement
from akg.dsl.graph.builder import Value
from akg.dsl.graph.movement import replaced
from akg.dsl.graph.sizes import Size
from akg.dsl.ir.types import Type
from akg.importers.onnx.builder import NeedsHost, OnnxBuilder, Unknown, axis_in, concrete
from akg.importers.onnx.iteration import ScanAxis, attributes_of, loop_body, scan_layout
from akg.importers.onnx.movement import reshape

Inliner = Callable[[onnx.GraphProto, Sequence[Value]], list[Value]]  # adds a subgraph's nodes, for these inputs

_MOST_UNROLLED_NODES = 400  # beyond that, compiling the copies costs more than calling one compiled body saves
_MOST_NODES_WITHOUT_HOST = 100_000


def _known(graph: OnnxBuilder, value: Value) -> Size:
    try:
        (element,) = graph.elements(value)
    except Unknown:
        if graph.has_host:
            raise NeedsHost from None
        raise
    return element  # type: ignore[no-any-return]


def _unrolled(graph: OnnxBuilder, count: Size, body: onnx.GraphProto) -> int:
    if graph.has_host and not (isinstance(count, int) and 0 < count * len(body.node) <= _MOST_UNROLLED_NODES):
        raise NeedsHost
    if concrete(count) * max(len(body.node), 1) > _MOST_NODES_WITHOUT_HOST:
        raise NeedsHost
    return concrete(count)


def _stack(graph: OnnxBuilder, steps: Sequence[Value], along: ScanAxis) -> Value:
    axis = axis_in(steps[0].rank + 1, along.axis)
    slices = [reshape(graph, step, (*step.shape[:axis], 1, *step.shape[axis:])) for step in steps]
    return movement.concatenate(slices[::-1] if along.is_reversed else slices, axis)


def _branch(graph: OnnxBuilder, node: onnx.NodeProto, inline: Inliner, condition: Value) -> list[Value]:
    return inline(attributes_of(node)["then_branch" if _known(graph, condition) else "else_branch"], [])


def _loop(
    graph: OnnxBuilder,
    node: onnx.NodeProto,
    inline: Inliner,
    limit: Value | None = None,
    condition: Value | None = None,
    *initial: Value,
) -> list[Value]:
    body, carried = loop_body(node)
    if limit is None:
        raise NeedsHost
    states, steps, goes_on = list(initial), [], condition or graph.known(True, Type.BOOL)
    for number in range(_unrolled(graph, _known(graph, limit), body)):
        if condition and not _known(graph, goes_on):
            break
        goes_on, *results = inline(body, [graph.known(number, Type.I64), goes_on, *states])
        states = results[:carried]
        steps.append(results[carried:])
    if not steps:
        raise NeedsHost
    return states + [_stack(graph, each, ScanAxis(0, False)) for each in zip(*steps, strict=True)]


def _scan(graph: OnnxBuilder, node: onnx.NodeProto, inline: Inliner, *operands: Value) -> list[Value]:
    layout = scan_layout(node, graph.opset)
    states, sequences = list(operands[: layout.state_count]), operands[layout.state_count :]
    axes = [axis_in(x.rank, each.axis) for x, each in zip(sequences, layout.inputs, strict=True)]
    length = sequences[0].shape[axes[0]]
    for x, axis in zip(sequences, axes, strict=True):
        length = graph.require_equal(length, x.shape[axis], "the scanned inputs differ in length")
    steps = []
    for number in range(count := _unrolled(graph, length, layout.body)):
        items = [
            reshape(
                graph,
                movement.narrow(x, axis, count - 1 - number if each.is_reversed else number, 1),
                replaced(x.shape, axis),
            )
            for x, axis, each in zip(sequences, axes, layout.inputs, strict=True)
        ]
        results = inline(layout.body, [*states, *items])
        states = results[: layout.state_count]
        steps.append(results[layout.state_count :])
    if not steps:
        raise NeedsHost
    return states + [_stack(graph, *pair) for pair in zip(zip(*steps, strict=True), layout.outputs, strict=True)]


CONTROL_FLOW: dict[str, Callable[..., list[Value]]] = {"If": _branch, "Loop": _loop, "Scan": _scan}
