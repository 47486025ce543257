"""The typed builder through which every importer makes its Graph.

    graph = GraphBuilder("model")
    with graph.at("net.onnx: node 3 (Gemm)"):
        x = graph.input("x", Type.F32, (graph.size("batch"), 64))
        w = graph.weight("w", array)
        y = graph.define((x.shape[0], 10), lambda i, j: graph.reduce("sum", [64], lambda k: x[i, k] * w[k, j]))
        graph.output("p", graph.call("softmax", y, 1))

The builder owns broadcasting and the equalities between sizes that it implies. It raises SourceError for what can never
be
right, which `at` turns into a CompileError that names the place.
"""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from akg.dsl.errors import CompileError, Span
from akg.dsl.graph.program_source import RESERVED
from akg.dsl.graph.sizes import Shape, Size, SymbolicSize, decide, index_of_size, size_of
from akg.dsl.graph.terms import Term, TermLike, term
from akg.dsl.graph.verifier import verify_graph
from akg.dsl.ir.dtypes import TYPES
from akg.dsl.ir.expression import TRUE, Axis, Expression, Load, Tensor, cast
from akg.dsl.ir.graph import (
    Definition,
    Graph,
    GraphNode,
    Operand,
    OperatorCall,
    Precondition,
    Scatter,
    operands_of,
    results_of,
    symbols_of,
)
from akg.dsl.ir.index import ONE, Symbol, symbol
from akg.dsl.ir.program import Program
from akg.dsl.ir.ranges import is_pure
from akg.dsl.ir.types import Type
from akg.dsl.sema.diagnostics import SourceError, listed
from akg.dsl.sema.reductions import fold
from akg.dsl.sema.values import Element, compute_type, from_index

__all__ = ["GraphBuilder", "SourceError", "Value"]

ElementFunction = Callable[..., TermLike]  # from a Term for each axis to the element there

_AXIS_NAME = re.compile(r"[ijk]\d*")


class ReservedName(str):
    """An identifier that `GraphBuilder.reserve` has set aside for one tensor."""


@dataclass(eq=False)
class Value:
    """A tensor of the graph, or a view: a function that reads other tensors, and costs no node until one needs it."""

    graph: GraphBuilder = field(repr=False)
    type: Type
    shape: Shape
    view: ElementFunction | None = field(default=None, repr=False)
    tensor: Tensor | None = None

    @property
    def rank(self) -> int:
        return len(self.shape)

    def __getitem__(self, subscripts: TermLike | Sequence[TermLike]) -> Term:
        """One element: `x[i, j]`, `x[at]` for a list of subscripts, or `x[()]` at rank 0."""
        at = [term(each) for each in (subscripts if isinstance(subscripts, Sequence) else [subscripts])]
        if len(at) != self.rank:
            raise SourceError(f"a tensor of rank {self.rank} cannot take {len(at)} subscripts")
        positions = tuple(each.index for each in at)
        # A subscript from data is checked against this tensor's own size, not that of a tensor behind the view.
        if self.view and all(map(is_pure, positions)):
            return term(self.view(*at)).to(self.type)
        return Term(Element(cast(Load(self.graph.tensor_of(self), positions), compute_type(self.type)), self.type))

    def broadcast_at(self, subscripts: Sequence[TermLike]) -> Term:
        """The element that broadcasting pairs with a point of a larger shape."""
        own = subscripts[len(subscripts) - self.rank :]
        return self[[0 if size == 1 else at for size, at in zip(self.shape, own, strict=True)]]


