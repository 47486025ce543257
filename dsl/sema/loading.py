"""Finds the files of a SourceUnit: its imports, the rule files and the library."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from akg import opdefs
from akg.dsl.errors import CompileError, Diagnostic, Span
from akg.dsl.sema.units import Environment, OperatorTable, SourceUnit
from akg.dsl.syntax import nodes, source

Paths = Iterable[str | os.PathLike[str]]


class _Loader:
    """Reads the files of one load, each once."""

    def __init__(self, environment: Environment) -> None:
        self.environment = environment
        self.units = {unit.path: unit for unit in environment.library_units if unit.path}

    @classmethod
    def with_library(cls, rules: Paths, libraries: Paths) -> _Loader:
        loader = cls(environment := Environment())
        directories = [Path(opdefs.__file__).parent, *map(Path, libraries)]
        paths = [path for folder in directories for path in source.files_under(folder)]
        environment.library_units = [loader.open(path, is_library=True) for path in paths]
        environment.library = OperatorTable(
            {name: unit for unit in environment.library_units for name in unit.operators}
        )
        environment.rule_units = [loader.open(Path(path)) for path in rules]
        return loader

    def open(self, path: Path, is_library: bool = False) -> SourceUnit:
        known = len(self.units)
        unit = self._read(path, None)
        if len(self.units) > known:
            unit.is_library = is_library
            self.link(unit, path.parent)
        return unit

    def link(self, unit: SourceUnit, directory: Path) -> None:
        """Opens what a unit imports, and what those import."""
        pending = [(unit, directory)]
        for importer, folder in pending:
            if any("import" in line for chunk in importer.chunks for line in chunk.lines):
                for node, _ in importer.declarations(nodes.Import, "import"):
                    known = len(self.units)
                    importer.imports.append(imported := self._read(folder / node.path, node.span))
                    pending += [(imported, (folder / node.path).parent)] if len(self.units) > known else []

    def _read(self, path: Path, asked_at: Span | None) -> SourceUnit:
        key = Path(os.path.realpath(str(path).replace("\0", "")))
        if key not in self.units:
            try:
                self.units[key] = SourceUnit(str(path), source.read(path), self.environment, key)
            except CompileError as error:
                self.units[key] = SourceUnit(str(path), "", self.environment, key)
                self.units[key].load_errors = [
                    replace(diagnostic, span=diagnostic.span or asked_at) for diagnostic in error.diagnostics
                ]
        return self.units[key]


def load_file(path: str | os.PathLike[str], *, rules: Paths = (), libraries: Paths = ()) -> SourceUnit:
    return _Loader.with_library(rules, libraries).open(Path(path))


def load_text(text: str, name: str = "<text>", *, rules: Paths = (), libraries: Paths = ()) -> SourceUnit:
    """Imports are relative to the working directory."""
    loader = _Loader.with_library(rules, libraries)
    is_small = len(text) <= source.MAX_BYTES
    unit = SourceUnit(name, text if is_small else "", loader.environment)
    if not is_small:
        unit.load_errors.append(Diagnostic(None, f"{name} is larger than the limit of {source.MAX_BYTES >> 20} MiB"))
    loader.link(unit, Path())
    return unit


def load_library(*, rules: Paths = (), libraries: Paths = ()) -> SourceUnit:
    unit = load_text("", "<library>", rules=rules, libraries=libraries)
    unit.members, unit.is_library = unit.environment.library_units, True
    return unit


def load_edited(path: Path, text: str, library: SourceUnit) -> SourceUnit:
    """A file as an editor holds it. What was already parsed of the library is used again."""
    loader, key = _Loader(library.environment), Path(os.path.realpath(path))
    unit = SourceUnit(str(path), text, library.environment, key)
    unit.is_library, loader.units[key] = key in loader.units, unit
    loader.link(unit, path.parent)
    return unit
