"""Random arguments that fit an instance, for testing, timing and tuning it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from akg.compiler.shapes import check_sizes, inputs_of, shape_of
from akg.dsl.analysis.work import Sizes
from akg.dsl.errors import CallError
from akg.dsl.ir.dtypes import DTYPES, TYPES
from akg.dsl.ir.expression import Expression, compare
from akg.dsl.ir.index import Symbol, index
from akg.dsl.ir.program import Interface, Program
from akg.dsl.reference.numbers import convert

_ATTEMPTS = 2000


def random_sizes(interface: Interface, rng: np.random.Generator, about: int = 24) -> dict[Symbol, int]:
    """Values for the dynamic sizes that meet the requirements: near `about` if any there do."""
    failure = CallError()
    for attempt in range(_ATTEMPTS if interface.sizes else 1):
        # Later attempts try what requirements usually ask for: equal sizes, multiples, much more and much less.
        count, wild = len(interface.sizes), attempt >= 8
        values = rng.integers(1 if wild else about // 2 + 1, about * 3 // 2 + 2, count)
        if wild:
            values = rng.choice(values << rng.integers(0, attempt.bit_length() - 2, count), count)
        sizes = dict(zip(interface.sizes, values.tolist(), strict=True))
        try:
            check_sizes(interface, sizes)
        except CallError as error:
            failure = error
        else:
            return sizes
    raise CallError(f"found no sizes that fit; the last try gave: {failure}")


def typical_sizes(program: Program, given: Mapping[str, int]) -> dict[Symbol, int]:
    """The given values, by name, and for the other dynamic sizes the nearest to what the cost model assumes."""
    interface, assumed = program.interface, Sizes(program)
    sizes = {symbol: given.get(symbol.name, assumed(index(symbol))) for symbol in interface.sizes}
    free = [symbol for symbol in sizes if symbol.name not in given]
    try:
        check_sizes(interface, sizes)
    except CallError:
        if not free:
            raise
    else:
        return sizes
    try:
        sizes = _nearest_sizes(interface, sizes, free)
        check_sizes(interface, sizes)
    except CallError as error:
        if len(free) == len(sizes):
            with suppress(CallError):
                return random_sizes(interface, np.random.default_rng(0), assumed.value)
        flags = " ".join(f"--size {symbol.name}=N" for symbol in free)
        raise CallError(f"found no sizes that fit; give them with {flags}. The last try gave: {error}") from None
    return sizes


def _nearest_sizes(interface: Interface, wanted: dict[Symbol, int], free: Sequence[Symbol]) -> dict[Symbol, int]:
    """Moves each free size in turn down, or else up, until the affine requirements hold, if they can."""
    from akg.dsl.budget import answer
    from akg.dsl.polyhedra import Polyhedra

    def solve() -> dict[Symbol, int]:
        polyhedra, sizes = Polyhedra(wanted), dict(wanted)
        conditions = [requirement.condition for requirement in interface.requirements]
        conditions += [compare("le", 0, size) for p in interface.parameters for size in p.tensor.shape]
        conditions += [
            compare("le", 1, index(s)) if s in free else compare("eq", n, index(s)) for s, n in sizes.items()
        ]

        def points(*more: Expression) -> Any:
            return polyhedra.set(list(sizes), map(polyhedra.condition, [*conditions, *more]))

        for symbol in [] if points().is_empty() else free:
            position, below = list(sizes).index(symbol), points(compare("le", index(symbol), sizes[symbol]))
            nearest = points().dim_min_val(position) if below.is_empty() else below.dim_max_val(position)
            sizes[symbol] = nearest.to_python()
            conditions.append(compare("eq", index(symbol), sizes[symbol]))
        return sizes

    return answer(solve, wanted)


def likelier_to_pass(arguments: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    """For an operator that checks its data: zeros for subscripts, and floats that can be weights or probabilities."""
    return {
        name: np.asarray(abs(a) / (1 + abs(a)), a.dtype) if TYPES[a.dtype].is_float else np.zeros_like(a)
        for name, a in arguments.items()
    }


def random_arguments(
    interface: Interface, rng: np.random.Generator, sizes: dict[Symbol, int] | None = None
) -> dict[str, NDArray[Any]]:
    """An array for each `in` and `inout` parameter, by name.

    Floats are normal. Where subscripts come from data, integers are below the smallest dimension that is checked, which
    makes them valid as plain subscripts; an operator that computes its subscripts may still refuse them.
    """
    sizes = random_sizes(interface, rng) if sizes is None else sizes
    shapes = {parameter.tensor.name: shape_of(parameter.tensor, sizes) for parameter in interface.parameters}
    checked = [shapes.get(site.tensor.partition(" in ")[0], ())[site.dimension :][:1] for site in interface.sites]
    limits = [min(size or [1]) for size in checked]
    arguments = {}
    for tensor in inputs_of(interface):
        type, shape = tensor.type, shapes[tensor.name]
        if type.is_float:
            array = convert(rng.standard_normal(shape), type)
        else:
            low, high = (0, max(1, min(limits))) if limits else (-100 * type.is_signed, 100)
            array = rng.integers(low, min(high, int(type.highest) + 1), shape).astype(DTYPES[type])
        arguments[tensor.name] = np.asarray(array)
    return arguments
