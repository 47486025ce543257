"""What statements read and write, what shape they have, and ways to rebuild them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from akg.dsl.ir.expression import Axis, Expression, Load, Reduction, Tensor, cast
from akg.dsl.ir.index import ZERO, Checked, Index, Symbol
from akg.dsl.ir.node import memoised
from akg.dsl.ir.program import Assign, Branch, Loop, Origin, Program, Statement, assignments
from akg.dsl.ir.ranges import Ranges, is_pure
from akg.dsl.ir.traversal import Replacement, Rewriter, Substitution, guarded, loads, substitute

Block = tuple[Statement, ...]

RECOMPUTED = "recomputed"  # the name of a Call that marks a value as computed again on purpose, so that CSE leaves it


def evaluated(statement: Statement) -> Iterator[Expression | Index]:
    """Everything that a statement evaluates, at any depth."""
    match statement:
        case Assign(axes, target, value, _, combine):
            yield from (*(axis.extent for axis in axes), *([target] if combine else target.subscripts), value)
        case Loop(axis, body):
            yield axis.extent
            yield from (part for inner in body for part in evaluated(inner))
        case Branch(condition, then, otherwise):
            yield condition
            yield from (part for inner in then + otherwise for part in evaluated(inner))


def nested_statements(block: Iterable[Statement]) -> Iterator[Statement]:
    """Every statement at any depth, a loop or a branch before what it holds."""
    for statement in block:
        yield statement
        match statement:
            case Loop(_, body):
                yield from nested_statements(body)
            case Branch(_, then, otherwise):
                yield from nested_statements(then + otherwise)


def assignments_within(
    block: Iterable[Statement], around: tuple[Axis, ...] = ()
) -> Iterator[tuple[Assign, tuple[Axis, ...]]]:
    """Every Assign, with the axes of the loops around it and then its own."""
    for statement in block:
        match statement:
            case Assign(axes):
                yield statement, around + axes
            case Loop(axis, body):
                yield from assignments_within(body, (*around, axis))
            case Branch(_, then, otherwise):
                yield from assignments_within(then + otherwise, around)


def reads(statement: Statement) -> list[Tensor]:
    return list(_reads(statement))


@memoised
def _reads(statement: Statement) -> tuple[Tensor, ...]:
    return tuple(dict.fromkeys([load.tensor for load in loads(*evaluated(statement))]))


def writes(statement: Statement) -> list[Tensor]:
    if isinstance(statement, Assign):
        return [statement.target.tensor]
    return list(dict.fromkeys(assign.target.tensor for assign in assignments([statement])))


@memoised
def is_definition(statement: Assign) -> bool:
    """Whether it sets every element of its tensor once, with its axes as the subscripts."""
    spans = [(s, size) for s, size in zip(statement.target.subscripts, statement.target.tensor.shape, strict=True)]
    spans = [(subscript, size) for subscript, size in spans if (subscript, size.known) != (ZERO, 1)]
    axes = [(axis.index, axis.extent) for axis in statement.axes]
    return not statement.combine and len(spans) == len(axes) and set(spans) == set(axes)


def axes_at(definition: Assign, subscripts: Sequence[Index]) -> dict[Symbol, Index]:
    """The point at which a definition sets one element."""
    pairs = zip(definition.target.subscripts, subscripts, strict=True)
    return {own.atom: given for own, given in pairs if isinstance(own.atom, Symbol)}


def element_at(definition: Assign, subscripts: Sequence[Index]) -> Expression:
    """What a definition gives to one element."""
    return substitute(definition.value, axes_at(definition, subscripts))


def inlined(definition: Assign, value: Expression) -> Expression:
    """The value, with the definition in place of each load of its tensor."""

    def expand(node: Expression) -> Expression:
        if isinstance(node, Load) and node.tensor is definition.target.tensor:
            return element_at(definition, node.subscripts)
        return node

    return Replacement(expand)(value)


def is_box(reduction: Reduction, axes: Iterable[Axis]) -> bool:
    """Whether the reduction has the same points at every point of the axes."""
    moving = {axis.symbol for axis in (*axes, *reduction.axes)}
    return all(is_pure(axis.extent) and axis.extent.symbols.isdisjoint(moving) for axis in reduction.axes)


@memoised
def reduction_of(statement: Assign) -> Reduction | None:
    """The statement's value, if that is one reduction over a box."""
    value = statement.value
    return value if isinstance(value, Reduction) and is_box(value, statement.axes) else None


def iteration_axes(statement: Assign) -> tuple[Axis, ...]:
    """The statement's own axes, and then those that it reduces."""
    reduction = reduction_of(statement)
    return statement.axes + (reduction.axes if reduction else ())


def cannot_fault(value: Expression, ranges: Ranges) -> bool:
    """Whether it may be evaluated at every point, whatever conditions and empty loops surround it now."""
    return not any(
        isinstance(node, Checked) or (isinstance(node, Load) and not ranges.inside(axes).is_safe(node))
        for node, axes, _ in guarded(value)
    )


