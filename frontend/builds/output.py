"""The directory that a build writes.

A kernel's files have their checksum in their name, so new ones never replace what the old manifest lists. Renaming the
new manifest into place is the one step that commits a build; only then is anything removed.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from akg.builds.manifest import FILE_NAME, Manifest, StoredFile, read_manifest
from akg.compiler.files import PARTIAL, file_digest, sha256, write_atomically
from akg.dsl.errors import Error

_KERNELS = "kernels"
_PLAIN_NAME = re.compile(r"\w[\w.+-]*", re.ASCII)
_DIGITS = 12


class Output:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.previous = read_manifest(root) if os.path.lexists(root / FILE_NAME) else Manifest()
        self.staged: dict[Path, bytes] = {}

    def holds(self, files: Iterable[StoredFile]) -> bool:
        return all(file_digest(self.root / stored.path) == stored.sha256 for stored in files)

    def add_kernel(self, target: str, files: Mapping[str, bytes]) -> dict[str, StoredFile]:
        stored = {}
        for name, data in files.items():
            stem, dot, suffix = _plain(name).partition(".")
            path = f"{_folder(target)}/{_KERNELS}/{stem}.{sha256(data)[:_DIGITS]}{dot}{suffix}"
            stored[name] = StoredFile(path=path, sha256=sha256(data))
            (self.root / path).parent.mkdir(parents=True, exist_ok=True)
            write_atomically(self.root / path, data)
        return stored

    def add_bundle(self, target: str, files: Mapping[str, bytes]) -> dict[str, StoredFile]:
        """These keep their names from build to build, so they wait for `commit`."""
        stored = {n: StoredFile(path=f"{_folder(target)}/{_plain(n)}", sha256=sha256(d)) for n, d in files.items()}
        self.staged |= {self.root / stored[name].path: data for name, data in files.items()}
        return stored

    def commit(self, manifest: Manifest) -> int:
        """Gives the number of files removed."""
        if manifest != self.previous:
            self.staged[self.root / FILE_NAME] = manifest.text()
        # All are written before any is renamed: a full disk must not leave a new header beside an old library.
        partials = {path: path.with_name(f"{PARTIAL}{number}") for number, path in enumerate(self.staged)}
        try:
            for path, partial in partials.items():
                path.parent.mkdir(exist_ok=True)
                partial.write_bytes(self.staged[path])
            for path, partial in partials.items():
                partial.replace(path)
        finally:
            for partial in partials.values():
                partial.unlink(missing_ok=True)
        return self._remove_stale(manifest.paths())

    def _remove_stale(self, kept: set[str]) -> int:
        stale = {self.root / path for path in self.previous.paths() - kept}
        # What an interrupted build left is in no manifest, but can be told by its name.
        for pattern in (f"{PARTIAL}*", f"*/{PARTIAL}*", f"*/{_KERNELS}/{PARTIAL}*"):
            stale.update(self.root.glob(pattern))
        for path in self.root.glob(f"*/{_KERNELS}/akg_*.*"):
            is_listed = path.relative_to(self.root).as_posix() in kept
            if not is_listed and path.name.split(".")[1] == (file_digest(path) or "none")[:_DIGITS]:
                stale.add(path)
        for path in stale:
            path.unlink(missing_ok=True)
        for folder in sorted({self.root / up for p in stale for up in p.relative_to(self.root).parents[:-1]})[::-1]:
            with contextlib.suppress(OSError):  # it holds something still
                folder.rmdir()
        return len(stale)


@contextlib.contextmanager
def open_output(root: Path) -> Iterator[Output]:
    """Waits for any other build into the same directory."""
    try:
        root.mkdir(parents=True, exist_ok=True)
        handle = os.open(root, os.O_RDONLY)
        try:
            with contextlib.suppress(OSError):  # some network file systems have no locks
                fcntl.flock(handle, fcntl.LOCK_EX)
            yield Output(root)
        finally:
            os.close(handle)
    except OSError as error:
        raise Error(f"cannot write the build in {root}: {error.strerror}") from error


def _folder(target: str) -> str:
    return _plain(target.replace(":", "-"))


def _plain(name: str) -> str:
    if not _PLAIN_NAME.fullmatch(name):
        raise Error(f"the backend gave the name {name!r}, which is not a plain file name")
    return name
