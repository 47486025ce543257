#!/usr/bin/env python3
"""Prints the table of docs/performance.md from `race.py --json`, and draws its chart.

usage: report.py FIGURES.json [CHART.svg]
"""

import json
import math
import statistics
import sys
from pathlib import Path

PEERS = {"eager": "Eager", "inductor": "Inductor", "xla": "XLA", "ort": "ONNX Runtime", "numba": "numba"}
COLOURS = {"fused": "#2f6fb0", "dense": "#c9701c", "loops": "#3d8b57"}
ROW, EVEN, OCTAVE = 20, 290, 110  # pixels: a bar's pitch, where a ratio of 1 lies, and the width of a doubling


def ratio(row):
    return min(row[peer] for peer in PEERS if isinstance(row.get(peer), float)) / row["akg"]


def table(figures):
    yield f"| Case | Group | akg | Unfused | {' | '.join(PEERS.values())} | Fastest peer / akg |"
    yield "| --- | --- |" + " ---: |" * (len(PEERS) + 3)
    for name, row in figures.items():
        times = [row.get(contender) for contender in ("akg", "akg-unfused", *PEERS)]
        cells = [f"{t * 1e6:,.{int(t < 1e-4)}f}" if isinstance(t, float) else "" for t in times]
        yield f"| `{name}` | {row['group']} | {' | '.join(cells)} | {ratio(row):.2f} |"
    yield from ("", "| Group | Geomean | Worst |", "| --- | ---: | ---: |")
    for group in COLOURS:
        if ratios := [ratio(row) for row in figures.values() if row["group"] == group]:
            yield f"| {group} | {statistics.geometric_mean(ratios):.2f} | {min(ratios):.2f} |"


def chart(figures):
    height = ROW * len(figures) + 60
    yield f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 740 {height}" font-family="sans-serif" font-size="12">'
    yield f'<rect width="740" height="{height}" fill="white"/>'
    yield f'<text x="{EVEN}" y="18">fastest peer / akg (right of 1: akg is faster)</text>'
    for power in range(-1, 4):
        x = EVEN + power * OCTAVE
        yield f'<path d="M{x} 28V{height - 24}" stroke="{"#ddd" if power else "#444"}"/>'
        yield f'<text x="{x}" y="{height - 8}" text-anchor="middle">{2**power}</text>'
    for n, (name, row) in enumerate(figures.items()):
        y, length = 32 + n * ROW, math.log2(ratio(row)) * OCTAVE
        yield f'<text x="165" y="{y + 11}" text-anchor="end">{name}</text>'
        colour = COLOURS[row["group"]]
        yield f'<rect x="{EVEN + min(length, 0):.0f}" y="{y}" width="{abs(length):.0f}" height="14" fill="{colour}"/>'
        yield f'<text x="{EVEN + max(length, 0) + 5:.0f}" y="{y + 11}">{ratio(row):.2f}</text>'
    yield "</svg>"


if __name__ == "__main__":
    measured = json.loads(Path(sys.argv[1]).read_text())
    print("\n".join(table(measured)))
    for path in sys.argv[2:]:
        Path(path).write_text("\n".join(chart(measured)) + "\n")
