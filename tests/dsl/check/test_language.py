import re
from pathlib import Path

import numpy as np
import pytest

from akg.dsl.check import TensorSpec, check, load_text, specialise
from akg.dsl.ir.types import Type
from akg.dsl.reference import run_program

X = np.arange(12, dtype=np.float32).reshape(3, 4)
RULE = "\nrewrite r(a: f32[M, N]) { -a * 2 => a * %s }"


def source(body):
    return f"op f(x: f32[M, N]) -> (y) {{\n{body}\n}}"


def run(unit, **options):
    program = specialise(unit.operators["f"], {"x": TensorSpec(Type.F32, X.shape)}, **options)
    y = np.zeros([size.known for size in program.interface.parameters[1].tensor.shape], np.float32)
    run_program(program, [X, y])
    return y


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("y = x[::-1, 1:-1, None]", X[::-1, 1:-1, None]),
        ("y = x @ transpose(x)", X @ X.T),
        ("y = reshape(x, [2, -1])", X.reshape(2, -1)),
        ("y = concat([x, x * 2], 1)", np.concatenate([X, X * 2], 1)),
        ("y = reduce_mean(x, 0, keepdims = true)", X.mean(0, keepdims=True)),
        ("y[i] = sum(relu(x[i, j] - 5) for j)", np.maximum(X - 5, 0).sum(1)),
        ("y = x; for t in range(1, M) { y[t, j] += y[t - 1, j] }", X.cumsum(0)),
        ("y = x if x > 4 else -x", np.where(X > 4, X, -X)),
    ],
)
def test_values_are_numpys(body, expected):
    np.testing.assert_array_equal(run(load_text(source(body))), expected, strict=True)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (source("y[i, j] = x[i, j] + x[i + 1, j]"), "past the end"),
        (source("y[i] = x[i, k]"), "sum(... for k)"),
        (source("y = sofmax(x)"), "did you mean `softmax`"),
        (source("y = f(x)"), "cannot recurse"),
        (source("x = 0; y = x"), "read-only"),
        (source("t: f32[M]; y = t"), "read before it is written"),
        (source("y = max(x，x)"), "full-width"),
        (source("y = x") + RULE % 2, "differ"),
        ("fuse a: rellu -> exp", "did you mean `relu`"),
    ],
)
def test_faults_are_named(text, words):
    assert words in "".join(map(str, check(load_text(text))))


def test_a_rewrite_fires_through_locals():
    unit, fired = load_text(source("t = -x; y = 2 * t") + RULE % -2), []
    assert check(unit) == []
    np.testing.assert_array_equal(run(unit, on_rewrite=lambda name, _: fired.append(name)), X * -2)
    assert fired == ["r"]


def test_the_manuals_programs_are_clean():
    (text,) = re.findall(r"```akg\n(.*?)```", (Path(__file__).parents[3] / "docs/language.md").read_text(), re.S)
    assert check(load_text(text)) == []
