"""Builds HTML and SVG as a tree, so that no name or source line is ever taken for markup."""

from __future__ import annotations

from xml.etree.ElementTree import Element


def tag(name: str, /, *children: Element | str, **attributes: str | float) -> Element:
    """`name` may end in classes, as in "div.card.wide". In an attribute's name, `_` stands for `-`."""
    name, *classes = name.split(".")
    element = Element(name, {key.replace("_", "-"): str(value) for key, value in attributes.items()})
    if classes:
        element.set("class", " ".join(classes))
    for child in children:
        if not isinstance(child, str):
            element.append(child)
        elif len(element):
            element[-1].tail = (element[-1].tail or "") + child
        else:
            element.text = (element.text or "") + child
    return element
