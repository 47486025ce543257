"""A Graph: a model as a list of nodes over tensors that are each defined once (SSA form).

Shapes are expressions of the graph's sizes. A tensor holds values of its own type, so an `f16` result is rounded at
every node, as the frameworks round it. Subscripts carry no checks: expansion proves them or adds the checks.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TypeAlias

from akg.dsl.errors import Span
from akg.dsl.ir.expression import Axis, Expression, Tensor
from akg.dsl.ir.index import Index, Symbol
from akg.dsl.ir.program import Program
from akg.dsl.ir.traversal import loads

Operand: TypeAlias = "Tensor | Index | bool | int | float | str | tuple[Operand, ...] | None"


@dataclass(frozen=True, eq=False)
class Definition:
    """An element statement: `result[axes] = value`, with an axis for each dimension."""

    result: Tensor
    axes: tuple[Axis, ...]
    value: Expression
    origin: Span


@dataclass(frozen=True, eq=False)
class Scatter:
    """A copy of `base` in which each point of the axes, in order, sets or updates the element at `subscripts`."""

    result: Tensor
    base: Tensor
    axes: tuple[Axis, ...]
    subscripts: tuple[Index, ...]
    value: Expression
    combine: str | None  # an operation such as "add"
    origin: Span


@dataclass(frozen=True, eq=False)
class OperatorCall:
    """A call, on whole tensors, of a library operator, a built-in or an infix operator such as `+`.

    What the callee gives is converted to the types of `results`, and must have their shapes.
    """

    results: tuple[Tensor, ...]
    callee: str
    positional: tuple[Operand, ...]
    named: Mapping[str, Operand]
    origin: Span
    program: Program | None = None  # the callee itself, if it is an instance of an operator from outside the library


GraphNode = Definition | Scatter | OperatorCall


@dataclass(frozen=True)
class Precondition:
    """What the sizes of every call must meet, for the sake of the node at `origin`."""

    condition: Expression
    message: str
    origin: Span


@dataclass(frozen=True, eq=False)
class Graph:
    name: str
    sizes: tuple[Symbol, ...]
    inputs: tuple[Tensor, ...]
    preconditions: tuple[Precondition, ...]
    nodes: tuple[GraphNode, ...]
    outputs: tuple[Tensor, ...]  # results of nodes
    updates: Mapping[Tensor, Tensor]  # inputs that are overwritten at the end, each with the result of a node


def results_of(node: GraphNode) -> tuple[Tensor, ...]:
    return node.results if isinstance(node, OperatorCall) else (node.result,)


def operands_of(node: GraphNode) -> list[Tensor]:
    """The tensors that a node reads."""
    match node:
        case Definition():
            return [load.tensor for load in loads(node.value)]
        case Scatter():
            return [node.base, *(load.tensor for load in loads(node.value, *node.subscripts))]
    return [each for each in _flattened((*node.positional, *node.named.values())) if isinstance(each, Tensor)]


def updates_by_node(graph: Graph) -> dict[GraphNode, list[Tensor]]:
    """The inputs that can be overwritten right after each node: their new values are there, and no node reads the old.

    A value that is stored as soon as it is made can be computed in place.
    """
    if not graph.updates:
        return {}
    last_reader = {tensor: n for n, node in enumerate(graph.nodes) for tensor in operands_of(node)}
    maker = {tensor: n for n, node in enumerate(graph.nodes) for tensor in results_of(node)}
    updates: dict[GraphNode, list[Tensor]] = {}
    for target, value in graph.updates.items():
        updates.setdefault(graph.nodes[max(maker[value], last_reader.get(target, 0))], []).append(target)
    return updates


def symbols_of(node: GraphNode) -> frozenset[Symbol]:
    """The sizes that a node depends on, and its own axes."""
    parts: list[Index | Expression] = [size for each in (*results_of(node), *operands_of(node)) for size in each.shape]
    match node:
        case Definition():
            parts.append(node.value)
        case Scatter():
            parts += [node.value, *node.subscripts, *(axis.extent for axis in node.axes)]
        case OperatorCall():
            parts += [each for each in _flattened((*node.positional, *node.named.values())) if isinstance(each, Index)]
    return frozenset[Symbol]().union(*(part.symbols for part in parts))


def _flattened(operands: tuple[Operand, ...]) -> Iterator[Operand]:
    for operand in operands:
        yield from _flattened(operand) if isinstance(operand, tuple) else [operand]