def define(name: str, axes: Sequence[Axis], value: Expression, origin: Origin) -> Assign:
    """A new local that holds `value` at each point of the axes."""
    tensor = Tensor(name, value.type, tuple(axis.extent for axis in axes))
    return Assign(tuple(axes), Load(tensor, tuple(axis.index for axis in axes)), value, origin)


def element_axes(tensor: Tensor) -> tuple[Axis, ...]:
    """An axis for each dimension, with a name that no source can give."""
    return tuple(Axis(Symbol(f"@{n}"), size) for n, size in enumerate(tensor.shape))


def copy_of(source: Tensor, target: Tensor, origin: Origin) -> Assign:
    """Sets the whole of the target, in its own type."""
    axes = element_axes(source)
    at = tuple(axis.index for axis in axes)
    return Assign(axes, Load(target, at), cast(Load(source, at), target.type), origin)


def rewrite_assign(statement: Assign, rewriter: Rewriter) -> Assign:
    """Rewrites all that the statement evaluates. The tensor that it writes stays."""
    return replace(
        statement,
        axes=tuple(Axis(axis.symbol, rewriter(axis.extent)) for axis in statement.axes),
        target=Load(statement.target.tensor, tuple(rewriter(s) for s in statement.target.subscripts)),
        value=rewriter(statement.value),
    )


def rewrite_statement(statement: Statement, rewriter: Rewriter, finish: Callable[[Assign], Assign]) -> Statement:
    """The same at any depth. Each Assign then passes through `finish`."""

    def block(statements: Block) -> Block:
        return tuple(rewrite_statement(inner, rewriter, finish) for inner in statements)

    match statement:
        case Assign():
            return finish(rewrite_assign(statement, rewriter))
        case Loop(axis, body):
            return Loop(Axis(axis.symbol, rewriter(axis.extent)), block(body))
    return Branch(rewriter(statement.condition), block(statement.then), block(statement.otherwise))


def substitute_in(block: Block, values: Mapping[Symbol, Index]) -> Block:
    return tuple(rewrite_statement(statement, Substitution(values), lambda assign: assign) for statement in block)


def only_writing(block: Block, is_kept: Callable[[Tensor], bool]) -> Block:
    """Without the statements, at any depth, that write no such tensor."""
    return map_blocks(block, lambda each, _: (s for s in each if any(map(is_kept, writes(s)))), Ranges())


def rename(statement: Statement, tensors: Mapping[Tensor, Tensor]) -> Statement:
    """With other tensors read and written in place of these."""
    if tensors.keys().isdisjoint(reads(statement) + writes(statement)):
        return statement
    swap = Replacement(lambda n: Load(tensors.get(n.tensor, n.tensor), n.subscripts) if isinstance(n, Load) else n)
    return rewrite_statement(statement, swap, lambda s: retarget(s, tensors.get(s.target.tensor, s.target.tensor)))


def retarget(statement: Assign, tensor: Tensor) -> Assign:
    return replace(statement, target=Load(tensor, statement.target.subscripts))


def map_blocks(block: Block, change: Callable[[Block, Ranges], Iterable[Statement]], ranges: Ranges) -> Block:
    """Passes every block through a function, inner ones first, with the ranges of the loops around it."""

    def descend(statement: Statement) -> Statement:
        match statement:
            case Loop(axis, body):
                return Loop(axis, map_blocks(body, change, ranges.inside([axis])))
            case Branch(condition, then, otherwise):
                return Branch(condition, map_blocks(then, change, ranges), map_blocks(otherwise, change, ranges))
        return statement

    return tuple(change(tuple(map(descend, block)), ranges))


def map_assigns(program: Program, change: Callable[[Assign, Ranges], Iterable[Statement]]) -> Program:
    def each(block: Block, ranges: Ranges) -> Iterator[Statement]:
        for statement in block:
            yield from change(statement, ranges) if isinstance(statement, Assign) else [statement]

    return replace(program, body=map_blocks(program.body, each, Ranges()))


class Names:
    """Names for new tensors, and what their shapes may depend on."""

    def __init__(self, program: Program) -> None:
        self.sizes: frozenset[Symbol] = frozenset(program.interface.sizes)
        self.taken = {parameter.tensor.name for parameter in program.interface.parameters}
        self.taken |= {tensor.name for statement in program.body for tensor in reads(statement) + writes(statement)}
        self.counts: dict[str, int] = {}

    def fresh(self, stem: str) -> str:
        name = stem
        while name in self.taken:
            self.counts[stem] = self.counts.get(stem, 1) + 1
            name = f"{stem}.{self.counts[stem]}"
        self.taken.add(name)
        return name

    def can_hold(self, axes: Iterable[Axis]) -> bool:
        """Whether a tensor can have these extents as its shape."""
        return all(is_pure(axis.extent) and axis.extent.symbols <= self.sizes for axis in axes)


def is_recomputed(statement: Assign) -> bool:
    """Whether it is a backward's private copy of something that is computed again so as not to be stored."""
    return any(call.name == RECOMPUTED for call in statement.origin.calls)
