"""A call takes part in PyTorch's autograd, compilers and transforms."""

import copy
import pickle
import subprocess
import sys

import pytest
import torch
from torch.utils.checkpoint import checkpoint

import akg
from akg.pytorch import Report
from akg.runtime.call_specs import CallSpec

SOURCE = """
op scan[T: float](x: T[L, D], decay: T[D], gain: float = 1) -> (y: T[L, D], last: i64[D]) {
  h: T[D] = 0
  for t in range(L) {
    h = tanh(h * decay + x[t, :])
    y[t, :] = h * gain
  }
  last[d] = argmax(x[t, d] for t)
}

op pick[T: float](x: T[N], at: i64[M], scale: T) -> (y: T[M]) {
  y[m] = x[at[m]] * scale
}

op centre(x: f32[N], inout running: f32) -> (y: f32[N]) {
  y = x - reduce_mean(x)
  running = stop_gradient(running + reduce_mean(x))
}

op accumulate[T: float](inout total: T[N], x: T[N]) {
  total = total * x
}
"""
ops = akg.loads(SOURCE)


def twin(x, decay, gain=1):
    h, rows = torch.zeros_like(decay), []
    for row in x:
        h = torch.tanh(h * decay + row)
        rows.append(h * gain)
    return torch.stack(rows), x.argmax(0)


def inputs(length=5, dtype=torch.float64):
    generator = torch.Generator().manual_seed(length)
    return [torch.randn(shape, generator=generator, dtype=dtype, requires_grad=True) for shape in [(length, 3), 3]]


def model(scan):
    return lambda x, decay: (scan(x.sin(), decay, gain=2)[0] * x).sum()


def assert_same_step(function, length=5):
    arguments = inputs(length)
    got, want = function(*arguments), model(twin)(*arguments)
    torch.testing.assert_close(got, want)
    torch.testing.assert_close(torch.autograd.grad(got, arguments), torch.autograd.grad(want, arguments))


def test_a_plain_call_records_its_gradient():
    assert_same_step(model(ops.scan))
    assert not ops.scan(*inputs())[1].requires_grad


def test_gradients_of_gradients():
    assert torch.autograd.gradgradcheck(lambda *tensors: ops.scan(*tensors)[0], inputs(3))


def test_only_the_inputs_that_need_a_gradient_get_one():
    x, decay = inputs()
    ops.scan(x.detach(), decay)[0].sum().backward()
    torch.testing.assert_close(decay.grad, torch.autograd.grad(twin(x, decay)[0].sum(), decay)[0])


def test_an_input_that_changed_since_the_forward_is_noticed():
    x, decay = inputs()
    y, _ = ops.scan(changed := x * 2, decay)
    changed.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_an_update_in_place_is_recorded():
    total, x = torch.tensor([2.0, 3], requires_grad=True), torch.tensor([5.0, 7], requires_grad=True)
    ops.accumulate(state := total.clone(), x)
    assert state.tolist() == [10, 21]
    assert [each.tolist() for each in torch.autograd.grad(state.sum(), [total, x])] == [[5, 7], [2, 3]]


def test_the_library_operator_passes_opcheck():
    ops.scan(*inputs())
    results = torch.library.opcheck(torch.ops.akg.call, (inputs(), CallSpec(ops.scan, ("x", "decay"), {}).text))
    assert set(results.values()) == {"SUCCESS"}


def test_inductor_compiles_around_the_call_in_one_graph():
    assert_same_step(torch.compile(model(ops.scan), fullgraph=True))


def test_one_traced_graph_serves_every_length():
    compiled = torch.compile(model(ops.scan), fullgraph=True, backend="aot_eager", dynamic=True)
    assert_same_step(compiled, 5)
    with torch.compiler.set_stance("fail_on_recompile"):
        assert_same_step(compiled, 8)


@pytest.mark.parametrize("dynamic", [False, True])
def test_our_backend_fuses_the_call_with_its_neighbours(dynamic):
    torch._dynamo.reset()
    options = {"strict": True, "report": (report := Report())}
    assert_same_step(torch.compile(model(ops.scan), backend="akg", dynamic=dynamic, options=options))
    assert (report.share, len(report.sources)) == (1, 2)
    for source in report.sources:
        akg.loads(source)


