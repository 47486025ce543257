"""What is folded from weights is computed once, and again whenever they change."""

import pytest
import torch
from networks import compiled, normal
from torch import nn

X = normal(3, 4)


@pytest.fixture(autouse=True)
def inference():
    with torch.no_grad():
        yield


def linear():
    return nn.Linear(4, 32).double()


def packs(function, *inputs):
    with torch.profiler.profile() as profile:
        function(*inputs)
    return any(event.name == "aten::unflatten" for event in profile.events())


CHANGES = {
    "in place": lambda model: model.weight.mul_(2),
    "one element through data": lambda model: model.weight.data[17, 1].add_(1),
    "through numpy": lambda model: model.weight.detach().numpy().fill(3),
    "new data": lambda model: setattr(model.weight, "data", torch.randn_like(model.weight)),
    "new parameter": lambda model: setattr(model, "weight", nn.Parameter(torch.randn_like(model.weight))),
    "state dict": lambda model: model.load_state_dict(linear().state_dict()),
    "bias": lambda model: model.bias.data.add_(1),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_weight_is_seen(change):
    function, _ = compiled(model := linear())
    before = function(X)
    CHANGES[change](model)
    after = function(X)
    assert not torch.equal(before, after)
    torch.testing.assert_close(after, model(X))


def test_graphs_that_share_a_weight_each_pack_it_once_and_each_see_a_write():
    function, _ = compiled(model := linear())
    inputs = [X, X[:2]]
    for x in inputs:
        function(x)
    assert [packs(function, x) for x in inputs] == [False, False]
    model.weight.data[5, 0] = 9
    assert [packs(function, x) for x in inputs * 2] == [True, True, False, False]
    torch.testing.assert_close([function(x) for x in inputs], [model(x) for x in inputs])


def test_modules_that_share_a_graph_keep_their_own_weights():
    function, report = compiled(lambda model, x: model(x))
    models = [linear(), linear()]
    results = [function(model, X) for model in models]
    assert report.graphs == 1 and not any(packs(function, model, X) for model in models)
    torch.testing.assert_close(results, [model(X) for model in models])


def test_memory_that_pytorch_does_not_own_is_watched_too():
    model, array = linear(), normal(32, 4).numpy()
    model.weight.data = torch.from_numpy(array)
    function, _ = compiled(model)
    function(X)
    array *= 2
    torch.testing.assert_close(function(X), model(X))


def test_weights_made_in_inference_mode_are_watched():
    with torch.inference_mode():
        function, _ = compiled(model := linear())
        function(X)
        model.weight[3, 1] = 9
        torch.testing.assert_close(function(X), model(X))


def test_a_result_that_depends_on_weights_alone_is_fresh_at_every_call():
    model = linear()
    function, _ = compiled(lambda: model.bias * 2)
    function().zero_()
    torch.testing.assert_close(function(), model.bias * 2)
