"""What is built for each ATen operator means what PyTorch computes. The reference target runs the Graph."""

import pytest
import torch
import torch.nn.functional as F
from networks import agrees, compiled, normal, step

import akg
from akg.importers.pytorch.aten import LOWERINGS
from akg.importers.pytorch.decompositions import decompositions
from akg.importers.pytorch.random import DECOMPOSITIONS
from akg.runtime.graph_operators import GraphOperator


def moved(x):
    y = x.permute(2, 0, 1)[1:, :, ::2]
    parts = x.split([1, 3], -1)
    return y.reshape(-1) * 2, torch.cat(parts[::-1], 2).flip(0), x[:, -1].repeat(2, 1), F.pad(x, (1, -1, 2, 0), value=3)


def indexed(x, index):
    picked = x[index, :, index - 3], x[:, index[:, None], index], x.gather(2, index.expand(2, 3, 3))
    return *picked, x.index_add(1, index, x), F.embedding(index, x[0])


def reduced(x):
    return (
        x.sum((0, 2)),
        x.mean(),
        *x.max(1),
        x.var(1, correction=0),
        x.transpose(0, 2).log_softmax(1),
        x.cumsum(1),
        *x.cummax(-2),
        x.mT.argmin(),
    )


def ordered(x):
    rows, order = x.sort(dim=1, stable=True)
    found = torch.searchsorted(rows.mT.contiguous(), x.mT.flip(0).contiguous(), side="right", out_int32=True)
    buckets = torch.bucketize(x, torch.arange(-1, 2)), torch.searchsorted(x[0, 0], 0.25, sorter=x[0, 0].argsort())
    return rows, order, found, *buckets, *x.topk(2, 0, False), *x.kthvalue(2, -1, True), *x.median(1), x.median()


def mixed(x, n):
    halves = torch.div(n, -2, rounding_mode="trunc"), torch.div(n, -2, rounding_mode="floor"), n % 3, n / 2
    return (
        *halves,
        (x > 0.5) * (n != 0) | (n == -3),
        torch.where(n < 0, x, -x).clamp(max=0.3),
        (x * 3).to(torch.int8) * 100,
        torch.fmax(x.log(), n / 2),
        torch.fmin(n / 2, x.log()),
        n.any(),
        n.any(dim=()),
        n + torch.arange(-0.9, 9, 2.2, dtype=torch.int32),
    )


def pooled(x):
    largest = F.max_pool2d(x, 3, 2, 1, ceil_mode=True, return_indices=True)
    return *largest, F.avg_pool2d(x, 3, 2, 1, count_include_pad=False), F.adaptive_avg_pool2d(x, (2, 1))


def pooled_otherwise(x):
    """As sequences, as one volume, and over adaptive windows that overlap."""
    lines = F.max_pool1d(x[0], 3, 2, 1), F.avg_pool1d(x[0], 2), F.adaptive_avg_pool1d(x[0], 3)
    volumes = *F.max_pool3d(x, (2, 3, 2), 2, 1, (2, 1, 1), True, True), F.avg_pool3d(x, 3, 2, 1, True, False)
    adaptive = F.adaptive_avg_pool3d(x, (3, 2, 9)), *F.adaptive_max_pool2d(x, (4, 3), True), F.adaptive_max_pool3d(x, 3)
    return *lines, *volumes, *adaptive


def scattered(x, index):
    at, mask = index.expand(2, 3, 3), x > 0
    reductions = [x.scatter_reduce(2, at, x + 1, kind, include_self=False) for kind in ("sum", "prod", "mean", "amax")]
    masked = x.masked_scatter(mask, x.flip(0)), x.index_put([mask[..., 0]], x[0, 0, 0], True)
    return (
        *reductions,
        *masked,
        x.diagonal(-1, 2, 0) * 2,
        x[0, 0].gather(0, index[0]),
        x.sum().index_select(0, index[1]),
    )


def selected(x):
    mask = x > 0
    return x.nonzero(), mask[0].nonzero() + 1, (x[:, mask[1]] * 2).sum(1), x[x > 9], x[:0].nonzero().sum(0)


def bagged(table, index, starts):
    weighted = F.embedding_bag(index, table, starts, mode="sum", per_sample_weights=index / table[0, 0])
    others = [F.embedding_bag(index, table, starts, mode=mode, padding_idx=1) for mode in ("mean", "max")]
    return weighted, *others, F.embedding_bag(index, table, starts, include_last_offset=True)


def measured(x, y):
    return *(torch.cdist(x, y, p) for p in (0, 1, 2, 3, torch.inf)), F.pdist(y), F.pdist(x[0], 1.5)


def sampled(x, grid):
    modes = [("bilinear", "reflection", False), ("nearest", "border", True), ("bicubic", "reflection", True)]
    images = [F.grid_sample(x, grid[..., 0, :2], *each) for each in modes]
    return *images, F.grid_sample(x[:, None], grid, align_corners=False)


