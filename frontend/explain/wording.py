"""The phrases that the text and the page share."""

from __future__ import annotations

import re
from pathlib import PurePath

from akg.explain.facts import Facts, Kernel, Place, Statement
from akg.explain.names import name_of


def amount(size: int) -> str:
    power = min(4, max(0, size.bit_length() - 1) // 10)
    return f"{size / 1024**power:.1f} {' KMGT'[power]}iB" if power else f"{size} B"


def cite(place: Place) -> str:
    """Without the file's folder. The name of a model's node may have slashes of its own."""
    if place.line:
        return f"{PurePath(place.file).name}:{place.line}"
    file, word, node = place.file.partition("node ")
    return re.sub(r".*/", "", file) + word + node


def called(facts: Facts, tensor: str) -> str:
    return name_of(tensor, facts.names)


def edge(facts: Facts, producer: str, consumer: str, arrow: str = "->") -> str:
    return f"{called(facts, producer)} {arrow} {called(facts, consumer)}"


def setting(facts: Facts) -> str:
    sizes = ", ".join(f"{name} = {size}" for name, size in facts.sizes.items())
    return f"target {facts.target}" + (f"; bytes are counted for {sizes}" if sizes else "")


def comparison(facts: Facts) -> list[tuple[str, list[tuple[int, str]]]]:
    """Each total's name, and its value fused and unfused, as a number and as text."""
    sides = facts.fused, facts.unfused
    return [
        ("kernels", [(side.kernels, str(side.kernels)) for side in sides]),
        ("bytes moved", [(side.bytes_moved, amount(side.bytes_moved)) for side in sides]),
        ("workspace", [(side.workspace, amount(side.workspace)) for side in sides]),
    ]


def tiling(kernel: Kernel) -> str:
    sizes = ", ".join(f"{axis} by {size}" for axis, size in kernel.tile.items())
    return "loops as isl scheduled them" if kernel.is_nest else (sizes or "not tiled") + " (tuned)" * kernel.is_tuned


def tasks(kernel: Kernel) -> str:
    return " x ".join(kernel.grid.values()) or "1"


def details(facts: Facts, kernel: Kernel) -> dict[str, list[str]]:
    buffers = [f"{called(facts, each.name)}: {each.type}, {amount(each.bytes)}" for each in kernel.buffers]
    sharing = "; buffers that are not needed at once share memory" * (
        sum(b.bytes for b in kernel.buffers) > kernel.scratch
    )
    lengths = " x ".join("as many as data decides" if length is None else str(length) for length in kernel.loops)
    found = {
        "launches": [f"in a loop: {lengths}"] if lengths else [],
        "tiles": [tiling(kernel)],
        "tasks": [tasks(kernel)],
        "buffers": [f"{amount(kernel.scratch)} for each task{sharing}", *buffers] if buffers else [],
        "reads": [f"{called(facts, name)} {amount(size)}" for name, size in kernel.reads.items()],
        "writes": [f"{called(facts, name)} {amount(size)}" for name, size in kernel.writes.items()],
    }
    return {label: lines for label, lines in found.items() if lines}


def by_line(kernel: Kernel) -> dict[Place, list[Statement]]:
    lines: dict[Place, list[Statement]] = {}
    for statement in kernel.statements:
        lines.setdefault(statement.place, []).append(statement)
    return lines
