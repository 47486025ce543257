"""`F.interpolate`, forward and backward."""

import pytest
import torch
import torch.nn.functional as F
from networks import agrees, normal

from akg.pytorch import Report


@pytest.mark.parametrize(
    ("mode", "shape", "options"),
    [
        ("bilinear", (2, 3, 7, 9), {"scale_factor": 2.0}),
        ("bilinear", (2, 3, 7, 9), {"scale_factor": (0.6, 1.7)}),
        ("bilinear", (2, 3, 7, 9), {"size": (1, 9), "align_corners": True}),
        ("bilinear", (2, 3, 7, 9), {"scale_factor": 1.05}),
        ("linear", (2, 3, 9), {"scale_factor": 1.05}),
        ("linear", (2, 3, 9), {"size": 20}),
        ("bicubic", (2, 3, 7, 9), {"size": (16, 4)}),
        ("bicubic", (2, 3, 1, 9), {"size": (3, 20), "align_corners": True}),
        ("nearest", (2, 3, 7, 9), {"scale_factor": 2.0}),
        ("nearest", (2, 3, 7), {"scale_factor": 2.5}),
        ("nearest", (2, 3, 4, 5, 6), {"size": (4, 20, 12)}),
        ("trilinear", (2, 3, 4, 5, 6), {"size": (9, 3, 11)}),
    ],
)
@pytest.mark.parametrize("dynamic", [False, True])
def test_it_and_its_gradient_agree(mode, shape, options, dynamic):
    agrees(lambda x: F.interpolate(x, mode=mode, **options), [normal(*shape, grad=True)], dynamic=dynamic)


def test_the_result_keeps_the_type_and_the_layout():
    x, report = normal(2, 3, 7, 9).bfloat16().contiguous(memory_format=torch.channels_last), Report()

    def double(x):
        return F.interpolate(x, scale_factor=2, mode="bilinear")

    got = torch.compile(double, backend="akg", options={"report": report})(x)
    torch.testing.assert_close(got, double(x), check_stride=True)
    assert report.share == 1
