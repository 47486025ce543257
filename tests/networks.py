"""Runs a model both in eager PyTorch and through the akg backend, and compares the two."""

import copy

import torch
from torch.utils._pytree import tree_leaves

from akg.pytorch import Report


def compiled(model, dynamic=False, **options):
    torch.compiler.reset()
    report = Report()
    return torch.compile(
        model, backend="akg", dynamic=dynamic, fullgraph=True, options={"report": report, "strict": True, **options}
    ), report


def step(function, model, inputs):
    """The results, the inputs and buffers as they are afterwards, and any gradients."""
    inputs = [x.detach().clone().requires_grad_(x.requires_grad) if torch.is_tensor(x) else x for x in inputs]
    is_module = isinstance(model, torch.nn.Module)
    torch.manual_seed(1)
    results = tree_leaves(function(*inputs))
    sources = [x for x in [*inputs, *(model.parameters() if is_module else ())] if getattr(x, "requires_grad", False)]
    losses = [(y * torch.linspace(-1, 2, y.numel()).view(y.shape)).sum() for y in results if y.requires_grad]
    gradients = torch.autograd.grad(sum(losses), sources, allow_unused=True) if losses else ()
    return results, inputs, list(model.buffers()) if is_module else [], gradients


def agrees(model, *calls, dynamic=False, **options):
    """Each call is a list of inputs. Gives the report."""
    twin = copy.deepcopy(model)
    function, report = compiled(model, dynamic, **options)
    for inputs in calls:
        got, want = step(function, model, inputs), step(twin, twin, inputs)
        torch.testing.assert_close(got, want, equal_nan=True)
        assert [layout(y) for y in got[0]] == [layout(y) for y in want[0]]
    return report


def layout(tensor):
    return [stride for stride, size in zip(tensor.stride(), tensor.shape, strict=True) if size > 1]


def normal(*shape, grad=False, dtype=torch.float64):
    """Doubles by default, so that a tight tolerance tells a wrong formula from a different order of summing."""
    generator = torch.Generator().manual_seed(sum(shape))
    return torch.randn(shape, generator=generator).to(dtype).requires_grad_(grad)