def test_a_fused_call_still_names_its_own_line_in_an_error():
    picked = torch.compile(lambda x, at: ops.pick(x + 1, at, 2.0).cos(), backend="akg", fullgraph=True)
    torch.testing.assert_close(picked(torch.zeros(3), torch.tensor([2, 0])), torch.full([2], 2.0).cos())
    with pytest.raises(akg.BoundsError, match=r":12:.*index 3 is out of range"):
        picked(torch.zeros(3), torch.tensor([3, 0]))


def test_operators_may_be_looked_up_for_the_first_time_while_dynamo_traces():
    fresh, x = akg.ops(threads=1), torch.tensor([-1.0, 2.0])
    compiled = torch.compile(lambda x: fresh.relu(x) + fresh["softsign"](x), backend="eager", fullgraph=True)
    torch.testing.assert_close(compiled(x), x.relu() + x / (1 + x.abs()))


def test_an_exported_program_runs_in_another_process(tmp_path):
    class Model(torch.nn.Module):
        def forward(self, x, decay):
            return model(ops.scan)(x, decay)

    length = {0: torch.export.Dim("length")}
    exported = torch.export.export(Model(), tuple(inputs()), dynamic_shapes=(length, None))
    assert_same_step(exported.module(), 7)
    torch.export.save(exported, tmp_path / "model.pt2")
    script = "import torch, akg.pytorch; print(torch.export.load('model.pt2').module()"
    script += "(torch.ones(2, 3).double(), torch.ones(3).double()).item())"
    printed = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert float(printed.stdout) == pytest.approx(model(twin)(torch.ones(2, 3).double(), torch.ones(3).double()).item())


def test_vmap_and_per_sample_gradients():
    batch, decay = torch.randn(5, 4, 3, dtype=torch.float64), inputs()[1].detach()
    got, want = (torch.vmap(torch.func.grad(model(scan), (0, 1)), (1, None))(batch, decay) for scan in (ops.scan, twin))
    torch.testing.assert_close(got, want)


def test_autocast_gives_the_arguments_of_one_type_variable_one_type():
    (x, decay), weight = inputs(dtype=torch.float32), torch.eye(3)
    with torch.autocast("cpu", torch.bfloat16):
        y, _ = ops.scan(x @ weight, decay)
    want, _ = twin(x.bfloat16().float(), decay)
    torch.testing.assert_close(y, want)
    torch.testing.assert_close(torch.autograd.grad(y.sum(), decay), torch.autograd.grad(want.sum(), decay))


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing(reentrant):
    arguments = inputs()
    checkpoint(model(ops.scan), *arguments, use_reentrant=reentrant).backward()
    want = torch.autograd.grad(model(twin)(*arguments), arguments)
    torch.testing.assert_close([each.grad for each in arguments], list(want))


@pytest.mark.parametrize("backend", [None, "aot_eager"])
def test_a_buffer_behind_stop_gradient_stays_out_of_the_graph(backend):
    step = torch.compile(ops.centre, backend=backend, fullgraph=True) if backend else ops.centre
    x, running = torch.tensor([1.0, 3], requires_grad=True), torch.zeros(())
    for _ in range(2):
        step(x * 2, running)[0].backward()
    assert (x.grad.tolist(), running.item(), running.requires_grad) == ([2, -2], 8, False)


def test_an_attribute_takes_no_parameter():
    with pytest.raises(akg.CallError, match=r"gain is an attribute.*declare it as a tensor"):
        ops.scan(*inputs(), gain=torch.nn.Parameter(torch.ones(())))


def test_transforms_can_be_compiled_and_a_jacobian_vectorised():
    (x, decay), torch_jacobian = (each.detach() for each in inputs()), torch.autograd.functional.jacobian
    got = torch.compile(torch.func.grad(model(ops.scan)), backend="aot_eager", fullgraph=True)(x, decay)
    torch.testing.assert_close(got, torch.func.grad(model(twin))(x, decay))
    got, want = (torch_jacobian(lambda d, f=f: f(x, d)[0], decay, vectorize=True) for f in (ops.scan, twin))
    torch.testing.assert_close(got, want)


def test_operators_that_have_run_can_be_copied_and_pickled():
    x, decay = (each.detach().numpy() for each in inputs())
    held = [ops.scan.bind(decay=decay), ops.scan.vjp("x")]
    for each in (held, copy.deepcopy(held), pickle.loads(pickle.dumps(held))):
        torch.testing.assert_close(torch.tensor(each[0](x)[0]), twin(*inputs())[0])
        assert each[1](x, decay, 0 * x).tolist() == (0 * x).tolist()
    assert pickle.loads(pickle.dumps(held))[1].name == "scan_backward"
