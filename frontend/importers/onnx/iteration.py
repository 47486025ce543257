"""What the attributes and operands of Loop and Scan mean. Both ways of running them start from here."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import onnx

from akg.dsl.graph.builder import SourceError
from akg.dsl.ir.types import Type
from akg.importers.onnx.tensors import Unsupported, type_of


@dataclass(frozen=True)
class ScanAxis:
    axis: int
    is_reversed: bool


@dataclass(frozen=True)
class ScanLayout:
    body: onnx.GraphProto
    state_count: int
    inputs: Sequence[ScanAxis]
    outputs: Sequence[ScanAxis]


def attributes_of(node: onnx.NodeProto) -> dict[str, Any]:
    return {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}


def scan_layout(node: onnx.NodeProto, opset: int) -> ScanLayout:
    if opset < 9:
        raise Unsupported("the batched Scan of opset 8 is not supported")
    attributes = attributes_of(node)
    body, scanned = attributes["body"], attributes["num_scan_inputs"]
    states = len(node.input) - scanned
    if scanned < 1 or states < 0 or len(body.input) != len(node.input) or len(body.output) != len(node.output):
        raise SourceError("its body must take what it takes and give what it gives, and it must scan an input")

    def axes(side: str, count: int) -> list[ScanAxis]:
        lists = (attributes.get(f"scan_{side}_{name}", [0] * count) for name in ("axes", "directions"))
        return [ScanAxis(axis, bool(direction)) for axis, direction in zip(*lists, strict=True)]

    return ScanLayout(body, states, axes("input", scanned), axes("output", len(body.output) - states))


def loop_body(node: onnx.NodeProto) -> tuple[onnx.GraphProto, int]:
    """The body, and how many values it carries from one iteration to the next."""
    body, carried = attributes_of(node)["body"], max(len(node.input) - 2, 0)
    if len(body.input) != carried + 2 or len(body.output) != len(node.output) + 1 or len(node.output) < carried:
        raise SourceError("its body must take a counter, a condition and the carried values, and give the last two")
    return body, carried


def declared_step(output: onnx.ValueInfoProto) -> tuple[Type, tuple[int, ...]] | None:
    """The type and shape of what each iteration gives, for a loop that has none. A size that is no number is 0."""
    tensor = output.type.tensor_type
    if not tensor.elem_type:
        return None
    return type_of(tensor.elem_type), tuple(max(dimension.dim_value, 0) for dimension in tensor.shape.dim)
