"""Translates a `.pt2` file to one Graph. No PyTorch will be there to fall back on, so we must have every operator."""

from __future__ import annotations

import json
import operator
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import sympy
import torch
from torch.fx import Node
from torch.utils._sympy.printers import PythonPrinter

from akg.backends.dlpack import host_array
from akg.dsl.errors import CompileError, Diagnostic, Span
from akg.dsl.graph.builder import Value
from akg.dsl.graph.terms import Term, all_of, any_of, function, term
from akg.dsl.ir.graph import Graph
from akg.importers.pytorch.aten import LOWERINGS, check, lower
from akg.importers.pytorch.context import TYPES, Context
from akg.importers.pytorch.exported.archive import Archive, read_archive, reporting_damage, tagged
from akg.importers.pytorch.exported.tracing import Trace, trace
from akg.importers.pytorch.nodes import find_symbols, place_of, tensors_of
from akg.importers.pytorch.sizes import Unsupported, expression_of

_COMPARISONS = {sympy.Eq: "eq", sympy.Ne: "ne", sympy.Lt: "lt", sympy.Le: "le", sympy.Gt: "gt", sympy.Ge: "ge"}


@dataclass(frozen=True)
class ExportedModel:
    graph: Graph  # it takes the inputs, and then the weights
    weights: Mapping[str, Any]
    names: list[str]  # of the inputs and then the outputs


def translate_file(path: Path) -> ExportedModel:
    """A dynamic size is named for the first dimension that has it, such as `x_0`: the file keeps no name of a `Dim`."""
    archive = read_archive(path)
    try:
        with reporting_damage(path):
            traced = trace(archive, str(path))
        return _translate(path, archive, traced)
    except Unsupported as reason:
        raise CompileError.at(Span.of_place(str(path)), str(reason)) from None


def _translate(path: Path, archive: Archive, traced: Trace) -> ExportedModel:
    place = Span.of_place(str(path))
    graph = traced.module.graph
    placeholders = dict(zip(traced.inputs, graph.find_nodes(op="placeholder"), strict=True))
    if state := [name for name in traced.updated if name in archive.weights]:
        fix = "call eval() before the export, or pass the model's state as an input"
        raise CompileError.at(place, f"the model updates its own {state[0]}, but weights are constant", fix)
    inputs = {name: node for name, node in placeholders.items() if name not in archive.weights}
    size_names: dict[Any, str] = {}
    for name, node in inputs.items():
        for axis, size in enumerate(node.meta["val"].shape):
            size_names.setdefault(expression_of(size), f"{name}_{axis}")

    symbols = find_symbols(graph)
    nodes = [node for node in graph.nodes if node.op == "call_function" and tensors_of(node)]
    _check_support(place, placeholders, nodes, symbols)
    context = Context(symbols, size_names)
    builder = context.graph
    values: dict[Node, Any] = {}
    for name, node in inputs.items():
        values[node] = builder.input(name, TYPES[node.meta["val"].dtype], context.shape_of(node.meta["val"]))
    results = graph.output_node().args[0]
    output_names = _output_names(archive, len(results) - len(traced.updated))
    reserved = list(map(builder.reserve, output_names))
    for name, tensor in archive.weights.items():
        if placeholders[name].users:
            values[placeholders[name]] = builder.weight(name, host_array(tensor))
    for node in graph.find_nodes(op="get_attr"):
        values[node] = builder.weight(node.name, host_array(getattr(traced.module, node.target)))
    with builder.at(path.name):
        for guard in traced.guards:
            named = guard.xreplace({symbol: sympy.Symbol(size_names[symbol]) for symbol in symbols})
            builder.require(_condition(guard, context), f"the model was exported for {_as_python(named)}")
    for node in nodes:
        values[node] = lower(context, node, values)
    found: list[Value] = [values[node] for node in results]
    with builder.at(path.name):
        for name, value in zip(traced.updated, found, strict=False):
            builder.update(values[placeholders[name]], value)
        for name, value in zip(reserved, found[len(traced.updated) :], strict=True):
            builder.output(name, value)
    return ExportedModel(builder.finish(), builder.weights, [*inputs, *output_names])


def _check_support(place: Span, placeholders: Mapping[str, Node], nodes: list[Node], symbols: Any) -> None:
    """Reports each reason once for each operator."""
    refused: dict[Any, Diagnostic] = {}
    for name, node in placeholders.items():
        if (dtype := node.meta["val"].dtype) not in TYPES:
            raise CompileError.at(place, f"{name} is {dtype}, which akg does not have")
    for node in nodes:
        try:
            # A tensor that only gives a draw its shape is no fault of its own.
            if node.target is not operator.getitem and not (node.users and all(map(_is_draw, node.users))):
                check(node, symbols, torch.device("cpu"))
        except Unsupported as reason:
            span = Span.of_place(f"{place}: {place_of(node)}")
            diagnostic = Diagnostic(span, str(reason))
            if _is_draw(node):
                fix = "if it comes from a Dropout layer, call eval() before the export; or pass the numbers as an input"
                diagnostic = Diagnostic(span, "it draws from PyTorch's random generator", fix)
            refused.setdefault((node.target, str(reason)), diagnostic)
    if refused:
        raise CompileError(refused.values())


def _is_draw(node: Node) -> bool:
    return node.target not in LOWERINGS and torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())


def _condition(guard: Any, context: Context) -> Term:
    match guard:
        case sympy.And() | sympy.Or():
            combine = all_of if isinstance(guard, sympy.And) else any_of
            return combine(*(_condition(part, context) for part in guard.args))
        case sympy.Not():
            return ~_condition(guard.args[0], context)
    if type(guard) not in _COMPARISONS:
        raise Unsupported(f"the model was exported for {_as_python(guard)}, which akg cannot check")
    return function(_COMPARISONS[type(guard)], *(term(context.expression(side)) for side in guard.args))


def _as_python(guard: Any) -> str:
    """`n % 2 == 0`, where SymPy prints `Eq(Mod(n, 2), 0)`."""
    return str(PythonPrinter().doprint(guard))


def _output_names(archive: Archive, count: int) -> list[str]:
    """The keys, if the model gives a flat dictionary or one of Hugging Face's output classes."""
    stored = archive.program["graph_module"]
    try:
        _, tree = json.loads(stored["module_call_graph"][0]["signature"]["out_spec"])
        keys = json.loads(tree["context"])
        outputs = [
            spec["arg"] for kind, spec in map(tagged, stored["signature"]["output_specs"]) if kind == "user_output"
        ]
        keys = [key for key, output in zip(keys, outputs, strict=True) if "as_none" not in output]
        if all(isinstance(key, str) for key in keys) and len(keys) == count:
            return keys
    except (LookupError, TypeError, ValueError):
        pass
    return ["output"] if count == 1 else [f"output_{number}" for number in range(count)]
