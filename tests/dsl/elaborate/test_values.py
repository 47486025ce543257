"""Programs mean what NumPy says, with static sizes and with dynamic ones."""

import numpy as np
import pytest
from elaborated import run

from akg.dsl.errors import CallError
from akg.dsl.reference import OutOfBounds

X = np.arange(12, dtype=np.float32).reshape(3, 4) - 3
AT = np.array([2, 0, 2], np.int8)
HELPERS = """
op pair[T: float](x: T[...]) -> (low: T[...], high: T[...]) { low = x - 1; high = x + 1 }
op bump(inout x: f32[...], by: float = 1) { x += by }
op cube[T: float](x: T[...]) -> (y: T[...]) { y = 1; for _ in range(3) { y *= x } }
op take(x: f32[M, N], at: i64) -> (y: f32[N]) { y = x[at, :] }
"""

BODIES = {
    "y = x[::-1, 1:-1, None]": X[::-1, 1:-1, None],
    "y = x[:, 1::2]": X[:, 1::2],
    "y = x[:, N - 1:0:-2]": X[:, 3:0:-2],
    "y = x[..., 0]": X[..., 0],
    "y = x @ transpose(x)": X @ X.T,
    "y = x[0, :] @ x[None, :, :][0, 0, :]": X[0] @ X[0],
    "y = x[:, 0] @ x": X[:, 0] @ X,
    "y = at @ x": AT @ X,
    "y = at @ at": np.int32(8),
    "y = reshape(x, [2, -1])": X.reshape(2, -1),
    "y = reshape(x, [N, 1, M])": X.reshape(4, 1, 3),
    "y = moveaxis(x[None, ...], from = 0, to = -1)": X[..., None],
    "y = broadcast(x[:, :1], [2, M, N])": np.broadcast_to(X[:, :1], (2, 3, 4)),
    "y = concat([x, x * 2, at[:, None]], 1)": np.concatenate([X, X * 2, AT[:, None]], 1),
    "y = reduce_mean(x, 0, keepdims = true)": X.mean(0, keepdims=True),
    "y = reduce_any(x > 4, [1])": (X > 4).any(1),
    "y = reduce_sum(x > 0)": np.int32(8),
    "y = x / size(x) + rank(x) + size(x, -1)": X / 12 + 2 + 4,
    "y = x * prod([M, N] + [2] * 2)": X * 48,
    "y[i] = sum(relu(x[i, j] - 5) for j)": np.maximum(X - 5, 0).sum(1),
    "y[i] = sum(x[i, 0] + j for j in range(i + 1) if j != 1)": np.float32([-3, 1, 12]),
    "y[i] = mean(x[i, j] for j if x[i, j] > 1)": np.float32([np.nan, 3, 6.5]),
    "y[i] = argmin(x[i, j] for j in range(N - 1, i + 1, -1))": np.int64([2, 3, -1]),
    "y = sum(x[i, j] for i for j)": X.sum(),
    "y = max(x[..., j] for j) + 1": X.max(1) + 1,
    "y = mean(x[...] ** 2 for ...)": (X**2).mean(),
    "s = sum(k for k in range(N)); y[k] = x[k, 0] + s": X[:, 0] + 6,
    "y = x; for t in range(1, M) { y[t, j] += y[t - 1, j] }": X.cumsum(0),
    "y = x; y[1:, :] = y[:-1, :]": X[[0, 0, 1]],
    "y = x; for t in range(N) { y[:, t] = reduce_sum(x[:, :t + 1] * 2, 1) }": X.cumsum(1) * 2,
    "t = x; both = [t, t]; t = t * 0; y = concat(both, 0) + t[0, 0]": np.concatenate([X, X]),
    "a = x; b = -x; a, b = b, a; y = a - b": -2 * X,
    "a, b = pair(x); y = a * b": X * X - 1,
    "a[i, j], b[i, j] = pair(x[i, j]); y = a * b": X * X - 1,
    "y = x; bump(y[0, :], by = 2)": X + np.float32([[2], [0], [0]]),
    "y[i, j] = cube(x[i, j])": X**3,
    "y[...] = x[at[...], 0]": X[AT, 0],
    "y[i, j] = x[at[i] * 100 // 100, j]": X[AT],
    "y = x * 0; y[at[i], j] += x[i, j]": np.stack([X[1], 0 * X[0], X[0] + X[2]]),
    "y = x * 0; y[at[i], j] = x[i, j]": np.stack([X[1], 0 * X[0], X[2]]),
    "y = x[:, at[0]:at[0] + 2]": X[:, 2:],
    "y = x if x > 4 else -x": np.where(X > 4, X, -X),
    "y = where(0 < x <= 3, 1, 0.5)": np.where((X > 0) & (X <= 3), 1, 0.5).astype(np.float32),
    "y = f64(x) * (0.1 if x > 0 else 0.3)": X.astype(float) * np.where(X > 0, 0.1, 0.3),
    "y = f64(x) * sigmoid(0.1)": X.astype(float) / (1 + np.exp(-0.1)),
    "y[i] = x[i64(x[i, 3]), 0] if x[i, 3] < M else 0": np.float32([-3, 0, 0]),
    "y = take(x, 9) if at[1] > 0 else take(x, 1)": X[1],
    "y[i] = i + 1 < M and x[i + 1, 0] > 2 + at[i]": np.array([False, True, False]),
    "if N > M { t = x; k = 2 } else { t = -x; k = 3 }; y = t * k": X * 2,
    "t: f32[M, N]; if N * 0.5 > 1 { t = x } else { t = 0 }; y = t": X,
    "t: f32[M, N]; t[:, :1] = 7; t[:, 1:] = x[:, 1:]; y = t": np.where(np.arange(4), X, 7),
    "t = f32(0); for i in range(M) { t += x[i, 0] }; y = t": X[:, 0].sum(),
    "y = at; for i in range(y[0], 3) { y[0] = 0; y[i] = 5 }": np.int8([0, 0, 5]),
    "y = at * 100": np.int32([200, 0, 200]),
    "y = at / 4": np.float32([0.5, 0, 0.5]),
    "y = ~at & 7": ~AT & 7,
    "y = u8(at) < i8(-1)": np.zeros(3, bool),
    "y = x + (-7 // 2 + 2 ** 3 % 5 + (1 << 4) + 2 ** -1)": X + 15.5,
    "y = f16(x + 2048) + 1": ((X + 2048).astype(np.float16).astype(np.float32) + 1).astype(np.float16),
}


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("body", BODIES)
def test_values_and_types_are_numpys(body, dynamic):
    text = f"op f(x: f32[M, N], at: i8[M]) -> (y) {{\nrequire M > 2 and N > 3\n{body}\n}}" + HELPERS
    got, expected = run(text, X, AT, dynamic=dynamic), np.asarray(BODIES[body])
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    np.testing.assert_allclose(got, expected, rtol=1e-15 if got.itemsize == 8 else 1e-6)


