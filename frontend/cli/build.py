"""`akg build`."""

import contextlib
import dataclasses
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated

import typer

from akg.backends.cpu.cores import usable_cores
from akg.cli.common import Json, count, print_json, with_settings
from akg.cli.instances import parse_sizes
from akg.cli.values import read_arguments
from akg.compiler.settings import Settings


@with_settings(without=("target", "threads"))
def build(
    paths: Annotated[
        list[Path], typer.Argument(metavar="PATH", help="Source files, directories of them, or .onnx and .pt2 models.")
    ],
    settings: Settings,
    targets: Annotated[
        list[str] | None, typer.Option("--target", "-t", help="What to compile for. May be repeated. Default: cpu.")
    ] = None,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="Where to write.")] = Path("out"),
    weights: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="Bind kernels' tensors to an .npz file's arrays, or one by NAME=FILE.npy."),
    ] = None,
    size: Annotated[
        list[str] | None, typer.Option("--size", metavar="NAME=N", help="Make a model's size static. May be repeated.")
    ] = None,
    jobs: Annotated[
        int | None, typer.Option("--jobs", "-j", min=1, metavar="N", help="Worker processes. Default: one a core.")
    ] = None,
    timeout: Annotated[
        float, typer.Option(min=0.001, max=1e6, metavar="SECONDS", help="The time allowed for one file or kernel.")
    ] = 600,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Compile on this Dask cluster.")] = None,
    as_json: Json = False,
) -> None:
    """Compile every kernel and model under the paths that has changed."""
    from akg.builds import batch

    started = time.monotonic()
    if others := [word for word in weights or () if not word.lower().endswith(".npy" if "=" in word else ".npz")]:
        raise typer.BadParameter(f"--weights takes an .npz file or NAME=FILE.npy, not {others[0]}")
    bindings = batch.Bindings(read_arguments(weights or ()), parse_sizes(size))
    with _progress_bars() as progress:
        report = batch.build(
            paths,
            output,
            targets or [settings.target],
            settings,
            processes=jobs or usable_cores(),
            timeout=timeout,
            bindings=bindings,
            scheduler=scheduler,
            progress=progress,
        )
    if as_json:
        print_json({"ok": not report.failures} | dataclasses.asdict(report))
    else:
        for warning in dict.fromkeys(report.warnings):
            print(warning, end="\n\n", file=sys.stderr)
        for problem in report.failures:
            parts = {"": problem.source, "kernel ": problem.kernel, "target ": problem.target}
            subject = ", ".join(label + part for label, part in parts.items() if part)
            print(f"failed: {subject}\n{problem.message}\n", file=sys.stderr)
        summary = [f"{count(report.built, 'kernel')} built", f"{report.unchanged} unchanged"]
        summary += [f"{len(report.failures)} failed"] if report.failures else []
        summary += [f"{report.outdated} kept from an earlier build"] if report.outdated else []
        summary += [f"{count(report.removed, 'stale file')} removed"] if report.removed else []
        print(f"{output}: {', '.join(summary)} in {time.monotonic() - started:.1f} s")
    raise typer.Exit(1 if report.failures else 0)


@contextlib.contextmanager
def _progress_bars() -> Iterator[Callable[[str, int, int], None]]:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress, TaskID

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as bars:
        stages: dict[str, TaskID] = {}

        def show(stage: str, done: int, total: int) -> None:
            if stage not in stages:
                stages[stage] = bars.add_task(stage, total=total)
            bars.update(stages[stage], completed=done)

        yield show
