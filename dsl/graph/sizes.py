"""Sizes and shapes while a graph is built. A size is a plain `int` whenever its value is known."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any, TypeAlias

from akg.dsl.graph.terms import Term, TermLike, term
from akg.dsl.ir import index as indices
from akg.dsl.ir.expression import Constant
from akg.dsl.ir.index import Index
from akg.dsl.ir.ranges import Ranges, Simplifier
from akg.dsl.sema.numbers import quotient
from akg.dsl.sema.values import from_index


def _arithmetic(operation: Callable[[Index, Index], Index], reflected: bool = False) -> Callable[[Any, Any], Any]:
    def method(own: SymbolicSize, other: Any) -> Any:
        if not isinstance(other, int | SymbolicSize):
            return NotImplemented
        left, right = (other, own) if reflected else (own, other)
        return size_of(operation(index_of_size(left), index_of_size(right)))

    return method


@dataclass(frozen=True)
class SymbolicSize:
    """An integer expression of the graph's sizes, each of which is 0 or more.

    `==` tells whether two are the same expression. `<` and the like give a condition, for `decide` or `require`.
    """

    index: Index

    def as_term(self) -> Term:
        return Term(from_index(self.index))

    def __repr__(self) -> str:
        return str(self.index)

    def __neg__(self) -> SymbolicSize:
        return SymbolicSize(-self.index)

    def __lt__(self, other: TermLike) -> Term:
        return self.as_term() < other

    def __le__(self, other: TermLike) -> Term:
        return self.as_term() <= other

    def __gt__(self, other: TermLike) -> Term:
        return self.as_term() > other

    def __ge__(self, other: TermLike) -> Term:
        return self.as_term() >= other

    __add__, __radd__ = _arithmetic(operator.add), _arithmetic(operator.add, reflected=True)
    __sub__, __rsub__ = _arithmetic(operator.sub), _arithmetic(operator.sub, reflected=True)
    __mul__, __rmul__ = _arithmetic(operator.mul), _arithmetic(operator.mul, reflected=True)
    __floordiv__, __rfloordiv__ = _arithmetic(operator.floordiv), _arithmetic(operator.floordiv, reflected=True)
    __mod__, __rmod__ = _arithmetic(operator.mod), _arithmetic(operator.mod, reflected=True)


Size: TypeAlias = int | SymbolicSize
Shape: TypeAlias = tuple[Size, ...]


def size_of(index: Index) -> Size:
    return SymbolicSize(index) if index.terms else index.constant


def index_of_size(size: Size) -> Index:
    return size.index if isinstance(size, SymbolicSize) else indices.index(size)


def least(*sizes: Size) -> Size:
    return size_of(Simplifier(Ranges())(reduce(indices.least, map(index_of_size, sizes))))


def greatest(*sizes: Size) -> Size:
    return size_of(Simplifier(Ranges())(reduce(indices.greatest, map(index_of_size, sizes))))


def ceil_divide(size: Size, divisor: Size) -> Size:
    """By a positive divisor."""
    quotient: Size = (size + divisor - 1) // divisor
    return quotient


def exact_quotient(whole: Size, divisor: Size) -> Size:
    """`whole // divisor` for a divisor that is not 0, with the factors that they share cancelled."""
    return size_of(quotient(index_of_size(whole), index_of_size(divisor)))


def decide(condition: TermLike) -> bool | None:
    """The value that a condition has for all values of the sizes, or None if that is not plain to see."""
    simplified = Simplifier(Ranges())(term(condition).expression)
    return bool(simplified.value) if isinstance(simplified, Constant) else None
