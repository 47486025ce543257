"""Operators that cut or lengthen axes."""

from __future__ import annotations

from typing import Any

import numpy as np

from akg.dsl.graph import movement
from akg.dsl.graph.builder import SourceError, Value
from akg.dsl.graph.movement import replaced
from akg.dsl.graph.sizes import Size, SymbolicSize, ceil_divide, decide, greatest, least
from akg.dsl.graph.terms import Term, function, term
from akg.dsl.sema.diagnostics import listed
from akg.importers.onnx.builder import Converter, OnnxBuilder, axes_in, axis_in, literal
from akg.importers.onnx.movement import reshape

_ENDLESS = 2**31 - 1  # exporters write this bound, or a greater one, for "to the end"
_LARGEST_SIZE = 2**62  # no call can have a larger one
_PAD_MODES = {"constant": "constant", "edge": "replicate", "reflect": "reflect", "wrap": "circular"}


def _narrow(graph: OnnxBuilder, x: Value, axis: int, start: Size, count: Size, step: int = 1) -> Value:
    if isinstance(start, int) and isinstance(count, int):
        if folded := graph.fold(lambda data: data.take(start + step * np.arange(count), axis), x.type, x):
            return folded
    return movement.narrow(x, axis, start, count, step)


def _exceeds(graph: OnnxBuilder, number: Size, size: Size) -> bool:
    """Whether a bound or a step is so large that it stands for any distance beyond a symbolic size."""
    if isinstance(number, SymbolicSize) or isinstance(size, int) or abs(number) < _ENDLESS:
        return False
    if abs(number) < _LARGEST_SIZE:
        graph.assume(size < abs(number), f"{size} is less than {abs(number)}")
    return True


def _clamped(graph: OnnxBuilder, bound: Size, size: Size, low: int, high: Size) -> Size:
    if _exceeds(graph, bound, size):
        return least(low, high) if graph.is_negative(bound) else high
    return least(greatest(bound + size if graph.is_negative(bound) else bound, low), high)


def _slice(graph: OnnxBuilder, x: Value, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> Value:
    starts, ends = graph.elements(starts), graph.elements(ends)
    axes = axes_in(x.rank, graph.integers(axes) or range(len(starts)))
    steps = graph.integers(steps) or [1] * len(starts)
    if not len(starts) == len(ends) == len(axes) == len(steps) or 0 in steps:
        raise SourceError("it needs a start, an end and a step that is not 0 for each axis")
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        size = x.shape[axis]
        high = size if step > 0 else size - 1
        start, end = _clamped(graph, start, size, 0, high), _clamped(graph, end, size, 0 if step > 0 else -1, high)
        distance = greatest(end - start if step > 0 else start - end, 0)
        if _exceeds(graph, step, size):
            count, step = least(distance, 1), 1
        else:
            count = ceil_divide(distance, abs(step))
        x = _narrow(graph, x, axis, start, count, 1 if count in (0, 1) else step)
    return x


def _split(graph: OnnxBuilder, x: Value, split: Any = None, *, axis: int, num_outputs: int = 0) -> list[Value]:
    axis, parts = axis_in(x.rank, axis), graph.output_count
    size = x.shape[axis]
    if not (counts := graph.elements(split)):
        even = ceil_divide(size, parts) if num_outputs else size // parts
        counts = [even] * (parts - 1) + [size - even * (parts - 1) if num_outputs else even]
    if len(counts) != parts or num_outputs not in (0, parts):
        raise SourceError(f"it has {parts} outputs for {num_outputs or len(counts)} parts")
    message = f"an axis of {size} cannot be split into {listed(counts)}"
    graph.require_equal(sum(counts), size, message)
    for count in counts:
        graph.require(count >= 0, message)
    return [_narrow(graph, x, axis, sum(counts[:part]), count) for part, count in enumerate(counts)]


def _pad(graph: OnnxBuilder, x: Value, pads: Any, value: Any = None, axes: Any = None, *, mode: str) -> Value:
    pads, axes = graph.elements(pads), axes_in(x.rank, graph.integers(axes) or range(x.rank))
    if len(pads) != 2 * len(axes) or mode not in _PAD_MODES:
        raise SourceError(f"it needs two amounts for each axis, and a mode among {', '.join(_PAD_MODES)}")
    is_given = isinstance(value, Value) and 0 not in value.shape
    fill = reshape(graph, value, ()) if is_given else graph.known(value if isinstance(value, float) else 0, x.type)
    for axis, before, after in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True):
        cropped = greatest(-before, 0), greatest(-after, 0)
        kept = x.shape[axis] - sum(cropped)
        if mode == "constant" and decide(kept >= 0) is not True:  # one side may crop what the other adds
            graph.require(x.shape[axis] + before + after >= 0, f"it crops more than axis {axis} holds")
            x = movement.pad(x, replaced([(0, 0)] * x.rank, axis, (before, after)), fill[()])
            continue
        graph.require(kept >= 0, f"it crops more than axis {axis} holds")
        x = _narrow(graph, x, axis, cropped[0], kept)
        if (added := (greatest(before, 0), greatest(after, 0))) != (0, 0):
            x = _lengthen(graph, x, axis, *added, mode, fill)
    return x


def _lengthen(graph: OnnxBuilder, x: Value, axis: int, before: Size, after: Size, mode: str, fill: Value) -> Value:
    size = x.shape[axis]
    shape = replaced(x.shape, axis, size + before + after)
    if mode != "constant" and 0 not in shape:
        graph.require(size > 0, f"axis {axis} is empty, so it has nothing to pad with")
    if mode != "reflect" or decide(greatest(before, after) < size):
        return graph.call("pad_axis", x, axis, before, after, _PAD_MODES[mode], literal(fill), shape=shape)
    if decide(greatest(before, after) < size) is None:
        graph.assume(greatest(before, after) < size, f"the reflection is shorter than {size}")
        return graph.call("pad_axis", x, axis, before, after, "reflect", shape=shape)

    def reflected(*at: Term) -> Term:
        """Back and forth, as often as the padding needs."""
        period = greatest(2 * (size - 1), 1)
        phase = (at[axis] - before) % period
        return x[replaced(at, axis, function("min", phase, term(period) - phase))]

    return graph.define(shape, reflected, x.type)


CONVERTERS: dict[str, Converter] = {"Pad": _pad, "Slice": _slice, "Split": _split}
