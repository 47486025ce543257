"""`akg run`."""

import io
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

import akg
from akg.cli.common import Json, check_output, print_json, with_settings
from akg.cli.values import read_arguments
from akg.compiler.settings import Settings
from akg.dsl.errors import CallError, Error


@with_settings()
def run(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="A source file, a directory of them, or an .onnx or .pt2 model.")
    ],
    settings: Settings,
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="An operator or a kernel. A model has none.")
    ] = None,
    arguments: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="NAME=VALUE", help="A .npy file, a number, a list or a string; or an .npz file of several."
        ),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Save the results as .npz, or one as .npy.")
    ] = None,
    check: Annotated[
        str | None, typer.Option(metavar="finite", help="Stop at the first statement that makes a NaN or an infinity.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Run one operator or a model on files. Its results are its inout arguments and its outputs."""
    from akg.importers.models import check_format, is_model, run_model

    check_format(file)
    check_output(output)
    settings = settings.updated(check=check)
    if is_model(file):
        values = read_arguments([*filter(None, [name]), *(arguments or ())])
        _check_tensors(values, values)
        results = run_model(file, values, settings)
    elif name is None:
        raise typer.BadParameter(f"name an operator or a kernel in {file}")
    else:
        results = _run_operator(file, name, read_arguments(arguments or ()), settings)
    if output:
        _save(output, results)
    if as_json:
        shown = {key: _as_json(array, with_values=not output) for key, array in results.items()}
        print_json({"ok": True, "results": shown})
    else:
        for key, array in results.items():
            print(f"{key}: {array.dtype}{list(array.shape)}" + ("" if output else f" =\n{array}"))


def _run_operator(file: Path, name: str, values: dict[str, Any], settings: Settings) -> dict[str, Any]:
    from akg.runtime.verification import named_results

    function = akg.load(file, **vars(settings))[name]
    _check_tensors(values, [key for key, slot in function.parameters.items() if slot.is_tensor])
    for key, slot in function.parameters.items():
        if slot.inout and isinstance(values.get(key), list):
            raise CallError(f"{key} is updated in place, so it must come from a .npy file")
    return named_results(function, values)


def _check_tensors(values: dict[str, Any], tensors: Iterable[str]) -> None:
    for key in tensors:
        if isinstance(values.get(key), str):
            raise CallError(f"{key}={values[key]} is no .npy file, no number and no list such as [1,2]")


def _save(path: Path, results: dict[str, Any]) -> None:
    import numpy as np

    from akg.compiler.files import write_file

    buffer = io.BytesIO()
    if path.suffix.lower() != ".npy":
        with zipfile.ZipFile(buffer, "w") as archive:  # `np.savez` takes no array that is called `file`
            for key, array in results.items():
                with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array)
    elif len(results) == 1:
        np.save(buffer, *results.values())
    else:
        raise Error(f"{path} can hold one array, but there are {len(results)} results; use a .npz file")
    write_file(path, buffer.getvalue())


def _as_json(array: Any, with_values: bool) -> dict[str, Any]:
    import numpy as np

    described = {"type": str(array.dtype), "shape": list(array.shape)}
    if not with_values:
        return described
    if array.dtype.kind in "biu":
        return described | {"values": array.tolist()}
    wide = array.astype(np.float64)  # JSON has no infinity and no NaN, so they become strings
    return described | {"values": np.where(np.isfinite(wide), wide.astype(object), wide.astype(str)).tolist()}
