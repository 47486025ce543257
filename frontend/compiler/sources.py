"""Where operators come from, and what the cache keeps about a source that has passed its checks."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import akg.opdefs
from akg.backends.registry import installed
from akg.compiler import cache
from akg.compiler.dynamic_sizes import declared_shapes, sizes_in
from akg.compiler.files import digest, file_digest
from akg.compiler.installation import environment_digest
from akg.compiler.lock import compiling
from akg.dsl.errors import CompileError, Diagnostic

if TYPE_CHECKING:
    from akg.dsl.check import SourceUnit

SNAPSHOT = "akg-snapshot-"  # starts the name of a temporary directory that mirrors source files


def _read_akg(path: str, **context: Any) -> SourceUnit:
    from akg.dsl.check import load_file

    return load_file(path, **context)


def _read_info(path: str, **context: Any) -> SourceUnit:
    from akg.dsl.check import load_text
    from akg.dsl.graph.printer import format_graph
    from akg.importers.mindspore import read, translate

    try:
        return load_text(format_graph(translate(read(Path(path)), path)), f"{path} (imported)", **context)
    except CompileError as error:
        unit = load_text("", path, **context)
        unit.load_errors += error.diagnostics
        return unit


# How a file becomes a SourceUnit, by its suffix. A reader of another format hands `.akg` text to `load_text`.
READERS: dict[str, Callable[..., SourceUnit]] = {".akg": _read_akg, ".info": _read_info}


def find_sources(paths: Iterable[str | Path]) -> dict[Path, str]:
    """The files named, and those under the directories, each once and with its name relative to what named it."""
    found: dict[Path, tuple[Path, str]] = {}
    faults: list[str] = []
    for root in map(Path, paths):
        if os.path.isdir(root):  # noqa: PTH112 (unlike Path's, these never raise)
            files = {path: path.relative_to(root).as_posix() for path in _sources_under(root, faults)}
            fault = "" if files else f"{root} holds no {' or '.join(READERS)} file"
        else:
            files = {root: root.name}
            fault = "" if root.suffix.lower() in READERS else f"{root} is not an {' or '.join(READERS)} file"
            fault = fault if os.path.isfile(root) else f"there is no file or directory {root}"  # noqa: PTH113
        faults += [fault] * bool(fault)
        for path, label in files.items():
            found.setdefault(Path(os.path.realpath(path)), (path, label))
    if faults:
        raise CompileError(Diagnostic(None, fault) for fault in faults)
    return dict(found.values())


def _sources_under(root: Path, faults: list[str]) -> list[Path]:
    files = []
    for folder, folders, names in os.walk(root, onerror=lambda error: faults.append(f"cannot list {error.filename}")):
        folders[:] = [name for name in folders if not name.startswith(".")]
        files += [
            Path(folder, name) for name in names if Path(name).suffix.lower() in READERS and not name.startswith(".")
        ]
    return sorted(files)


@dataclass(frozen=True)
class SourceIndex:
    """What a clean source holds."""

    fingerprint: str  # of all the text that it depends on
    files: dict[str, str | None]  # the digests of the user's files among that, by absolute path
    operators: list[str]
    kernels: list[str]
    warnings: list[str]
    names: list[str]  # of its operators and kernels, and of the operators that it imports
    sizes: list[str]  # the names in the shapes of its operators' parameters

    def snapshot(self) -> dict[str, bytes]:
        """The contents of those files that are still there."""
        contents = {}
        for path in self.files:
            with contextlib.suppress(OSError):
                contents[path] = Path(path).read_bytes()
        return contents


@dataclass(frozen=True)
class Source:
    """A file or a text, or with neither the library, and the further rule files in force."""

    path: str | None = None
    text: str | None = None
    rules: tuple[str, ...] = ()

    def __str__(self) -> str:
        return self.path or ("the library" if self.text is None else "<text>")

    @property
    def key(self) -> str:
        # A text's imports and a relative path both start from the working directory.
        anchored = self.text is None and all(Path(path).is_absolute() for path in (self.path or "/", *self.rules))
        return digest(environment_digest(), self.path, self.text, self.rules, anchored or str(Path.cwd()))

    def parse(self) -> SourceUnit:
        with compiling(str(self)):
            from akg.dsl.check import load_library, load_text

            plugins = installed().extensions()
            rules = [*map(Path, self.rules), *(path for plugin in plugins for path in plugin.rules)]
            libraries = [path for plugin in plugins for path in plugin.operators]
            if self.path is not None:
                return READERS[Path(self.path).suffix.lower()](self.path, rules=rules, libraries=libraries)
            if self.text is not None:
                return load_text(self.text, rules=rules, libraries=libraries)
            return load_library(rules=rules, libraries=libraries)

    def parse_as_indexed(self, fingerprint: str, snapshot: Mapping[str, bytes]) -> SourceUnit:
        """Falls back on copies of the files, if the originals have changed since or lie on another machine."""
        if (unit := self.parse()).fingerprint == fingerprint:
            return unit
        with tempfile.TemporaryDirectory(prefix=SNAPSHOT) as root:

            def copy_of(path: str) -> str:
                return root + os.path.normpath(absolute(path))

            for path, data in snapshot.items():
                Path(copy_of(path)).parent.mkdir(parents=True, exist_ok=True)
                Path(copy_of(path)).write_bytes(data)
            candidates = [Source(self.path and copy_of(self.path), self.text, tuple(map(copy_of, self.rules)))]
            # A file of the library is loaded as part of it, so it must be this installation's.
            candidates += [
                dataclasses.replace(candidates[0], path=str(twin))
                for twin in Path(akg.opdefs.__path__[0]).rglob("*.akg")
                if twin.name == Path(self.path or "").name
            ]
            for candidate in candidates:
                if (unit := candidate.parse()).fingerprint == fingerprint:
                    return unit
        raise CompileError.at(None, f"a file that {self} needs has changed or gone since it was checked", "try again")

    def cached_index(self) -> SourceIndex | None:
        """The cached SourceIndex, if no file has changed. This needs neither the parser nor isl."""
        if (stored := cache.get(self.key)) is None:
            return None
        index = SourceIndex(**stored)
        return index if all(file_digest(path) == known for path, known in index.files.items()) else None

    def index(self) -> tuple[SourceIndex, SourceUnit]:
        """Parses and checks. Raises CompileError with every error."""
        from akg.dsl.check import kernels_of

        started, unit = time.time_ns(), self.parse()
        paths = [absolute(part.name) for part in unit.sources if part.path and not part.is_library]
        files = {path: file_digest(path) for path in [*paths, *map(absolute, filter(None, [self.path]))]}
        diagnostics = self.check(unit)
        if errors := [diagnostic for diagnostic in diagnostics if diagnostic.severity == "error"]:
            raise CompileError(errors)
        with compiling(str(self)):
            kernels = [] if self == Source(rules=self.rules) else [kernel.name for kernel in kernels_of(unit)]
            names = [*kernels, *(name for part in unit.reached for name in part.operators)]
            shapes = (
                [] if unit.is_library else [s for op in unit.operators.values() for s in declared_shapes(op).values()]
            )
            warnings, sizes = list(map(str, diagnostics)), sorted(sizes_in(shapes))
            index = SourceIndex(unit.fingerprint, files, list(unit.operators), kernels, warnings, names, sizes)
        # A file that was written since we began may have one text in the SourceUnit and another in its digest.
        if all(known and Path(path).stat().st_ctime_ns < started for path, known in files.items()):
            cache.put(self.key, dataclasses.asdict(index))
        return index, unit

    def check(self, unit: SourceUnit) -> list[Diagnostic]:
        from akg.dsl.check import check

        with compiling(str(self)):
            if self.path is None and self.text is None:  # the library is checked by akg's tests, but not these rules
                return list(check(Source(text="", rules=self.rules).parse())) if self.rules else []
            return list(check(unit))


def absolute(path: str | Path) -> str:
    return str(Path(path).absolute())
