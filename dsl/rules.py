"""`fuse` and `split` rules, as the checker hands them to the optimiser."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal

from akg.dsl.errors import Span

CLASSES = ("pointwise", "movement", "reduction", "contraction", "any")
MEASURES = ("footprint", "recompute", "bytes", "uses", "gain")  # what a guard may name, beside `target`


@dataclass(frozen=True)
class Estimate:
    """The least and greatest value of a measure over all values of the dynamic sizes. `high` may be infinite."""

    low: float
    high: float


@dataclass(frozen=True)
class FusionRule:
    verdict: Literal["fuse", "split"]
    name: str
    span: Span
    chain: tuple[tuple[str, ...], ...]  # each step's alternatives: operator names and classes
    guard: Callable[[str, Mapping[str, Estimate]], bool]
    """Given the target's name and the measures, whether the guard holds for every value that they may have."""
    priority: int = 0
    from_library: bool = False
