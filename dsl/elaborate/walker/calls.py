"""Calls of infix and prefix operators, built-ins and declared operators. A declared operator is expanded in place."""

from __future__ import annotations

import inspect
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial, reduce
from typing import TypeVar

from akg.dsl.elaborate import builtins
from akg.dsl.elaborate.frame import CallFrame, NeedsStatements
from akg.dsl.elaborate.laziness import deferred
from akg.dsl.elaborate.lifting import lifted
from akg.dsl.elaborate.walker import expressions, rewrites, signature, statements
from akg.dsl.errors import CompileError, Diagnostic, Span
from akg.dsl.ir import marks
from akg.dsl.ir.expression import cast
from akg.dsl.ir.index import Symbol
from akg.dsl.ir.program import Statement
from akg.dsl.ir.types import Scalar, Type
from akg.dsl.sema.builtin_names import BUILTIN_NAMES
from akg.dsl.sema.checks import checked
from akg.dsl.sema.diagnostics import ArgumentMismatch, ErrorDiagnostic, FailedPrecondition, SourceError, kind_of
from akg.dsl.sema.names import MAX_CALL_DEPTH, callee_of, operator_named
from akg.dsl.sema.numbers import (
    ELEMENTWISE,
    INFIX_OPERATORS,
    PREFIX_OPERATORS,
    as_array,
    casted,
    choose,
    common_type,
    operate,
    reinterpreted,
)
from akg.dsl.sema.parameters import name_arguments
from akg.dsl.sema.reductions import REDUCTIONS
from akg.dsl.sema.units import DeclaredOperator, SourceUnit
from akg.dsl.sema.values import (
    Array,
    Element,
    Shape,
    SourceValue,
    TensorVariable,
    Weak,
    as_tuple,
    compute_type,
    element_of,
    expression_of,
    from_array,
    is_number,
    is_tensor,
    shape_of,
    tensors_in,
    type_of,
)
from akg.dsl.sema.wrapping import as_it_wraps
from akg.dsl.syntax import nodes

Item = TypeVar("Item")

# The reductions that also take a list: the operation that folds it, and the identity if an empty list is allowed.
_OVER_LISTS: dict[str, tuple[str, tuple[int, ...]]] = {
    "max": ("max", ()),
    "min": ("min", ()),
    "sum": ("add", (0,)),
    "prod": ("mul", (1,)),
}


def call(frame: CallFrame, node: nodes.Call, stands_alone: bool = False) -> SourceValue:
    if type(name := frame.names.get(node.name)) is str and not _is_callable(frame.unit, node.name):
        return _call_attribute(frame, name, node)
    callee = resolve(frame, node.name)
    evaluate = expressions.operand if callee in builtins.MEASURES else expressions.evaluate
    sources, keywords = split_arguments(node)
    positional = [evaluate(frame, argument) for argument in sources]
    named = {name: evaluate(frame, argument) for name, argument in keywords.items()}
    if not isinstance(callee, DeclaredOperator):
        return _builtin(frame, node.name, callee, positional, named)
    names = [parameter.name for parameter in callee.parameters]
    arguments = name_arguments(names, positional, named)
    if any(parameter.inout for parameter in callee.parameters):
        if not stands_alone or frame.is_elementwise or frame.is_inlined:
            raise SourceError(f"`{callee.name}` updates its arguments, so the call must be a statement of its own")
        _check_updates(frame, callee, arguments, name_arguments(names, sources, keywords))
    return _operator(frame, callee, arguments)


def _is_callable(unit: SourceUnit, name: str) -> bool:
    return name in BUILTIN_NAMES or operator_named(unit, name) is not None


def _call_attribute(frame: CallFrame, name: str, node: nodes.Call) -> SourceValue:
    """Calls the operator that a `str` attribute names, as the outermost caller that knows the name sees it."""
    unit = next((caller.unit for caller in frame.stack if _is_callable(caller.unit, name)), frame.unit)
    if (callee := operator_named(unit, name)) and any(parameter.inout for parameter in callee.parameters):
        raise SourceError(f"`{name}` updates its arguments, so an attribute cannot name it")
    sources, keywords = split_arguments(node)
    positional = [expressions.evaluate(frame, argument) for argument in sources]
    if name in INFIX_OPERATORS and (len(positional) != 2 or keywords):
        raise SourceError(f"`{name}` takes 2 arguments, by position")
    named = {key: expressions.evaluate(frame, argument) for key, argument in keywords.items()}
    return call_by_name(replace(frame, unit=unit), name, positional, named)


