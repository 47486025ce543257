"""Source files and the operators that they declare. A declaration is parsed when it is first needed."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, wraps
from pathlib import Path
from typing import Any, TypeVar, cast

from akg.dsl.errors import CallError, CompileError, Diagnostic, Span
from akg.dsl.sema.declarations import signature_errors
from akg.dsl.sema.diagnostics import ArgumentMismatch
from akg.dsl.sema.parameters import DeclaredParameter, declared_parameter, name_arguments
from akg.dsl.syntax import nodes, source, tokens

Declaration = TypeVar("Declaration", bound=nodes.Node)
Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class DeclaredOperator:
    """An `op` declaration, and the unit in which its names are resolved."""

    syntax: nodes.Operator
    doc: str
    unit: SourceUnit

    @property
    def name(self) -> str:
        return self.syntax.name

    @property
    def span(self) -> Span:
        return self.syntax.span

    @cached_property
    def parameters(self) -> tuple[DeclaredParameter, ...]:
        return tuple(map(declared_parameter, self.syntax.parameters))

    @cached_property
    def outputs(self) -> tuple[DeclaredParameter, ...]:
        return tuple(map(declared_parameter, self.syntax.outputs))

    @property
    def signature(self) -> str:
        generics = ", ".join(f"{generic.name}: {generic.kind}" for generic in self.syntax.generics)
        inputs, outputs = (", ".join(each.text for each in side) for side in (self.parameters, self.outputs))
        return f"{self.name}{generics and f'[{generics}]'}({inputs}){outputs and f' -> ({outputs})'}"

    def bind(self, positional: Sequence[Any], named: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments of a call by name, in the order of the parameters."""
        try:
            given = name_arguments([parameter.name for parameter in self.parameters], positional, named)
            for parameter in self.parameters:
                if parameter.name not in given and not parameter.optional:
                    raise ArgumentMismatch(f"the argument `{parameter.text}` is missing")
        except ArgumentMismatch as mismatch:
            raise self.call_error(mismatch) from None
        return {parameter.name: given[parameter.name] for parameter in self.parameters if parameter.name in given}

    def call_error(self, mismatch: ArgumentMismatch) -> CallError:
        return CallError(f"{self.name}: {mismatch.cause}" + (f"; {mismatch.fix}" if mismatch.fix else ""))

    @cached_property
    def reassigned(self) -> frozenset[str]:
        """The names that the body writes in more than one place."""
        writes = Counter(target.name for target in nodes.writes_in(*self.syntax.body))
        return frozenset(name for name, count in writes.items() if count > 1)


class OperatorTable(Mapping[str, DeclaredOperator]):
    """OperatorTable by name, each parsed when it is looked up."""

    def __init__(self, declared_in: Mapping[str, SourceUnit]) -> None:
        self.declared_in = declared_in

    def __getitem__(self, name: str) -> DeclaredOperator:
        return self.declared_in[name].own(name)

    def __contains__(self, name: object) -> bool:
        return name in self.declared_in

    def __iter__(self) -> Iterator[str]:
        return iter(self.declared_in)

    def __len__(self) -> int:
        return len(self.declared_in)


@dataclass(eq=False)
class Environment:
    """What every unit of one load sees without importing it."""

    library_units: list[SourceUnit] = field(default_factory=list)
    rule_units: list[SourceUnit] = field(default_factory=list)
    library: OperatorTable = field(default_factory=lambda: OperatorTable({}))


class SourceUnit:
    """One source file or text, with its imports."""

    def __init__(self, name: str, text: str, environment: Environment, path: Path | None = None) -> None:
        self.name, self.text, self.environment, self.path = name, text, environment, path
        self.is_library = False
        self.imports: list[SourceUnit] = []
        self.members: list[SourceUnit] = [self]  # the files whose declarations count as this unit's own
        self.load_errors: list[Diagnostic] = []
        self.chunks = tokens.chunks_of(name, source.lines_of(text))
        self._defining: dict[str, tokens.Chunk] = {}
        for chunk in self.chunks:
            for operator in chunk.operators:
                self._defining.setdefault(operator, chunk)
        self.memo: dict[object, object] = {}  # see `once_per_unit`
        self._parsed: dict[int, list[nodes.Node]] = {}
        self._operators: dict[str, DeclaredOperator] = {}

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

    def own(self, name: str) -> DeclaredOperator:
        """An operator that this file itself declares. Raises CompileError if its syntax or signature is wrong."""
        if name not in self._operators:
            chunk = self._defining[name]
            found = [node for node in self.parsed(chunk) if isinstance(node, nodes.Operator) and node.name == name]
            if (
                errors := signature_errors(found[0])
                if found
                else [Diagnostic(None, f"`{name}` is not a whole declaration")]
            ):
                raise CompileError(errors)
            self._operators.setdefault(name, DeclaredOperator(found[0], chunk.doc, self))
        return self._operators[name]

    @cached_property
    def operators(self) -> OperatorTable:
        return OperatorTable({name: unit for unit in self.members for name in unit._defining})

    @cached_property
    def reached(self) -> list[SourceUnit]:
        """This unit and all that it imports, directly or not, nearest first."""
        units = [self]
        for unit in units:
            units += [other for other in dict.fromkeys(unit.imports) if other not in units]
        return units

    def find(self, name: str, in_library: bool = True, own: bool = True) -> DeclaredOperator | None:
        tables = [unit.operators for unit in self.reached] * own + [self.environment.library] * in_library
        return next((table[name] for table in tables if name in table), None)

    def visible_names(self) -> list[str]:
        return [*(name for unit in self.reached for name in unit.operators), *self.environment.library]

    @cached_property
    def sources(self) -> list[SourceUnit]:
        """Every unit whose rules are in force here."""
        roots = [self, *self.environment.rule_units, *self.environment.library_units]
        return list(dict.fromkeys(unit for root in roots for unit in root.reached))

    @property
    def files(self) -> tuple[Path, ...]:
        return tuple(unit.path for unit in self.sources if unit.path)

    @cached_property
    def fingerprint(self) -> str:
        return hashlib.sha256("\0".join(unit.text for unit in self.sources).encode(errors="replace")).hexdigest()


def once_per_unit(function: Callable[[SourceUnit], Result]) -> Callable[[SourceUnit], Result]:
    """Memoises a function in the unit itself, so that the result is freed with the unit."""

    @wraps(function)
    def memoised(unit: SourceUnit) -> Result:
        if memoised not in unit.memo:
            unit.memo.setdefault(memoised, function(unit))
        return cast(Result, unit.memo[memoised])

    return memoised
