"""Arrays that stay the same from call to call, and the folded and packed copies that kernels read in their place."""

from __future__ import annotations

import contextlib
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from akg.backends.api import Executable, Fault
from akg.backends.background import in_background
from akg.dsl.ir.dtypes import TYPES
from akg.dsl.literals import convert_literal
from akg.dsl.weights.recipes import Recipe
from akg.runtime.arrays import densified


class Weight:
    """A NumPy array that is taken as a constant. Operators that are bound to one Weight share what is made from it.

    With `is_private`, nobody else can write to the array, so a kernel may read it in place. With `is_literal`, it came
    as a list or a number, and takes the type of its parameter.

    Any object with `shape`, `dtype` and `__array__` will do for the array. It is read only to make something of it.
    """

    def __init__(self, array: Any, is_private: bool = False, is_literal: bool = False) -> None:
        self.array, self.is_private, self.is_literal = array, is_private, is_literal
        self.prepared: dict[Hashable, Any] = {}  # of the recipes whose first source this is


def prepared_array(recipe: Recipe, weights: Mapping[str, Weight]) -> Any:
    """What the recipe gives for these weights. It is made once."""
    if not recipe.sources:  # a small table
        return recipe.make([])
    first, *others = sources = [weights[name] for name in recipe.sources]
    key = recipe.source_types, recipe.statements, recipe.layout, *others
    if key not in first.prepared:
        arrays = [
            convert_literal(name, weight.array, type) if weight.is_literal else np.asarray(weight.array)
            for name, weight, type in zip(recipe.sources, sources, recipe.source_types, strict=True)
        ]
        is_ready = recipe.only_copies and first.is_private
        first.prepared[key] = densified(arrays[0], TYPES[arrays[0].dtype]) if is_ready else recipe.make(arrays)
    return first.prepared[key]


@contextlib.contextmanager
def preparing_ahead(recipes: Sequence[Recipe], weights: Mapping[str, Weight]) -> Iterator[None]:
    """Makes as many of the arrays as it can on another thread, while the block runs."""
    # Plain copies go first. Folding takes many short steps in NumPy, and waits for the GIL after each.
    waiting = deque(sorted(recipes, key=lambda recipe: len(recipe.statements)))

    def prepare() -> None:
        with contextlib.suppress(Exception):  # whoever needs the array meets the same error
            while waiting:
                prepared_array(waiting.popleft(), weights)

    finish = in_background(prepare) if recipes else prepare
    try:
        yield
    finally:
        waiting.clear()
        finish()


class WeightedExecutable(Executable):
    """An Executable whose first inputs are always the same arrays."""

    def __init__(self, executable: Executable, weights: Sequence[Any]) -> None:
        self._executable, self._weights = executable, weights
        self._kept = list(map(executable.keep, weights))
        self.reads_unaligned = executable.reads_unaligned

    def run(self, arrays: Sequence[Any], sizes: Sequence[int], threads: int) -> Fault | None:
        return self._executable.run([*self._kept, *arrays], sizes, threads)

    def allocate_beside(self, arrays: Sequence[Any], shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
        return self._executable.allocate_beside(arrays, shape, dtype)

    def fast_path(self, *arguments: Any, **named: Any) -> Callable[..., Any] | None:
        return self._with_weights(self._executable.fast_path(*arguments, **named))

    def fast_path_with_outputs(self, *arguments: Any, **named: Any) -> Callable[..., Any] | None:
        return self._with_weights(self._executable.fast_path_with_outputs(*arguments, **named))

    def launcher(self, *arguments: Any, **named: Any) -> Callable[..., None] | None:
        """It does not keep the weights alive: this Executable does."""
        launch = self._executable.launcher(*arguments, **named)
        return launch and partial(launch, *(weight.ctypes.data for weight in self._weights))

    def _with_weights(self, native: Callable[..., Any] | None) -> Callable[..., Any] | None:
        return native and partial(native, *self._weights)
