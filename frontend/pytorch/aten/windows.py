"""Pooling over the last two axes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch

from akg.pytorch.aten.products import window
from akg.pytorch.aten.table import lowers
from akg.pytorch.sizes import Shape, Unsupported, grouped, shape_of, shifted, spell
from akg.pytorch.writer import Value, Writer


class _Windows:
    def __init__(self, x: Value, kernel: Sequence[int], stride: Sequence[int], padding: Any, dilation: Any) -> None:
        pairs = [(list(each) * 2)[:2] for each in (kernel, stride or kernel, padding, dilation)]
        if not all(isinstance(number, int) for pair in pairs for number in pair):
            raise Unsupported("its window is symbolic")
        self.x, (self.kernel, self.stride, self.padding, self.dilation) = x, pairs

    def place(self, at: Sequence[str], taps: Sequence[str]) -> list[str]:
        padded = window(at[-2:], taps, self.stride, self.dilation)
        return [shifted(subscript, -padding) for subscript, padding in zip(padded, self.padding, strict=True)]

    def reduce(self, kind: str, at: Sequence[str], clipped: bool, taps: Sequence[str] = ("r", "s")) -> str:
        """Over the taps that fall on the image. Those of a search come from one index, `k`."""
        place = self.place(at, taps)
        loops = "r in range({}), s in range({})".format(*self.kernel)
        if kind == "argmax":
            loops = f"k in range({math.prod(self.kernel)})"
        inside = " and ".join(f"0 <= {i} < {spell(size)}" for i, size in zip(place, self.x.shape[-2:], strict=True))
        return f"{kind}({self.x.at(*at[:-2], *place)} for {loops}{f' if {inside}' if clipped else ''})"

    def overhang(self, shape: Shape) -> bool:
        """Whether a window may reach past the image."""
        ends = zip(shape[-2:], self.stride, self.kernel, self.dilation, self.x.shape[-2:], strict=True)
        room = [size - 1 - (count - 1) * stride - (taps - 1) * gap for count, stride, taps, gap, size in ends]
        return any(self.padding) or not all(isinstance(spare, int) and spare >= 0 for spare in room)


@lowers("max_pool2d_with_indices")
def _max_pool(writer: Writer, x: Value, kernel: Any, stride: Any, padding: Any, dilation: Any, _: bool) -> Any:
    windows, shape = _Windows(x, kernel, stride, padding, dilation), shape_of(writer.example[0])
    clipped, width = windows.overhang(shape), windows.kernel[1]
    values = writer.define(lambda *at: windows.reduce("max", at, clipped), x.order, "", shape, x.dtype)
    taps = (f"k // {width}", f"k % {width}")
    best = writer.define(lambda *at: windows.reduce("argmax", at, clipped, taps), x.order, "tap", shape, torch.int64)

    def position(*at: str) -> str:
        row, column = windows.place(at, (f"{best.at(*at)} // {width}", f"{best.at(*at)} % {width}"))
        return f"{grouped(row)} * {spell(x.shape[-1], nested=True)} + {column}"

    return values, writer.define(position, x.order, "position", shape, torch.int64)


def _divisor(windows: _Windows, at: Sequence[str], clipped: bool, options: Sequence[Any]) -> str:
    ceil_mode, counts_padding, divisor = options
    if not windows.x.dtype.is_floating_point:
        raise Unsupported("it averages integers")
    if divisor or not clipped or (counts_padding and not ceil_mode):
        return grouped(str(divisor or math.prod(windows.kernel)))
    margins = windows.padding if counts_padding else (0, 0)
    sides = zip(windows.place(at, "00"), windows.kernel, windows.x.shape[-2:], margins, strict=True)
    return grouped(" * ".join(f"(min({i} + {k}, {spell(size + m)}) - max({i}, {-m}))" for i, k, size, m in sides))


@lowers("avg_pool2d")
def _average(writer: Writer, x: Value, kernel: Any, stride: Any, padding: Any, *options: Any) -> Value:
    windows = _Windows(x, kernel, stride, padding, [1])
    clipped = windows.overhang(shape_of(writer.example))
    return writer.define(
        lambda *at: f"{windows.reduce('sum', at, clipped)} / {_divisor(windows, at, clipped, options)}", x.order
    )


@lowers("avg_pool2d_backward")
def _average_backward(
    writer: Writer, gradient: Value, x: Value, kernel: Any, stride: Any, padding: Any, *options: Any
) -> Value:
    """Each pixel collects from the windows that cover it, counting back from the last."""
    windows = _Windows(x, kernel, stride, padding, [1])
    clipped = windows.overhang(gradient.shape)
    shares = writer.define(
        lambda *at: f"{gradient.at(*at)} / {_divisor(windows, at, clipped, options)}",
        gradient.order,
        "shares",
        gradient.shape,
    )

    def element(*at: str) -> str:
        places, loops, conditions = [], [], []
        sides = zip("rs", at[-2:], windows.kernel, windows.stride, windows.padding, shares.shape[-2:], strict=True)
        for back, i, taps, step, margin, count in sides:
            padded = grouped(shifted(i, margin))
            places.append(place := f"{padded} // {step} - {back}")
            loops.append(f"{back} in range({-(-taps // step)})")
            conditions.append(f"0 <= {place} < {spell(count)} and {padded} % {step} + {back} * {step} < {taps}")
        return f"sum({shares.at(*at[:-2], *places)} for {', '.join(loops)} if {' and '.join(conditions)})"

    return writer.define(element, gradient.order)
