"""Finds the files of a Unit: its imports, the rule files and the library."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from akg import opdefs
from akg.dsl.check.unit import Operators, Unit
from akg.dsl.errors import CompileError, Diagnostic, Span
from akg.dsl.syntax import nodes, source

Paths = Iterable[str | os.PathLike[str]]


class Environment:
    """The files that one load reads, each once."""

    def __init__(self, rules: Paths, libraries: Paths) -> None:
        self.units: dict[Path, Unit] = {}
        directories = [Path(opdefs.__file__).parent, *map(Path, libraries)]
        paths = [path for folder in directories for path in source.files_under(folder)]
        self.library_units = [self.open(path, is_library=True) for path in paths]
        self.library = Operators({name: unit for unit in self.library_units for name in unit.operators})
        self.rule_units = [self.open(Path(path)) for path in rules]

    def open(self, path: Path, is_library: bool = False) -> Unit:
        known = len(self.units)
        unit = self._read(path, None)
        if len(self.units) > known:
            unit.is_library = is_library
            self.link(unit, path.parent)
        return unit

    def link(self, unit: Unit, directory: Path) -> None:
        """Opens what a unit imports, and what those import."""
        pending = [(unit, directory)]
        for importer, folder in pending:
            if any("import" in line for chunk in importer.chunks for line in chunk.lines):
                for node, _ in importer.declarations(nodes.Import, "import"):
                    known = len(self.units)
                    importer.imports.append(imported := self._read(folder / node.path, node.span))
                    pending += [(imported, (folder / node.path).parent)] if len(self.units) > known else []

    def _read(self, path: Path, asked_at: Span | None) -> Unit:
        key = Path(os.path.realpath(str(path).replace("\0", "")))
        if key not in self.units:
            try:
                self.units[key] = Unit(str(path), source.read(path), self, key)
            except CompileError as error:
                self.units[key] = Unit(str(path), "", self, key)
                self.units[key].load_faults = [
                    replace(fault, span=fault.span or asked_at) for fault in error.diagnostics
                ]
        return self.units[key]


def load_file(path: str | os.PathLike[str], *, rules: Paths = (), libraries: Paths = ()) -> Unit:
    return Environment(rules, libraries).open(Path(path))


def load_text(text: str, name: str = "<text>", *, rules: Paths = (), libraries: Paths = ()) -> Unit:
    """Imports are relative to the working directory."""
    is_small = len(text) <= source.MAX_BYTES
    unit = Unit(name, text if is_small else "", Environment(rules, libraries))
    if not is_small:
        unit.load_faults.append(Diagnostic(None, f"{name} is larger than the limit of {source.MAX_BYTES >> 20} MiB"))
    unit.environment.link(unit, Path())
    return unit


def load_library(*, rules: Paths = (), libraries: Paths = ()) -> Unit:
    unit = load_text("", "<library>", rules=rules, libraries=libraries)
    unit.members, unit.is_library = unit.environment.library_units, True
    return unit
