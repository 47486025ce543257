"""Takes a graph from Dynamo through AOTAutograd, which gives us graphs of ATen operators to compile."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.exc import TorchDynamoException, exceptions_allowed_to_be_fallback
from torch._functorch.aot_autograd import make_boxed_func
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.fx import GraphModule
from torch.utils._pytree import tree_leaves, tree_map_only

from akg.dsl.errors import CallError, Error
from akg.importers.pytorch import random
from akg.importers.pytorch.decompositions import decompositions
from akg.importers.pytorch.graphs import compile_graph
from akg.importers.pytorch.options import read_options
from akg.importers.pytorch.report import Report
from akg.importers.pytorch.weights import find_weights

_log = logging.getLogger("akg.pytorch")


def backend(module: GraphModule, examples: Any, options: Mapping[str, Any] | None = None, mode: Any = None) -> Any:
    """What `torch.compile` calls for each graph. It takes `BackendOptions` and the options of `akg.load`."""
    if mode:
        raise CallError(f"the akg backend has no modes, so leave out mode={mode!r}")
    options = dict(options or {})
    if options.get("target") is None and _gpus_of(examples):
        options["target"] = "gpu"
    chosen = read_options(options)

    def leave_to_pytorch(graph: GraphModule, error: Exception) -> Any:
        if chosen.strict:
            raise error
        chosen.report.add(Report(graphs=1))
        chosen.report.add_failure(graph.graph.nodes, error)
        return graph.forward

    def compile_one(graph: GraphModule, _: Any, freeze: bool = False) -> Any:
        try:
            function, found = compile_graph(graph, weights, replace(chosen, freeze=freeze))
        except Exception as error:
            return make_boxed_func(leave_to_pytorch(graph, error))
        _log.info("%s", found)
        chosen.report.add(found)
        return make_boxed_func(function)

    needs_gradients = torch.is_grad_enabled() and any(getattr(each, "requires_grad", False) for each in examples)
    try:
        weights = find_weights(module)
        return aot_autograd(
            fw_compiler=compile_one,
            bw_compiler=compile_one,
            inference_compiler=partial(compile_one, freeze=chosen.freeze),
            partition_fn=min_cut_rematerialization_partition,
            decompositions=decompositions() | (random.DECOMPOSITIONS if chosen.own_random else {}),
            keep_inference_input_mutations=not needs_gradients,
        )(module, examples)
    except (Error, TorchDynamoException, *exceptions_allowed_to_be_fallback):
        raise  # Dynamo answers its own by tracing again, or by breaking the graph.
    except Exception as error:
        return leave_to_pytorch(module, error)


def _gpus_of(values: Any) -> list[int]:
    return sorted({each.device.index for each in tree_leaves(values) if torch.is_tensor(each) and each.is_cuda})


def _compiled(model: Any, dynamic: Any, options: dict[str, Any] | None) -> Any:
    modules = model.modules() if isinstance(model, torch.nn.Module) else ()
    layers = [each for each in modules if isinstance(each, torch.nn.RNNBase)]
    if not layers or any(layer.proj_size or not layer.weight_hh_l0.is_cpu for layer in layers):
        return torch.compile(model, backend=backend, dynamic=dynamic, options=options)
    # Dynamo leaves recurrent layers to PyTorch unless this setting is on, and `torch.compile` has no place for it.
    compiler: Any = torch._TorchCompileWrapper(backend, None, options, dynamic)
    compiler.backend_ctx_ctor = partial(torch._dynamo.config.patch, allow_rnn=True)
    return torch._dynamo.optimize(compiler, dynamic=dynamic)(model)


def optimize(model: Any, /, *example_inputs: Any, **options: Any) -> Any:
    """A module that shares the model's weights and runs in our kernels.

    Given example inputs, it is compiled now, by a run that leaves them, the buffers and the random state as they were.
    """
    if not callable(model):
        raise CallError(f"optimize takes a torch.nn.Module or a function, not {type(model).__name__}")
    optimized = _compiled(model, read_options(options).settings.dynamic, options or None)
    if example_inputs:
        buffers = [(each, each.clone()) for each in model.buffers()] if isinstance(model, torch.nn.Module) else []
        with torch.random.fork_rng(devices=_gpus_of(example_inputs)):
            optimized(*tree_map_only(torch.Tensor, torch.clone, example_inputs))
        for buffer, before in buffers:
            if not torch.equal(buffer, before):
                buffer.detach().copy_(before)
    return optimized
