"""A network makes the same call in every layer. It is elaborated and proven once, and then copied with new tensors."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace

from akg.dsl.elaborate.frame import CallFrame
from akg.dsl.errors import Span
from akg.dsl.ir.expression import Cast, Expression, Load, Tensor
from akg.dsl.ir.graph import Operand, OperatorCall
from akg.dsl.ir.index import Checked, Index, Symbol, index
from akg.dsl.ir.program import Assign, Origin
from akg.dsl.ir.statements import evaluated, retarget, rewrite_assign
from akg.dsl.ir.traversal import Rewriter, loads, substitute, walk
from akg.dsl.sema.values import Array, Shape

Elaborate = Callable[[CallFrame], list[Array]]


@dataclass
class _Expanded:
    """What expanding one node did."""

    node: OperatorCall
    storage: list[Tensor]  # of its operands
    statements: list[Assign] = field(default_factory=list)
    results: list[Array] = field(default_factory=list)
    fired: list[str] = field(default_factory=list)  # the rewrites


class RepeatedCalls:
    def __init__(self, frame: CallFrame, written: set[Tensor]) -> None:
        """`written` are the parameters that the graph overwrites, of which a call's result may not be a view."""
        self.frame, self.builder, self.written = frame, frame.builder, written
        self.expanded: dict[Hashable, _Expanded] = {}
        # A rule whose pattern spans several calls makes a call's meaning depend on where its operands came from.
        self.is_enabled = all(rule.matches_one_call for rule in frame.rules)

    def expand(self, node: OperatorCall, arrays: Sequence[Array], elaborate: Elaborate) -> list[Array]:
        """The node's results. `arrays` are its tensor operands, and `elaborate` expands it in the frame it is given."""
        storage = [_storage_of(array) for array in arrays] if self.is_enabled else [None]
        tensors = [tensor for tensor in storage if tensor and tensor not in self.written]
        if len(tensors) < len(storage):
            return elaborate(self.frame)
        key = self._key(node, arrays, tensors)
        if key in self.expanded:
            return self._copy(self.expanded[key], node, tensors)
        first, before = _Expanded(node, tensors), len(self.builder.statements)
        lengths = len(self.builder.lengths.checks)
        first.results = elaborate(self._recording(first))
        emitted = self.builder.statements[before:]
        first.statements = [each for each in emitted if isinstance(each, Assign) and _is_plain(each)]
        if len(first.statements) == len(emitted) and len(self.builder.lengths.checks) == lengths:
            self.expanded[key] = first
        return first.results

    def _key(self, node: OperatorCall, arrays: Sequence[Array], tensors: list[Tensor]) -> Hashable:
        """All that the elaborator can see of the call."""
        constants = self.builder.constants or ()
        operands = [
            (array.type, array.shape, tensor.type, tensor.shape, tensor in constants, tensors.index(tensor))
            for array, tensor in zip(arrays, tensors, strict=True)
        ]
        results = [(result.type, result.shape) for result in node.results]
        return node.callee, _spelling(node.positional), _spelling(tuple(node.named.items())), *operands, *results

    def _recording(self, expanded: _Expanded) -> CallFrame:
        def fired(rule: str, span: Span) -> None:
            expanded.fired.append(rule)
            if self.frame.on_rewrite:
                self.frame.on_rewrite(rule, span)

        return replace(self.frame, on_rewrite=fired)

    def _copy(self, first: _Expanded, node: OperatorCall, tensors: list[Tensor]) -> list[Array]:
        builder, mark = self.builder, self.builder.step() << 32
        names = {old.name: new.name for old, new in zip(first.node.results, node.results, strict=True)}
        swap = _Swap(dict(zip(first.storage, tensors, strict=True)))

        def here(span: Span | None) -> Span | None:
            return node.origin if span == first.node.origin else span

        for statement in first.statements:
            if (old := statement.target.tensor) not in swap.tensors:
                stem = builder.stems[old]
                swap.tensors[old] = builder.tensor(names.get(stem, stem), old.type, old.shape)
                if builder.constants and old in builder.constants:
                    builder.constants.add(swap.tensors[old])
        for statement in first.statements:
            # The calls in an origin have numbers that tell them from all others of a Program.
            calls = tuple(replace(c, number=c.number + mark, span=here(c.span)) for c in statement.origin.calls)
            copy = retarget(rewrite_assign(statement, swap), swap.tensors[statement.target.tensor])
            builder.statements.append(replace(copy, origin=Origin(here(statement.origin.span) or node.origin, calls)))
            builder.last_written[copy.target.tensor] = builder.step()
        if self.frame.on_rewrite:
            for rule in first.fired:
                self.frame.on_rewrite(rule, node.origin)
        return [Array(each.type, each.shape, _composed(swap, each)) for each in first.results]


class _Swap(Rewriter):
    def __init__(self, tensors: dict[Tensor, Tensor]) -> None:
        super().__init__()
        self.tensors = tensors

    def skips(self, node: Expression | Index) -> bool:
        return node.is_pure if isinstance(node, Index) else not loads(node)

    def expression(self, node: Expression) -> Expression:
        return Load(self.tensors[node.tensor], node.subscripts) if isinstance(node, Load) else node


def _composed(swap: _Swap, array: Array) -> Callable[[Shape], Expression]:
    """The subscripts may read other tensors, so they go in last."""
    axes = _placeholders(array)
    element = swap(array.at(tuple(map(index, axes))))
    return lambda at: substitute(element, dict(zip(axes, at, strict=True)))


def _placeholders(array: Array) -> list[Symbol]:
    return [Symbol(f"?{n}") for n in range(len(array.shape))]


def _storage_of(array: Array) -> Tensor | None:
    """The tensor whose elements are the array's, perhaps widened, if there is one."""
    at = tuple(map(index, _placeholders(array)))
    element = array.at(at)
    load = element.value if isinstance(element, Cast) else element
    return load.tensor if isinstance(load, Load) and load.subscripts == at else None


def _is_plain(statement: Assign) -> bool:
    """Whether nothing in it belongs to its own node, as a run-time check does."""
    sizes = (*(axis.extent for axis in statement.axes), *statement.target.tensor.shape)
    return all(size.is_pure for size in sizes) and not any(isinstance(n, Checked) for n in walk(*evaluated(statement)))


def _spelling(operand: Operand) -> Hashable:
    """With tensors left out, and 1, 1.0 and true, or 0.0 and -0.0, told apart."""
    if isinstance(operand, tuple):
        return tuple(map(_spelling, operand))
    return Tensor if isinstance(operand, Tensor) else operand if isinstance(operand, Index) else repr(operand)
