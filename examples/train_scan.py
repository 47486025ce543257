"""Trains a small sequence model whose recurrent layer is an operator of our own, with only its forward written.

The task is to recall the token that followed the latest marker. Run it with `--compile` to fuse the whole model.
"""

import sys

import torch
from torch import nn

import akg

TOKENS, MARKER = 8, 0

SOURCE = """
# A state-space layer with a diagonal transition that depends on the input.
op selective_scan(x: f32[B, L, D], gate: f32[B, L, D], skip: f32[D]) -> (y: f32[B, L, D]) {
  state: f32[B, D] = 0
  for t in range(L) {
    keep = sigmoid(gate[:, t, :])
    state = keep * state + (1 - keep) * x[:, t, :]
    y[:, t, :] = state + skip * x[:, t, :]
  }
}
"""
selective_scan = akg.loads(SOURCE).selective_scan


class Model(nn.Module):
    def __init__(self, width: int = 32) -> None:
        super().__init__()
        self.value, self.gate = nn.Embedding(TOKENS, width), nn.Embedding(TOKENS, width)
        self.skip, self.head = nn.Parameter(torch.zeros(width)), nn.Linear(width, TOKENS)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        states = selective_scan(self.value(tokens[:, 1:]), self.gate(tokens[:, :-1]), self.skip)
        return self.head(states)


def batch(size: int = 64, length: int = 24) -> tuple[torch.Tensor, torch.Tensor]:
    """Sequences that start with a marker, and at each later place the token to recall."""
    tokens = torch.randint(TOKENS, (size, length))
    tokens[:, 0] = MARKER
    latest = ((tokens[:, :-1] == MARKER) * torch.arange(length - 1)).cummax(1).values
    return tokens, tokens.gather(1, latest + 1)


def train(steps: int = 200, is_compiled: bool = False) -> float:
    """Gives the accuracy on new sequences."""
    torch.manual_seed(0)
    model = Model()
    optimiser = torch.optim.Adam(model.parameters(), lr=0.1)
    forward = torch.compile(model, backend="akg", fullgraph=True) if is_compiled else model
    for step in range(steps):
        tokens, wanted = batch()
        loss = nn.functional.cross_entropy(forward(tokens).flatten(0, 1), wanted.flatten())
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        if step % 50 == 0:
            print(f"step {step}: loss {loss.item():.3f}")
    tokens, wanted = batch()
    return (forward(tokens).argmax(2) == wanted).float().mean().item()


if __name__ == "__main__":
    print(f"accuracy {train(is_compiled='--compile' in sys.argv):.1%}")
