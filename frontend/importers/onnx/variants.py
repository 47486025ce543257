"""Chooses the translation of an ONNX model that serves a call."""

from __future__ import annotations

import threading
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from akg.compiler.settings import Settings
from akg.compiler.shapes import Pattern, Shape
from akg.dsl.errors import CallError, CompileError
from akg.dsl.sema.diagnostics import kind_of
from akg.importers.onnx.reading import Network
from akg.importers.onnx.specialisation import check_shapes, check_types, symbolic_patterns
from akg.importers.onnx.tensors import Unsupported
from akg.importers.onnx.translation import Dimension, Inconclusive, NeedsArguments, translate
from akg.runtime.graph_operators import GraphOperator
from akg.runtime.operators import Operator
from akg.runtime.plans import Instance

_MOST_VARIANTS = 256  # each holds compiled code; one that is dropped comes back from the cache
_MOST_CALLS = 4096


class Variants:
    """As a rule one translation serves every call. There are further variants where a node needs the value of an input
    or a size, and for calls whose sizes break what the first translation assumed.
    """

    def __init__(self, network: Network, settings: Settings) -> None:
        self.network, self._settings = network, settings
        # What the translations depend on. Both only grow.
        self._fixed_inputs: frozenset[int] = frozenset()
        self._fixed_dimensions: frozenset[Dimension] = frozenset()
        self._variants: dict[Hashable, Operator] = {}
        self._by_call: dict[Hashable, Operator] = {}  # the variant that last accepted such a call
        self._lock = threading.Lock()
        try:
            self._variant(tuple(each.shape for each in network.inputs), ())
        except NeedsArguments as need:
            self._fix(need)
        except Inconclusive:
            pass  # the sizes of each call will decide

    def __call__(self, arguments: Sequence[Any]) -> Any:
        try:
            return self._dispatch(arguments)
        except CallError:
            check_types(self.network, arguments)  # to name the input as the file does
            raise

    def _dispatch(self, arguments: Sequence[Any]) -> Any:
        shapes = self._shapes(arguments)
        if variant := self._by_call.get((shapes, self._values_key(arguments))):
            return variant(*arguments)
        check_shapes(self.network, shapes)
        while True:
            try:
                return self._first_call(arguments, shapes)
            except NeedsArguments as need:
                self._fix(need)

    def instance_for_any_values(self, arguments: Sequence[Any]) -> Instance | None:
        """The instance that has just served this call, unless it depends on the values of inputs."""
        variant = None if self._fixed_inputs else self._by_call.get((self._shapes(arguments), ()))
        return variant.instance_for(*arguments) if variant else None

    def _shapes(self, arguments: Sequence[Any]) -> tuple[Shape, ...]:
        return tuple(_shape_of(each.name, value) for each, value in zip(self.network.inputs, arguments, strict=True))

    def _first_call(self, arguments: Sequence[Any], shapes: tuple[Shape, ...]) -> Any:
        """Tries ever more special variants. The last is for these very shapes, so its verdict stands."""
        for patterns in symbolic_patterns(self.network, shapes, self._fixed_dimensions):
            try:
                return self._call(self._variant(patterns, arguments), arguments, shapes)
            except NeedsArguments:
                raise
            except (CallError, CompileError):
                continue
        try:
            variant = self._variant(shapes, arguments)
        except CompileError as error:
            first = error.diagnostics[0]
            if isinstance(error, NeedsArguments) or kind_of(first) is Unsupported:
                raise
            raise CallError(f"{first.span}: {first.cause}") from None
        return self._call(variant, arguments, shapes)

    def _call(self, variant: Operator, arguments: Sequence[Any], shapes: tuple[Shape, ...]) -> Any:
        result = variant(*arguments)
        with self._lock:
            _keep(self._by_call, (shapes, self._values_key(arguments)), variant, _MOST_CALLS)
        return result

    def _variant(self, patterns: tuple[Pattern, ...], arguments: Sequence[Any]) -> Operator:
        with self._lock:
            if (key := (patterns, self._values_key(arguments))) not in self._variants:
                values = {number: np.asarray(arguments[number]).copy() for number in self._fixed_inputs}
                translation = translate(self.network, patterns, values)
                variant = GraphOperator(translation.graph, self._settings).with_weights(translation.weights)
                if len(self._variants) >= _MOST_VARIANTS:
                    self._by_call.clear()
                _keep(self._variants, key, variant, _MOST_VARIANTS)
            return self._variants[key]

    def _values_key(self, arguments: Sequence[Any]) -> Hashable:
        arrays = [(number, np.asarray(arguments[number])) for number in sorted(self._fixed_inputs)]
        return tuple((number, array.dtype, array.shape, array.tobytes()) for number, array in arrays)

    def _fix(self, need: NeedsArguments) -> None:
        with self._lock:
            self._fixed_inputs |= need.inputs
            self._fixed_dimensions |= need.dimensions


def _keep(table: dict[Hashable, Any], key: Hashable, value: Any, limit: int) -> None:
    """A full table drops its oldest entry."""
    if len(table) >= limit:
        del table[next(iter(table))]
    table[key] = value


def _shape_of(name: str, argument: Any) -> Shape:
    try:
        return tuple(np.shape(argument))
    except ValueError:
        raise CallError(f"{name} must be an array, or a list whose rows have one length") from None
