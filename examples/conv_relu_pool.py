"""A convolution, a ReLU and a pooling: three passes over memory in PyTorch, and one fused operator in akg."""

import torch
from torch import nn

import akg
from akg.pytorch import Report

model = nn.Sequential(nn.Conv2d(3, 64, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)).eval()
image = torch.randn(1, 3, 224, 224)

with torch.no_grad():
    before = model(image)
    # With freeze, the weights are constants from now on, so they are laid out for the kernels once.
    optimized = akg.optimize(model, image, freeze=True, report=(report := Report()))
    after = optimized(image)

torch.testing.assert_close(after, before)
print(report, *report.sources, sep="\n\n")
