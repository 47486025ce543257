"""Explanations as one HTML page, with no script and nothing to fetch."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, tostring

from akg.dsl.rules import CLASSES
from akg.explain import wording
from akg.explain.drawing import draw
from akg.explain.facts import Decision, Facts, Kernel, Place
from akg.explain.markup import tag

_ABOVE_GRAPH, _TALLEST_FRAME = 420, 1200  # pixels


def render_page(explained: Sequence[tuple[Facts, Mapping[str, str]]]) -> str:
    """Each instance comes with the text of its stages."""
    names = [facts.name for facts, _ in explained]
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", f"akg explain: {', '.join(names)}"),
        _style(),
    )
    links = [tag("nav", *(tag("a", name, href=f"#instance-{n}") for n, name in enumerate(names)))] * (len(names) > 1)
    articles = [tag("article", *_instance(*each), id=f"instance-{n}") for n, each in enumerate(explained)]
    page = tag("html", head, tag("body", *links, *articles), lang="en")
    return f"<!doctype html>\n{tostring(page, encoding='unicode', method='html')}\n"


def render_frame(facts: Facts) -> str:
    """The page in a frame, which keeps its styles apart from those of a notebook."""
    height = min(_TALLEST_FRAME, _ABOVE_GRAPH + int(draw(facts).attrib["viewBox"].split()[-1]))
    style = f"width: 100%; height: {height}px; border: 0; resize: vertical"
    frame = tag(
        "iframe", srcdoc=render_page([(facts, {})]), style=style, sandbox="", title=f"akg explain: {facts.name}"
    )
    return tostring(frame, encoding="unicode", method="html")


def render_picture(facts: Facts) -> str:
    picture = draw(facts)
    picture.set("xmlns", "http://www.w3.org/2000/svg")
    picture.insert(0, _style())
    return tostring(picture, encoding="unicode") + "\n"


def _style() -> Element:
    return tag("style", Path(__file__).with_name("page.css").read_text(encoding="utf-8"))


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
    if listings:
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
        "Quicker spellings": [_remark(each.place, each.text) for each in facts.advice],
        "Rules that did nothing": [_remark(each.place, each.reason) for each in facts.unused_rules],
        "Rewrites": _table(rewrites),
        "Not fused": _table([_decision(facts, each) for each in facts.decisions if not each.fused], ".refused"),
        "Kernels": [_kernel(facts, number, kernel) for number, kernel in enumerate(facts.kernels, 1)],
        "Fused": _table([_decision(facts, each) for each in facts.decisions if each.fused]),
        "Notes": _table([_row(note) for note in facts.notes]),
    }
    for title, elements in parts.items():
        yield from [tag("h2", title), *elements] if elements else ()


def _remark(place: Place, text: str) -> Element:
    source = tag("table.source", _row(wording.cite(place), tag("code", place.text)))
    return tag("div.panel.refused", source, _with_code(text))


def _kernel(facts: Facts, number: int, kernel: Kernel) -> Element:
    lines = [_row(wording.cite(place), tag("code", place.text)) for place in wording.by_line(kernel)]
    details = [
        _row(label, tag("span.chips", *(tag("span", text) for text in texts)))
        for label, texts in wording.details(facts, kernel).items()
    ]
    title = tag("h3", f"kernel {number}: ", tag("code", wording.called(facts, kernel.name)))
    return tag("div.panel", title, tag("table.source", *lines), tag("table.details", *details))


def _decision(facts: Facts, decision: Decision) -> Element:
    edge = wording.edge(facts, decision.producer, decision.consumer, "→")
    return _row(tag("code", edge), _with_code(decision.reason))


def _with_code(text: str) -> Element:
    """What stands between backquotes is code."""
    return tag("span", *(tag("code.rule", part) if n % 2 else part for n, part in enumerate(text.split("`"))))


def _table(rows: Sequence[Element], classes: str = "") -> list[Element]:
    return [tag(f"div.panel{classes}", tag("table.ruled", *rows))] if rows else []


def _row(*cells: Element | str) -> Element:
    return tag("tr", *(tag("td", cell) for cell in cells))
