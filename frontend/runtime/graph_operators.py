"""A Graph as an operator: how imported models are compiled and called."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Sequence
from typing import Any, NoReturn

from akg.compiler.dynamic_sizes import Dimension, sizes_in
from akg.compiler.files import digest
from akg.compiler.lock import compiling
from akg.compiler.option_warnings import unknown_operators
from akg.compiler.settings import Settings
from akg.compiler.shapes import Pattern
from akg.compiler.specialisations import RewriteLog, Specialisation
from akg.dsl.errors import CallError
from akg.dsl.graph.expansion import expand_graph
from akg.dsl.graph.printer import format_graph, format_signature
from akg.dsl.ir.graph import Graph
from akg.dsl.ir.index import Index
from akg.runtime.arrays import element_type
from akg.runtime.calls import Arguments
from akg.runtime.operators import Operator
from akg.runtime.scope import library_scope


class GraphOperator(Operator):
    """It takes the graph's inputs, and gives its outputs. `source` is the graph as `.akg` text."""

    def __init__(self, graph: Graph, settings: Settings) -> None:
        self.graph, self.source = graph, format_graph(graph)
        # Errors at run time name the nodes, so their places are part of what is compiled.
        identity = digest(self.source, [each.origin.file for each in (*graph.preconditions, *graph.nodes)])
        scope = library_scope(settings, identity)
        for warning in unknown_operators(settings, [scope.index]):
            warnings.warn(warning, stacklevel=1)
        super().__init__(scope, graph.name)

    @property
    def declared(self) -> None:
        return None

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"{self.name} is an imported model, which cannot be pickled; import its file again instead")

    def _describe(self, name: str) -> dict[str, Any]:
        return {
            "slots": [[tensor.name, [True, tensor in self.graph.updates, False]] for tensor in self.graph.inputs],
            "shapes": {tensor.name: list(map(_dimension, tensor.shape)) for tensor in self.graph.inputs},
            "types": {},
            "outputs": [tensor.name for tensor in self.graph.outputs],
            "signature": format_signature(self.graph),
            "doc": "",
        }

    def _dynamic_sizes(self) -> Collection[str]:
        """By default, all that the model leaves symbolic, so that no new shape has to wait for the compiler."""
        return sizes_in(self.dimensions.values()) if self.scope.settings.dynamic is None else super()._dynamic_sizes()

    def _specialise(self, arguments: Arguments, patterns: Sequence[Pattern], marked: bool = False) -> Specialisation:
        for tensor in self.graph.inputs:
            if tensor.name not in arguments.literals:
                if (type := element_type(tensor.name, arguments.tensors[tensor.name])) is not tensor.type:
                    raise CallError(f"{self.name}: {tensor.name} must be {tensor.type}, not {type}")
        return self.specialisation(patterns, arguments.constants)

    def specialisation(self, patterns: Sequence[Pattern], constants: Collection[str] = ()) -> Specialisation:
        """The instance for inputs of these shapes."""
        given = [
            f"{tensor.name}: {tensor.type}[{', '.join(map(str, pattern))}]"
            for tensor, pattern in zip(self.graph.inputs, patterns, strict=True)
        ]
        log, unit = RewriteLog(), self.scope.unit
        with compiling(self.name):
            program = expand_graph(self.graph, patterns, unit, log.fired, constants, log.missed)
            return log.specialisation(program, f"{self.name}({', '.join(given)})", unit)


def _dimension(size: Index) -> Dimension:
    return Dimension(str(size), [symbol.name for symbol in size.symbols], is_variadic=False)
