import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F
from networks import agrees, compiled, normal
from torch import nn

import akg
from akg.pytorch import Report


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.positions, self.project = nn.Parameter(torch.randn(40, 16)), nn.Linear(16, 48)

    def forward(self, x):
        batch, length, _ = x.shape
        q, k, v = self.project(x + self.positions[:length]).view(batch, length, 3, 2, 8).permute(2, 0, 3, 1, 4)
        return F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2) / length


def convolutional():
    layers = [
        nn.Conv2d(3, 16, 3),
        nn.BatchNorm2d(16),
        nn.ReLU(),
        nn.Conv2d(16, 32, 3, 2, 1, bias=False),
        nn.BatchNorm2d(32),
    ]
    model = nn.Sequential(*layers).double()
    model(normal(2, 3, 8, 8))  # for running statistics that are not trivial
    return model


@torch.no_grad()
def test_a_convolutional_network_is_one_call_whose_batch_norms_are_a_scale_and_a_shift():
    report = agrees(convolutional().eval(), [normal(2, 3, 8, 8)], freeze=True)
    assert (report.ours, report.share, len(report.sources)) == (3 + 2 * 2, 1, 1) and report.folded


def test_training_updates_the_running_statistics():
    assert not agrees(convolutional()[:2], [normal(2, 3, 6, 6)], dynamic=True, target="reference").left


@pytest.mark.parametrize("norm_first", [False, True])
@torch.no_grad()
def test_an_encoder_layer_is_ours_in_inference_too(norm_first):
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True, norm_first=norm_first).double().eval()
    padding = torch.tensor([[False, False, True], [False, True, True]])
    masks = (torch.ones(3, 3).triu(1).bool(), None) if norm_first else (None, padding)
    assert not agrees(layer, [normal(2, 3, 8), *masks], target="reference").left


def test_a_training_step_runs_nothing_in_pytorch():
    report = agrees(Attention().double(), [normal(2, 5, 16, grad=True)])
    assert (report.graphs, report.share, len(report.sources)) == (2, 1, 2)


@torch.no_grad()
def test_one_graph_serves_every_batch_and_length():
    calls = [[normal(batch, length, 16)] for batch, length in [(2, 5), (3, 7), (4, 9), (5, 40)]]
    report = agrees(Attention().double(), *calls, dynamic=True)
    assert (report.graphs, report.share) == (1, 1)


def test_training_takes_dynamic_sizes():
    calls = [[normal(batch, length, 16, grad=True)] for batch, length in [(2, 5), (3, 7), (4, 9)]]
    report = agrees(Attention().double(), *calls, dynamic=True, target="reference")
    assert (report.graphs, report.share) == (2, 1)


def test_a_changing_integer_that_sizes_a_new_tensor_is_a_size():
    calls = [[normal(5, 3), n] for n in (2, 3, 7, 4)]
    assert not agrees(lambda x, n: x[:, None] + torch.full((n, 3), 2.0), *calls, dynamic=None).left


def test_a_changing_integer_may_be_negative():
    calls = [[normal(5, 3), n] for n in (2, 3, -1, 0)]
    report = agrees(lambda x, n: x * n + x[n], *calls, dynamic=None, target="reference")
    assert {name for name, _ in report.left} == {"aten.mul.Tensor"}  # whose integer is no tensor's size


def test_inputs_are_mutated_through_views():
    def update(x, y):
        x[1:, ::2].add_(1)
        y.t()[0] = x[:, 0]
        return x * y

    assert not agrees(update, [normal(3, 4), normal(3, 4)]).left


def test_results_alias_what_they_alias_in_pytorch():
    def views(x):
        y = x + 1
        return x.t()[1], y[1:], y.t()

    x = torch.zeros(2, 3)
    of_input, rows, turned = compiled(views)[0](x)
    of_input.fill_(5)
    rows.fill_(7)
    assert x.tolist() == [[0, 5, 0]] * 2
    assert turned.tolist() == [[1, 7]] * 3


def test_a_result_that_needs_gradients_may_be_updated_in_place():
    x = torch.ones(2, 3).t().requires_grad_()
    compiled(lambda x: x * 2, target="reference")[0](x).mul_(3).sum().backward()
    assert x.grad.tolist() == [[6, 6]] * 3


def test_results_can_be_resized():
    for result in compiled(lambda x: (x + 1, x.t() + 1))[0](normal(2, 3)):
        assert torch.cat([normal(40), normal(40)], out=result.resize_(0)).shape == (80,)


def test_as_strided_sees_the_whole_storage_of_a_mutated_input():
    def update(x):
        x[0] = -1
        return x.as_strided((2,), (1,), 2) * 1

    assert compiled(update, target="reference")[0](torch.arange(8.0)[2:]).tolist() == [-1, 3]


