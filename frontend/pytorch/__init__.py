"""The backend behind `torch.compile(model, backend="akg")`, and `akg.optimize`."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from functools import partial
from typing import Any

from akg.dsl.errors import CallError, Error

try:
    import torch
except ModuleNotFoundError as error:
    raise Error("this needs PyTorch: pip install 'akg[torch]'") from error

from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import make_boxed_func
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.utils._pytree import tree_map_only

from akg.compilation import find_provider
from akg.pytorch.decompositions import decompositions
from akg.pytorch.graphs import compile_graph
from akg.pytorch.report import Report
from akg.settings import Settings

__all__ = ["Report", "backend", "optimize"]

_log = logging.getLogger(__name__)


def backend(
    module: torch.fx.GraphModule, examples: Any, options: Mapping[str, Any] | None = None, mode: Any = None
) -> Any:
    """What `torch.compile` calls for each graph. The options are those of `akg.load`, and `report`."""
    if mode:
        raise CallError(f"the akg backend has no modes, so leave out mode={mode!r}")
    report, settings = _read(options or {})

    def compile_one(graph: torch.fx.GraphModule, _: Any, folds: bool = False) -> Any:
        function, found = compile_graph(graph, _weights() if folds else None, settings)
        _log.info("%s", found)
        report.add(found)
        return make_boxed_func(function)

    return aot_autograd(
        fw_compiler=compile_one,
        bw_compiler=compile_one,
        inference_compiler=partial(compile_one, folds=True),
        partition_fn=min_cut_rematerialization_partition,
        decompositions=decompositions(),
    )(module, examples)


def optimize(model: Any, /, *example_inputs: Any, **options: Any) -> Any:
    """A module that shares the model's weights and runs in our kernels.

    Given example inputs, it is compiled now, by a run that leaves them, the buffers and the random state as they were.
    """
    if not callable(model):
        raise CallError(f"optimize takes a torch.nn.Module or a function, not {type(model).__name__}")
    _read(options)
    optimized = torch.compile(model, backend=backend, options=options or None)
    if example_inputs:
        buffers = [(each, each.clone()) for each in model.buffers()] if isinstance(model, torch.nn.Module) else []
        with torch.random.fork_rng(devices=[]):
            optimized(*tree_map_only(torch.Tensor, torch.clone, example_inputs))
        for buffer, before in buffers:
            if not torch.equal(buffer, before):
                buffer.detach().copy_(before)
    return optimized


def _read(options: Mapping[str, Any]) -> tuple[Report, dict[str, Any]]:
    settings = dict(options)
    if not isinstance(report := settings.pop("report", None) or Report(), Report):
        raise CallError(f"the option report must be an akg.pytorch.Report, not {type(report).__name__}")
    find_provider(Settings().updated(**settings).target)
    return report, settings


def _weights() -> list[int]:
    """The positions of the parameters and buffers among the arguments of the graph, but for those that it updates."""
    facts = torch._guards.TracingContext.get().fw_metadata
    return [position for position in facts.static_input_indices if not facts.input_info[position].mutates_data]
