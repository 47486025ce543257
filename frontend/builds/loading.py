"""`akg.load_built`."""

from __future__ import annotations

import functools
import mmap
import os
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from akg.backends.api import Artifact
from akg.backends.cpu.targets import levels_of
from akg.backends.weights_file import HEADER_BYTES, is_of_another_build
from akg.builds.manifest import FILE_NAME, BuiltKernel, Manifest, StoredFile, read_manifest
from akg.compiler.compilation import check_runs_here, find_provider
from akg.compiler.files import sha256
from akg.compiler.settings import Settings
from akg.dsl.errors import CallError, Error
from akg.dsl.ir.dtypes import DTYPES
from akg.dsl.ir.expression import Tensor
from akg.dsl.ir.program import Interface, Parameter
from akg.runtime.loading import Makers, Operators, opened
from akg.runtime.operators import KernelFunction
from akg.runtime.plans import Instance


def load_built(directory: str | os.PathLike[str], **options: Any) -> Operators:
    """The kernels and models that `akg build` wrote, with nothing compiled again.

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
    oldest, *newer = map(find_provider, levels_of(settings.target))
    backend, threads, built_target = oldest.backend, settings.thread_count(), manifest.targets[settings.target]
    best = next((level.target.name for level in reversed(newer) if not backend.lacks(level.target).to_run), "")
    if not best:  # `cpu` there may have been a better machine than `cpu` here
        check_runs_here(backend, oldest.target.model_copy(update={"features": tuple(built_target.features)}))

    def make(kernel: BuiltKernel) -> KernelFunction:
        if kernel.outdated:
            warnings.warn(f"{kernel.symbol} is from an earlier build: {kernel.source} has failed since", stacklevel=1)
        artifact = kernel.levels.get(best, kernel).artifact(root)
        instance = Instance(artifact, backend, _weights(root, kernel.weights, artifact) if kernel.weights else ())
        instance.interface = _renamed(instance.interface, kernel.names)
        return KernelFunction(instance, backend, threads)

    return {name: functools.partial(make, kernel) for name, kernel in built_target.kernels.items()}


def _weights(root: Path, stored: StoredFile, artifact: Artifact) -> list[Any]:
    """The artifact's first inputs, as views of the mapped file."""
    path = root / stored.path
    try:
        with path.open("rb") as file:
            memory: Any = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if file.peek(1) else b""
    except OSError as error:
        raise Error(f"cannot read {path}: {error.strerror}") from None
    try:
        described = artifact.metadata["weights"]
        if is_of_another_build(memory[:HEADER_BYTES], bytes.fromhex(described["header"])):
            raise Error(f"{path} belongs to another build or another model; build it again")
        if sha256(memory) != stored.sha256:
            raise Error(f"{path} is damaged: its checksum differs; build it again")
        tensors = [parameter.tensor for parameter in artifact.interface.parameters]
        return [
            np.ndarray([size.constant for size in tensor.shape], DTYPES[tensor.type], memory, offset)
            for tensor, offset in zip(tensors, described["offsets"], strict=False)
        ]
    except (LookupError, TypeError, ValueError):
        raise Error(f"{root / FILE_NAME} is damaged: the weights of {artifact.symbol} are not described") from None


def _renamed(interface: Interface, names: Sequence[str]) -> Interface:
    """A model's file may give its tensors names that are no identifiers, such as `input.1`."""
    if len(names) != len(interface.parameters):
        return interface
    pairs = zip(names, interface.parameters, strict=True)
    return replace(
        interface, parameters=tuple(Parameter(Tensor(n, p.tensor.type, p.tensor.shape), p.role) for n, p in pairs)
    )
