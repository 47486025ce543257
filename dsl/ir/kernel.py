"""The tile IR, which is all that a backend sees: loops over tiles, buffers, and operations on whole tiles.

A tile operation runs over a box of axes. No extent depends on another axis of the box, and the points may run in any
order, or at once: none reads what another writes. At one point, all values are computed before any is stored.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from akg.dsl.errors import Span
from akg.dsl.ir.expression import Axis, Expression, Kind, Load, Tensor
from akg.dsl.ir.index import Index
from akg.dsl.ir.program import Interface


@dataclass(frozen=True)
class Store:
    target: Load
    value: Expression


@dataclass(frozen=True)
class Fold:
    """Sets `target` to the reduction of `value` over the reduced axes, at the points where `where` holds."""

    target: Load
    kind: Kind
    value: Expression
    where: Expression


@dataclass(frozen=True)
class Map:
    """Stores values at every point. Copying, padding, packing and transposing are all Maps.

    A value may hold a Reduction that is no box (its range is triangular or comes from data): a loop at each point.
    """

    axes: tuple[Axis, ...]
    stores: tuple[Store, ...]


@dataclass(frozen=True)
class Reduce:
    """Folds over `reduced` for each point of `axes`, and does `stores` at every point of both on the way."""

    axes: tuple[Axis, ...]
    reduced: tuple[Axis, ...]
    folds: tuple[Fold, ...]
    stores: tuple[Store, ...] = ()


@dataclass(frozen=True)
class Contract:
    """A Reduce of one fold whose value reads only `left` and `right`, which a register tile or matrix unit can share.

    `left` does not vary along the axis `columns`, nor `right` along `rows`; both are among `axes`. If the Target's
    MatrixUnit `packs`, both are Loads, and `right` and the target are contiguous along `columns` for its `width`.
    The fold has no condition, unless the MatrixUnit `filters`.

    Only a sum of dot products has an `epilogue`: stores for each point of `axes`, which may be repeated. Nothing else
    reads the fold's target, and they read it at their own point, so it need never leave the registers.
    """

    axes: tuple[Axis, ...]
    reduced: tuple[Axis, ...]
    fold: Fold
    left: Expression
    right: Expression
    rows: Axis
    columns: Axis
    epilogue: tuple[Store, ...] = ()


@dataclass(frozen=True)
class For:
    """Runs its body for each value of the axis in turn. The extent is evaluated once, on entry."""

    axis: Axis
    body: tuple[Step, ...]


@dataclass(frozen=True)
class If:
    condition: Expression
    then: tuple[Step, ...]
    otherwise: tuple[Step, ...] = ()


@dataclass(frozen=True)
class Buffer:
    """Storage at a byte offset within the workspace, or within a task's own memory."""

    tensor: Tensor
    offset: Index


@dataclass(frozen=True)
class Kernel:
    """One launch: a task for each point of `grid`. Tasks are independent, and each has its own `buffers`."""

    name: str
    span: Span  # of the statement that names it, for a backend's errors
    grid: tuple[Axis, ...]
    buffers: tuple[Buffer, ...]
    scratch: Index  # the bytes that hold one task's buffers
    body: tuple[Step, ...]
    cycles: int  # the estimated work of all tasks together


Operation = Map | Reduce | Contract
Step = Operation | For | If | Kernel


@dataclass(frozen=True)
class Module:
    """A compiled Program. Its steps are Kernels under For and If; theirs are operations under For and If."""

    interface: Interface
    buffers: tuple[Buffer, ...]  # the intermediates that pass between kernels
    workspace: Index  # the bytes that hold them
    steps: tuple[Step, ...]


def steps_in(steps: Iterable[Step]) -> Iterator[Step]:
    """Every step at any depth, outer ones first."""
    for step in steps:
        yield step
        match step:
            case For(body=body) | Kernel(body=body):
                yield from steps_in(body)
            case If(_, then, otherwise):
                yield from steps_in(then + otherwise)


def exit_test(loop: For) -> If | None:
    """The If that is the loop's whole body, if the loop may end when its condition first fails, as a `while` must."""
    match loop.body:
        case [If(condition, _, []) as test] if loop.axis.symbol not in condition.symbols:
            return test
    return None


def expressions_of(step: Step) -> list[Expression | Index]:
    """What the step itself evaluates, targets included."""
    match step:
        case For(axis):
            return [axis.extent]
        case If(condition):
            return [condition]
        case Kernel(grid=grid):
            return [axis.extent for axis in grid]
    reduced, folds, stores = parts_of_operation(step)
    return [
        *(axis.extent for axis in step.axes + reduced),
        *(part for store in stores for part in (store.target, store.value)),
        *(part for fold in folds for part in (fold.target, fold.value, fold.where)),
    ]


def parts_of_operation(operation: Operation) -> tuple[tuple[Axis, ...], tuple[Fold, ...], tuple[Store, ...]]:
    """Any operation as the reduced axes, folds and stores of a Reduce."""
    match operation:
        case Map(_, stores):
            return (), (), stores
        case Reduce(_, reduced, folds, stores):
            return reduced, folds, stores
    return operation.reduced, (operation.fold,), operation.epilogue


def box_of(operation: Operation) -> tuple[Axis, ...]:
    """The operation's own axes, and then those that it reduces."""
    return operation.axes + parts_of_operation(operation)[0]


def targets_of(operation: Operation) -> list[Load]:
    _, folds, stores = parts_of_operation(operation)
    return [*(store.target for store in stores), *(fold.target for fold in folds)]
