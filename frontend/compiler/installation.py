"""What tells one installation of akg and its plugins from another."""

from __future__ import annotations

import functools
import importlib.metadata
import os
from pathlib import Path

import akg.backends
import akg.dsl
import akg.opdefs
from akg.backends.registry import installed
from akg.compiler.files import digest, file_digest
from akg.dsl.syntax.source import files_under

_SOURCES = (".py", ".lark", ".akg", ".cuh")  # the files that generated code depends on


@functools.cache
def environment_digest() -> str:
    """Of the compiler, its library, and the operators and rules that plugins add."""
    files = []
    for plugin in installed().extensions():
        files += [path for folder in plugin.operators for path in files_under(folder)] + plugin.rules
    return digest(_compiler_digest(), list(map(file_digest, files)))


def _compiler_digest() -> str:
    """Of akg's own files, its library among them, wherever they are installed: an edit needs no new version number."""
    roots = [Path(package.__path__[0]) for package in (akg, akg.backends, akg.dsl, akg.opdefs)]
    files = {}
    for number, root in enumerate(roots):
        for folder, folders, names in os.walk(root):
            folders[:] = [name for name in folders if name != "__pycache__" and Path(folder, name) not in roots]
            for path in (Path(folder, name) for name in names if name.endswith(_SOURCES)):
                files[f"{number}/{path.relative_to(root)}"] = file_digest(path)
    return digest(sorted(files.items()), importlib.metadata.version("islpy"))
