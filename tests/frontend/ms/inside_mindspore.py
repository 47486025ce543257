"""In MindSpore itself. pytest collects this only when it is named, as `make test-mindspore` does."""

import contextlib
import runpy
from pathlib import Path

import mindspore
import numpy as np
import pytest
from mindspore import Tensor, nn, ops

import akg

measure = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks/mindspore_step.py"))["measure"]

SOURCE = """
op norms[T: float](x: T[N, D], gain: T[D], eps: float = 0) -> (y: T[N, D], norm: T[N]) {
  norm[i] = sqrt(sum(x[i, j] ** 2 for j) + eps)
  y[i, j] = x[i, j] / norm[i] * gain[j]
}
"""


@pytest.fixture(scope="module", autouse=True)
def private_folder(tmp_path_factory):
    """MindSpore leaves its kernels in the working directory, and uses those that it finds there."""
    with contextlib.chdir(tmp_path_factory.mktemp("mindspore")):
        yield


@pytest.mark.parametrize(("workload", "steps"), [("convolution", 1), ("training", 6)])
def test_our_kernels_give_the_results_of_fusion_off(workload, steps):
    _, expected, unfused = measure("off", workload, 8, steps)
    _, got, kernels = measure("ours", workload, 8, steps)
    assert not unfused
    assert {kernel.get("generator") for kernel in kernels} == {"akg"}
    np.testing.assert_allclose(got, expected, rtol=1e-4, atol=1e-6)


@ops.kernel
def add_twice(a, b):
    c = output_tensor(a.shape, a.dtype)  # noqa: F821
    for i in range(a.shape[0]):
        c[i] = a[i] + 2.0 * b[i]
    return c


@pytest.mark.parametrize(("mode", "size"), [(mindspore.PYNATIVE_MODE, 3), (mindspore.GRAPH_MODE, 4)])
def test_a_hybrid_operator_is_still_compiled_by_mindspore(mode, size):
    mindspore.set_context(mode=mode)

    class Network(nn.Cell):
        def __init__(self):
            super().__init__()
            self.add_twice = ops.Custom(add_twice, func_type="hybrid")

        def construct(self, x):
            return self.add_twice(x, x)

    x = np.arange(size, dtype="f4")
    np.testing.assert_array_equal(Network()(Tensor(x)).asnumpy(), 3 * x)


@pytest.mark.parametrize("mode", [mindspore.PYNATIVE_MODE, mindspore.GRAPH_MODE])
def test_an_operator_is_callable_on_tensors(mode):
    mindspore.set_context(mode=mode)
    x, gain = Tensor(np.array([[3, 4], [0, 0]], "f4")), Tensor(np.array([39, 13], "f4"))

    class Network(nn.Cell):
        def __init__(self):
            super().__init__()
            self.norms = akg.ms.custom(akg.loads(SOURCE).norms, x, gain, eps=144)
            self.relu = akg.ms.custom(akg.ops.relu, x)

        def construct(self, x, gain):
            y, norm = self.norms(x, gain)
            return self.relu(y - x - x), norm

    y, norm = Network()(x, gain)
    np.testing.assert_allclose(y.asnumpy(), [[3, 0], [0, 0]], rtol=1e-6)
    np.testing.assert_allclose(norm.asnumpy(), [13, 12], rtol=1e-6)


@pytest.mark.parametrize("mode", [mindspore.GRAPH_MODE, mindspore.PYNATIVE_MODE])
def test_a_custom_operator_has_a_gradient(mode):
    mindspore.set_context(mode=mode)
    source = "op pick(x: f32[N], at: i32[M], gain: f32) -> (y, same) { y[m] = gain * x[at[m]] ** 2; same = at }"
    x, at, gain = (Tensor([-1.0, 1.0, 2.0]), Tensor([2, 2, 0], mindspore.int32), Tensor(5.0))

    class Network(nn.Cell):
        def __init__(self):
            super().__init__()
            self.pick, self.relu = akg.ms.custom(akg.loads(source).pick, x, at, gain), akg.ms.custom(akg.ops.relu, x)

        def construct(self, x, at, gain):
            return self.pick(self.relu(x), at, gain)[0].sum()

    grad_x, grad_gain = mindspore.grad(Network(), (0, 2))(x, at, gain)
    assert (grad_x.asnumpy().tolist(), float(grad_gain)) == ([0, 0, 40], 8)
