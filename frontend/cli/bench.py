"""`akg bench`."""

import dataclasses
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from akg.cli.common import Json, count, duration, print_json, with_settings
from akg.cli.instances import File, Name, SizeFlags, Static, open_instances
from akg.compiler.settings import Settings

if TYPE_CHECKING:
    from rich.table import Column

    from akg.explain.facts import Place
    from akg.tuning.benchmark import Measurement
    from akg.tuning.profile import Profile


@with_settings(without=("fuse",))
def bench(
    file: File,
    settings: Settings,
    name: Name = None,
    size: SizeFlags = None,
    static: Static = False,
    by_kernel: Annotated[
        bool, typer.Option("--profile", help="Time each kernel of a call, beside its floor and where it came from.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Time kernels or a model, fused and unfused, beside what this machine can do at best."""
    from akg.runtime.weights import prepared_array
    from akg.tuning.benchmark import Benchmark
    from akg.tuning.profile import profile

    scope, specialisations, sizes, weights = open_instances(file, name, size, settings, static)
    benchmark = Benchmark(scope)
    instances = [
        (each, sizes, [prepared_array(recipe, weights) for recipe in each.recipes]) for each in specialisations
    ]
    profiles = [profile(benchmark, *instance) for instance in instances if by_kernel]
    rows = [benchmark.measure(*instance) for instance in instances if not by_kernel]
    if as_json:
        found = {"profiles" if by_kernel else "kernels": [dataclasses.asdict(each) for each in profiles or rows]}
        print_json({"ok": True, "target": settings.target, "threads": scope.threads} | found)
        return
    print(f"{settings.target}, {count(scope.threads, 'thread')}")
    if rows:
        _print_measurements(rows)
    for each in profiles:
        _print_profile(each)


def _print_measurements(rows: Sequence["Measurement"]) -> None:
    from rich.table import Column

    heads = ("fused", "unfused", "gain", "GB/s", "ceiling", "GFLOP/s", "ceiling")
    _print_table([Column("kernel", overflow="fold"), *map(_numeric, heads)], map(_cells, rows))


def _cells(row: "Measurement") -> list[str]:
    times = [duration(row.seconds), duration(row.unfused_seconds), f"{row.unfused_seconds / row.seconds:.2f}x"]
    rates = [row.bytes / row.seconds, row.peak_bytes_rate]
    rates += [(row.operations or 0) / row.seconds, row.peak_operations_rate or 0]
    return [_title(row), *times, *(f"{rate / 1e9:.1f}" if rate else "-" for rate in rates)]


def _print_profile(profile: "Profile") -> None:
    from rich.table import Column

    total = sum(kernel.seconds for kernel in profile.kernels)
    floor = sum(kernel.floor_seconds for kernel in profile.kernels)
    kernels = count(len(profile.kernels), "kernel")
    print(f"\n{_title(profile)}: {duration(total)} in {kernels}, whose floors add up to {duration(floor)}")
    rows = [
        [
            str(number),
            duration(kernel.seconds),
            f"{kernel.seconds / (total or 1):.1%}",
            duration(kernel.floor_seconds),
            kernel.limit,
            "\n".join(map(_cite, kernel.origins)),
        ]
        for number, kernel in enumerate(profile.kernels, 1)
    ]
    numbers = map(_numeric, ("kernel", "time", "share", "floor"))
    _print_table([*numbers, Column("limit", no_wrap=True), Column("from", overflow="fold")], rows)


def _cite(place: "Place") -> str:
    from akg.explain.wording import cite

    if place.line:
        return f"{cite(place)}  {place.text}"
    origin, _, node = place.file.rpartition(": node ")
    # A node of a PyTorch model starts with a line of the model's code, and one of an ONNX model with the file.
    return f"{Path(origin).name}  {node}" if re.search(r":\d+$", origin) else node


def _title(row: "Measurement | Profile") -> str:
    return " ".join([row.name, *(f"{symbol}={size}" for symbol, size in row.sizes.items())])


def _numeric(head: str) -> "Column":
    from rich.table import Column

    return Column(head, justify="right", no_wrap=True)


def _print_table(columns: Sequence["Column"], rows: Iterable[Sequence[str]]) -> None:
    from rich.console import Console
    from rich.table import Table

    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*row)
    Console(markup=False, emoji=False).print(table)