class GraphBuilder:
    def __init__(self, name: str) -> None:
        self._taken = set(RESERVED)
        self._counts: Counter[str] = Counter()
        self.name = self._fresh(name)
        self.weights: dict[str, Any] = {}  # the arrays given to `weight`, by the name of their input
        self._origin, self._stem = Span.of_place(name), "value"
        self._sizes: list[Symbol] = []
        self._inputs: list[Tensor] = []
        self._weight_inputs: list[Tensor] = []
        self._preconditions: dict[Expression, Precondition] = {}
        self._nodes: list[GraphNode] = []
        self._outputs: list[Tensor] = []
        self._updates: dict[Tensor, Tensor] = {}
        self._reduced_axes = itertools.count()

    @contextmanager
    def at(self, place: str, stem: str = "value") -> Iterator[None]:
        """For the nodes added within: the place that errors name, now or at a call, and a name for their results."""
        before = self._origin, self._stem
        self._origin, self._stem = Span.of_place(place), stem
        try:
            yield
        except SourceError as fault:
            raise CompileError([fault.at(self._origin)]) from None
        finally:
            self._origin, self._stem = before

    # Inputs and sizes

    def size(self, name: str) -> SymbolicSize:
        """A new size. Some input's shape must determine it."""
        self._sizes.append(Symbol(self._fresh(name)))
        return SymbolicSize(symbol(self._sizes[-1].name))

    def input(self, name: str, type: Type, shape: Sequence[Size]) -> Value:
        self._inputs.append(self._tensor(name, type, shape))
        return self._stored(self._inputs[-1])

    def weight(self, name: str, array: Any) -> Value:
        """An input whose NumPy array is known now. It comes after the other inputs, and only if something reads it."""
        self._weight_inputs.append(tensor := self._tensor(name, TYPES[array.dtype], array.shape))
        self.weights[tensor.name] = array
        return self._stored(tensor)

    def require(self, condition: TermLike, message: str) -> None:
        """Demands a condition on the sizes. Calls that break it are refused, and the proofs assume it."""
        if (holds := decide(condition)) is False:
            raise SourceError(message)
        if holds is None:
            test = term(condition).expression
            self._preconditions.setdefault(test, Precondition(test, message, self._origin))

    def require_equal(self, first: Size, second: Size, message: str) -> Size:
        """Gives the simpler of the two."""
        if first == second:
            return first
        simpler, other = sorted(
            (first, second), key=lambda size: (not isinstance(size, int), len(str(size)), str(size))
        )
        self.require(term(other) == simpler, message)
        return simpler

    def broadcast_shapes(self, *shapes: Shape) -> Shape:
        """NumPy's broadcasting. Only a size that is the number 1 stretches: symbolic sizes that meet must be equal."""
        common: list[Size] = [1] * max(map(len, shapes), default=0)
        for shape in shapes:
            for axis, size in enumerate(shape, len(common) - len(shape)):
                if common[axis] == 1:
                    common[axis] = size
                elif size not in (1, common[axis]):
                    message = f"the shapes {' and '.join(map(listed, dict.fromkeys(shapes)))} do not broadcast"
                    common[axis] = self.require_equal(common[axis], size, message)
        return tuple(common)

    # Nodes

    def define(
        self, shape: Sequence[Size], element: ElementFunction, type: Type | None = None, name: str | None = None
    ) -> Value:
        """A tensor, by its element at any subscripts. The element is converted to `type`, if one is given."""
        axes, at = self._axes("i", shape)
        with self._statement():
            value = term(0 if type and 0 in shape else element(*at))
        result = self._tensor(name, type or value.type, shape)
        self._nodes.append(Definition(result, axes, _as_stored(value, result.type), self._origin))
        return self._stored(result)

    def view(self, shape: Sequence[Size], element: ElementFunction, type: Type) -> Value:
        """Like `define`, but each reader evaluates the element itself. It suits elements that only read or count."""
        return Value(self, type, tuple(shape), element)

    def map(self, formula: ElementFunction, *operands: Value | TermLike, type: Type | None = None) -> Value:
        """Applies a formula to the broadcast operands. It gets a Term for each."""
        shape = self.broadcast_shapes(*(operand.shape for operand in operands if isinstance(operand, Value)))

        def element(*at: Term) -> TermLike:
            return formula(*(x.broadcast_at(at) if isinstance(x, Value) else term(x) for x in operands))

        return self.define(shape, element, type)

    def reduce(
        self, kind: str, shape: Sequence[Size], element: ElementFunction, where: ElementFunction | None = None
    ) -> Term:
        """A reduction of the language (`sum`, `mean`, `argmax`...) over a box, within the element of a node."""
        axes = tuple(Axis(Symbol(f"k{next(self._reduced_axes)}"), index_of_size(size)) for size in shape)
        at = [_counter(axis) for axis in axes]
        value, condition = term(element(*at)), term(where(*at)).expression if where else TRUE
        if not kind.startswith("arg"):
            axes = tuple(axis for axis in axes if axis.extent is not ONE) or axes[:1]
        return Term(fold(kind, axes, value.to(value.type).value if _is_number(value) else value.value, condition))

    def scatter(
        self,
        base: Value,
        shape: Sequence[Size],
        subscripts: Callable[..., Sequence[TermLike]],
        element: ElementFunction,
        combine: str | None = None,
    ) -> Value:
        """A copy of `base`, updated once for each point of the shape, in order.

        `combine` is "add", "mul", "max", "min", "and", "or" or "xor"; without it, the last point wins.
        """
        if 0 in shape:
            return base
        axes, at = self._axes("i", shape)
        with self._statement():
            positions = tuple(term(each).index for each in subscripts(*at))
            value = _as_stored(term(element(*at)), base.type)
        source, result = self.tensor_of(base), self._tensor(None, base.type, base.shape)
        self._nodes.append(Scatter(result, source, axes, positions, value, combine, self._origin))
        return self._stored(result)

    def call(
        self,
        callee: str,
        /,
        *positional: Any,
        shape: Sequence[Size] | None = None,
        type: Type | None = None,
        **named: Any,
    ) -> Value:
        """A call of a library operator, a built-in on whole tensors or an operator such as `+`, which rules can name.

        Arguments are Values, numbers, sizes, strings, None and lists. The result is by default like the first Value.
        """
        like = next(each for each in _flattened(positional) if isinstance(each, Value))
        return self.call_for(
            [(type or like.type, like.shape if shape is None else shape)], callee, *positional, **named
        )[0]

    def call_for(
        self, results: Sequence[tuple[Type, Sequence[Size]]], callee: str, /, *positional: Any, **named: Any
    ) -> list[Value]:
        """The same for a callee with several results."""
        by_position, by_name = tuple(map(self._operand, positional)), {k: self._operand(v) for k, v in named.items()}
        tensors = tuple(self._tensor(None, type, shape) for type, shape in results)
        self._nodes.append(OperatorCall(tensors, callee, by_position, by_name, self._origin))
        return [self._stored(tensor) for tensor in tensors]

    def call_program(
        self, results: Sequence[tuple[Type, Sequence[Size]]], program: Program, inputs: Sequence[Value]
    ) -> list[Value]:
        """The same for an operator's instance. It has no `inout` parameter."""
        operands, tensors = tuple(map(self.tensor_of, inputs)), tuple(self._tensor(None, *each) for each in results)
        self._nodes.append(OperatorCall(tensors, program.interface.name, operands, {}, self._origin, program))
        return [self._stored(tensor) for tensor in tensors]

    def call_elementwise(self, callee: str, /, *positional: Any, type: Type | None = None, **named: Any) -> Value:
        """A call whose operands broadcast, such as `+`, `exp` or `gelu`."""
        shape = self.broadcast_shapes(*(each.shape for each in positional if isinstance(each, Value)))
        return self.call(callee, *positional, shape=shape, type=type, **named)

    def tensor_of(self, value: Value) -> Tensor:
        """The tensor that holds a value. A view gets its node here."""
        if value.tensor is None:
            assert value.view
            value.tensor = self.define(value.shape, value.view, value.type).tensor
        assert value.tensor
        return value.tensor

    def named(self, value: Value, name: str) -> Value:
        """The value in a tensor of this name. If the latest node made it within this `at`, use only the new Value."""
        node = self._nodes[-1] if self._nodes else None
        if node is None or node.origin is not self._origin or results_of(node) != (value.tensor,):
            return self._copy(value, name)
        result = self._tensor(name, value.type, value.shape)
        self._nodes[-1] = (
            replace(node, results=(result,)) if isinstance(node, OperatorCall) else replace(node, result=result)
        )
        return self._stored(result)

    # Results

    def reserve(self, name: str) -> ReservedName:
        """Sets a name aside for an output, so that no tensor before it takes that name."""
        return ReservedName(self._fresh(name))

    def output(self, name: str, value: Value) -> None:
        if not (isinstance(name, ReservedName) and value.tensor and value.tensor.name == name):
            value = self._copy(value, name)
        self._outputs.append(self.tensor_of(value))

    def update(self, target: Value, value: Value) -> None:
        """Overwrites an input at the end of the call. Until then, every reader of the input sees its old elements."""
        is_computed = value.tensor not in (None, *self._inputs, *self._weight_inputs)
        is_ready = is_computed and (value.type, value.shape) == (target.type, target.shape)
        new = value if is_ready else self.define(target.shape, lambda *at: value.broadcast_at(at), target.type)
        self._updates[self.tensor_of(target)] = self.tensor_of(new)

    def finish(self) -> Graph:
        """Without the nodes and weights that no result needs."""
        nodes, live = self._needed_for([*self._outputs, *self._updates.values()])
        weights = [tensor for tensor in self._weight_inputs if tensor in live]
        self.weights = {tensor.name: self.weights[tensor.name] for tensor in weights}
        graph = Graph(
            self.name,
            tuple(self._sizes),
            (*self._inputs, *weights),
            tuple(self._preconditions.values()),
            nodes,
            tuple(self._outputs),
            dict(self._updates),
        )
        return verify_graph(graph)

    def subgraph(self, value: Value) -> Graph:
        """A Graph that computes only this value, from only the inputs and sizes that it depends on."""
        output = self.tensor_of(self._copy(value, self._stem))
        nodes, live = self._needed_for([output])
        inputs = tuple(tensor for tensor in (*self._inputs, *self._weight_inputs) if tensor in live)
        symbols = frozenset[Symbol]().union(*map(symbols_of, nodes))
        return Graph(
            self.name, tuple(size for size in self._sizes if size in symbols), inputs, (), nodes, (output,), {}
        )

    def _needed_for(self, results: Sequence[Tensor]) -> tuple[tuple[GraphNode, ...], set[Tensor]]:
        """The nodes that the results depend on, and the tensors that those read."""
        live, nodes = set(results), []
        for node in reversed(self._nodes):
            if live.intersection(results_of(node)):
                nodes.append(node)
                live.update(operands_of(node))
        return tuple(reversed(nodes)), live

    def _copy(self, value: Value, name: str) -> Value:
        return self.define(value.shape, lambda *at: value[at], value.type, name)

    def _fresh(self, wanted: str) -> str:
        """An identifier that means nothing else in the printed graph."""
        if isinstance(wanted, ReservedName):
            return str(wanted)
        stem = re.sub(r"\W", "_", wanted, flags=re.ASCII)
        name = stem = stem if stem.isidentifier() and not _AXIS_NAME.fullmatch(stem) else f"t_{stem}"
        while name in self._taken:
            self._counts[stem] += 1
            name = f"{stem}_{self._counts[stem] + 1}"
        self._taken.add(name)
        return name

    def _tensor(self, name: str | None, type: Type, shape: Sequence[Size]) -> Tensor:
        if any(isinstance(size, int) and size < 0 for size in shape):
            raise SourceError(f"the shape {listed(shape)} has a negative dimension")
        return Tensor(self._fresh(self._stem if name is None else name), type, tuple(map(index_of_size, shape)))

    def _stored(self, tensor: Tensor) -> Value:
        return Value(self, tensor.type, tuple(map(size_of, tensor.shape)), tensor=tensor)

    def _axes(self, letter: str, shape: Sequence[Size]) -> tuple[tuple[Axis, ...], list[Term]]:
        axes = tuple(Axis(Symbol(f"{letter}{n}"), index_of_size(size)) for n, size in enumerate(shape))
        return axes, [_counter(axis) for axis in axes]

    @contextmanager
    def _statement(self) -> Iterator[None]:
        """Numbers the axes of reductions from 0 in each node, so that equal nodes are equal expressions."""
        outer, self._reduced_axes = self._reduced_axes, itertools.count()
        try:
            yield
        finally:
            self._reduced_axes = outer

    def _operand(self, argument: Any) -> Operand:
        match argument:
            case Value():
                return self.tensor_of(argument)
            case SymbolicSize(index):
                return index
            case list() | tuple():
                return tuple(map(self._operand, argument))
            case str() if not re.fullmatch(r"[\w +-]*", argument):
                raise SourceError(f"the attribute {argument!r} is no plain word")
            case bool() | int() | float() | str() | None:
                return argument
        raise TypeError(f"a call cannot take {argument!r}")


def _counter(axis: Axis) -> Term:
    return Term(0 if axis.extent is ONE else from_index(axis.index))


def _is_number(value: Term) -> bool:
    return not isinstance(value.value, Element)


def _as_stored(value: Term, type: Type) -> Expression:
    return cast(value.to(type).expression, type)


def _flattened(arguments: Sequence[Any]) -> Iterator[Any]:
    for argument in arguments:
        yield from _flattened(argument) if isinstance(argument, list | tuple) else [argument]
