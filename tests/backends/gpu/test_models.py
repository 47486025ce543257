"""Whole models, from PyTorch and from ONNX, are right in the simulator."""

import numpy as np
import onnx.parser
import pytest
import torch
from networks import agrees, normal
from onnx.reference import ReferenceEvaluator
from torch import nn
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx

import akg
from akg.backends.gpu.sim import counting
from akg.importers.pytorch.partition import Partition

RESIDUAL_BLOCK = """(float[1,3,8,8] x) => (float[1,5] y)
<float[64,3,3,3] stem, float[64,64,3,3] w, float[64] scale, float[64] shift,
 float[64] mean, float[64] var, float[5,64] head> {
  a = Conv<pads = [1,1,1,1]>(x, stem)
  b = MaxPool<kernel_shape = [2,2], strides = [2,2]>(a)
  c = Conv<pads = [1,1,1,1]>(b, w)
  positive = Abs(var)
  d = BatchNormalization(c, scale, shift, mean, positive)
  e = Add(d, b)
  f = Relu(e)
  g = GlobalAveragePool(f)
  h = Flatten(g)
  y = Gemm<transB = 1>(h, head)
}"""


def test_a_transformer_from_pytorch():
    torch.manual_seed(0)
    layer = nn.TransformerEncoderLayer(16, 2, 24, activation="gelu", batch_first=True)
    with torch.no_grad():
        report = agrees(
            nn.Sequential(nn.Embedding(11, 16), layer).eval(),
            [torch.arange(10).view(2, 5)],
            target="gpu:sim",
            freeze=True,
        )
    assert report.share == 1


def test_a_residual_network_from_onnx():
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 18]> g {RESIDUAL_BLOCK}')
    for value in model.graph.value_info:
        shape = [size.dim_value for size in value.type.tensor_type.shape.dim]
        array = normal(*shape, dtype=torch.float32).numpy() / np.float32(np.prod(shape[1:]) ** 0.5)
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, value.name))
    x = normal(1, 3, 8, 8, dtype=torch.float32).numpy()
    [want] = ReferenceEvaluator(model).run(None, {"x": x})
    np.testing.assert_allclose(akg.from_onnx(model, target="gpu:sim")(x), want, rtol=1e-4, atol=1e-5)


def test_bound_weights_lie_in_the_order_in_which_threads_read_them():
    operator = akg.loads(
        "op f(x: f32[1, C, H, W], w: f32[F, C, 3, 3]) -> (y) { y = conv2d(conv2d(x, w), w) }", target="gpu:sim"
    ).f
    x, w = normal(1, 64, 6, 6, dtype=torch.float32), normal(64, 64, 3, 3, dtype=torch.float32) / 24
    with counting() as counters:
        y = operator.bind(w=w)(x)
    torch.testing.assert_close(y, torch.conv2d(torch.conv2d(x, w), w))
    assert counters.sector_use > 0.9


@pytest.mark.parametrize(("device_type", "ours"), [("cuda", {"mul", "sin"}), ("cpu", {"cos"})])
def test_a_target_gets_the_nodes_on_its_own_device(device_type, ours):
    with FakeTensorMode():
        arguments = torch.empty(3, device="cuda:0"), torch.empty(())
        graph = make_fx(lambda x, scalar: torch.ops.aten.sin(torch.ops.aten.mul(x, scalar.cos())))(*arguments).graph
    assert {node.name for node in Partition(graph, device_type).supported} == ours
