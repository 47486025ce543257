"""Division by an integer tensor is ours, and a zero in it is an error, as in eager PyTorch."""

import pytest
import torch

import akg
from akg.pytorch import Report


def divisions(a, b):
    return a // b, a % b, torch.fmod(a, b), torch.div(a, b, rounding_mode="trunc"), 7 // b


def test_an_integer_divisor_is_checked():
    a, b, report = torch.arange(-37, 37).reshape(2, 37), torch.arange(-37, 37, 2, dtype=torch.int8), Report()
    compiled = akg.optimize(divisions, report=report, strict=True)
    torch.testing.assert_close(compiled(a, b), divisions(a, b))
    assert report.share == 1
    b[35] = 0
    with pytest.raises(akg.BoundsError, match="divided by zero"):
        compiled(a, b)
