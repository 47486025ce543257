"""The two kinds of work in a build. Each is plain data, and runs in a worker process on any machine."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from akg.backends.api import Artifact
from akg.backends.registry import Provider
from akg.compiler.compilation import Compilation, find_provider
from akg.compiler.files import digest
from akg.compiler.installation import environment_digest
from akg.compiler.settings import Settings
from akg.compiler.sources import SNAPSHOT, Source, SourceIndex
from akg.compiler.specialisations import named_specialisation
from akg.compiler.tuning_files import Winners, tiles_for
from akg.dsl.errors import Error
from akg.dsl.ir.index import Site
from akg.dsl.target import Target

if TYPE_CHECKING:
    from akg.dsl.check import SourceUnit

# A file's kernels arrive one after another, so a worker parses it once.
_latest: dict[tuple[Source, str], SourceUnit] = {}


@dataclass(frozen=True)
class IndexJob:
    source: Source

    def run(self) -> SourceIndex:
        index, unit = self.source.index()
        _unit(self.source, index.fingerprint, lambda: unit)
        return index


@dataclass(frozen=True)
class CompileJob:
    source: Source
    fingerprint: str
    kernel: str
    target: Target
    settings: Settings
    winners: Winners
    # For a worker on another machine: what it must have installed, and the files that it cannot see.
    toolchain: str | None = None
    snapshot: dict[str, bytes] = field(default_factory=dict)

    def run(self) -> Artifact:
        from akg.dsl.check import fusion_rules_of

        provider = find_provider(self.target.name)
        if self.toolchain not in (None, toolchain(provider)):
            raise Error("the worker has another version of akg or of a plugin; install the same ones everywhere")
        unit = _unit(
            self.source, self.fingerprint, lambda: self.source.parse_as_indexed(self.fingerprint, self.snapshot)
        )
        specialisation = named_specialisation(unit, self.kernel)
        options = self.settings.options(fusion_rules_of(unit), tiles_for(self.winners, specialisation.label))
        artifact = Compilation(specialisation.program, options, provider.backend, self.target).run()
        sites = tuple(map(_without_directory, artifact.interface.sites))
        return dataclasses.replace(artifact, interface=dataclasses.replace(artifact.interface, sites=sites))


@dataclass(frozen=True)
class Failure:
    message: str


Job = IndexJob | CompileJob
Outcome = SourceIndex | Artifact | Failure


def perform(job: Job) -> Outcome:
    try:
        return job.run()
    except Error as error:
        return Failure(re.sub(rf"\S*/{SNAPSHOT}\w+(?=/)", "", str(error)))


def toolchain(provider: Provider) -> str:
    """What a worker must share with the machine that asks it to compile."""
    return digest(environment_digest(), str(provider.plugin), provider.backend.version)


def _unit(source: Source, fingerprint: str, parse: Callable[[], SourceUnit]) -> SourceUnit:
    if (source, fingerprint) not in _latest:
        _latest.clear()
        _latest[source, fingerprint] = parse()
    return _latest[source, fingerprint]


def _without_directory(site: Site) -> Site:
    """A build is the same wherever its sources lie."""
    return dataclasses.replace(site, span=dataclasses.replace(site.span, file=Path(site.span.file).name))
