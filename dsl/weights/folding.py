"""Constant folding: takes out of a Program the statements that depend on weights alone."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from akg.dsl.analysis.contractions import contractions_in
from akg.dsl.ir.expression import Apply, Axis, Cast, Constant, Expression, Load, Reduction, Select, Tensor
from akg.dsl.ir.index import Checked, Index, Symbol
from akg.dsl.ir.program import Assign, Branch, Loop, Program, Statement, assignments
from akg.dsl.ir.ranges import Ranges, is_pure
from akg.dsl.ir.statements import (
    Block,
    Names,
    cannot_fault,
    define,
    element_at,
    iteration_axes,
    reads,
    reduction_of,
)
from akg.dsl.ir.traversal import Replacement, Rewriter, guarded, loads, walk
from akg.dsl.ir.words import dots_in
from akg.dsl.transforms.normalise import simplify
from akg.dsl.transforms.values import Usage, drop_dead_code

_MOST_POINTS = 1 << 28  # of one folded statement; the reference takes some seconds for this many
_SMALL_TABLE = 256 << 10  # bytes; a result this small is stored even if its weights are smaller
_LARGEST_TRANSFORM = 8  # times the size of its weight
_MANY_USES = 16  # of one element of a weight
_LARGEST_OPERAND = 40  # nodes of an expression that is moved into a product


@dataclass(frozen=True)
class Folded:
    """A tensor that is computed ahead of every call. With no statements, it is a weight as it was given."""

    sources: tuple[Tensor, ...]
    statements: tuple[Assign, ...]


def find_constants(program: Program, weights: Collection[Tensor]) -> dict[Tensor, Assign | None]:
    """The weights, and the locals that follow from them at compile time, each with its definition."""
    usage = Usage(program)
    constants: dict[Tensor, Assign | None] = dict.fromkeys(weights)
    for statement in program.body:
        if isinstance(statement, Assign) and usage.defines_value(statement):
            if all(tensor in constants for tensor in reads(statement)) and _is_static(statement.value, statement.axes):
                constants[statement.target.tensor] = statement
    return constants


def _is_static(value: Expression, axes: Sequence[Axis]) -> bool:
    """Whether it can be evaluated at every point now: no dynamic size, no check that may fail, and not too long."""
    if not value.symbols <= {axis.symbol for axis in axes}:
        return False
    for node, inner, _ in guarded(value):
        extents = [axis.extent.known for axis in (*axes, *inner)]
        if isinstance(node, Checked) or None in extents or math.prod(n or 0 for n in extents) > _MOST_POINTS:
            return False
    return True


def hoist_constants(program: Program, weights: Collection[Tensor]) -> Program:
    """Gives each constant part of a larger expression, such as `rsqrt(variance[c] + eps)`, a statement of its own."""
    constants, names = set(find_constants(program, weights)), Names(program)
    body: list[Statement] = []
    for statement in program.body:
        if isinstance(statement, Assign) and statement.target.tensor not in constants and not dots_in(statement.value):
            hoister = _Hoister(statement, constants, names)
            statement = replace(statement, value=hoister(statement.value))
            body += hoister.hoisted
        body.append(statement)
    return replace(program, body=tuple(body))


class _Hoister(Rewriter):
    def __init__(self, statement: Assign, constants: set[Tensor], names: Names) -> None:
        super().__init__()
        self.statement, self.constants, self.names = statement, constants, names
        self.hoisted: list[Assign] = []

    def visit(self, node: Expression) -> Expression:
        if isinstance(node, Apply | Select) and (read := loads(node)):
            axes = [axis for axis in iteration_axes(self.statement) if axis.symbol in node.symbols]
            is_constant = all(load.tensor in self.constants for load in read) and _is_static(node, axes)
            if is_constant and cannot_fault(node, Ranges(axes)):
                name = self.names.fresh(f"{self.statement.target.tensor.name}.constant")
                self.hoisted.append(define(name, axes, node, self.statement.origin))
                return self.hoisted[-1].target
        is_nested = isinstance(node, Reduction) and node is not reduction_of(self.statement)
        return node if is_nested else self.rebuild(node)


def fold_constants(program: Program, weights: Collection[Tensor]) -> tuple[Program, dict[Tensor, Folded]]:
    """The statements that are left for each call, and the constant tensors that they read."""
    constants = find_constants(program, weights)
    sources: dict[Tensor, dict[Tensor, None]] = {}
    for tensor, definition in constants.items():
        operands = reads(definition) if definition else []
        sources[tensor] = (
            {source: None for each in operands for source in sources[each]} if definition else {tensor: None}
        )
    tables: set[Tensor] = set()
    for tensor, definition in constants.items():
        if definition and (_lists_numbers(definition.value) or not tables.isdisjoint(reads(definition))):
            tables.add(tensor)
    packed = {tensor for each in assignments(program.body) if dots_in(each.value) for tensor in reads(each)}
    unstored = {
        tensor: definition
        for tensor, definition in constants.items()
        if definition and not (sources[tensor] and tensor in packed)
        if not _is_worth_storing(definition, list(sources[tensor]), tensor in tables)
    }
    program = _inline_into_reductions(program, constants, unstored)
    body = [
        s for s in program.body if not (isinstance(s, Assign) and s.target.tensor in constants.keys() - unstored.keys())
    ]
    program = drop_dead_code(replace(program, body=tuple(body)))
    read = dict.fromkeys(tensor for statement in program.body for tensor in reads(statement))
    stored = [tensor for tensor in read if tensor in constants and tensor not in unstored]
    return program, {tensor: Folded(tuple(sources[tensor]), _ancestry(tensor, constants)) for tensor in stored}


def _is_worth_storing(definition: Assign, sources: Sequence[Tensor], is_table: bool) -> bool:
    """Folding never widens a weight, and a transposed one is stored once, in the layout that its readers want."""
    value, result = definition.value, definition.target.tensor
    copied = _without_widening(value)
    if not sources:
        return result.bytes.constant <= _SMALL_TABLE and is_table
    if isinstance(copied, Load) and all(_is_bare(at) for at in copied.subscripts):
        return False
    if result.bytes.constant <= sum(source.bytes.constant for source in sources):
        return True
    largest = max(sources, key=lambda source: source.bytes.constant)
    is_widened = len(largest.shape) > 1 and result.type.bytes > largest.type.bytes
    # A transform, which mixes several elements into each of its own, is too dear to repeat in every call.
    mixes = len(loads(value)) > len(reads(definition)) or any(isinstance(node, Reduction) for node in walk(value))
    is_transform = mixes and result.bytes.constant <= _LARGEST_TRANSFORM * largest.bytes.constant
    return (result.bytes.constant <= _SMALL_TABLE or is_transform) and not is_widened


def _lists_numbers(value: Expression) -> bool:
    """Whether it picks among several numbers, as a local that is given as a list does. A mask has only two."""
    arms = {arm for node in walk(value) if isinstance(node, Select) for arm in (node.then, node.otherwise)}
    return sum(isinstance(arm, Constant) and arm.type.is_float for arm in arms) > 2


def _without_widening(value: Expression) -> Expression:
    return value.value if isinstance(value, Cast) and value.type.bytes > value.value.type.bytes else value


def _is_bare(subscript: Index) -> bool:
    return isinstance(subscript.atom, Symbol) or subscript.known == 0


def _inline_into_reductions(program: Program, constants: Collection[Tensor], unstored: Collection[Tensor]) -> Program:
    """Lets a product read its weight directly, so the weight can be packed.

    It may have read a transposed or dequantised copy, one that is broadcast along a dynamic batch, or in a loop over
    layers, one layer's slice.
    """
    usage = Usage(program)

    def block(statements: Block, cheap: dict[Tensor, Assign], ranges: Ranges) -> Block:
        def expand(node: Expression) -> Expression:
            if isinstance(node, Load) and node.tensor in cheap and all(map(is_pure, node.subscripts)):
                return element_at(cheap[node.tensor], node.subscripts)
            return node

        def inline(statement: Statement) -> Statement:
            match statement:
                case Loop(axis, body):
                    return Loop(axis, block(body, dict(cheap), ranges.inside([axis])))
                case Branch(condition, then, otherwise):
                    return Branch(condition, block(then, dict(cheap), ranges), block(otherwise, dict(cheap), ranges))
            tensor, value = statement.target.tensor, Replacement(expand)(statement.value)
            if reduction_of(statement):
                inlined = statement if value is statement.value else simplify(replace(statement, value=value), ranges)
                return statement if _repeats_dequantising(statement, inlined, cheap) else inlined
            nodes, copied = list(walk(value)), _without_widening(value)
            is_slice = isinstance(copied, Load) and copied.tensor in constants and all(map(is_pure, copied.subscripts))
            moving = [axis for axis in statement.axes if axis.symbol in value.symbols]
            is_broadcast = is_slice and tensor not in constants and _is_static(value, moving)
            if tensor in unstored or (((ranges.axes and is_slice) or is_broadcast) and usage.defines_value(statement)):
                if loads(value) and len(nodes) <= _LARGEST_OPERAND and not any(isinstance(n, Reduction) for n in nodes):
                    cheap[tensor] = replace(statement, value=value)
            return statement

        return tuple(map(inline, statements))

    return replace(program, body=block(program.body, {}, Ranges()))


def _repeats_dequantising(before: Assign, after: Assign, cheap: dict[Tensor, Assign]) -> bool:
    """Whether each of many points would convert the weight anew, as in a depthwise convolution, which packs nothing."""
    if (reduction := reduction_of(after)) is None or any(contractions_in(after.axes, reduction)):
        return False
    return any(
        math.prod(axis.extent.known or 1 for axis in before.axes if axis.symbol not in load.symbols) >= _MANY_USES
        for load in loads(before.value)
        if load.tensor in cheap and not isinstance(cheap[load.tensor].value, Load)
    )


def _ancestry(tensor: Tensor, constants: dict[Tensor, Assign | None]) -> tuple[Assign, ...]:
    """The statements that a tensor needs, in order."""
    needed, statements = {tensor}, []
    for each, definition in reversed(constants.items()):
        if definition and each in needed:
            needed.update(reads(definition))
            statements.append(definition)
    return tuple(reversed(statements))
