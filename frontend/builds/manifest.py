"""`manifest.json`, as docs/builds.md describes it. Every version that was ever written must stay readable.

Fields may be added within a version, so unknown ones are ignored. Any other change needs a new version.
"""

from __future__ import annotations

import json
from pathlib import Path, PurePosixPath
from typing import Any, Literal

from pydantic import BaseModel, ValidationError, field_validator

from akg.backends.api import Artifact
from akg.backends.signature import read_signature
from akg.compiler.files import sha256
from akg.dsl.errors import Error

FILE_NAME = "manifest.json"
FORMAT = "akg-build"
VERSION = 1


class StoredFile(BaseModel):
    path: str
    sha256: str

    @field_validator("path")
    @classmethod
    def _stays_inside(cls, path: str) -> str:
        parts = PurePosixPath(path).parts
        if parts in ((), (FILE_NAME,)) or PurePosixPath(path).is_absolute() or ".." in parts or "\0" in path:
            raise ValueError("must lie inside the build")
        return path

    def read(self, root: Path) -> bytes:
        try:
            data = (root / self.path).read_bytes()
        except OSError as error:
            raise Error(f"cannot read {root / self.path}: {error.strerror}") from None
        if sha256(data) != self.sha256:
            raise Error(f"{root / self.path} is not what was built: its checksum differs; build it again")
        return data


class BuiltCode(BaseModel):
    """An Artifact in a build."""

    symbol: str
    signature: dict[str, Any]
    files: dict[str, StoredFile]
    metadata: dict[str, Any]

    def artifact(self, root: Path) -> Artifact:
        try:
            interface = read_signature(self.signature)
        except (LookupError, RecursionError, TypeError, ValueError) as error:
            raise Error(f"{root / FILE_NAME} is damaged: the signature of {self.symbol} is unreadable") from error
        files = {name: stored.read(root) for name, stored in self.files.items()}
        return Artifact(self.symbol, interface, files, self.metadata)


class BuiltKernel(BuiltCode):
    """Where the target has several levels, its own code is that of the oldest."""

    source: str
    key: str
    outdated: bool = False
    levels: dict[str, BuiltCode] = {}  # the others, by their targets' names
    weights: StoredFile | None = None
    names: list[str] = []
    bound: list[str] = []

    def all_code(self) -> list[BuiltCode]:
        return [self, *self.levels.values()]

    def all_files(self) -> list[StoredFile]:
        return [*(file for code in self.all_code() for file in code.files.values()), *filter(None, [self.weights])]


class BuiltTarget(BaseModel):
    package: str
    package_version: str
    features: list[str]
    kernels: dict[str, BuiltKernel] = {}
    key: str = ""
    files: dict[str, StoredFile] = {}


class Manifest(BaseModel):
    format: Literal["akg-build"] = "akg-build"
    version: int = VERSION
    akg: str = ""
    targets: dict[str, BuiltTarget] = {}

    def paths(self) -> set[str]:
        files = [file for target in self.targets.values() for file in target.files.values()]
        files += [file for t in self.targets.values() for kernel in t.kernels.values() for file in kernel.all_files()]
        return {file.path for file in files}

    def text(self) -> bytes:
        return (json.dumps(self.model_dump(), indent=1, sort_keys=True, allow_nan=False) + "\n").encode()


def read_manifest(root: Path) -> Manifest:
    path = root / FILE_NAME
    try:
        stored = json.loads(path.read_bytes(), parse_constant=int)  # which refuses NaN
    except OSError as error:
        raise Error(f"cannot read {path}: {error.strerror}; is {root} the output of `akg build`?") from None
    except (ValueError, RecursionError) as error:
        raise Error(f"{path} is not JSON ({error}); if akg wrote it, delete it and build again") from None
    if not isinstance(stored, dict) or stored.get("format") != FORMAT:
        raise Error(f"{path} is not a manifest that akg wrote")
    if stored.get("version") != VERSION:
        raise Error(f"{path} has version {stored.get('version')}, but this akg reads only {VERSION}; upgrade akg")
    try:
        return Manifest.model_validate(stored)
    except ValidationError as error:
        first = error.errors()[0]
        raise Error(f"{path} is damaged: {'.'.join(map(str, first['loc']))}: {first['msg']}") from None
