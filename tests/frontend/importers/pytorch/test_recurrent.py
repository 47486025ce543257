"""Recurrent layers are loops, which compile once whatever the length."""

import pytest
import torch
import torch._dynamo.testing
from networks import agrees, normal
from torch import nn

import akg
from akg.dsl.graph.printer import format_graph
from akg.importers.pytorch import regions
from akg.importers.pytorch.exported.translation import translate_file
from akg.pytorch import FallbackWarning, Report

LAYERS = [
    nn.LSTM(3, 4, bidirectional=True),
    nn.GRU(3, 4, 2, batch_first=True),
    nn.RNN(3, 4, bias=False),
    nn.RNN(3, 4, nonlinearity="relu", bidirectional=True),
]


@pytest.fixture
def traced():
    with torch._dynamo.config.patch(allow_rnn=True):
        yield


@pytest.mark.parametrize("layer", LAYERS, ids=str)
def test_one_pair_of_graphs_trains_on_every_length(layer, traced):
    calls = [[normal(length, length + 3, 3, grad=True)] for length in (2, 5)]
    report = agrees(layer.double(), *calls, dynamic=True, target="reference")
    assert (report.graphs, report.share) == (2, 1)


@torch.no_grad()
@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_optimize_needs_no_setting_of_dynamo(kind):
    torch.compiler.reset()
    layer, report, h = kind(5, 37), Report(), normal(1, 3, 37, dtype=torch.float32)
    fast = akg.optimize(layer, freeze=True, strict=True, report=report)
    inputs = normal(9, 3, 5, dtype=torch.float32), (h, -h) if kind is nn.LSTM else h
    torch.testing.assert_close(fast(*inputs), layer(*inputs))
    assert report.share == 1 and not torch._dynamo.config.allow_rnn


def test_pytorch_runs_a_layer_that_fails_to_compile(traced, monkeypatch):
    monkeypatch.setattr(regions, "translate", lambda region: 1 / 0)
    with pytest.warns(FallbackWarning):
        assert not agrees(LAYERS[0].float(), [normal(2, 2, 3, grad=True, dtype=torch.float32)], strict=False).ours


def test_other_backends_trace_as_before(traced):
    torch.compiler.reset()
    backend = torch._dynamo.testing.AotEagerAndRecordGraphs()
    torch.compile(nn.RNN(3, 4), backend=backend)(torch.ones(2, 1, 3))
    assert "akg" not in backend.fw_graphs[0].code and "tanh" in backend.fw_graphs[0].code


def test_an_exported_layer_is_one_loop_too(tmp_path):
    layer, x = nn.GRU(3, 4).double(), normal(5, 2, 3)
    torch.export.save(torch.export.export(layer, (x,)), path := tmp_path / "layer.pt2")
    model = translate_file(path)
    source = format_graph(model.graph)
    assert source.count("gru(") == 1
    torch.testing.assert_close(akg.loads(source, target="reference").graph(x, **model.weights), layer(x))


def test_the_report_says_when_dynamo_leaves_a_layer_out():
    layer, report = nn.GRU(3, 4), Report()
    assert "allow_rnn" not in str(report)
    torch.compile(lambda x: layer(x)[0], backend="akg", options={"report": report})(torch.ones(2, 1, 3))
    assert "allow_rnn" in str(report)
