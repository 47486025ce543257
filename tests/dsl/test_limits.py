"""Programs that would take exponential time. A regression shows as a test that does not end."""

import numpy as np
import pytest
from scheduled import assert_close, compiled, normal

import akg
from akg.backends.cpu.codegen import module
from akg.backends.gpu.codegen import writer
from akg.dsl import budget
from akg.dsl.analysis import footprints
from akg.dsl.ir.index import Checked
from akg.dsl.ir.statements import evaluated
from akg.dsl.ir.traversal import walk
from akg.dsl.schedule import legality, lowering, sequential

PRIMES = [2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41, 43]
TANGLED = " and ".join(f"(i % {p} != 0 or j % {p} != 1)" for p in PRIMES)


def tangled(i, j):
    return np.all([(i % p != 0) | (j % p != 1) for p in PRIMES], axis=0)


def steps(count, step):
    """Lines that each compute `v{n + 1}` from `$`, which is `v{n}`. `#` is a different number in each."""
    return "".join(f"v{n + 1} = {step.replace('$', f'v{n}').replace('#', str(n + 2))}\n" for n in range(count))


def doubling(body, first="x + 1", parameters="x: f32[N]"):
    callers = "".join(f"op g{n + 1}({parameters}) -> (y) {{ {body.replace('$', f'g{n}')} }}\n" for n in range(25))
    return f"op g0({parameters}) -> (y) {{ y = {first} }}\n{callers}"


@pytest.mark.parametrize(
    ("count", "step", "twin"),
    [
        (40, "reshape(transpose($, [1, 0]), [60, 77])", lambda x: x.T.reshape(60, 77)),
        (16, 'pad($, [1, 1, 1, 1], "reflect")', lambda x: np.pad(x, 1, "reflect")),
    ],
)
def test_a_chain_of_moves(count, step, twin):
    x = want = normal(60, 77)
    for _ in range(count):
        want = twin(want)
    f = akg.loads(f"op f(v0: f32[60, 77]) -> (y) {{\n{steps(count, step)}y = v{count} }}").f
    assert np.array_equal(f(x), want)


def test_an_index_that_uses_its_parts_twice():
    body = steps(30, "min($ + #, 900 - $) + max($, #) % 7")
    source = f"op f(x: f32[N]) -> (y: f32[N]) {{ for v0 in range(N) {{\n{body}y[v0] = x[v30 % N] }} }}"
    x, at = normal(100), np.arange(100)
    for n in range(2, 32):
        at = np.minimum(at + n, 900 - at) + np.maximum(at, n) % 7
    assert np.array_equal(akg.loads(source).f(x), x[at % 100])


def test_a_subscript_that_is_too_hard_to_prove_is_checked():
    source = f"op f(x: f32[N, N]) -> (y: f32[N, N]) {{ y[i, j] = x[i - 1, j] if i > LOW and {TANGLED} else 0 }}"
    x, (i, j) = normal(40, 40), np.indices((40, 40))
    f = akg.loads(source.replace("LOW", "0")).f
    assert any(isinstance(node, Checked) for s in f.compilation(x).program.body for node in walk(*evaluated(s)))
    assert np.array_equal(f(x), np.where((i > 0) & tangled(i, j), np.roll(x, 1, 0), 0))
    with pytest.raises(akg.BoundsError):
        akg.loads(source.replace("LOW", "-1")).f(x)


def test_requirements_with_many_cases_still_hold_and_spoil_no_proof():
    lines = "".join(f"require N % {p} != 1 or M % {p} != 2\n" for p in PRIMES)
    source = f"op f(x: f32[N, M]) -> (y: f32[N, M]) {{\n{lines}y[1:, :] = x[:-1, :]; y[0, :] = x[N - 1, :] }}"
    f, x = akg.loads(source + "\nkernel k = f(x: f32[N, M])").k, normal(30, 30)
    assert np.array_equal(f(x), np.roll(x, 1, 0))
    with pytest.raises(akg.CallError, match="43"):
        f(normal(44, 88))


def test_a_nest_that_is_too_hard_for_isl_runs_as_written():
    source = f"""op f(inout x: f32[N, N]) {{
      for i in range(1, N), j in range(N) {{ if {TANGLED} {{ x[i, j] += x[i - 1, j] }} }}
    }}"""
    x = normal(50, 50)
    want = x.copy()
    for i in range(1, 50):
        want[i] += want[i - 1] * tangled(i, np.arange(50))
    assert [each.schedule for each in compiled(source, x).trace.kernels] == [None]
    assert np.array_equal(x, want)


