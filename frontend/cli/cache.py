"""`akg cache`."""

from enum import StrEnum
from typing import Annotated

import typer

from akg.cli.common import Json, print_json
from akg.compiler import cache as disk
from akg.dsl.errors import Error


class Action(StrEnum):
    SHOW = "show"
    CLEAR = "clear"


def cache(action: Annotated[Action, typer.Argument()] = Action.SHOW, as_json: Json = False) -> None:
    """Show or clear the disk cache. AKG_CACHE_DIR moves it, and AKG_CACHE_MB limits it."""
    if action is Action.CLEAR:
        try:
            disk.clear()
        except OSError as error:
            raise Error(f"cannot clear {disk.directory()}: {error.strerror}") from None
    directory, limit, (entries, size) = str(disk.directory()), disk.limit(), disk.usage()
    if as_json:
        print_json({"ok": True, "directory": directory, "entries": entries, "bytes": size, "limit": limit})
    else:
        print(f"{directory}: {entries} entries, {size / 2**20:.1f} of {limit >> 20} MB")