def call_by_name(
    frame: CallFrame, name: str, positional: list[SourceValue], named: dict[str, SourceValue]
) -> SourceValue:
    """A call from a Graph, which has no syntax. The name may be that of an infix or prefix operator."""
    if name == "where":
        return elementwise(frame, name, choose, *positional)
    if name in PREFIX_OPERATORS and len(positional) == 1:
        return apply_operator(frame, PREFIX_OPERATORS[name], *positional)
    if name in INFIX_OPERATORS:
        return apply_operator(frame, INFIX_OPERATORS[name], *positional)
    if not isinstance(callee := callee_of(frame.unit, name), DeclaredOperator):
        return _builtin(frame, name, callee, positional, named)
    return _operator(frame, callee, name_arguments([p.name for p in callee.parameters], positional, named))


def resolve(frame: CallFrame, name: str) -> DeclaredOperator | Type | str:
    """What a called name means: a type variable, or else whatever `callee_of` finds."""
    variable = frame.names.get(name)
    if isinstance(variable, TensorVariable) and name not in BUILTIN_NAMES and not frame.unit.find(name):
        raise SourceError(f"`{name}` is a tensor, not an operator", f"subscripts stand in square brackets: `{name}[i]`")
    return variable if isinstance(variable, Type) else callee_of(frame.unit, name)


def builtin_operands(
    function: Callable[..., SourceValue], positional: Sequence[Item], named: Mapping[str, Item]
) -> tuple[Item | Scalar | None, ...]:
    """The arguments of a built-in in the order of its parameters, with the defaults filled in."""
    parameters = _parameters(function)
    given = name_arguments(list(parameters), positional, named)
    for name, parameter in parameters.items():
        if name not in given and parameter.default is parameter.empty:
            raise SourceError(f"the argument `{name}` is missing")
    return tuple(given.get(name, parameter.default) for name, parameter in parameters.items())


@cache
def _parameters(function: Callable[..., SourceValue]) -> dict[str, inspect.Parameter]:
    """By their names in the language. The first Python parameter is the builder, and `from_` spells `from`."""
    return {name.rstrip("_"): p for name, p in list(inspect.signature(function).parameters.items())[1:]}


def apply_operator(frame: CallFrame, name: str, *operands: SourceValue) -> SourceValue:
    """An infix or prefix operator, or an elementwise built-in, by the name of its operation."""
    if name != "matmul":
        operands = tuple(as_it_wraps(name, operand, frame.builder.domain.axes) for operand in operands)
        return elementwise(frame, name, partial(operate, name), *operands)
    matmul, arrays = frame.unit.environment.library["matmul"], [as_array(operand) for operand in operands]
    type = common_type(*arrays)

    def promoted(array: Array) -> Array:
        return (
            array if array.type is type else Array(type, array.shape, lambda at: cast(array.at(at), compute_type(type)))
        )

    return _operator(frame, matmul, {p.name: promoted(a) for p, a in zip(matmul.parameters, arrays, strict=False)})


def elementwise(
    frame: CallFrame, name: str, function: Callable[..., SourceValue], *operands: SourceValue, callee: object = None
) -> SourceValue:
    builder = frame.builder
    if not any(isinstance(o, Array) or (frame.rules and is_tensor(o)) for o in operands):
        return function(*operands)

    def element(at: Shape) -> SourceValue:
        return function(*(element_of(operand, at) for operand in operands))

    def compute() -> SourceValue:
        shape, sample = builder.broadcast(*map(shape_of, operands)), element(())
        if not shape or (name in ("eq", "ne") and None in operands):
            return sample
        array = Array(type_of(sample), shape, lambda at: expression_of(element(at)))
        return builder.result(replace(array, is_weak=not is_tensor(sample) and array.type is not Type.BOOL))

    return rewrites.call_or_rewrite(frame, name, callee or name, operands, compute)


