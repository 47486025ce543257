"""Each pass on the loop IR leaves its mark, and the verifier refuses what the emitter could not take."""

import numpy as np
import pytest
from scheduled import assert_close, normal

import akg
from akg.backends.cpu.loops import ir
from akg.backends.cpu.loops.place import Place
from akg.backends.cpu.loops.verifier import verify_loops
from akg.backends.cpu.targets import find_target
from akg.dsl.errors import InternalError
from akg.dsl.ir.expression import TRUE, Axis, Load, Tensor
from akg.dsl.ir.index import ZERO, Symbol, index
from akg.dsl.ir.kernel import Store
from akg.dsl.ir.types import Type

AVX2 = "cpu:x86-64-v3"


def loops_of(source, *arguments):
    listing = akg.loads(source, target=AVX2).f.explain(*arguments).stage("loops")
    return [line.strip().removesuffix(" {") for line in listing.splitlines()]


def test_a_tail_is_a_narrow_masked_vector():
    lines = loops_of("op f(x: f32[N]) -> (y) { y[i] = x[i] * 2 }", normal(67))
    assert [line for line in lines if "lanes" in line] == ["at i = i:first, 32 lanes", "at i = 64, 3 of 4 lanes"]


def test_the_edges_of_a_stencil_are_peeled():
    source = "op f(x: f32[N]) -> (y: f32[N]) { y[i] = x[i] + (x[i - 1] if i > 0 else 0) }"
    assert not any(" if " in line for line in loops_of(source, normal(65)))


def test_what_a_row_does_not_change_is_hoisted():
    lines = loops_of("op f(x: f32[M, N], s: f32[M]) -> (y) { y[i, j] = x[i, j] * s[i] }", normal(5, 64), normal(5))
    assert lines.index("for i < 5") + 1 == lines.index("hoist s[i]")


@pytest.mark.parametrize(("length", "is_blocked"), [(1024, False), (8192, True)])
def test_only_a_long_sum_is_blocked(length, is_blocked):
    assert ("flush" in loops_of("op f(x: f32[N]) -> (y) { y = sum(x[i] for i) }", normal(length))) == is_blocked


def test_a_range_from_data_polls():
    source = "op f(n: i64) -> (y) { y = sum(i * i for i in range(n)) }"
    assert "poll.runtime" in akg.loads(source).f.explain(np.int64(5)).stage("llvm")


def test_a_window_that_slides_over_the_rows_of_a_tile_stays_a_loop():
    source = """op f(x: f32[N, C], w: f32[C, 3, F]) -> (y: f32[N - 2, F]) {
      y[i, f] = sum(x[i + s, c] * w[c, s, f] for c, s)
    }"""
    assert "for s < 3" in loops_of(source, normal(14, 8), normal(8, 3, 16))
    strided = source.replace("N - 2", "N // 2 - 1").replace("i + s", "2 * i + s")
    assert "for s < 3" in loops_of(strided, normal(14, 8), normal(8, 3, 16))
    assert "at s = 2" in loops_of(
        source.replace("N - 2", "N // 3").replace("i + s", "3 * i + s"), normal(18, 8), normal(8, 3, 16)
    )


def test_rows_share_an_operand_that_takes_shuffles_to_load():
    source = "op f(p: f32[N, 3], w: f32[M, N]) -> (y) { y[i, c] = sum((p[j, c] - p[i, c]) * w[i, j] for j) }"
    p, w = normal(203, 3), normal(203, 203)
    assert sum(line.startswith("sum(") for line in loops_of(source, p, w)) >= 4
    assert_close(akg.loads(source).f(p, w), w.astype(float) @ p - w.astype(float).sum(1)[:, None] * p)


ROW = Axis(Symbol("i"), index(16))
ELEMENT = Load(Tensor("x", Type.F32, (index(16),)), (ROW.index,))
STORE = (ir.Stores((Store(ELEMENT, ELEMENT),)),)
SUM = (ir.Term("sum", ELEMENT, TRUE),)


@pytest.mark.parametrize(
    ("statement", "rule"),
    [
        (STORE[0], "every symbol is bound"),
        (ir.loop(ROW, STORE, lanes=8), "has been vectorised"),
        (ir.Point(ROW, ZERO, (ir.Point(ROW, ZERO, STORE, 8),), 8), "vectors do not nest"),
        (ir.Point(ROW, ZERO, (ir.loop(Axis(Symbol("j"), ROW.index), STORE),), 8), "no lane steers"),
        (ir.loop(ROW, (ir.Accumulate(),)), "declared before their use"),
        (
            ir.Folding((ROW,), SUM, (ir.Point(ROW, ZERO, (ir.Accumulate(),), 4),), ROW.symbol, 8),
            "lanes of their vector",
        ),
        (ir.Folding((ROW,), SUM, (ir.Flush(),)), "totals to add to"),
    ],
)
def test_illegal_loops_are_refused(statement, rule):
    with pytest.raises(InternalError, match=rule):
        verify_loops((statement,), Place(find_target(AVX2), ()))


def test_a_filter_that_no_reduced_axis_decides_is_tested_once():
    source = "op f(x: f32[M, K, N]) -> (y: f32[M, N]) { y[i, j] = sum(x[i, k, j] for k if i % 3 == 0) }"
    x = normal(7, 40, 300)
    lines = loops_of(source, x)
    assert lines[next(n for n, line in enumerate(lines) if line.startswith("for k")) - 1].startswith("if ")
    assert_close(akg.loads(source).f(x), x.sum(1) * (np.arange(7) % 3 == 0)[:, None])


def test_a_step_that_needs_a_spare_register_is_not_repeated():
    source = "op f(a: f32[M, K], b: f32[N, K]) -> (y) {{ y[i, j] = sum({} for k) }}"
    a, b = normal(48, 64), normal(64, 64)
    assert loops_of(source.format("a[i, k] * b[j, k]"), a, b).count("accumulate") == 2
    assert loops_of(source.format("(a[i, k] - b[j, k]) ** 2"), a, b).count("accumulate") == 1
