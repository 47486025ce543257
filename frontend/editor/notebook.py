"""The cell magic `%%akg`, which `%load_ext akg` adds to IPython."""

from __future__ import annotations

import ast
import sys
from itertools import chain
from typing import Any

from akg.compiler.settings import Settings
from akg.compiler.sources import Source, absolute
from akg.dsl.errors import CallError, CompileError
from akg.dsl.syntax.source import lines_of
from akg.dsl.syntax.tokens import Chunk, chunks_of, lexemes_of
from akg.runtime.loading import loads
from akg.runtime.scope import Scope


class Cells:
    """Remembers the operators of the cells that have run, so that a later cell can call them."""

    def __init__(self) -> None:
        self._operators: dict[str, Chunk] = {}
        self._imports: dict[str, list[Chunk]] = {}  # those of each operator's cell

    def define(self, cell: str, options: dict[str, Any]) -> dict[str, Any]:
        """The cell's own operators and kernels. It is compiled with the earlier operators that it needs after it."""
        lines = ["", *lines_of(cell)]  # so that lines count as the cell shows them
        chunks = chunks_of("", lines)
        own = {name: chunk for chunk in chunks for name in chunk.operators}
        earlier = self._called_from(chunks, set(own))
        imports = [chunk for chunk in chunks if chunk.word == "import"]
        imports += [chunk for name in earlier for chunk in self._imports[name]]
        borrowed = dict.fromkeys(chunk.lines for chunk in (*earlier.values(), *imports) if chunk not in chunks)
        text = "\n".join(chain(lines, *borrowed))
        operators, settings = loads(text, **options), Settings().updated(**options)
        for warning in Scope(Source(None, text, tuple(map(absolute, settings.rules))), settings).index.warnings:
            print(warning, file=sys.stderr)
        self._operators |= own
        self._imports |= dict.fromkeys(own, imports)
        return {name: operators[name] for name in operators if name not in earlier}

    def _called_from(self, chunks: list[Chunk], defined: set[str]) -> dict[str, Chunk]:
        found: dict[str, Chunk] = {}
        pending = list(chunks)
        while pending:
            for word in (text for line in pending.pop().lines for _, text in lexemes_of(line)):
                if word in self._operators and word not in defined and word not in found:
                    found[word] = self._operators[word]
                    pending.append(found[word])
        return found


def register(shell: Any) -> None:
    cells = Cells()

    def akg(line: str, cell: str) -> None:
        """Defines the cell's operators and kernels as variables. Options follow: `%%akg target="gpu", fuse=False`."""
        shell.push(cells.define(cell, _read_options(line)))

    shell.register_magic_function(akg, "cell")
    # The place in the cell is what matters, not the way through akg's own Python.
    CompileError._render_traceback_ = lambda error: str(error).splitlines()  # type: ignore[attr-defined]


def _read_options(line: str) -> dict[str, Any]:
    try:
        match ast.parse(f"options({line})", mode="eval").body:
            case ast.Call(args=[], keywords=keywords):
                return {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in keywords}
    except (SyntaxError, ValueError):
        pass
    raise CallError(f'%%akg takes options such as target="gpu", fuse=False, not {line}')
