"""Runs a Program on intervals, to find every result that a right kernel may give.

It also finds the elements that depend on a failed bounds check. A kernel need not compute what no result depends on, so
it must fault only if one of those is a result.
"""

import functools
import itertools
import math
from typing import Any, NamedTuple

import numpy as np
from generated import intervals
from generated.intervals import Interval, anything, exactly

from akg.backends.testing.runs import shape_of
from akg.dsl.ir.dtypes import DTYPES
from akg.dsl.ir.expression import COMBINE, Apply, Cast, Constant, IndexValue, Load, Select, identity
from akg.dsl.ir.index import OPERATIONS, Checked, Data, Index, Symbol
from akg.dsl.ir.program import ENDLESS, Assign, Loop, exit_condition
from akg.dsl.ir.types import Type
from akg.dsl.reference import numbers

MOST_POINTS = 1 << 24


class Undecided(Exception):
    """The program is too large to enclose, or rounding decides its control flow."""


class Value(NamedTuple):
    interval: Interval
    faulted: Any = np.False_  # whether it depends on a check that failed


def enclose(program, arguments, sizes):
    """A Value for each parameter by name, and whether rounding decides some check."""
    machine = Machine(sizes)
    with np.errstate(all="ignore"):
        for parameter in program.interface.parameters:
            if parameter.role != "out":
                machine.store(parameter.tensor, Value(exactly(arguments[parameter.tensor.name])))
        machine.run(program.body, {Symbol(name): np.int64(size) for name, size in sizes.items()})
    return {p.tensor.name: machine.tensor(p.tensor) for p in program.interface.parameters}, machine.may_fault


def mapped(function, value):
    return Value(Interval(*map(function, value.interval)), function(value.faulted))


def joined(interval, *sources):
    return Value(interval, functools.reduce(np.logical_or, (source.faulted for source in sources)))


def operate(name, *operands):
    return joined(intervals.operate(name, *(operand.interval for operand in operands)), *operands)


class Machine:
    def __init__(self, sizes):
        self.sizes, self.memory, self.may_fault = sizes, {}, False

    def store(self, tensor, value):
        shape = [max(0, size) for size in shape_of(tensor, self.sizes)]
        self.memory[tensor] = mapped(lambda part: np.array(np.broadcast_to(part, shape), order="C"), value)

    def tensor(self, tensor):
        if tensor not in self.memory:
            self.store(tensor, Value(anything(DTYPES[tensor.type])))
        return self.memory[tensor]

    def run(self, statements, variables):
        for statement in statements:
            points = Points(self, variables)
            if isinstance(statement, Assign):
                self.assign(statement, points)
            elif isinstance(statement, Loop) and statement.axis.extent is ENDLESS:
                for step in itertools.count():
                    if not Points(self, variables).decided(exit_condition(statement)):
                        break
                    self.run(statement.body, variables | {statement.axis.symbol: np.int64(step)})
            elif isinstance(statement, Loop):
                for step in range(points.decided(statement.axis.extent)):
                    self.run(statement.body, variables | {statement.axis.symbol: np.int64(step)})
            else:
                self.run(statement.then if points.decided(statement.condition) else statement.otherwise, variables)

    def assign(self, statement, points):
        shape, tensor, combine = (
            [points.decided(a.extent) for a in statement.axes],
            statement.target.tensor,
            statement.combine,
        )
        if min(shape, default=1) <= 0:
            return
        for axis, extent in reversed(list(zip(statement.axes, shape, strict=True))):
            points = points.along(axis.symbol, extent)
        points.is_summed = combine == "add"
        offsets, is_open, faulted = points.locate(statement.target)
        if is_open.any() or faulted.any():
            self.store(tensor, Value(anything(DTYPES[tensor.type]), self.tensor(tensor).faulted | faulted.any()))
            return
        new = mapped(lambda part: np.broadcast_to(part, shape).flatten(), points.value(statement.value))
        offsets, flat = np.broadcast_to(offsets, shape).flatten(), mapped(np.ravel, self.tensor(tensor))

        def write(at, value):
            for part, values in zip([*flat.interval, flat.faulted], [*value.interval, value.faulted], strict=True):
                part[at] = values

        distinct, last = np.unique(offsets[::-1], return_index=True)
        if not combine:
            write(distinct, mapped(lambda part: part[::-1][last], new))
        elif combine == "add" and tensor.type.is_float and len(distinct) < len(offsets):
            groups = np.searchsorted(distinct, np.concatenate([distinct, offsets]))

            def add_up(terms):
                np.add.at(sums := np.zeros(len(distinct), np.result_type(terms, np.float64)), groups, terms)
                return sums

            *terms, faulted = (
                np.concatenate([a[distinct], b]) for a, b in zip([*flat[0], flat[1]], [*new[0], new[1]], strict=True)
            )
            write(distinct, Value(intervals.total(Interval(*terms), add_up), add_up(faulted) > 0))
        else:
            while len(offsets):
                distinct, first = np.unique(offsets, return_index=True)
                old = mapped(functools.partial(np.take, indices=distinct), flat)
                write(distinct, operate(combine, old, mapped(functools.partial(np.take, indices=first), new)))
                offsets, new = np.delete(offsets, first), mapped(functools.partial(np.delete, obj=first), new)


