"""`akg.from_composite`."""

from __future__ import annotations

import dataclasses
import os
from pathlib import Path
from typing import Any

import numpy as np

from akg.compiler.settings import Settings
from akg.dsl.errors import CallError
from akg.dsl.ir.graph import Graph
from akg.dsl.options import Options
from akg.importers.mindspore import Composite, read, translate
from akg.runtime.graph_operators import GraphOperator
from akg.runtime.operators import Operator


def from_composite(file: str | os.PathLike[str], **options: Any) -> Operator:
    """The kernel in an `.info` file. It takes the tensors of `input_desc`, and returns those of `output_desc`."""
    if not isinstance(file, str | os.PathLike):
        raise CallError(f"from_composite takes the path of an .info file, not {type(file).__name__}")
    return composite_operator(read(Path(file)), os.fspath(file), **options)


class _CompositeSettings(Settings):
    """A fused kernel stands in for separate operators, so it rounds as they do: cancellation would magnify an FMA."""

    def options(self, *positional: Any, **named: Any) -> Options:
        return dataclasses.replace(super().options(*positional, **named), round_each=True)


def composite_operator(composite: Composite, file: str, /, **options: Any) -> GraphOperator:
    graph, settings = translate(composite, file), _CompositeSettings().updated(**options)
    if any(tensor.is_complex for tensor in composite.inputs + composite.output_desc):
        return _ComplexOperator(graph, settings, composite)
    return GraphOperator(graph, settings)


class _ComplexOperator(GraphOperator):
    """Views complex arrays as the pairs of floats that the graph takes, and such results as complex arrays."""

    def __init__(self, graph: Graph, settings: Settings, composite: Composite) -> None:
        super().__init__(graph, settings)
        self._complex = [tensor.data_type if tensor.is_complex else None for tensor in composite.output_desc]

    def __call__(self, /, *positional: Any, **named: Any) -> Any:
        result = super().__call__(*map(_as_pairs, positional), **{key: _as_pairs(v) for key, v in named.items()})
        outputs = [
            output.view(type)[..., 0] if type and isinstance(output, np.ndarray) and output.shape[-1] == 2 else output
            for output, type in zip(result if isinstance(result, tuple) else [result], self._complex, strict=True)
        ]
        return tuple(outputs) if isinstance(result, tuple) else outputs[0]


def _as_pairs(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return type(value)(map(_as_pairs, value))
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind == "c":
        return np.asarray(value)[..., None].view(np.asarray(value).real.dtype)
    return value