def test_strided_inputs_are_read_rightly_and_permuted_ones_as_they_lie():
    x, y = normal(2, 3, 4, 5).to(memory_format=torch.channels_last), normal(3, 1, 10)[..., ::2].expand(3, 4, 5)
    function, report = compiled(torch.mul)
    torch.testing.assert_close(function(x, y), x * y, check_stride=True)
    assert "f64[2, 4, 5, 3]" in report.sources[0].partition("->")[0]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_types_keep_their_type(dtype):
    assert not agrees(lambda x: (x.t() * 3, x.float().sum(0)), [normal(4, 6, dtype=dtype)]).left


def test_an_unknown_operator_runs_in_pytorch_and_is_reported():
    report = agrees(lambda x: (torch.lgamma(x.t() * 2) + 1, x - 1), [normal(3, 4)])
    assert (report.share, len(report.sources)) == (0.75, 2)
    assert "3 of 4 computing nodes (75.0%)" in str(report)
    assert "PyTorch runs 1 of aten.lgamma.default: akg has no such operator" in str(report)


def test_dropout_draws_what_pytorch_draws_and_cuts_no_graph():
    def dropped(x):
        return F.dropout(F.scaled_dot_product_attention(x, x, x, dropout_p=0.25).transpose(1, 2) * 2, 0.5)

    report = agrees(dropped, [normal(2, 2, 4, 8, grad=True)], target="reference")
    assert ([name for name, _ in report.left], len(report.sources)) == (["aten.bernoulli.p"], 2)


def test_an_index_out_of_range_is_an_index_error():
    with pytest.raises(IndexError, match="index 4 is out of range"):
        compiled(F.embedding)[0](torch.tensor([1, 4]), normal(4, 3))


def test_optimize_compiles_at_once_and_leaves_no_trace():
    torch.compiler.reset()
    model, report = nn.Sequential(nn.ReLU(inplace=True), nn.BatchNorm1d(3), nn.Dropout()), Report()
    x, state = normal(4, 3, dtype=torch.float32), torch.get_rng_state()
    optimized = akg.optimize(model, x, target="reference", fuse=False, report=report)
    assert report.graphs == 1 and x.min() < 0 and torch.equal(torch.get_rng_state(), state)
    assert not model[1].running_mean.any() and model[1].num_batches_tracked == 0
    optimized(x)
    assert report.graphs == 1 and model[1].num_batches_tracked == 1


def test_rule_files_apply_to_a_model(tmp_path):
    (rules := tmp_path / "rules.akg").write_text("fuse broken: relu ->")
    with pytest.raises(Exception, match=r"rules\.akg:1"):
        compiled(torch.relu, rules=[rules], strict=False)[0](normal(3))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"thread": 1}, "did you mean threads"),
        ({"frezee": True}, "did you mean freeze"),
        ({"dynamic": ["B"]}, "no named sizes"),
        ({"strict": 1}, "True or False"),
        ({"report": "yes"}, "akg.pytorch.Report"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(akg.CallError, match=message):
        akg.optimize(nn.ReLU(), **options)


def test_kernels_run_on_the_threads_of_pytorch_until_a_fork():
    script = """
import os, torch, akg
torch.set_num_threads(2)
x = torch.randn(600, 600)
want = (x @ x).tanh()
fast = torch.compile(lambda x: (x @ x).tanh(), backend="akg", options={"threads": 4})
threads = lambda: set(os.listdir("/proc/self/task"))
before = threads()
assert torch.allclose(fast(x), want, atol=1e-3)
assert len(threads() - before) < 3, "a pool of 4 was started"
first = fast(x).numpy()
if not os.fork():
    os._exit(0 if (fast(x).numpy() == first).all() else 1)
assert os.wait()[1] == 0
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("length", [5, 1 << 19])
def test_repeated_calls_give_fresh_ordinary_results_and_see_each_input(length):
    function = torch.compile(lambda x, y: (x.T * 2, y + 1), backend="akg", options={"strict": True})
    inputs = [(torch.randn(length, 2), torch.randn(3)) for _ in range(4)]
    inputs.append((inputs[0][0], torch._neg_view(inputs[0][1])))
    for (x, y), got in zip(inputs, [function(*each) for each in inputs], strict=True):
        torch.testing.assert_close(got, (x.T * 2, y + 1), check_stride=True)
        assert got[0].resize_(length, 4).shape == (length, 4)


def test_a_repeated_call_still_checks_its_indices():
    function, x = torch.compile(lambda x, at: x[at], backend="akg", options={"strict": True}), torch.arange(4.0)
    assert [function(x, torch.tensor([n])).item() for n in range(4)] == [0, 1, 2, 3]
    with pytest.raises(IndexError):
        function(x, torch.tensor([4]))


def test_a_large_identity_matrix_is_ours():
    assert not agrees(lambda x: x + torch.eye(300, 290) + torch.eye(290, dtype=torch.int32)[7], [normal(300, 290)]).left
