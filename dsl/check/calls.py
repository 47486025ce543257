"""Calls of signs, built-ins and operators. An operator is expanded in place."""

from __future__ import annotations

import inspect
from collections import ChainMap
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, partial, reduce

from akg.dsl.check import builtins, expressions, reductions, rewrites, signature, statements
from akg.dsl.check.faults import Fault, suggestion
from akg.dsl.check.frame import Frame
from akg.dsl.check.numbers import ELEMENTWISE, as_array, casted, operate
from akg.dsl.check.operator import Operator, name_arguments
from akg.dsl.check.values import Array, Recipe, Value, element_of, expression_of, is_tensor, settled, shape_of, type_of
from akg.dsl.errors import CompileError, Diagnostic, Span
from akg.dsl.ir.expression import Load
from akg.dsl.ir.index import ZERO
from akg.dsl.ir.traversal import loads
from akg.dsl.ir.types import Type
from akg.dsl.syntax import nodes

MAX_CALL_DEPTH = 32


@cache
def builtin_names() -> list[str]:
    return [*ELEMENTWISE, *builtins.WHOLE, *builtins.MEASURES, *(type.value for type in Type), "where"]


def call(frame: Frame, node: nodes.Call, stands_alone: bool = False) -> Value:
    name = node.name
    evaluate = expressions.operand if name in builtins.MEASURES else expressions.evaluate
    keywords = [argument for argument in node.arguments if isinstance(argument, nodes.Keyword)]
    count = len(node.arguments) - len(keywords)
    if list(node.arguments[count:]) != keywords or len({keyword.name for keyword in keywords}) < len(keywords):
        raise Fault("named arguments come last, and each once")
    callee = resolve(frame, name)
    positional = [evaluate(frame, argument) for argument in node.arguments[:count]]
    named = {keyword.name: evaluate(frame, keyword.value) for keyword in keywords}
    if isinstance(callee, Operator):
        arguments = name_arguments([parameter.name for parameter in callee.parameters], positional, named)
        if any(parameter.inout for parameter in callee.parameters):
            written = [parameter.name for parameter in callee.parameters]
            sources = name_arguments(written, node.arguments[:count], {k.name: k.value for k in keywords})
            _check_updates(frame, callee, arguments, sources, stands_alone)
        return _operator(frame, callee, arguments)
    if function := builtins.WHOLE.get(name) or builtins.MEASURES.get(name):
        operands = builtin_operands(function, positional, named)
        if name in builtins.MEASURES:
            return function(frame.builder, *operands)
        if frame.is_elementwise:
            raise Fault(f"`{name}` works on whole tensors, so it cannot stand in an element statement or a reduction")
        return _recorded(frame, name, name, operands, lambda: frame.builder.result(function(frame.builder, *operands)))
    if name in ("max", "min") and len(positional) == 1 and isinstance(positional[0], tuple) and positional[0]:
        positional = [*positional[0], positional[0][0]]
    if name in ("max", "min") and len(positional) > 2 and not named:
        return reduce(partial(sign, frame, name), positional)
    wanted = 3 if name == "where" else ELEMENTWISE.get(name, 1)
    if named or len(positional) != wanted:
        hint = f"to reduce, write `reduce_{name}(x)` or `{name}(x[i] for i)`" * (name in ("max", "min"))
        raise Fault(f"`{name}` takes {wanted} argument{'s' * (wanted > 1)}, by position", hint)
    if isinstance(callee, Type):
        return elementwise(frame, "cast", partial(casted, type=callee), *positional, callee=callee)
    return sign(frame, name, *positional)


def resolve(frame: Frame, name: str) -> Operator | Type | str:
    """What a called name means: a type variable, a user's operator, a built-in or a library operator, in that order."""
    if isinstance(variable := frame.names.get(name), Type):
        return variable
    is_builtin = name in builtin_names()
    if operator := frame.unit.find(name, in_library=not is_builtin, own=not (is_builtin and frame.unit.is_library)):
        return operator
    if is_builtin:
        return next((type for type in Type if type == name), name)
    if name in reductions.KINDS:
        raise Fault(f"`{name}` takes a generator", f"write `{name}(x[i] for i)`")
    raise Fault(f"there is no operator `{name}`", suggestion(name, [*frame.unit.visible_names(), *builtin_names()]))


def builtin_operands(
    function: Callable[..., Value], positional: list[Value], named: Mapping[str, Value]
) -> tuple[Value, ...]:
    defaults = _defaults(function)
    operands = defaults | name_arguments(list(defaults), positional, named)
    for name, value in operands.items():
        if value is inspect.Parameter.empty:
            raise Fault(f"the argument `{name}` is missing")
    return tuple(operands.values())


@cache
def _defaults(function: Callable[..., Value]) -> dict[str, Value]:
    return {name.rstrip("_"): p.default for name, p in list(inspect.signature(function).parameters.items())[1:]}


