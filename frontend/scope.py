"""One loaded source with its options: describes and compiles what it holds, through the disk cache."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from akg import cache
from akg.backends.api import Artifact, Backend, check_types
from akg.backends.registry import Provider, installed
from akg.compiler import compiling, pack_artifact, symbol_for, unpack_artifact
from akg.dsl.errors import CompileError, Error
from akg.dsl.ir.program import Program
from akg.dsl.options import Options
from akg.dsl.target import Target
from akg.files import digest
from akg.plans import Instance
from akg.settings import Settings
from akg.sources import Source
from akg.subjects import Subject
from akg.tuning import winners_for

if TYPE_CHECKING:
    from akg.dsl.check import Operator as Declaration
    from akg.dsl.check import Unit
    from akg.dsl.ir.kernel import Module
    from akg.dsl.trace import Trace


@dataclass(frozen=True)
class Compilation:
    """All that goes into an Artifact."""

    program: Program
    options: Options
    backend: Backend
    target: Target

    def run(self) -> Artifact:
        name = self.program.interface.name
        check_types(self.program, self.target)
        self.check_builds_here()
        with compiling(name):
            return self.backend.compile(self.program, self.target, self.options, symbol_for(name))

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


class Scope:
    """The source is parsed only if the cache lacks something. Edits made after loading have no effect."""

    def __init__(self, source: Source, settings: Settings) -> None:
        self.source, self.settings = source, settings
        self.provider = find_provider(settings.target)
        self.threads = settings.thread_count()
        if (survey := source.remembered()) is None:
            survey, self.unit = source.survey()
        else:
            self._snapshot = survey.snapshot()
        self.survey = survey
        self._winners = winners_for(source.path, settings, self.provider.target.name)
        self._key = digest(source.key, survey.fingerprint)

    @functools.cached_property
    def unit(self) -> Unit:
        return self.source.parse_as_surveyed(self.survey.fingerprint, self._snapshot)

    def declaration(self, name: str) -> Declaration:
        """The operator that this name means in the source: its own, an imported one or the library's."""
        if (found := self.unit.find(name)) is None:
            raise CompileError.at(None, f"there is no operator {name} in {self.source}")
        return found

    def remember(self, subject: str, question: Any, answer: Callable[[], Any]) -> Any:
        """The answer as JSON, from the disk cache if the same question was put to the same source before."""
        key = digest(self._key, subject, question)
        if (value := cache.get(key)) is None:
            with compiling(subject):
                value = answer()
            cache.put(key, value)
        return value

    def compilation(self, subject: Subject) -> Compilation:
        with compiling(subject.program.interface.name):
            options = self.settings.options(self.unit.fusion_rules, self._winners.get(subject.label))
        return Compilation(subject.program, options, self.provider.backend, self.provider.target)

    def instance(self, name: str, arguments: str, subject: Callable[[], Subject]) -> Instance:
        """Compiles and loads. `arguments` is a text that tells this instance of `name` from every other."""
        check_runs_here(self.provider.backend, self.provider.target)
        question = [arguments, self.settings.identity, self.provider.identity, repr(self._winners)]
        packed = self.remember(name, question, lambda: pack_artifact(self.compilation(subject()).run()))
        return Instance(unpack_artifact(packed), self.provider.backend)
