"""One call of a program, and all that it leaves behind."""

from contextlib import nullcontext

import torch
from generated.torch_programs.noise import Noise, to_numpy, type_name
from generated.torch_programs.program import is_weight, storage_of, twin


def run(program, model, function, call):
    """The results, the memory of the inputs and weights afterwards, and the gradients. `function` runs `model`."""
    tensors = {name: twin(call[name]) for name in program.inputs}
    arguments = list(tensors.values())
    for name in filter(is_weight, call):
        tensors[name] = getattr(model, name.removeprefix("self."))
        if not program.freeze:
            tensors[name].data.copy_(call[name].detach())  # a write that PyTorch's version counter misses
    with torch.set_grad_enabled(program.gradients):
        results = function(*arguments)
    found = dict(zip(program.results, results, strict=True))
    found |= {f"the memory of {name}": storage_of(tensor) for name, tensor in tensors.items()}
    sources = {name: tensor for name, tensor in tensors.items() if call[name].requires_grad}
    if ends := [result for result in results if result.requires_grad]:
        gradients = torch.autograd.grad(ends, list(sources.values()), list(map(_cotangent, ends)), allow_unused=True)
        for (name, source), gradient in zip(sources.items(), gradients, strict=True):
            found[f"gradient of {name}"] = torch.zeros_like(source) if gradient is None else gradient
    return found


def _cotangent(result):
    halves = [(position * 3 % 7 - 2) / 2 for position in range(result.numel())]
    return torch.tensor(halves, dtype=result.dtype).view(result.shape)


def as_arrays(found):
    return {name: (type_name(tensor.dtype), to_numpy(tensor)) for name, tensor in found.items()}


def run_eagerly(program, call, noise=None):
    """With a random generator as `noise`, every rounding is disturbed."""
    model = program.model()
    with Noise(noise) if noise else nullcontext():
        found = run(program, model, model, call)
    return as_arrays(found)
