"""What the scheduler knows about a machine."""

from __future__ import annotations

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt

from akg.dsl.ir.types import Type

Extension = Literal["bitcast", "while"]
EXTENSIONS: tuple[Extension, ...] = ("bitcast", "while")


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Memory(_Frozen):
    """A level of on-chip memory, as one parallel unit sees it."""

    name: str
    bytes: PositiveInt
    bytes_per_cycle: PositiveFloat


class DotProduct(_Frozen):
    """An instruction that multiplies the fields of two 32-bit words and adds the products up, in each lane."""

    left: Type
    right: Type
    saturates: bool = False
    """Whether it adds in 16 bits, so that it is exact only on small operands."""
    words: PositiveInt = 1
    """How many words of each operand the backend would like in one step of the reduction. A power of 2."""


BF16_DOT = DotProduct(left=Type.BF16, right=Type.BF16)


class MatrixUnit(_Frozen):
    """The block of results that a contraction computes at once, for four-byte elements."""

    rows: PositiveInt
    columns: PositiveInt
    packs: bool = True
    """Whether operands are to be packed for it. If not, they arrive as written, for the backend to stage in chunks."""
    filters: bool = False
    """Whether it takes a fold with a condition on the rows and the reduced axes, as in a triangular product."""
    dots: tuple[DotProduct, ...] = ()
    """Its instructions for narrow operands, best first. With any, it gets the operations of `akg.dsl.ir.words`."""

    stages: bool = False
    """Whether, without packing, it still wants weights in the order of their use and images channels-last, and takes
    the formula that widens a quantised operand as part of that operand."""

    def width(self, type: Type) -> int:
        """The columns for elements of any type."""
        return max(1, self.columns * 4 // max(4, type.bytes))


class Costs(_Frozen):
    """What the cost model charges, in cycles. The defaults suit a core that issues two vector instructions a cycle."""

    instruction: PositiveFloat = 0.5  # on one vector
    row: PositiveFloat = 4  # starting an inner loop
    horizontal: PositiveFloat = 20  # folding a vector's lanes
    transpose: PositiveFloat = 12  # one vector: its shuffles, and its half-used lines
    task: PositiveFloat = 60
    kernel: PositiveFloat = 100
    run_bytes: PositiveFloat = 320  # starting a contiguous run in far memory takes as long as moving this many
    exposed_run_bytes: PositiveFloat | None = None  # the same in a kernel with no product to hide the wait, if more


class Target(_Frozen):
    """Everything here is part of the key under which a compiled kernel is cached."""

    name: str
    units: PositiveInt = 1  # how many tasks run at once
    vector_bytes: PositiveInt = 4
    memories: tuple[Memory, ...] = Field(
        default=(Memory(name="cache", bytes=1 << 18, bytes_per_cycle=16),), min_length=1
    )
    """On-chip memories, fastest first."""
    spills: bool = True
    """Whether a task's buffers may outgrow the last of them or have a dynamic size, as they may behind a cache."""
    bytes_per_cycle: PositiveFloat = 4  # between main memory and one unit
    line_bytes: PositiveInt = 1  # a tile starts at a multiple of this along any row of a matrix that it reads
    launch_cycles: PositiveInt = 4000  # to start a kernel on several units
    operation_cycles: PositiveInt = 20  # to start one tile operation
    buffer_operation_cycles: PositiveInt | None = None  # if one that reads only a task's buffers starts sooner
    costs: Costs = Costs()
    matrix: MatrixUnit | None = None  # without one, contractions arrive as ordinary reductions
    carries_state: bool = False
    """Whether a task may run loops whose buffers carry values along: streamed reductions, and recurrences."""
    streams: bool = False
    """The same, for streamed reductions alone."""
    filters_loops: bool = False
    """Whether a loop around one `If` costs little where that fails, so that each task may scan a scatter's indices."""
    extensions: tuple[Extension, ...] = ()
    """The newer constructs that the backend translates. A program that needs another is refused."""
    types: tuple[Type, ...] = tuple(Type)
    features: tuple[str, ...] = ()  # whatever else changes the backend's output

    @property
    def second_memory(self) -> Memory:
        """The second fastest of the memories, or the only one."""
        return self.memories[:2][-1]