@pytest.mark.parametrize("dynamic", [False, True])
def test_sizes_are_solved_from_linear_expressions(dynamic):
    text = "op f(x: f32[G, G * H + 1]) -> (y: f32[H]) { y = H }"
    assert run(text, X, dynamic=dynamic).tolist() == [1]
    with pytest.raises(CallError, match=r"`x: .* G \* H \+ 1 cannot be"):
        run(text, X[:, :2], dynamic=dynamic)


def test_halves_are_accumulated_wide():
    text = "op f(inout y: f16[1], x: f16[N]) { for i in range(N) { y[0] += x[i] } }"
    assert run(text, np.float16([2048]), np.ones(8, np.float16)).tolist() == [2056]


@pytest.mark.parametrize(
    ("text", "arrays", "attributes", "words"),
    [
        ("op f(x: f32[N], w: f32[M]) -> (y) { y = x + w }", [X[0], X[:, 0]], {}, "do not broadcast"),
        ("op f(x: f32[N]) -> (y: f32[N - 5]) { y = 0 }", [X[0]], {}, "`y` would have a negative dimension"),
        ("op f(x: f32[N]) -> (y) { require N > 4, 'too short'; y = x }", [X[0]], {}, "too short"),
        ("op f(x: f32[N]) -> (y) { y = x[0] }", [X[0, :0]], {}, r"x\[0\], past the end"),
        ("op f(x: f32[N]) -> (y) { y = x }", [X], {}, r"`x: f32\[N\]` must have rank 1"),
        ("op f[T: float](x: T[N]) -> (y) { y = x }", [AT], {}, "class `float`, not i8"),
        (
            "op f(x: f32[...], axis: int = 0) -> (y) { y = softmax(x, axis) }",
            [X],
            {"axis": 2},
            "axis 2 is out of range",
        ),
        ("op f(x: f32[...], k: ints[2] = 1) -> (y) { y = x * k[1] }", [X], {"k": [1, 2, 3]}, r"`k: ints\[2\]"),
        ("op f(inout p: f32[...], g: f32[...]) { p += g }", [X[0], X], {}, "`p` is updated in place"),
    ],
)
@pytest.mark.parametrize("dynamic", [False, True])
def test_arguments_that_do_not_fit_are_call_errors(text, arrays, attributes, words, dynamic):
    with pytest.raises(CallError, match=words):
        run(text, *arrays, dynamic=dynamic, **attributes)


@pytest.mark.parametrize("body", ["y[i] = x[at[i] - 1]", "y = x[at[0]:at[0] + 3]", "y[i] = x[i * i * i] + at[i]"])
def test_unproven_subscripts_are_checked(body):
    with pytest.raises(OutOfBounds):
        run(f"op f(x: f32[N], at: i8[M]) -> (y) {{ {body} }}", X[0], AT, dynamic=True)


def test_a_half_does_not_narrow_a_wider_scalar():
    text = "op f(x: f16[N], s: f32, k: i64) -> (a, b, c) { a = x * s; b = x < s; c = x == k }"
    product, less, equal = run(text, np.float16([2048, np.inf]), np.float32(70000), np.int64(2049))
    assert (product.tolist(), less.tolist(), equal.any()) == ([2048 * 70000, np.inf], [True, False], False)