class Points:
    """Each variable is an array along its own dimension, and a new one goes in front. Both arms of a choice are run."""

    def __init__(self, machine, variables, shape=(), is_summed=False):
        self.machine, self.variables, self.shape, self.is_summed = machine, variables, shape, is_summed
        self.known = {}

    def along(self, symbol, extent):
        if extent * math.prod(self.shape) > MOST_POINTS:
            raise Undecided(f"{symbol.name} runs over {extent} values")
        positions = np.arange(extent).reshape(-1, *[1] * len(self.shape))
        return Points(self.machine, self.variables | {symbol: positions}, (extent, *self.shape), self.is_summed)

    def decided(self, node):
        interval, faulted = self.value(node)
        if faulted or not interval.is_exact or interval.low > MOST_POINTS:
            raise Undecided(f"{node} is not known")
        return int(interval.low)

    def locate(self, load):
        """The offset, whether rounding decides it, and whether a check on the way failed."""
        offsets, is_open, faulted = np.int64(0), np.False_, np.False_
        for subscript, size in zip(load.subscripts, self.machine.tensor(load.tensor).faulted.shape, strict=True):
            position = self.value(subscript)
            offsets = offsets * size + np.clip(position.interval.low, 0, size - 1)
            is_open, faulted = is_open | ~position.interval.is_exact, faulted | position.faulted
        return offsets, is_open, faulted

    def value(self, node):
        if node not in self.known:
            self.known[node] = self.compute(node)
        return self.known[node]

    def compute(self, node):
        match node:
            case Constant(number, type):
                return Value(exactly(DTYPES[type].type(number)))
            case Symbol():
                return Value(exactly(self.variables[node]))
            case IndexValue(inner) | Data(inner):
                return self.value(inner)
            case Index(terms, constant):
                add, multiply = functools.partial(operate, "add"), functools.partial(operate, "mul")
                products = (functools.reduce(multiply, map(self.value, atoms), wrapped(n)) for atoms, n in terms)
                return functools.reduce(add, products, wrapped(constant))
            case Checked(inner, size):
                (position, faulted), limit = self.value(inner), self.value(size).interval.low
                self.machine.may_fault |= not position.is_exact.all()
                return Value(position, faulted | (position.is_exact & ((position.low < 0) | (position.low >= limit))))
            case Load(tensor):
                (offsets, is_open, faulted), stored = self.locate(node), self.machine.tensor(tensor)
                unknown = anything(DTYPES[tensor.type])
                found = mapped(lambda part: part.ravel()[offsets], stored) if stored.faulted.size else Value(unknown)
                return Value(intervals.where(is_open, unknown, found.interval), faulted | (found.faulted & ~is_open))
            case Cast(operand, type):
                return joined(intervals.cast(self.value(operand).interval, type), self.value(operand))
            case Select():
                return choose(*map(self.value, node.parts))
            case Apply("mul", operands) if self.is_summed:
                return skippable(*map(self.value, operands))
            case Apply(name, operands):
                return operate(name, *map(self.value, operands))
        if node.__class__ in OPERATIONS:
            return operate(OPERATIONS[node.__class__], self.value(node.left), self.value(node.right))
        return self.reduce(node)

    def reduce(self, node):
        inner, counts = Points(self.machine, self.variables, self.shape, node.kind == "sum"), []
        for axis in node.axes:
            extent = inner.value(axis.extent)
            longest = extent.interval.high.max()
            inner = inner.along(axis.symbol, max(1, int(longest)))
            counts.append(operate("lt", inner.value(axis.symbol), extent))
        included = inner.value(node.where)
        for inside in reversed(counts):
            included = choose(inside, included, Value(exactly(np.False_)))
        type = node.value.type
        nothing = Value(exactly(DTYPES[type].type(identity(node.kind, type).value)))
        value = choose(included, inner.value(node.value), nothing)
        own = inner.shape[: len(node.axes)] + (1,) * len(self.shape)
        shape = np.broadcast_shapes(own, *map(np.shape, (*value.interval, value.faulted, *included.interval)))
        terms, faulted = mapped(lambda part: np.broadcast_to(part, shape), value)
        axes = tuple(range(len(node.axes)))
        return Value(fold(node.kind, type, terms, included.interval, axes), faulted.any(axes))


