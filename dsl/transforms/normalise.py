"""Brings statements to the few forms that the later passes expect."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from akg.dsl.analysis.dependences import is_injective, overwrites_its_input, reads_of
from akg.dsl.analysis.loop_nests import is_nest
from akg.dsl.ir.expression import REDUCTION_KINDS, TRUE, Axis, Constant, Expression, Load, Reduction, Tensor, apply
from akg.dsl.ir.index import ZERO
from akg.dsl.ir.node import memoised
from akg.dsl.ir.program import Assign, Branch, Loop, Program, Statement
from akg.dsl.ir.ranges import Ranges, is_pure
from akg.dsl.ir.statements import (
    Block,
    Names,
    cannot_fault,
    copy_of,
    define,
    is_box,
    map_assigns,
    map_blocks,
    reads,
    reduction_of,
    rename,
    retarget,
)
from akg.dsl.ir.traversal import Rebuilt, Replacement, Rewriter, guarded, loads, substitute
from akg.dsl.transforms.constants import Folder


def simplify(statement: Assign, ranges: Ranges) -> Assign:
    """Drops axes of one point and folds constants."""
    single = {axis.symbol: ZERO for axis in statement.axes if axis.extent.known == 1}
    axes = tuple(axis for axis in statement.axes if axis.symbol not in single)
    subscripts = tuple(_folded(substitute(at, single), ranges.axes + axes) for at in statement.target.subscripts)
    value = _folded(substitute(statement.value, single), ranges.axes + axes)
    return replace(statement, axes=axes, target=Load(statement.target.tensor, subscripts), value=value)


@memoised
def _folded(part: Rebuilt, axes: tuple[Axis, ...]) -> Rebuilt:
    return Folder(Ranges(axes))(part)


def canonicalise(program: Program) -> Program:
    """Turns plain loops into axes and `+=` into reductions, and drops what has no points."""
    program = replace(program, body=map_blocks(program.body, _flatten, Ranges()))
    return map_assigns(program, lambda statement, ranges: [simplify(_without_combine(statement), ranges)])


def _flatten(block: Block, ranges: Ranges) -> Iterator[Statement]:
    for statement in block:
        match statement:
            case Assign(axes) if any(ranges.highest(axis.extent) <= 0 for axis in axes):
                pass
            case Loop(axis, body) if not body or ranges.highest(axis.extent) <= 0:
                pass
            case Loop(axis, [Assign() as inner]) if _is_free(axis, inner):
                yield replace(inner, axes=(axis, *inner.axes))
            case Branch(Constant(holds), then, otherwise):
                yield from then if holds else otherwise
            case _:
                yield statement


def _is_free(axis: Axis, statement: Assign) -> bool:
    """Whether a loop around this one statement means the same as one more axis."""
    return (
        is_pure(axis.extent)
        and all(axis.symbol not in inner.extent.symbols for inner in statement.axes)
        and statement.target.tensor not in reads(replace(statement, combine=None))
    )


def _without_combine(statement: Assign) -> Assign:
    """Only a scatter keeps its `combine`."""
    if not statement.combine:
        return statement
    used = statement.target.symbols
    kept = tuple(axis for axis in statement.axes if axis.symbol in used)
    reduced = tuple(axis for axis in statement.axes if axis.symbol not in used)
    if not is_injective(kept, statement.target) or (reduced and statement.combine not in REDUCTION_KINDS):
        return statement
    if reduced and not (all(axis.extent.known for axis in reduced) or cannot_fault(statement.target, Ranges(kept))):
        return statement  # with no points to add, the target must not even be touched
    value = (
        Reduction(REDUCTION_KINDS[statement.combine], reduced, statement.value, TRUE) if reduced else statement.value
    )
    return Assign(kept, statement.target, apply(statement.combine, statement.target, value), statement.origin)


def read_before_writing(program: Program) -> Program:
    """Makes the order of a statement's points irrelevant to what it reads, by a temporary where it must."""
    names = Names(program)

    def protect(statement: Assign, ranges: Ranges) -> list[Statement]:
        if not overwrites_its_input(statement, ranges):
            return [statement]
        tensor = statement.target.tensor
        if slices := _slices_to_save(statement, ranges, names):
            swap = Replacement(lambda node: slices[node].target if node in slices else node)
            return [*slices.values(), replace(statement, value=swap(statement.value))]
        if names.can_hold(statement.axes) and all(
            load.tensor is not tensor for load in loads(*statement.target.subscripts)
        ):
            result = define(names.fresh(f"{tensor.name}.new"), statement.axes, statement.value, statement.origin)
            return [result, replace(statement, value=result.target)]
        saved = copy_of(tensor, Tensor(names.fresh(f"{tensor.name}.old"), tensor.type, tensor.shape), statement.origin)
        reading = rename(statement, {tensor: saved.target.tensor})
        assert isinstance(reading, Assign)
        return [simplify(saved, ranges), retarget(reading, tensor)]

    return map_assigns(program, protect)


