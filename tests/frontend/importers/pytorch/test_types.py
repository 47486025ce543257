"""Operands are converted and results are rounded where eager PyTorch does it."""

import pytest
import torch
import torch.nn.functional as F
from networks import agrees, compiled, normal

HALVES = pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])


def assert_identical(function, *inputs):
    fast, report = compiled(function)
    torch.testing.assert_close(fast(*inputs), function(*inputs), rtol=0, atol=0, equal_nan=True)
    assert not report.left


@HALVES
def test_numbers_and_single_elements_are_rounded_as_in_pytorch(dtype):
    def function(x, s, large):
        by_number = x + 0.3, 0.3 - x, x * 0.3, x / 0.3123, x % 0.3, x.fmod(0.3), F.leaky_relu(x, 0.3)
        compared = x == 0.3, x < s, x.clamp(max=0.3) == 0.3, x.masked_fill(x > 0.5, 0.3) == 0.3
        return *by_number, *compared, x + s, x * s, s * x, x / s, s / x, x * large, x + large, (y := x * 3) == y

    x = torch.cat([normal(200), torch.tensor([0.3, -0.3, 0.6, 0.001, 0])]).to(dtype)
    assert_identical(function, x, torch.tensor(0.3123), torch.tensor(65536))


@HALVES
def test_every_node_rounds_but_no_intermediate_does(dtype):
    def function(x, w, bias):
        return ((x * 3 + 1) * x).float(), torch.addmm(bias, w, w.T), (w * 300).var(), w.t().sum(0)

    w = torch.tensor([[64, 1, 0.5], [64, 0.5, 1]], dtype=dtype)
    assert_identical(function, normal(200, dtype=dtype), w / 2, torch.tensor([-1024, -1024], dtype=dtype))


def test_the_gradient_of_a_half_maximum_finds_its_element():
    agrees(lambda x: (x * 3).amax(1), [normal(6, 9, dtype=torch.bfloat16, grad=True)])


def test_numbers_and_sizes_wrap_beside_narrow_integers():
    calls = [[torch.arange(n).to(torch.uint8)] for n in (7, 300, 9, 11, 400)]
    assert not agrees(lambda x: (x + len(x), x < len(x), x % len(x), x == 300), *calls, dynamic=True).left
