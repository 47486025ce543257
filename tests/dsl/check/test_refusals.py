"""Programs that must be refused, each with words that its message must hold."""

import pytest
from elaborated import findings

from akg.dsl.check import check, load_text

BODIES = {
    "y[i, j] = x[i + 1, j]": "x[i + 1, j] reads x[1, 0], past the end, when M = 1, i = 0",
    "y[i, j] = x[i - 1, j] if j > 0 else 0": "before the start",
    "y = x[-1, 0]": "before the start (a negative subscript does not count from the end)",
    "y = maximum(x, 0)": "did you mean `max`?",
    "y[i, j] = x[i, j]; y = [x, y][M % 2]": "expected a number or a single element, not a tensor of f32",
    "y = x[:, :N + 1][:, 1:]": "leaves a dimension",
    "y = x[:, :-0]": "-0",
    "y[i, j] = reduce_sum(x[i, i32(x[0, 0]):])": "cannot stand in a reduction",
    "y = x; break": "outside any loop",
    "y = x; while N > 0 { y += 1 }": "never ends",
    "y = x; while y > 0 { y -= 1 }": "reduce_any",
    "for t in range(M) { y[t, :] = x[t, :]; if x[t, 0] > 0 { break } }": "is never written",
    "y[i, j] = x[i, j] if x[i, j] > 0": "is never written",
    "if x[0, 0] > 0 { y = x }": "is never written",
    "require x[0, 0] > 0; y = x": "cannot depend on data",
    "y[i, 0] = x[i, k]": "sum(... for k)",
    "y[i, j] = x[i]": "has rank 2, but 1 subscript",
    "y[i, j] = x": "whole tensor",
    "y = sum(k for k)": "`k` has no range",
    "y = sum(x)": "reduce_sum(x)",
    "y = 0; y[i // 2, j] = x[i, j]": "two points write y[0, 0]",
    "y[i32(x[i, 0]), j] = 1": "write `y = 0` first",
    "if N > 2 { y = x }": "is never written",
    "t: f32[M, N]; y = t": "read before it is written",
    "for t in range(M) { y[t, j] = y[M - 1 - t, j] }": "read before it is written",
    "for t in range(M) { u: f32; if t == 0 { u = 1 }; y[t, :] = u }": "u is read before it is written",
    "for t in range(M) { u = x }; y = u": "`u` is not defined",
    "if N > 2 { u = x }; y = u": "`u` is not defined",
    "if false { y = wrong(x) }; y = x": "no operator `wrong`",
    "if x > 0 { y = x } else { y = 0 }": "a if condition else b",
    "y = sofmax(x)": "did you mean `softmax`?",
    "y = softmax(x, axes = 0)": "did you mean `axis`?",
    "y = softmax(i32(x))": "class `float`",
    "y = f(x)": "cannot recurse",
    "x = 0; y = x": "inout x",
    "t = 0; t += x[0, 0]; y = t": "give it a type",
    "t = x; t = i32(x); y = t": "cannot become i32",
    "t: i32[M, N] = x; y = t": "needs a cast",
    "y = u8(x) + 256": "256 does not fit in u8",
    "y = x & 1": "not floats",
    "y = x[:, 1:]": "does not broadcast",
    "y = concat([x, x], 0)": "does not broadcast",
    "y = x; swap(y, y)": "overlaps",
    "y = x; swap(y, x)": "read-only",
    "y = x; relu(y)": "never used",
    "y = x * 'two'": "cannot take",
    "y = x[::0, :]": "step cannot be 0",
    "t = x; y = x": "warning: `t` is never read",
    "y[i, j] = x[i, 0]": "warning: the right side ignores the index `j`",
}
COPY = "op f[T: float](x: T[N], w: T[M], k: int = 1) -> (y: T[N]) { y = x }\n"
FILES = {
    "op f(x: f32[N], n: i64) -> (y) { y = x[:n] }": "cannot depend on data",
    "op f(x: f33[N]) -> (y) { y = x }": "did you mean `f32`?",
    "op f(x: f32[N], x: f32[N]) -> (y) { y = x }": "declared twice",
    "op f(x: f32[N * M]) -> (y) { y = x }": "nothing determines `N` and `M`",
    "op f(x: f32[N]) -> (y: f32[K]) { y = 0 }": "`K` is not defined",
    "op f(x: f32[3], w: f32[4]) -> (y) { y = x + w }": "do not broadcast",
    "op f(x: f32[N], k: ints) -> (y) { y = g(x) }\nop g(x: f32[N]) -> (y) { y = f(x, 1) }": "cannot recurse",
    "op f(x: f32[N], at: i32[N], n: int) -> (y: f32[n]) { y[at[i]] += x[i] }": "`y = 0` first",
    "op f(x: f32[N]) -> (y: f32[N]) { for i in reversed(range(N)) { y[i] = x[i] } }": "`range(N - 1, -1, -1)`",
    "op f(x: f32[..., N]) -> (y: f32[N]) { y[j] = x[..., j] }": "sum(... for ...)",
    COPY * 2: "defined twice",
    COPY + "kernel k = f(x: f32[4])": "`w` does not follow",
    COPY + "kernel k = f(x: f32[4], w: f16[4])": "must be f32, not f16",
    COPY + "kernel k = f(x: f32[4], w: f32[4], k = 0.5)": "cannot be `0.5`",
    COPY + "example f([[1]], [1]) == [1]": "must have rank 1",
    COPY + "example f([1], [1]) == [1, 2]": "has the shape [1]",
    "import 'no such file.akg'": "cannot read",
    "fuse a: rellu -> exp": "did you mean `relu`?",
    "fuse a: relu -> exp when footprnt < 3": "did you mean `footprint`?",
    "rewrite r(a: f32[N]) { a * 2 => a * a }": "the two sides of `r` differ",
    "rewrite r(a: f32[N], b: f32[N]) { a * 2 => a + b }": "`b` is not in the pattern",
    "rewrite r[T: number](a: T[N]) { a * 1.0 => a }": "differ",
    "".join(f"op f{n}(x: f32) -> (y) {{ y = f{n + 1}(f{n + 1}(x)) }}\n" for n in range(1, 26))
    + "op f26(x: f32) -> (y) { y = z }": "expands to more than",
}


