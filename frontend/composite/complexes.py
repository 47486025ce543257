"""The primitives that take or give complex numbers, which are stored as a last dimension of two parts."""

from __future__ import annotations

from functools import partial

from akg.composite.calls import Call, Primitive
from akg.composite.schema import Malformed
from akg.composite.terms import Term, common_shape
from akg.drafts import indices

# The parts of the result, for the operands a + bi and c + di. MindSpore spells out the other operations itself.
_FORMULAS = {
    "CReal": (1, ["{a}"]),
    "CImag": (1, ["{b}"]),
    "Neg": (1, ["-{a}", "-{b}"]),
    "Complex": (2, ["{a}", "{c}"]),
    "Add": (2, ["{a} + {c}", "{b} + {d}"]),
    "Sub": (2, ["{a} - {c}", "{b} - {d}"]),
    "Mul": (2, ["{a} * {c} - {b} * {d}", "{a} * {d} + {b} * {c}"]),
}


def _by_parts(count: int, formulas: list[str], call: Call) -> Term:
    call.expect(count)
    if call.output.is_complex != (len(formulas) == 2):
        raise Malformed("data_type", f"the result cannot be {call.output.data_type}")
    shape, type = common_shape(*(operand.shape for operand in call.operands)), call.output.type
    at, parts = indices(len(shape)), []
    for position, operand in enumerate(call.operands):
        x = call.body.named(call.term(position).converted(type))
        own = ["0" if size == 1 else index for index, size in zip(at[::-1], operand.shape[::-1], strict=False)][::-1]
        if operand.is_complex:
            parts += [call.body.element(x, [*own, part]) for part in "01"]
        else:
            parts += [call.body.element(x, own), "0"]
    texts = [formula.format(**dict(zip("abcd", parts, strict=False))) for formula in formulas]
    if call.output.is_complex:
        return Term(f"{texts[0]} if k == 0 else {texts[1]}", type, (*shape, 2), (*at, "k"))
    return Term(texts[0], type, shape, at)


PRIMITIVES: dict[str, Primitive] = {name: partial(_by_parts, *row) for name, row in _FORMULAS.items()}
