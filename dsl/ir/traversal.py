"""Walking and rebuilding expressions. Each shared node is visited once."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import TypeVar, overload

from akg.dsl.ir.expression import (
    TRUE,
    Apply,
    Axis,
    Cast,
    Expression,
    IndexValue,
    Load,
    Reduction,
    Select,
    apply,
    both,
    cast,
    index_of,
    select,
    value_of,
)
from akg.dsl.ir.index import REBUILD, Atom, Checked, Data, Index, Symbol, index

Part = Expression | Index | Atom
Rebuilt = TypeVar("Rebuilt", Index, Expression)


def parts_of(node: Part) -> tuple[Part, ...]:
    match node:
        case Index():
            return node.atoms
        case Symbol():
            return ()
        case Data(value):
            return (value,)
        case Checked(position, size):
            return position, size
        case _ if isinstance(node, Expression):
            return node.parts
    return node.left, node.right


def walk(*roots: Part) -> Iterator[Part]:
    """Every node under the roots, subscripts included, with operands before their users."""
    seen: set[Part] = set()
    stack = [(root, False) for root in reversed(roots)]
    while stack:
        node, opened = stack.pop()
        if opened:
            yield node
        elif node not in seen:
            seen.add(node)
            stack.append((node, True))
            stack.extend((part, False) for part in reversed(parts_of(node)))


def loads(*roots: Part) -> list[Load]:
    return [node for node in walk(*roots) if isinstance(node, Load)]


def guarded(*roots: Part) -> Iterator[tuple[Part, tuple[Axis, ...], Expression]]:
    """Every node, with the reduction axes around it and the condition under which it is evaluated.

    A node that stands in several such places comes once for each.
    """
    stack: list[tuple[Part, tuple[Axis, ...], Expression]] = [(root, (), TRUE) for root in reversed(roots)]
    seen = set()
    while stack:
        node, axes, guard = place = stack.pop()
        if place in seen or (node, axes, TRUE) in seen:
            continue
        seen.add(place)
        yield place
        match node:
            case Select(condition, then, otherwise):
                stack.append((otherwise, axes, both(guard, apply("not", condition))))
                stack += [(then, axes, both(guard, condition)), (condition, axes, guard)]
            case Reduction(_, inner, value, where):
                stack += [(value, axes + inner, both(guard, where)), (where, axes + inner, guard)]
                stack += [(axis.extent, axes + inner[:n], guard) for n, axis in enumerate(inner)]
            case _:
                stack += [(part, axes, guard) for part in reversed(parts_of(node))]


class Rewriter:
    """Rebuilds expressions from the leaves up. Subclasses override the hooks, which see rebuilt operands."""

    def __init__(self) -> None:
        self.done: dict[Expression | Index, Expression | Index] = {}

    @overload
    def __call__(self, node: Index) -> Index: ...
    @overload
    def __call__(self, node: Expression) -> Expression: ...
    def __call__(self, node: Expression | Index) -> Expression | Index:
        if node not in self.done:
            if self.skips(node):
                return node
            self.done[node] = node.map_atoms(self._atom) if isinstance(node, Index) else self.visit(node)
        return self.done[node]

    def skips(self, node: Expression | Index) -> bool:
        return False

    def visit(self, node: Expression) -> Expression:
        """The hook that sees a node before its operands are rebuilt."""
        return self.expression(self.rebuild(node))

    def expression(self, node: Expression) -> Expression:
        return node

    def atom(self, node: Atom) -> Index:
        return index(node)

    def rebuild(self, node: Expression) -> Expression:
        match node:
            case IndexValue(position):
                return value_of(self(position))
            case Load(tensor, subscripts):
                return Load(tensor, tuple([self(subscript) for subscript in subscripts]))
            case Apply(operation, operands):
                return apply(operation, *[self(operand) for operand in operands])
            case Cast(value, type):
                return cast(self(value), type)
            case Select(condition, then, otherwise):
                return select(self(condition), self(then), self(otherwise))
            case Reduction(kind, axes, value, where):
                return Reduction(kind, tuple(Axis(a.symbol, self(a.extent)) for a in axes), self(value), self(where))
        return node

    def _atom(self, node: Atom) -> Index:
        match node:
            case Symbol():
                return self.atom(node)
            case Data(value):
                rebuilt = index_of(self(value))
            case Checked(position, size, site):
                rebuilt = index(Checked(self(position), self(size), site))
            case _:
                rebuilt = REBUILD[type(node)](self(node.left), self(node.right))
        return rebuilt.map_atoms(lambda atom: index(atom) if isinstance(atom, Symbol) else self.atom(atom))


class Substitution(Rewriter):
    """Replaces free symbols, all at once. A reduction whose axis would capture a new symbol has it renamed."""

    def __init__(self, values: Mapping[Symbol, Index]) -> None:
        super().__init__()
        self.values = values

    def skips(self, node: Expression | Index) -> bool:
        return node.symbols.isdisjoint(self.values)

    def atom(self, node: Atom) -> Index:
        return self.values.get(node, index(node)) if isinstance(node, Symbol) else index(node)

    def visit(self, node: Expression) -> Expression:
        if not isinstance(node, Reduction):
            return self.rebuild(node)
        values = {old: new for old, new in self.values.items() if old in node.symbols}
        taken = set(node.symbols).union(*(new.symbols for new in values.values()))
        axes = []
        for axis in node.axes:
            fresh = axis.symbol
            while fresh in taken:
                fresh = Symbol(fresh.name + "'")
            taken.add(fresh)
            axes.append(Axis(fresh, substitute(axis.extent, values)))
            values[axis.symbol] = index(fresh)
        inner = Substitution(values)
        return Reduction(node.kind, tuple(axes), inner(node.value), inner(node.where))


def substitute(node: Rebuilt, values: Mapping[Symbol, Index]) -> Rebuilt:
    return Substitution(values)(node)


class Replacement(Rewriter):
    """Passes every expression, with its operands rebuilt, through a function."""

    def __init__(self, change: Callable[[Expression], Expression]) -> None:
        super().__init__()
        self.change = change

    def expression(self, node: Expression) -> Expression:
        return self.change(node)
