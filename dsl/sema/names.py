"""Name resolution, and the errors and warnings that hold for any arguments, even in branches that are never taken."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from akg.dsl.errors import CompileError, Diagnostic, suggestion
from akg.dsl.ir.types import Type
from akg.dsl.sema.builtin_names import BUILTIN_NAMES
from akg.dsl.sema.diagnostics import SourceError
from akg.dsl.sema.habits import INSTEAD_OF, powers_spelt_as_xor
from akg.dsl.sema.parameters import is_attribute
from akg.dsl.sema.units import DeclaredOperator, SourceUnit, once_per_unit
from akg.dsl.syntax import nodes

MAX_CALL_DEPTH = 32


def operator_named(unit: SourceUnit, name: str) -> DeclaredOperator | None:
    """A user's operator shadows a built-in, which shadows a library operator."""
    is_builtin = name in BUILTIN_NAMES
    return unit.find(name, in_library=not is_builtin, own=not (is_builtin and unit.is_library))


def callee_of(unit: SourceUnit, name: str) -> DeclaredOperator | Type | str:
    if operator := operator_named(unit, name):
        return operator
    if name in BUILTIN_NAMES:
        return next((type for type in Type if type == name), name)
    hint = INSTEAD_OF.get(name) or suggestion(name, [*unit.visible_names(), *BUILTIN_NAMES])
    raise SourceError(f"there is no operator `{name}`", hint)


def read_only(name: str) -> SourceError:
    return SourceError(f"`{name}` is an input, which is read-only", f"declare it `inout {name}`, or write to a local")


def callees_in(unit: SourceUnit, root: nodes.Node) -> Iterator[DeclaredOperator]:
    """The operators that some source calls, once for each call."""
    for part in nodes.walk(root):
        with suppress(CompileError):
            if isinstance(part, nodes.Operation) and part.operator == "@":
                yield unit.environment.library["matmul"]
            elif isinstance(part, nodes.Call) and (callee := operator_named(unit, part.name)):
                yield callee


def reachable_from(operator: DeclaredOperator) -> set[DeclaredOperator]:
    """The operator itself, and every operator that it calls, however indirectly."""
    found, pending = {operator}, [operator]
    while pending:
        caller = pending.pop()
        known = _direct_callees(caller.unit)
        if caller not in known:
            known[caller] = set(callees_in(caller.unit, caller.syntax))
        pending += known[caller] - found
        found |= known[caller]
    return found


@once_per_unit
def _direct_callees(unit: SourceUnit) -> dict[DeclaredOperator, set[DeclaredOperator]]:
    """A cache, which `reachable_from` fills."""
    return {}


def expanded_calls(
    operator: DeclaredOperator,
    known: dict[DeclaredOperator, int],
    depth: int = 0,
    arm: Callable[[Iterable[int]], int] = min,
) -> int:
    """A lower bound on the calls of users' operators that one call expands to. With `arm=max`, an upper bound."""

    def calls_in(part: nodes.Node) -> int:
        match part:
            case nodes.Branch():
                return arm(sum(map(calls_in, body)) for body in (part.then, part.otherwise))
            case nodes.Loop() | nodes.While():
                return sum(map(calls_in, part.body))
        return sum(expanded_calls(callee, known, depth + 1, arm) for callee in callees_in(operator.unit, part))

    if operator not in known:
        known[operator] = 1  # Recursion is reported where it happens.
        if depth <= MAX_CALL_DEPTH and not operator.unit.is_library:
            known[operator] += sum(map(calls_in, operator.syntax.body))
    return known[operator]


def errors_in(unit: SourceUnit, syntax: nodes.Operator | nodes.Rewrite) -> Iterator[Diagnostic]:
    """Names that nothing defines, operators that do not exist, and writes to inputs."""
    outputs = syntax.outputs if isinstance(syntax, nodes.Operator) else ()
    parts, generics = list(nodes.walk(syntax)), [generic.name for generic in syntax.generics]
    defined = {"pi", *Type, *generics, *_bound_in(syntax), *(p.name for p in syntax.parameters + outputs)}
    defined |= {part.name for part in nodes.walk(*syntax.parameters) if isinstance(part, nodes.Name | nodes.Dots)}
    if any(isinstance(part, nodes.Backward) for part in parts):
        defined |= {f"grad_{output.name}" for output in outputs}
    ranges = [part.values for part in parts if isinstance(part, nodes.Range)]
    named = generics + [p.name for p in syntax.parameters if p.annotation and p.annotation.name == "str"]
    for part in parts:
        if isinstance(part, nodes.Name) and part.name not in defined:
            yield Diagnostic(part.span, f"`{part.name}` is not defined", suggestion(part.name, defined))
        elif isinstance(part, nodes.Call) and part.name not in named and not (part.name == "range" and part in ranges):
            try:
                callee = callee_of(unit, part.name)
                if isinstance(callee, DeclaredOperator) and any(
                    other.syntax is syntax for other in reachable_from(callee)
                ):
                    raise SourceError(f"`{syntax.name}` calls itself, and operators cannot recurse", "use a `for` loop")
            except SourceError as error:
                yield error.at(part.span)
            except CompileError:
                continue  # The callee's own error is reported where it is defined.
    inputs = [parameter.name for parameter in syntax.parameters if not parameter.inout and not is_attribute(parameter)]
    for target in nodes.writes_in(syntax):
        if target.name in inputs and isinstance(target, nodes.Name):
            yield read_only(target.name).at(target.span)


def _bound_in(root: nodes.Node) -> list[str]:
    """The locals and indices."""
    parts = list(nodes.walk(root))
    targets = [target for part in parts if isinstance(part, nodes.Assignment) for target in part.targets]
    return [*nodes.names_in(*targets), *(part.name for part in parts if isinstance(part, nodes.Range | nodes.Local))]


def warnings(operator: nodes.Operator) -> Iterator[Diagnostic]:
    """Likely typos."""
    yield from powers_spelt_as_xor(operator)
    parts = list(nodes.walk(*operator.body))
    writes = list(nodes.writes_in(*operator.body))
    written = set(writes)
    read = {part.name for part in parts if isinstance(part, nodes.Name | nodes.Dots) and part not in written}
    declared = {*(p.name for p in operator.parameters + operator.outputs), *nodes.names_in(*operator.parameters)}
    if nodes.backward_of(operator):
        declared |= {f"grad_{parameter.name}" for parameter in operator.parameters}
    for name, place in {write.name: write for write in reversed(writes)}.items():
        if name not in read and name not in declared and not name.startswith("_"):
            yield Diagnostic(
                place.span, f"`{name}` is never read", f"remove it, or call it `_{name}`", severity="warning"
            )
    bound = {*declared, *(write.name for write in writes)}
    bound |= {part.name for loop in parts if isinstance(loop, nodes.Loop) for part in loop.ranges}
    attributes = {p.name for p in operator.parameters if is_attribute(p)}
    for part in parts:
        if not isinstance(part, nodes.Assignment) or part.operator:  # `*=` reads its target, which has every index
            continue
        bases = [nodes.base_of(read) for read in nodes.walk(part.value) if isinstance(read, nodes.Subscript)]
        if set(nodes.names_in(*bases)) - attributes:
            for name in nodes.names_in(*part.targets):
                if name not in bound and name not in nodes.names_in(part.value):
                    yield Diagnostic(part.span, f"the right side ignores the index `{name}`", severity="warning")
