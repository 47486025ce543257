"""The builder that converters use: a GraphBuilder that also knows the elements of shapes and other small tensors."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from akg.compiler.settings import Settings
from akg.dsl.graph import movement
from akg.dsl.graph.builder import GraphBuilder, SourceError, Value
from akg.dsl.graph.sizes import Shape, Size, SymbolicSize, decide, index_of_size
from akg.dsl.graph.terms import Term, TermLike, term, where
from akg.dsl.ir.dtypes import DTYPES, TYPES
from akg.dsl.ir.types import Type
from akg.dsl.sema.values import compute_type
from akg.runtime.graph_operators import GraphOperator
from akg.runtime.weights import Weight

# Takes the builder, then a node's inputs by position and its attributes by name. Gives a Value, or a list of them.
Converter = Callable[..., Any]

_LONGEST_SHAPE = 64  # a known tensor that is no larger is taken for shape arithmetic, and computed at import


class Unknown(Exception):
    """Translating needs the values of these inputs or sizes of the graph, or else just the elements of `value`."""

    def __init__(self, inputs: Iterable[str] = (), sizes: Iterable[str] = (), value: Value | None = None) -> None:
        self.inputs, self.sizes, self.value = sorted(inputs), sorted(sizes), value
        self.name = ""  # under which a later part of the model expects the value


class NeedsHost(Exception):
    """A branch or a loop cannot become part of the Graph."""


@dataclass(eq=False)
class Known(Value):
    """A tensor whose elements are known at import. If one is a symbolic size, `data` is an array of objects."""

    data: Any = None

    @property
    def is_symbolic(self) -> bool:
        return bool(self.data.dtype == object)


class OnnxBuilder(GraphBuilder):
    def __init__(self, widens_bf16: bool = False) -> None:
        super().__init__("model")
        self.kind, self.opset, self.output_count = "", 0, 0  # of the node that is being translated
        self.path = ""  # names that node, also where it is part of a definition or of an unrolled loop
        self.has_host = False  # whether Python may run that node, if it is a branch or a loop
        self.scope: dict[str, Value] = {}  # the network's own tensors, and those that an earlier part handed on
        self.whole_numbers: dict[Value, Value] = {}  # floats that were cast from symbolic sizes, and those sizes
        self.bound_weights: dict[str, Weight] = {}
        # Whether a node may have failed only because of what was assumed about the symbolic sizes.
        self.is_inconclusive = False
        self._widens_bf16 = widens_bf16
        self._evaluated: dict[Value, Any] = {}

    # Known tensors

    def stored(self, name: str, weight: Weight) -> Known:
        """A tensor of the model's file."""
        array, type = weight.array, TYPES[weight.array.dtype]
        if array.ndim == 0 or array.size == 0:
            return self.known(array, type)
        if type is Type.BF16 and self._widens_bf16:
            value = movement.convert(self.stored(name, Weight(array.astype(np.float32))), type)
        else:
            value = self.weight(name, array)
            self.bound_weights[self.tensor_of(value).name] = weight
        return Known(self, type, value.shape, tensor=value.tensor, data=array)

    def known(self, data: Any, type: Type, name: str = "constant") -> Known:
        """A tensor that is made at import. Its elements must fit the type."""
        array = np.asarray(data)
        if array.dtype != object or not any(isinstance(each, SymbolicSize) for each in array.flat):
            array = array.astype(DTYPES[type], order="C", copy=False)
            if array.size > 1:
                return self.stored(name, Weight(array, is_private=True))

        def element(*at: Term) -> Term:
            position = sum(subscript * math.prod(array.shape[axis + 1 :]) for axis, subscript in enumerate(at))
            *others, chosen = [term(each).to(type) for each in _listed(array) or [0]]
            for number, other in reversed(list(enumerate(others))):
                chosen = where(position == number, other, chosen)
            return chosen

        return Known(self, type, array.shape, view=element, data=array)

    def fold(self, function: Callable[..., Any], type: Type, *operands: Value) -> Known | None:
        """The function of the operands' arrays, if they are all known and small."""
        arrays = [each.data for each in operands if isinstance(each, Known) and is_small(each.shape)]
        return self.known(function(*arrays), type) if len(arrays) == len(operands) else None

    def elements(self, operand: Any) -> list[Any]:
        """Of an attribute, or of an input that must be known at import. Opsets differ in which of the two they use."""
        if not isinstance(operand, Value):
            return [] if operand is None else list(operand) if isinstance(operand, list) else [operand]
        if 0 in operand.shape:
            return []
        return _listed(operand.data if isinstance(operand, Known) else self._evaluate(operand))

    def integers(self, operand: Any) -> list[int]:
        return [concrete(size) for size in self.elements(operand)]

    def size_from(self, count: Value, label: str = "count") -> Size:
        """A size that the node computes. If that takes data, the model is split, and the node translated again."""
        name = f"{self.path}:{label}"
        try:
            (size,) = self.elements(self.scope.get(name, count))
        except Unknown as unknown:
            unknown.name = name
            raise
        return size  # type: ignore[no-any-return]

    def _evaluate(self, value: Value) -> Any:
        """Runs the nodes behind a value on the reference, so that any operator gives what it would give at a call."""
        if value not in self._evaluated:
            graph = self.subgraph(value)
            inputs = [tensor.name for tensor in graph.inputs if tensor.name not in self.weights]
            if inputs or graph.sizes:
                raise Unknown(inputs, [] if inputs else [size.name for size in graph.sizes], value)
            operator = GraphOperator(graph, Settings(target="reference"))
            self._evaluated[value] = operator(*(self.weights[tensor.name] for tensor in graph.inputs))
        return self._evaluated[value]

    # Sizes

    def assume(self, condition: TermLike, what: str) -> None:
        """Translates only for the sizes that meet a condition. The model is translated again for other calls."""
        if decide(condition) is False:
            self.is_inconclusive = True
        self.require(condition, f"this translation holds only where {what}")

    def is_negative(self, size: Size) -> bool:
        """Where that depends on the call, it assumes the likelier answer."""
        answer: bool | None = decide(size < 0)
        if answer is None:
            answer = bool(decide(size <= 0))
            self.assume(size < 0 if answer else size >= 0, f"{size} is {'' if answer else 'not '}negative")
        return answer

    def require_equal(self, first: Size, second: Size, message: str) -> Size:
        try:
            return super().require_equal(first, second, message)
        except SourceError:
            # A symbolic size may be a 1 that broadcasts, or have a name that the file also uses for another size.
            self.is_inconclusive |= isinstance(first, SymbolicSize) or isinstance(second, SymbolicSize)
            raise

    # Calls

    def call_for(
        self, results: Sequence[tuple[Type, Sequence[Size]]], callee: str, /, *positional: Any, **named: Any
    ) -> list[Value]:
        """Leaves out the named arguments that are None, and calls whose results are empty, which ONNX allows."""
        if all(0 in shape for _, shape in results):
            return [self.define(shape, lambda *at: 0, type) for type, shape in results]
        return super().call_for(results, callee, *positional, **{k: v for k, v in named.items() if v is not None})

    def apply(self, callee: str, *operands: Any, type: Type | None = None) -> Value:
        """An elementwise call. Unless `type` says so, a half float's result stays an unrounded `f32`."""
        tensors = [each for each in operands if isinstance(each, Value)]
        type = type or compute_type(tensors[0].type)
        # Rules match `x * 0.5`, so a known float is passed as a number, if a tensor remains to give it its type.
        if others := [each.type for each in tensors if literal(each) is each]:
            operands = tuple(literal(x) if isinstance(x, Value) and x.type in others else x for x in operands)
        return self.call_elementwise(callee, *operands, type=type)


