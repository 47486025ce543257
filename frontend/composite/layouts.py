"""Padding, and the FRACTAL_NZ layout, which stores `[.., M, N]` as `[.., N/16, M/16, 16, 16]`, padded with zeros."""

from __future__ import annotations

from collections.abc import Sequence

from akg.composite.schema import Malformed
from akg.composite.terms import Body, Shape, Term, scaled, zero
from akg.drafts import indices

_BLOCK = 16


def pad(body: Body, x: Term, heads: Sequence[int], tails: Sequence[int], filling: Term) -> Term:
    if not any((*heads, *tails)):
        return x
    at = indices(len(x.shape))
    dimensions = list(zip(at, heads, x.shape, tails, strict=True))
    inside = " and ".join(
        f"{head} <= " * bool(head) + index + f" < {head + size}" * bool(tail)
        for index, head, size, tail in dimensions
        if head or tail
    )
    element = body.element(x, [scaled(index, 1, -head) for index, head, _, _ in dimensions])
    shape = tuple(head + size + tail for _, head, size, tail in dimensions)
    return Term(f"{element} if {inside} else {filling.text}", x.type, shape, at)


def crop(body: Body, x: Term, shape: Shape) -> Term:
    if len(shape) != len(x.shape) or any(new > old for new, old in zip(shape, x.shape, strict=True)):
        raise Malformed("shape", f"{list(shape)} is not a part of {list(x.shape)}")
    slices = [":" if new == old else f":{new}" for new, old in zip(shape, x.shape, strict=True)]
    return x if shape == x.shape else Term(body.element(x, slices), x.type, shape)


def to_plain(body: Body, x: Term) -> Term:
    """The padding stays."""
    if len(x.shape) < 4:
        raise Malformed("format", f"a FRACTAL_NZ tensor cannot have the shape {list(x.shape)}")
    *batch, column_blocks, row_blocks, rows, columns = x.shape
    first = len(batch)
    ordered = body.transpose(x, [*range(first), first + 1, first + 2, first, first + 3])
    return body.named(body.reshape(ordered, (*batch, row_blocks * rows, column_blocks * columns)), "plain")


def to_fractal(body: Body, x: Term) -> Term:
    *batch, rows, columns = (x := _padded_matrix(body, x, keep_ones=False)).shape
    first, blocks = len(batch), body.reshape(x, (*batch, rows // _BLOCK, _BLOCK, columns // _BLOCK, _BLOCK))
    return body.transpose(blocks, [*range(first), first + 2, first, first + 1, first + 3])


def beside_fractal(body: Body, x: Term) -> Term:
    """A plain tensor, arranged to broadcast against a FRACTAL_NZ one by its logical position."""
    if x.size == 1:
        return x
    if len(x.shape) > 1 and 1 not in x.shape[-2:]:
        return to_fractal(body, x)
    *batch, rows, columns = (x := _padded_matrix(body, x, keep_ones=True)).shape
    blocks = (columns // _BLOCK, 1, 1, _BLOCK) if rows == 1 else (1, rows // _BLOCK, _BLOCK, 1)
    return body.reshape(x, (*batch, *blocks))


def _padded_matrix(body: Body, x: Term, keep_ones: bool) -> Term:
    x = body.reshape(x, (1,) * (2 - len(x.shape)) + x.shape)
    tails = [0 if keep_ones and size == 1 else -size % _BLOCK for size in x.shape[-2:]]
    return pad(body, x, [0] * len(x.shape), [0] * (len(x.shape) - 2) + tails, zero(x.type))
