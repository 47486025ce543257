"""Calls on the target `gpu`, through the real bindings into the stub driver. test_driver.py runs them."""

import gc

import numpy as np
import pytest
import torch
from stub_arrays import STREAM, CupyArray, contents, on_cupy, on_torch
from stub_driver import DRIVER
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx

import akg
from akg.importers.pytorch import graphs
from akg.importers.pytorch.options import read_options

SOURCE = """
op scaled(x: f32[N], by: f32) -> (y: f32[N]) { y = x * by }
op reverse(x: f32[N]) -> (y: f32[N]) { y[i] = x[N - 1 - i] }
op add_to(inout x: f32[N], y: f32[N]) { x += y }
op lookup(x: f32[V], ids: i64[N]) -> (y: f32[N]) { y[i] = x[ids[i]] }
op shifted(x: f32[N], a: i8, b: f16, c: f64) -> (y: f32[N]) { y = x + f32(a) + f32(b) + f32(c) }
op centred(x: f32[N]) -> (y: f32[N]) { h = exp(x); y = h - reduce_mean(h) }
op product(a: f16[M, K], b: f16[K, N]) -> (c: f16[M, N]) { c = a @ b }
"""


@pytest.fixture(scope="module")
def ops():
    return akg.loads(SOURCE, target="gpu:sm_80")


@pytest.fixture(autouse=True)
def driver():
    DRIVER.calls, DRIVER.major = [], 8
    yield DRIVER
    assert not DRIVER.live and DRIVER.depth == DRIVER.mode == 0


def test_numpy_arrays_are_copied_there_and_back(ops):
    x = np.linspace(0, 1, 100_000, dtype=np.float32)
    np.testing.assert_allclose(ops.centred(x), np.exp(x) - np.exp(x).mean(), atol=1e-6)


@pytest.mark.parametrize("place", [on_cupy, on_torch])
def test_device_arrays_are_used_in_place_on_their_stream(ops, driver, place):
    y = ops.reverse(x := place([1, 2, 3, 4]))
    assert isinstance(y, CupyArray | torch.Tensor) and contents(y) == [4, 3, 2, 1]
    ops.add_to(x, place([10, 20, 30, 40]))
    assert contents(x) == [11, 22, 33, 44]
    assert not driver.named("cuMem") and not driver.named("cuStreamSynchronize")
    assert [call[9] for call in driver.named("cuLaunchKernel")] == [STREAM, STREAM]


@pytest.mark.parametrize("place", [on_cupy, on_torch])
def test_strided_and_misaligned_arrays_go_through_copies(ops, place):
    x = place(range(8))
    ops.add_to(x[1:5], place(range(8))[::2])
    assert contents(x) == [0, 1, 4, 7, 10, 5, 6, 7]


def test_overlap_is_refused_in_place_and_harmless_for_an_output(ops):
    x = on_cupy([1, 2, 3, 4])
    with pytest.raises(akg.CallError, match="overlaps"):
        ops.add_to(x, x[:])
    ops.reverse(x, out=x)
    assert contents(x) == [4, 3, 2, 1]


def test_a_scalar_goes_by_value_from_the_host_and_by_address_from_the_gpu(ops, driver):
    assert contents(ops.shifted(on_cupy([1, 2]), -3, 0.5, -100)) == [-101.5, -100.5]
    assert contents(ops.scaled(on_cupy([1, 2]), on_cupy(-4))) == [-4, -8]
    assert not driver.named("cuMem")


def test_a_host_array_may_change_as_soon_as_the_call_returns(ops):
    x, y = on_cupy([1, 2, 3, 4]), np.ones(4, np.float32)
    ops.add_to(x, y)
    y[:] = 100
    assert contents(x) == [2, 3, 4, 5]


