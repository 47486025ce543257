"""Masked loads and stores touch no lane that is off, even where LLVM can tell that a whole register of them is."""

import ctypes

import numpy as np
import pytest

from akg.backends.cpu.builder import POINTER, Function, Unit
from akg.backends.cpu.codegen.access import Lanes, gather, load_strided, store_contiguous
from akg.backends.cpu.machine import Library, compile_object
from akg.backends.cpu.targets import VARIANTS, find_target, missing_features
from akg.backends.testing.guards import guarded
from akg.dsl.ir.dtypes import DTYPES
from akg.dsl.ir.types import Type

WIDTH = 32
COUNTS = (3, 8, 18)
READS = {
    "load": lambda start, type, lanes: load_strided(start, type, 1, lanes),
    "gather": lambda start, type, lanes: gather(start, type, start.function.vector(range(WIDTH), Type.I64), lanes),
}


def emit_copy(unit, name, read, type, count):
    """Copies the elements before a limit that is known only at run time, and at most `count` of them."""
    function = Function(unit, name, "void", [POINTER, POINTER, Type.I32], linkage="")
    source, destination, limit = function.parameters
    lanes = Lanes(WIDTH, count, function.vector(range(WIDTH), Type.I32) < limit)
    store_contiguous(destination, read(source, type, lanes), lanes)
    function.leave()


@pytest.mark.parametrize("type", [Type.U8, Type.I16, Type.I32, Type.F32, Type.F64])
@pytest.mark.parametrize("variant", VARIANTS)
def test_lanes_that_are_off_are_left_alone(variant, type):
    target = find_target(f"cpu:{variant}")
    unit = Unit(frozenset(target.features))
    counts = {}
    for kind, read in READS.items():
        for count in COUNTS:
            counts[f"{kind}{count}"] = count
            emit_copy(unit, f"{kind}{count}", read, type, count)
    code = compile_object(unit, target)
    assert code.startswith(b"\x7fELF")
    if missing_features(target.features):
        return
    library = Library(code, counts)
    for name, count in counts.items():
        copy = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int)(library[name])
        for limit in (2, WIDTH):
            source = guarded(np.arange(1, 1 + min(count, limit)).astype(DTYPES[type]), at_end=True)
            destination = guarded(np.zeros_like(source), at_end=True)
            copy(source.ctypes.data, destination.ctypes.data, limit)
            np.testing.assert_array_equal(destination, source)
