"""What `akg test` does: runs examples, and compares kernels with the reference on random inputs."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from akg.compiler.samples import likelier_to_pass, random_arguments, random_sizes
from akg.dsl.errors import BoundsError, Error
from akg.dsl.ir.dtypes import TYPES
from akg.dsl.ir.types import Type
from akg.runtime.calls import Function
from akg.runtime.loading import scope_kernel
from akg.runtime.operators import Operator
from akg.runtime.scope import Scope

if TYPE_CHECKING:
    from akg.dsl.check import Argument, DeclaredOperator, ExampleInstance

# Relative to an element's size plus the mean size: room for a reordered sum, or a few roundings to a half-width type.
TOLERANCES = {Type.F64: 1e-10, Type.F32: 1e-4, Type.F16: 1e-2, Type.BF16: 6e-2}
_TYPICAL_SIZES = (3, 45)  # of dynamic sizes: below a vector's width, and a few vectors with a tail


class Mismatch(Error):
    """A result is not what it should be."""


def checks_of(scope: Scope, seed: int) -> Iterator[tuple[str, Callable[[], None]]]:
    """Each check's name, and a function that raises an Error if it fails."""
    from akg.dsl.check import examples_of
    from akg.runtime.backward_checks import declared_backwards

    operator = functools.cache(lambda name: Operator(scope, name))
    for example in examples_of(scope.unit):
        yield f"example {example.operator.name} at {example.span}", functools.partial(_run_example, operator, example)
    reference = Scope(scope.source, dataclasses.replace(scope.settings, target="reference"))
    for name in scope.index.kernels:
        yield f"kernel {name} in {scope.source}", functools.partial(_compare_kernel, scope, reference, name, seed)
    for declared, arguments in declared_backwards(scope.unit):
        yield (
            f"backward of {declared.name} at {declared.span}",
            functools.partial(_compare_backward, declared, arguments, seed),
        )


def named_results(function: Function, arguments: Mapping[str, Any]) -> dict[str, NDArray[Any]]:
    """Calls it on copies of the `inout` arguments. Gives those, and then the outputs."""
    slots = function.parameters
    updated = {name: np.array(arguments[name]) for name, slot in slots.items() if slot.inout and name in arguments}
    result = function(**{**arguments, **updated})
    outputs = () if result is None else result if isinstance(result, tuple) else (result,)
    return updated | dict(zip(function.outputs, outputs, strict=True))


def compare(name: str, got: NDArray[Any], want: NDArray[Any], tolerance: float) -> None:
    """Raises Mismatch. Integers, infinities and NaN must match exactly."""
    if got.shape != want.shape:
        raise Mismatch(f"{name} has the shape {list(got.shape)}, but should have {list(want.shape)}")
    with np.errstate(all="ignore"):
        if TYPES[got.dtype].is_float:
            got, want = got.astype(np.float64), want.astype(np.float64)
            sizes = np.abs(want[np.isfinite(want)])
            typical = (sizes / sizes.size).sum() or 1
            wrong = ~np.isclose(got, want, rtol=tolerance, atol=tolerance * typical, equal_nan=True)
        else:
            wrong = got != want
    if wrong.any():
        first = tuple(np.argwhere(wrong)[0].tolist())
        raise Mismatch(
            f"{name}{list(first)} is {got[first]}, but should be {want[first]} ({wrong.sum()} of {wrong.size} differ)"
        )


def compare_all(got: Mapping[str, NDArray[Any]], want: Sequence[NDArray[Any]], arguments: Mapping[str, Any]) -> None:
    arrays = [array for array in (*got.values(), *arguments.values()) if isinstance(array, np.ndarray)]
    tolerance = max((TOLERANCES.get(TYPES[array.dtype], 0) for array in arrays), default=0)
    if len(got) != len(want):
        raise Mismatch(f"there are {len(got)} results, but should be {len(want)}")
    for (name, array), expected in zip(got.items(), want, strict=True):
        compare(name, array, np.asarray(expected), tolerance)


def _run_example(operator: Callable[[str], Operator], example: ExampleInstance) -> None:
    got = named_results(operator(example.operator.name), example.arguments)
    compare_all(got, example.expected, example.arguments)


def _compare_kernel(scope: Scope, reference: Scope, name: str, seed: int) -> None:
    kernel, oracle, rng = scope_kernel(scope, name), scope_kernel(reference, name), np.random.default_rng(seed)
    interface = kernel.interface
    for about in _TYPICAL_SIZES[: 2 if interface.sizes else 1]:
        arguments = random_arguments(interface, rng, random_sizes(interface, rng, about))
        try:
            want = named_results(oracle, arguments)
        except BoundsError:
            arguments = likelier_to_pass(arguments)
            try:
                want = named_results(oracle, arguments)
            except BoundsError as error:
                advice = "neither random integers nor zeros are valid subscripts here, so only an `example` can test it"
                raise BoundsError(f"{error}\n  note: {advice}") from None
        try:
            compare_all(named_results(kernel, arguments), list(want.values()), arguments)
        except Mismatch as mismatch:
            shapes = ", ".join(f"{key}{list(array.shape)}" for key, array in arguments.items())
            raise Mismatch(f"{mismatch}, for random {shapes}") from None


def _compare_backward(operator: DeclaredOperator, arguments: Mapping[str, Argument], seed: int) -> None:
    from akg.runtime.backward_checks import both_gradients

    if not (trials := list(both_gradients(operator, arguments, seed))):
        raise BoundsError("neither random integers nor zeros are valid subscripts here, so the block cannot be tested")
    for given, declared, derived in trials:
        # Random inputs may lie outside the operator's domain.
        wanted = [np.where(np.isfinite(each), each, declared[name]) for name, each in derived.items()]
        try:
            compare_all(declared, wanted, given)
        except Mismatch as mismatch:
            advice = "if the block differs on purpose, put `stop_gradient` around the body's result"
            raise Mismatch(f"{mismatch}, for random inputs\n  note: {advice}") from None
