"""Expands a Graph to the Program for given shapes: calls are elaborated, and subscripts are proven or checked."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

from akg.dsl import progress
from akg.dsl.elaborate.builder import ProgramBuilder
from akg.dsl.elaborate.frame import CallFrame
from akg.dsl.elaborate.specialise import finished_program, shape_in, widened_view
from akg.dsl.elaborate.walker import calls
from akg.dsl.elaborate.walker.rewrites import rewrites_of
from akg.dsl.errors import CallError, CompileError, Span
from akg.dsl.graph.in_place import scatters_in_place
from akg.dsl.graph.repetition import RepeatedCalls
from akg.dsl.graph.splicing import splice
from akg.dsl.graph.unification import unify_sizes
from akg.dsl.ir.expression import (
    Axis,
    Cast,
    Constant,
    Expression,
    Load,
    Reduction,
    Select,
    Tensor,
    apply,
    cast,
    compare,
    select,
)
from akg.dsl.ir.graph import (
    Definition,
    Graph,
    GraphNode,
    Operand,
    OperatorCall,
    Scatter,
    operands_of,
    results_of,
    updates_by_node,
)
from akg.dsl.ir.index import Atom, Index, Site, Symbol, index
from akg.dsl.ir.program import Assign, Parameter, Program, Statement, assignments
from akg.dsl.ir.statements import is_definition
from akg.dsl.ir.traversal import Rewriter, substitute
from akg.dsl.ir.types import Type
from akg.dsl.prove.prover import Witness
from akg.dsl.sema.arguments import TensorSpec
from akg.dsl.sema.diagnostics import ArgumentMismatch, SourceError, kind_of, listed
from akg.dsl.sema.numbers import as_array, casted
from akg.dsl.sema.units import SourceUnit
from akg.dsl.sema.values import (
    Array,
    Element,
    SourceValue,
    as_tuple,
    compute_type,
    from_array,
    from_index,
    tensors_in,
    view_of,
)

Result = TypeVar("Result")


def expand_graph(
    graph: Graph,
    shapes: Sequence[Sequence[int | str]],
    library: SourceUnit,
    on_rewrite: Callable[[str, Span], None] | None = None,
    constants: Collection[str] = (),
    on_miss: Callable[[str, Span, str], None] | None = None,
) -> Program:
    """`shapes` are the inputs', where a name is a dynamic size. Raises CallError if they do not fit the graph.

    `constants` are the names of the inputs that `is_constant` holds for.
    """
    rules = rewrites_of(library, has_constants=bool(constants))
    frame = CallFrame(ProgramBuilder(Span.of_place(graph.name)), library, rules=rules, on_rewrite=on_rewrite)
    frame.builder.on_miss = on_miss
    try:
        return _Expansion(graph, frame).run(shapes, constants)
    except CompileError as error:
        first = error.diagnostics[0]
        if not issubclass(kind_of(first), ArgumentMismatch):
            raise
        raise CallError(f"{first.span}: {first.cause}") from None


class _Expansion:
    def __init__(self, graph: Graph, frame: CallFrame) -> None:
        self.graph, self.frame, self.builder = graph, frame, frame.builder
        self.sizes: Mapping[Symbol, Index] = {}
        self.arrays: dict[Tensor, Array] = {}
        self.inputs: dict[Tensor, Tensor] = {}  # the Program's, for the Graph's
        self.in_place = scatters_in_place(graph)
        self.overwritten: set[Tensor] = set()  # the `inout` parameters

    def run(self, shapes: Sequence[Sequence[int | str]], constants: Collection[str]) -> Program:
        graph, builder = self.graph, self.builder
        builder.names.update(tensor.name for tensor in graph.outputs)
        inputs = self.inputs = self._guarded(builder.span, self._inputs, shapes)
        builder.constants = {inputs[tensor] for tensor in graph.inputs if tensor.name in constants}
        for each in graph.preconditions:
            self._guarded(each.origin, builder.require, substitute(each.condition, self.sizes), each.message)
        outputs = {each: Tensor(each.name, each.type, self._shape(each)) for each in graph.outputs}
        updates = updates_by_node(graph)
        self.overwritten = {inputs[target] for target in graph.updates}
        self.repeated = RepeatedCalls(self.frame, self.overwritten)
        for node in progress.track(graph.nodes, "expanding operators"):
            self._guarded(node.origin, self._node, node)
            stores = [(outputs[result], result) for result in results_of(node) if result in outputs]
            copied = [target for target in updates.get(node, ()) if target not in self.in_place.values()]
            for home, value in stores + [(inputs[target], graph.updates[target]) for target in copied]:
                self._guarded(node.origin, self._store, home, value)
        builder.finish()
        parameters = [Parameter(each, "inout" if each in self.overwritten else "in") for each in inputs.values()]
        parameters += [Parameter(each, "out") for each in outputs.values()]
        return finished_program(builder, graph.name, parameters, tuple(builder.statements))

    def _guarded(self, origin: Span, action: Callable[..., Result], *arguments: object) -> Result:
        """Runs one step, and places its errors at the node."""
        try:
            with self.builder.setting(span=origin):
                return action(*arguments)
        except SourceError as error:
            raise CompileError([error.at(origin)]) from None
        except OverflowError as error:
            raise CompileError.at(origin, str(error)) from None

    def _inputs(self, shapes: Sequence[Sequence[int | str]]) -> dict[Tensor, Tensor]:
        builder, inputs = self.builder, {}
        self.sizes, given = unify_sizes(self.graph, shapes)
        for tensor, shape in zip(self.graph.inputs, given, strict=True):
            shape = shape_in(builder, TensorSpec(tensor.type, shape))
            for size, declared in zip(shape, self._shape(tensor), strict=True):
                message = f"{tensor.name} must have the shape {listed(self._shape(tensor))}, not {listed(shape)}"
                builder.require(compare("eq", size, declared), message)
            inputs[tensor] = builder.tensor(tensor.name, tensor.type, shape)
            self.arrays[tensor] = replace(widened_view(inputs[tensor]), shape=self._shape(tensor))
        # Whatever holds only for some values of the dynamic sizes becomes a requirement of this instance.
        builder.prover.guarded = set(builder.prover.sizes)
        return inputs

    def _shape(self, tensor: Tensor) -> tuple[Index, ...]:
        return tuple(substitute(size, self.sizes) for size in tensor.shape)

    def _node(self, node: GraphNode) -> None:
        match node:
            case Definition():
                self.arrays[node.result] = self._definition(node)
            case Scatter():
                self.arrays[node.result] = self._scatter(node)
            case OperatorCall(results, program=Program() as program):
                inputs = [self.arrays[tensor] for tensor in operands_of(node)]
                for result, array in zip(results, splice(self.builder, program, inputs), strict=True):
                    self.arrays[result] = self._call_result(result, array, None)
            case OperatorCall():
                operands = [self.arrays[tensor] for tensor in operands_of(node)]
                arrays = self.repeated.expand(node, operands, partial(self._call, node))
                self.arrays.update(zip(node.results, arrays, strict=True))

    def _store(self, home: Tensor, value: Tensor) -> None:
        axes = self.builder.axes(home.shape)
        at = tuple(axis.index for axis in axes)
        self.builder.emit(axes, Load(home, at), cast(self.arrays[value].at(at), home.type))

    def _local(self, tensor: Tensor) -> Array:
        shape = tuple(self.builder.dimension(size, "the result") for size in self._shape(tensor))
        return view_of(self.builder.tensor(tensor.name, compute_type(tensor.type), shape), tensor.type, shape)

    def _axes(self, axes: Sequence[Axis]) -> tuple[Axis, ...]:
        return tuple(Axis(axis.symbol, substitute(axis.extent, self.sizes)) for axis in axes)

    def _definition(self, node: Definition) -> Array:
        result, axes = self._local(node.result), self._axes(node.axes)
        with self.builder.within(axes):
            value = _Reads(self)(cast(node.value, compute_type(node.result.type)))
        self.builder.emit(axes, result.at(tuple(axis.index for axis in axes)), value)
        return result

    def _scatter(self, node: Scatter) -> Array:
        builder, axes, type = self.builder, self._axes(node.axes), node.result.type
        home = self.inputs[self.in_place[node]] if node in self.in_place else None
        result = self.arrays[node.base] if home else builder.store(self.arrays[node.base], node.result.name)
        with builder.within(axes):
            reads = _Reads(self)
            at, value = reads.in_bounds(node.base, node.subscripts), reads(cast(node.value, compute_type(type)))
        target, value = (Load(home, at), cast(value, type)) if home else (result.at(at), value)
        builder.emit(axes, target, value, node.combine)
        return self._converted(result, node.result) if node.combine and type.is_half else result

    def _call(self, node: OperatorCall, frame: CallFrame) -> list[Array]:
        builder, before = self.builder, len(self.builder.statements)
        positional = [self._operand(operand) for operand in node.positional]
        named = {name: self._operand(operand) for name, operand in node.named.items()}
        values = as_tuple(calls.call_by_name(frame, node.callee, positional, named))
        emitted = builder.statements[before:]
        only = emitted[0] if len(emitted) == len(values) == 1 else None
        # Converting the results is part of the call, or it would stand between two calls that a rule chains.
        origins = [statement.origin for statement in assignments(tuple(emitted))]
        with builder.setting(calls=origins[-1].calls[:1] if origins else ()):
            return [self._call_result(*pair, only) for pair in zip(node.results, values, strict=True)]

    def _call_result(self, result: Tensor, value: SourceValue, only: Statement | None) -> Array:
        """`only` is the statement that the call made, if it made just one."""
        array, shape = as_array(value), self._shape(result)
        message = f"the result has the shape {listed(array.shape)}, but it must be {listed(shape)}"
        for first, second in [(index(len(shape)), index(len(array.shape))), *zip(shape, array.shape, strict=False)]:
            self.builder.require(compare("eq", first, second), message)
        array = replace(array, shape=shape)
        is_ready = isinstance(value, Array) and array.type is result.type and not result.type.is_half
        if isinstance(only, Assign) and _defines(only, array):
            converted = self._retarget_last(only, array.type, result)
        elif is_ready and self.overwritten.isdisjoint(tensors_in(array)):  # a rewrite may give back an operand
            return array
        else:
            converted = self._converted(array, result)
        if array.defining_op and array.type is result.type:  # rewrites see through the rounding
            return replace(converted, defining_op=replace(array.defining_op, time=self.builder.step()))
        return converted

    def _retarget_last(self, statement: Assign, type: Type, result: Tensor) -> Array:
        """Makes the latest statement, whose value has this type, set the result's local in place of its own."""
        local, value = self._local(result), statement.value
        if type is not result.type or (type.is_half and not isinstance(value, Load)):  # a moved half needs no rounding
            value = casted(Element(value, type), result.type).expression
        target = local.at(statement.target.subscripts)
        assert isinstance(target, Load)
        self.builder.statements[-1] = replace(statement, target=target, value=value)
        return local

    def _converted(self, array: Array, result: Tensor) -> Array:
        """A new local with the array's elements in the result's type. A half float is rounded here."""
        converted = Array(
            result.type, array.shape, lambda at: casted(Element(array.at(at), array.type), result.type).expression
        )
        return self.builder.store(converted, result.name)

    def _operand(self, operand: Operand) -> SourceValue:
        match operand:
            case Tensor():
                return from_array(self.arrays[operand])
            case Index():
                return from_index(substitute(operand, self.sizes))
            case tuple():
                return tuple(map(self._operand, operand))
        return operand


