"""The GPU backend: CUDA C++ through NVRTC, run by the driver or by a simulator of PTX."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from akg.backends.api import Artifact, Backend, Executable, Lacks, hookimpl
from akg.backends.gpu import nvrtc
from akg.backends.gpu.targets import ARCHITECTURES, SIMULATOR, find_target

if TYPE_CHECKING:
    from akg.dsl.ir.kernel import Module
    from akg.dsl.target import Target

AKG_API_VERSION = 1


class Gpu(Backend):
    name = "gpu"
    variants = (*ARCHITECTURES, "sim")

    def __init__(self) -> None:
        self.version = f"NVRTC {nvrtc.version()}"

    def target(self, name: str) -> Target:
        return find_target(name)

    def lacks(self, target: Target) -> Lacks:
        from akg.backends.gpu import driver

        to_build = () if nvrtc.version() else ("NVRTC (pip install 'akg[gpu]')",)
        return Lacks(to_build, () if target.name == SIMULATOR else driver.lacks())

    def generate(self, module: Module, target: Target, symbol: str) -> Artifact:
        from akg.backends.gpu.codegen import emit_module

        source, host = emit_module(module, symbol)
        cubins = {architecture: nvrtc.compile_source(source, architecture) for architecture in target.features}
        portable = next(iter(cubins.values()), None) or nvrtc.compile_source(source, "compute_80")
        files = {f"{symbol}.cu": source.encode(), f"{symbol}.ptx": portable.ptx}
        files |= {f"{symbol}.{architecture}.cubin": compiled.cubin for architecture, compiled in cubins.items()}
        metadata = {
            "simulated": target.name == SIMULATOR,
            "host": host.model_dump(),
            "spilled_bytes": {architecture: compiled.spilled_bytes for architecture, compiled in cubins.items()},
        }
        return Artifact(symbol, module.interface, files, metadata)

    def load(self, artifact: Artifact) -> Executable:
        from akg.backends.gpu.executable import Loaded

        return Loaded(artifact)

    def adopt(self, value: Any) -> Any:
        from akg.backends.gpu.arrays import device_array

        return device_array(value) or super().adopt(value)

    def device_type(self, target: Target) -> str:
        return "cpu" if target.name == SIMULATOR else "cuda"


@hookimpl
def akg_backends() -> list[Backend]:
    return [Gpu()]
