"""Traces an archive into what `torch.compile` would give us: a functional graph of the ATen operators that we lower."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import sympy
import torch
from torch._functorch.aot_autograd import aot_export_module
from torch.export._trace import _ignore_backend_decomps
from torch.fx import GraphModule, traceback
from torch.fx.experimental.symbolic_shapes import ShapeEnv

from akg.dsl.errors import CompileError, Span
from akg.importers.pytorch.decompositions import decompositions
from akg.importers.pytorch.early_decompositions import tracing_for_akg
from akg.importers.pytorch.exported.archive import Archive, tagged
from akg.importers.pytorch.exported.examples import fake_inputs
from akg.importers.pytorch.exported.replay import Replay


@dataclass(frozen=True)
class Trace:
    module: GraphModule  # it gives the new values of `updated`, and then the outputs
    inputs: list[str]  # the file's name for each placeholder, weights included
    updated: list[str]
    guards: list[Any]  # SymPy conditions on the sizes, outside which the trace does not hold


def trace(archive: Archive, file: str) -> Trace:
    stored = archive.program["graph_module"]
    graph, environment = stored["graph"], ShapeEnv()
    declared = list(map(tagged, graph["inputs"]))
    for kind, value in declared:
        if kind in ("as_sym_int", "as_custom_obj"):
            name = value.get("name") or value.get("as_name")
            raise CompileError.at(Span.of_place(file), f"the input {name} is neither a tensor nor a constant")
    names = [value["name"] for kind, value in declared if kind == "as_tensor"]
    kinds = [tagged(spec)[0] for spec in stored["signature"]["output_specs"]]

    class Model(torch.nn.Module):  # type: ignore[misc]
        def forward(self, *tensors: torch.Tensor) -> list[torch.Tensor]:
            given = dict(zip(names, tensors, strict=True))
            inputs = [given[value["name"]] if kind == "as_tensor" else None for kind, value in declared]
            results = Replay(graph, file).run(inputs)
            # A program that was decomposed before it was saved gives the new values of its inputs as results.
            for spec, result in zip(stored["signature"]["output_specs"], results, strict=True):
                if name := _updated_input(spec, stored["signature"]["input_specs"]):
                    given[name].copy_(result)
            outputs = [each for kind, each in zip(kinds, results, strict=True) if kind == "user_output"]
            return [each if torch.is_tensor(each) else torch.full((), each) for each in outputs if each is not None]

    examples = list(fake_inputs(archive.program, names, environment).values())
    # Choosing among PyTorch's own convolutions would put guards on the sizes.
    with torch.no_grad(), _ignore_backend_decomps(), tracing_for_akg(), traceback.preserve_node_meta():
        module, signature = aot_export_module(Model(), examples, trace_joint=False, decompositions=decompositions())
    by_placeholder = dict(zip(signature.user_inputs, names, strict=True))
    updated = [by_placeholder[placeholder] for placeholder in signature.user_inputs_to_mutate.values()]
    # An equality may have replaced a symbol since. The inputs' shapes then say what that guard said.
    guards = [environment.replace(guard.expr) for guard in environment.guards]
    return Trace(module, names, updated, [guard for guard in guards if guard is not sympy.true])


def _updated_input(output: Mapping[str, Any], inputs: list[Mapping[str, Any]]) -> str | None:
    match tagged(output):
        case "user_input_mutation", {"user_input_name": name}:
            return str(name)
        case (("buffer_mutation" | "parameter_mutation") as kind, spec):
            field = kind.replace("mutation", "name")
            [name] = [each["arg"]["name"] for _, each in map(tagged, inputs) if each.get(field) == spec[field]]
            return str(name)
    return None