def _slices_to_save(statement: Assign, ranges: Ranges, names: Names) -> dict[Expression, Assign]:
    """Copies of what an update in place reads of other points, if each is only a slice, such as a pivot's row."""
    target, saved = statement.target, dict[Expression, Assign]()
    if not (is_injective(statement.axes, target) and names.can_hold(statement.axes)):
        return {}
    for load, inner, _ in reads_of(statement):
        if load.tensor is target.tensor and load is not target:
            axes = [axis for axis in statement.axes if axis.symbol in load.symbols]
            is_slice = not inner and len(axes) < len(statement.axes) and not loads(*target.subscripts)
            if not (is_slice and cannot_fault(load, ranges.inside(axes)) and not loads(*load.subscripts)):
                return {}
            saved[load] = define(names.fresh(f"{target.tensor.name}.old"), axes, load, statement.origin)
    return saved


def separate_reductions(program: Program) -> Program:
    """Gives each reduction over a box a statement of its own, except inside the loops that isl schedules whole."""
    names = Names(program)

    def separate(block: Block, ranges: Ranges) -> Iterator[Statement]:
        for statement in block:
            match statement:
                case Assign():
                    yield from _separate(statement, ranges, names)
                case Loop(axis, body) if not is_nest(statement):
                    yield Loop(axis, tuple(separate(body, ranges.inside([axis]))))
                case Branch(condition, then, otherwise):
                    yield Branch(condition, tuple(separate(then, ranges)), tuple(separate(otherwise, ranges)))
                case _:
                    yield statement

    return replace(program, body=tuple(separate(program.body, Ranges())))


def _separate(statement: Assign, ranges: Ranges, names: Names) -> Iterator[Assign]:
    movable: dict[Reduction, tuple[Axis, ...] | None] = {}
    for node, inner, guard in guarded(statement.value):
        if isinstance(node, Reduction):
            around = statement.axes + inner
            used = tuple(axis for axis in around if axis.symbol in node.symbols)
            always = guard is TRUE and all(axis.extent.known for axis in around if axis not in used)
            free = is_box(node, around) and names.can_hold(used) and (always or cannot_fault(node, ranges.inside(used)))
            movable[node] = used if free and movable.get(node, used) == used else None
    whole = reduction_of(statement)
    if whole and movable[whole] == statement.axes and _stands_alone(statement):
        movable[whole] = None
    lifter = _Lifter(statement, movable, names)
    rest = replace(statement, value=lifter(statement.value))
    for lifted in lifter.lifted:
        yield from _separate(lifted, ranges, names)
    yield rest


def _stands_alone(statement: Assign) -> bool:
    return statement.target.tensor not in reads(statement) and is_injective(statement.axes, statement.target)


class _Lifter(Rewriter):
    """Replaces the outermost movable reductions by loads of new locals."""

    def __init__(self, statement: Assign, movable: dict[Reduction, tuple[Axis, ...] | None], names: Names) -> None:
        super().__init__()
        self.statement, self.movable, self.names = statement, movable, names
        self.lifted: list[Assign] = []

    def visit(self, node: Expression) -> Expression:
        if not isinstance(node, Reduction) or (axes := self.movable[node]) is None:
            return super().visit(node)
        owner: Tensor = self.statement.target.tensor
        self.lifted.append(define(self.names.fresh(f"{owner.name}.{node.kind}"), axes, node, self.statement.origin))
        return self.lifted[-1].target
