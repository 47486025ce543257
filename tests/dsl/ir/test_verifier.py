import pytest

from akg import InternalError
from akg.dsl.errors import Span
from akg.dsl.ir.expression import Axis, Load, Tensor, constant
from akg.dsl.ir.index import index, symbol
from akg.dsl.ir.program import Assign, Interface, Origin, Parameter, Program
from akg.dsl.ir.types import Type
from akg.dsl.ir.verifier import verify_program

i = symbol("i")
y = Tensor("y", Type.F32, (index(3),))
one = constant(1, Type.F32)


@pytest.mark.parametrize(
    ("target", "value", "rule"),
    [
        (Load(y, (symbol("k"),)), one, "every symbol is bound"),
        (Load(y, (i, i)), one, "a subscript for each dimension"),
        (Load(y, (i,)), constant(1, Type.I32), "a store does not convert"),
    ],
)
def test_illegal_programs_are_caught(target, value, rule):
    statement = Assign((Axis(i.atom, index(3)),), target, value, Origin(Span("f.akg", 1, 1, 1, "")))
    with pytest.raises(InternalError, match=rule):
        verify_program(Program(Interface("f", (Parameter(y, "out"),)), (statement,)))
