"""The figures that a rule's guard may ask about."""

from __future__ import annotations

from akg.dsl.ir.expression import Tensor
from akg.dsl.ir.index import Index
from akg.dsl.ir.ranges import Ranges
from akg.dsl.rules import Estimate


def measure(intermediate: Tensor, uses: int, footprint: Index, recompute: float, gain: float) -> dict[str, Estimate]:
    ranges = Ranges()
    sizes = {"bytes": intermediate.bytes, "footprint": footprint}
    numbers = {"uses": uses, "recompute": recompute, "gain": gain}
    return {
        **{name: Estimate(max(0, ranges.lowest(size)), ranges.highest(size)) for name, size in sizes.items()},
        **{name: Estimate(number, number) for name, number in numbers.items()},
    }
