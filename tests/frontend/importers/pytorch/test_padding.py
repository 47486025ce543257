"""Padding from a tensor's own elements, forward and backward."""

import pytest
import torch
import torch.nn.functional as F
from networks import agrees, normal


@pytest.mark.parametrize("mode", ["reflect", "replicate"])
@pytest.mark.parametrize("amounts", [(3, 0), (1, 4, 2, 2), (0, 1, 2, 0, 1, 1)])
@pytest.mark.parametrize("dynamic", [False, True])
def test_it_and_its_gradient_are_ours(mode, amounts, dynamic):
    x = normal(2, *(3, 4, 6, 5)[-1 - len(amounts) // 2 :], grad=True)
    with torch._dynamo.config.patch(specialize_int=True):  # or the amounts would be symbolic too
        assert agrees(lambda x: F.pad(x, amounts, mode), [x], dynamic=dynamic).share == 1


@pytest.mark.parametrize("mode", ["reflect", "replicate"])
def test_a_negative_amount_crops(mode):
    agrees(lambda x: F.pad(x, (-2, 3, 2, -1), mode), [normal(2, 3, 6, 7, grad=True)])