def convolved(x, w):
    transposed = F.conv_transpose2d(x, w, None, 2, 1, 1, 2)
    return F.conv2d(x, w, w[:, 0, 0, 0], 2, 1, (1, 2), 2), transposed, F.conv1d(x[:, :2, 0], w[:, :, 0])


def attended(q, k, mask):
    attend = F.scaled_dot_product_attention
    return attend(q, k, k * 2, is_causal=True, enable_gqa=True), attend(q, q, q, mask, scale=0.3)


def normalised(x, w):
    return F.layer_norm(x, (3, 4), w, w), F.group_norm(x, 1), F.gelu(x, approximate="tanh"), F.silu(x)


BLOCK = normal(2, 3, 4, grad=True)
IMAGES = normal(2, 4, 6, 7, grad=True)
CASES = {
    ordered: [normal(2, 3, 4)],
    moved: [BLOCK],
    indexed: [normal(3, 3, 4, grad=True), torch.tensor([2, 0, 2])],
    reduced: [BLOCK],
    mixed: [normal(5), torch.arange(-3, 2)],
    pooled: [IMAGES],
    pooled_otherwise: [IMAGES],
    scattered: [normal(2, 3, 4), torch.tensor([2, 0, 2])],
    selected: [normal(2, 3, 4).round()],
    bagged: [normal(4, 3), torch.tensor([0, 1, 3, 1, 2, 0]), torch.tensor([0, 3, 3, 4, 6])],
    measured: [normal(2, 3, 4), normal(5, 4)],
    sampled: [normal(2, 4, 6, 7), normal(2, 3, 5, 2, 3)],
    convolved: [IMAGES, normal(4, 2, 3, 2, grad=True)],
    # The mask hides all of the first row.
    attended: [normal(2, 4, 3, 8, grad=True), normal(2, 2, 5, 8, grad=True), torch.ones(3, 3).tril(-1).bool()],
    normalised: [BLOCK, normal(3, 4, grad=True)],
}


@pytest.fixture
def runs(monkeypatch):
    """Each call of an operator: its source, its arguments and its results."""
    found, call = [], GraphOperator.__call__

    def recording(operator, *arguments):
        found.append((operator.source, arguments, call(operator, *arguments)))
        return found[-1][-1]

    monkeypatch.setattr(GraphOperator, "__call__", recording)
    return found


def assert_sources_compute_the_same(report, runs):
    assert [source for source, _, _ in runs] == report.sources
    for source, arguments, results in runs:
        with torch.no_grad():
            torch.testing.assert_close(akg.loads(source, target="reference").graph(*arguments), results, rtol=0, atol=0)


@pytest.mark.parametrize("function", CASES, ids=lambda function: function.__name__)
def test_results_and_gradients_match_pytorch(function, runs):
    report = agrees(function, CASES[function], target="reference")
    assert report.ours and not report.left
    assert_sources_compute_the_same(report, runs)


def test_every_core_operator_that_computes_on_real_tensors_is_ours():
    names = [name[6:].partition(".") for name in torch._C._dispatch_get_all_op_names() if name.startswith("aten::")]
    operators = {getattr(getattr(torch.ops.aten, packet), overload or "default") for packet, _, overload in names}
    core = {each for each in operators if torch.Tag.core in each.tags and not each._can_decompose()}
    others = core - LOWERINGS.keys() - decompositions().keys() - DECOMPOSITIONS.keys()
    assert {str(each).removeprefix("aten.").removesuffix(".default") for each in others} == {
        *("_fft_c2r", "_fft_r2c"),  # complex
        *("_local_scalar_dense", "as_strided", "empty.memory_format", "empty_strided", "resize_"),  # compute nothing
        "atan2.out",  # reaches the table as `atan2`
    }


def test_own_random_numbers_have_their_distributions_and_follow_the_seed():
    def draw(x):
        return torch.rand(4000), torch.rand_like(x), torch.randn(4000), torch.randperm(50), F.dropout(x, 0.25)

    function, report = compiled(draw, own_random=True, target="reference")
    ones = torch.ones(4000, dtype=torch.bfloat16)
    first, again = (step(function, None, [ones])[0] for _ in range(2))
    torch.testing.assert_close(first, again, rtol=0, atol=0)
    assert not report.left and not torch.equal(function(ones)[0], first[0])
    uniform, short, gaussian, order, dropped = first
    figures = [uniform.mean(), short.float().mean(), gaussian.mean(), gaussian.std(), (dropped == 0).float().mean()]
    assert figures == pytest.approx([0.5, 0.5, 0, 1, 0.25], abs=0.05)
    assert short.max() < 1 and (uniform - short).abs().mean() > 0.3
    assert sorted(order.tolist()) == list(range(50)) != order.tolist()


def test_a_source_keeps_roundings_and_symbolic_sizes(runs):
    def function(x):
        return (F.linear(x[-3:] * 0.3, x, x[:, 0]).softmax(1) / len(x) ** 0.5).float(), F.layer_norm(x, x.shape[1:])

    report = agrees(function, [normal(5, 4, dtype=torch.bfloat16)], dynamic=True, target="reference")
    assert_sources_compute_the_same(report, runs)
