"""A composite kernel as a Graph, in which each op's result is a tensor under the file's name for it."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager

from akg.dsl.errors import CompileError, with_suggestion
from akg.dsl.graph.builder import GraphBuilder, SourceError, Value
from akg.dsl.graph.movement import full
from akg.dsl.ir.graph import Graph
from akg.importers.mindspore import complexes, indexing, movement, pointwise, products, reductions
from akg.importers.mindspore.calls import Call, Primitive
from akg.importers.mindspore.schema import Composite, Malformed, Op, Tensor, op_place
from akg.importers.mindspore.values import convert, fit, literal, reshape, shape_of, volume_of

PRIMITIVES: dict[str, Primitive] = {
    name: primitive
    for module in (pointwise, movement, indexing, reductions, products)
    for name, primitive in module.PRIMITIVES.items()
}
_ON_COMPLEX = complexes.PRIMITIVES | {name: PRIMITIVES[name] for name in ("Reshape", "ExpandDims")}
_ASSIGNMENTS = {"Assign": 2, "InplaceAssign": 3}  # with their numbers of operands


def translate(composite: Composite, file: str) -> Graph:
    """Inputs and outputs are in the file's order. Raises CompileError, which names the file, the op and the field."""
    translator = _Translator(composite, file)
    for number, op in enumerate(composite.op_desc):
        with translator.at(op_place(number, op.name)):
            translator.add(op)
    with translator.at("output_desc"):
        return translator.finish()


def _is_dummy(op: Op) -> bool:
    return op.name == "Assign" or (op.name == "InplaceAssign" and bool(op.attributes.get("fake_output")))


def _primitive(op: Op) -> Primitive:
    if op.name == "Custom":
        raise Malformed("name", "a Custom op carries Python source, which akg never runs")
    known = PRIMITIVES | _ON_COMPLEX
    if op.name not in known:
        raise Malformed("name", with_suggestion(f"there is no primitive {op.name}", op.name, [*known, *_ASSIGNMENTS]))
    if not any(tensor.is_complex for tensor in (*op.inputs, *op.output_desc)):
        return PRIMITIVES.get(op.name, known[op.name])
    if op.name not in _ON_COMPLEX:
        raise Malformed("data_type", f"{op.name} of complex numbers is not supported")
    return _ON_COMPLEX[op.name]


class _Translator:
    def __init__(self, composite: Composite, file: str) -> None:
        self.file, self.graph = file, GraphBuilder(composite.op)
        self.values: dict[str, Value] = {}  # by `tensor_name`, as the assignments so far have left them
        self.dummies = {op.output_desc[0].tensor_name for op in composite.op_desc if _is_dummy(op)}
        with self.at("input_desc"):
            for tensor in composite.inputs:
                self._define(tensor, self.graph.input(tensor.tensor_name, tensor.type, tensor.stored_shape))
        self.inputs = dict(self.values)
        self.outputs = [(tensor, self.graph.reserve(tensor.tensor_name)) for tensor in composite.output_desc]
        self.assigned = {op.inputs[0].tensor_name for op in composite.op_desc if op.name in _ASSIGNMENTS and op.inputs}

    @contextmanager
    def at(self, place: str) -> Iterator[None]:
        with self.graph.at(f"{self.file}: {place}", "part"):
            try:
                yield
            except Malformed as error:
                raise CompileError.at(None, f"{self.file}: {place}: {error}") from None
            except SourceError as error:  # types and attributes were checked here, which leaves the builder the shapes
                raise CompileError.at(None, f"{self.file}: {place}: shape: {error.cause}") from None

    def add(self, op: Op) -> None:
        primitive = None if op.name in _ASSIGNMENTS else _primitive(op)
        if len(op.output_desc) > 1:
            raise Malformed("output_desc", f"there are {len(op.output_desc)} results, but must be 1")
        call = Call(op, self.graph, self.values)
        if primitive is None:
            self._assign(call)
        elif 0 in call.output.shape:
            self._bind(call.output, full(self.graph, call.output.stored_shape, 0, call.output.type))
        else:
            self._bind(call.output, primitive(call))

    def finish(self) -> Graph:
        for tensor, name in self.outputs:
            if tensor.tensor_name not in self.values:
                raise Malformed("tensor_name", f"{tensor.tensor_name} is neither an input nor a result")
            if tensor.tensor_name in self.dummies:  # empty, so that it is neither allocated nor written
                value = full(self.graph, (0,), 0, tensor.type)
            else:
                value = reshape(convert(self.values[tensor.tensor_name], tensor.type), tensor.stored_shape)
            self.graph.output(name, value)
        for tensor_name, parameter in self.inputs.items():
            if tensor_name in self.assigned:
                self.graph.update(parameter, self.values[tensor_name])
        return self.graph.finish()

    def _define(self, tensor: Tensor, value: Value) -> None:
        if tensor.tensor_name in self.values:
            raise Malformed("tensor_name", f"{tensor.tensor_name} is defined twice")
        self.values[tensor.tensor_name] = value

    def _bind(self, result: Tensor, value: Value) -> None:
        value, output_name = convert(value, result.type), self._output_name(result)
        # A file is careless about the shape of a single element, so that is settled only where it matters.
        if output_name or not volume_of(value) == math.prod(result.stored_shape) == 1:
            value = fit(value, result.stored_shape)
        self._define(result, self.graph.named(value, output_name or result.tensor_name))

    def _output_name(self, result: Tensor) -> str | None:
        """That of the output which this result is, as it stands."""
        if result.tensor_name in self.dummies or result.tensor_name in self.assigned:
            return None
        wanted = result.tensor_name, result.type, result.stored_shape
        return next((name for y, name in self.outputs if (y.tensor_name, y.type, y.stored_shape) == wanted), None)

    def _assign(self, call: Call) -> None:
        call.expect(_ASSIGNMENTS[call.op.name])
        if call.operands[0].is_literal:
            raise Malformed("input_desc", "a literal cannot be assigned to")
        call.loose(0)  # checks the target
        target = self.values[target_name := call.operands[0].tensor_name]
        value = fit(convert(call.loose(1), target.type), shape_of(target))
        if call.op.name == "Assign":  # its result may be declared as one element, whatever is assigned
            self._define(call.output, value)
        else:
            self._bind(call.output, literal(self.graph, 0, call.output.type) if _is_dummy(call.op) else call.loose(2))
        self.values[target_name] = value
