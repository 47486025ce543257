"""The CPU backend: SIMD code through llvmlite."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

from akg.backends.api import Artifact, Backend, CodeCache, Executable, Lacks, Probe, hookimpl
from akg.backends.cpu.interruption import interruptibly
from akg.backends.cpu.targets import BUNDLES, VARIANTS, find_target, missing_features
from akg.dsl.errors import Error

if TYPE_CHECKING:
    from akg.dsl.ir.kernel import Module
    from akg.dsl.ir.program import Program
    from akg.dsl.ir.types import Type
    from akg.dsl.options import Options
    from akg.dsl.target import Target

AKG_API_VERSION = 1

_KERNELS_WORTH_SEPARATING = 4  # an object costs about 10 ms to set up, and a kernel about 50 ms to compile


class Cpu(Backend):
    name = "cpu"
    variants = VARIANTS
    bundles = BUNDLES

    def __init__(self) -> None:
        import llvmlite

        self.version = f"llvmlite {llvmlite.__version__}"

    def target(self, name: str) -> Target:
        return find_target(name)

    def lacks(self, target: Target) -> Lacks:
        missing = missing_features(target.features)
        return Lacks(to_run=(f"a processor with {', '.join(missing)}",) if missing else ())

    def generate(self, module: Module, target: Target, symbol: str) -> Artifact:
        from akg.backends.cpu.codegen import emit_module
        from akg.backends.cpu.machine import compile_object
        from akg.backends.cpu.metadata import describe

        code = interruptibly(partial(compile_object, emit_module(module, target, symbol), target))
        metadata = describe(module.interface, list(target.features))
        return Artifact(symbol, module.interface, {f"{symbol}.o": code}, metadata)

    def compile_for_loading(
        self, program: Program, target: Target, options: Options, symbol: str, cache: CodeCache
    ) -> Artifact:
        from akg.backends.cpu.executable import starting_runtime
        from akg.backends.cpu.metadata import describe
        from akg.backends.cpu.objects import compile_separately
        from akg.dsl.ir.kernel import Kernel, steps_in
        from akg.dsl.pipeline import compile_program

        with starting_runtime():
            module = compile_program(program, target, options)
        if sum(isinstance(step, Kernel) for step in steps_in(module.steps)) < _KERNELS_WORTH_SEPARATING:
            return self.generate(module, target, symbol)
        files = compile_separately(module, target, symbol, cache)
        return Artifact(symbol, module.interface, files, describe(module.interface, list(target.features)))

    def generate_timed(self, module: Module, target: Target, symbol: str) -> Artifact:
        from akg.backends.cpu.codegen import emit_module
        from akg.backends.cpu.codegen.timers import IMPORTS, with_timers
        from akg.backends.cpu.machine import compile_object
        from akg.backends.cpu.metadata import describe

        module = with_timers(module)
        code = interruptibly(partial(compile_object, emit_module(module, target, symbol), target, IMPORTS))
        metadata = describe(module.interface, list(target.features))
        return Artifact(symbol, module.interface, {f"{symbol}.o": code}, metadata)

    def listings(self, module: Module, target: Target) -> Mapping[str, str]:
        from akg.backends.cpu.codegen import emit_module
        from akg.backends.cpu.loops.printer import format_loops
        from akg.backends.cpu.machine import assembly

        unit = emit_module(module, target, "akg_kernel")
        return {"llvm": str(unit), "assembly": assembly(unit, target), "loops": format_loops(module, target)}

    def peak_probe(self, target: Target, type: Type) -> Probe:
        from akg.backends.cpu.peak import peak_probe

        return peak_probe(target, type)

    def load(self, artifact: Artifact) -> Executable:
        from akg.backends.cpu.executable import Loaded
        from akg.backends.cpu.metadata import needed_features
        from akg.backends.cpu.openmp import join_bound_team

        if missing := missing_features(needed_features(artifact)):
            raise Error(
                f"{artifact.interface.name} was built for a processor with {', '.join(missing)}, which this one lacks;"
                " build it for the target cpu on this machine, or for an older variant"
            )
        join_bound_team()
        return Loaded(artifact)

    def bundle(self, artifacts: Sequence[Artifact], target: Target) -> Mapping[str, bytes]:
        from akg.backends.cpu.deploy import bundle

        return bundle(artifacts, target)


@hookimpl
def akg_backends() -> list[Backend]:
    return [Cpu()]
