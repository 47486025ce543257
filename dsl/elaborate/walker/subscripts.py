"""Subscripts and slices, on either side of a statement."""

from __future__ import annotations

from dataclasses import dataclass, replace

from akg.dsl.elaborate.frame import CallFrame
from akg.dsl.elaborate.walker import expressions
from akg.dsl.errors import CompileError
from akg.dsl.ir.expression import Load, Tensor, compare, index_of, value_of
from akg.dsl.ir.index import ONE, ZERO, Checked, Index, Site, ceiling, index
from akg.dsl.ir.traversal import loads
from akg.dsl.ir.types import Type
from akg.dsl.prove.prover import Claim, Witness
from akg.dsl.sema.bounds import is_evidently_nonnegative
from akg.dsl.sema.checks import zero_if
from akg.dsl.sema.diagnostics import ArgumentMismatch, SourceError, listed
from akg.dsl.sema.numbers import as_array, choose, operate
from akg.dsl.sema.values import (
    Array,
    Shape,
    SourceValue,
    as_constant,
    as_index,
    describe,
    from_array,
    from_index,
    is_tensor,
)
from akg.dsl.syntax import nodes

_MINUS_ZERO = "a slice's bound is `-0`, which does not mean the end"


@dataclass(frozen=True)
class _SlicedDimension:
    """A dimension that a slice keeps, or that `None` adds (which has no start)."""

    start: Index | None
    step: int
    length: Index


def is_new_axis(item: nodes.Node) -> bool:
    return isinstance(item, nodes.Literal) and item.value is None


def dots_length(node: nodes.Subscript, rank: int) -> int:
    """How many dimensions the subscript's `...` covers, after checking that the subscripts match the rank."""
    dots = sum(isinstance(item, nodes.Dots) for item in node.items)
    count = sum(not is_new_axis(item) for item in node.items) - dots
    if dots > 1:
        raise CompileError.at(node.span, "a subscript may hold only one `...`")
    if count > rank or (count < rank and not dots):
        cause = f"`{nodes.text_of(node.value)}` has rank {rank}, but {count} subscript{'s' * (count != 1)}"
        raise CompileError.at(node.span, cause, "`...` stands for all the remaining dimensions" * (count < rank))
    return rank - count


def read(frame: CallFrame, node: nodes.Subscript) -> SourceValue:
    base = expressions.operand(frame, node.value)
    if isinstance(base, tuple):
        return _item(frame, base, node)
    if not is_tensor(base):
        raise SourceError(f"{describe(base)} takes no subscripts")
    return from_array(view(frame, as_array(base), node, "reads"))


def _item(frame: CallFrame, items: tuple[SourceValue, ...], node: nodes.Subscript) -> SourceValue:
    match node.items:
        case [nodes.Slice(start=start, stop=stop, step=step)]:
            bounds = [
                as_constant(expressions.evaluate(frame, part), "a list's slice") if part else None
                for part in (start, stop, step)
            ]
            if bounds[2] == 0:
                raise SourceError("a step cannot be 0")
            return items[slice(*bounds)]
        case [only]:
            position = as_index(chosen := expressions.evaluate(frame, only))
            if position.known is None and items:
                site = frame.site(node.span, nodes.text_of(node.value), 0)
                inside = frame.builder.bounded(
                    position, index(len(items)), site, lambda at: f"the list has no item {at(position)}"
                )
                chosen, result = from_index(inside), items[-1]
                for n, item in enumerate(items):
                    result = choose(operate("eq", chosen, n), item, result)
                return result
            if not -len(items) <= position.constant < len(items):
                raise ArgumentMismatch(f"a list of length {len(items)} has no item {position}")
            return items[position.constant]
    raise SourceError("a list takes one subscript")


def view(frame: CallFrame, base: Array, node: nodes.Subscript, verb: str) -> Array:
    """The part of `base` that the subscripts select."""
    _refuse_masks(frame, node, verb)
    name, covered = nodes.text_of(node.value), dots_length(node, len(base.shape))
    parts: list[Index | _SlicedDimension] = []
    positions: list[Index | str] = []  # for messages: one for each dimension
    for item in node.items:
        dimension = len(positions)
        if is_new_axis(item):
            parts.append(_SlicedDimension(None, 1, ONE))
        elif isinstance(item, nodes.Dots):
            spanned = _dots(frame, base.shape[dimension : dimension + covered])
            parts += spanned
            positions += [part if isinstance(part, Index) else ":" for part in spanned]
        elif isinstance(item, nodes.Slice):
            parts.append(_slice(frame, item, base.shape[dimension], frame.site(node.span, name, dimension)))
            positions.append(":")
        else:
            position = expressions.integer(frame, item)
            positions.append(position)

            def explain(at: Witness, position: Index = position, positions: list[Index | str] = positions) -> str:
                element = listed(at(part) if isinstance(part, Index) else part for part in positions)
                side = "before the start" if at(position).constant < 0 else "past the end"
                habit = " (a negative subscript does not count from the end)" * ((position.known or 0) < 0)
                return f"{nodes.text_of(node)} {verb} {name}{element}, {side}{habit}"

            parts.append(
                frame.builder.bounded(position, base.shape[dimension], frame.site(node.span, name, dimension), explain)
            )

    def locate(subscripts: Shape) -> Shape:
        rest = iter(subscripts)
        placed = [
            (part, next(rest)) if isinstance(part, _SlicedDimension) else (_SlicedDimension(part, 0, ONE), ZERO)
            for part in parts
        ]
        return tuple(
            run.start + own * run.step if run.step else run.start for run, own in placed if run.start is not None
        )

    shape = tuple(part.length for part in parts if isinstance(part, _SlicedDimension))
    return replace(base, shape=shape, at=lambda subscripts: base.at(locate(subscripts)), defining_op=None)


