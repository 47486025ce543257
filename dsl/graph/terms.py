"""Terms: typed expressions for one element, written with Python's operators.

A Term means what the same expression means in `.akg`. In particular, arithmetic on `f16` and `bf16` is done in `f32`
and on narrow integers in `i32`, until `to` converts the result; and a number or a size takes the type of the tensor
element that it meets. `&`, `|` and `~` evaluate both sides. `all_of`, `any_of` and `where` evaluate only what they
need, so their conditions can guard a read.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import Any, Protocol, TypeAlias

from akg.dsl.ir.expression import Expression
from akg.dsl.ir.index import Index
from akg.dsl.ir.types import Type
from akg.dsl.sema import values
from akg.dsl.sema.numbers import casted, choose, operate, truth


class _HasTerm(Protocol):
    def as_term(self) -> Term: ...


TermLike: TypeAlias = _HasTerm | bool | int | float


def _binary(name: str) -> Callable[[Term, TermLike], Term]:
    return lambda left, right: function(name, left, right)


def _reflected(name: str) -> Callable[[Term, TermLike], Term]:
    return lambda right, left: function(name, left, right)


class Term:
    __slots__ = ("value",)
    __array_ufunc__ = None  # a NumPy scalar on the left leaves the operation to the Term

    def __init__(self, value: values.SourceValue) -> None:
        self.value = value

    def as_term(self) -> Term:
        return self

    @property
    def type(self) -> Type:
        return values.type_of(self.value)

    @property
    def expression(self) -> Expression:
        return values.expression_of(self.value)

    @property
    def index(self) -> Index:
        return values.as_index(self.value)

    def to(self, type: Type) -> Term:
        """Converted as a cast in `.akg` converts: floats are rounded, and integers wrap."""
        return Term(casted(self.value, type))

    def __bool__(self) -> bool:
        raise TypeError(f"{self!r} has no truth value while the graph is built: use `where`, `all_of` or `any_of`")

    def __repr__(self) -> str:
        return repr(self.expression)

    def __neg__(self) -> Term:
        return function("neg", self)

    def __invert__(self) -> Term:
        return function("not", self)

    def __abs__(self) -> Term:
        return function("abs", self)

    def __eq__(self, other: Any) -> Term:  # type: ignore[override]
        return function("eq", self, other)

    def __ne__(self, other: Any) -> Term:  # type: ignore[override]
        return function("ne", self, other)

    __lt__, __le__, __gt__, __ge__ = _binary("lt"), _binary("le"), _binary("gt"), _binary("ge")
    __add__, __radd__ = _binary("add"), _reflected("add")
    __sub__, __rsub__ = _binary("sub"), _reflected("sub")
    __mul__, __rmul__ = _binary("mul"), _reflected("mul")
    __truediv__, __rtruediv__ = _binary("div"), _reflected("div")
    __floordiv__, __rfloordiv__ = _binary("floordiv"), _reflected("floordiv")
    __mod__, __rmod__ = _binary("mod"), _reflected("mod")
    __pow__, __rpow__ = _binary("pow"), _reflected("pow")
    __and__, __rand__ = _binary("and"), _reflected("and")
    __or__, __ror__ = _binary("or"), _reflected("or")
    __xor__, __rxor__ = _binary("xor"), _reflected("xor")
    __lshift__, __rshift__ = _binary("shl"), _binary("shr")


def term(value: TermLike) -> Term:
    """A Python number or a size as a Term."""
    return Term(value) if isinstance(value, bool | int | float) else value.as_term()


def function(name: str, *operands: TermLike) -> Term:
    """An elementwise built-in of the language, such as `exp`, `fmod` or `max`."""
    return Term(operate(name, *(term(operand).value for operand in operands)))


def where(condition: TermLike, then: TermLike, otherwise: TermLike) -> Term:
    return Term(choose(term(condition).value, term(then).value, term(otherwise).value))


def all_of(*conditions: TermLike) -> Term:
    """Python's `and`."""
    return reduce(lambda first, second: where(first, _is_true(second), False), conditions, Term(True))


def any_of(*conditions: TermLike) -> Term:
    """Python's `or`."""
    return reduce(lambda first, second: where(first, True, _is_true(second)), conditions, Term(False))


def in_range(position: TermLike, size: TermLike) -> Term:
    """`0 <= position < size`."""
    return all_of(term(position) >= 0, term(position) < size)


def _is_true(value: TermLike) -> Term:
    return Term(truth(term(value).value))
