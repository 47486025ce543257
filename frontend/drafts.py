"""What importers share as they write `.akg` text."""

from __future__ import annotations

import keyword
import re
from collections.abc import Iterable, Sequence

from akg.dsl.ir.types import Type
from akg.dsl.sema.builtin_names import BUILTIN_NAMES

_WORDS = {"true", "false", "inf", "nan", "pi", "inout", "require", "range"}
_INDEX = re.compile(r"[ijk]\d*")  # the names that element statements use


class Draft:
    """The statements of an operator, and the names in use there."""

    def __init__(self) -> None:
        self._taken = {*_WORDS, *keyword.kwlist, *BUILTIN_NAMES}
        self._statements: list[tuple[str, str]] = []  # each with the tensor that it writes

    def fresh(self, wanted: str) -> str:
        stem = re.sub(r"\W", "_", wanted, flags=re.ASCII)
        name = stem = stem if stem.isidentifier() and not _INDEX.fullmatch(stem) else f"t_{stem}"
        number = 1
        while name in self._taken:
            name = f"{stem}_{(number := number + 1)}"
        self._taken.add(name)
        return name

    def write(self, target: str, statement: str) -> None:
        self._statements.append((target, statement))

    def lines(self, results: Iterable[str]) -> list[str]:
        """The statements that the results depend on."""
        needed, kept = set(results), []
        for target, statement in reversed(self._statements):
            if target in needed:
                needed.update(re.findall(r"\w+", statement))
                kept.append(statement)
        return kept[::-1]


def indices(count: int, stem: str = "i") -> tuple[str, ...]:
    return tuple(f"{stem}{number}" for number in range(count))


def subscripted(name: str, subscripts: Sequence[str]) -> str:
    return f"{name}[{', '.join(subscripts)}]" if subscripts else name


def zero_of(type: Type) -> str:
    return "false" if type is Type.BOOL else "0"