def _listed(array: Any) -> list[Any]:
    return list((array.astype(np.float32) if array.dtype.name == "bfloat16" else array).ravel().tolist())


def literal(x: Value) -> Value | float:
    """A known float of rank 0 as a number, with no more digits than its type needs."""
    if not isinstance(x, Known) or x.rank or not x.type.is_float:
        return x
    return float(x.data) if x.type is Type.F64 else float(str(np.float32(x.data)))


def widened(x: Value) -> Value:
    """A half float as `f32`, so that the steps within one node do not round."""
    return movement.convert(x, compute_type(x.type))


def is_small(shape: Shape) -> bool:
    sizes = [size for size in shape if isinstance(size, int)]
    return len(sizes) == len(shape) and math.prod(sizes) <= _LONGEST_SHAPE


def concrete(size: Size) -> int:
    if isinstance(size, SymbolicSize):
        raise Unknown(sizes=[symbol.name for symbol in index_of_size(size).symbols])
    return size


def axis_in(rank: int, axis: int) -> int:
    """Counted from the start."""
    if not -rank <= axis < rank:
        raise SourceError(f"there is no axis {axis} in a tensor of rank {rank}")
    return axis % rank


def axes_in(rank: int, axes: Iterable[int]) -> list[int]:
    counted = [axis_in(rank, axis) for axis in axes]
    if len(set(counted)) < len(counted):
        raise SourceError("an axis is listed twice")
    return counted
