"""A loop of nothing but multiply-adds, whose speed is the processor's arithmetic ceiling."""

from __future__ import annotations

import ctypes
import operator
from functools import reduce

from akg.backends.api import Probe
from akg.backends.cpu.builder import POINTER, Function, Unit, Variable
from akg.backends.cpu.machine import Library, compile_object
from akg.dsl.ir.types import Type
from akg.dsl.target import Target

_CHAINS = 12  # more than latency times issue width, and few enough for 16 registers


def emit_peak(target: Target, type: Type) -> Unit:
    """`peak(steps, cells)` takes its numbers from memory and leaves its result there, so that none is folded away."""
    unit, lanes = Unit(frozenset(target.features)), target.vector_bytes // type.bytes
    function = Function(unit, "peak", "void", [Type.I64, POINTER], linkage="")
    steps, cells = function.parameters
    factor, *starts = (cells.offset(n * lanes, type).load(type, lanes) for n in range(1 + _CHAINS))
    chains = [Variable(start) for start in starts]
    with function.loop(0, steps):
        for chain in chains:
            chain.set(function.fma(chain.get(), factor, factor))
    cells.store(reduce(operator.add, [chain.get() for chain in chains]))
    function.leave()
    return unit


def peak_probe(target: Target, type: Type) -> Probe:
    library = Library(compile_object(emit_peak(target, type), target), ["peak"])

    def run(steps: int) -> None:
        peak = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_void_p)(library["peak"])
        peak(steps, ctypes.create_string_buffer((1 + _CHAINS) * target.vector_bytes))

    return Probe(run, 2 * _CHAINS * target.vector_bytes // type.bytes)
