"""Walking and rebuilding expressions. Each shared node is visited once."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeVar, overload

from akg.dsl.ir.expression import (
    TRUE,
    Apply,
    Axis,
    Cast,
    Constant,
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
from akg.dsl.ir.node import memoised

Part = Expression | Index | Atom
Rebuilt = TypeVar("Rebuilt", Index, Expression)

_MOST_GUARDS = 32  # of one node


def parts_of(node: Part) -> tuple[Part, ...]:
    match node:
        case Index():
            return node.atoms
        case Symbol():
            return ()
        case Apply() | Load() | Constant() | Select() | Cast() | IndexValue() | Reduction():
            return node.parts
        case Data(value):
            return (value,)
        case Checked(position, size):
            return position, size
    return node.left, node.right


def walk(*roots: Part) -> Iterator[Part]:
    """Every node under the roots, subscripts included, with operands before their users."""
    return iter(_postorder(parts_of, *roots))


def tree_size(*roots: Part) -> int:
    """The nodes under the roots, with a shared one counted once for each use."""
    sizes: dict[Part, int] = {}
    for node in walk(*roots):
        sizes[node] = 1 + sum(sizes[part] for part in parts_of(node))
    return sum(sizes[root] for root in roots)


def loads(*roots: Part) -> list[Load]:
    return list(_loads(*roots))


@memoised
def _loads(*roots: Part) -> tuple[Load, ...]:
    return tuple([node for node in _postorder(_parts_with_data, *roots) if type(node) is Load])


def _parts_with_data(node: Part) -> Sequence[Part]:
    """Leaves out the indices that read no data, which are most of an expression's nodes."""
    return [part for part in parts_of(node) if type(part) is not Index or not part.is_pure]


@memoised
def _postorder(children: Callable[[Part], Sequence[Part]], *roots: Part) -> tuple[Part, ...]:
    done: dict[Part, None] = {}
    path: list[Part] = []
    pending = [iter(roots)]
    while pending:
        for node in pending[-1]:
            if node not in done:
                path.append(node)
                pending.append(iter(children(node)))
                break
        else:
            pending.pop()
            if path:
                done[path.pop()] = None
    return tuple(done)


def guarded(
    *roots: Part, children: Callable[[Part], Sequence[Part]] = parts_of
) -> Iterator[tuple[Part, tuple[Axis, ...], Expression]]:
    """Every node, with the reduction axes around it and the condition under which it is evaluated.

    A node that stands in several such places comes once for each. A chain of choices can double those at each link,
    so after many, a node comes one last time as if it were always evaluated.
    """
    stack: list[tuple[Part, tuple[Axis, ...], Expression]] = [(root, (), TRUE) for root in reversed(roots)]
    seen: dict[tuple[Part, tuple[Axis, ...]], set[Expression]] = {}
    while stack:
        node, axes, guard = stack.pop()
        guards = seen.setdefault((node, axes), set())
        if guard in guards or TRUE in guards:
            continue
        guard = guard if len(guards) < _MOST_GUARDS else TRUE
        guards.add(guard)
        yield node, axes, guard
        match node:
            case Select(condition, then, otherwise):
                stack.append((otherwise, axes, both(guard, apply("not", condition))))
                stack += [(then, axes, both(guard, condition)), (condition, axes, guard)]
            case Reduction(_, inner, value, where):
                stack += [(value, axes + inner, both(guard, where)), (where, axes + inner, guard)]
                stack += [(axis.extent, axes + inner[:n], guard) for n, axis in enumerate(inner)]
            case _:
                stack += [(part, axes, guard) for part in reversed(children(node))]


@memoised
def guarded_loads(*roots: Part) -> tuple[tuple[Load, tuple[Axis, ...], Expression], ...]:
    """The loads among what `guarded` gives."""
    places = guarded(*roots, children=_parts_with_data)
    return tuple([(node, axes, guard) for node, axes, guard in places if type(node) is Load])


@memoised
def certainly_evaluated(node: Part) -> frozenset[Part]:
    """The nodes that are evaluated whenever this one is."""
    match node:
        case Select(condition, then, otherwise):
            return (
                certainly_evaluated(condition) | (certainly_evaluated(then) & certainly_evaluated(otherwise)) | {node}
            )
        case Reduction():
            return frozenset([node])
    return frozenset([node]).union(*map(certainly_evaluated, parts_of(node)))


class Rewriter:
    """Rebuilds expressions from the leaves up. Subclasses override the hooks, which see rebuilt operands."""

    def __init__(self) -> None:
        self.done: dict[Expression | Index, Expression | Index] = {}

    @overload
    def __call__(self, node: Index) -> Index: ...
    @overload
    def __call__(self, node: Expression) -> Expression: ...
    def __call__(self, node: Expression | Index) -> Expression | Index:
        if (result := self.done.get(node)) is None:
            if self.skips(node):
                return node
            result = self.done[node] = node.map_atoms(self._atom) if isinstance(node, Index) else self.visit(node)
        return result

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
    return node if node.symbols.isdisjoint(values) else _substituted(node, *values.items())


@memoised
def _substituted(node: Rebuilt, *values: tuple[Symbol, Index]) -> Rebuilt:
    return Substitution(dict(values))(node)


class Replacement(Rewriter):
    """Passes every expression, with its operands rebuilt, through a function."""

    def __init__(self, change: Callable[[Expression], Expression]) -> None:
        super().__init__()
        self.change = change

    def skips(self, node: Expression | Index) -> bool:
        return type(node) is Index and node.is_pure

    def expression(self, node: Expression) -> Expression:
        return self.change(node)
