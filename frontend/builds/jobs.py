"""The kinds of work in a build. Each is plain data, and runs in a worker process."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from akg.backends.api import Artifact
from akg.backends.registry import Provider
from akg.backends.weights_file import HEADER_BYTES, pack_weights
from akg.compiler.artifacts import symbol_for
from akg.compiler.bound_weights import bound_kernel, tensors_of
from akg.compiler.compilation import Compilation, find_provider
from akg.compiler.files import digest
from akg.compiler.installation import environment_digest
from akg.compiler.settings import Settings
from akg.compiler.sources import SNAPSHOT, Source, SourceIndex
from akg.compiler.specialisations import named_specialisation
from akg.compiler.tuning_files import Winners, tiles_for
from akg.dsl.errors import Error, InternalError
from akg.dsl.ir.index import Site
from akg.dsl.target import Target
from akg.importers.models import read_model
from akg.runtime.weights import Weight, prepared_array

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
class Compiled:
    """A kernel or a model for one target of a build."""

    artifacts: Sequence[Artifact]  # one for each level of the target, the oldest first
    weights: bytes | None = None  # the weights file, which only a model has
    names: Sequence[str] = ()  # of a model's inputs and outputs, as its file has them
    bound: Sequence[str] = ()  # the build's weights and sizes that it used
    reads_other_files: bool = False  # than its key covers


@dataclass(frozen=True)
class CompileJob:
    """A kernel of a source file. If it has parameters that `weights` names, it becomes a model."""

    source: Source
    fingerprint: str
    kernel: str
    levels: Sequence[Target]
    settings: Settings
    winners: Mapping[str, Winners]  # by level
    weights: Mapping[str, Any]
    # For a worker on another machine: what it must have installed, and the files that it cannot see.
    toolchain: str | None = None
    snapshot: dict[str, bytes] = field(default_factory=dict)

    def run(self) -> Compiled:
        from akg.dsl.check import fusion_rules_of, kernels_of

        provider = find_provider(self.levels[0].name)
        if self.toolchain not in (None, toolchain(provider)):
            raise Error("the worker has another version of akg or of a plugin; install the same ones everywhere")
        unit = _unit(
            self.source, self.fingerprint, lambda: self.source.parse_as_indexed(self.fingerprint, self.snapshot)
        )
        kernel = next(kernel for kernel in kernels_of(unit) if kernel.name == self.kernel)
        arrays = {name: self.weights[name] for name in tensors_of(kernel) if name in self.weights}
        weights = {name: Weight(array, is_private=True) for name, array in arrays.items()}
        compilations, prepared = [], []
        for target in self.levels:
            specialisation = (
                bound_kernel(kernel, arrays, self.settings, target)
                if arrays
                else named_specialisation(unit, self.kernel, target)
            )
            tiles = tiles_for(self.winners[target.name], specialisation.label)
            options = self.settings.options(fusion_rules_of(unit), tiles)
            compilations.append(Compilation(specialisation.program, options, provider.backend, target))
            prepared.append([prepared_array(recipe, weights) for recipe in specialisation.recipes])
        artifacts = list(map(_without_directories, _compile_levels(compilations)))
        return _with_weights(Compiled(artifacts, bound=list(arrays)), prepared) if arrays else Compiled(artifacts)


@dataclass(frozen=True)
class ModelJob:
    """A model file. It is not sent along, so this runs on the machine that has it."""

    path: Path
    levels: Sequence[Target]
    settings: Settings
    sizes: Mapping[str, int]

    def run(self) -> Compiled:
        model, compilations, prepared = read_model(self.path, self.sizes), [], []
        for target in self.levels:
            scope, specialisation = model.specialise(dataclasses.replace(self.settings, target=target.name))
            compilations.append(scope.compilation(specialisation))
            prepared.append([prepared_array(recipe, model.weights) for recipe in specialisation.recipes])
        artifacts = _compile_levels(compilations)
        compiled = Compiled(artifacts, None, model.names, sorted(model.fixed_sizes), model.reads_other_files)
        return _with_weights(compiled, prepared)


@dataclass(frozen=True)
class Failure:
    message: str


Job = IndexJob | CompileJob | ModelJob
Outcome = SourceIndex | Compiled | Failure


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


def _compile_levels(compilations: Sequence[Compilation]) -> list[Artifact]:
    """The oldest level has the kernel's own symbol, and the metadata of each other one names that."""
    oldest, *others = compilations
    artifacts, symbol = [oldest.run()], symbol_for(oldest.program.interface.name)
    for compilation in others:
        level = compilation.target.name
        artifact = compilation.run(f"{symbol}__{re.sub('[^a-z0-9]', '_', level)}")
        artifacts.append(_with_metadata(artifact, level_of=symbol, level=level))
    return artifacts


def _with_weights(compiled: Compiled, arrays: Sequence[Sequence[Any]]) -> Compiled:
    """`arrays` are the first inputs of each level."""
    file, offsets = pack_weights(arrays)
    artifacts, interfaces = [], set()
    for artifact, own in zip(compiled.artifacts, offsets, strict=True):
        artifacts.append(_with_metadata(artifact, weights={"header": file[:HEADER_BYTES].hex(), "offsets": own}))
        interface = artifact.interface
        interfaces.add((interface.parameters[len(own) :], interface.sizes, interface.sites))
    if len(interfaces) > 1:
        raise InternalError(f"the levels of {interface.name} take different arguments; this is a bug in akg")
    return dataclasses.replace(compiled, artifacts=artifacts, weights=file)


def _with_metadata(artifact: Artifact, **more: Any) -> Artifact:
    return dataclasses.replace(artifact, metadata={**artifact.metadata, **more})


def _without_directories(artifact: Artifact) -> Artifact:
    """A build is the same wherever its sources lie."""

    def moved(site: Site) -> Site:
        return dataclasses.replace(site, span=dataclasses.replace(site.span, file=Path(site.span.file).name))

    sites = tuple(map(moved, artifact.interface.sites))
    return dataclasses.replace(artifact, interface=dataclasses.replace(artifact.interface, sites=sites))
