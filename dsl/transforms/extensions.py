"""Constructs that came after version 1 of the plugin API, for a Target that has not opted into them."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

from akg.dsl.errors import CompileError
from akg.dsl.ir.expression import (
    BITCASTS,
    Apply,
    Axis,
    Constant,
    Expression,
    Select,
    apply,
    cast,
    constant,
    index_of,
    select,
)
from akg.dsl.ir.index import Symbol
from akg.dsl.ir.program import ENDLESS, Branch, Loop, Program, Statement, assignments, is_target_flag, target_flag
from akg.dsl.ir.ranges import Ranges
from akg.dsl.ir.statements import Block, Names, define, evaluated, map_blocks, rewrite_statement
from akg.dsl.ir.traversal import Replacement, loads, walk
from akg.dsl.ir.types import Type
from akg.dsl.target import Target

_MANTISSA_BITS = {Type.F32: 23, Type.F64: 52}


def lower_extensions(program: Program, target: Target) -> Program:
    """Writes what the target lacks in terms of what it has, and refuses the rest at its line."""
    program = choose_for_target(program, target)
    if "bitcast" not in target.extensions and any(map(_has_bitcast, program.body)):
        lowering = Replacement(_without_guarded_bitcast)
        program = replace(program, body=tuple(rewrite_statement(s, lowering, lambda a: a) for s in program.body))
        for statement in filter(_has_bitcast, program.body):
            inside = list(assignments([statement]))
            span = next(filter(_has_bitcast, inside), inside[0]).origin.span
            raise CompileError.at(span, f"the target {target.name} has no `bitcast`")
    if "while" not in target.extensions:
        program = replace(program, body=map_blocks(program.body, _ControlLowering(program, target), Ranges()))
    return program


def choose_for_target(program: Program, target: Target) -> Program:
    """Decides each `is_target`, and drops the arms that are then not taken."""
    if not any(map(is_target_flag, loads(*(part for statement in program.body for part in evaluated(statement))))):
        return program
    own = target_flag(target.name.partition(":")[0])
    decide = Replacement(lambda node: constant(node is own, Type.BOOL) if is_target_flag(node) else node)

    def taken(block: Block, ranges: Ranges) -> Iterator[Statement]:
        for statement in block:
            match statement:
                case Branch(Constant(holds), then, otherwise):
                    yield from then if holds else otherwise
                case _:
                    yield statement

    body = tuple(rewrite_statement(statement, decide, lambda same: same) for statement in program.body)
    return replace(program, body=map_blocks(body, taken, Ranges()))


class _ControlLowering:
    """Refuses `while`. A Branch on data becomes loops that run once or not at all, so a `break` only skips the rest."""

    def __init__(self, program: Program, target: Target) -> None:
        self.names, self.target = Names(program), target

    def __call__(self, block: Block, ranges: Ranges) -> Iterator[Statement]:
        for statement in block:
            match statement:
                case Loop(axis) if axis.extent is ENDLESS:
                    span = next(assignments([statement])).origin.span
                    cause = f"the target {self.target.name} has no `while`"
                    raise CompileError.at(span, cause, "write `for` with a bound on the iterations, and `break`")
                case Branch(condition, then, otherwise) if loads(condition) and (then or otherwise):
                    if otherwise:  # the first arm may change what the condition reads
                        origin = next(assignments([statement])).origin
                        yield (stored := define(self.names.fresh("condition"), (), condition, origin))
                        condition = stored.target
                    for holds, arm in ((condition, then), (apply("not", condition), otherwise)):
                        if arm:
                            yield Loop(Axis(Symbol(self.names.fresh("if:")), index_of(holds)), arm)
                case _:
                    yield statement


def _has_bitcast(statement: Statement) -> bool:
    return any(isinstance(node, Apply) and node.operation in BITCASTS for node in walk(*evaluated(statement)))


def _without_guarded_bitcast(node: Expression) -> Expression:
    """Under `if x == x`, x is no NaN, so its value gives its bits. Sorting needs no other bitcast."""
    match node:
        case Select(Apply("eq", [x, same]) as condition, then, otherwise) if x is same and x.type in _MANTISSA_BITS:
            integer = Type(f"i{x.type.bits}")
            bits = apply(f"bitcast_{integer}", x)
            return select(condition, Replacement(lambda n: _bits(x, integer) if n is bits else n)(then), otherwise)
    return node


def _bits(x: Expression, integer: Type) -> Expression:
    """The bits of a float that is no NaN, by a binary search for its exponent."""

    def real(number: float) -> Expression:
        return constant(number, x.type)

    def whole(number: int) -> Expression:
        return constant(number, integer)

    mantissa = _MANTISSA_BITS[x.type]
    bias, size = (1 << x.type.bits - mantissa - 2) - 1, apply("abs", x)
    power, bits = real(2.0 ** (1 - bias)), whole(0)
    half = (bias + 1) // 2
    for step in (half, half, *(half >> n for n in range(half.bit_length()))):
        higher = apply("mul", power, real(2.0**step))
        fits = apply("le", higher, size)
        power, bits = select(fits, higher, power), apply("add", bits, select(fits, whole(step << mantissa), whole(0)))
    bits = apply("add", bits, cast(apply("mul", apply("div", size, power), real(2.0**mantissa)), integer))
    bits = select(apply("eq", size, real(math.inf)), whole(2 * bias + 1 << mantissa), bits)
    is_negative = apply("or", apply("lt", x, real(0)), apply("lt", apply("div", real(1), x), real(0)))
    return apply("or", bits, select(is_negative, whole(int(integer.lowest)), whole(0)))
