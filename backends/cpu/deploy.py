"""A build as libraries and a header, for programs without Python."""

from __future__ import annotations

import itertools
import platform
import shutil
import struct
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from akg.backends.api import Artifact
from akg.backends.cpu import packages
from akg.backends.cpu.descriptions import Export, description_unit, exports_of
from akg.backends.cpu.header import write_header
from akg.backends.cpu.machine import compile_object
from akg.backends.cpu.runtime import launch, models
from akg.backends.cpu.targets import baseline_of
from akg.dsl.target import Target

HEADER, STATIC, SHARED = "akg.h", "libakg.a", "libakg.so"

_ARCHIVE_MAGIC = b"!<arch>\n"


class _Member(NamedTuple):
    name: str
    code: bytes
    symbols: tuple[str, ...]


def bundle(artifacts: Sequence[Artifact], target: Target) -> dict[str, bytes]:
    """If the artifacts are of several levels, `target` is the oldest."""
    exports = exports_of(artifacts)
    targets = ", ".join(sorted({artifact.metadata.get("level", target.name) for artifact in artifacts} | {target.name}))
    files, runtime = {HEADER: write_header(exports, targets).encode()}, _runtime(exports, target)
    if not runtime[0].code.startswith(b"\x7fELF"):
        return files | {member.name: member.code for member in runtime}
    kernels = [_Member(f"{a.symbol}.o", a.files[f"{a.symbol}.o"], _symbols_of(a)) for a in artifacts]
    files[STATIC] = _archive([*kernels, *runtime])
    if shared := _link(files[STATIC], target):
        files[SHARED] = shared
    files[packages.CMAKE] = packages.cmake_package(STATIC, SHARED if shared else None).encode()
    files[packages.PKG_CONFIG] = packages.pkg_config_file(STATIC, targets).encode()
    return files


def _runtime(exports: Sequence[Export], target: Target) -> list[_Member]:
    """All that the library holds beside the kernels."""
    launcher = compile_object(launch.runtime_unit(target, watch_forks=True), target, launch.IMPORTS)
    members, baseline = [_Member("akgrt.o", launcher, (launch.LAUNCH,))], baseline_of(target)
    if described := [export for export in exports if export.has_description]:
        code = compile_object(models.models_unit(baseline), baseline, models.IMPORTS)
        members.append(_Member("akgrt_models.o", code, models.EXPORTS))
    for export in described:
        kernels = [symbol for level in export.levels for symbol in _symbols_of(level)]
        code = compile_object(description_unit(export, baseline), baseline, kernels)
        symbols = (export.description, export.shapes_function) if export.dynamic_outputs else (export.description,)
        members.append(_Member(f"{export.description}.o", code, symbols))
    return members


def _symbols_of(artifact: Artifact) -> tuple[str, str]:
    return artifact.symbol, f"{artifact.symbol}_workspace"


def _archive(members: Sequence[_Member]) -> bytes:
    """In the GNU format: an index of symbols, a table of names, then the objects. It records no time or owner."""
    names = [f"{member.name}/\n".encode() for member in members]
    places = itertools.accumulate(map(len, names), initial=0)
    objects = [_record(f"/{place}", member.code) for member, place in zip(members, places, strict=False)]
    symbols = [(symbol, number) for number, member in enumerate(members) for symbol in member.symbols]
    spellings = b"".join(symbol.encode() + b"\0" for symbol, _ in symbols)
    table = _record("//", b"".join(names))

    def index(starts: Sequence[int]) -> bytes:
        offsets = struct.pack(f">{1 + len(symbols)}I", len(symbols), *(starts[number] for _, number in symbols))
        return _record("/", offsets + spellings)

    first = len(_ARCHIVE_MAGIC + index([0] * len(members)) + table)
    return b"".join([_ARCHIVE_MAGIC, index([*itertools.accumulate(map(len, objects), initial=first)]), table, *objects])


def _record(name: str, content: bytes) -> bytes:
    return f"{name:<16}{0:<12}{0:<6}{0:<6}{644:<8}{len(content):<10}`\n".encode() + content + b"\n" * (len(content) % 2)


def _link(archive: bytes, target: Target) -> bytes | None:
    """The shared library, if a C compiler here can link for the target."""
    machine = "aarch64" if "neon" in target.features else "x86_64"
    native = (sys.platform, platform.machine()) == ("linux", machine)
    if not (driver := shutil.which("cc" if native else f"{machine}-linux-gnu-gcc")):
        return None
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, STATIC).write_bytes(archive)
        # With nodelete, since the pool's threads would outlive a dlclose.
        flags = f"-Wl,-soname,{SHARED},-z,nodelete,--whole-archive,{STATIC},--no-whole-archive"
        linked = subprocess.run([driver, "-shared", "-pthread", flags, "-o", SHARED], cwd=folder, capture_output=True)
        return None if linked.returncode else Path(folder, SHARED).read_bytes()
