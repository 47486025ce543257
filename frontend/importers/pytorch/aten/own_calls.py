"""A call of an akg operator within a traced graph. Its statements join the Graph, and fuse with their neighbours."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache
from typing import Any

import torch

from akg.compiler.files import digest
from akg.compiler.shapes import inputs_of
from akg.dsl.errors import CallError, CompileError
from akg.dsl.graph import movement
from akg.dsl.graph.builder import Value
from akg.dsl.ir.expression import Tensor
from akg.dsl.ir.program import Program
from akg.importers.pytorch.aten.table import LOWERINGS
from akg.importers.pytorch.context import Context
from akg.importers.pytorch.nodes import tensors_of
from akg.importers.pytorch.sizes import Unsupported
from akg.runtime import torch_operators  # noqa: F401  (it defines `akg::call`)
from akg.runtime.call_specs import TensorKind, spec_from


def _call(context: Context, tensors: list[Value], text: str) -> list[Value]:
    spec = spec_from(text)
    operator = spec.operator
    settings = operator.scope.settings
    if spec.updated or not operator.declared or settings.target != "cpu" or settings.check:
        raise Unsupported(f"{operator.name} updates its arguments, or has weights, checks or a target of its own")
    symbolic = list(dict.fromkeys(size for tensor in tensors for size in tensor.shape if not isinstance(size, int)))
    shapes = [
        [size if isinstance(size, int) else f"n{symbolic.index(size)}" for size in each.shape] for each in tensors
    ]
    program = _program(text, tuple(TensorKind(t.type, tuple(shape)) for t, shape in zip(tensors, shapes, strict=True)))
    given = dict(zip(spec.tensors, tensors, strict=True))
    inputs = [
        given.get(tensor.name) or _literal(context, tensor, spec.values[tensor.name])
        for tensor in inputs_of(program.interface)
    ]
    shapes_of_results = map(context.shape_of, tensors_of(context.node))
    return context.graph.call_program(list(zip(context.types, shapes_of_results, strict=True)), program, inputs)


def _literal(context: Context, parameter: Tensor, value: Any) -> Value:
    """A number that stands for a tensor."""
    if parameter.shape:
        raise Unsupported(f"{parameter.name} is given as a list")
    return movement.full(context.graph, (), value, parameter.type)


@lru_cache(64)
def _program(text: str, kinds: tuple[TensorKind, ...]) -> Program:
    try:
        program = spec_from(text).specialisation(kinds).program
    except (CallError, CompileError) as error:
        raise Unsupported(f"it has no instance for all of these sizes: {error}") from None
    name = f"{program.interface.name}_{digest(text, repr(kinds))[:8]}"
    return replace(program, interface=replace(program.interface, name=name))


LOWERINGS[torch.ops.akg.call.default] = _call
