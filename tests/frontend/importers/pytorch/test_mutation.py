"""A mutated input is updated by our kernels where that is safe, and by PyTorch after them where it is not."""

import math

import pytest
import torch
from networks import agrees, compiled, normal

from akg.dsl.ir.program import assignments
from akg.runtime import graph_operators


def decode(q, keys, values, new, position):
    keys.index_copy_(2, position, new)
    values[:, :, 3:4] = new * 2
    position.add_(1)
    return (q @ keys.mT).float().softmax(-1) @ values.float()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_cache_is_updated_in_place(dtype, monkeypatch):
    programs, expand = [], graph_operators.expand_graph
    monkeypatch.setattr(graph_operators, "expand_graph", lambda *a: programs.append(expand(*a)) or programs[-1])
    monkeypatch.setenv("AKG_CACHE_MB", "0")
    q, keys, values, new = (normal(1, 2, n, 8, dtype=dtype).add(k).round() for k, n in enumerate((1, 6, 6, 1)))
    assert not agrees(decode, [q, keys, values, new, torch.tensor([4])]).left
    updated = [parameter.tensor for parameter in programs[0].interface.parameters if parameter.role == "inout"]
    stores = [each for each in assignments(programs[0].body) if each.target.tensor in updated]
    assert sorted(math.prod(axis.extent.known for axis in each.axes) for each in stores) == [1, 16, 16]


def test_autograd_learns_of_an_update():
    saved = torch.ones(3)
    loss = (torch.ones(3, requires_grad=True) * saved).sum()
    compiled(lambda x: x.mul_(2) + 1, target="reference")[0](saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def swapped(x, y):
    old = x.clone()
    x.copy_(y)
    y.copy_(old)
    return ()


def swapped_through_reshapes(x, y):
    old = x.clone()
    x.copy_(y.reshape(-1).view(x.shape))
    y.copy_(old.reshape(-1).view(y.shape))
    return ()


def read_before_and_after(x, y):
    old = x * 1
    x[1] = y[0]
    x[:, 2] += old[:, 0]
    return old + x


def read_by_a_later_region(x, y):
    result = torch.lgamma(y * 2) + x.t().t()
    x.add_(1)
    return result


def viewed_by_pytorch(x, y):
    result = x.as_strided((2,), (3,)) * torch.lgamma(y.sum())
    x.mul_(2)
    return result


@pytest.mark.parametrize(
    "function", [swapped, swapped_through_reshapes, read_before_and_after, read_by_a_later_region, viewed_by_pytorch]
)
def test_every_reader_sees_the_values_of_its_time(function):
    agrees(function, [normal(3, 4), normal(3, 4) + 1], [normal(4, 3).t(), normal(3, 4)])
