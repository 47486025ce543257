"""The built-ins on whole tensors. After the builder, each function's parameters are those of the built-in."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import accumulate

from akg.dsl.elaborate.builder import ProgramBuilder
from akg.dsl.ir.expression import Expression, apply, compare, select, value_of
from akg.dsl.ir.index import ONE, ZERO, Symbol, index, total, volume
from akg.dsl.ir.program import target_flag
from akg.dsl.ir.traversal import substitute
from akg.dsl.ir.types import Type
from akg.dsl.sema.builtin_names import AXIS_REDUCTIONS, IS_CONSTANT, IS_TARGET, MOVEMENTS, SHAPE_QUERIES
from akg.dsl.sema.diagnostics import ArgumentMismatch, SourceError, listed
from akg.dsl.sema.numbers import as_array, common_type, convert, quotient
from akg.dsl.sema.reductions import fold
from akg.dsl.sema.values import (
    Array,
    Element,
    Shape,
    SourceValue,
    Weak,
    as_axis,
    as_size,
    as_tuple,
    check_rank,
    element_of,
    expression_of,
    from_index,
    is_number,
    reads_data,
    tensors_in,
)


def reduce_axes(
    kind: str, builder: ProgramBuilder, x: SourceValue, axis: SourceValue = None, keepdims: SourceValue = False
) -> Array:
    source = as_array(x)
    rank = len(source.shape)
    reduced = list(range(rank)) if axis is None else sorted(as_axis(item, rank) for item in as_tuple(axis))
    if len(set(reduced)) < len(reduced):
        raise ArgumentMismatch("an axis is listed twice")
    if not isinstance(keepdims, bool):
        raise SourceError("`keepdims` must be true or false")
    kept = [n for n in range(rank) if keepdims or n not in reduced]
    outer = {n: Symbol(f"?{n}") for n in kept}
    axes = {n: builder.axis(f"r{n}", source.shape[n]) for n in reduced}
    subscripts = tuple(axes[n].index if n in axes else index(outer[n]) for n in range(rank))
    folded = fold(kind, tuple(axes.values()), Element(source.at(subscripts), source.type))
    shape = tuple(ONE if n in reduced else source.shape[n] for n in kept)
    return Array(
        folded.type, shape, lambda at: substitute(folded.expression, dict(zip(outer.values(), at, strict=True)))
    )


def reshape(builder: ProgramBuilder, x: SourceValue, shape: SourceValue) -> Array:
    source, sizes = as_array(x), [as_size(size) for size in as_tuple(shape)]
    whole, message = volume(source.shape), f"{listed(source.shape)} cannot be reshaped to {listed(sizes)}"
    check_rank(len(sizes))
    if sizes.count(index(-1)) == 1:
        rest = -volume(sizes)
        builder.require(compare("ne", rest, 0), message)
        sizes[sizes.index(index(-1))] = quotient(whole, rest)
    new = tuple(builder.dimension(size, "the reshaped tensor") for size in sizes)
    builder.require(compare("eq", whole, volume(new)), message)
    return Array(source.type, new, lambda at: source.at(_reshaped(at, new, source.shape)))


def _reshaped(at: Shape, new: Shape, old: Shape) -> Shape:
    """The subscripts in `old` of the same element. Groups of dimensions with equal volumes are converted separately."""
    if ZERO in old:
        return (ZERO,) * len(old)
    for a in range(len(new) + 1):
        for b in range(len(old) + 1):
            if 0 < a + b < len(new) + len(old) and volume(new[:a]) is volume(old[:b]):
                return _reshaped(at[:a], new[:a], old[:b]) + _reshaped(at[a:], new[a:], old[b:])
    flat = total(position * volume(new[n + 1 :]) for n, position in enumerate(at))
    strided = [flat // volume(old[n + 1 :]) for n in range(len(old))]
    return tuple(position % old[n] if n else position for n, position in enumerate(strided))


def transpose(builder: ProgramBuilder, x: SourceValue, perm: SourceValue = None) -> Array:
    source = as_array(x)
    rank = len(source.shape)
    order = list(range(rank))[::-1] if perm is None else [as_axis(item, rank) for item in as_tuple(perm)]
    if sorted(order) != list(range(rank)):
        raise ArgumentMismatch(f"{listed(order)} is not a permutation of {rank} axes")
    shape = tuple(source.shape[n] for n in order)
    return Array(source.type, shape, lambda at: source.at(tuple(at[order.index(n)] for n in range(rank))))


def moveaxis(builder: ProgramBuilder, x: SourceValue, from_: SourceValue, to: SourceValue) -> Array:
    rank = len(as_array(x).shape)
    sources, destinations = ([as_axis(item, rank) for item in as_tuple(axes)] for axes in (from_, to))
    if not len(sources) == len(destinations) == len(set(destinations)):
        raise SourceError("`from` and `to` must list the same number of distinct axes")
    order = [n for n in range(rank) if n not in sources]
    for destination, source in sorted(zip(destinations, sources, strict=True)):
        order.insert(destination, source)
    return transpose(builder, x, tuple(order))


def broadcast(builder: ProgramBuilder, x: SourceValue, shape: SourceValue) -> Array:
    source = as_array(x)
    new = tuple(builder.dimension(as_size(size), "the broadcast tensor") for size in as_tuple(shape))
    require_fit(builder, source.shape, new)
    return Array(source.type, new, lambda at: expression_of(element_of(source, at)))


def require_fit(builder: ProgramBuilder, shape: Shape, target: Shape) -> None:
    message = f"the shape {listed(shape)} does not broadcast to {listed(target)}"
    if len(shape) > len(target):
        raise ArgumentMismatch(message)
    for size, wanted in zip(reversed(shape), reversed(target), strict=False):
        if size is not ONE:
            builder.require(compare("eq", size, wanted), message)


def concat(builder: ProgramBuilder, tensors: SourceValue, axis: SourceValue = 0) -> Array:
    if not isinstance(tensors, tuple) or not tensors:
        raise SourceError("`concat` takes a list of tensors")
    parts = [as_array(tensor) for tensor in tensors]
    first, type = parts[0].shape, common_type(*parts)
    along = as_axis(axis, len(first))
    for part in parts:
        message = f"{listed(first)} and {listed(part.shape)} cannot be joined along axis {along}"
        builder.require(compare("eq", len(first), len(part.shape)), message)
        for n, (size, other) in enumerate(zip(first, part.shape, strict=True)):
            builder.require(compare("eq", size, size if n == along else other), message)
    starts = list(accumulate((part.shape[along] for part in parts), initial=ZERO))

    def pick(at: Shape, low: int = 0, high: int = len(parts)) -> Expression:
        if (middle := (low + high) // 2) > low:
            return select(compare("lt", at[along], starts[middle]), pick(at, low, middle), pick(at, middle, high))
        own = (*at[:along], at[along] - starts[low], *at[along + 1 :])
        return convert(Element(parts[low].at(own), parts[low].type), type)

    return Array(type, (*first[:along], starts[-1], *first[along + 1 :]), pick)


def rank(builder: ProgramBuilder, x: SourceValue) -> SourceValue:
    return len(as_array(x).shape)


def size(builder: ProgramBuilder, x: SourceValue, axis: SourceValue = None) -> SourceValue:
    shape = as_array(x).shape
    return from_index(volume(shape) if axis is None else shape[as_axis(axis, len(shape))])


def length(builder: ProgramBuilder, items: SourceValue) -> SourceValue:
    return len(items) if isinstance(items, tuple) else size(builder, items, 0)


def bit_length(builder: ProgramBuilder, n: SourceValue) -> SourceValue:
    """Of a size, as a number. What is negative counts as 0."""
    if (known := as_size(n).known) is not None:
        return max(known, 0).bit_length()
    rest, bits = value_of(as_size(n)), value_of(ZERO)
    for width in (32, 16, 8, 4, 2, 1):
        shift = select(apply("le", value_of(index(1 << width)), rest), value_of(index(width)), value_of(ZERO))
        rest, bits = apply("shr", rest, shift), apply("add", bits, shift)
    return Weak(apply("add", bits, apply("max", rest, value_of(ZERO))))


def is_constant(builder: ProgramBuilder, x: SourceValue) -> SourceValue:
    if is_number(x) and not reads_data(x):
        return not isinstance(x, Weak)
    return builder.constants is None or builder.constants.issuperset(tensors_in(x))


def is_target(builder: ProgramBuilder, backend: SourceValue) -> SourceValue:
    if not isinstance(backend, str) or ":" in backend:
        raise SourceError("`is_target` takes the name of a backend", 'write `is_target("cpu")`')
    return Element(target_flag(backend), Type.BOOL)


MEASURES: dict[str, Callable[..., SourceValue]] = dict(
    zip(SHAPE_QUERIES, (rank, size, length, bit_length), strict=True)
)
MEASURES |= {IS_CONSTANT: is_constant, IS_TARGET: is_target}
WHOLE: dict[str, Callable[..., Array]] = {
    **dict(zip(MOVEMENTS, (reshape, transpose, moveaxis, broadcast, concat), strict=True)),
    **{name: partial(reduce_axes, kind) for name, kind in AXIS_REDUCTIONS.items()},
}
