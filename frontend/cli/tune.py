"""`akg tune`."""

import dataclasses
import sys
import time
from pathlib import Path
from typing import Annotated, Any

import typer

from akg.cli.common import Json, Paths, count, describe, duration, print_json, with_settings
from akg.cli.instances import SizeFlags, open_source, read_sizes
from akg.compiler.settings import Settings
from akg.dsl.errors import Error


@with_settings(without=("rewrite_weights",))
def tune(
    paths: Paths,
    settings: Settings,
    budget: Annotated[
        float, typer.Option(min=0, max=1e7, metavar="SECONDS", help="The time to search for, over all kernels.")
    ] = 60,
    only: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only this kernel. May be repeated.")] = None,
    size: SizeFlags = None,
    as_json: Json = False,
) -> None:
    """Search for faster tiles, and keep the winners in a file that `build` and `load` use."""
    from rich.console import Console
    from rich.progress import Progress

    from akg.compiler import tuning_files as tuning
    from akg.compiler.sources import find_sources
    from akg.compiler.specialisations import named_specialisation
    from akg.tuning import tuner

    files = find_sources(paths)
    if settings.tuning:
        tuning.create(Path(settings.tuning))
    scopes = [open_source(file, settings) for file in files]
    names = [(scope, name) for scope in scopes for name in scope.index.kernels if not only or name in only]
    if missing := [name for name in only or () if all(name != found for _, found in names)]:
        raise Error(f"there is no kernel {missing[0]} under these paths")
    if not names:
        raise Error("there is no kernel under these paths; add a `kernel` line")
    jobs = [(scope, named_specialisation(scope.unit, name, scope.provider.target)) for scope, name in names]
    sizes, rows = read_sizes(size, [specialisation for _, specialisation in jobs]), []
    with Progress(console=Console(stderr=True), transient=True, disable=as_json or not sys.stderr.isatty()) as bar:
        task, started = bar.add_task("", total=budget), time.monotonic()
        for number, (scope, specialisation) in enumerate(jobs):
            row: dict[str, Any] = {"kernel": specialisation.program.interface.name}
            bar.update(task, description=f"{row['kernel']} ({number + 1}/{len(jobs)})")
            try:
                outcome = tuner.tune(
                    scope.compilation(specialisation),
                    sizes,
                    scope.threads,
                    (budget - (time.monotonic() - started)) / (len(jobs) - number),
                    progress=lambda: bar.update(task, completed=time.monotonic() - started),
                )
                path = tuning.path_for(scope.source.path, settings)
                assert path
                tuning.store(path, specialisation.label, settings, scope.provider.target.name, outcome.tiles)
                row |= dataclasses.asdict(outcome) | {"file": str(path)}
            except Error as error:
                row["faults"] = [describe(error)]
            rows.append(row)
            if not as_json:
                _show(row)
    failed = any(row["faults"] for row in rows)
    if as_json:
        print_json({"ok": not failed, "target": settings.target, "kernels": rows})
    raise typer.Exit(int(failed))


def _show(row: dict[str, Any]) -> None:
    for fault in row["faults"]:
        print(f"failed: {row['kernel']}\n{fault}\n", file=sys.stderr)
    if "tried" in row:
        verdict = f"{row['speedup']:.2f}x faster, kept in {row['file']}" if row["tiles"] else "the default stands"
        print(f"{row['kernel']}: {duration(row['seconds'])}, {count(row['tried'], 'candidate')}, {verdict}")
