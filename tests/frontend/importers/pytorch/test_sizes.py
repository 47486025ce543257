"""The clamps and equalities that PyTorch implies hold for symbolic sizes, and sizes may be 0."""

import pytest
import torch
import torch.nn.functional as F
from networks import agrees, compiled, normal


def test_slices_are_clamped_to_a_short_axis():
    calls = [[normal(n, 2)] for n in (9, 3, 4, 5, 2, 12)]
    assert not agrees(lambda x: (x[-6::2] * 2, x[-8:-1].mean(0), x[3:].sum(0)), *calls, dynamic=True).left


def test_keys_and_values_have_one_length():
    calls = [[normal(1, 2, 1, 8), normal(1, 2, n, 8), normal(1, 2, n, 8) + 1] for n in (5, 6, 7, 9, 10)]
    assert not agrees(lambda q, k, v: F.scaled_dot_product_attention(q, k, v), *calls, dynamic=None).left


def test_a_symbolic_size_that_is_1_broadcasts():
    def function(x, y):
        return x[::3] + y, x[-6:-1:2] @ y[: len(x) // 2, None]

    calls = [[normal(n), normal(5)] for n in (2, 3)]
    assert not agrees(function, *calls, dynamic=True, target="reference").left


def test_empty_tensors_are_ours():
    def function(x, nothing):
        joined = torch.cat([torch.tensor([]).double(), x, nothing], 0)
        return joined, nothing * 2, nothing.sum(0), nothing.mean(0), nothing.T @ nothing, F.pad(nothing, (0, 0, 1, 0))

    report = agrees(function, [normal(2, 3), normal(0, 3)])
    assert not report.left and len(report.sources) == 1


@pytest.mark.parametrize(
    ("function", "position"),
    [
        (lambda x, i: x[:3].gather(0, i), 4),
        (lambda x, i: x.chunk(2)[1].index_select(0, i), -1),
        (lambda x, i: x[None][i], 1),
    ],
)
def test_an_index_is_checked_against_the_view(function, position):
    with pytest.raises(IndexError, match=f"index {position} is out of range"):
        compiled(function, target="reference")[0](normal(8), torch.tensor([position]))


@pytest.mark.parametrize("image", [(13, 17), (14, 12)])
def test_the_gradient_of_a_strided_convolution_takes_symbolic_sizes(image):
    assert agrees(torch.nn.Conv2d(3, 4, 4, 2, 1).double(), [normal(2, 3, *image, grad=True)], dynamic=True).share == 1
