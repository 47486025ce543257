"""A Program's statements as JSON: a table with a row for each node, in which `{"row": n}` names an earlier one."""

from __future__ import annotations

import dataclasses
import json
from typing import Any, get_args

from akg.dsl.errors import Span
from akg.dsl.ir.expression import Axis, Expression, Tensor
from akg.dsl.ir.index import Atom, Index, Site
from akg.dsl.ir.program import Interface, Origin, Program, Statement
from akg.dsl.ir.types import Type

_CLASSES = {kind.__name__: kind for kind in (*get_args(Expression | Atom | Statement), Axis, Index, Tensor)}
_NOWHERE = Origin(Span("", 0, 0, 0, ""))


def dump_program(program: Program) -> str:
    """Leaves out source positions, so that the text is the same wherever the source lies."""
    rows: list[list[Any]] = []
    numbers: dict[Any, int] = {}

    def encode(value: Any) -> Any:
        match value:
            case tuple():
                return [encode(item) for item in value]
            case Type():
                return {"type": str(value)}
            case float():
                return {"float": value.hex()}
            case Site():
                return {"site": program.interface.sites.index(value)}
            case Origin():
                return {}
            case str() | int() | None:
                return value
        if value not in numbers:
            rows.append([type(value).__name__, *[encode(getattr(value, f.name)) for f in dataclasses.fields(value)]])
            numbers[value] = len(rows) - 1
        return {"row": numbers[value]}

    return json.dumps({"body": encode(program.body), "rows": rows})


def parse_program(text: str, interface: Interface) -> Program:
    stored = json.loads(text)
    nodes: list[Any] = []

    def decode(value: Any) -> Any:
        match value:
            case list():
                return tuple(map(decode, value))
            case {"type": name}:
                return Type(name)
            case {"float": digits}:
                return float.fromhex(digits)
            case {"site": number}:
                return interface.sites[number]
            case {"row": number}:
                return nodes[number]
            case {}:
                return _NOWHERE
        return value

    for kind, *fields in stored["rows"]:
        nodes.append(_CLASSES[kind](*map(decode, fields)))
    return Program(interface, decode(stored["body"]))
