"""`akg bench`."""

import dataclasses
from typing import TYPE_CHECKING

from akg.cli.common import Json, count, duration, print_json, with_settings
from akg.cli.instances import File, Name, SizeFlags, open_source, read_sizes, specialisations_in
from akg.compiler.settings import Settings

if TYPE_CHECKING:
    from akg.tuning.benchmark import Measurement


@with_settings(without=("fuse",))
def bench(file: File, settings: Settings, name: Name = None, size: SizeFlags = None, as_json: Json = False) -> None:
    """Time kernels fused and unfused, beside what this machine can do at best."""
    from rich.console import Console
    from rich.table import Column, Table

    from akg.tuning.benchmark import Benchmark

    scope = open_source(file, settings)
    specialisations, benchmark = specialisations_in(scope, name), Benchmark(scope)
    sizes = read_sizes(size, specialisations)
    rows = [benchmark.measure(specialisation, sizes) for specialisation in specialisations]
    if as_json:
        kernels = list(map(dataclasses.asdict, rows))
        print_json({"ok": True, "target": settings.target, "threads": scope.threads, "kernels": kernels})
        return
    heads = ("fused", "unfused", "gain", "GB/s", "ceiling", "GFLOP/s", "ceiling")
    columns = [Column("kernel", overflow="fold"), *(Column(head, justify="right", no_wrap=True) for head in heads)]
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*_cells(row))
    print(f"{settings.target}, {count(scope.threads, 'thread')}")
    Console(markup=False).print(table)


def _cells(row: "Measurement") -> list[str]:
    name = " ".join([row.name, *(f"{symbol}={size}" for symbol, size in row.sizes.items())])
    times = [duration(row.seconds), duration(row.unfused_seconds), f"{row.unfused_seconds / row.seconds:.2f}x"]
    rates = [row.bytes / row.seconds, row.peak_bytes_rate]
    rates += [(row.operations or 0) / row.seconds, row.peak_operations_rate or 0]
    return [name, *times, *(f"{rate / 1e9:.1f}" if rate else "-" for rate in rates)]
