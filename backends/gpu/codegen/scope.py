"""Evaluates expressions at one point, for one thread."""

from __future__ import annotations

import math
from collections import ChainMap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, field

from akg.backends.gpu.codegen import spelling
from akg.backends.gpu.codegen.accesses import unconditional
from akg.backends.gpu.codegen.writer import CudaWriter, grouped
from akg.backends.layout import offset_of, stored_type
from akg.dsl.ir.expression import (
    TRUE,
    Apply,
    Axis,
    Cast,
    Constant,
    Expression,
    IndexValue,
    Kind,
    Load,
    Reduction,
    Select,
    Tensor,
    identity,
)
from akg.dsl.ir.index import (
    Atom,
    Checked,
    Data,
    Greatest,
    Index,
    Least,
    Quotient,
    Remainder,
    Symbol,
    greatest,
    index,
    volume,
)
from akg.dsl.ir.program import Interface
from akg.dsl.ir.ranges import Ranges, is_pure
from akg.dsl.ir.traversal import Part, walk
from akg.dsl.ir.types import Type

_INT_LIMIT = (1 << 31) - (1 << 16)  # leaves a counter room to step past its end
_SUM_BLOCK = 256  # the most values that a thread adds to one float
_HELPERS: dict[type, str] = {
    Least: "least",
    Greatest: "greatest",
    Quotient: "floor_quotient",
    Remainder: "floor_remainder",
}


@dataclass
class Block:
    """What is the same throughout one kernel."""

    interface: Interface
    threads: int
    scratch: int  # where the shared memory starts that each operation may use for itself
    has_checks: bool
    has_loops_on_data: bool
    writer: CudaWriter = field(default_factory=CudaWriter)
    pointers: dict[Tensor, str] = field(default_factory=dict)
    on_chip: set[Tensor] = field(default_factory=set)
    shared_bytes: int = 0

    def reserve(self, offset: int, bytes: int) -> str:
        """The address of this part of shared memory."""
        self.shared_bytes = max(self.shared_bytes, offset + bytes)
        return f"shared + {offset}"

    def place(self, tensor: Tensor, offset: int) -> None:
        type, start = stored_type(tensor.type), self.reserve(offset, tensor.bytes.constant)
        self.pointers[tensor] = self.writer.constant("auto", tensor.name, f"({type}*)({start})")
        self.on_chip.add(tensor)


