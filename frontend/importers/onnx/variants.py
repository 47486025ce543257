"""Chooses the translation of an ONNX model that serves a call."""

from __future__ import annotations

import functools
import itertools
import threading
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from akg.compiler.settings import Settings
from akg.compiler.shapes import Pattern, Shape
from akg.dsl.errors import CallError, CompileError
from akg.dsl.sema.diagnostics import kind_of
from akg.importers.onnx.continuation import Continuation, as_list
from akg.importers.onnx.reading import Input, Network
from akg.importers.onnx.specialisation import check_shapes, check_types, symbolic_patterns
from akg.importers.onnx.splitting import Split
from akg.importers.onnx.tensors import Unsupported
from akg.importers.onnx.translation import Dimension, Inconclusive, NeedsArguments, Translation, translate
from akg.runtime.graph_operators import GraphOperator
from akg.runtime.plans import Instance

_MOST_VARIANTS = 256  # each holds compiled code; one that is dropped comes back from the cache
_MOST_CALLS = 4096
_MOST_VALUES = 3


class _Variant:
    """A compiled translation. If it is only the first part of the network, `rest` runs the others."""

    def __init__(
        self, network: Network, translation: Translation, settings: Settings, rest: Continuation | None
    ) -> None:
        self._network, self._split, self._rest = network, translation.split, rest
        self._carried_sizes, self._tensors = (
            translation.carried_sizes,
            [x.array_of_sizes is None for x in network.inputs],
        )
        self.operator = None
        if translation.graph.outputs or not rest:
            self.operator = GraphOperator(translation.graph, settings).with_weights(translation.weights)

    @property
    def is_whole(self) -> bool:
        return self._rest is None

    def start(self, arguments: Sequence[Any], shapes: Sequence[Shape]) -> Any:
        """Raises CallError if this translation does not hold for the call."""
        if not all(self._tensors):
            carriers = [np.empty(shapes[number][axis], bool) for number, axis in self._carried_sizes]
            arguments = [*itertools.compress(arguments, self._tensors), *carriers]
        return self.operator(*arguments) if self.operator else ()

    def finish(self, arguments: Sequence[Any], result: Any) -> Any:
        if not (self._split and self._rest):
            return result
        arrays = dict(zip((each.name for each in self._network.inputs), arguments, strict=True))
        arrays.update(zip(self._split.computed, as_list(result), strict=True))
        self._rest(arrays)
        results = tuple(arrays[name] for name in self._network.outputs)
        return results if len(results) > 1 else results[0]


class Variants:
    """As a rule one translation serves every call. There are further variants where a node needs the value of an input
    or a size, and for calls whose sizes break what the first translation assumed.
    """

    def __init__(self, network: Network, settings: Settings) -> None:
        self.network, self._settings = network, settings
        # What the translations depend on. Both only grow.
        self._fixed_inputs: frozenset[int] = frozenset()
        self._fixed_dimensions: frozenset[Dimension] = frozenset()
        self._variants: dict[tuple[Hashable, Hashable], _Variant] = {}
        self._continuations: dict[Hashable, Continuation] = {}  # variants that are split alike share one
        self._by_call: dict[Hashable, _Variant] = {}  # the variant that last accepted such a call
        self._lock = threading.Lock()
        try:
            self._variant(tuple(each.shape for each in network.inputs), ())
        except NeedsArguments as need:
            self._fix(need)
        except Inconclusive:
            pass  # the sizes of each call will decide

    def __call__(self, arguments: Sequence[Any]) -> Any:
        try:
            variant, result = self._dispatch(arguments)
        except CallError:
            check_types(self.network, arguments)  # to name the input as the file does
            raise
        return variant.finish(arguments, result)

    def _dispatch(self, arguments: Sequence[Any]) -> tuple[_Variant, Any]:
        shapes = self._shapes(arguments)
        if variant := self._by_call.get((shapes, self._values_key(arguments))):
            return variant, variant.start(arguments, shapes)
        check_shapes(self.network, shapes)
        self._generalise()
        while True:
            try:
                return self._first_call(arguments, shapes)
            except NeedsArguments as need:
                self._fix(need)

    def instance_for_any_values(self, arguments: Sequence[Any]) -> Instance | None:
        """The instance that has just served this call, unless there are several, or values of inputs chose it."""
        variant = None if self._fixed_inputs else self._by_call.get((self._shapes(arguments), ()))
        return variant.operator.instance_for(*arguments) if variant and variant.operator and variant.is_whole else None

    def _shapes(self, arguments: Sequence[Any]) -> tuple[Shape, ...]:
        return tuple(_shape_of(each, value) for each, value in zip(self.network.inputs, arguments, strict=True))

    def _first_call(self, arguments: Sequence[Any], shapes: tuple[Shape, ...]) -> tuple[_Variant, Any]:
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

    def _call(self, variant: _Variant, arguments: Sequence[Any], shapes: tuple[Shape, ...]) -> tuple[_Variant, Any]:
        result = variant.start(arguments, shapes)
        with self._lock:
            _keep(self._by_call, (shapes, self._values_key(arguments)), variant, _MOST_CALLS)
        return variant, result

    def _variant(self, patterns: tuple[Pattern, ...], arguments: Sequence[Any]) -> _Variant:
        with self._lock:
            if (key := (patterns, self._values_key(arguments))) not in self._variants:
                values = {number: np.asarray(arguments[number]).copy() for number in self._fixed_inputs}
                translation = translate(self.network, patterns, values, may_split=True)
                rest = self._continuation(translation.split) if translation.split else None
                variant = _Variant(self.network, translation, self._settings, rest)
                if len(self._variants) >= _MOST_VARIANTS:
                    self._by_call.clear()
                _keep(self._variants, key, variant, _MOST_VARIANTS)
            return self._variants[key]

    def _continuation(self, split: Split) -> Continuation:
        if split.key not in self._continuations:
            rest = Continuation(split, functools.partial(Variants, settings=self._settings))
            _keep(self._continuations, split.key, rest, _MOST_VARIANTS)
        return self._continuations[split.key]

    def _values_key(self, arguments: Sequence[Any]) -> Hashable:
        arrays = [(number, np.asarray(arguments[number])) for number in sorted(self._fixed_inputs)]
        return tuple((number, array.dtype, array.shape, array.tobytes()) for number, array in arrays)

    def _generalise(self) -> None:
        """Inputs that keep taking new values become dynamic sizes, where they can."""
        with self._lock:
            if not self.network.sizes_from_inputs and len({values for _, values in self._variants}) >= _MOST_VALUES:
                self.network, self._fixed_inputs = replace(self.network, sizes_from_inputs=True), frozenset()

    def _fix(self, need: NeedsArguments) -> None:
        with self._lock:
            self._fixed_inputs |= need.inputs
            self._fixed_dimensions |= need.dimensions


def _keep(table: dict[Any, Any], key: Hashable, value: Any, limit: int) -> None:
    """A full table drops its oldest entry."""
    if len(table) >= limit:
        del table[next(iter(table))]
    table[key] = value


def _shape_of(declared: Input, argument: Any) -> Shape:
    if declared.array_of_sizes is not None:
        return tuple(np.ravel(argument).tolist())
    try:
        return tuple(np.shape(argument))
    except ValueError:
        raise CallError(f"{declared.name} must be an array, or a list whose rows have one length") from None
