"""The graph as SVG: a row for each statement, and a box around each kernel's rows.

Arguments come in from the left. A value that skips rows takes a lane on the right, inside the box or, if it goes
through memory, outside. So no line crosses a statement, whatever the graph.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element

from rich.cells import cell_len, set_cell_size

from akg.explain import wording
from akg.explain.facts import Facts, Fate, Flow, Kernel, Statement
from akg.explain.markup import tag

Position = tuple[int, int]

# In pixels. A character's width is that of page.css's monospaced fonts, at the size of a formula and of a name.
_CARD_WIDTH, _CARD_HEIGHT, _ROW_GAP = 430, 48, 18
_HEAD, _PADDING, _BOX_GAP = 40, 14, 30
_PILL_HEIGHT, _PILL_STEP, _PILL_GAP = 18, 21, 30
_LANE, _CORNER = 13, 7
_NARROW, _WIDE = 6.7, 7.9
_LONGEST_PILL = 16  # characters


def draw(facts: Facts) -> Element:
    return _Drawing(facts).svg()


class _Drawing:
    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        self.statements = {(k, n): s for k, kernel in enumerate(facts.kernels) for n, s in enumerate(kernel.statements)}
        self.middles: dict[Position, float] = {}
        self.spans: list[tuple[float, float]] = []  # each box's top and bottom
        y = 2.0
        for k, kernel in enumerate(facts.kernels):
            top, y = y, y + _HEAD
            for n, statement in enumerate(kernel.statements):
                height = max(_CARD_HEIGHT, len(_pills(statement)) * _PILL_STEP - _ROW_GAP + 4)
                self.middles[k, n], y = y + height / 2, y + height + _ROW_GAP
            self.spans.append((top, y - _ROW_GAP + _PADDING))
            y = self.spans[-1][1] + _BOX_GAP
        self.height = max(y - _BOX_GAP + 2, 0)
        self.inner = _lanes([f for f in facts.flows if f.source[0] == f.sink[0] and f.source[1] + 1 != f.sink[1]])
        self.outer = _lanes([flow for flow in facts.flows if flow.source[0] != flow.sink[0]])
        names = [name for statement in self.statements.values() for name, _ in _pills(statement)]
        self.box_left = max(map(_pill_width, names), default=0) + _PILL_GAP - _PADDING + 2
        self.left = self.box_left + _PADDING
        self.right = self.left + _CARD_WIDTH
        self.box_right = self.right + _PADDING + _LANE * max(self.inner.values(), default=0) + 6 * bool(self.inner)
        self.width = self.box_right + _LANE * max(self.outer.values(), default=0) + 8

    def svg(self) -> Element:
        return tag(
            "svg",
            *(self._box(number, kernel) for number, kernel in enumerate(self.facts.kernels)),
            *map(self._flow, self.facts.flows),
            *(part for position, each in self.statements.items() for part in self._row(self.middles[position], each)),
            viewBox=f"0 0 {self.width:.0f} {self.height:.0f}",
            width=f"{self.width:.0f}",
            role="img",
            aria_label=f"The statements of {self.facts.name}, grouped into kernels",
        )

    def _box(self, number: int, kernel: Kernel) -> Element:
        top, bottom = self.spans[number]
        title = _shortened(f"kernel {number + 1}: {wording.called(self.facts, kernel.name)}", 30)
        room = int((_CARD_WIDTH - len(title) * _WIDE - _PADDING) / _NARROW)
        return tag(
            "g.kernel",
            tag("rect", x=self.box_left, y=top, width=self.box_right - self.box_left, height=bottom - top, rx=12),
            tag("text.name", title, x=self.left, y=top + 25),
            tag("text.small.end", _shortened(wording.tiling(kernel), room), x=self.right, y=top + 25),
        )

    def _row(self, middle: float, statement: Statement) -> Iterator[Element]:
        top, left = middle - _CARD_HEIGHT / 2, self.left + 14
        room = int((_CARD_WIDTH - 24) / _NARROW)
        name = _shortened(wording.called(self.facts, statement.tensor), 26)
        type = _shortened(statement.type, room - len(statement.fate) - int(len(name) * _WIDE / _NARROW) - 3)
        calls = f" in {' > '.join(statement.calls)}" if statement.calls else ""
        hint = f"{statement.formula}\n{statement.kind}{calls}\n{wording.cite(statement.place)}  {statement.place.text}"
        yield tag(
            f"g.statement.{statement.kind}.{statement.fate.name.lower()}",
            tag("title", hint),
            tag("rect.card", x=self.left, y=top, width=_CARD_WIDTH, height=_CARD_HEIGHT, rx=6),
            tag("rect.stripe", x=self.left + 4, y=top + 6, width=4, height=_CARD_HEIGHT - 12, rx=2),
            tag("text", tag("tspan.name", name), tag("tspan.small", type, dx=8), x=left, y=top + 20),
            tag("text.fate.end", statement.fate, x=self.right - 10, y=top + 20),
            tag("text.formula", _shortened(self._formula(statement), room), x=left, y=top + 38),
        )
        pills = _pills(statement)
        for n, (text, role) in enumerate(pills):
            offset, edge = n - (len(pills) - 1) / 2, self.left - _PILL_GAP
            y, port = middle + offset * _PILL_STEP, middle + offset * min(_PILL_STEP, _CARD_HEIGHT / len(pills))
            width, bend = _pill_width(text), self.left - _PILL_GAP * 0.6
            yield tag(
                f"g.pill.{role}",
                tag("title", text),
                tag("rect", x=edge - width, y=y - _PILL_HEIGHT / 2, width=width, height=_PILL_HEIGHT, rx=9),
                tag("text", _shortened(text, _LONGEST_PILL), x=edge - width / 2, y=y + 4),
                tag("path", d=f"M{edge} {y} C{bend} {y} {bend} {port} {self.left - 6} {port} H{self.left}"),
                _arrowhead(self.left, port, 1, 0) if role == "argument" else _arrowhead(edge, y, -1, 0),
            )

    def _formula(self, statement: Statement) -> str:
        """The formula without its target and the axes that it runs over, both of which the type shows."""

        def renamed(load: re.Match[str]) -> str:
            name = self.facts.names.get(load[0], load[0])
            return name if name.isidentifier() else f"‹{name}›"

        formula = statement.formula.partition("  for ")[0]
        formula = found[0] if (found := re.search(r"(?<= )\S*= .*", formula)) else formula
        return re.sub(r"[\w.]+(?=\[)", renamed, formula)

    def _flow(self, flow: Flow) -> Element:
        start, end = self.middles[flow.source], self.middles[flow.sink]
        is_stored = flow.source[0] != flow.sink[0]
        if not is_stored and flow.source[1] + 1 == flow.sink[1]:
            x, y = self.left + 40, end - _CARD_HEIGHT / 2
            path, head = f"M{x} {start + _CARD_HEIGHT / 2} V{y - 3}", _arrowhead(x, y, 0, 1)
        else:
            edge, lanes = (self.box_right + 2, self.outer) if is_stored else (self.right + 6, self.inner)
            x, r = edge + _LANE * lanes[flow.source], _CORNER
            start, end = start + (16 if is_stored else 8), end - (16 if is_stored else 6)
            path = f"M{self.right} {start} H{x - r} q{r} 0 {r} {r} V{end - r} q0 {r} -{r} {r} H{self.right + 3}"
            head = _arrowhead(self.right, end, -1, 0)
        producer, consumer = self.statements[flow.source].tensor, self.statements[flow.sink].tensor
        reasons = [d.reason for d in self.facts.decisions if (d.producer, d.consumer) == (producer, consumer)]
        hint = "\n".join([wording.edge(self.facts, producer, consumer), *reasons])
        return tag("g.flow.stored" if is_stored else "g.flow", tag("title", hint), tag("path", d=path), head)


def _lanes(flows: Sequence[Flow]) -> dict[Position, int]:
    """A lane for each source, counted from 1, which no other uses on the same rows. Shorter ways lie further in."""
    ends = {flow.source: flow.sink for flow in sorted(flows, key=lambda flow: flow.sink)}
    lanes: dict[Position, int] = {}
    for source in sorted(ends, key=lambda start: (ends[start], [-n for n in start])):
        taken = {lane for other, lane in lanes.items() if ends[other] > source}
        lanes[source] = min(set(range(1, len(taken) + 2)) - taken)
    return lanes


def _pills(statement: Statement) -> list[tuple[str, str]]:
    results = [(statement.tensor, "output")] if statement.fate is Fate.RESULT else []
    return [(name, "argument") for name in statement.arguments] + results


def _pill_width(text: str) -> int:
    return round(cell_len(_shortened(text, _LONGEST_PILL)) * _NARROW) + 18


def _arrowhead(x: float, y: float, dx: int, dy: int) -> Element:
    corners = [(x, y), *((x - 7 * dx + side * dy, y - 7 * dy + side * dx) for side in (-3.5, 3.5))]
    return tag("polygon", points=" ".join(f"{a:.1f},{b:.1f}" for a, b in corners))


def _shortened(text: str, room: int) -> str:
    return text if cell_len(text) <= room else set_cell_size(text, max(0, room - 1)) + "…"