def _refuse_masks(frame: CallFrame, node: nodes.Subscript, verb: str) -> None:
    for item in [] if frame.is_elementwise else filter(_may_be_mask, node.items):
        if isinstance(value := expressions.evaluate(frame, item), Array) and value.type is Type.BOOL:
            name, mask = nodes.text_of(node.value), nodes.text_of(item)
            fix = f"{name} = where({mask}, value, {name})" if verb == "writes" else f"where({mask}, {name}, 0)"
            raise CompileError.at(item.span, "a subscript cannot be a mask", f"choose by element: `{fix}`")


def _may_be_mask(item: nodes.Node) -> bool:
    match item:
        case nodes.Operation(operator="and" | "or" | "not" | "&" | "|" | "~", operands=operands):
            return all(map(_may_be_mask, operands))
        case nodes.Operation(operator=sign):
            return sign in ("<", "<=", ">", ">=", "==", "!=")
        case nodes.Call(name=name):
            return name in ("isnan", "isinf", "isfinite")
    return isinstance(item, nodes.Name)


def _dots(frame: CallFrame, sizes: Shape) -> list[Index | _SlicedDimension]:
    if not frame.is_elementwise:
        return [_SlicedDimension(ZERO, 1, size) for size in sizes]
    if len(sizes) > len(frame.dots):
        raise SourceError("this `...` is neither in the target nor reduced", "reduce it: `sum(... for ...)`")
    own = frame.dots[len(frame.dots) - len(sizes) :]
    return [ZERO if size is ONE else position for size, position in zip(sizes, own, strict=True)]


def _slice(frame: CallFrame, node: nodes.Slice, size: Index, site: Site) -> _SlicedDimension:
    builder, text = frame.builder, nodes.text_of(node)
    step = as_constant(expressions.evaluate(frame, node.step), "a slice's step") if node.step else 1
    if step == 0:
        raise SourceError("a step cannot be 0")
    start, stop = (_bound(frame, part, size) if part else None for part in (node.start, node.stop))
    bounds = zip((node.start, node.stop), (start, stop), strict=True)
    from_end = [bound - size for part, bound in bounds if part and bound and _counts_from_end(part) and loads(bound)]
    if step < 0:
        start, stop = stop and stop + 1, start and start + 1
    low, high = start or ZERO, stop or size
    width = high - low
    if loads(width):
        first, width = _bounds_from_data(frame, low, width, size, from_end, text, site)
        return _SlicedDimension(first if step > 0 else first + width - 1, step, ceiling(width, abs(step)))

    def explain(at: Witness) -> str:
        problem = "ends before it starts" if at(width).constant < 0 else f"leaves a dimension of {at(size)}"
        return f"the slice {text} of {site.tensor} is {at(low)}:{at(high)}, which {problem}"

    if not is_evidently_nonnegative(width) and width.symbols <= builder.prover.sizes.keys():
        builder.require(compare("le", 0, width), f"the slice {text} of {site.tensor} would end before it starts")
    elif not is_evidently_nonnegative(width):
        builder.claims.append(Claim(compare("le", 0, width), builder.domain, site.span, explain, (low, high)))
    builder.assume_nonempty(width)
    first = builder.bounded(low, size - width + 1, site, explain)
    return _SlicedDimension(first if step > 0 else first + width - 1, step, ceiling(width, abs(step)))


def _bounds_from_data(
    frame: CallFrame, low: Index, width: Index, size: Index, from_end: list[Index], text: str, site: Site
) -> tuple[Index, Index]:
    """The start and the width of a slice, as locals that are checked when they are set.

    `from_end` holds the bounds from data that count from the end, and so may not be 0.
    """
    builder = frame.builder
    if frame.anchor or builder.domain != builder.source_statement.domain:
        cause = "a slice whose length comes from data cannot stand in a reduction, an element statement or a choice"
        raise SourceError(cause, "assign it to a local first, or use `range`")
    known = builder.source_statement.bounds

    def saying(problem: str) -> Site:
        return Site(site.span, f"the slice {text} of {site.tensor} {problem}", -1)

    def local(name: str, value: Index, highest: Index, problem: str) -> Tensor:
        tensor = builder.tensor(name, Type.I64, ())
        builder.emit((), Load(tensor, ()), value_of(value))
        builder.lengths.checks[tensor] = highest + 1, saying(problem)
        return tensor

    if (key := (width, *from_end)) not in known:
        end = index(Checked(low + width, size + 1, saying("reaches {index}, outside a dimension of {highest}")))
        end += sum(zero_if(compare("ne", bound, 0), Site(site.span, _MINUS_ZERO, -1)) for bound in from_end)
        problem = "has the length {index}, in a dimension of {highest}"
        known[key] = builder.lengths.add(local(f"length({text})", end - low, size, problem), size, builder.prover)
    length = known[key]
    if (low, length, size) not in known:
        problem = "starts at {index}, but with its length it must start between 0 and {highest}"
        known[low, length, size] = index_of(Load(local(f"start({text})", low, size - length, problem), ()))
    return known[low, length, size], length


def _bound(frame: CallFrame, node: nodes.Node, size: Index) -> Index:
    position = expressions.integer(frame, node, "a slice's bound")
    if not _counts_from_end(node):
        return position
    if not loads(position):
        frame.builder.require(compare("ne", position, 0), _MINUS_ZERO)
    return size + position


def _counts_from_end(bound: nodes.Node) -> bool:
    while isinstance(bound, nodes.Operation) and len(bound.operands) == 2:
        bound = bound.operands[0]
    return isinstance(bound, nodes.Operation) and bound.operator == "-"
