"""Everything that `akg check` reports about a Unit."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

from akg.dsl.check import expressions, fusion_rules, instances, names, trials
from akg.dsl.check.arguments import Argument
from akg.dsl.check.builder import MAX_CALLS, TOO_LARGE, Builder
from akg.dsl.check.declarations import faults_of
from akg.dsl.check.faults import Disproof, Fault, Misfit, Unmet, kind_of, listed
from akg.dsl.check.frame import Frame
from akg.dsl.check.instances import Example
from akg.dsl.check.operator import Operator, has_dots, is_attribute
from akg.dsl.check.specialise import elaborate
from akg.dsl.check.unit import Unit
from akg.dsl.check.values import from_index
from akg.dsl.errors import CompileError, Diagnostic
from akg.dsl.ir.index import index, symbol
from akg.dsl.ir.types import Type
from akg.dsl.syntax import nodes

_STAND_INS = {"float": 0.5, "bool": True}  # for attributes with no default


def check(unit: Unit) -> list[Diagnostic]:
    """The errors and warnings of the unit, its imports and the rule files, in the order of the source."""
    found = [fault for source in unit.sources for fault in source.load_faults]
    for file in dict.fromkeys([*unit.members, *(source for source in unit.sources if not source.is_library)]):
        found += sorted(_check_file(file, unit), key=lambda d: (d.span.file, d.span.line) if d.span else ("", 0))
    # A fault that several instances or passes find is told once.
    unique: dict[object, Diagnostic] = {}
    for diagnostic in found:
        span = diagnostic.span
        key = (span.file, span.line, span.column, diagnostic.severity) if span else diagnostic
        unique.setdefault(diagnostic if diagnostic.severity == "warning" else key, diagnostic)
    return list(unique.values())


def _faults(action: Callable[..., object], *arguments: object) -> list[Diagnostic]:
    try:
        action(*arguments)
    except CompileError as error:
        return list(error.diagnostics)
    return []


def _check_file(file: Unit, user: Unit) -> Iterator[Diagnostic]:
    if oversized := _oversized(file):  # their callees are nearly as large, and would take minutes to prove
        yield oversized
        return
    seen = set()
    for chunk in file.chunks:
        if faults := _faults(file.parsed, chunk):
            yield from faults
            continue
        for node in file.parsed(chunk):
            if isinstance(node, nodes.Operator | nodes.Kernel | nodes.Rewrite | nodes.Fusion):
                if (type(node), node.name) in seen:
                    yield Diagnostic(node.span, f"`{node.name}` is defined twice", "rename one")
                    continue
                seen.add((type(node), node.name))
            yield from _faults(expressions.located, node, _check_declaration, file, user, node)
    with suppress(CompileError):
        kernels = Counter(kernel.name for kernel in file.kernels)
        for kernel in file.kernels:
            if kernels[kernel.name] > 1 and kernel.span == kernel.operator.span:
                yield Diagnostic(
                    kernel.span, f"`{kernel.name}` is its own kernel, and also the name of another", "rename one"
                )


def _oversized(file: Unit) -> Diagnostic | None:
    """The first operator whose calls multiply beyond the limit."""
    most: dict[Operator, int] = {}
    for chunk in file.chunks:
        with suppress(CompileError):
            for node in file.parsed(chunk):
                if (
                    isinstance(node, nodes.Operator)
                    and names.expansion(operator := file.own(node.name), most, arm=max) > MAX_CALLS
                ):
                    if names.expansion(operator, {}) > MAX_CALLS or TOO_LARGE in [f.cause for f in _prove(operator)]:
                        return Diagnostic(operator.span, TOO_LARGE)
    return None


def _check_declaration(file: Unit, user: Unit, node: nodes.Node) -> None:
    match node:
        case nodes.Operator(name=name):
            operator = file.own(name)
            if found := [*_prove(operator), *names.faults_in(file, node), *names.warnings(node)]:
                raise CompileError(found)
        case nodes.Kernel() | nodes.Example():
            _check_instance(file, node)
        case nodes.Fusion():
            fusion_rules.fusion_rule(file, node, user)
        case nodes.Rewrite():
            if found := faults_of(node) or list(names.faults_in(file, node)):
                raise CompileError(found)
            trials.try_rewrite(file, node)


def _check_instance(file: Unit, node: nodes.Kernel | nodes.Example) -> None:
    instance = instances.kernel(file, node, "") if isinstance(node, nodes.Kernel) else instances.example(file, node)
    operator = instance.operator
    frame = Frame(Builder(operator.span), operator.unit, rules=operator.unit.rewrites)
    try:
        program = elaborate(operator, instance.specs if isinstance(instance, Example) else instance.arguments, frame)
    except CompileError as error:
        raise CompileError(
            replace(fault, span=node.span, notes=(*fault.notes, f"at {fault.span}"))
            if issubclass(kind_of(fault), Misfit)
            else fault
            for fault in error.diagnostics
        ) from None
    if isinstance(instance, Example):
        results = [parameter.tensor for parameter in program.interface.parameters if parameter.role != "in"]
        for tensor, expected in zip(results, instance.expected, strict=True):
            if tensor.shape != tuple(map(index, expected.shape)):
                raise Fault(f"`{tensor.name}` has the shape {listed(tensor.shape)}, not {listed(expected.shape)}")


def _prove(operator: Operator) -> list[Diagnostic]:
    """The faults of the most general instance. There are none if the operator plainly is not meant for that one."""
    attempts = _general_instances(operator)
    if (first := next(attempts, None)) is None:
        return []
    faults = _faults(elaborate, operator, first)
    if not faults or any(kind_of(fault) is Disproof or fault.cause == TOO_LARGE for fault in faults):
        return faults
    for arguments in attempts:
        other = _faults(elaborate, operator, arguments)
        if all(kind_of(fault) is Disproof for fault in other):
            return other
    syntax = operator.syntax
    varies = syntax.generics or any(is_attribute(p) for p in syntax.parameters) or has_dots(syntax)
    if varies and (kind_of(faults[0]) is Unmet or _has_sound_instance(operator)):
        return []
    return faults


def _general_instances(operator: Operator) -> Iterator[dict[str, Argument]]:
    """The instance that is proven, then those of other ranks and types to fall back on."""
    syntax, given = operator.syntax, {}
    used = nodes.names_in(*syntax.body)
    for parameter in syntax.parameters:
        if parameter.annotation and is_attribute(parameter) and not parameter.default:
            if parameter.annotation.name == "int" and parameter.name not in used:
                given[parameter.name] = from_index(symbol(parameter.name))  # It is only a size.
            elif parameter.annotation.name in _STAND_INS:
                given[parameter.name] = _STAND_INS[parameter.annotation.name]
    integers = {generic.name: Type.I64 for generic in syntax.generics if generic.kind in ("number", "any")}
    bools = {generic.name: Type.BOOL for generic in syntax.generics if generic.kind == "any"}
    for types in [{}, *filter(None, [integers, bools])]:
        for rank in (1, 2, 3, 4) if has_dots(syntax) else (1,):
            if (arguments := instances.general_arguments(operator.unit, syntax, given | types, rank)) is not None:
                yield arguments


def _has_sound_instance(operator: Operator) -> bool:
    unit = operator.unit
    lines: list[nodes.Kernel | nodes.Example] = []
    lines += [node for node, _ in unit.declarations(nodes.Kernel, "kernel") if node.operator.name == operator.name]
    for node, _ in unit.declarations(nodes.Example, "example"):
        lines += [node] if any(isinstance(p, nodes.Call) and p.name == operator.name for p in nodes.walk(node)) else []
    return any(not _faults(expressions.located, node, _check_instance, unit, node) for node in lines)
