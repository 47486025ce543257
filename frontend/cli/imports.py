"""`akg import`."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from akg.cli.common import check_output
from akg.dsl.errors import Error


def _from_info(path: Path) -> tuple[str, bytes]:
    from akg.dsl.graph.printer import format_graph
    from akg.importers.mindspore import read, translate

    return format_graph(translate(read(path), str(path))), b""


def _from_onnx(path: Path) -> tuple[str, bytes]:
    from akg.importers.onnx.loading import needing_onnx

    with needing_onnx():
        from akg.importers.onnx.export import export
        from akg.importers.onnx.reading import read

    return export(read(path))


# How a model becomes `.akg` text and an .npz file of any weights, by its suffix.
_IMPORTERS: dict[str, Callable[[Path], tuple[str, bytes]]] = {".info": _from_info, ".onnx": _from_onnx}


def import_(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help=f"An {' or '.join(_IMPORTERS)} file.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write the source here, not to the screen.")
    ] = None,
) -> None:
    """Print a model as .akg source. With -o, its weights go beside the source in an .npz file."""
    from akg.compiler.files import write_file

    if model.suffix.lower() not in _IMPORTERS:
        raise Error(f"{model} is not an {' or '.join(_IMPORTERS)} file")
    check_output(output, tuple(_IMPORTERS))
    text, weights = _IMPORTERS[model.suffix.lower()](model)
    if output is None:
        print(text, end="")
        return
    if weights and output.suffix.lower() == ".npz":
        raise Error(f"{output} is where the weights would go: give the source another suffix, such as .akg")
    if weights:
        write_file(output.with_suffix(".npz"), weights)
    write_file(output, text.encode())
