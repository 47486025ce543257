"""The Ascend 910B1, as the scheduler sees it."""

from __future__ import annotations

from akg.dsl.ir.types import Type
from akg.dsl.target import MatrixUnit, Memory, Target

CHIP = "Ascend910B1"
CUBE_CORES, VECTOR_CORES = 24, 48
UB_BYTES = 192 * 1024

# The chip has no f64, and its compiler treats the wider unsigned integers as signed.
TYPES = tuple(type for type in Type if type not in (Type.F64, Type.U16, Type.U32, Type.U64))

# A vector operation holds several tiles at once, and those that are copied in or out twice over, for double buffering.
_TILES_IN_UB = 12
POINTS = UB_BYTES // _TILES_IN_UB // Type.F32.bytes  # in the largest chunk that is tried
_BUFFER_BYTES = 2 * POINTS * Type.F32.bytes  # the part of UB that the scheduler may fill with a task's buffers


def describe(name: str) -> Target:
    """The rates are not measured: they only tell the cost model that UB is far nearer than global memory."""
    return Target(
        name=name,
        units=VECTOR_CORES,
        vector_bytes=64,
        memories=(Memory(name="UB", bytes=_BUFFER_BYTES, bytes_per_cycle=256),),
        spills=False,
        bytes_per_cycle=16,
        matrix=MatrixUnit(rows=16, columns=16, packs=False),
        streams=True,
        types=TYPES,
        extensions=("bitcast",),
        features=(CHIP,),
    )
