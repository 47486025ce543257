"""Control flow that follows data, against the same loops in Python."""

import numpy as np
import pytest
from scheduled import assert_close, compiled, normal

import akg
from akg.dsl.ir.kernel import Contract, Map, Reduce

HAILSTONES = """
op steps_of(start: i64) -> (steps: i64) {
  n = start
  steps = 0
  while n > 1 {
    if n % 2 == 0 { n = n // 2 } else { n = 3 * n + 1 }
    steps += 1
  }
}
op f(start: i64[N]) -> (steps: i64[N]) { steps[i] = steps_of(start[i]) }
"""
SEARCH = """op f(x: f32[B, N]) -> (at: i64[B]) {
  at = -1
  for b in range(B) { for j in range(N) { if x[b, j] > 3 { at[b] = j; break } } }
}"""
RAGGED = """op f(x: f32[B, D], w: f32[E, D, F], start: i64[E + 1]) -> (y: f32[B, F]) {
  y = 0
  for e in range(E) { y[start[e]:start[e + 1], :] = x[start[e]:start[e + 1], :] @ w[e, :, :] }
}"""


def hailstone_steps(n):
    return 0 if n <= 1 else 1 + hailstone_steps(3 * n + 1 if n % 2 else n // 2)


@pytest.mark.parametrize("dynamic", [False, True])
def test_elements_take_their_own_paths_in_one_vector(dynamic):
    found = compiled(HAILSTONES, np.arange(301), dynamic=dynamic)
    assert found.result.tolist() == [hailstone_steps(n) for n in range(301)]
    assert found.kernels[0].grid and any(step.axes for step in found.steps(Map))


def test_independent_rows_are_tasks_although_they_break():
    x = normal(37, 531)
    found = compiled(SEARCH, x)
    assert found.result.tolist() == np.where((x > 3).any(1), (x > 3).argmax(1), -1).tolist()
    assert [axis.extent.known for axis in found.kernels[-1].grid] == [37] and found.steps(Reduce)


def test_iterations_that_depend_on_each_other_stay_in_order():
    source = """op f(x: i64[N]) -> (kept: i64[N], count: i64) {
      kept = -1
      count = 0
      for i in range(N) { if x[i] % 3 == 0 { kept[count] = x[i]; count += 1 } }
    }"""
    kept, count = compiled(source, np.arange(1, 400)).result
    assert count == 133 and kept.tolist() == [*range(3, 400, 3), *[-1] * 266]


def test_a_condition_is_read_again_after_the_body_changes_it():
    source = """op f(x: i64[N]) -> (y: i64[N]) {
      y = 0
      next: i64 = 0
      for j in range(N) { if j == next { y[j] = 1; next += x[j] } }
    }"""
    assert compiled(source, np.full(7, 2)).result.tolist() == [1, 0, 1, 0, 1, 0, 1]


def test_break_leaves_every_range_of_its_loop():
    source = """op f(x: i64[M, N]) -> (total: i64) {
      total = 0
      for i in range(M), j in range(N) { if x[i, j] < 0 { break }; total += x[i, j] }
    }"""
    assert compiled(source, np.array([[1, 2], [4, -1], [8, 16]])).result == 7


def test_a_slice_between_two_bounds_from_data_feeds_a_contraction():
    x, w, start = normal(99, 19), normal(3, 19, 37), np.array([2, 13, 13, 90])
    want = np.zeros((99, 37))
    want[2:13], want[13:90] = x[2:13] @ w[0], x[13:90] @ w[2]
    found = compiled(RAGGED, x, w, start)
    assert found.steps(Contract)
    assert_close(found.result, want)


@pytest.mark.parametrize(
    ("start", "problem"),
    [([0, 100], "reaches 100, outside a dimension of 99"), ([-1, 5], "starts at -1"), ([7, 3], "the length -4")],
)
@pytest.mark.parametrize("target", ["cpu", "reference"])
def test_a_slice_from_data_is_checked(start, problem, target):
    with pytest.raises(akg.BoundsError, match=problem):
        akg.loads(RAGGED, target=target).f(normal(99, 19), normal(1, 19, 37), np.array(start))


@pytest.mark.parametrize(("part", "total"), [("x[-n:]", 6), ("x[:-n]", 1), ("x[:n] * x[-n:]", 10), ("x[-n::-1]", 3)])
def test_a_bound_of_minus_zero_from_data_is_an_error(part, total):
    f, x = akg.loads(f"op f(x: f32[N], n: i64) -> (y: f32) {{ y = reduce_sum({part}) }}").f, np.float32([1, 2, 4])
    assert f(x, 2) == total
    with pytest.raises(akg.BoundsError, match="`-0`"):
        f(x, 0)


def test_a_requirement_of_the_library_on_a_length_from_data_names_the_call_and_the_length():
    f = akg.loads("op f(x: f32[N], n: i64) -> (y: f32[2]) {\n y, _at = topk(x[:n], 2) }").f
    assert list(f(np.float32([1, 3, 2, 4]), 3)) == [3, 2]
    with pytest.raises(akg.BoundsError, match=r":2:2: .*`topk`.*k = 2.*length\(:n\) is 1"):
        f(np.float32([1, 3, 2, 4]), 1)


def test_lengths_from_data_that_must_be_equal_are_checked():
    f = akg.loads("op f(x: f32[N], a: i64, b: i64) -> (y: f32) { y = reduce_sum(x[:a] * x[b:]) }").f
    assert f(np.arange(4, dtype=np.float32), 2, 2) == 3
    with pytest.raises(akg.BoundsError):
        f(np.arange(4, dtype=np.float32), 2, 1)


def test_the_loop_words_are_still_names():
    source = "op f(while: f32[N]) -> (break: f32[N]) {\n  break = while\n  break[i] += while[i]\n}"
    assert akg.loads(source, target="reference").f(np.ones(2, np.float32)).tolist() == [2, 2]


def test_a_target_without_while_refuses_it_at_its_line():
    with pytest.raises(akg.CompileError, match=r":5:9: error: the target npu:sim has no `while`"):
        compiled(HAILSTONES, np.arange(3), run=False, target="npu:sim")
