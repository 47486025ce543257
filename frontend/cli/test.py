"""`akg test`."""

import sys
import warnings
from typing import Annotated

import typer

from akg.cli.common import Json, Paths, describe, print_json, with_settings
from akg.compiler.settings import Settings
from akg.dsl.errors import Error


@with_settings(without=("rewrite_weights",))
def test(
    paths: Paths,
    settings: Settings,
    seed: Annotated[int, typer.Option(min=0, help="Of the random inputs.")] = 0,
    as_json: Json = False,
) -> None:
    """Run the examples, and compare each kernel with the reference on random inputs."""
    from akg.compiler.compilation import find_provider
    from akg.compiler.sources import Source, find_sources
    from akg.runtime.scope import Scope
    from akg.runtime.verification import checks_of

    find_provider(settings.target)
    passed, failures = 0, []

    def fail(name: str, error: Error) -> None:
        failures.append({"name": name, "message": str(error)})
        if not as_json:
            print(f"failed: {name}\n{describe(error)}\n", file=sys.stderr)

    for path in find_sources(paths):
        try:
            checks = list(checks_of(Scope(Source(str(path), None, settings.rules), settings), seed))
        except Error as error:
            fail(str(path), error)
            continue
        for name, run in checks:
            try:
                run()
                passed += 1
            except Error as error:
                fail(name, error)
    if not passed and not failures:
        warnings.warn("nothing was tested: add an `example` or a `kernel` line", stacklevel=1)
    if as_json:
        print_json({"ok": not failures, "target": settings.target, "passed": passed, "failures": failures})
    else:
        print(f"{settings.target}: {passed} passed, {len(failures)} failed")
    raise typer.Exit(1 if failures else 0)