def _check_updates(
    frame: CallFrame, callee: DeclaredOperator, arguments: Mapping[str, SourceValue], sources: Mapping[str, nodes.Node]
) -> None:
    for name in [parameter.name for parameter in callee.parameters if parameter.inout and parameter.name in sources]:
        target = tensors_in(statements.writable(frame, nodes.base_of(sources[name])).view)[-1]
        for other, value in arguments.items():
            if other != name and target in tensors_in(value):
                raise SourceError(f"the `inout` argument `{name}` overlaps `{other}`", "copy that into a local first")


def _operator(frame: CallFrame, operator: DeclaredOperator, arguments: Mapping[str, SourceValue]) -> SourceValue:
    if operator in frame.stack:
        raise SourceError(f"`{operator.name}` calls itself, and operators cannot recurse", "use a `for` loop")
    if len(frame.stack) >= MAX_CALL_DEPTH:
        raise SourceError(f"calls are nested deeper than the limit of {MAX_CALL_DEPTH}")
    builder, syntax, span = frame.builder, operator.syntax, frame.builder.span
    number_types = _number_types(syntax, arguments)
    inner = CallFrame(
        builder, operator.unit, ChainMap(dict(number_types)), (*frame.stack, operator), frame.rules, frame.on_rewrite
    )
    inner = replace(inner, is_inlined=frame.is_elementwise or frame.is_inlined, anchor=frame.anchor)
    try:
        signature.fit(inner, syntax, arguments)
    except ArgumentMismatch as mismatch:
        is_short = any(not p.optional and p.name not in arguments for p in operator.parameters)
        fix = mismatch.fix or f"give every argument that has no default in `{operator.signature}`" * is_short
        raise ArgumentMismatch(f"in this call of `{operator.name}`, {mismatch.cause}", fix) from None

    def expand() -> SourceValue:
        known, claimed = len(builder.diagnostics), len(builder.claims)
        try:
            results = [from_array(replace(view, defining_op=None)) for view in _run(inner, syntax, arguments)]
        except CompileError as error:
            builder.diagnostics += error.diagnostics
        if errors := builder.diagnostics[known:]:
            del builder.diagnostics[known:]
            raise CompileError(_at_call_site(diagnostic, operator, span) for diagnostic in errors)
        if operator.unit.is_library:
            builder.claims[claimed:] = [replace(claim, span=span) for claim in builder.claims[claimed:]]
        if number_types:
            results = [
                Weak(r.expression) if isinstance(r, Element) and r.type in (Type.F64, Type.I64) else r for r in results
            ]
        return results[0] if len(results) == 1 else tuple(results)

    defaults = {p.name: p.default for p in syntax.parameters if p.default and p.name not in arguments}
    operands = [
        expressions.evaluate(inner, defaults[p.name]) if p.name in defaults else arguments[p.name]
        for p in syntax.parameters
    ]
    return rewrites.call_or_rewrite(frame, operator.name, operator, tuple(operands), expand)


def _run(frame: CallFrame, operator: nodes.Operator, arguments: Mapping[str, SourceValue]) -> Sequence[Array]:
    builder, parameters = frame.builder, dict(frame.names)
    emitted: list[Statement] = []
    try:
        with builder.setting(is_lazy=frame.is_inlined, statements=emitted):
            results = statements.run_operator(frame, operator)
    except NeedsStatements:
        assert frame.anchor
        whole = replace(frame, names=ChainMap(parameters), is_inlined=False, anchor=None)
        given = [item for value in arguments.values() for item in as_tuple(value) if isinstance(item, Weak | Element)]
        used = frozenset[Symbol]().union(*(item.expression.symbols for item in given))
        return lifted(builder, frame.anchor, operator.name, used, partial(statements.run_operator, whole, operator))
    kept, views = deferred(emitted, results) if builder.is_lazy else (emitted, results)
    builder.statements += kept
    return views


def _at_call_site(diagnostic: Diagnostic, operator: DeclaredOperator, call: Span) -> Diagnostic:
    """An error within a callee is reported at the call if it is in the library or due to the arguments."""
    kind = ArgumentMismatch if kind_of(diagnostic) is FailedPrecondition else kind_of(diagnostic)
    if not operator.unit.is_library and kind is not ArgumentMismatch:
        return diagnostic
    return ErrorDiagnostic(
        call,
        diagnostic.cause,
        diagnostic.fix,
        (*diagnostic.notes, f"within `{operator.name}`, at {diagnostic.span}"),
        kind=kind,
    )


