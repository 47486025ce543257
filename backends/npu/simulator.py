"""`npu:sim`: follows the launch description on the CPU, with the text that the vendor's compiler accepted.

This tests tiling, indexing and tails. It says nothing of the device's rounding, synchronisation or speed.
"""

from __future__ import annotations

import ctypes
import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from akg.backends.api import Artifact, Executable, Fault
from akg.backends.npu.chip import VECTOR_CORES
from akg.backends.npu.codegen.frame import FAULTS
from akg.backends.npu.host import UNDEFINED, load_functions
from akg.backends.signature import Term, read_term
from akg.dsl.ir.index import Symbol
from akg.dsl.ir.types import Type
from akg.dsl.reference.evaluate import Points

_SCALARS = {"i64": ctypes.c_int64, "f32": ctypes.c_float}


def _memref(array: Any) -> Any:
    """Two pointers, the offset, the size and the stride."""
    return (ctypes.c_int64 * 5)(array.ctypes.data, array.ctypes.data, 0, array.size, 1)


def _evaluate(term: Term, variables: Mapping[Symbol, Any]) -> Any:
    with np.errstate(all="ignore"):
        return Points({}, variables).value(read_term(term)).item()


class Simulated(Executable):
    def __init__(self, artifact: Artifact) -> None:
        self.interface = artifact.interface
        self.launches = json.loads(artifact.files[f"{artifact.symbol}.launch.json"])
        self.library = load_functions([artifact.files[name].decode() for name in self.launches["sources"]])

    def run(self, arrays: Sequence[Any], sizes: Sequence[int], threads: int) -> Fault | None:
        variables = {symbol: np.int64(size) for symbol, size in zip(self.interface.sizes, sizes, strict=True)}
        memory = {
            parameter.tensor.name: array for parameter, array in zip(self.interface.parameters, arrays, strict=True)
        }
        for each in self.launches["temporaries"]:
            size = max(_evaluate(each["elements"], variables), 0) * Type(each["type"]).bytes
            memory[each["name"]] = np.full(size, 0 if each["name"] == FAULTS.name else UNDEFINED, np.uint8)
        return self._follow(self.launches["steps"], memory, variables)

    def _follow(self, steps: Sequence[Any], memory: Mapping[str, Any], variables: Mapping[Symbol, Any]) -> Fault | None:
        for step in steps:
            match step:
                case {"for": name, "extent": extent, "body": body}:
                    turns = ({**variables, Symbol(name): np.int64(n)} for n in range(_evaluate(extent, variables)))
                    fault = next(filter(None, (self._follow(body, memory, turn) for turn in turns)), None)
                case {"if": condition}:
                    fault = self._follow(step["then" if _evaluate(condition, variables) else "else"], memory, variables)
                case _:
                    fault = self._launch(step, memory, variables)
            if fault:
                return fault
        return None

    def _launch(self, step: Any, memory: Mapping[str, Any], variables: Mapping[Symbol, Any]) -> Fault | None:
        function = ctypes.CFUNCTYPE(None)(self.library[f"_mlir_ciface_{step['kernel']}"])
        unused = np.empty(0, np.uint8)  # the locks and the workspace serve only the vendor's own lowering
        pointers = [_memref(array) for array in (unused, unused, *(memory[name] for name in step["tensors"]))]
        scalars = [_SCALARS[each["type"]](_evaluate(each["value"], variables)) for each in step["scalars"]]
        blocks = _evaluate(step["blocks"], variables)
        for block in range(blocks):
            function(*pointers, *scalars, blocks, 1, 1, block, 0, 0)
        if FAULTS.name not in step["tensors"]:
            return None
        records = memory[FAULTS.name].view(np.int64).reshape(VECTOR_CORES, -1)[:, :3].tolist()
        return next((Fault(site - 1, position, size) for site, position, size in records if site), None)
