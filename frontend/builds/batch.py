"""A build from start to end: check the files, compile the kernels that changed, bundle them, commit."""

from __future__ import annotations

import contextlib
import dataclasses
import importlib.metadata
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from akg.backends.api import Artifact
from akg.backends.cpu.targets import levels_of
from akg.backends.registry import Provider
from akg.backends.signature import write_signature
from akg.backends.weights_file import SUFFIX
from akg.builds.cluster import ClusterRunner
from akg.builds.jobs import Compiled, CompileJob, Failure, IndexJob, Job, ModelJob, toolchain
from akg.builds.manifest import BuiltCode, BuiltKernel, BuiltTarget, Manifest
from akg.builds.output import Output, open_output
from akg.builds.workers import LocalRunner, Runner
from akg.compiler.compilation import find_provider
from akg.compiler.files import digest, file_digest, sha256
from akg.compiler.lock import compiling
from akg.compiler.option_warnings import unknown_operators
from akg.compiler.settings import Settings
from akg.compiler.sources import Source, SourceIndex, absolute, find_sources
from akg.compiler.tuning_files import Winners, winners_for
from akg.dsl.errors import Error
from akg.importers.models import check_format, is_model, name_of

Progress = Callable[[str, int, int], None]  # a stage, and how many of its jobs are done, of how many


@dataclass(frozen=True)
class Problem:
    """A file, a kernel for one target, or a target's bundle that could not be built."""

    source: str | None
    kernel: str | None
    target: str | None
    message: str


@dataclass
class Report:
    """A kernel counts once for each target."""

    built: int = 0
    unchanged: int = 0
    outdated: int = 0  # failed, so that an earlier build of it stays
    removed: int = 0  # files
    failures: list[Problem] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Bindings:
    """What a build fixes: arrays for the parameters of kernels, and values for the sizes of model files, by name."""

    weights: Mapping[str, Any] = field(default_factory=dict)
    sizes: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class _Wanted:
    name: str
    path: str
    label: str  # the path, as the manifest gives it
    source: Source  # for a model file, the library
    index: SourceIndex
    winners: Mapping[str, Winners]  # by level
    inputs: str  # a digest of what else it is made from

    @property
    def is_model_file(self) -> bool:
        return self.source.path is None


def build(
    paths: Sequence[Path],
    directory: Path,
    targets: Sequence[str],
    settings: Settings,
    *,
    processes: int,
    timeout: float,
    bindings: Bindings | None = None,
    scheduler: str | None = None,
    progress: Progress = lambda stage, done, total: None,
) -> Report:
    """Raises, and leaves the previous build, if a path or target does not exist or the directory can't be written."""
    for path in paths:
        check_format(path)
    models = {path.resolve(): path for path in paths if is_model(path) and path.is_file()}
    files = find_sources([path for path in paths if not (is_model(path) and path.is_file())])
    files |= {path: path.name for path in models.values()}
    levels = {target: list(map(find_provider, levels_of(target))) for target in sorted(targets)}
    with contextlib.ExitStack() as stack:
        local = stack.enter_context(LocalRunner(processes, timeout))
        cluster = stack.enter_context(ClusterRunner(scheduler, timeout)) if scheduler else None
        state = _Build(stack.enter_context(open_output(directory)), levels, settings, bindings or Bindings(), progress)
        state.compile(state.index(files, local), local, cluster)
        state.keep_previous_of_failed()
        state.warn_of_unused_bindings()
        state.bundle()
        state.report.removed = state.output.commit(state.manifest)
    state.report.failures.sort(key=repr)
    return state.report


