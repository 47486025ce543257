"""`akg import`."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from akg.dsl.errors import Error


def _from_info(path: Path) -> str:
    from akg.composite import read, translate

    return translate(read(path), str(path)).text


# How a model becomes `.akg` text, by its suffix.
_IMPORTERS: dict[str, Callable[[Path], str]] = {".info": _from_info}


def import_(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help=f"An {' or '.join(_IMPORTERS)} file.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write the source here, not to the screen.")
    ] = None,
) -> None:
    """Print a model as .akg source."""
    from akg.files import write_atomically

    if model.suffix.lower() not in _IMPORTERS:
        raise Error(f"{model} is not an {' or '.join(_IMPORTERS)} file")
    text = _IMPORTERS[model.suffix.lower()](model)
    if output is None:
        print(text, end="")
        return
    try:
        write_atomically(output, text.encode())
    except (OSError, ValueError) as error:
        raise Error(f"cannot write {output}: {getattr(error, 'strerror', error)}") from None