def test_the_plain_schedules_are_right(monkeypatch):
    for user in (footprints, legality, lowering, sequential):
        monkeypatch.setattr(user, "answer", lambda question, otherwise, *_: otherwise)
    monkeypatch.setattr(footprints, "_bounds", footprints._bounds.__wrapped__)
    source = """op f(a: f32[M, K], b: f32[K, N], at: i64[M]) -> (y: f32[M, N], z: f32[M, N]) {
      c = a @ b
      y[i, j] = c[i, j] + (c[i, j - 1] if j > 0 else 0)
      z = 0
      z[at[i], j] += y[i, j]
      for t in range(3) { z[1:, :] = z[:-1, :] * 0.5 }
    }"""
    a, b, at = normal(301, 200), normal(200, 403), np.arange(301) // 2
    y, z = a.astype(float) @ b, np.zeros((301, 403))
    y[:, 1:] += y[:, :-1].copy()
    np.add.at(z, at, y)
    for _ in range(3):
        z[1:] = z[:-1] * 0.5
    found = compiled(source, a, b, at)
    assert all(each.schedule is None for each in found.trace.kernels)
    assert_close(found.result[0], y)
    assert_close(found.result[1], z)


def test_isl_works_again_after_its_budget_ran_out():
    import islpy as isl

    points = budget.parse(isl.Set, "{ [i, j] : 0 <= i < 100 and 0 <= j < i and (i + 3j) mod 7 = 5 }")
    assert budget.answer(lambda: points.lexmax().is_empty(), "too hard", 10) == "too hard"
    assert budget.answer(lambda: points.lexmax().is_empty(), "too hard") is False


def test_rewrites_that_feed_each_other_end():
    rule = "rewrite r#[T: float](x: T[...]) { sin(x) => sin(x) * 0.5 + sin(x) * 0.5 }\n"
    rules, x = "".join(rule.replace("#", str(n)) for n in range(20)), normal(10)
    assert_close(akg.loads(rules + "op f(x: f32[N]) -> (y) { y = sin(x) }").f(x), np.sin(x))


EACH = "op f(x: f32[N]) -> (y: f32[N]) { y[i] = g(x[i - 1] if i % 2 == 1 else 0, x[i]) }"
REFUSED = {
    "calls": doubling("y = $($(x))") + "op f(x: f32[N]) -> (y) { y = g25(x) }",
    "calls in branches": doubling("y = x; if on { y = $($(x)) }", parameters="x: f32[N], on: bool = true")
    + "op f(x: f32[N]) -> (y) { y = g25(x) }",
    "unrolled loops": "op g(x: f32[], c: f32[]) -> (y: f32[]) { y = x\n"
    f"for p in range(64), q in range(64), r in range(64), s in range(64) {{ y = y * y + c }} }}\n{EACH}",
    "reductions": "op g(v0: f32[], c: f32[]) -> (y) {\n"
    f"{steps(20, 'sum($ * f32(a) for a in range(20)) + max($ + f32(b) for b in range(30))')}y = v20 }}\n{EACH}",
    "choices": "op g(v0: f32[], c: f32[]) -> (y) {\n"
    f"{steps(30, '$ * 2 if c > 0.# else ($ + 1 if c < 0.0# else c)')}y = v30 }}\n{EACH}",
    "coverage": "op f(x: f32[N]) -> (y: f32[N, N]) { for i in range(N), j in range(N) {\n"
    f"if {TANGLED} {{ y[i, j] = 1 }}\nif not ({TANGLED}) {{ y[i, j] = 0 }} }} }}",
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_is_too_large_is_refused(name, monkeypatch):
    monkeypatch.setattr(module, "MAX_INSTRUCTIONS", 5000)
    with pytest.raises(akg.CompileError, match="limit"):
        akg.loads(REFUSED[name]).f(normal(30))


def test_the_gpu_refuses_a_kernel_that_is_too_long(monkeypatch):
    monkeypatch.setattr(writer, "MAX_LINES", 2000)
    with pytest.raises(akg.CompileError, match="limit"):
        akg.loads(REFUSED["choices"], target="gpu:sim").f(normal(30))
