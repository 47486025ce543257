import itertools
import operator

from hypothesis import given, settings
from hypothesis import strategies as st

from akg.dsl.ir.expression import TRUE, Axis, Reduction, constant, value_of
from akg.dsl.ir.index import Symbol, evaluate, greatest, index, least, symbol
from akg.dsl.ir.ranges import Ranges, Simplifier, without_remainders
from akg.dsl.ir.traversal import substitute
from akg.dsl.ir.types import Type

i, j, n = symbol("i"), symbol("j"), symbol("n")
RANGES = Ranges([Axis(i.atom, n), Axis(j.atom, index(4))])
POINTS = [{n.atom: c, i.atom: a, j.atom: b} for c in (1, 2, 7) for a, b in itertools.product(range(c), range(4))]

# Each operation on indices, beside its meaning on Python's integers.
OPERATIONS = [
    (operator.add, operator.add),
    (operator.sub, operator.sub),
    (operator.mul, operator.mul),
    (operator.floordiv, lambda a, b: a // b if b else 0),
    (operator.mod, lambda a, b: a % b if b else 0),
    (least, min),
    (greatest, max),
]
leaves = st.sampled_from([i, j, n]).map(lambda s: (s, [point[s.atom] for point in POINTS]))
leaves |= st.integers(-8, 12).map(lambda c: (index(c), [c] * len(POINTS)))


def combine(operations, left, right):
    return operations[0](left[0], right[0]), list(map(operations[1], left[1], right[1]))


indices = st.recursive(
    leaves, lambda parts: st.builds(combine, st.sampled_from(OPERATIONS), parts, parts), max_leaves=8
)


@settings(max_examples=600, derandomize=True, deadline=None)
@given(indices)
def test_canonical_forms_bounds_and_simplification_agree_with_python(case):
    value, expected = case
    assert [evaluate(value, point) for point in POINTS] == expected
    assert [evaluate(Simplifier(RANGES)(value), point) for point in POINTS] == expected
    assert RANGES.lowest(value) <= min(expected)
    assert RANGES.highest(value) >= max(expected)


def test_equal_indices_are_one_object():
    assert (i + j) * 2 - j is j + 2 * i
    assert (8 * i + 4) // 4 is 2 * i + 1


def test_ranges_undo_a_reshape():
    assert Simplifier(RANGES)((4 * i + j) // 8) is i // 2
    assert Simplifier(RANGES)((n * j + i) % n) is i


def test_signed_zeros_are_different_constants():
    assert constant(0.0, Type.F32) is not constant(-0.0, Type.F32)


def test_substitution_does_not_capture_a_reduced_axis():
    total = Reduction("sum", (Axis(Symbol("j"), n),), value_of(i + j), TRUE)
    assert substitute(total, {i.atom: j}).symbols == {j.atom, n.atom}


def test_a_position_that_is_cut_into_three_adds_up_again():
    """Even where a block's start is a multiple of the innermost size, and so has left one of the quotients."""
    position = i + 20 * n
    assert without_remainders(position // 35 * 35 + position // 5 % 7 * 5 + position % 5) is position
