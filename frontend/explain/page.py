"""Explanations as one HTML page, with no script and nothing to fetch."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, tostring

from akg.dsl.rules import CLASSES
from akg.explain import wording
from akg.explain.drawing import draw
from akg.explain.facts import Decision, Facts, Kernel
from akg.explain.markup import tag


def render_page(explained: Sequence[tuple[Facts, Mapping[str, str]]]) -> str:
    """Each instance comes with the text of its stages."""
    names = [facts.name for facts, _ in explained]
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", f"akg explain: {', '.join(names)}"),
        tag("style", Path(__file__).with_name("page.css").read_text(encoding="utf-8")),
    )
    links = [tag("nav", *(tag("a", name, href=f"#instance-{n}") for n, name in enumerate(names)))] * (len(names) > 1)
    articles = [tag("article", *_instance(*each), id=f"instance-{n}") for n, each in enumerate(explained)]
    page = tag("html", head, tag("body", *links, *articles), lang="en")
    return f"<!doctype html>\n{tostring(page, encoding='unicode', method='html')}\n"


def _instance(facts: Facts, stages: Mapping[str, str]) -> Iterator[Element]:
    yield tag("header", tag("h1", facts.name), tag("code", facts.instance), tag("p.muted", wording.setting(facts)))
    yield tag("div.totals", *(_total(name, sides) for name, sides in wording.comparison(facts)))
    keys = [tag(f"span.key.{kind}", kind) for kind in CLASSES if kind != "any"]
    legend = tag("p.legend", *keys, tag("span.line", "on chip"), tag("span.line.stored", "through memory"))
    graph = tag("section.graph", tag("h2", "Graph"), legend, draw(facts))
    yield tag("div.columns", graph, tag("section.story", *_story(facts)))
    listings = [
        tag("details", tag("summary", name, tag("span.muted", f"{len(text.splitlines())} lines")), tag("pre", text))
        for name, text in stages.items()
    ]
    yield tag("section", tag("h2", "Stages"), *listings)


def _total(name: str, sides: Sequence[tuple[int, str]]) -> Element:
    most = max(1, *(number for number, _ in sides))
    rows = [
        tag(
            f"div.side.{side}",
            tag("span.muted", side),
            tag("span.track", tag("span.bar", style=f"width: {100 * number / most:.1f}%")),
            tag("b", text),
        )
        for side, (number, text) in zip(("fused", "unfused"), sides, strict=True)
    ]
    return tag("div.panel", tag("h3", name.capitalize()), *rows)


def _story(facts: Facts) -> Iterator[Element]:
    rewrites = [
        _row(tag("code", each.rule), wording.cite(each.place), tag("code", each.place.text)) for each in facts.rewrites
    ]
    parts = {
        "Rewrites": _table(rewrites),
        "Not fused": _table([_decision(each) for each in facts.decisions if not each.fused], ".refused"),
        "Kernels": [_kernel(number, kernel) for number, kernel in enumerate(facts.kernels, 1)],
        "Fused": _table([_decision(each) for each in facts.decisions if each.fused]),
        "Notes": _table([_row(note) for note in facts.notes]),
    }
    for title, elements in parts.items():
        yield from [tag("h2", title), *elements] if elements else ()


def _kernel(number: int, kernel: Kernel) -> Element:
    lines = [_row(wording.cite(place), tag("code", place.text)) for place in wording.by_line(kernel)]
    details = [
        _row(label, tag("span.chips", *(tag("span", text) for text in texts)))
        for label, texts in wording.details(kernel).items()
    ]
    title = tag("h3", f"kernel {number}: ", tag("code", kernel.name))
    return tag("div.panel", title, tag("table.source", *lines), tag("table.details", *details))


def _decision(decision: Decision) -> Element:
    """What a reason puts between backquotes is code."""
    parts = [tag("code.rule", part) if n % 2 else part for n, part in enumerate(decision.reason.split("`"))]
    return _row(tag("code", f"{decision.producer} → {decision.consumer}"), tag("span", *parts))


def _table(rows: Sequence[Element], classes: str = "") -> list[Element]:
    return [tag(f"div.panel{classes}", tag("table.ruled", *rows))] if rows else []


def _row(*cells: Element | str) -> Element:
    return tag("tr", *(tag("td", cell) for cell in cells))
