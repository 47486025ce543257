"""A build from start to end: check the files, compile the kernels that changed, bundle them, commit."""

from __future__ import annotations

import contextlib
import dataclasses
import importlib.metadata
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from akg.backends.api import Artifact
from akg.backends.registry import Provider
from akg.backends.signature import write_signature
from akg.builds.cluster import ClusterRunner
from akg.builds.jobs import CompileJob, Failure, IndexJob, Job, toolchain
from akg.builds.manifest import BuiltKernel, BuiltTarget, Manifest
from akg.builds.output import Output, open_output
from akg.builds.workers import LocalRunner, Runner
from akg.compiler.compilation import find_provider
from akg.compiler.files import digest
from akg.compiler.lock import compiling
from akg.compiler.option_warnings import unknown_operators
from akg.compiler.settings import Settings
from akg.compiler.sources import Source, SourceIndex, absolute, find_sources
from akg.compiler.tuning_files import Winners, winners_for
from akg.dsl.errors import Error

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
class _Wanted:
    name: str
    source: Source
    label: str  # the source's path, as the manifest gives it
    index: SourceIndex
    winners: Mapping[str, Winners]  # by target


def build(
    paths: Sequence[Path],
    directory: Path,
    targets: Sequence[str],
    settings: Settings,
    *,
    processes: int,
    timeout: float,
    scheduler: str | None = None,
    progress: Progress = lambda stage, done, total: None,
) -> Report:
    """Raises, and leaves the previous build, if a path or target does not exist or the directory can't be written."""
    files = find_sources(paths)
    providers = {target: find_provider(target) for target in sorted(targets)}
    with contextlib.ExitStack() as stack:
        local = stack.enter_context(LocalRunner(processes, timeout))
        cluster = stack.enter_context(ClusterRunner(scheduler, timeout)) if scheduler else None
        state = _Build(stack.enter_context(open_output(directory)), providers, settings, progress)
        wanted = state.index(files, local)
        state.compile(wanted, cluster or local, is_remote=cluster is not None)
        state.keep_previous_of_failed()
        state.bundle()
        state.report.removed = state.output.commit(state.manifest)
    state.report.failures.sort(key=repr)
    return state.report


