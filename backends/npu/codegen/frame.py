"""What is known while one kernel is emitted."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field

from akg.backends.npu.codegen.mlir import MlirValue, MlirWriter
from akg.backends.npu.codegen.primitives import held_as, stored_as
from akg.dsl.ir.expression import Expression, Tensor
from akg.dsl.ir.index import Index, Site, Symbol, ceiling, index, volume
from akg.dsl.ir.types import Type

CORE = Symbol("%core")
FAULTS = Tensor("%faults", Type.I64, (index(3),))  # one more than the site, then the index and the size
_LINE = 512  # bytes; no two cores write to one line of the cache


class Unsupported(Exception):
    """Names a construct that the chip or its compiler cannot take."""


class Spill(Exception):
    """This buffer cannot stay in UB as a single tile, so the kernel must be emitted again with it in global memory."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor


@dataclass(frozen=True)
class Limits:
    """The most that one chunk of an operation spans."""

    points: int
    lanes: int = 4


def pitch(tensor: Tensor) -> Index:
    """The elements from one core's copy of a private tensor to the next."""
    line = _LINE // tensor.type.bytes
    return ceiling(volume(tensor.shape), line) * line


@dataclass
class Frame:
    limits: Limits
    sites: tuple[Site, ...]
    outer: Collection[Symbol]  # the sizes and loop variables that the host knows
    resident: Collection[Tensor]  # the buffers in UB
    private: Collection[Tensor]  # what lies in global memory, once for each core
    writer: MlirWriter = field(default_factory=MlirWriter)
    tensors: dict[Tensor, MlirValue] = field(default_factory=dict)
    scalars: dict[Expression, MlirValue] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    uses_cube: bool = False

    def pointer(self, tensor: Tensor) -> MlirValue:
        """The argument that points to a tensor in global memory."""
        return self.tensors.setdefault(
            tensor, MlirValue(f"%tensor{len(self.tensors)}", stored_as(tensor.type), (None,), "")
        )

    def argument(self, value: Expression) -> MlirValue:
        """The argument through which the host passes a number that it has computed."""
        return self.scalars.setdefault(value, MlirValue(f"%scalar{len(self.scalars)}", held_as(value.type)))
