"""Integer expressions for sizes and subscripts, kept in one canonical form: a sum of products of atoms."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from akg.dsl.errors import Span
from akg.dsl.ir.node import Node, cached_property, memoised

if TYPE_CHECKING:
    from akg.dsl.ir.expression import Expression

_LONGEST_TEXT = 4000  # characters


@dataclass(frozen=True, eq=False)
class Symbol(Node):
    """A dynamic size, a loop variable or an index. The name is any text."""

    name: str


@dataclass(frozen=True, eq=False)
class Quotient(Node):
    """`left // right`, which is 0 where `right` is."""

    left: Index
    right: Index


@dataclass(frozen=True, eq=False)
class Remainder(Node):
    """`left % right`, which is 0 where `right` is."""

    left: Index
    right: Index


@dataclass(frozen=True, eq=False)
class Least(Node):
    left: Index
    right: Index


@dataclass(frozen=True, eq=False)
class Greatest(Node):
    left: Index
    right: Index


@dataclass(frozen=True, eq=False)
class Data(Node):
    """Any `i64` expression as an index: usually a value read from a tensor."""

    value: Expression


@dataclass(frozen=True)
class Site:
    """Where a run-time check stands in the source, and the dimension that it protects.

    A check of a number's range has the dimension -1, and its error message in place of a tensor's name. In that
    message, `{index}` stands for the number, and `{highest}` for the highest that would have passed.
    """

    span: Span
    tensor: str
    dimension: int


@dataclass(frozen=True, eq=False)
class Checked(Node):
    """`index`, unless it is outside `range(size)`: then evaluating it ends the call with a BoundsError."""

    index: Index
    size: Index
    site: Site


Atom = Symbol | Quotient | Remainder | Least | Greatest | Data | Checked
Product = tuple[Atom, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Index(Node):
    """`constant + sum(coefficient * prod(atoms))`. Build one with `index`, `symbol` and Python's operators."""

    terms: tuple[tuple[Product, int], ...]
    constant: int

    @cached_property
    def known(self) -> int | None:
        """The value, if it is a constant."""
        return None if self.terms else self.constant

    @cached_property
    def atom(self) -> Atom | None:
        """The atom, if that is all there is."""
        match self.terms, self.constant:
            case [[[atom], 1]], 0:
                return atom
        return None

    @cached_property
    def atoms(self) -> tuple[Atom, ...]:
        return tuple(dict.fromkeys(atom for product, _ in self.terms for atom in product))

    @cached_property
    def symbols(self) -> frozenset[Symbol]:
        return frozenset().union(*map(_symbols_of, self.atoms))

    @cached_property
    def size(self) -> int:
        """Its atoms, counted as in a tree: a shared part once for each use. A value from data counts as one."""
        return sum(1 + sum(side.size for side in _sides(atom)) for product, _ in self.terms for atom in product)

    @cached_property
    def is_pure(self) -> bool:
        """Whether it reads no data and checks nothing."""
        return all(
            not isinstance(atom, Data | Checked) and all(side.is_pure for side in _sides(atom)) for atom in self.atoms
        )

    @cached_property
    def text(self) -> str:
        """Shared parts can double the text at each level, so a digest stands for one that is too long to read."""
        from akg.dsl.ir.printer import format_index

        text = format_index(self)
        return text if len(text) <= _LONGEST_TEXT else f"<index {hashlib.sha256(text.encode()).hexdigest()[:16]}>"

    def __repr__(self) -> str:
        return self.text

    def coefficient(self, variable: Symbol) -> int:
        """The factor of the term that is `variable` alone."""
        return dict(self.terms).get((variable,), 0)

    @memoised
    def slope(self, variable: Symbol) -> int | None:
        """How much this grows with each step of `variable`, if that is a constant."""
        if any(product != (variable,) and variable in _symbols_of(a) for product, _ in self.terms for a in product):
            return None
        return self.coefficient(variable)

    @cached_property
    def has_only_symbols(self) -> bool:
        """Whether it is a plain polynomial, with no `//`, `%`, `min`, `max`, check or data."""
        return all(type(atom) is Symbol for atom in self.atoms)

    def map_atoms(self, change: Callable[[Atom], Index]) -> Index:
        if self.atom is not None:
            return change(self.atom)
        return self._with_atoms(*map(change, self.atoms)) if self.terms else self

    @memoised
    def _with_atoms(self, *values: Index) -> Index:
        changed = dict(zip(self.atoms, values, strict=True))
        if all(new.atom is old for old, new in changed.items()):
            return self
        products = (math.prod((changed[atom] for atom in product), start=index(n)) for product, n in self.terms)
        return _sum(index(self.constant), *products)

    @memoised
    def __add__(self, other: Index | int) -> Index:
        if isinstance(other, int):
            return Index(self.terms, self.constant + other)
        return _sum(self, other)

    @memoised
    def __mul__(self, other: Index | int) -> Index:
        other = index(other)
        if self.known == 1 or other.known == 1:
            return other if self.known == 1 else self
        terms: dict[Product, int] = {}
        for left, a in (*self.terms, ((), self.constant)):
            for right, b in (*other.terms, ((), other.constant)):
                product = tuple(sorted(left + right, key=_order)) if left and right else left + right
                terms[product] = terms.get(product, 0) + a * b
        return _canonical(terms)

    @memoised
    def __neg__(self) -> Index:
        return Index(tuple((product, -n) for product, n in self.terms), -self.constant)

    @memoised
    def __sub__(self, other: Index | int) -> Index:
        return self + -other

    def __rsub__(self, other: int) -> Index:
        return -self + other

    __radd__, __rmul__ = __add__, __mul__

    @memoised
    def __floordiv__(self, other: Index | int) -> Index:
        divisor = index(other).known
        if divisor is None:
            return self if self is ZERO else index(Quotient(self, index(other)))
        if divisor <= 0:
            return -self // -divisor if divisor else ZERO
        whole, rest = self.divide(divisor)
        if not rest.terms:
            return whole
        if isinstance(inner := rest.atom, Quotient) and 0 < (inner.right.known or 0) * divisor < 1 << 63:
            return whole + inner.left // (inner.right * divisor)
        common = math.gcd(divisor, *(n for _, n in rest.terms))
        rest = Index(tuple((product, n // common) for product, n in rest.terms), rest.constant // common)
        return whole + index(Quotient(rest, index(divisor // common)))

    @memoised
    def __mod__(self, other: Index | int) -> Index:
        divisor = index(other).known
        if divisor is None:
            return self if self is ZERO else index(Remainder(self, index(other)))
        if divisor <= 0:
            return -(-self % -divisor) if divisor else ZERO
        _, rest = self.divide(divisor)
        if isinstance(inner := rest.atom, Remainder) and (inner.right.known or 1) % divisor == 0:
            return inner.left % divisor
        return index(Remainder(rest, index(divisor))) if rest.terms else rest

    def divide(self, divisor: int) -> tuple[Index, Index]:
        """`(whole, rest)` such that this is `whole * divisor + rest`."""
        whole = tuple((product, n // divisor) for product, n in self.terms if n % divisor == 0)
        rest = tuple((product, n) for product, n in self.terms if n % divisor)
        return Index(whole, self.constant // divisor), Index(rest, self.constant % divisor)


@memoised
def index(value: Index | Atom | int) -> Index:
    if isinstance(value, Index):
        return value
    return Index((((value,), 1),), 0) if isinstance(value, Node) else Index((), int(value))


def symbol(name: str) -> Index:
    return index(Symbol(name))


ZERO, ONE = index(0), index(1)


def total(parts: Iterable[Index]) -> Index:
    return _sum(*parts)


@memoised
def _sum(*parts: Index) -> Index:
    terms: dict[Product, int] = {}
    for part in parts:
        for product, n in (*part.terms, ((), part.constant)):
            terms[product] = terms.get(product, 0) + n
    return _canonical(terms)


def volume(sizes: Iterable[Index]) -> Index:
    return math.prod(sizes, start=ONE)


def ceiling(value: Index, divisor: int) -> Index:
    """`value / divisor`, rounded up."""
    return (value + (divisor - 1)) // divisor


@memoised
def least(left: Index | int, right: Index | int) -> Index:
    left, right = sorted((index(left), index(right)), key=str)
    gap = (right - left).known
    return index(Least(left, right)) if gap is None else left if gap >= 0 else right


@memoised
def greatest(left: Index | int, right: Index | int) -> Index:
    left, right = sorted((index(left), index(right)), key=str)
    gap = (right - left).known
    return index(Greatest(left, right)) if gap is None else right if gap >= 0 else left


# Each two-sided atom's name as an operation, how it is rebuilt from new sides, and what it means on plain integers.
OPERATIONS: dict[type, str] = {Quotient: "floordiv", Remainder: "mod", Least: "min", Greatest: "max"}
REBUILD: dict[type, Callable[[Index, Index], Index]] = {
    Quotient: Index.__floordiv__,
    Remainder: Index.__mod__,
    Least: least,
    Greatest: greatest,
}
_MEANING: dict[type, Callable[[int, int], int]] = {
    Quotient: lambda a, b: a // b if b else 0,
    Remainder: lambda a, b: a % b if b else 0,
    Least: min,
    Greatest: max,
}


def evaluate(value: Index, values: Mapping[Symbol, int], known: dict[Atom, int] | None = None) -> int:
    """The value of an index that reads no data. `known` holds the atoms that have been evaluated."""
    result, known = value.constant, {} if known is None else known
    for product, n in value.terms:
        for atom in product:
            match atom:
                case Symbol():
                    n *= values[atom]
                case Data() | Checked():
                    raise KeyError(atom)
                case _:
                    if atom not in known:
                        sides = evaluate(atom.left, values, known), evaluate(atom.right, values, known)
                        known[atom] = _MEANING[type(atom)](*sides)
                    n *= known[atom]
        result += n
    return result


def _sides(atom: Atom) -> tuple[Index, ...]:
    match atom:
        case Symbol() | Data():
            return ()
        case Checked(inner, size):
            return inner, size
    return atom.left, atom.right


def _symbols_of(atom: Atom) -> frozenset[Symbol]:
    match atom:
        case Symbol():
            return frozenset([atom])
        case Data(value):
            return value.symbols
        case Checked(inner, size):
            return inner.symbols | size.symbols
    return atom.left.symbols | atom.right.symbols


def _order(atom: Atom) -> str:
    return atom.name if isinstance(atom, Symbol) else index(atom).text


def _canonical(terms: dict[Product, int]) -> Index:
    constant = terms.pop((), 0)
    kept = [(product, n) for product, n in terms.items() if n]
    if len(kept) > 1:
        kept.sort(key=lambda term: [_order(atom) for atom in term[0]])
    return Index(tuple(kept), constant)
