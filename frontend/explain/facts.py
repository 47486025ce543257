"""An explanation as plain data, which is also its JSON form."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum


class Fate(StrEnum):
    """Where a statement's values go."""

    REGISTERS = "registers"
    TILE = "tile buffer"
    PARTS = "partial results"
    WORKSPACE = "workspace"
    RESULT = "result"


@dataclass(frozen=True)
class Place:
    file: str
    line: int
    text: str


@dataclass(frozen=True)
class Rewrite:
    rule: str
    place: Place


@dataclass(frozen=True)
class UnusedRule:
    rule: str  # with the word that declares it
    place: Place
    reason: str


@dataclass(frozen=True)
class Advice:
    """A quicker spelling for a line of the source."""

    place: Place
    text: str


@dataclass(frozen=True)
class Statement:
    """One statement within one kernel. One that is recomputed stands in several."""

    tensor: str
    type: str  # with the shape
    kind: str  # its class in fusion rules
    formula: str
    calls: list[str]  # that it was expanded out of, outermost first
    place: Place
    fate: Fate
    arguments: list[str]  # those that it reads


@dataclass(frozen=True)
class Buffer:
    name: str
    type: str
    bytes: int


@dataclass(frozen=True)
class Kernel:
    name: str
    statements: list[Statement]
    grid: dict[str, str]  # the number of tasks along each axis
    tile: dict[str, int]
    is_tuned: bool
    is_nest: bool
    buffers: list[Buffer]
    scratch: int  # the bytes that hold one task's buffers
    reads: dict[str, int]  # bytes, by tensor
    writes: dict[str, int]
    loops: list[int | None]  # the length of each loop that launches it, outermost first; None if data decides


@dataclass(frozen=True)
class Flow:
    """A value's way from one statement to another. Each is given as a kernel's position, and a position in that."""

    source: tuple[int, int]
    sink: tuple[int, int]


@dataclass(frozen=True)
class Decision:
    producer: str
    consumer: str
    fused: bool
    reason: str


@dataclass(frozen=True)
class Totals:
    kernels: int
    bytes_moved: int
    workspace: int


@dataclass(frozen=True)
class Facts:
    name: str
    instance: str
    target: str
    sizes: dict[str, int]  # the values of the dynamic sizes, for which bytes are counted
    rewrites: list[Rewrite]
    kernels: list[Kernel]
    flows: list[Flow]
    decisions: list[Decision]
    fused: Totals
    unfused: Totals
    notes: list[str]
    names: dict[str, str]  # what the source calls each tensor; elsewhere here, they go by their names in the IR
    unused_rules: list[UnusedRule]
    advice: list[Advice]
