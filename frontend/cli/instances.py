"""How `explain`, `bench` and `tune` are told which instances to work on."""

import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from akg.compiler.settings import Settings
from akg.dsl.errors import CallError, Error

if TYPE_CHECKING:
    from akg.compiler.specialisations import Specialisation
    from akg.runtime.scope import Scope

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
    from akg.compiler.option_warnings import unknown_operators
    from akg.compiler.sources import Source, find_sources
    from akg.runtime.scope import Scope

    if list(find_sources([file])) != [file]:
        raise Error(f"{file} is a directory; name one file in it")
    scope = Scope(Source(str(file), None, settings.rules), settings)
    for warning in unknown_operators(settings, [scope.index]):
        warnings.warn(warning, stacklevel=1)
    return scope


def specialisations_in(scope: "Scope", name: str | None) -> list["Specialisation"]:
    """The one that is named; or else the file's kernels, or for lack of any the operators of its examples."""
    from akg.compiler.specialisations import named_specialisation
    from akg.dsl.check import examples_of

    names = [name] if name else scope.index.kernels or [example.operator.name for example in examples_of(scope.unit)]
    if not names:
        raise Error(f"{scope.source} has no kernel or example to give types and sizes; add a `kernel` line")
    return [named_specialisation(scope.unit, each) for each in dict.fromkeys(names)]


def read_sizes(flags: Sequence[str] | None, specialisations: Sequence["Specialisation"]) -> dict[str, int]:
    dynamic = sorted(
        {symbol.name for specialisation in specialisations for symbol in specialisation.program.interface.sizes}
    )
    sizes = {}
    for flag in flags or ():
        if not (found := re.fullmatch(r"([^=]+)=([0-9]{1,12})", flag)):
            raise typer.BadParameter(f"write a size as NAME=N, not as {flag}")
        if found[1] not in dynamic:
            raise CallError(f"{found[1]} is not a dynamic size here; there are: {', '.join(dynamic) or 'none'}")
        sizes[found[1]] = int(found[2])
    return sizes
