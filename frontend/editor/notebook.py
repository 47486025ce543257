"""The cell magic `%%akg`, which `%load_ext akg` adds to IPython."""

from __future__ import annotations

import ast
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from types import TracebackType
from typing import Any

from akg.compiler.settings import Settings
from akg.compiler.sources import Source, absolute
from akg.dsl.errors import CallError, CompileError, Error, InternalError
from akg.dsl.syntax.source import lines_of
from akg.dsl.syntax.tokens import Chunk, chunks_of, lexemes_of
from akg.runtime.loading import loads
from akg.runtime.scope import Scope


class Cells:
    """Keeps the operators of each cell that has run in a file, which later cells import.

    A file never changes, so an operator goes on calling what it called when its cell ran.
    """

    def __init__(self) -> None:
        self._folder = TemporaryDirectory(prefix="akg-cells-")
        self._runs = 0
        self._latest: dict[str, int] = {}  # the run that last defined each operator

    def define(self, cell: str, options: dict[str, Any]) -> dict[str, Any]:
        """The cell's own operators and kernels."""
        lines = ["", *lines_of(cell)]  # so that lines count as the cell shows them
        chunks = chunks_of("", lines)
        own = {name for chunk in chunks for name in chunk.operators}
        words = {text.strip("\"'") for line in lines for _, text in lexemes_of(line)} - own
        # The first import that has a name gives it its meaning.
        runs = sorted({self._latest[word] for word in words if word in self._latest}, reverse=True)
        imports = [f'import "{self._file(run)}"' for run in runs]
        text = "\n".join([*lines, *imports])
        operators, settings = loads(text, **options), Settings().updated(**options)
        for warning in Scope(Source(None, text, tuple(map(absolute, settings.rules))), settings).index.warnings:
            if not warning.startswith(self._folder.name):
                print(warning, file=sys.stderr)
        self._runs += 1
        self._file(self._runs).write_text("\n".join([*_operators_and_imports(chunks), *imports]), encoding="utf-8")
        self._latest |= dict.fromkeys(own, self._runs)
        return {name: operators[name] for name in operators}

    def _file(self, run: int) -> Path:
        return Path(self._folder.name, f"cell{run}.akg")


def _operators_and_imports(chunks: Sequence[Chunk]) -> Iterator[str]:
    """The cell's lines, with the others blank and with whole paths."""
    for chunk in chunks:
        if chunk.word == "import":
            path = next(text for _, text in lexemes_of(chunk.lines[0]) if text[0] in "\"'")
            yield chunk.lines[0].replace(path, f"{path[0]}{absolute(path[1:-1])}{path[0]}", 1)
            yield from chunk.lines[1:]
        else:
            yield from chunk.lines if chunk.operators else [""] * len(chunk.lines)


def register(shell: Any) -> None:
    cells = Cells()

    def akg(line: str, cell: str) -> None:
        """Defines the cell's operators and kernels as variables. Options follow: `%%akg target="gpu", fuse=False`."""
        shell.push(cells.define(cell, _read_options(line)))

    shell.register_magic_function(akg, "cell")

    def render(error: Error) -> Any:
        """The place in the user's code is what matters, not the way through akg's own Python."""
        if isinstance(error, CompileError):
            return str(error).splitlines()
        frames = error.__traceback__ if isinstance(error, InternalError) else _users_frames(error.__traceback__)
        return shell.InteractiveTB.structured_traceback(type(error), error, frames, tb_offset=0)

    Error._render_traceback_ = render  # type: ignore[attr-defined]


def _users_frames(frames: TracebackType | None) -> TracebackType | None:
    if frames is None:
        return None
    inner = _users_frames(frames.tb_next)
    if str(frames.tb_frame.f_globals.get("__name__")).partition(".")[0] in ("akg", "IPython"):
        return inner
    return TracebackType(inner, frames.tb_frame, frames.tb_lasti, frames.tb_lineno)


def _read_options(line: str) -> dict[str, Any]:
    try:
        match ast.parse(f"options({line})", mode="eval").body:
            case ast.Call(args=[], keywords=keywords):
                return {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in keywords}
    except (SyntaxError, ValueError):
        pass
    raise CallError(f'%%akg takes options such as target="gpu", fuse=False, not {line}')