class CudaScope:
    """The names of the symbols, and of what has been computed already."""

    def __init__(self, block: Block, symbols: dict[Symbol, str], ranges: Ranges) -> None:
        self.block, self.writer, self.symbols, self.ranges = block, block.writer, symbols, ranges
        self.known: ChainMap[Part, str] = ChainMap()
        self._certain: dict[Part, None] = {}

    def child(self) -> CudaScope:
        """For a block of C++: what it computes is forgotten afterwards."""
        scope = copy(self)
        scope.known = self.known.new_child()
        return scope

    def afresh(self) -> CudaScope:
        """For after memory may have changed."""
        return CudaScope(self.block, self.symbols, self.ranges)

    def at(self, axis: Axis, position: str) -> CudaScope:
        """One point of the axis, which must be in its range."""
        scope = self.child()
        scope.ranges = self.ranges.inside([axis])
        if axis.symbol in self.symbols:  # it hides an outer axis
            scope.known, scope.ranges = ChainMap(), Ranges()
        if not position.isidentifier():
            position = self.writer.constant(self.counter_type(axis.extent), axis.symbol.name, position)
        scope.symbols = self.symbols | {axis.symbol: position}
        return scope

    @contextmanager
    def loop(self, axis: Axis, is_opaque: bool = False) -> Iterator[CudaScope]:
        """Runs over the axis in this thread."""
        end = (
            self.writer.constant("auto", "end", self.index(axis.extent)) if axis.extent.terms else axis.extent.constant
        )
        with self.writer.loop(axis.symbol.name, end, type=self.counter_type(axis.extent)) as position:
            yield self.at(axis, f"opaque({position})" if is_opaque else position)

    def most(self, value: Index) -> float:
        """A bound on an extent: an integer, or infinity."""
        return max(0, self.ranges.highest(value))

    def counter_type(self, extent: Index) -> str:
        return "int" if self.most(extent) < _INT_LIMIT else "i64"

    def values(self, roots: Iterable[Expression]) -> list[str]:
        roots = list(roots)
        self._certain = unconditional(*roots)
        return [self.value(root) for root in roots]

    def value(self, node: Expression) -> str:
        if node not in self.known:
            self.known[node] = self._value(node)
        return self.known[node]

    def _value(self, node: Expression) -> str:
        match node:
            case Constant():
                return spelling.literal(node)
            case IndexValue(position):
                return f"i64({self.index(position)})"
            case Load(tensor):
                return self.writer.constant(node.type, tensor.name, self.element(node))
            case Apply(operation, operands):
                code = spelling.operation(operation, operands[0].type, [self.value(each) for each in operands])
                return self.writer.constant(node.type, operation, code)
            case Cast(value, type):
                return self.writer.constant(type, "cast", spelling.conversion(self.value(value), value.type, type))
            case Select():
                return self._select(node)
        return self._reduce(node)

    def _select(self, node: Select) -> str:
        condition, arms = self.value(node.condition), (node.then, node.otherwise)
        # What is needed anyway is computed out here, once: a chain of choices would otherwise double it at each link.
        needed = self._certain.keys() | (unconditional(node.then).keys() & unconditional(node.otherwise).keys())
        for part in walk(*arms):
            if part in needed and isinstance(part, Expression) and part.symbols <= self.symbols.keys():
                self.value(part)
        if not any(isinstance(part, Load | Checked | Reduction) and part not in self.known for part in walk(*arms)):
            then, otherwise = map(self.value, arms)
            return self.writer.constant(node.type, "choice", f"{condition} ? {then} : {otherwise}")
        result = self.writer.fresh("choice")
        self.writer.line(f"{node.type} {result};")
        with self.writer.when(condition):
            self.writer.line(f"{result} = {self.child().values([node.then])[0]};")
        with self.writer.otherwise():
            self.writer.line(f"{result} = {self.child().values([node.otherwise])[0]};")
        return result

    def _reduce(self, node: Reduction) -> str:
        length = math.prod(self.ranges.inside(node.axes).highest(axis.extent) or 1 for axis in node.axes)
        fold = self.start_fold(node.kind, node.value.type, length)

        def run(scope: CudaScope, axes: Sequence[Axis]) -> None:
            if not axes:
                return scope.fold_in(fold, node.kind, node.value, node.where, node.axes)
            with scope.loop(axes[0]) as inner:
                return run(inner, axes[1:])

        run(self.child(), node.axes)
        return self.writer.constant(node.type, node.kind, f"{fold}.finish().result()")

    def start_fold(self, kind: Kind, type: Type, length: float) -> str:
        """Declares one of the folds of blocks.cuh, for a thread that takes in at most `length` values."""
        is_long = kind == "sum" and type.is_float and length > _SUM_BLOCK
        declared = f"LongSum<{type}, {_SUM_BLOCK}>" if is_long else f"{kind.title()}<{type}>"
        name = self.writer.fresh(kind)
        self.writer.line(f"{declared} {name}{{{spelling.literal(identity(kind, type))}}};")
        return name

    def fold_in(self, fold: str, kind: Kind, value: Expression, where: Expression, axes: Sequence[Axis]) -> None:
        with self.writer.when(*self.values([where] * (where is not TRUE))):
            scope = self if where is TRUE else self.child()
            if kind == "sum" and isinstance(value, Apply) and value.operation == "mul" and value.type.is_float:
                self.writer.line(f"{fold}.add_product({', '.join(scope.values(value.operands))});")
            else:
                position = [self.symbols[axes[0].symbol]] if kind.startswith("arg") else []
                self.writer.line(f"{fold}.add({', '.join(scope.values([value]) + position)});")

    def element(self, load: Load) -> str:
        """The place in memory, once its subscripts are checked."""
        for subscript in load.subscripts:
            for atom in subscript.atoms:
                if not is_pure(index(atom)):
                    self._atom(atom)
        return f"{self.block.pointers[load.tensor]}[{self.index(offset_of(load))}]"

    def index(self, position: Index) -> str:
        """Computed in 32 bits where that is enough. What comes from data may wrap around."""
        if position.atom:
            return self._atom(position.atom)
        type = "" if self._is_narrow(position) else "i64" if is_pure(position) else "u64"
        terms = []
        for product, n in position.terms:
            factors = [self._atom(atom) for atom in product]
            factors[0] = f"{type}({factors[0]})" if type else factors[0]
            terms.append((n, " * ".join(factors + [_magnitude(n)] * (abs(n) != 1))))
        if position.constant or not terms:
            terms.append((position.constant, _magnitude(position.constant)))
        code = " ".join(f"{'-' if n < 0 else '+'} {term}" for n, term in terms).removeprefix("+ ")
        return f"i64({code})" if type == "u64" else code

    def _is_narrow(self, position: Index) -> bool:
        def reach(atom: Atom) -> float:
            return max(1, self.ranges.highest(index(atom)), -self.ranges.lowest(index(atom)))

        terms = (abs(n) * math.prod(map(reach, product)) for product, n in position.terms)
        return abs(position.constant) + sum(terms) < _INT_LIMIT

    def _atom(self, atom: Atom) -> str:
        if isinstance(atom, Symbol):
            return self.symbols[atom]
        if atom not in self.known:
            self.known[atom] = self._evaluate_atom(atom)
        return self.known[atom]

    def _evaluate_atom(self, atom: Quotient | Remainder | Least | Greatest | Data | Checked) -> str:
        if isinstance(atom, Data):
            return self.value(atom.value)
        if isinstance(atom, Checked):
            return self._check(atom)
        left, right = self.index(atom.left), self.index(atom.right)
        width = "int" if self._is_narrow(atom.left) and self._is_narrow(atom.right) else "i64"
        code = f"{_HELPERS[type(atom)]}<{width}>({left}, {right})"
        if isinstance(atom, Quotient | Remainder) and is_pure(atom.left) and is_pure(atom.right):
            if self.ranges.lowest(atom.left) >= 0 and self.ranges.lowest(atom.right) > 0:
                sign = "/" if isinstance(atom, Quotient) else "%"
                code = f"wrapping({left}) {sign} {grouped(right)}"
        return self.writer.constant(width, type(atom).__name__.lower(), code)

    def _check(self, check: Checked) -> str:
        position, size = self.writer.constant("i64", "checked", self.index(check.index)), self.index(check.size)
        with self.writer.when(f"{position} < 0 || {position} >= {size}"):
            site = self.block.interface.sites.index(check.site) + 1
            self.writer.line(f"return report(fault, {site}, {position}, {size});")
        return position

    def count(self, extents: Iterable[Index]) -> Index:
        """The points of a box, which is empty if any extent is negative."""
        return volume(map(self.clamped, extents))

    def clamped(self, extent: Index) -> Index:
        return extent if self.ranges.lowest(extent) >= 0 else greatest(extent, 0)


def _magnitude(number: int) -> str:
    return str(abs(number)) if abs(number) < 1 << 63 else f"{abs(number) % (1 << 64)}ull"
