"""Everything that `akg check` reports about a SourceUnit."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from akg.dsl.check import trials
from akg.dsl.elaborate import fusion_rules, instances
from akg.dsl.elaborate.builder import MAX_CALLS, TOO_LARGE, ProgramBuilder
from akg.dsl.elaborate.frame import CallFrame
from akg.dsl.elaborate.instances import ExampleInstance, kernels_of
from akg.dsl.elaborate.specialise import elaborate
from akg.dsl.elaborate.walker import expressions
from akg.dsl.elaborate.walker.rewrites import rewrites_of
from akg.dsl.errors import CompileError, Diagnostic
from akg.dsl.ir.index import index, symbol
from akg.dsl.ir.types import Type
from akg.dsl.sema import names
from akg.dsl.sema.arguments import Argument
from akg.dsl.sema.declarations import signature_errors
from akg.dsl.sema.diagnostics import ArgumentMismatch, Counterexample, FailedPrecondition, SourceError, kind_of, listed
from akg.dsl.sema.parameters import has_dots, is_attribute
from akg.dsl.sema.units import DeclaredOperator, SourceUnit, once_per_unit
from akg.dsl.sema.values import SourceValue, from_index
from akg.dsl.syntax import nodes
from akg.dsl.syntax.tokens import Chunk

_PLACEHOLDERS = {"float": 0.5, "bool": True}  # for attributes with no default


def check(unit: SourceUnit) -> list[Diagnostic]:
    """The errors and warnings of the unit, its imports and the rule files, in the order of the source."""
    found = [diagnostic for source in unit.sources for diagnostic in source.load_errors]
    for file in dict.fromkeys([*unit.members, *(source for source in unit.sources if not source.is_library)]):
        found += sorted(_check_file(file, unit), key=lambda d: (d.span.file, d.span.line) if d.span else ("", 0))
    return without_repeats(found)


def without_repeats(found: Iterable[Diagnostic]) -> list[Diagnostic]:
    """An error that several instances or passes find is reported once."""
    unique: dict[object, Diagnostic] = {}
    for diagnostic in found:
        span = diagnostic.span
        key = (span.file, span.line, span.column, diagnostic.severity) if span else diagnostic
        unique.setdefault(diagnostic if diagnostic.severity == "warning" else key, diagnostic)
    return list(unique.values())


def _errors(action: Callable[..., object], *arguments: object) -> list[Diagnostic]:
    try:
        action(*arguments)
    except CompileError as error:
        return list(error.diagnostics)
    return []


def _check_file(file: SourceUnit, user: SourceUnit) -> Iterator[Diagnostic]:
    if oversized := _oversized(file):  # their callees are nearly as large, and would take minutes to prove
        yield oversized
        return
    yield from check_names(file)
    for chunk in file.chunks:
        yield from check_chunk(file, user, chunk)


def check_chunk(file: SourceUnit, user: SourceUnit, chunk: Chunk) -> list[Diagnostic]:
    """The findings in one stretch of a file, which is mostly one declaration. `user` is the unit that imports it."""
    return _errors(file.parsed, chunk) or [
        diagnostic
        for node in file.parsed(chunk)
        for diagnostic in _errors(expressions.located, node, _check_declaration, file, user, node)
    ]


def check_names(file: SourceUnit) -> Iterator[Diagnostic]:
    """The names that several declarations take."""
    seen = set()
    for chunk in file.chunks:
        for node in [] if _errors(file.parsed, chunk) else file.parsed(chunk):
            if isinstance(node, nodes.Operator | nodes.Kernel | nodes.Rewrite | nodes.Fusion):
                if (type(node), node.name) in seen:
                    yield Diagnostic(node.span, f"`{node.name}` is defined twice", "rename one")
                seen.add((type(node), node.name))
    with suppress(CompileError):
        kernels = Counter(kernel.name for kernel in kernels_of(file))
        for kernel in kernels_of(file):
            if kernels[kernel.name] > 1 and kernel.span == kernel.operator.span:
                yield Diagnostic(
                    kernel.span, f"`{kernel.name}` is its own kernel, and also the name of another", "rename one"
                )


def _oversized(file: SourceUnit) -> Diagnostic | None:
    """The first operator whose calls multiply beyond the limit."""
    most: dict[DeclaredOperator, int] = {}
    for chunk in file.chunks:
        with suppress(CompileError):
            for node in file.parsed(chunk):
                if (
                    isinstance(node, nodes.Operator)
                    and names.expanded_calls(operator := file.own(node.name), most, arm=max) > MAX_CALLS
                ):
                    if names.expanded_calls(operator, {}) > MAX_CALLS or TOO_LARGE in [
                        f.cause for f in _prove(operator)
                    ]:
                        return Diagnostic(operator.span, TOO_LARGE)
    return None


def _check_declaration(file: SourceUnit, user: SourceUnit, node: nodes.Node) -> None:
    match node:
        case nodes.Operator(name=name):
            operator = file.own(name)
            if found := [*_prove(operator), *names.errors_in(file, node), *names.warnings(node)]:
                raise CompileError(found)
        case nodes.Kernel() | nodes.Example():
            _check_instance(file, node)
        case nodes.Fusion():
            fusion_rules.fusion_rule(file, node, user)
        case nodes.Rewrite():
            if found := signature_errors(node) or list(names.errors_in(file, node)):
                raise CompileError(found)
            trials.try_rewrite(file, node)


def _check_instance(file: SourceUnit, node: nodes.Kernel | nodes.Example) -> None:
    instance = instances.kernel(file, node, "") if isinstance(node, nodes.Kernel) else instances.example(file, node)
    operator = instance.operator
    frame = CallFrame(ProgramBuilder(operator.span), operator.unit, rules=rewrites_of(operator.unit))
    frame.builder.is_marked = bool(nodes.backward_of(operator.syntax))
    try:
        program = elaborate(
            operator, instance.specs if isinstance(instance, ExampleInstance) else instance.arguments, frame
        )
    except CompileError as error:
        raise CompileError(
            replace(diagnostic, span=node.span, notes=(*diagnostic.notes, f"at {diagnostic.span}"))
            if issubclass(kind_of(diagnostic), ArgumentMismatch)
            else diagnostic
            for diagnostic in error.diagnostics
        ) from None
    if isinstance(instance, ExampleInstance):
        results = [parameter.tensor for parameter in program.interface.parameters if parameter.role != "in"]
        for tensor, expected in zip(results, instance.expected, strict=True):
            if tensor.shape != tuple(map(index, expected.shape)):
                raise SourceError(f"`{tensor.name}` has the shape {listed(tensor.shape)}, not {listed(expected.shape)}")


def likely_errors(file: SourceUnit, chunk: Chunk) -> list[Diagnostic]:
    """Those of each operator's most general instance. They come quickly, but another instance may be sound."""
    with suppress(CompileError):
        found = [diagnostic for name in chunk.operators for diagnostic in _general_errors(file.own(name))]
        return [diagnostic for diagnostic in found if kind_of(diagnostic) is not FailedPrecondition]
    return []


