"""`akg fmt`."""

import sys
from typing import Annotated

import typer

from akg.cli.common import Json, Paths, count, describe, print_json
from akg.dsl.errors import Error


def fmt(
    paths: Paths,
    check: Annotated[bool, typer.Option("--check", help="Change nothing, and fail if a file would change.")] = False,
    as_json: Json = False,
) -> None:
    """Format .akg files in place. Comments and line breaks stay."""
    from akg.compiler.files import write_file
    from akg.compiler.sources import find_sources
    from akg.dsl.syntax import source
    from akg.dsl.syntax.formatter import format_text

    files = [path for path in find_sources(paths) if path.suffix.lower() == ".akg"]
    if not files:
        raise Error("there is no .akg file under these paths")
    changed, failures = [], []
    for path in files:
        try:
            formatted = format_text(source.read(path), str(path)).encode()
            if formatted != path.read_bytes():
                if not check:
                    write_file(path, formatted)
                changed.append(str(path))
        except Error as error:
            failures.append(describe(error))
    failed = bool(failures or (check and changed))
    if as_json:
        print_json({"ok": not failed, "files": len(files), "changed": changed, "failures": failures})
    else:
        for failure in failures:
            print(failure, end="\n\n", file=sys.stderr)
        verb = "would change" if check else "changed"
        print(*(f"{verb} {path}\n" for path in changed), sep="", end="")
        print(f"{count(len(files), 'file')}: {len(changed)} {verb}, {len(failures)} failed")
    raise typer.Exit(int(failed))
