"""A source file with all that it can see. Declarations are parsed when they are first needed."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from akg.dsl.check.declarations import faults_of
from akg.dsl.check.operator import Operator
from akg.dsl.errors import CompileError, Diagnostic
from akg.dsl.rules import FusionRule
from akg.dsl.syntax import nodes, source, tokens

if TYPE_CHECKING:
    from akg.dsl.check.instances import Example, Kernel
    from akg.dsl.check.loading import Environment
    from akg.dsl.check.rewrites import Rule

Declaration = TypeVar("Declaration", bound=nodes.Node)


class Operators(Mapping[str, Operator]):
    """Operators by name, each parsed when it is looked up."""

    def __init__(self, homes: Mapping[str, Unit]) -> None:
        self.homes = homes

    def __getitem__(self, name: str) -> Operator:
        return self.homes[name].own(name)

    def __contains__(self, name: object) -> bool:
        return name in self.homes

    def __iter__(self) -> Iterator[str]:
        return iter(self.homes)

    def __len__(self) -> int:
        return len(self.homes)


class Unit:
    def __init__(self, name: str, text: str, environment: Environment, path: Path | None = None) -> None:
        self.name, self.text, self.environment, self.path = name, text, environment, path
        self.is_library = False
        self.imports: list[Unit] = []
        self.members: list[Unit] = [self]  # the files whose declarations count as this unit's own
        self.load_faults: list[Diagnostic] = []
        self.chunks = tokens.chunks_of(name, source.lines_of(text))
        self._defining: dict[str, tokens.Chunk] = {}
        for chunk in self.chunks:
            for operator in chunk.operators:
                self._defining.setdefault(operator, chunk)
        self._parsed: dict[int, list[nodes.Node]] = {}
        self._operators: dict[str, Operator] = {}

    def parsed(self, chunk: tokens.Chunk) -> list[nodes.Node]:
        if chunk.start not in self._parsed:
            from akg.dsl.syntax.parser import parse

            self._parsed.setdefault(chunk.start, parse(chunk))
        return self._parsed[chunk.start]

    def declarations(self, kind: type[Declaration], *words: str) -> Iterator[tuple[Declaration, str]]:
        """The declarations of one kind that parse, with their documentation."""
        for chunk in self.chunks:
            if not self.is_library or chunk.word in words:
                try:
                    found = self.parsed(chunk)
                except CompileError:
                    continue
                yield from ((node, chunk.doc) for node in found if isinstance(node, kind))

    def own(self, name: str) -> Operator:
        if name not in self._operators:
            chunk = self._defining[name]
            found = [node for node in self.parsed(chunk) if isinstance(node, nodes.Operator) and node.name == name]
            if faults := faults_of(found[0]) if found else [Diagnostic(None, f"`{name}` is not a whole declaration")]:
                raise CompileError(faults)
            self._operators.setdefault(name, Operator(found[0], chunk.doc, self))
        return self._operators[name]

    @cached_property
    def operators(self) -> Operators:
        return Operators({name: unit for unit in self.members for name in unit._defining})

    @cached_property
    def reached(self) -> list[Unit]:
        """This unit and all that it imports, nearest first."""
        units = [self]
        for unit in units:
            units += [other for other in dict.fromkeys(unit.imports) if other not in units]
        return units

    def find(self, name: str, in_library: bool = True, own: bool = True) -> Operator | None:
        tables = [unit.operators for unit in self.reached] * own + [self.environment.library] * in_library
        return next((table[name] for table in tables if name in table), None)

    def visible_names(self) -> list[str]:
        return [*(name for unit in self.reached for name in unit.operators), *self.environment.library]

    @cached_property
    def sources(self) -> list[Unit]:
        """Every unit whose rules are in force here."""
        roots = [self, *self.environment.rule_units, *self.environment.library_units]
        return list(dict.fromkeys(unit for root in roots for unit in root.reached))

    @property
    def files(self) -> tuple[Path, ...]:
        return tuple(unit.path for unit in self.sources if unit.path)

    @cached_property
    def fingerprint(self) -> str:
        return hashlib.sha256("\0".join(unit.text for unit in self.sources).encode(errors="replace")).hexdigest()

    @cached_property
    def fusion_rules(self) -> tuple[FusionRule, ...]:
        from akg.dsl.check.fusion_rules import fusion_rule

        found = ((unit, node) for unit in self.sources for node, _ in unit.declarations(nodes.Fusion, "fuse", "split"))
        return tuple(fusion_rule(unit, node, self) for unit, node in found)

    @cached_property
    def kernels(self) -> tuple[Kernel, ...]:
        from akg.dsl.check.instances import kernels_of

        return tuple(kernel for unit in self.members for kernel in kernels_of(unit))

    @cached_property
    def examples(self) -> tuple[Example, ...]:
        from akg.dsl.check.instances import example

        return tuple(
            example(unit, node) for unit in self.members for node, _ in unit.declarations(nodes.Example, "example")
        )

    @cached_property
    def rewrites(self) -> tuple[Rule, ...]:
        from akg.dsl.check.rewrites import rules_of

        return rules_of(self)
