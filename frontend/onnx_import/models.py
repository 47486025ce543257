"""An ONNX model as a function."""

from __future__ import annotations

import os
import threading
from collections.abc import Hashable
from typing import Any

import numpy as np
import onnx

from akg.dsl.errors import CallError, CompileError
from akg.loading import loads
from akg.onnx_import.reading import Network, read
from akg.onnx_import.translation import NeedsArguments, Translation, translate
from akg.settings import Settings


class Model:
    """Takes the inputs by position or by name, and gives the output, or a tuple of several.

    One translation serves every call, unless a shape depends on an input's values, or a node on a symbolic size's.
    Then there is one for each such value that the calls bring.
    """

    def __init__(self, network: Network, options: dict[str, Any]) -> None:
        self.inputs = [each.name for each in network.inputs]
        self.outputs = [each.name for each in network.graph.output]
        self._network, self._options = network, options
        self._fixed: list[str] = []  # the inputs whose values a translation depends on
        self._fixes_sizes = False
        self._variants: dict[Hashable, tuple[Translation, Any]] = {}
        self._lock = threading.Lock()
        try:
            self._variant({})
        except NeedsArguments as need:
            self._widen(need)

    def __repr__(self) -> str:
        return f"<akg model ({', '.join(self.inputs)}) -> ({', '.join(self.outputs)})>"

    def __call__(self, /, *positional: Any, **named: Any) -> Any:
        arguments = dict(zip(self.inputs, positional, strict=False)) | named
        if len(positional) + len(named) != len(self.inputs) or set(arguments) != set(self.inputs):
            given = ", ".join([f"{len(positional)} by position", *named])
            raise CallError(f"the model takes {', '.join(self.inputs) or 'no inputs'}, but was given {given}")
        translation, operator = self._specialised(arguments)
        return operator(*(arguments[name] for name in translation.inputs), *translation.weights.values())

    def _specialised(self, arguments: dict[str, Any]) -> tuple[Translation, Any]:
        with self._lock:
            while True:
                try:
                    return self._variant(arguments)
                except NeedsArguments as need:
                    self._widen(need)

    def _variant(self, arguments: dict[str, Any]) -> tuple[Translation, Any]:
        values = {name: np.asarray(arguments[name]).copy() for name in self._fixed}
        shapes = {name: tuple(np.shape(arguments[name])) for name in self.inputs if self._fixes_sizes}
        key = (*((name, a.dtype, a.shape, a.tobytes()) for name, a in values.items()), *shapes.values())
        if key not in self._variants:
            translation = translate(self._network, values, shapes)
            self._variants[key] = translation, loads(translation.text, **self._options).model
        return self._variants[key]

    def _widen(self, need: NeedsArguments) -> None:
        if need.inputs:
            self._fixed += sorted(need.inputs)
        elif not self._fixes_sizes:
            self._fixes_sizes = True
        else:
            raise CompileError.at(None, f"{need.diagnostics[0].cause}, which is not supported") from None


def from_onnx(model: str | os.PathLike[str] | onnx.ModelProto, **options: Any) -> Model:
    """A model, or the one in a file, with the options of `load`. Raises CompileError if it cannot be translated."""
    Settings().updated(**options)
    return Model(read(model), options)
