"""How `explain`, `bench` and `tune` are told which instances to work on."""

import re
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from akg.compiler.settings import Settings
from akg.dsl.errors import CallError, Error

if TYPE_CHECKING:
    from akg.compiler.specialisations import Specialisation
    from akg.runtime.scope import Scope
    from akg.runtime.weights import Weight

File = Annotated[Path, typer.Argument(metavar="FILE", help="A source file, or an .onnx or .pt2 model.")]
Name = Annotated[
    str | None,
    typer.Argument(
        metavar="[NAME]", help="A kernel, or an operator at its first kernel or example. Default: all kernels."
    ),
]
SizeFlags = Annotated[
    list[str] | None, typer.Option("--size", metavar="NAME=N", help="The value of a dynamic size. May be repeated.")
]
Static = Annotated[
    bool, typer.Option("--static", help="Make a model's given sizes constants, as `akg build --size` does.")
]


class Instances(NamedTuple):
    scope: "Scope"
    specialisations: list["Specialisation"]
    sizes: dict[str, int]  # the values that were given for dynamic sizes
    weights: Mapping[str, "Weight"]  # for the specialisations' recipes


def open_instances(
    file: Path, name: str | None, flags: Sequence[str] | None, settings: Settings, is_static: bool = False
) -> Instances:
    """Those of a source file, or the one that `akg build` makes of a model."""
    from akg.importers.models import NeedsSizes, check_format, is_model, read_model

    sizes = parse_sizes(flags)
    check_format(file)
    if not is_model(file):
        if is_static:
            raise typer.BadParameter(f"--static is for models; in {file}, write the size in the `kernel` line")
        specialisations = specialisations_in(scope := open_source(file, settings), name)
        return Instances(scope, specialisations, _dynamic_only(sizes, specialisations), {})
    if name:
        raise typer.BadParameter(f"{file} holds one model, so leave out the name {name}")
    try:
        model = read_model(file, sizes if is_static else {})
    except NeedsSizes:
        model = read_model(file, sizes)
    scope, specialisation = model.specialise(settings)
    dynamic = {name: size for name, size in sizes.items() if name not in model.fixed_sizes}
    return Instances(scope, [specialisation], _dynamic_only(dynamic, [specialisation]), model.weights)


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
    return [named_specialisation(scope.unit, each, scope.provider.target) for each in dict.fromkeys(names)]


def parse_sizes(flags: Sequence[str] | None) -> dict[str, int]:
    sizes = {}
    for flag in flags or ():
        if not (found := re.fullmatch(r"([^=]+)=([0-9]{1,12})", flag)):
            raise typer.BadParameter(f"write a size as NAME=N, not as {flag}")
        sizes[found[1]] = int(found[2])
    return sizes


def read_sizes(flags: Sequence[str] | None, specialisations: Sequence["Specialisation"]) -> dict[str, int]:
    return _dynamic_only(parse_sizes(flags), specialisations)


def _dynamic_only(sizes: dict[str, int], specialisations: Sequence["Specialisation"]) -> dict[str, int]:
    dynamic = sorted({symbol.name for each in specialisations for symbol in each.program.interface.sizes})
    if unknown := [name for name in sizes if name not in dynamic]:
        raise CallError(f"{unknown[0]} is not a dynamic size here; there are: {', '.join(dynamic) or 'none'}")
    return sizes
