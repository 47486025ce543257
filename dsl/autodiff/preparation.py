"""Brings a Program to the form that is differentiated."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from akg.dsl.ir import marks
from akg.dsl.ir.expression import Apply, Axis, Constant, Expression, Load, Reduction, Tensor, apply, index_of, value_of
from akg.dsl.ir.program import ENDLESS, Assign, Branch, Loop, Program, Statement, assignments
from akg.dsl.ir.ranges import Ranges
from akg.dsl.ir.statements import (
    Block,
    Names,
    cannot_fault,
    copy_of,
    define,
    element_at,
    is_definition,
    map_assigns,
    map_blocks,
    reads,
    rename,
    retarget,
    rewrite_assign,
    rewrite_statement,
    writes,
)
from akg.dsl.ir.traversal import Replacement, loads, tree_size, walk
from akg.dsl.ir.types import Type
from akg.dsl.transforms.normalise import canonicalise, separate_reductions
from akg.dsl.transforms.normalisers import defer_normalisers
from akg.dsl.transforms.values import eliminate_common_subexpressions, forward_results, rename_to_ssa

_LARGEST_CONDITION = 40  # nodes


def prepare(program: Program) -> Program:
    program = forward_results(rename_to_ssa(canonicalise(_with_powers_kept(program))))
    program = _inline_conditions(program)
    program = eliminate_common_subexpressions(separate_reductions(program))
    # This is what lets the backward of attention take a short row of the output in place of a long row of scores.
    program = defer_normalisers(program)
    return _make_reversible(program)


def _with_powers_kept(program: Program) -> Program:
    """Keeps `x ** 1.5` from being spelt out as `x * sqrt(x)`, whose derivative at 0 would be 0 / 0."""

    def kept(node: Expression) -> Expression:
        match node:
            case Apply("pow", [base, Constant(power) as exponent]) if power > 1 and power % 1:
                return apply("pow", base, marks.marked(marks.STOP_GRADIENT, exponent))
        return node

    return map_assigns(program, lambda statement, _: [rewrite_assign(statement, Replacement(kept))])


def _inline_conditions(program: Program) -> Program:
    """A choice gets the comparison itself in place of a tensor of its results, so that masks and guards are seen."""
    pending = Counter(statement.target.tensor for statement in assignments(program.body))
    writers, conditions = pending.copy(), dict[Tensor, Assign]()

    def expand(node: Expression) -> Expression:
        if isinstance(node, Load) and node.tensor in conditions and all(each.is_pure for each in node.subscripts):
            return element_at(conditions[node.tensor], node.subscripts)
        return node

    body = []
    for statement in program.body:
        if not conditions.keys().isdisjoint(reads(statement)):
            statement = rewrite_statement(statement, Replacement(expand), lambda assign: assign)
        body.append(statement)
        pending.subtract(inner.target.tensor for inner in assignments([statement]))
        if isinstance(statement, Assign) and statement.target.type is Type.BOOL and is_definition(statement):
            value, is_final = statement.value, not any(pending[tensor] for tensor in reads(statement))
            is_small = tree_size(value) <= _LARGEST_CONDITION and not any(isinstance(n, Reduction) for n in walk(value))
            if is_final and is_small and writers[statement.target.tensor] == 1:
                if cannot_fault(value, Ranges(statement.axes)):
                    conditions[statement.target.tensor] = statement
    read = {tensor for statement in body for tensor in reads(statement)}
    unread = conditions.keys() - read - {parameter.tensor for parameter in program.interface.parameters}
    return replace(program, body=tuple(statement for statement in body if unread.isdisjoint(writes(statement))))


def _make_reversible(program: Program) -> Program:
    """Afterwards no statement changes what steers it, and the only updates in place are sums."""
    names = Names(program)

    def reversible(block: Block, ranges: Ranges) -> Iterator[Statement]:
        for statement in block:
            match statement:
                case Assign():
                    yield from _reversible_store(statement, names)
                case Loop(axis, [Assign() as choice, Branch(_, body)]) if axis.extent is ENDLESS:
                    yield Loop(axis, (Branch(choice.value, body, ()),))  # its backward counts, and needs no choice
                case Loop(axis, body) if _changes(statement, value_of(axis.extent)):
                    yield (count := _snapshot("count", value_of(axis.extent), statement, names))
                    yield Loop(Axis(axis.symbol, index_of(count.target)), body)
                case Branch(condition) if _changes(statement, condition):
                    yield (choice := _snapshot("choice", condition, statement, names))
                    yield replace(statement, condition=choice.target)
                case _:
                    yield statement

    return replace(program, body=map_blocks(program.body, reversible, Ranges()))


def _changes(statement: Statement, control: Expression) -> bool:
    return not set(writes(statement)).isdisjoint(load.tensor for load in loads(control))


def _snapshot(name: str, control: Expression, statement: Statement, names: Names) -> Assign:
    return define(names.fresh(name), (), control, next(assignments([statement])).origin)


def _reversible_store(statement: Assign, names: Names) -> Iterator[Statement]:
    target, combine = statement.target, statement.combine
    steers = any(
        load.tensor is target.tensor for load in loads(*target.subscripts, *(a.extent for a in statement.axes))
    )
    is_sum = combine in (None, "add", "sub") or not target.type.is_float
    if steers or (not is_sum and target.tensor in reads(replace(statement, combine=None))):
        old = Tensor(names.fresh(f"{target.tensor.name}.old"), target.type, target.tensor.shape)
        yield copy_of(target.tensor, old, statement.origin)
        reading = rename(statement, {target.tensor: old})
        assert isinstance(reading, Assign)
        statement = retarget(reading, target.tensor)
    if combine == "sub":
        yield replace(statement, value=apply("neg", statement.value), combine="add")
    elif is_sum or combine is None:
        yield statement
    else:
        nest: Statement = Assign(
            (), statement.target, apply(combine, statement.target, statement.value), statement.origin
        )
        for axis in reversed(statement.axes):
            nest = Loop(axis, (nest,))
        yield nest
