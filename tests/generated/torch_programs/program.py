"""A generated PyTorch program: its source, its calls, and how it is compiled."""

from dataclasses import dataclass, field

import torch
import torch.nn.functional as F

IMPORTS = {"torch": torch, "F": F}


@dataclass
class Program:
    dynamic: bool | None
    freeze: bool
    gradients: bool
    calls: list  # for each call, the inputs and weights by name
    lines: list = field(default_factory=list)
    results: list = field(default_factory=list)
    failing_calls: list = field(default_factory=list)  # those with an index out of range

    @property
    def inputs(self):
        return [name for name in self.calls[0] if not is_weight(name)]

    def source(self):
        return "\n".join(
            [
                "class Model(torch.nn.Module):",
                f"    def forward({', '.join(['self', *self.inputs])}):",
                *(f"        {line}" for line in self.lines),
                f"        return [{', '.join(self.results)}]",
            ]
        )

    def model(self):
        """A new module, with the weights of the first call."""
        names = dict(IMPORTS)
        exec(self.source(), names)
        model = names["Model"]()
        for name, tensor in self.calls[0].items():
            if name.startswith("self.w"):
                setattr(model, name.removeprefix("self."), torch.nn.Parameter(twin(tensor), tensor.requires_grad))
            elif is_weight(name):
                model.register_buffer(name.removeprefix("self."), twin(tensor))
        return model

    def __str__(self):
        lines = [self.source(), "", f"# dynamic={self.dynamic}, freeze={self.freeze}, gradients={self.gradients}"]
        for number, call in enumerate(self.calls + self.failing_calls):
            lines += [f"# call {number}", *(f"{name} = {_literal(tensor)}" for name, tensor in call.items())]
        return "\n".join(lines)


def is_weight(name):
    """Parameters are named self.w1, self.w2 and so on, and buffers self.b1."""
    return name.startswith("self.")


def storage_of(tensor):
    return torch.empty(0, dtype=tensor.dtype).set_(tensor.untyped_storage())


def twin(tensor):
    """A copy with the same strides and offset."""
    copy = storage_of(tensor).clone().as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())
    return copy.detach().requires_grad_(tensor.requires_grad)


def _literal(tensor):
    view = f"as_strided({list(tensor.shape)}, {list(tensor.stride())}, {tensor.storage_offset()})"
    text = f"torch.tensor({storage_of(tensor).tolist()}, dtype={tensor.dtype}).{view}"
    return f"{text}.detach().requires_grad_()" if tensor.requires_grad else text