def _defines(statement: Assign, array: Array) -> bool:
    target = statement.target
    return is_definition(statement) and target.tensor.shape == array.shape and array.at(target.subscripts) is target


class _Reads(Rewriter):
    """Rewrites an element of the graph for the builder's current place, so each guard needs a Rewriter of its own."""

    def __init__(self, expansion: _Expansion) -> None:
        super().__init__()
        self.expansion, self.builder = expansion, expansion.builder

    def atom(self, node: Atom) -> Index:
        return self.expansion.sizes.get(node, index(node)) if isinstance(node, Symbol) else index(node)

    def visit(self, node: Expression) -> Expression:
        match node:
            case Cast(Load(tensor, subscripts), type) | Load(Tensor(type=type) as tensor, subscripts):
                # A half float was rounded when it was stored, though its local is an `f32`.
                return cast(self.expansion.arrays[tensor].at(self.in_bounds(tensor, subscripts)), type)
            case Select(condition, then, otherwise):
                if isinstance(test := self(condition), Constant):
                    return self(then if test.value else otherwise)
                return select(test, self._under(test, then), self._under(apply("not", test), otherwise))
            case Reduction(kind, axes, value, where):
                axes = tuple(Axis(axis.symbol, self(axis.extent)) for axis in axes)
                with self.builder.within(axes):
                    test = _Reads(self.expansion)(where)
                    return Reduction(kind, axes, self._under(test, value), test)
        return self.rebuild(node)

    def in_bounds(self, tensor: Tensor, subscripts: Sequence[Index]) -> tuple[Index, ...]:
        positions = []
        for axis, (subscript, size) in enumerate(zip(subscripts, self.expansion.arrays[tensor].shape, strict=True)):
            position = self(subscript)

            def explain(at: Witness, position: Index = position, size: Index = size, axis: int = axis) -> str:
                where = f"dimension {axis} of {tensor.name}, whose size is {at(size)}"
                return f"index {at(position)} is out of range for {where}"

            positions.append(self.builder.bounded(position, size, Site(self.builder.span, tensor.name, axis), explain))
        return tuple(positions)

    def _under(self, condition: Expression, node: Expression) -> Expression:
        with self.builder.within(condition=condition):
            return _Reads(self.expansion)(node)
