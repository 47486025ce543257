"""`akg.load_built`."""

from __future__ import annotations

import functools
import os
import warnings
from pathlib import Path
from typing import Any

from akg.builds.manifest import BuiltKernel, Manifest, read_manifest
from akg.compiler.compilation import check_runs_here, find_provider
from akg.compiler.settings import Settings
from akg.dsl.errors import CallError, Error
from akg.runtime.loading import Makers, Operators, opened
from akg.runtime.operators import KernelFunction
from akg.runtime.plans import Instance


def load_built(directory: str | os.PathLike[str], **options: Any) -> Operators:
    """The kernels that `akg build` wrote, with nothing compiled again.

    Of the options, only `threads` and `target` apply. A build for several targets needs `target`, unless one is `cpu`.
    """
    if not isinstance(directory, str | os.PathLike):
        raise CallError(f"load_built takes the path of a directory, not {type(directory).__name__}")
    root = Path(directory).absolute()
    manifest = read_manifest(root)
    default = next(iter(manifest.targets)) if len(manifest.targets) == 1 else Settings.target
    settings = Settings().updated(**options | {"target": options.get("target") or default})
    return opened(functools.partial(_find, root, manifest), settings)


def _find(root: Path, manifest: Manifest, settings: Settings) -> Makers:
    if settings != Settings(target=settings.target, threads=settings.threads):
        raise CallError("built kernels take only the options target and threads; give the others to `akg build`")
    if settings.target not in manifest.targets:
        built = ", ".join(manifest.targets)
        raise Error(f"{root} was built for {built}, not for {settings.target}; choose one with target=")
    provider, threads = find_provider(settings.target), settings.thread_count()
    built_target = manifest.targets[settings.target]
    # `cpu` there may have been a better machine than `cpu` here.
    check_runs_here(provider.backend, provider.target.model_copy(update={"features": tuple(built_target.features)}))

    def make(kernel: BuiltKernel) -> KernelFunction:
        if kernel.outdated:
            warnings.warn(f"{kernel.symbol} is from an earlier build: {kernel.source} has failed since", stacklevel=1)
        return KernelFunction(Instance(kernel.artifact(root), provider.backend), provider.backend, threads)

    return {name: functools.partial(make, kernel) for name, kernel in built_target.kernels.items()}
