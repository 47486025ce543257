"""From a Program to an Artifact, by the backend that serves its target."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from akg.backends.api import Artifact, Backend, CodeCache, check_types
from akg.backends.registry import Provider, installed
from akg.compiler.artifacts import DiskCodeCache, symbol_for
from akg.compiler.lock import compiling
from akg.dsl.errors import CompileError, Error
from akg.dsl.ir.program import Program
from akg.dsl.options import Options
from akg.dsl.target import Target

if TYPE_CHECKING:
    from akg.dsl.ir.kernel import Module
    from akg.dsl.trace import Trace


@dataclass(frozen=True)
class Compilation:
    """All that goes into an Artifact."""

    program: Program
    options: Options
    backend: Backend
    target: Target
    code_cache: CodeCache | None = None  # with one, the artifact is only fit for `Backend.load`

    def run(self, symbol: str | None = None) -> Artifact:
        from akg.dsl.transforms.extensions import lower_extensions

        name = self.program.interface.name
        check_types(self.program, self.target)
        self.check_builds_here()
        arguments = lower_extensions(self.program, self.target), self.target, self.options, symbol or symbol_for(name)
        with compiling(name):
            if self.code_cache:
                return self.backend.compile_for_loading(*arguments, self.code_cache)
            return self.backend.compile(*arguments)

    def check_builds_here(self) -> None:
        with compiling(f"the target {self.target.name}"):
            if lacking := self.backend.lacks(self.target).to_build:
                raise CompileError.at(None, f"to build for {self.target.name}, this machine lacks {', '.join(lacking)}")

    def scheduled(self) -> tuple[Module, Trace]:
        """What the backend's `generate` is given, and how it came about."""
        from akg.dsl.pipeline import compile_program
        from akg.dsl.trace import Trace

        if type(self.backend).generate is Backend.generate:
            raise Error(f"the target {self.target.name} neither fuses nor tiles; choose another")
        check_types(self.program, self.target)
        with compiling(self.program.interface.name):
            return compile_program(self.program, self.target, self.options, trace := Trace()), trace

    def for_loading(self, provider: Provider) -> Compilation:
        """For a call in this process: the backend may then cache the code of each kernel alone."""
        return dataclasses.replace(self, code_cache=DiskCodeCache(provider.identity))

    def with_options(self, **changes: Any) -> Compilation:
        return dataclasses.replace(self, options=dataclasses.replace(self.options, **changes))

    def unfused(self) -> Compilation:
        """Without the tuned tiles, which were chosen for other kernels."""
        return self.with_options(fuse=False, tiles={}) if self.options.fuse else self


def find_provider(target: str) -> Provider:
    with compiling(f"the target {target}"):
        return installed().provider(target)


def check_runs_here(backend: Backend, target: Target) -> None:
    with compiling(f"the target {target.name}"):
        if lacking := backend.lacks(target).to_run:
            raise Error(f"to run these {target.name} kernels, this machine lacks {', '.join(lacking)}")
