"""A Program: one instance of an operator, with types and ranks fixed and every call expanded."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from akg import opdefs
from akg.dsl.errors import Span
from akg.dsl.ir.expression import Axis, Expression, Load, Tensor
from akg.dsl.ir.index import Site, Symbol, index
from akg.dsl.ir.types import Type

ENDLESS = index(1 << 62)  # the extent of a `while` loop, which only its `exit_condition` ends

_LIBRARY = opdefs.__path__[0] + os.sep


@dataclass(frozen=True)
class Call:
    """One use of an operator, a built-in or a sign (`add`, `matmul`). The number tells uses apart."""

    name: str
    number: int
    span: Span | None = field(default=None, compare=False)
    source: str = field(default="", compare=False)  # the expression, where there is one


@dataclass(frozen=True)
class Origin:
    """Where a statement came from: its source, and the calls that it was expanded out of, outermost first."""

    span: Span
    calls: tuple[Call, ...] = ()

    @property
    def users_span(self) -> Span | None:
        """The innermost place that is outside the operator library."""
        spans = [*(call.span for call in self.calls if call.span), self.span]
        return next((span for span in reversed(spans) if not span.file.startswith(_LIBRARY)), None)

    @property
    def place(self) -> Span:
        """Where an error about the statement should point."""
        return self.users_span or self.span


@dataclass(frozen=True, eq=False)
class Assign:
    """`target = value` at every point of `axes`, whose extents depend only on sizes, loop variables and data.

    All reads happen before any write. With `combine` (an operation such as "add"), each point in turn does
    `target = combine(target, value)`. Points that share an element take effect in the order of the axes.
    """

    axes: tuple[Axis, ...]
    target: Load
    value: Expression
    origin: Origin
    combine: str | None = None


@dataclass(frozen=True, eq=False)
class Loop:
    """Runs its body for each value of the axis in turn. The extent is evaluated once, on entry."""

    axis: Axis
    body: tuple[Statement, ...]


@dataclass(frozen=True, eq=False)
class Branch:
    """Chooses by a condition on sizes, loop variables and data, which is evaluated once, on entry."""

    condition: Expression
    then: tuple[Statement, ...]
    otherwise: tuple[Statement, ...]


Statement = Assign | Loop | Branch


@dataclass(frozen=True)
class Parameter:
    tensor: Tensor
    role: Literal["in", "inout", "out"]


@dataclass(frozen=True)
class Requirement:
    """A condition on the dynamic sizes. The caller checks it, and everything after may assume it."""

    condition: Expression
    message: str


@dataclass(frozen=True)
class Interface:
    """What a caller passes: the tensors in this order (inputs, then outputs), and a value for each size.

    Sizes and dimensions are never negative. No `inout` or `out` tensor overlaps another.
    """

    name: str
    parameters: tuple[Parameter, ...]
    sizes: tuple[Symbol, ...] = ()
    requirements: tuple[Requirement, ...] = ()
    sites: tuple[Site, ...] = ()  # of every Checked index; a fault names its site by position


@dataclass(frozen=True, eq=False)
class Program:
    """A tensor that is not a parameter is a local. Its shape depends on sizes alone, and it starts undefined."""

    interface: Interface
    body: tuple[Statement, ...]


def target_flag(backend: str) -> Load:
    """What `is_target` reads. No statement writes it: `choose_for_target` decides it, and until then it is false."""
    return Load(Tensor(f'is_target("{backend}")', Type.BOOL, ()), ())


def is_target_flag(node: Expression) -> bool:
    return isinstance(node, Load) and node.tensor.name.startswith("is_target(")


def exit_condition(loop: Loop) -> Expression | None:
    """The condition of a Branch that is the loop's whole body and ignores its axis. `while` and `break` have this form.

    Once the condition fails nothing is written, so it fails in every later iteration, and the loop may end.
    """
    match loop.body:
        case [Branch(condition, _, [])] if loop.axis.symbol not in condition.symbols:
            return condition
    return None


def assignments(statements: Iterable[Statement]) -> Iterator[Assign]:
    """Every Assign, in source order."""
    for statement in statements:
        match statement:
            case Assign():
                yield statement
            case Loop(_, body):
                yield from assignments(body)
            case Branch(_, then, otherwise):
                yield from assignments(then + otherwise)
