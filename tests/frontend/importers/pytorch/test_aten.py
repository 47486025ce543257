"""What is built for each ATen operator means what PyTorch computes. The reference target runs the Graph."""

import pytest
import torch
import torch.nn.functional as F
from networks import agrees, normal

import akg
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
        n.any(),
        n.any(dim=()),
        n + torch.arange(-0.9, 9, 2.2, dtype=torch.int32),
    )


def pooled(x):
    largest = F.max_pool2d(x, 3, 2, 1, ceil_mode=True, return_indices=True)
    return *largest, F.avg_pool2d(x, 3, 2, 1, count_include_pad=False), F.adaptive_avg_pool2d(x, (2, 1))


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


def test_a_source_keeps_roundings_and_symbolic_sizes(runs):
    def function(x):
        return (F.linear(x[-3:] * 0.3, x, x[:, 0]).softmax(1) / len(x) ** 0.5).float(), F.layer_norm(x, x.shape[1:])

    report = agrees(function, [normal(5, 4, dtype=torch.bfloat16)], dynamic=True, target="reference")
    assert_sources_compute_the_same(report, runs)