def _general_errors(operator: DeclaredOperator) -> list[Diagnostic]:
    known = _known_errors(operator.unit)
    if operator not in known:
        first = next(general_instances(operator), None)
        known[operator] = [] if first is None else _errors(_elaborate_whole, operator, first)
    return known[operator]


@once_per_unit
def _known_errors(unit: SourceUnit) -> dict[DeclaredOperator, list[Diagnostic]]:
    """A cache, which `_general_errors` fills."""
    return {}


def _prove(operator: DeclaredOperator) -> list[Diagnostic]:
    """The errors of the most general instance, unless they only show that the operator is meant for other instances."""
    errors, attempts = _general_errors(operator), islice(general_instances(operator), 1, None)
    if not errors or any(
        kind_of(diagnostic) is Counterexample or diagnostic.cause == TOO_LARGE for diagnostic in errors
    ):
        return errors
    misnamed = {diagnostic.span for diagnostic in names.errors_in(operator.unit, operator.syntax)}
    # No other rank or type mends a wrong name, which is what an editor sees most of the time.
    for arguments in attempts if misnamed.isdisjoint(diagnostic.span for diagnostic in errors) else ():
        other = _errors(_elaborate_whole, operator, arguments)
        if all(kind_of(diagnostic) is Counterexample for diagnostic in other):
            return other
    syntax = operator.syntax
    varies = syntax.generics or any(is_attribute(p) for p in syntax.parameters) or has_dots(syntax)
    if varies and (kind_of(errors[0]) is FailedPrecondition or _has_sound_instance(operator)):
        return []
    return errors


def _elaborate_whole(operator: DeclaredOperator, arguments: dict[str, Argument]) -> None:
    """With its `backward` block, if it has one."""
    frame = CallFrame(ProgramBuilder(operator.span), operator.unit)
    frame.builder.is_marked = bool(nodes.backward_of(operator.syntax))
    elaborate(operator, arguments, frame)


def general_instances(operator: DeclaredOperator) -> Iterator[dict[str, Argument]]:
    """The most general instance, then fallbacks with other ranks and types."""
    syntax = operator.syntax
    given: dict[str, SourceValue] = {}
    used = nodes.names_in(*syntax.body)
    for parameter in syntax.parameters:
        if parameter.annotation and is_attribute(parameter) and not parameter.default:
            if parameter.annotation.name == "int" and parameter.name not in used:
                given[parameter.name] = from_index(symbol(parameter.name))  # It is only a size.
            elif parameter.annotation.name in _PLACEHOLDERS:
                given[parameter.name] = _PLACEHOLDERS[parameter.annotation.name]
    integers = {generic.name: Type.I64 for generic in syntax.generics if generic.kind in ("number", "any")}
    bools = {generic.name: Type.BOOL for generic in syntax.generics if generic.kind == "any"}
    for types in [{}, *filter(None, [integers, bools])]:
        for rank in (1, 2, 3, 4) if has_dots(syntax) else (1,):
            if (arguments := instances.general_arguments(operator.unit, syntax, {**given, **types}, rank)) is not None:
                yield arguments


def _has_sound_instance(operator: DeclaredOperator) -> bool:
    unit = operator.unit
    lines: list[nodes.Kernel | nodes.Example] = []
    lines += [node for node, _ in unit.declarations(nodes.Kernel, "kernel") if node.operator.name == operator.name]
    for node, _ in unit.declarations(nodes.Example, "example"):
        lines += [node] if any(isinstance(p, nodes.Call) and p.name == operator.name for p in nodes.walk(node)) else []
    return any(not _errors(expressions.located, node, _check_instance, unit, node) for node in lines)
