"""`akg check`."""

import dataclasses
import sys

import typer

from akg.cli.common import Json, Paths, count, print_json, with_settings
from akg.compiler.settings import Settings
from akg.dsl.errors import Diagnostic, InternalError


@with_settings(
    without=("target", "fuse", "fuse_only", "fuse_except", "memory_limit", "threads", "tuning", "rewrite_weights")
)
def check(paths: Paths, settings: Settings, as_json: Json = False) -> None:
    """Parse, type and prove, and test the rewrites. Reports every error."""
    from akg.compiler.sources import Source, find_sources

    files = find_sources(paths)
    found: dict[Diagnostic, None] = {}  # a fault in a file that several import is shown once
    for path in files:
        source = Source(str(path), None, settings.rules)
        try:
            found |= dict.fromkeys(source.check(source.parse()))
        except InternalError as error:
            found[Diagnostic(None, str(error))] = None
    errors = sum(diagnostic.severity == "error" for diagnostic in found)
    if as_json:
        public = [field.name for field in dataclasses.fields(Diagnostic)]
        rows = [{name: row[name] for name in public} for row in map(dataclasses.asdict, found)]
        print_json({"ok": not errors, "files": len(files), "diagnostics": rows})
    else:
        for diagnostic in found:
            print(diagnostic, end="\n\n", file=sys.stderr)
        print(f"checked {count(len(files), 'file')}: {count(errors, 'error')}, {count(len(found) - errors, 'warning')}")
    raise typer.Exit(1 if errors else 0)
