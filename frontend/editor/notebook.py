"""The cell magic `%%akg`, which `%load_ext akg` adds to IPython."""

from __future__ import annotations

import ast
import sys
from typing import Any

from akg.compiler.settings import Settings
from akg.compiler.sources import Source, absolute
from akg.dsl.errors import CallError, CompileError
from akg.runtime.loading import loads
from akg.runtime.scope import Scope


def register(shell: Any) -> None:
    def akg(line: str, cell: str) -> None:
        """Defines the cell's operators and kernels as variables. Options follow: `%%akg target="gpu", fuse=False`."""
        options, text = _read_options(line), "\n" + cell  # so that lines count as the cell shows them
        operators, settings = loads(text, **options), Settings().updated(**options)
        for warning in Scope(Source(None, text, tuple(map(absolute, settings.rules))), settings).index.warnings:
            print(warning, file=sys.stderr)
        shell.push({name: operators[name] for name in operators})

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
