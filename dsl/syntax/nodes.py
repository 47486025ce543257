"""The syntax tree. Every node knows where it stands in the source."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any, TypeVar, dataclass_transform

from pydantic import ConfigDict, InstanceOf
from pydantic.dataclasses import dataclass

from akg.dsl.errors import Span

Class = TypeVar("Class")

_MEMOISED = 8192  # nodes: an operator of the library is elaborated again at each call


@dataclass_transform(frozen_default=True)
def node(cls: type[Class]) -> type[Class]:
    return dataclass(frozen=True, eq=False, config=ConfigDict(defer_build=True), kw_only=False)(cls)  # type: ignore[return-value]


@node
class Node:
    span: InstanceOf[Span]


Expression = InstanceOf[Node]
Block = tuple[InstanceOf[Node], ...]


@node
class Literal(Node):
    value: bool | int | float | str | None


@node
class Name(Node):
    name: str


@node
class Dots(Node):
    """`...`, or in a type `*name`."""

    name: str = "..."


@node
class Sequence(Node):
    items: tuple[Expression, ...]


@node
class Operation(Node):
    """An operator with its operands. A conditional is `if` with the operands (condition, then, otherwise)."""

    operator: str
    operands: tuple[Expression, ...]


@node
class Keyword(Node):
    name: str
    value: Expression


@node
class Call(Node):
    name: str
    arguments: tuple[Expression, ...]


@node
class Range(Node):
    """`name in values`, where the name may be `...` and the values may be left to inference."""

    name: str
    values: Expression | None


@node
class Generator(Node):
    name: str
    value: Expression
    ranges: tuple[Range, ...]
    where: Expression | None


@node
class Slice(Node):
    start: Expression | None
    stop: Expression | None
    step: Expression | None


@node
class Subscript(Node):
    value: Expression
    items: tuple[Expression, ...]


@node
class Annotation(Node):
    name: str
    shape: tuple[Expression, ...] | None


@node
class Assignment(Node):
    targets: tuple[Expression, ...]
    operator: str | None  # the `+` of `+=`
    value: Expression
    guard: Expression | None = None  # the `c` of `y[i] = x[i] if c`


@node
class Local(Node):
    name: str
    annotation: Annotation
    value: Expression | None


@node
class Loop(Node):
    ranges: tuple[Range, ...]
    body: Block


@node
class While(Node):
    condition: Expression
    body: Block


@node
class Break(Node):
    pass


@node
class Branch(Node):
    condition: Expression
    then: Block
    otherwise: Block


@node
class Backward(Node):
    body: Block


@node
class Require(Node):
    condition: Expression
    message: str | None


@node
class Parameter(Node):
    name: str
    inout: bool
    annotation: Annotation | None
    default: Expression | None


@node
class Generic(Node):
    name: str
    kind: str


@node
class Operator(Node):
    name: str
    generics: tuple[Generic, ...]
    parameters: tuple[Parameter, ...]
    outputs: tuple[Parameter, ...]
    body: Block


@node
class Kernel(Node):
    name: str
    operator: Name
    bindings: tuple[Parameter, ...]
    backward: tuple[Name, ...] | None = None  # the inputs whose gradients it gives, if it gives gradients


@node
class Example(Node):
    claim: Expression


@node
class Rewrite(Node):
    name: str
    generics: tuple[Generic, ...]
    parameters: tuple[Parameter, ...]
    guard: Expression | None
    priority: Expression | None
    pattern: Expression
    replacement: Expression


@node
class Fusion(Node):
    verdict: str
    name: str
    chain: tuple[tuple[Name, ...], ...]
    guard: Expression | None
    priority: Expression | None


@node
class Import(Node):
    path: str


@lru_cache(_MEMOISED)
def children(parent: Node) -> tuple[Node, ...]:
    fields: list[Any] = list(vars(parent).values())
    for field in fields:
        if isinstance(field, tuple):
            fields += field
    return tuple([field for field in fields if isinstance(field, Node)])


def walk(*roots: Node | None) -> Iterator[Node]:
    """Every node under the roots, parents first."""
    stack = [root for root in reversed(roots) if root]
    while stack:
        yield (parent := stack.pop())
        stack += reversed(children(parent))


def names_in(*roots: Node | None) -> list[str]:
    return list(dict.fromkeys(part.name for part in walk(*roots) if isinstance(part, Name)))


@lru_cache(_MEMOISED)
def mentions(root: Node) -> frozenset[str]:
    """The names that are used under the node, with `...` among them."""
    return frozenset(part.name for part in walk(root) if isinstance(part, Name | Dots))


def text_of(part: Node) -> str:
    """The source under a node's span."""
    return part.span.source


def choice_of(part: Node) -> tuple[Node, ...]:
    """The condition and the arms, if this is `a if c else b` or `where(c, a, b)`."""
    if isinstance(part, Call) and part.name == "where" and len(part.arguments) == 3:
        return part.arguments
    return part.operands if isinstance(part, Operation) and part.operator == "if" else ()


def base_of(part: Node) -> Node:
    """What is subscripted, if anything is."""
    return base_of(part.value) if isinstance(part, Subscript) else part


def writes_in(*statements: Node) -> Iterator[Name | Local]:
    """Each place where these declare or assign a name."""
    for part in walk(*statements):
        targets = map(base_of, part.targets) if isinstance(part, Assignment) else [part] * isinstance(part, Local)
        yield from (target for target in targets if isinstance(target, Name | Local))


def breaks_in(block: Iterable[Node]) -> bool:
    """Whether the block may leave the loop around it."""
    return any(
        isinstance(part, Break) or (isinstance(part, Branch) and breaks_in(part.then + part.otherwise))
        for part in block
    )


def backward_of(operator: Operator) -> Backward | None:
    last = operator.body[-1] if operator.body else None
    return last if isinstance(last, Backward) else None


def assigned_in(*statements: Node) -> list[str]:
    return list(dict.fromkeys(target.name for target in writes_in(*statements)))
