"""Makes the Program for one instance of an operator."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

from akg.dsl.elaborate import halves
from akg.dsl.elaborate.builder import MAX_CALLS, TOO_LARGE, ProgramBuilder
from akg.dsl.elaborate.frame import CallFrame
from akg.dsl.elaborate.walker import signature, statements
from akg.dsl.elaborate.walker.rewrites import rewrites_of
from akg.dsl.errors import CompileError, Span
from akg.dsl.ir.expression import Load, Tensor, cast
from akg.dsl.ir.index import Checked, Symbol, index, symbol
from akg.dsl.ir.program import Assign, Interface, Origin, Parameter, Program, Statement
from akg.dsl.ir.statements import evaluated
from akg.dsl.ir.traversal import tree_size, walk
from akg.dsl.sema import names
from akg.dsl.sema.arguments import Argument, TensorSpec
from akg.dsl.sema.diagnostics import ArgumentMismatch, SourceError, kind_of
from akg.dsl.sema.parameters import name_arguments
from akg.dsl.sema.units import DeclaredOperator
from akg.dsl.sema.values import Array, Shape, Weak, compute_type, from_array, tensors_in, view_of

MAX_SIGNATURE = 100_000  # nodes; a build spells out its shapes and requirements in full


def specialise(
    operator: DeclaredOperator,
    arguments: Mapping[str, Argument],
    *,
    guarded: Collection[str] = (),
    name: str | None = None,
    on_rewrite: Callable[[str, Span], None] | None = None,
    on_miss: Callable[[str, Span, str], None] | None = None,
    marked: bool = False,
) -> Program:
    if errors := [error for unit in operator.unit.sources for error in unit.load_errors]:
        raise CompileError(errors)
    rules = rewrites_of(operator.unit, any(isinstance(a, TensorSpec) and a.is_constant for a in arguments.values()))
    frame = CallFrame(ProgramBuilder(operator.span), operator.unit, rules=rules, on_rewrite=on_rewrite)
    frame.builder.on_miss, frame.builder.prover.guarded = on_miss, set(map(Symbol, guarded))
    frame.builder.is_marked = marked
    try:
        return elaborate(operator, arguments, frame, name)
    except CompileError as error:
        first = error.diagnostics[0]
        if not issubclass(kind_of(first), ArgumentMismatch):
            raise
        place = "" if first.span == operator.span else f" (at {first.span})"
        raise operator.call_error(ArgumentMismatch(first.cause + place, first.fix)) from None


def elaborate(
    operator: DeclaredOperator,
    arguments: Mapping[str, Argument],
    frame: CallFrame | None = None,
    name: str | None = None,
) -> Program:
    """Like `specialise`, but every error is a CompileError, and there are no rewrites unless the frame has some."""
    frame = replace(frame or CallFrame(ProgramBuilder(operator.span), operator.unit), stack=(operator,))
    try:
        if names.expanded_calls(operator, {}) > MAX_CALLS:
            raise OverflowError(TOO_LARGE)
        if names.expanded_calls(operator, {}, arm=max) > MAX_CALLS:  # some branch is far too large, so give up early
            frame.builder.most_steps //= 20
        name_arguments([parameter.name for parameter in operator.parameters], (), arguments)
        return _elaborate(frame, operator, arguments, name or operator.name)
    except SourceError as error:
        raise CompileError([error.at(operator.span)]) from None
    except OverflowError as error:
        raise CompileError.at(operator.span, str(error)) from None
    except RecursionError:
        raise CompileError.at(
            operator.span,
            "expressions and calls are nested too deeply for the compiler's limit",
            "name parts in locals",
        ) from None


def shape_in(builder: ProgramBuilder, spec: TensorSpec) -> Shape:
    """The shape as indices, with its sizes made known to the prover."""
    shape = tuple(symbol(size) if isinstance(size, str) else index(size) for size in spec.shape)
    builder.prover.sizes |= dict.fromkeys(node for node in walk(*shape) if isinstance(node, Symbol))
    return tuple(builder.dimension(size, "an argument") for size in shape)


def _elaborate(frame: CallFrame, operator: DeclaredOperator, arguments: Mapping[str, Argument], name: str) -> Program:
    builder = frame.builder
    parameters: list[Parameter] = []
    shadows: dict[Tensor, Parameter] = {}
    values = {name: value for name, value in arguments.items() if not isinstance(value, TensorSpec)}
    for declared in operator.parameters:
        if isinstance(spec := arguments.get(declared.name), TensorSpec):
            tensor = builder.tensor(declared.name, spec.type, shape_in(builder, spec))
            parameters.append(Parameter(tensor, "inout" if declared.inout else "in"))
            if spec.is_constant and builder.constants is not None:
                builder.constants.add(tensor)
            if declared.inout and tensor.type.is_half:
                shadows[shadow := builder.tensor(tensor.name, compute_type(tensor.type), tensor.shape)] = parameters[-1]
                values[declared.name] = from_array(view_of(shadow, tensor.type))
            else:
                values[declared.name] = from_array(widened_view(tensor))
    unsized = [value.expression for value in values.values() if isinstance(value, Weak)]
    builder.prover.sizes |= dict.fromkeys(node for node in walk(*unsized) if isinstance(node, Symbol))
    builder.names.update(output.name for output in operator.outputs)
    signature.fit(frame, operator.syntax, values)
    results = [
        builder.store(result) if result.is_weak else result
        for result in statements.run_operator(frame, operator.syntax)
    ]
    builder.finish()
    for output, result in zip(operator.outputs, results, strict=True):
        parameters.append(Parameter(Tensor(output.name, result.type, result.shape), "out"))
        shadows[tensors_in(result)[-1]] = parameters[-1]
    return finished_program(builder, name, parameters, _with_results_stored(builder, shadows))


def finished_program(
    builder: ProgramBuilder, name: str, parameters: Sequence[Parameter], body: tuple[Statement, ...]
) -> Program:
    parts = [part for statement in body for part in evaluated(statement)]
    sites = dict.fromkeys(node.site for node in walk(*parts) if isinstance(node, Checked))
    requirements = builder.prover.interface_requirements()
    shapes = [size for parameter in parameters for size in parameter.tensor.shape]
    if tree_size(*shapes, *(each.condition for each in requirements)) > MAX_SIGNATURE:
        raise OverflowError(
            f"the formulas of this operator's shapes are longer than the limit of {MAX_SIGNATURE} terms"
        )
    return Program(Interface(name, tuple(parameters), tuple(builder.prover.sizes), requirements, tuple(sites)), body)


def widened_view(tensor: Tensor) -> Array:
    """A parameter's elements in the type that they are computed in."""
    return Array(tensor.type, tensor.shape, lambda at: cast(Load(tensor, at), compute_type(tensor.type)))


def _with_results_stored(builder: ProgramBuilder, shadows: dict[Tensor, Parameter]) -> tuple[Statement, ...]:
    """Replaces each result's local by the parameter itself, unless it must stay `f32` until the end."""
    body, homes = builder.statements, {}
    before: list[Statement] = []
    after: list[Statement] = []

    def copy(source: Tensor, target: Tensor) -> Assign:
        axes = builder.axes(source.shape)
        at = tuple(axis.index for axis in axes)
        return Assign(axes, Load(target, at), cast(Load(source, at), target.type), Origin(builder.span))

    for shadow, parameter in shadows.items():
        tensor, is_inout = parameter.tensor, parameter.role == "inout"
        if tensor.type.is_half and (halves.accumulates if is_inout else halves.is_read)(body, shadow):
            before += [copy(tensor, shadow)] if is_inout else []
            after.append(copy(shadow, tensor))
        else:
            homes[shadow] = tensor
    return halves.redirected([*before, *body, *after], homes)