def wrapped(number):
    return Value(exactly(np.uint64(number % (1 << 64)).astype(np.int64)))


def choose(condition, then, otherwise):
    test = condition.interval
    faulted = condition.faulted | ((then.faulted | ~test.high) & (otherwise.faulted | test.low))
    return Value(intervals.choose(test, then.interval, otherwise.interval), faulted)


def skippable(a, b):
    """A product within a sum. The compiler may skip it where a factor is zero, whatever the other factor is."""
    result = operate("mul", a, b)
    zero = exactly(result.interval.low.dtype.type(0))
    is_zero = [(factor.interval.low == 0) & (factor.interval.high == 0) & ~factor.faulted for factor in (a, b)]
    skipped = is_zero[0] | is_zero[1]
    interval = intervals.where(skipped, intervals.hull(result.interval, zero), result.interval)
    return Value(interval, result.faulted & ~skipped)


def fold(kind, type, terms, included, axes):
    if kind in ("max", "min"):
        return intervals.extreme(kind, terms, axes)
    if kind in COMBINE and type.is_float:
        return intervals.total(terms, lambda part: part.sum(axes)) if kind == "sum" else intervals.product(terms, axes)
    if kind in COMBINE:
        result = numbers.OPERATIONS[COMBINE[kind]].reduce(terms.low, axes, DTYPES[type])
        return intervals.where(~terms.is_exact.all(axes), anything(DTYPES[type]), exactly(result))
    # The best term is one that no other certainly beats. Of several that are exact, it is the first.
    best = intervals.extreme(kind.removeprefix("arg"), terms, axes)
    contends = terms.high >= best.low if kind == "argmax" else terms.low <= best.high
    contends = (contends | terms.may_be_nan) & included.high
    first, last = contends.argmax(0), len(contends) - 1 - contends[::-1].argmax(0)
    is_tie = (terms.is_exact | ~contends).all(0)
    result = intervals.where(~contends.any(0), exactly(np.int64(-1)), Interval(first, np.where(is_tie, first, last)))
    is_open = np.broadcast_to(~included.is_exact, contends.shape).any(0)
    return intervals.where(is_open, anything(DTYPES[Type.I64]), result)
