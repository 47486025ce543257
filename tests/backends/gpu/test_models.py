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
TRANSFORMER_LAYER = """(int64[batch,5] tokens) => (float[batch,5,16] y)
<float[11,16] table, float[16,48] project, float[16] gain, float[16,24] widen, float[24,16] narrow> {
  x = Gather(table, tokens)
  all = MatMul(x, project)
  heads = Constant<value_ints = [0,5,6,8]>()
  cut = Reshape(all, heads)
  by_head = Transpose<perm = [0,2,1,3]>(cut)
  q, k, v = Split<axis = 1, num_outputs = 3>(by_head)
  keys = Transpose<perm = [0,1,3,2]>(k)
  scores = MatMul(q, keys)
  shares = Softmax(scores)
  mixed = MatMul(shares, v)
  by_token = Transpose<perm = [0,2,1,3]>(mixed)
  whole = Constant<value_ints = [0,5,16]>()
  joined = Reshape(by_token, whole)
  residual = Add(x, joined)
  normed = LayerNormalization(residual, gain)
  wide = MatMul(normed, widen)
  active = Erf(wide)
  fed = MatMul(active, narrow)
  y = Add(normed, fed)
}"""


def parsed_with_weights(graph):
    """Each value whose type the text declares becomes a weight."""
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 18]> g {graph}')
    for value in model.graph.value_info:
        shape = [size.dim_value for size in value.type.tensor_type.shape.dim]
        array = normal(*shape, dtype=torch.float32).numpy() / np.float32(np.prod(shape[1:]) ** 0.5)
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, value.name))
    return model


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
    model = parsed_with_weights(RESIDUAL_BLOCK)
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


def test_a_residual_network_from_pytorch():
    class Block(nn.Sequential):
        def forward(self, x):
            return (x + super().forward(x)).relu()

    torch.manual_seed(0)
    block = Block(nn.Conv2d(8, 8, 3, padding=1, bias=False), nn.BatchNorm2d(8), nn.ReLU(), nn.Conv2d(8, 8, 1))
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 5)
    model = nn.Sequential(nn.Conv2d(3, 8, 3, 2, 1), nn.MaxPool2d(3, 2, 1), block, *head).eval()
    with torch.no_grad():
        report = agrees(model, [normal(2, 3, 16, 16, dtype=torch.float32)], target="gpu:sim", freeze=True)
    assert report.share == 1


def test_a_transformer_from_onnx():
    model = parsed_with_weights(TRANSFORMER_LAYER)
    tokens = np.arange(10).reshape(2, 5)
    [want] = ReferenceEvaluator(model).run(None, {"tokens": tokens})
    np.testing.assert_allclose(akg.from_onnx(model, target="gpu:sim")(tokens), want, rtol=1e-4, atol=1e-5)
