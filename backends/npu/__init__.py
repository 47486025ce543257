"""The NPU backend: AscendNPU IR for Huawei's Ascend 910B, checked by Huawei's compiler. See docs/npu.md."""

from __future__ import annotations

import shutil
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from akg.backends.api import Artifact, Backend, Executable, Lacks, hookimpl
from akg.backends.npu import vendor
from akg.backends.npu.chip import POINTS, describe
from akg.dsl.errors import Error

if TYPE_CHECKING:
    from akg.dsl.ir.kernel import Module
    from akg.dsl.ir.program import Program
    from akg.dsl.options import Options
    from akg.dsl.target import Target

AKG_API_VERSION = 1

TRANSLATOR = "mlir-translate-19"
_SIMULATED = "npu:sim"
_NO_LAUNCHER = "a launcher for the device, which akg does not have; the target npu:sim runs the same kernels on the CPU"


class Npu(Backend):
    name = "npu"
    variants = ("sim",)

    def __init__(self) -> None:
        self.version = f"{vendor.PACKAGE} {vendor.VERSION}" + " with hivmc" * vendor.has_hivmc()

    def target(self, name: str) -> Target:
        return describe(name)

    def lacks(self, target: Target) -> Lacks:
        compiler = () if vendor.installation() else (f"{vendor.PACKAGE} {vendor.VERSION} (pip install 'akg[npu]')",)
        if target.name != _SIMULATED:
            return Lacks(compiler, (_NO_LAUNCHER,))
        translator = () if shutil.which(TRANSLATOR) else (f"{TRANSLATOR} (Debian's package mlir-19-tools)",)
        return Lacks(compiler, compiler + translator)

    def compile(self, program: Program, target: Target, options: Options, symbol: str) -> Artifact:
        """Schedules again with smaller tiles while a kernel's buffers overflow UB."""
        from akg.backends.npu.build import Builder, Crowded
        from akg.dsl.pipeline import compile_program

        def attempt(divisor: int, patient: bool) -> Artifact:
            limit = target.memories[-1].bytes // divisor
            limit = limit if options.memory_limit is None else min(limit, options.memory_limit)
            module = compile_program(program, target, replace(options, memory_limit=limit))
            return Builder(module, target, symbol, POINTS // divisor, patient).artifact()

        for divisor in (1, 2):
            with suppress(Crowded):
                return attempt(divisor, patient=True)
        return attempt(4, patient=False)

    def generate(self, module: Module, target: Target, symbol: str) -> Artifact:
        from akg.backends.npu.build import Builder

        return Builder(module, target, symbol, POINTS, patient=False).artifact()

    def load(self, artifact: Artifact) -> Executable:
        if lacking := self.lacks(describe(artifact.metadata["target"])).to_run:
            raise Error(f"to run {artifact.interface.name}, this machine lacks {', '.join(lacking)}")
        from akg.backends.npu.simulator import Simulated

        return Simulated(artifact)


@hookimpl
def akg_backends() -> list[Backend]:
    return [Npu()]
