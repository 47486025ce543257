"""A composite kernel as one operator, with a statement for each op."""

from __future__ import annotations

import math
from dataclasses import dataclass

from akg.composite import complexes, indexing, movement, pointwise, reductions
from akg.composite.calls import Call, Primitive
from akg.composite.schema import Composite, Malformed, Op, Tensor, op_place
from akg.composite.terms import Body, Term, zero
from akg.dsl.errors import CompileError, with_suggestion

PRIMITIVES = pointwise.PRIMITIVES | movement.PRIMITIVES | indexing.PRIMITIVES | reductions.PRIMITIVES
_ON_COMPLEX = complexes.PRIMITIVES | {name: PRIMITIVES[name] for name in ("Reshape", "ExpandDims")}
_ASSIGNMENTS = {"Assign": 2, "InplaceAssign": 3}  # with their numbers of operands
_WIDTH = 120


@dataclass(frozen=True)
class Translation:
    name: str  # of the operator, whose parameters and outputs are in the order of the file's
    text: str


def translate(composite: Composite, file: str) -> Translation:
    """Raises CompileError, which names the file, the op and the field."""
    place = "input_desc"
    try:
        translator = _Translator(composite)
        for number, op in enumerate(composite.op_desc):
            place = op_place(number, op.name)
            translator.add(op)
        place = "output_desc"
        return translator.finish()
    except Malformed as fault:
        raise CompileError.at(None, f"{file}: {place}: {fault}") from None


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
    def __init__(self, composite: Composite) -> None:
        self.composite, self.body = composite, Body()
        self.name = self.body.fresh(composite.op)
        self.values: dict[str, Term] = {}  # by `tensor_name`
        self.updated: set[str] = set()
        self.dummies = {op.output_desc[0].tensor_name for op in composite.op_desc if _is_dummy(op)}
        self.inputs = [self._define(tensor, self._declare(tensor)) for tensor in composite.inputs]
        self.outputs = [self._declare(tensor, tensor.tensor_name in self.dummies) for tensor in composite.output_desc]

    def _declare(self, tensor: Tensor, is_dummy: bool = False) -> Term:
        """A dummy is empty, so that it is neither allocated nor written."""
        name = self.body.fresh(tensor.tensor_name)
        return self.body.declare(name, tensor.type, (0,) if is_dummy else tensor.stored_shape)

    def _define(self, tensor: Tensor, term: Term) -> Term:
        if tensor.tensor_name in self.values:
            raise Malformed("tensor_name", f"{tensor.tensor_name} is defined twice")
        return self.values.setdefault(tensor.tensor_name, term)

    def _name_for(self, result: Tensor) -> str:
        """That of the output that it is, if it can be computed there."""
        for tensor, output in zip(self.composite.output_desc, self.outputs, strict=True):
            same = (output.type, output.shape) == (result.type, result.stored_shape)
            if tensor.tensor_name == result.tensor_name and same and tensor.tensor_name not in self.dummies:
                return output.text
        return self.body.fresh(result.tensor_name)

    def add(self, op: Op) -> None:
        primitive = None if op.name in _ASSIGNMENTS else _primitive(op)
        if len(op.output_desc) > 1:
            raise Malformed("output_desc", f"there are {len(op.output_desc)} results, but must be 1")
        call = Call(op, self.body, self.values, self._name_for(op.output_desc[0]))
        if primitive is None:
            self._assign(call)
        else:
            self._bind(call, zero(call.output.type) if 0 in call.output.shape else primitive(call))

    def _bind(self, call: Call, term: Term) -> None:
        term, shape = term.converted(call.output.type), call.output.stored_shape
        # A file is careless about the shape of a single element, so that is settled only where it matters.
        if call.name in self.body.tensors or not term.size == math.prod(shape) == 1:
            term = self.body.fit(term, shape)
        self._define(call.output, self.body.assign(call.name, term))

    def _assign(self, call: Call) -> None:
        call.expect(_ASSIGNMENTS[call.op.name])
        if call.operands[0].is_literal:
            raise Malformed("input_desc", "a literal cannot be assigned to")
        call.loose(0)
        target = self.values[call.operands[0].tensor_name]
        value = self.body.fit(call.loose(1).converted(target.type), target.shape)
        if call.op.name == "InplaceAssign":
            self._bind(call, zero(call.output.type) if _is_dummy(call.op) else call.loose(2))
        else:  # its result may be declared as one element, whatever is assigned
            self._define(call.output, self.body.assign(call.name, value))
        self.body.assign(target.text, value)
        self.updated.add(target.text)

    def finish(self) -> Translation:
        for tensor, output in zip(self.composite.output_desc, self.outputs, strict=True):
            if tensor.tensor_name not in self.values:
                raise Malformed("tensor_name", f"{tensor.tensor_name} is neither an input nor a result")
            if tensor.tensor_name in self.dummies:
                self.body.write(output.text, f"{output.text} = {zero(output.type).text}  # a dummy")
            else:
                value = self.values[tensor.tensor_name].converted(output.type)
                self.body.assign(output.text, self.body.reshape(value, output.shape))
        inputs = [f"{'inout ' * (x.text in self.updated)}{x.text}: {x.declared}" for x in self.inputs]
        outputs = [f"{y.text}: {y.declared}" for y in self.outputs]
        head = f"op {self.name}({', '.join(inputs)}) -> ({', '.join(outputs)}) {{"
        if len(head) > _WIDTH:
            head = f"op {self.name}({_listed(inputs)}) -> ({_listed(outputs)}) {{"
        lines = self.body.lines(term.text for term in self.inputs + self.outputs)
        return Translation(self.name, "\n  ".join([head, *lines]) + "\n}\n")


def _listed(parameters: list[str]) -> str:
    return "".join(f"\n  {parameter}," for parameter in parameters) + "\n" * bool(parameters)
