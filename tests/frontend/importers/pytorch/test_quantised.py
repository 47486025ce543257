"""PyTorch's integer and weight-only products run in akg, and frozen weights stay narrow."""

import pytest
import torch
from networks import compiled, normal
from torch import nn

from akg.runtime.plans import Instance

ROWS, DEPTH = 80, 64  # a whole panel of 4-bit weights and a partial one


def codes(*shape, low=-128, high=128, dtype=torch.int8):
    return torch.randint(low, high, shape, dtype=dtype, generator=torch.Generator().manual_seed(0))


class Layer(nn.Module):
    def __init__(self, product, weight, scales):
        super().__init__()
        self.product, self.weight, self.scales = product, nn.Buffer(weight), nn.Buffer(scales)

    def forward(self, x):
        return self.product(x, self.weight, self.scales)


def int4():
    packed = torch._convert_weight_to_int4pack_for_cpu(codes(ROWS, DEPTH, low=0, high=16, dtype=torch.int32), 1)
    factors = normal(DEPTH // 32, ROWS, 2).float()
    return Layer(lambda x, w, s: torch._weight_int4pack_mm_for_cpu(x, w, 32, s), packed, factors)


def int8(product):
    return lambda: Layer(product, codes(ROWS, DEPTH), normal(ROWS).float())


LAYERS = {
    "int4": int4,
    "int8": int8(torch._weight_int8pack_mm),
    "cast": int8(lambda x, w, s: nn.functional.linear(x, w.to(x.dtype) * s[:, None])),
}


@pytest.mark.parametrize("name", LAYERS)
def test_a_frozen_weight_stays_narrow(name, monkeypatch):
    stored, load = [], Instance.__init__
    monkeypatch.setattr(Instance, "__init__", lambda self, *given: (load(self, *given), stored.extend(self.weights))[0])
    layer, x = LAYERS[name](), normal(5, DEPTH).float()
    function, report = compiled(layer, freeze=True)
    with torch.no_grad():
        torch.testing.assert_close(function(x), want := layer(x), rtol=0, atol=1e-5 * want.abs().max())
    assert report.share == 1
    assert 0 < sum(each.nbytes for each in stored) < 2 * layer.weight.nbytes + layer.scales.nbytes  # widening doubles


def test_an_integer_product_is_exact():
    a, b = codes(20, DEPTH), codes(DEPTH, ROWS)
    function, report = compiled(lambda a, b: torch._int_mm(a, b))
    assert torch.equal(function(a, b), a.int() @ b.int())
    assert report.share == 1
