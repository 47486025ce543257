"""The primitives that take or give complex numbers, which are stored as a last dimension of two parts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from akg.dsl.graph.builder import Value
from akg.dsl.graph.terms import Term, term, where
from akg.importers.mindspore.calls import Call, Primitive
from akg.importers.mindspore.schema import Malformed
from akg.importers.mindspore.values import common_shape, convert

_Formula = Callable[..., Term]

# The number of operands, and the parts of the result for the operands a + bi and c + di. MindSpore spells out the
# other operations itself.
_FORMULAS: dict[str, tuple[int, list[_Formula]]] = {
    "CReal": (1, [lambda a, b: a]),
    "CImag": (1, [lambda a, b: b]),
    "Neg": (1, [lambda a, b: -a, lambda a, b: -b]),
    "Complex": (2, [lambda a, b, c, d: a, lambda a, b, c, d: c]),
    "Add": (2, [lambda a, b, c, d: a + c, lambda a, b, c, d: b + d]),
    "Sub": (2, [lambda a, b, c, d: a - c, lambda a, b, c, d: b - d]),
    "Mul": (2, [lambda a, b, c, d: a * c - b * d, lambda a, b, c, d: a * d + b * c]),
}


def _by_parts(count: int, formulas: list[_Formula], call: Call) -> Value:
    call.expect(count)
    if call.output.is_complex != (len(formulas) == 2):
        raise Malformed("data_type", f"the result cannot be {call.output.data_type}")
    shape, type = common_shape(call.graph, *(operand.shape for operand in call.operands)), call.output.type
    operands = [convert(call.operand(position), type) for position in range(count)]

    def results(at: Sequence[Term]) -> list[Term]:
        parts = []
        for x, described in zip(operands, call.operands, strict=True):
            if described.is_complex:
                parts += [x.broadcast_at([*at, 0]), x.broadcast_at([*at, 1])]
            else:
                parts += [x.broadcast_at(at), term(0)]
        return [formula(*parts) for formula in formulas]

    if call.output.is_complex:
        return call.graph.define((*shape, 2), lambda *at: where(at[-1] == 0, *results(at[:-1])), type)
    return call.graph.define(shape, lambda *at: results(at)[0], type)


PRIMITIVES: dict[str, Primitive] = {name: partial(_by_parts, *row) for name, row in _FORMULAS.items()}