class _Build:
    """`levels` has the providers of each target's levels, the oldest first. Most targets have one level."""

    def __init__(
        self,
        output: Output,
        levels: Mapping[str, Sequence[Provider]],
        settings: Settings,
        bindings: Bindings,
        progress: Progress,
    ) -> None:
        self.output, self.levels, self.settings, self.progress = output, levels, settings, progress
        self.bindings, self.report = bindings, Report()
        self.manifest = Manifest(akg=importlib.metadata.version("akg"))
        for name, (oldest, *_) in levels.items():
            plugin, features = oldest.plugin, list(oldest.target.features)
            self.manifest.targets[name] = BuiltTarget(
                package=plugin.package, package_version=plugin.version, features=features
            )
        self.failed_labels: set[str] = set()

    def index(self, files: Mapping[Path, str], runner: Runner) -> dict[str, _Wanted]:
        """The kernels of the files that pass their checks. Of two with one name, the first counts."""
        sources = {path: Source(None if is_model(path) else str(path), None, self.settings.rules) for path in files}
        indexes: dict[Source, Any] = {source: source.cached_index() for source in sources.values()}
        jobs = [(source, IndexJob(source)) for source, index in indexes.items() if index is None]
        for done, (source, outcome) in enumerate(runner.run(jobs), 1):
            indexes[source] = outcome
            self.progress("checking", done, len(jobs))
        arrays = sorted(self.bindings.weights.items())
        weights = digest([(name, str(a.dtype), a.shape, sha256(a.tobytes())) for name, a in arrays])
        wanted: dict[str, _Wanted] = {}
        for path, source in sources.items():
            try:
                if isinstance(index := indexes[source], Failure):
                    raise Error(index.message)
                self.report.warnings += index.warnings
                levels = [provider.target.name for providers in self.levels.values() for provider in providers]
                winners = {level: winners_for(source.path, self.settings, level) for level in levels}
            except Error as error:
                self.report.failures.append(Problem(str(path), None, None, str(error)))
                self.failed_labels.add(files[path])
                continue
            inputs = weights if source.path else digest(file_digest(path), sorted(self.bindings.sizes.items()))
            for name in index.kernels if source.path else [name_of(path)]:
                first = wanted.setdefault(name, _Wanted(name, str(path), files[path], source, index, winners, inputs))
                if first.path != str(path):
                    message = f"error: {first.path} has a kernel {name} too; rename one of them"
                    self.report.failures.append(Problem(str(path), name, None, message))
        if not wanted and not self.report.failures:
            self.report.warnings.append("warning: there is no kernel under these paths; add a `kernel` line")
        passed = [index for index in indexes.values() if isinstance(index, SourceIndex)]
        self.report.warnings += [f"warning: {warning}" for warning in unknown_operators(self.settings, passed)]
        return wanted

    def compile(self, wanted: Mapping[str, _Wanted], local: Runner, cluster: Runner | None) -> None:
        changed = [(kernel, t) for kernel in wanted.values() for t in self.levels if not self._reuse(kernel, t)]

        def outcomes(runner: Runner) -> Iterator[tuple[tuple[_Wanted, str], Any]]:
            own = [each for each in changed if runner is (local if each[0].is_model_file else cluster or local)]
            return runner.run((each, self._job(*each, is_remote=runner is cluster)) for each in own)

        every = (outcome for runner in (cluster, local) if runner for outcome in outcomes(runner))
        for done, ((kernel, target), outcome) in enumerate(every, 1):
            if isinstance(outcome, Compiled):
                self._add(kernel, target, outcome)
            elif isinstance(outcome, Failure):
                self.report.failures.append(Problem(kernel.path, kernel.name, target, outcome.message))
            self.progress("compiling", done, len(changed))

    def keep_previous_of_failed(self) -> None:
        failed = {(problem.kernel, problem.target) for problem in self.report.failures}
        for target, built in self.manifest.targets.items():
            for name, old in self._previous(target).items():
                has_failed = (name, target) in failed or old.source in self.failed_labels
                if has_failed and name not in built.kernels and self.output.holds(old.all_files()):
                    built.kernels[name] = old.model_copy(update={"outdated": True})
                    self.report.outdated += 1

    def warn_of_unused_bindings(self) -> None:
        kernels = [kernel for built in self.manifest.targets.values() for kernel in built.kernels.values()]
        used = {name for kernel in kernels for name in kernel.bound}
        for names, lack in ((self.bindings.weights, "kernel has a tensor"), (self.bindings.sizes, "model has a size")):
            if not self.report.failures and (unused := [name for name in names if name not in used]):
                self.report.warnings.append(f"warning: no {lack} named {', '.join(unused)}")

    def bundle(self) -> None:
        for target, built in self.manifest.targets.items():
            provider, previous = self.levels[target][0], self.output.previous.targets.get(target)
            kernels = sorted(built.kernels.values(), key=lambda kernel: kernel.symbol)
            key = digest(toolchain(provider), provider.identity, [kernel.key for kernel in kernels])
            if previous and previous.key == key and self.output.holds(previous.files.values()):
                built.key, built.files = key, previous.files
                continue
            try:
                artifacts = [code.artifact(self.output.root) for kernel in kernels for code in kernel.all_code()]
                with compiling(f"the whole-build files of {target}"):
                    files = provider.backend.bundle(artifacts, provider.target) if artifacts else {}
                built.key, built.files = key, self.output.add_bundle(target, files)
            except Error as error:
                self.report.failures.append(Problem(None, None, target, str(error)))
                built.files = previous.files if previous else {}

    def _job(self, kernel: _Wanted, target: str, is_remote: bool) -> Job:
        levels, source, index = [provider.target for provider in self.levels[target]], kernel.source, kernel.index
        if kernel.is_model_file:
            return ModelJob(Path(kernel.path), levels, self.settings, self.bindings.sizes)
        weights = self.bindings.weights
        job = CompileJob(source, index.fingerprint, kernel.name, levels, self.settings, kernel.winners, weights)
        if not is_remote:
            return job
        source = Source(absolute(str(source)), None, tuple(map(absolute, source.rules)))
        installed = toolchain(self.levels[target][0])
        return dataclasses.replace(job, source=source, toolchain=installed, snapshot=index.snapshot())

    def _key(self, kernel: _Wanted, target: str) -> str:
        providers = self.levels[target]
        inputs = [kernel.name, kernel.label, kernel.index.fingerprint, kernel.inputs, self.settings.identity]
        levels = [(provider.identity, repr(kernel.winners[provider.target.name])) for provider in providers]
        return digest(toolchain(providers[0]), inputs, levels)

    def _previous(self, target: str) -> Mapping[str, BuiltKernel]:
        """Kernels for other features than today's can be neither reused nor kept."""
        previous = self.output.previous.targets.get(target)
        return previous.kernels if previous and previous.features == self.manifest.targets[target].features else {}

    def _reuse(self, kernel: _Wanted, target: str) -> bool:
        old = self._previous(target).get(kernel.name)
        if old is None or old.key != self._key(kernel, target) or not self.output.holds(old.all_files()):
            return False
        self.manifest.targets[target].kernels[kernel.name] = old.model_copy(update={"outdated": False})
        self.report.unchanged += 1
        return True

    def _add(self, kernel: _Wanted, target: str, compiled: Compiled) -> None:
        try:
            oldest, *others = (self._stored(artifact, target) for artifact in compiled.artifacts)
        except Error as error:
            self.report.failures.append(Problem(kernel.path, kernel.name, target, f"error: {error}"))
            return
        built = self.manifest.targets[target].kernels[kernel.name] = BuiltKernel(
            **dict(oldest),
            source=kernel.label,
            key=self._key(kernel, target),
            levels={provider.target.name: code for provider, code in zip(self.levels[target][1:], others, strict=True)},
            names=list(compiled.names),
            bound=list(compiled.bound),
        )
        if compiled.weights is not None:
            name = built.symbol.removeprefix("akg_") + SUFFIX
            built.weights = self.output.add_bundle(target, {name: compiled.weights})[name]
            if compiled.reads_other_files:  # no later key is equal to this one, so the model is always built again
                built.key = digest(built.key, [file.sha256 for file in built.all_files()])
        self.report.built += 1

    def _stored(self, artifact: Artifact, target: str) -> BuiltCode:
        signature, files = write_signature(artifact.interface), self.output.add_kernel(target, artifact.files)
        return BuiltCode(symbol=artifact.symbol, signature=signature, files=files, metadata=dict(artifact.metadata))
