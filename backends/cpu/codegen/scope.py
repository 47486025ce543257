"""Evaluates expressions at one point, or at a vector of neighbouring points."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from copy import copy
from dataclasses import dataclass, replace
from functools import reduce

from akg.backends.cpu import arithmetic
from akg.backends.cpu.abi import CallField
from akg.backends.cpu.builder import Function, LlvmValue, Variable
from akg.backends.cpu.codegen import access, gathers
from akg.backends.cpu.codegen.access import Lanes
from akg.backends.cpu.codegen.polling import Meter
from akg.backends.cpu.conversion import convert, half_constant
from akg.backends.cpu.loops.addresses import stride, unchecked, word_start
from akg.backends.cpu.loops.place import Place
from akg.backends.cpu.quantising import quantised
from akg.backends.layout import stored_type
from akg.dsl.ir.expression import (
    Apply,
    Axis,
    Cast,
    Constant,
    Expression,
    IndexValue,
    Load,
    Reduction,
    Select,
    Tensor,
    index_of,
)
from akg.dsl.ir.index import ZERO, Atom, Checked, Data, Greatest, Index, Least, Product, Quotient, Site, Symbol, index
from akg.dsl.ir.node import memoised
from akg.dsl.ir.ranges import Ranges, is_index_test, is_pure
from akg.dsl.ir.traversal import Part, certainly_evaluated, substitute, walk
from akg.dsl.ir.types import Type
from akg.dsl.ir.words import PACK

_LARGEST_BLENDED = 12  # nodes; for arms with more, a branch is cheaper than evaluating both


@dataclass(frozen=True)
class Frame:
    """What is the same throughout one function."""

    function: Function
    pointers: Mapping[Tensor, LlvmValue]
    call: LlvmValue
    sites: tuple[Site, ...]
    abandon: Callable[[], None]  # returns from the function after a fault
    reduce: Callable[[LoopScope, Reduction], LlvmValue]
    streamed: Mapping[Tensor, LlvmValue]  # the tensors that may be stored past the caches, and whether to, in this call
    meter: Meter | None = None  # only code that may run long has one

    def field(self, field: CallField) -> LlvmValue:
        return self.call.offset(int(field), Type.I64)


class LoopScope:
    """The values of the symbols, the axis that runs across the lanes, and what has been computed already.

    The symbol of that axis holds the position of lane 0. A value that does not depend on it stays a scalar.
    """

    def __init__(self, frame: Frame, symbols: Mapping[Symbol, LlvmValue], place: Place) -> None:
        self.frame, self.function, self.place = frame, frame.function, place
        self.symbols = dict(symbols)
        self.across: Symbol | None = None
        self.lanes = Lanes()
        self.known: dict[Part, LlvmValue] = {}
        self.certain: frozenset[Part] = frozenset()
        self.row_starts: Mapping[Load, tuple[LlvmValue, Index]] = {}  # a pointer, and the offset that is left to add

    def __copy__(self) -> LoopScope:
        scope = object.__new__(LoopScope)
        scope.__dict__.update(self.__dict__)
        return scope

    @property
    def ranges(self) -> Ranges:
        return self.place.ranges

    def child(self) -> LoopScope:
        """A scope for code that may not run: what it computes is forgotten afterwards."""
        scope = copy(self)
        scope.known = self.known.copy()
        return scope

    def at(self, axis: Axis, position: LlvmValue, lanes: Lanes | None = None) -> LoopScope:
        """One point of an axis, or with `lanes`, the vector that starts there."""
        scope = self.child()
        scope.symbols = self.symbols | {axis.symbol: position}
        scope.place = self.place.inside(axis)
        if axis.symbol in self.symbols:  # a reduction's axis hides an outer one
            scope.known = {}
        if lanes and lanes.width > 1:
            scope.across, scope.lanes = axis.symbol, lanes
        return scope

    def scalar(self) -> LoopScope:
        """For what is the same in every lane."""
        scope = self.child()
        scope.across, scope.lanes = None, Lanes()
        return scope

    def masked(self, condition: LlvmValue) -> LoopScope:
        scope = self.child()
        scope.lanes = replace(self.lanes, mask=condition if self.lanes.mask is None else condition & self.lanes.mask)
        return scope

    def varies(self, node: Expression | Index) -> bool:
        return self.across in node.symbols

    def with_row_starts(self, rows: Iterable[Load]) -> LoopScope:
        """Before a loop, computes the part of each address that is known already.

        LLVM leaves that arithmetic in the loop when there are several rows, and then runs out of registers.
        """
        scope = self.child()
        scope.row_starts = starts = dict(self.row_starts)
        for load in rows:
            [offset] = load.subscripts
            start = substitute(offset, dict.fromkeys(offset.symbols - self.symbols.keys(), ZERO))
            start -= start.constant  # neighbouring elements share a pointer
            if is_pure(offset) and not self.varies(load):
                pointer = self.frame.pointers[load.tensor].offset(self.index(start), stored_type(load.type))
                starts[load] = pointer, offset - start
        return scope

    def values(self, roots: Iterable[Expression]) -> list[LlvmValue]:
        roots = list(roots)
        self.certain = frozenset[Part]().union(*map(certainly_evaluated, roots))
        return [self.value(root) for root in roots]

    def value(self, node: Expression) -> LlvmValue:
        if node not in self.known:
            self.known[node] = self._value(node)
        return self.known[node]

    def _value(self, node: Expression) -> LlvmValue:
        match node:
            case Constant(number, type):
                return (
                    half_constant(self.function, number, type) if type.is_half else self.function.constant(number, type)
                )
            case IndexValue(position):
                return self.index(position)
            case Load():
                return self._load(node)
            case Apply(operation, operands):
                if operation == PACK and (word := self._load_word(node)):
                    return word
                if self.varies(node) and is_index_test(node) and (test := self._compare_lanes(node)):
                    return test
                return arithmetic.apply(operation, *[self.value(operand) for operand in operands])
            case Cast(value, type):
                return quantised(node, self.value) or convert(self.value(value), type)
            case Select():
                return self._select(node)
        return self.frame.reduce(self, node)

    def _compare_lanes(self, test: Apply) -> LlvmValue | None:
        """A comparison of indices in 32-bit lanes, against the gap at lane 0."""
        assert self.across
        gap = index_of(test.operands[1]) - index_of(test.operands[0])
        slope = gap.slope(self.across)
        if slope is None or abs(slope) > 1 << 20:
            return None
        function, limit = self.function, 1 << 30
        first = function.intrinsic("smax", function.intrinsic("smin", self.first(gap), limit), -limit).resize(Type.I32)
        steps = function.vector([-slope * lane for lane in range(self.lanes.width)], Type.I32)
        return arithmetic.apply(test.operation, steps, first)

    def _select(self, node: Select) -> LlvmValue:
        condition, arms = self.value(node.condition), (node.then, node.otherwise)
        inside = [part for part in walk(*arms) if isinstance(part, Expression) and part not in self.known]
        if all(map(self.place.is_safe, arms)) and (condition.lanes > 1 or len(inside) <= _LARGEST_BLENDED):
            return condition.choose(*map(self.value, arms))
        # What is shared is computed out here, once: a chain of choices would otherwise double it at each link.
        uses = Counter(part for user in inside for part in user.parts)
        for part in inside:
            if part.symbols <= self.symbols.keys() and (
                part in self.certain or (uses[part] > 1 and self.place.is_safe(part))
            ):
                self.value(part)
        if condition.lanes > 1:
            if _is_zero(node.otherwise) and self._needs_masked_load(node.then):  # which gives 0 where it is off
                return self.masked(condition).value(node.then)
            return condition.choose(
                *(self.masked(mask).values([arm])[0] for mask, arm in zip((condition, ~condition), arms, strict=True))
            )
        result = self.variable(node.type, self.lanes.width if self.varies(node) else 1)
        for taken, arm in zip((condition, ~condition), arms, strict=True):
            with self.function.when(taken):
                result.set(self.child().values([arm])[0])
        return result.get()

    def _needs_masked_load(self, node: Expression) -> bool:
        return isinstance(node, Load) and node not in self.known and self.varies(node) and not self.place.is_safe(node)

    def variable(self, type: Type, lanes: int) -> Variable:
        return Variable(LlvmValue(self.function, type, lanes, "zeroinitializer"))

    def index(self, position: Index) -> LlvmValue:
        if position not in self.known:
            terms = [
                reduce(LlvmValue.__mul__, [*map(self._atom, product), *[self._number(n)] * (n != 1)])
                for product, n in _outer_first(position.terms, tuple(self.symbols))
            ]
            constant = [self._number(position.constant)] * (position.constant != 0 or not terms)
            self.known[position] = reduce(LlvmValue.__add__, terms + constant)
        return self.known[position]

    def _number(self, number: int) -> LlvmValue:
        return self.function.constant(number, Type.I64)

    def first(self, position: Index) -> LlvmValue:
        """The index at lane 0. Its parts that vary must read no data."""
        if not self.varies(position):
            return self.index(position)
        scope = copy(self)
        scope.known = {atom: self._atom(atom) for atom in position.atoms if not self.varies(index(atom))}
        scope.across = None
        return scope.index(position)

    def _atom(self, atom: Atom) -> LlvmValue:
        if atom not in self.known:
            self.known[atom] = self._evaluate_atom(atom)
        return self.known[atom]

    def _evaluate_atom(self, atom: Atom) -> LlvmValue:
        match atom:
            case Symbol():
                first = self.symbols[atom]
                return first + self.function.vector(range(self.lanes.width), Type.I64) if atom is self.across else first
            case Data(value):
                return self.value(value)
            case Checked():
                return self._check(atom)
        left, right = self.index(atom.left), self.index(atom.right)
        if isinstance(atom, Least | Greatest):
            return self.function.intrinsic("smin" if isinstance(atom, Least) else "smax", left, right)
        if (divisor := atom.right.known) and divisor & (divisor - 1) == 0:
            return left >> divisor.bit_length() - 1 if isinstance(atom, Quotient) else left & divisor - 1
        if divisor and self.ranges.lowest(atom.left) >= 0:
            return left.binary(right, "udiv" if isinstance(atom, Quotient) else "urem")
        return arithmetic.apply("floordiv" if isinstance(atom, Quotient) else "mod", left, right)

    def _check(self, check: Checked) -> LlvmValue:
        function, frame = self.function, self.frame
        position, size = self.index(check.index), self.index(check.size)
        outside = position.bits_as(Type.U64) >= function.intrinsic("smax", size, 0).bits_as(Type.U64)
        active = self.lanes.active(function) if outside.lanes > 1 else self.lanes.mask and self.lanes.active(function)
        outside = outside if active is None else outside & active
        with function.when(function.any(outside), rare=True):
            site = self._number(frame.sites.index(check.site) + 1)
            exchange = function.fresh("%exchange")
            function.do(f"{exchange} = cmpxchg {frame.field(CallField.SITE)}, i64 0, {site} monotonic monotonic")
            with function.when(function.emit(Type.BOOL, 1, f"extractvalue {{i64, i1}} {exchange}, 1")):
                for field, value in ((CallField.INDEX, position), (CallField.SIZE, size)):
                    frame.field(field).store(_at_first(outside, value))
            frame.abandon()
        return position

    def _locate(self, load: Load) -> tuple[LlvmValue, Index, int | LlvmValue | None]:
        """Makes the load's checks. Returns its tensor's address, its offset, and the step from lane to lane."""
        base, offset = self.row_starts.get(load) or (self.frame.pointers[load.tensor], load.subscripts[0])
        for atom in offset.atoms:
            if isinstance(atom, Checked):
                self._atom(atom)
        step = stride(offset, self.across, self.lanes.width) if self.across else None
        lanewise = None if step is None else self.index(step) if step.terms else step.constant
        return base, unchecked(offset), lanewise

    def _load(self, load: Load) -> LlvmValue:
        type, lanes = stored_type(load.type), self.lanes
        base, offset, step = self._locate(load)
        if lanes.mask and self.place.is_safe(load):
            lanes = replace(lanes, mask=None)
        if self.varies(load) and step is None:
            offsets = self.index(offset).splat(lanes.width)
            if gathers.can_permute(self.function, type, lanes) and self._may_be_nearby(load):
                value = gathers.gather_nearby(base, type, offsets, lanes, self.index(load.tensor.shape[0]))
            else:
                value = access.gather(base, type, offsets, lanes)
        elif self.varies(load) and step is not None:
            value = access.load_strided(base.offset(self.first(offset), type), type, step, lanes)
        elif lanes.mask and (active := lanes.active(self.function)):
            result, address = self.variable(type, 1), base.offset(self.index(offset), type)
            with self.function.when(self.function.any(active)):
                result.set(address.load(type))
            value = result.get()
        else:
            value = base.offset(self.index(offset), type).load(type)
        return value.differs(0) if load.type is Type.BOOL else value

    def _may_be_nearby(self, load: Load) -> bool:
        """Whether the lanes differ only in where they are in a row, so that they may read neighbouring elements."""
        [offset], [size] = load.subscripts, load.tensor.shape
        moving = [(product, n) for product, n in offset.terms if any(self.varies(index(atom)) for atom in product)]
        is_size_known = size.is_pure and size.symbols <= self.symbols.keys()
        return is_size_known and all(len(product) == abs(n) == 1 for product, n in moving)

    def _load_word(self, pack: Apply) -> LlvmValue | None:
        """One load for the fields of a word, if they lie side by side and no lane can fault."""
        if self.lanes.mask or not (first := word_start(pack)):
            return None
        if not self.varies(first):
            return self.address(first).load(Type.I32)
        step = self._locate(first)[2]
        if not isinstance(step, int) or step % len(pack.operands):
            return None
        return access.load_strided(self.address(first), Type.I32, step // len(pack.operands), self.lanes)

    def address(self, load: Load) -> LlvmValue:
        """Of lane 0's element, for a load with a regular step."""
        base, offset, _ = self._locate(load)
        return base.offset(self.first(offset), stored_type(load.type))

    def store_all(self, stores: Iterable[tuple[Load, LlvmValue]], streaming: bool = False) -> None:
        """Every target is found, and checked, before any is written. `streaming` says that a long row goes on here."""
        located = [(target.tensor, value, *self._locate(target)) for target, value in stores]
        for tensor, value, base, offset, step in located:
            value = (value.resize(Type.U8) if value.type is Type.BOOL else value).splat(self.lanes.width)
            if self.across is None or (isinstance(step, int) and step == 1):
                bypass = self.frame.streamed.get(tensor) if streaming else None
                access.store_contiguous(base.offset(self.first(offset), value.type), value, self.lanes, bypass)
            else:
                access.scatter(base, self.index(offset).splat(value.lanes), value, self.lanes)


@memoised
def _outer_first(terms: tuple[tuple[Product, int], ...], symbols: tuple[Symbol, ...]) -> list[tuple[Product, int]]:
    """Terms of outer loops are added first, so that their sum is invariant in the inner ones."""

    def depth(term: tuple[Product, int]) -> int:
        used = Index((term,), 0).symbols
        return max((n for n, symbol in enumerate(symbols) if symbol in used), default=0)

    return sorted(terms, key=depth)


def _is_zero(node: Expression) -> bool:
    return isinstance(node, Constant) and node.value == 0 and math.copysign(1, node.value) > 0


def _at_first(mask: LlvmValue, value: LlvmValue) -> LlvmValue:
    """The value in the first lane of the mask."""
    chosen = value.lane(value.lanes - 1)
    for lane in reversed(range(value.lanes - 1)):
        chosen = mask.lane(lane).choose(value.lane(lane), chosen)
    return chosen
