"""An explanation as plain text."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from akg.explain import wording
from akg.explain.facts import Facts, Kernel, Place


def render_text(facts: Facts) -> str:
    totals = [[name, *(text for _, text in sides)] for name, sides in wording.comparison(facts)]
    rewrites = [[each.rule, wording.cite(each.place), each.place.text] for each in facts.rewrites]
    sections = [
        [f"{facts.name} = {facts.instance}", wording.setting(facts)],
        _columns([["", "fused", "unfused"], *totals]),
        _section("rewrites", _columns(rewrites)),
        _section("quicker spellings", [line for each in facts.advice for line in _remark(each.place, each.text)]),
        _section("rules that did nothing", [line for r in facts.unused_rules for line in _remark(r.place, r.reason)]),
        *(
            _section(f"kernel {n}: {wording.called(facts, kernel.name)}", _kernel(facts, kernel))
            for n, kernel in enumerate(facts.kernels, 1)
        ),
        _section("fused", _decisions(facts, fused=True)),
        _section("not fused", _decisions(facts, fused=False)),
        _section("notes", facts.notes),
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def _remark(place: Place, text: str) -> list[str]:
    return [f"{wording.cite(place)}  {place.text}", f"    {text}"]


def _kernel(facts: Facts, kernel: Kernel) -> Iterator[str]:
    lines = wording.by_line(kernel)
    cells = [
        [wording.called(facts, s.tensor), s.type, s.kind, s.fate, " > ".join(s.calls)]
        for each in lines.values()
        for s in each
    ]
    rows = iter(_columns(cells))
    for place, statements in lines.items():
        yield f"{wording.cite(place)}  {place.text}"
        yield from ("    " + row for _, row in zip(statements, rows, strict=False))
    details = wording.details(facts, kernel).items()
    yield from _columns([[label * (n == 0), text] for label, texts in details for n, text in enumerate(texts)])


def _decisions(facts: Facts, fused: bool) -> list[str]:
    return _columns(
        [[wording.edge(facts, d.producer, d.consumer), d.reason] for d in facts.decisions if d.fused == fused]
    )


def _section(title: str, lines: Iterable[str]) -> list[str]:
    body = ["  " + line for line in lines]
    return [title, *body] if body else []


def _columns(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
