"""How `explain`, `bench` and `tune` are told which instances to work on."""

import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from akg.dsl.errors import CallError, Error
from akg.settings import Settings

if TYPE_CHECKING:
    from akg.scope import Scope
    from akg.subjects import Subject

File = Annotated[Path, typer.Argument(metavar="FILE", help="A source file.")]
Name = Annotated[
    str | None,
    typer.Argument(
        metavar="[NAME]", help="A kernel, or an operator at its first kernel or example. Default: all kernels."
    ),
]
SizeFlags = Annotated[
    list[str] | None, typer.Option("--size", metavar="NAME=N", help="The value of a dynamic size. May be repeated.")
]


def open_source(file: Path, settings: Settings) -> "Scope":
    from akg.doubts import unknown_operators
    from akg.scope import Scope
    from akg.sources import Source, find_sources

    if list(find_sources([file])) != [file]:
        raise Error(f"{file} is a directory; name one file in it")
    scope = Scope(Source(str(file), None, settings.rules), settings)
    for doubt in unknown_operators(settings, [scope.survey]):
        warnings.warn(doubt, stacklevel=1)
    return scope


def subjects_in(scope: "Scope", name: str | None) -> list["Subject"]:
    """The one that is named; or else the file's kernels, or for lack of any the operators of its examples."""
    from akg.dsl.check import examples_of
    from akg.subjects import named_subject

    names = [name] if name else scope.survey.kernels or [example.operator.name for example in examples_of(scope.unit)]
    if not names:
        raise Error(f"{scope.source} has no kernel or example to give types and sizes; add a `kernel` line")
    return [named_subject(scope.unit, each) for each in dict.fromkeys(names)]


def read_sizes(flags: Sequence[str] | None, subjects: Sequence["Subject"]) -> dict[str, int]:
    dynamic = sorted({symbol.name for subject in subjects for symbol in subject.program.interface.sizes})
    sizes = {}
    for flag in flags or ():
        if not (found := re.fullmatch(r"([^=]+)=([0-9]{1,12})", flag)):
            raise typer.BadParameter(f"write a size as NAME=N, not as {flag}")
        if found[1] not in dynamic:
            raise CallError(f"{found[1]} is not a dynamic size here; there are: {', '.join(dynamic) or 'none'}")
        sizes[found[1]] = int(found[2])
    return sizes
