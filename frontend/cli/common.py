"""What the commands share: the options, and how results and errors are shown."""

import functools
import inspect
import json
import os
import re
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from akg.compiler.settings import Settings
from akg.dsl.errors import CompileError, Error

Command = Callable[..., None]

Paths = Annotated[list[Path], typer.Argument(metavar="PATH", help="Source files, or directories of them.")]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]


def _flag(kind: Any, *names: str, **details: Any) -> Any:
    return Annotated[kind, typer.Option(*names, rich_help_panel="Compiler options", **details)]


_FLAGS = {
    "target": _flag(str, "--target", "-t", help="What to compile for; see `akg backends`."),
    "fuse": _flag(bool, help="Without fusion, every operator and statement is a kernel of its own."),
    "rules": _flag(list[Path] | None, metavar="FILE", help="A further file of rules. May be repeated."),
    "fuse_only": _flag(list[str] | None, metavar="NAME,...", help="Fuse only these operators."),
    "fuse_except": _flag(list[str] | None, metavar="NAME,...", help="Never fuse these operators."),
    "memory_limit": _flag(int | None, min=1, metavar="BYTES", help="The on-chip memory that a tile may use."),
    "threads": _flag(int | None, min=1, metavar="N", help="Threads for a call. Default: AKG_NUM_THREADS, or all."),
    "tuning": _flag(Path | None, metavar="FILE", help="The tuning file. Default: NAME.tuning.json beside NAME.akg."),
    "rewrite_weights": _flag(bool, help="Without it, no convolution with constant weights becomes Winograd's."),
}


def with_settings(*, without: tuple[str, ...] = ()) -> Callable[[Command], Command]:
    """Replaces a command's parameter `settings` by a flag for each option."""
    flags = {name: flag for name, flag in _FLAGS.items() if name not in without}

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def wrapper(**values: Any) -> None:
            options = {name: values.pop(name) for name in flags}
            for name in ("fuse_only", "fuse_except"):
                if options.get(name):
                    options[name] = [part for text in options[name] for part in re.findall(r"[^\s,，、]+", text)]
            command(settings=Settings().updated(**options), **values)

        parameters = [p for p in inspect.signature(command).parameters.values() if p.name != "settings"]
        for name, flag in flags.items():
            default = getattr(Settings, name) or None
            parameters.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=flag))
        wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return wrapper

    return decorate


def reporting_errors(command: Command) -> Command:
    @functools.wraps(command)
    def wrapper(**values: Any) -> None:
        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda message, *_, **__: print(f"warning: {message}", file=sys.stderr)
                command(**values)
        except (Error, MemoryError) as error:
            if values.get("as_json"):
                print_json({"ok": False, "error": str(error)})
            else:
                print(describe(error), file=sys.stderr)
            raise typer.Exit(1) from None

    return wrapper


def check_output(path: Path | None, spared: tuple[str, ...] = (".akg", ".info", ".onnx", ".pt2")) -> None:
    """A slip in the order of the arguments must not cost anyone a source file."""
    if path and path.suffix.lower() in spared and os.path.lexists(path):
        raise Error(f"{path} is a source file, which this output would replace; give it another name")


def describe(error: Exception) -> str:
    text = str(error) or "out of memory"
    return text if isinstance(error, CompileError) or ": error: " in text else f"error: {text}"


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=1))


def duration(seconds: float) -> str:
    scale, unit = next((row for row in ((1, "s"), (1e-3, "ms")) if seconds >= row[0]), (1e-6, "us"))
    return f"{seconds / scale:.2f} {unit}"


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"
