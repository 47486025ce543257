"""What the scheduler is told about a GPU. The numbers are an A100's published ones, rounded; none was fitted."""

from __future__ import annotations

from akg.dsl.target import EXTENSIONS, Costs, MatrixUnit, Memory, Target

SIMULATOR = "gpu:sim"
ARCHITECTURES = ("sm_80", "sm_90")
SHARED_BYTES = 99 << 10  # what a block can have on every GPU from sm_80 on


def find_target(name: str) -> Target:
    """Its features are the architectures to make cubins for."""
    variant = name.partition(":")[2]
    return Target(
        name=name,
        units=2 * 108,  # two blocks on each multiprocessor
        vector_bytes=128,  # a warp of four-byte lanes
        memories=(Memory(name="shared", bytes=58 << 10, bytes_per_cycle=64),),  # the rest is for staging operands
        spills=False,
        bytes_per_cycle=5,
        line_bytes=128,
        launch_cycles=3000,
        operation_cycles=600,  # a trip to memory and a barrier
        buffer_operation_cycles=80,
        costs=Costs(run_bytes=32),  # a sector
        matrix=MatrixUnit(rows=32, columns=64, packs=False, stages=True),
        streams=True,
        filters_loops=True,
        extensions=EXTENSIONS,
        features=() if name == SIMULATOR else (variant,) if variant else ARCHITECTURES,
    )
