"""Everything that `akg check` reports about a Unit."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from akg.dsl.check import fusion_rules, instances, statements, trials
from akg.dsl.check.declarations import faults_of
from akg.dsl.check.operator import Operator
from akg.dsl.check.specialise import specialise
from akg.dsl.check.unit import Unit
from akg.dsl.errors import CallError, CompileError, Diagnostic, Span
from akg.dsl.syntax import nodes


def check(unit: Unit) -> list[Diagnostic]:
    """The errors and warnings of the unit, its imports and the rule files, in the order of the source."""
    found = [fault for source in unit.sources for fault in source.load_faults]
    for file in dict.fromkeys([*unit.members, *(source for source in unit.sources if not source.is_library)]):
        found += sorted(_check_file(file, unit), key=lambda d: (d.span.file, d.span.line) if d.span else ("", 0))
    return list({(d.span, d.cause) if d.span else d: d for d in reversed(found)}.values())[::-1]


def _faults(span: Span | None, action: Callable[[], object]) -> list[Diagnostic]:
    try:
        action()
    except CompileError as error:
        return list(error.diagnostics)
    except CallError as error:
        return [Diagnostic(span, str(error))]
    return []


def _check_file(file: Unit, user: Unit) -> Iterator[Diagnostic]:
    seen = set()
    for chunk in file.chunks:
        if faults := _faults(None, partial(file.parsed, chunk)):
            yield from faults
            continue
        for position, node in enumerate(file.parsed(chunk)):
            if isinstance(node, nodes.Operator | nodes.Kernel | nodes.Rewrite | nodes.Fusion):
                if (type(node), node.name) in seen:
                    yield Diagnostic(node.span, f"`{node.name}` is defined twice", "rename one")
                    continue
                seen.add((type(node), node.name))
            if isinstance(node, nodes.Operator):
                if position:
                    yield Diagnostic(node.span, "an operator must start its own line")
                    continue
                yield from _warnings(node)
            yield from _faults(node.span, partial(_check_declaration, file, user, node))


def _check_declaration(file: Unit, user: Unit, node: nodes.Node) -> None:
    match node:
        case nodes.Operator(name=name):
            _prove(file.own(name))
        case nodes.Kernel():
            kernel = instances.kernel(file, node, "")
            specialise(kernel.operator, kernel.arguments)
        case nodes.Example():
            example = instances.example(file, node)
            specialise(example.operator, example.specs)
        case nodes.Fusion():
            fusion_rules.fusion_rule(file, node, user)
        case nodes.Rewrite() if faults := faults_of(node):
            raise CompileError(faults)
        case nodes.Rewrite():
            trials.try_rewrite(file, node)


def _prove(operator: Operator) -> None:
    """Proves the most general instance, if the operator admits it."""
    if (arguments := instances.general_arguments(operator.unit, operator.syntax)) is not None:
        with suppress(CallError):
            specialise(operator, arguments)


def _warnings(operator: nodes.Operator) -> Iterator[Diagnostic]:
    parts = list(nodes.walk(*operator.body))
    assignments = [part for part in parts if isinstance(part, nodes.Assignment)]
    written = {t.value if isinstance(t, nodes.Subscript) else t for part in assignments for t in part.targets}
    read = {part.name for part in parts if isinstance(part, nodes.Name | nodes.Dots) and part not in written}
    declared = {*(p.name for p in operator.parameters + operator.outputs), *nodes.names_in(*operator.parameters)}
    assigned = statements.assigned_names(*operator.body)
    for name, place in assigned.items():
        if name not in read and name not in declared and not name.startswith("_"):
            yield Diagnostic(place.span, f"`{name}` is never read", severity="warning")
    bound = {
        *declared,
        *assigned,
        *(part.name for loop in parts if isinstance(loop, nodes.Loop) for part in loop.ranges),
    }
    for part in assignments:
        if any(isinstance(node, nodes.Subscript) for node in nodes.walk(part.value)):
            for name in nodes.names_in(
                *(item for t in part.targets if isinstance(t, nodes.Subscript) for item in t.items)
            ):
                if name not in bound and name not in nodes.names_in(part.value):
                    yield Diagnostic(part.span, f"the right side ignores the index `{name}`", severity="warning")