def test_a_call_with_a_workspace_is_captured_and_replayed_on_new_values(ops, driver):
    x = on_torch(np.zeros(100_000))
    ops.scaled(ops.centred(x), 1)
    with driver.capturing([]) as graph:
        y = ops.scaled(ops.centred(x), -2)
    x[...] = torch.linspace(0, 1, len(x))
    driver.queue += graph
    np.testing.assert_allclose(y.cpu(), -2 * (x.cpu().exp() - x.cpu().exp().mean()), atol=1e-5)
    assert len(graph) > 2 and not driver.named("cuMem")


def test_a_call_that_would_wait_is_refused_while_capturing(ops, driver):
    x, ids = on_cupy([1, 2, 3, 4]), on_cupy([0, 1], np.int64)
    refused = {
        "checks a subscript": lambda: ops.lookup(x, ids),
        "y is in host memory": lambda: ops.add_to(x, np.ones(4, np.float32)),
        "call it once before": lambda: akg.loads(SOURCE, target="gpu:sm_80").reverse(x),
    }
    for cause, call in refused.items():
        with driver.capturing([]) as graph, pytest.raises(akg.CallError, match=f"CUDA graph: .*{cause}"):
            call()
        assert not graph


@pytest.mark.parametrize("place", [on_cupy, on_torch])
def test_bound_weights_are_uploaded_once_and_freed_with_their_operator(ops, driver, place):
    bound = ops.add_to.bind(y=place([10, 20, 30]))
    bound(x := place([1, 2, 3]))
    with driver.capturing([]) as graph:
        bound(x)
    driver.queue += graph
    assert contents(x) == [21, 42, 63] and len(driver.named("cuMemcpy")) == len(driver.live) == 1
    with driver.capturing([]):
        del bound
        gc.collect()


@pytest.mark.parametrize("freeze", [False, True])
def test_a_graph_of_cuda_tensors_runs_on_the_gpu(driver, monkeypatch, freeze):
    with FakeTensorMode():
        examples = [torch.empty(3, device="cuda:0"), torch.empty(3, device="cuda:0"), torch.empty(())]
        module = make_fx(lambda w, x, by: [torch.ops.aten.mul(torch.ops.aten.add(x, w), by)])(*examples)
    monkeypatch.setattr(graphs, "weight_inputs", lambda graph, _: {graph.find_nodes(op="placeholder")[0]})
    options = read_options({"target": "gpu:sm_80", "strict": True, "freeze": freeze})
    (function, report), w = graphs.compile_graph(module, (), options), on_torch([1, 2, 3])
    for by in (1.0, 2.0, 3.0):
        [y] = function(w, on_torch([10, 20, 30]), torch.tensor(by))
        assert y.is_cuda and contents(y) == [11 * by, 22 * by, 33 * by]
    assert report.ours == 2 and len(driver.named("cuMemcpy")) == freeze
    del function
    gc.collect()


def test_a_bounds_error_reaches_the_caller(ops):
    with pytest.raises(akg.BoundsError, match="index 7 is out of range for dimension 0 of x"):
        ops.lookup(on_cupy([1, 2]), [0, 7])


def test_a_kernel_asks_for_large_shared_memory(driver, monkeypatch):
    monkeypatch.setattr(driver.device, "launch", lambda *_: None)  # this product is too large to simulate
    a = CupyArray(driver.resident((4096, 4096), np.float16))
    akg.loads(SOURCE, target="gpu:sm_80").product(a, a)
    driver.synchronise()
    assert [call[8] > 48 << 10 for call in driver.named("cuLaunchKernel")] == [True]


@pytest.mark.parametrize(("major", "image"), [(8, "sm_80"), (9, "sm_90"), (12, "ptx")])
def test_each_generation_gets_its_own_code(ops, driver, major, image):
    driver.major = major
    assert akg.loads(SOURCE, target="gpu").reverse(np.arange(major, dtype=np.float32))[0] == major - 1
    assert driver.loaded[-1][0] == image


def test_an_old_gpu_is_refused(driver):
    driver.major = 7
    with pytest.raises(akg.Error, match=r"compute capability 8\.0 or later"):
        akg.loads(SOURCE, target="gpu").reverse(np.zeros(7, np.float32))
