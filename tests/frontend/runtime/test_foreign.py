"""Calls among PyTorch's own machinery."""

import pytest
import torch

import akg


@pytest.mark.parametrize(
    "write", [lambda q: akg.ops.sgd(q, torch.ones(3), 0.5), lambda q: akg.ops.relu(torch.zeros(3), out=q)]
)
def test_autograd_notices_that_a_saved_tensor_was_written(write):
    p, q = torch.ones(3, requires_grad=True), torch.ones(3)
    loss = (p * q).sum()
    write(q)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_tensor_from_inference_mode_can_be_updated():
    with torch.inference_mode():
        akg.ops.sgd(p := torch.ones(2), torch.ones(2), 0.5)
    assert p.tolist() == [0.5, 0.5]


@pytest.mark.parametrize("backend", ["eager", "akg"])
def test_an_operator_can_be_called_in_a_compiled_function(backend):
    torch._dynamo.reset()
    ops = akg.loads("op twice(x: f32[N]) -> (y) { y = 2 * relu(x) }")
    compiled = torch.compile(lambda x: ops.twice(x - 1) + 1, backend=backend)
    for _ in range(2):
        assert compiled(torch.tensor([0.0, 3.0])).tolist() == [1, 5]