@pytest.mark.parametrize("body", BODIES)
def test_faulty_statements_are_named(body):
    swap = "op swap(inout a: f32[M, N], inout b: f32[M, N]) { a, b = b, a }"
    text = findings(f"op f(x: f32[M, N]) -> (y: f32[M, N]) {{\n{body}\n}}\n{swap}")
    assert BODIES[body] in text.replace(body, "")


@pytest.mark.parametrize("text", FILES, ids=FILES.values())
def test_errors_in_declarations_are_named(text):
    assert FILES[text] in findings(text)


def test_every_error_is_told_once_and_in_order():
    text = """op f(x: f32[N]) -> (y: f32[N]) { y = (x }
        op g(x: f32[N]) -> (y: f32[N]) {
          t = z
          y[i] = x[i + 1]
          y += t
          y += f(x)
        }
        kernel k = h(x: f32[3])"""
    assert [found.span.line for found in check(load_text(text))] == [1, 3, 4, 8]


@pytest.mark.parametrize(
    "text",
    [
        "op f(x: f32[...]) -> (y) { y = transpose(x, [0, 2, 1]) }",
        "op f[T: number](x: T[N]) -> (y) { y = x & 1 }",
        "op f(x: f32[...]) -> (y) { require rank(x) == 6; y = x }",
        "op f(x: f32[N], k: int) -> (y) { y = x[k] }",
        "op f(x: f32[M, N]) -> (y: f32[M * N]) { y[i] = x[i // N, i % N] }",
        "op f(x: f32[N]) -> (y: f32[N]) { y[i] = x[i + 1] if i + 1.5 < N else 0 }",
    ],
)
def test_what_is_right_for_its_own_instances_is_accepted(text):
    assert findings(text) == ""
