"""A convolution, a ReLU and a pooling: three passes over memory in PyTorch, and one fused operator in akg."""

import torch
from torch import nn

import akg
from akg.pytorch import Report

model = nn.Sequential(nn.Conv2d(3, 64, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)).eval()
image = torch.randn(1, 3, 224, 224)

with torch.no_grad():
    before = model(image)
    optimized = akg.optimize(model, image, report=(report := Report()))  # or torch.compile(model, backend="akg")
    after = optimized(image)

torch.testing.assert_close(after, before)
print(report, *report.sources, sep="\n\n")
