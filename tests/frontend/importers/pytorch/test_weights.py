"""Weights are read at every call, unless they are frozen."""

import gc
import weakref

import numpy as np
import pytest
import torch
import torch._inductor.config
from networks import agrees, compiled, normal
from torch import nn

from akg.runtime.operators import Operator

X = normal(3, 4)


@pytest.fixture(autouse=True)
def inference():
    with torch.no_grad():
        yield


@pytest.fixture
def bindings(monkeypatch):
    """The Weights of each call of `with_weights`."""
    found, with_weights = [], Operator.with_weights

    def recording(operator, weights):
        if weights:
            found.append(list(weights.values()))
        return with_weights(operator, weights)

    monkeypatch.setattr(Operator, "with_weights", recording)
    return found


def linear(bias=True):
    return nn.Linear(4, 32, bias).double()


def test_every_change_of_a_weight_is_seen(bindings):
    function, report = compiled(model := linear())
    earlier_view = np.from_dlpack(model.weight.detach())
    changes = [
        lambda: None,
        lambda: earlier_view.fill(3),
        lambda: model.weight.mul_(2),
        lambda: model.weight.data[17, 1].add_(1),
        lambda: setattr(model.weight, "data", torch.randn_like(model.weight)),
        lambda: model.load_state_dict(linear().state_dict()),
    ]
    for change in changes:
        change()
        torch.testing.assert_close(function(X), model(X))
    assert not bindings and not report.folded


def test_graphs_and_tied_parameters_share_one_weight(bindings):
    first, second = linear(bias=False), linear(bias=False)
    second.weight = nn.Parameter(first.weight.data)
    function, report = compiled(lambda x: first(x) * second(x), freeze=True)
    for x in [X, X[:2]] * 2:
        torch.testing.assert_close(function(x), first(x) ** 2)
    assert report.graphs == len(bindings) == 2
    assert len({id(weight) for weights in bindings for weight in weights}) == 1


def test_modules_that_share_a_graph_keep_their_own_weights(bindings):
    function, report = compiled(lambda model, x: model(x), freeze=True)
    for model in [linear(), linear()] * 2:
        torch.testing.assert_close(function(model, X), model(X))
    assert (report.graphs, len(bindings)) == (1, 2)


def test_a_frozen_weight_is_freed_with_its_tensor_and_a_new_one_is_seen(bindings):
    function, _ = compiled(model := linear(bias=False), freeze=True)
    function(X)
    old = weakref.ref(bindings.pop()[0])
    model.weight.data = torch.randn_like(model.weight)
    gc.collect()
    assert old() is None
    torch.testing.assert_close(function(X), model(X))


def test_a_buffer_that_another_graph_writes_is_not_frozen(bindings):
    model = linear(bias=False)
    model.register_buffer("scale", torch.ones(32, 4).double())
    read, _ = compiled(lambda x: model(x) + x @ (model.scale * 2).T, freeze=True)
    write, _ = compiled(lambda: model.scale.add_(1))
    for _ in range(3):
        torch.testing.assert_close(read(X), model(X) + X @ (model.scale * 2).T)
        write()
    assert [len(weights) for weights in bindings] == [2, 1]


def test_a_tensor_that_only_keeps_its_address_is_not_frozen(bindings):
    torch._dynamo.mark_static_address(cache := torch.ones(4, 5).double())
    compiled(lambda x: x @ cache, freeze=True, target="reference")[0](X)
    assert not bindings


@pytest.mark.parametrize("inductor_freezes", [False, True])
def test_the_same_tensors_are_frozen_whatever_inductor_is_told(bindings, inductor_freezes):
    model = nn.Sequential(linear(), nn.BatchNorm1d(32, affine=False).double()).eval()
    model.shift = normal(32)  # neither a parameter nor a buffer
    with torch._inductor.config.patch(freezing=inductor_freezes):
        function, _ = compiled(lambda x: model(x) + model.shift, freeze=True)
        for _ in range(2):
            torch.testing.assert_close(function(X), model(X) + model.shift)
            model.shift += 1
    assert [len(weights) for weights in bindings] == [4]


def test_nothing_is_frozen_where_gradients_are_needed(bindings):
    with torch.enable_grad():
        assert not agrees(linear(), [X], freeze=True, target="reference").folded
    assert not bindings


def test_a_result_that_depends_on_weights_alone_is_fresh_at_every_call():
    model = linear()
    function, report = compiled(lambda: model.bias * 2, freeze=True)
    function().zero_().resize_(99)
    torch.testing.assert_close(function(), model.bias * 2)
    assert (report.ours, report.folded) == (0, 1) and "100" not in str(report)
