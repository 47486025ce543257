"""Grouped convolutions as batches of products."""

import pytest
import torch
from scheduled import assert_close, normal

import akg


@pytest.mark.parametrize("is_bound", [False, True])
@pytest.mark.parametrize(
    ("name", "image", "weight"),
    [
        ("conv1d", (2, 15, 40), (72, 5, 4)),
        ("conv2d", (2, 96, 9, 7), (96, 32, 3, 3)),
        ("conv3d", (1, 6, 4, 5, 6), (27, 2, 2, 3, 3)),
        ("conv_transpose2d", (2, 48, 5, 6), (48, 20, 4, 3)),
    ],
)
def test_a_grouped_convolution_is_a_contraction(name, image, weight, is_bound):
    x, w = normal(*image), normal(*weight)
    inputs = f"x: f32{list(image)}, w: f32{list(weight)}"
    f = akg.loads(f"op f({inputs}) -> (y) {{ y = {name}(x, w, stride = 2, padding = 1, groups = 3) }}").f
    f, arguments = (f.bind(w=w), [x]) if is_bound else (f, [x, w])
    want = getattr(torch.nn.functional, name)(torch.tensor(x), torch.tensor(w), stride=2, padding=1, groups=3)
    assert_close(f(*arguments), want.numpy())
    assert "contract(" in f.explain(*arguments).stage("kernels")


@pytest.mark.parametrize("columns", [32, 30])
def test_any_spelling_is_right_even_if_the_last_group_is_short(columns):
    source = "op f(x: f32[4, M, K], w: f32[N, K]) -> (y) { y[i, j] = sum(x[j // 8, i, k] * w[j, k] for k) }"
    x, w = normal(4, 20, 33), normal(columns, 33)
    f = akg.loads(source.replace("N,", f"{columns},")).f
    assert_close(f(x, w), (x.repeat(8, 0)[:columns] * w[:, None]).sum(2).T)
    assert ("grouped" in f.explain(x, w).stage("channel-groups")) == (columns == 32)
