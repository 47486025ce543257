"""`akg lsp`."""

import gc
from typing import Annotated

import typer


def lsp(
    stdio: Annotated[bool, typer.Option("--stdio", hidden=True)] = True,  # some editors add this flag
) -> None:
    """Serve an editor over standard input and output, in the Language Server Protocol."""
    from akg.editor.server import create_server

    server = create_server()
    gc.freeze()  # Otherwise a collection walks every imported module, in the middle of some request.
    server.start_io()
