import math
import tracemalloc

import numpy as np
import pytest

import akg
from akg.dsl.errors import Span
from akg.dsl.ir.expression import Axis, Load, Tensor
from akg.dsl.ir.index import Symbol, index
from akg.dsl.ir.program import Assign, Interface, Origin, Parameter, Program
from akg.dsl.ir.types import Type
from akg.dsl.reference import evaluate, run_program, statements

nan, inf = math.nan, math.inf


@pytest.fixture(params=[3, evaluate.POINTS_AT_ONCE])
def run(request, monkeypatch):
    """Results must not depend on how the points are cut into pieces."""
    for module in (evaluate, statements):
        monkeypatch.setattr(module, "POINTS_AT_ONCE", request.param)
    return call


def call(source, *arguments):
    return akg.loads(f"op f{source}", target="reference").f(*arguments)


def test_an_arm_that_is_not_chosen_cannot_fault(run):
    source = "(x: i32[N], at: i32[M]) -> (y: i32[M]) { y[i] = x[at[i]] if at[i] >= 0 and x[at[i]] > 5 else -1 }"
    assert run(source, [4, 9], [1, -7, 0, -1, 1]).tolist() == [9, -1, -1, -1, 9]
    assert run(source, np.zeros(0, np.int32), [-1]).tolist() == [-1]
    with pytest.raises(akg.BoundsError, match="index 2 is out of range for dimension 0 of x, whose size is 2"):
        run(source, [4, 9], [1, -7, 0, 2, 3])


def test_a_check_shared_by_two_arms_counts_in_each(run):
    source = "(x: i32[N], at: i32[M]) -> (y: i32[M]) { y[i] = x[at[i]] if i < 1 else -x[at[i]] }"
    with pytest.raises(akg.BoundsError, match="index 5"):
        run(source, [4], [0, 5])


def test_ranges_may_come_from_data(run):
    source = """(x: i32[N], at: i64[R + 1]) -> (y: i32[R]) {
      y[r] = sum(x[p] for p in range(at[r], at[r + 1])) if at[r + 1] < 100 else -1
    }"""
    assert run(source, [1, 2, 4, 8, 16], [0, 2, 2, 5, 1, 2**60]).tolist() == [3, 0, 28, 0, -1]
    with pytest.raises(akg.BoundsError, match="index 5"):
        run(source, [1, 2, 4, 8, 16], [0, 6])


def test_reductions_nest_over_triangles(run):
    x = np.random.default_rng(0).integers(-9, 9, (5, 7), np.int32)
    source = """(x: i32[M, N]) -> (y: i32[M]) {
      y[i] = sum(x[i, j] * max(x[k, l] for k in range(i + 1), l in range(j + 1)) - min(x[i, l] for l) for j if j != 2)
    }"""
    want = [sum(x[i, j] * x[: i + 1, : j + 1].max() - x[i].min() for j in range(7) if j != 2) for i in range(5)]
    assert run(source, x).tolist() == want


def test_argmax_gives_the_first_best_of_the_points_that_count(run):
    x = [[9, 1, 7, 2, 7, 7], [0, 1, 2, nan, 9, nan], [5, -inf, -inf, -inf, -inf, -inf]]
    source = "(x: f32[M, N]) -> (y: i64[M]) { y[i] = arg%s(x[i, j] for j if j > %d) }"
    assert run(source % ("max", 0), x).tolist() == [2, 3, 1]
    assert run(source % ("min", 1), x).tolist() == [3, 3, 2]
    assert run(source % ("max", 9), x).tolist() == [-1, -1, -1]


@pytest.mark.parametrize(("kind", "want"), [("sum", 0), ("prod", 1), ("max", -inf), ("min", inf), ("mean", nan)])
def test_empty_reductions(kind, want):
    got = call(f"(x: f32[M, N]) -> (y: f32[M]) {{ y[i] = {kind}(x[i, j] for j) }}", np.zeros((2, 0), np.float32))
    np.testing.assert_array_equal(got, [want, want])


def test_reads_happen_before_writes(run):
    x = np.arange(20, dtype=np.int32).reshape(4, 5)
    want = x + x[::-1, ::-1]
    run("(inout x: i32[M, N]) { x[i, j] += x[M - 1 - i, N - 1 - j] }", x)
    assert x.tolist() == want.tolist()


@pytest.mark.parametrize(("sign", "want"), [("=", [3, 2, 2]), ("+=", [6, 2, 8]), ("**=", [8, 2, 256])])
def test_scatters_take_effect_in_order(run, sign, want):
    source = f"(x: i32[N], at: i32[N]) -> (y: i32[3]) {{ y = 2; y[at[i]] {sign} x[i] }}"
    assert run(source, [1, 2, 2, 3, 2], [0, 2, 2, 0, 2]).tolist() == want


def test_a_long_sum_is_accurate_in_bounded_memory():
    tracemalloc.start()
    got = call("(x: f64[N]) -> (y: f64) { y = sum(x[i] * x[j] for i, j) }", np.full(3000, 0.1))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert got == pytest.approx(0.1 * 0.1 * 3000**2, rel=1e-15)
    assert peak < 8 * 3000**2 / 4


def test_a_wrong_proof_is_exposed():
    x, y = (Tensor(name, Type.F32, (index(3),)) for name in "xy")
    axis = Axis(Symbol("i"), index(3))
    body = Assign((axis,), Load(y, (axis.index,)), Load(x, (axis.index - 1,)), Origin(Span("", 1, 1, 1, "")))
    program = Program(Interface("f", (Parameter(x, "in"), Parameter(y, "out"))), (body,))
    with pytest.raises(akg.InternalError, match="out of bounds"):
        run_program(program, [np.zeros(3, np.float32), np.zeros(3, np.float32)])
