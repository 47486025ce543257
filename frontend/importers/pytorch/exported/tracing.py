"""Traces an archive into what `torch.compile` would give us: a functional graph of the ATen operators that we lower."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch._dynamo.source import ConstantSource
from torch._export.serde.serialize import deserialize_scalar_type
from torch._functorch.aot_autograd import aot_export_module
from torch._subclasses import FakeTensorMode
from torch.export._trace import _ignore_backend_decomps
from torch.fx import GraphModule, traceback
from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv

from akg.dsl.errors import CompileError, Span
from akg.importers.pytorch.decompositions import decompositions
from akg.importers.pytorch.exported.archive import Archive, tagged
from akg.importers.pytorch.exported.replay import Replay

# PyTorch traces a dynamic size as if it were at least this, and then lets a call make it smaller.
_LEAST_TRACED_SIZE = 2


@dataclass(frozen=True)
class Trace:
    module: GraphModule  # it gives the new values of `updated`, and then the outputs
    inputs: list[str]  # the file's name for each placeholder, weights included
    updated: list[str]
    guards: list[Any]  # SymPy conditions on the sizes, outside which the trace does not hold


def trace(archive: Archive, file: str) -> Trace:
    stored = archive.program["graph_module"]
    graph, sizes = stored["graph"], _Sizes(archive.program["range_constraints"])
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

    with FakeTensorMode(shape_env=sizes.environment):
        examples = [sizes.example(graph["tensor_values"][name]) for name in names]
    # Choosing among PyTorch's own convolutions would put guards on the sizes.
    with torch.no_grad(), _ignore_backend_decomps(), traceback.preserve_node_meta():
        module, signature = aot_export_module(Model(), examples, trace_joint=False, decompositions=decompositions())
    by_placeholder = dict(zip(signature.user_inputs, names, strict=True))
    updated = [by_placeholder[placeholder] for placeholder in signature.user_inputs_to_mutate.values()]
    return Trace(module, names, updated, [guard.expr for guard in sizes.environment.guards])


def _updated_input(output: Mapping[str, Any], inputs: list[Mapping[str, Any]]) -> str | None:
    match tagged(output):
        case "user_input_mutation", {"user_input_name": name}:
            return str(name)
        case (("buffer_mutation" | "parameter_mutation") as kind, spec):
            field = kind.replace("mutation", "name")
            [name] = [each["arg"]["name"] for _, each in map(tagged, inputs) if each.get(field) == spec[field]]
            return str(name)
    return None


class _Sizes:
    """Gives a symbol to each distinct expression in the inputs' shapes. The expressions are compared, never evaluated.

    Tracing finds again those relations between them that matter, such as that one is twice another.
    """

    def __init__(self, ranges: Mapping[str, Mapping[str, int | None]]) -> None:
        self.environment, self._ranges = ShapeEnv(), ranges
        self._symbols: dict[str, torch.SymInt] = {}

    def example(self, described: Mapping[str, Any]) -> torch.Tensor:
        """A tensor whose axes lie in memory as they did at the export, since the graph's views rely on that."""
        shape = [size["as_int"] if "as_int" in size else self._symbol(size) for size in described["sizes"]]
        order = sorted(range(len(shape)), key=lambda axis: -_hint(described["strides"][axis]))
        return torch.empty_permuted(shape, order, dtype=deserialize_scalar_type(described["dtype"]))

    def _symbol(self, size: Mapping[str, Any]) -> torch.SymInt:
        text, hint = size["as_expr"]["expr_str"], max(_hint(size), _LEAST_TRACED_SIZE)
        if text not in self._symbols:
            source = ConstantSource(f"size{len(self._symbols)}")
            symbol = self.environment.create_symbol(hint, source, DimDynamic.DYNAMIC)
            value = self._symbols[text] = self.environment.create_symintnode(symbol, hint=hint, source=source)
            name = re.match(r"Symbol\('(\w+)'", text)
            bounds = self._ranges.get(name[1], {}) if name else {}
            if (least := bounds.get("min_val")) is not None:
                torch._check(value >= least)
            if (most := bounds.get("max_val")) is not None:
                torch._check(value <= most)
        return self._symbols[text]


def _hint(size: Mapping[str, Any]) -> int:
    """Its value at the export."""
    return int(size["as_int"] if "as_int" in size else size["as_expr"]["hint"]["as_int"])
