"""The arguments of `akg run`, as the command line gives them."""

import ast
import re
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import typer

from akg.dsl.errors import CallError
from akg.dsl.ir.types import Type

_WORDS = {"true": "True", "false": "False", "inf": "1e999", "nan": "'nan'"}


def read_arguments(words: Iterable[str]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for word in words:
        try:
            pairs = list(_pairs(word))
        except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
            path = word.partition("=")[2] or word
            raise CallError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None
        if repeated := [name for name, _ in pairs if name in values]:
            raise typer.BadParameter(f"{repeated[0]} is given twice")
        values.update(pairs)
    return values


def _pairs(word: str) -> Iterator[tuple[str, Any]]:
    name, equals, text = word.partition("=")
    if equals and text.lower().endswith(".npy"):
        with Path(text).open("rb") as stream:
            yield name, _array(stream)
    elif equals:
        yield name, _literal(text)
    elif word.lower().endswith(".npz"):
        with zipfile.ZipFile(word) as archive:
            yield from ((member.removesuffix(".npy"), _array(archive.open(member))) for member in archive.namelist())
    else:
        raise typer.BadParameter(f"write an argument as NAME=VALUE, or name an .npz file, not {word}")


def _array(stream: IO[bytes]) -> Any:
    import numpy as np

    from akg.dsl.ir.dtypes import DTYPES

    array = np.lib.format.read_array(stream, allow_pickle=False)
    return array.view(DTYPES[Type.BF16]) if array.dtype == "V2" else array  # which is how NumPy saves bfloat16


def _literal(text: str) -> Any:
    def with_nan(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [with_nan(item) for item in value]
        return float(value) if value == "nan" else value

    try:
        return with_nan(ast.literal_eval(re.sub(r"\b[a-z]+\b", lambda word: _WORDS.get(word[0], word[0]), text)))
    except (SyntaxError, ValueError, TypeError, MemoryError, RecursionError):
        return text