def sign(frame: Frame, name: str, *operands: Value) -> Value:
    if name != "matmul":
        return elementwise(frame, name, partial(operate, name), *operands)
    matmul = frame.unit.environment.library["matmul"]
    arrays = [as_array(operand) for operand in operands]
    if arrays[0].type is not arrays[1].type:
        type = type_of(operate("max", *(element_of(array, (ZERO,) * len(array.shape)) for array in arrays)))
        operands = tuple(
            o if type_of(o) is type else elementwise(frame, "cast", partial(casted, type=type), o) for o in operands
        )
    return _operator(frame, matmul, dict(zip((p.name for p in matmul.parameters), operands, strict=False)))


def elementwise(
    frame: Frame, name: str, function: Callable[..., Value], *operands: Value, callee: object = None
) -> Value:
    builder = frame.builder
    if not any(isinstance(operand, Array) for operand in operands) and not (
        frame.rules and any(map(is_tensor, operands))
    ):
        return function(*operands)

    def compute() -> Value:
        if not (shape := builder.broadcast(*map(shape_of, operands))):
            return function(*operands)
        type = type_of(function(*(element_of(operand, (ZERO,) * len(shape)) for operand in operands)))
        return builder.result(
            Array(type, shape, lambda at: expression_of(function(*(element_of(o, at) for o in operands))))
        )

    return _recorded(frame, name, callee or name, operands, compute)


def _recorded(
    frame: Frame, name: str, callee: object, operands: tuple[Value, ...], compute: Callable[[], Value]
) -> Value:
    """The result of a call, or of the rewrite that matches it."""
    recipe = Recipe(callee, operands, frame.builder.epoch)
    if frame.rules and (rewritten := rewrites.apply(frame, recipe)) is not None:
        return rewritten
    with frame.builder.calling(name):
        result = compute()
    return replace(result, recipe=replace(recipe, epoch=frame.builder.epoch)) if is_tensor(result) else result


def _check_updates(
    frame: Frame,
    callee: Operator,
    arguments: Mapping[str, Value],
    sources: Mapping[str, nodes.Node],
    stands_alone: bool,
) -> None:
    if not stands_alone or frame.is_elementwise:
        raise Fault(f"`{callee.name}` updates its arguments, so the call must be a statement of its own")
    elements = {name: as_array(v).at((ZERO,) * len(shape_of(v))) for name, v in arguments.items() if is_tensor(v)}
    for name in [parameter.name for parameter in callee.parameters if parameter.inout and parameter.name in sources]:
        statements.writable(frame, sources[name].value if isinstance(sources[name], nodes.Subscript) else sources[name])  # type: ignore[attr-defined]
        target = elements[name]
        assert isinstance(target, Load)
        for other, element in elements.items():
            if other != name and any(load.tensor is target.tensor for load in loads(element)):
                raise Fault(
                    f"the `inout` argument `{name}` overlaps `{other}`", "pass a copy: assign it to a local first"
                )


def _operator(frame: Frame, operator: Operator, arguments: Mapping[str, Value]) -> Value:
    if operator in frame.stack:
        raise Fault(f"`{operator.name}` calls itself, and operators cannot recurse", "use a `for` loop")
    if len(frame.stack) >= MAX_CALL_DEPTH:
        raise Fault(f"calls are nested deeper than the limit of {MAX_CALL_DEPTH}")
    builder, span = frame.builder, frame.builder.span
    inner = Frame(builder, operator.unit, ChainMap(), (*frame.stack, operator), frame.rules, frame.on_rewrite)
    inner = replace(inner, is_inlined=frame.is_elementwise or frame.is_inlined)
    signature.fit(inner, operator.syntax, arguments)
    parameters = operator.syntax.parameters
    operands = tuple(
        arguments[p.name] if p.name in arguments or not p.default else expressions.evaluate(inner, p.default)
        for p in parameters
    )

    def expand() -> Value:
        known = len(builder.diagnostics)
        with builder.setting(is_lazy=False):
            results = tuple(map(settled, statements.run_operator(inner, operator.syntax)))
        if len(builder.diagnostics) > known:
            faults, builder.diagnostics[known:] = builder.diagnostics[known:], []
            raise CompileError(_seen_from(fault, operator, span) for fault in faults)
        return results[0] if len(results) == 1 else results

    return _recorded(frame, operator.name, operator, operands, expand)


def _seen_from(fault: Diagnostic, operator: Operator, span: Span) -> Diagnostic:
    """A fault in a library operator is shown at the user's call; one in the user's own, where it is."""
    if not operator.unit.is_library or fault.span is None or fault.span.file == span.file:
        return fault
    return replace(fault, span=span, notes=(*fault.notes, f"within `{operator.name}`, at {fault.span}"))