def split_arguments(node: nodes.Call) -> tuple[list[nodes.Node], dict[str, nodes.Node]]:
    """The arguments by position and by name."""
    positional = [argument for argument in node.arguments if not isinstance(argument, nodes.Keyword)]
    named = {argument.name: argument.value for argument in node.arguments if isinstance(argument, nodes.Keyword)}
    if list(node.arguments[: len(positional)]) != positional or len(positional) + len(named) < len(node.arguments):
        raise CompileError.at(node.span, "named arguments come last, and each only once")
    return positional, named


def _builtin(
    frame: CallFrame, name: str, callee: Type | str, positional: list[SourceValue], named: dict[str, SourceValue]
) -> SourceValue:
    builder = frame.builder
    if function := builtins.MEASURES.get(callee):
        return function(builder, *builtin_operands(function, positional, named))
    if whole := builtins.WHOLE.get(callee):
        if frame.is_elementwise:
            raise SourceError(
                f"`{name}` works on whole tensors, so it cannot stand in an element statement or a reduction"
            )
        operands = builtin_operands(whole, positional, named)
        return rewrites.call_or_rewrite(frame, name, name, operands, lambda: builder.result(whole(builder, *operands)))
    if name in _OVER_LISTS and not named:
        operation, start = _OVER_LISTS[name]
        if len(positional) == 1 and isinstance(positional[0], tuple) and (start or positional[0]):
            items: list[SourceValue] = [*start, *positional[0]]
            return reduce(partial(apply_operator, frame, operation), items)
        if len(positional) > 1 and not start:
            return reduce(partial(apply_operator, frame, operation), positional)
    if name in REDUCTIONS:
        written = builder.expression.source if builder.expression else ""
        written = written if written.startswith(f"{name}(") and written.endswith(")") else f"{name}(x)"
        over_tensors = "" if "arg" in name else f"`reduce_{written}` or "
        raise SourceError(f"`{name}` takes a generator", f"write {over_tensors}`{name}(x[i] for i)`")
    if name == "bitcast":
        if named or len(positional) != 2 or not isinstance(type := positional[1], Type):
            raise SourceError("`bitcast` takes a value and an element type", "write `bitcast(x, i32)`")
        return elementwise(frame, name, partial(reinterpreted, type=type), positional[0], callee=(name, type))
    if name == "checked":
        if named or len(positional) != 3 or not isinstance(message := positional[2], str) or isinstance(message, Type):
            raise SourceError("`checked` takes a value, a condition and a message", 'write `checked(x, x > 0, "why")`')
        site = frame.site(builder.span, message, -1)
        return elementwise(frame, name, partial(checked, site=site), *positional[:2], callee=(name, message))
    wanted = 3 if name == "where" else ELEMENTWISE.get(name, 1)
    if named or len(positional) != wanted:
        raise SourceError(f"`{name}` takes {wanted} argument{'s' * (wanted > 1)}, by position")
    if name == marks.STOP_GRADIENT:
        return elementwise(frame, name, partial(_stopped, builder.is_marked), *positional)
    if isinstance(callee, Type):
        return elementwise(frame, "cast", partial(casted, type=callee), *positional, callee=callee)
    return apply_operator(frame, name, *positional)


def _stopped(is_marked: bool, value: SourceValue) -> SourceValue:
    if is_marked and isinstance(value, Element):
        return Element(marks.marked(marks.STOP_GRADIENT, value.expression), value.type)
    return value


def _number_types(operator: nodes.Operator, arguments: Mapping[str, SourceValue]) -> dict[str, Type]:
    """Binds the type variables of an elementwise operator that is given only numbers. Its result is a number too."""
    shapes = [output.annotation.shape or () for output in operator.outputs if output.annotation]
    if any(map(is_tensor, arguments.values())) or not all(
        isinstance(d, nodes.Dots) and d.name == "..." for s in shapes for d in s
    ):
        return {}
    types = {}
    for generic in operator.generics:
        given = [
            arguments.get(p.name) for p in operator.parameters if p.annotation and p.annotation.name == generic.name
        ]
        if numbers := [type_of(value) for value in given if is_number(value)]:
            is_float = generic.kind == "float" or (generic.kind != "int" and Type.F64 in numbers)
            types[generic.name] = Type.F64 if is_float else Type.I64
    return types
