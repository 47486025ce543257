"""Pieces of `.akg` source that know their type and shape, and the body that they are written into."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from akg.composite.schema import Malformed
from akg.drafts import Draft, subscripted, zero_of
from akg.dsl.ir.types import Type

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Term:
    text: str
    type: Type
    shape: Shape = ()
    indices: tuple[str, ...] = ()  # if there are any, the text is the element at these, not the whole
    is_weak: bool = False  # a bare number, which takes the type of the tensor that it meets

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def declared(self) -> str:
        return f"{self.type}{list(self.shape) or ''}" if self.shape or self.type is not Type.BOOL else "bool[]"

    def cast(self, type: Type) -> Term:
        text = self.text if type is self.type else self.strong().text
        return replace(self, text=f"{type}({text})", type=type, is_weak=False)

    def converted(self, type: Type) -> Term:
        return self if type is self.type else self.cast(type)

    def strong(self) -> Term:
        return self.cast(self.type) if self.is_weak else self


def zero(type: Type) -> Term:
    return Term(zero_of(type), type, is_weak=True)


def scaled(index: str, step: int, start: int = 0) -> str:
    """The subscript `step * index + start`, with nothing needless."""
    product = index if step == 1 else f"{step} * {index}"
    return f"{product} {'-' if start < 0 else '+'} {abs(start)}" if start else product


def common_shape(*shapes: Shape) -> Shape:
    """By NumPy's broadcasting."""
    rank = max(map(len, shapes))
    columns = [set(sizes) - {1} for sizes in zip(*((1,) * (rank - len(s)) + s for s in shapes), strict=True)]
    if any(len(sizes) > 1 for sizes in columns):
        raise Malformed("shape", f"{' and '.join(str(list(s)) for s in dict.fromkeys(shapes))} do not broadcast")
    return tuple(min(sizes, default=1) for sizes in columns)


class Body(Draft):
    """A Draft that knows the type and shape of each of its tensors."""

    def __init__(self) -> None:
        super().__init__()
        self.tensors: dict[str, Term] = {}  # those that are declared or assigned so far

    def declare(self, name: str, type: Type, shape: Shape) -> Term:
        return self.tensors.setdefault(name, Term(name, type, shape))

    def assign(self, name: str, term: Term) -> Term:
        is_new, target = name not in self.tensors, self.declare(name, term.type, term.shape)
        if is_new and term.indices:
            self.write(name, f"{name}: {target.declared}")
        if term.text != name:
            self.write(name, f"{subscripted(name, term.indices)} = {term.strong().text if is_new else term.text}")
        return target

    def named(self, term: Term, stem: str = "part") -> Term:
        return term if term.text in self.tensors else self.assign(self.fresh(stem), term)

    def whole(self, term: Term) -> str:
        """The term as an argument of a whole-tensor built-in."""
        return (self.named(term) if term.indices else term.strong()).text

    def element(self, term: Term, subscripts: Sequence[str]) -> str:
        return term.text if term.is_weak else subscripted(self.named(term).text, subscripts)

    def reshape(self, term: Term, shape: Shape) -> Term:
        if math.prod(shape) != term.size:
            raise Malformed("shape", f"{list(term.shape)} cannot become {list(shape)}")
        if shape == term.shape:
            return term
        return Term(f"reshape({self.whole(term)}, {list(shape)})", term.type, shape)

    def transpose(self, term: Term, order: Iterable[int]) -> Term:
        axes = list(order)
        return Term(f"transpose({self.whole(term)}, {axes})", term.type, tuple(term.shape[axis] for axis in axes))

    def fit(self, term: Term, shape: Shape) -> Term:
        """Reshaped if it has the right size, and otherwise broadcast."""
        if term.size == math.prod(shape):
            return self.reshape(term, shape)
        if term.size == 1 and len(term.shape) > len(shape):
            term = self.reshape(term, ())
        if common_shape(term.shape, shape) != shape:
            raise Malformed("shape", f"{list(term.shape)} does not broadcast to {list(shape)}")
        return Term(f"broadcast({self.whole(term)}, {list(shape)})", term.type, shape)
