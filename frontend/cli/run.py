"""`akg run`."""

import io
import zipfile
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
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A source file, or a directory of them.")],
    name: Annotated[str, typer.Argument(metavar="NAME", help="An operator or a kernel in it.")],
    settings: Settings,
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
    """Run one operator on files. Its results are its inout arguments and its outputs."""
    from akg.runtime.verification import named_results

    check_output(output)
    settings = settings.updated(check=check)
    values = read_arguments(arguments or ())
    function = akg.load(file, **vars(settings))[name]
    for key, slot in function.parameters.items():
        if slot.is_tensor and isinstance(values.get(key), str):
            raise CallError(f"{key}={values[key]} is no .npy file, no number and no list such as [1,2]")
        if slot.inout and isinstance(values.get(key), list):
            raise CallError(f"{key} is updated in place, so it must come from a .npy file")
    results = named_results(function, values)
    if output:
        _save(output, results)
    if as_json:
        shown = {key: _as_json(array, with_values=not output) for key, array in results.items()}
        print_json({"ok": True, "results": shown})
    else:
        for key, array in results.items():
            print(f"{key}: {array.dtype}{list(array.shape)}" + ("" if output else f" =\n{array}"))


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
