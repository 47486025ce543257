"""What we fail to compile, PyTorch runs. Each test plants a failure at one step."""

import pytest
import torch
import torch.nn.functional as F
from networks import agrees, compiled, normal

import akg
from akg.importers.pytorch import aten, graphs, regions
from akg.importers.pytorch.decompositions import decompositions
from akg.pytorch import FallbackWarning, Report
from akg.runtime.graph_operators import GraphOperator


def model(x):
    return F.dropout(x[1:].t().tanh(), 0.5).reshape(-1) * (x.shape[0] - 1)


def broken(*_, **__):
    raise ZeroDivisionError("planted")


STEPS = {
    "decomposing": lambda patch: patch.setitem(decompositions(), torch.ops.aten.native_dropout.default, broken),
    "lowering": lambda patch: patch.setitem(aten.LOWERINGS, torch.ops.aten.tanh.default, broken),
    "partitioning": lambda patch: patch.setattr(graphs, "Partition", broken),
    "translating": lambda patch: patch.setattr(regions, "translate", broken),
    "compiling": lambda patch: patch.setattr(GraphOperator, "_specialise", broken),
}


@pytest.mark.parametrize("step", STEPS)
def test_a_failure_is_a_warning_unless_the_backend_is_strict(step, monkeypatch):
    STEPS[step](monkeypatch)
    monkeypatch.setenv("AKG_CACHE_MB", "0")
    with pytest.warns(FallbackWarning, match="planted"):
        report = agrees(model, [normal(4, 3)], [normal(6, 3)], dynamic=True, strict=False, target="reference")
    assert report.share < 1 and "failed to compile: " in str(report)
    with pytest.raises(Exception, match="planted"):
        compiled(model, target="reference")[0](normal(4, 3))


def test_a_later_shape_may_fail_alone_and_is_not_tried_again(monkeypatch):
    options = {"report": (report := Report()), "target": "reference", "dynamic": False}  # an instance for each shape
    function = torch.compile(lambda x: x[1:] * x.shape[0], backend="akg", dynamic=True, options=options)
    function(normal(4))
    attempts = []
    monkeypatch.setattr(GraphOperator, "_instance", lambda *_: attempts.append(1) or broken())
    with pytest.warns(FallbackWarning, match="this is a bug in akg") as warnings:
        for x in (normal(5), normal(4), normal(5)):
            torch.testing.assert_close(function(x), x[1:] * len(x))
    assert len(attempts) == len(warnings) == len(report.failures) == 1
    assert (report.ours, report.left.total()) == (0, 1)


def test_an_index_out_of_range_is_no_failure_and_names_its_line_and_node():
    def pick(x, index):
        return x[:, :3].gather(1, index)

    function, report = compiled(pick, strict=False)
    line = pick.__code__.co_firstlineno + 1
    with pytest.raises(
        akg.BoundsError, match=rf"test_fallback.py:{line}: node gather \(aten.gather.default\): .* 4 is"
    ):
        function(normal(1, 6), torch.tensor([[4]]))
    assert not report.failures


def test_an_empty_report_claims_nothing():
    assert Report().share == 0 and "%" not in str(Report())