class _Build:
    def __init__(
        self, output: Output, providers: Mapping[str, Provider], settings: Settings, progress: Progress
    ) -> None:
        self.output, self.providers, self.settings, self.progress = output, providers, settings, progress
        self.report = Report()
        self.manifest = Manifest(akg=importlib.metadata.version("akg"))
        for name, provider in providers.items():
            plugin, features = provider.plugin, list(provider.target.features)
            self.manifest.targets[name] = BuiltTarget(
                package=plugin.package, package_version=plugin.version, features=features
            )
        self.failed_labels: set[str] = set()

    def index(self, files: Mapping[Path, str], runner: Runner) -> dict[str, _Wanted]:
        """The kernels of the files that pass their checks. Of two with one name, the first counts."""
        labels = {Source(str(path), None, self.settings.rules): label for path, label in files.items()}
        indexes = {source: source.cached_index() for source in labels}
        jobs = [(source, IndexJob(source)) for source, index in indexes.items() if index is None]
        for done, (source, outcome) in enumerate(runner.run(jobs), 1):
            if isinstance(outcome, SourceIndex):
                indexes[source] = outcome
            elif isinstance(outcome, Failure):
                self.report.failures.append(Problem(source.path, None, None, outcome.message))
                self.failed_labels.add(labels[source])
            self.progress("checking", done, len(jobs))
        wanted: dict[str, _Wanted] = {}
        for source, index in indexes.items():
            if index is None:
                continue
            self.report.warnings += index.warnings
            try:
                winners = {t: winners_for(source.path, self.settings, p.target.name) for t, p in self.providers.items()}
            except Error as error:
                self.report.failures.append(Problem(source.path, None, None, str(error)))
                self.failed_labels.add(labels[source])
                continue
            for name in index.kernels:
                first = wanted.setdefault(name, _Wanted(name, source, labels[source], index, winners))
                if first.source != source:
                    message = f"error: {first.source} has a kernel {name} too; rename one of them"
                    self.report.failures.append(Problem(source.path, name, None, message))
        if not wanted and not self.report.failures:
            self.report.warnings.append("warning: there is no kernel under these paths; add a `kernel` line")
        passed = [index for index in indexes.values() if index]
        self.report.warnings += [f"warning: {warning}" for warning in unknown_operators(self.settings, passed)]
        return wanted

    def compile(self, wanted: Mapping[str, _Wanted], runner: Runner, is_remote: bool) -> None:
        changed = [(kernel, t) for kernel in wanted.values() for t in self.providers if not self._reuse(kernel, t)]

        def jobs() -> Iterator[tuple[tuple[_Wanted, str], Job]]:
            for kernel, target in changed:
                provider, source, index = self.providers[target], kernel.source, kernel.index
                winners = kernel.winners[target]
                job = CompileJob(source, index.fingerprint, kernel.name, provider.target, self.settings, winners)
                if is_remote:
                    source = Source(absolute(str(source)), None, tuple(map(absolute, source.rules)))
                    job = dataclasses.replace(
                        job, source=source, toolchain=toolchain(provider), snapshot=index.snapshot()
                    )
                yield (kernel, target), job

        for done, ((kernel, target), outcome) in enumerate(runner.run(jobs()), 1):
            if isinstance(outcome, Artifact):
                self._add(kernel, target, outcome)
            elif isinstance(outcome, Failure):
                self.report.failures.append(Problem(kernel.source.path, kernel.name, target, outcome.message))
            self.progress("compiling", done, len(changed))

    def keep_previous_of_failed(self) -> None:
        failed = {(problem.kernel, problem.target) for problem in self.report.failures}
        for target, built in self.manifest.targets.items():
            for name, old in self._previous(target).items():
                has_failed = (name, target) in failed or old.source in self.failed_labels
                if has_failed and name not in built.kernels and self.output.holds(old.files.values()):
                    built.kernels[name] = old.model_copy(update={"outdated": True})
                    self.report.outdated += 1

    def bundle(self) -> None:
        for target, built in self.manifest.targets.items():
            provider, previous = self.providers[target], self.output.previous.targets.get(target)
            kernels = sorted(built.kernels.values(), key=lambda kernel: kernel.symbol)
            key = digest(toolchain(provider), provider.identity, [kernel.key for kernel in kernels])
            if previous and previous.key == key and self.output.holds(previous.files.values()):
                built.key, built.files = key, previous.files
                continue
            try:
                artifacts = [kernel.artifact(self.output.root) for kernel in kernels]
                with compiling(f"the whole-build files of {target}"):
                    files = provider.backend.bundle(artifacts, provider.target) if artifacts else {}
                built.key, built.files = key, self.output.add_bundle(target, files)
            except Error as error:
                self.report.failures.append(Problem(None, None, target, str(error)))
                built.files = previous.files if previous else {}

    def _key(self, kernel: _Wanted, target: str) -> str:
        provider = self.providers[target]
        inputs = [kernel.name, kernel.label, kernel.index.fingerprint, self.settings.identity, provider.identity]
        return digest(toolchain(provider), inputs, repr(kernel.winners[target]))

    def _previous(self, target: str) -> Mapping[str, BuiltKernel]:
        """Kernels for other features than today's can be neither reused nor kept."""
        previous = self.output.previous.targets.get(target)
        return previous.kernels if previous and previous.features == self.manifest.targets[target].features else {}

    def _reuse(self, kernel: _Wanted, target: str) -> bool:
        old = self._previous(target).get(kernel.name)
        if old is None or old.key != self._key(kernel, target) or not self.output.holds(old.files.values()):
            return False
        self.manifest.targets[target].kernels[kernel.name] = old.model_copy(update={"outdated": False})
        self.report.unchanged += 1
        return True

    def _add(self, kernel: _Wanted, target: str, artifact: Artifact) -> None:
        try:
            files = self.output.add_kernel(target, artifact.files)
        except Error as error:
            self.report.failures.append(Problem(kernel.source.path, kernel.name, target, f"error: {error}"))
            return
        self.manifest.targets[target].kernels[kernel.name] = BuiltKernel(
            symbol=artifact.symbol,
            source=kernel.label,
            key=self._key(kernel, target),
            signature=write_signature(artifact.interface),
            files=files,
            metadata=dict(artifact.metadata),
        )
        self.report.built += 1
