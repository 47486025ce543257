"""`akg run`."""

import ast
import io
import re
import zipfile
from pathlib import Path
from typing import Annotated, Any

import typer

import akg
from akg.cli.common import Json, print_json, with_settings
from akg.dsl.errors import CallError, Error
from akg.settings import Settings

_WORDS = {"true": "True", "false": "False", "inf": "1e999", "nan": "'nan'"}


@with_settings()
def run(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A source file, or a directory of them.")],
    name: Annotated[str, typer.Argument(metavar="NAME", help="An operator or a kernel in it.")],
    settings: Settings,
    arguments: Annotated[
        list[str] | None,
        typer.Argument(metavar="NAME=VALUE", help="A .npy file, or a number, a list or a string."),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Save the results as .npz, or one as .npy.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Run one operator on files. Its results are its inout arguments and its outputs."""
    from akg.verification import named_results

    values = {}
    for argument in arguments or ():
        key, equals, text = argument.partition("=")
        if not equals or key in values:
            raise typer.BadParameter(f"write each argument once, as NAME=VALUE, not as {argument}")
        values[key] = _read_array(text) if text.lower().endswith(".npy") else _read_literal(text)
    function = akg.load(file, **vars(settings))[name]
    lists = {key for key, slot in function.parameters.items() if slot.inout and isinstance(values.get(key), list)}
    if lists:
        raise CallError(f"{min(lists)} is updated in place, so it must come from a .npy file")
    results = named_results(function, values)
    if output:
        _save(output, results)
    if as_json:
        shown = {key: _as_json(array, with_values=not output) for key, array in results.items()}
        print_json({"ok": True, "results": shown})
    else:
        for key, array in results.items():
            print(f"{key}: {array.dtype}{list(array.shape)}" + ("" if output else f" =\n{array}"))


def _read_array(path: str) -> Any:
    import numpy as np

    from akg.dsl.ir.dtypes import DTYPES
    from akg.dsl.ir.types import Type

    try:
        with Path(path).open("rb") as stream:
            array = np.lib.format.read_array(stream, allow_pickle=False)
    except (OSError, ValueError, EOFError) as error:
        raise CallError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None
    return array.view(DTYPES[Type.BF16]) if array.dtype == "V2" else array  # which is how NumPy saves bfloat16


def _read_literal(text: str) -> Any:
    def with_nan(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [with_nan(item) for item in value]
        return float(value) if value == "nan" else value

    try:
        return with_nan(ast.literal_eval(re.sub(r"\b[a-z]+\b", lambda word: _WORDS.get(word[0], word[0]), text)))
    except (SyntaxError, ValueError):
        return text


def _save(path: Path, results: dict[str, Any]) -> None:
    import numpy as np

    from akg.files import write_file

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
