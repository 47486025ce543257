"""The bridge to isl: indices and conditions go in as sets and maps, and isl's expressions come back as IR.

What is not quasi-affine is approximated so that a set only ever grows: an unknown subscript may be anything, and an
unknown condition may hold. No user's name reaches isl's parser, which has keywords and reads only ASCII.
What is too large raises OverBudget, so all of this is used within a budget.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any, TypeAlias

import islpy as isl

from akg.dsl.budget import OverBudget, parse
from akg.dsl.errors import InternalError
from akg.dsl.ir.expression import (
    COMPARISONS,
    TRUE,
    Apply,
    Axis,
    Constant,
    Expression,
    Load,
    Select,
    both,
    compare,
    either,
    index_of,
    is_index,
    select,
    value_of,
)
from akg.dsl.ir.index import (
    Atom,
    Checked,
    Greatest,
    Index,
    Least,
    Quotient,
    Remainder,
    Symbol,
    greatest,
    index,
    least,
)
from akg.dsl.ir.traversal import walk

Set: TypeAlias = Any  # islpy's classes, which the type checker does not see
Map: TypeAlias = Any

# isl reads expressions as trees, and takes long over each operation once a set has many divisions.
_LONGEST_TEXT, _MOST_DIVISIONS = 10_000, 16  # characters of an index or a condition; in one set

_RELATIONS = {"lt": ("<", ">="), "le": ("<=", ">"), "eq": ("=", "!="), "ne": ("!=", "=")}


class Polyhedra:
    """Translates for one family of sets, which agree on the names of their parameters.

    `variables` are the symbols that may be dimensions of a set. Any other symbol is a parameter, and so is any term
    that is not affine but depends on parameters alone, such as `M * N`. With `largest`, so is such a term of more
    atoms than that.
    """

    def __init__(self, variables: Iterable[Symbol] = (), largest: float = math.inf) -> None:
        self.variables, self.largest = set(variables), largest
        self.names: dict[Index, str] = {}
        self.meanings: dict[str, Index] = {}
        self.divisions: dict[str, None] = {}  # the text of each `//` and `%`

    def name(self, value: Index) -> str:
        if value not in self.names:
            self.names[value] = f"v{len(self.names)}"
            self.meanings[self.names[value]] = value
        return self.names[value]

    def affine(self, value: Index) -> str | None:
        """`value` in isl's syntax, or None if it is not quasi-affine."""
        parts = [str(value.constant)] if value.constant or not value.terms else []
        for product, n in value.terms:
            term = Index(((product, 1),), 0)
            opaque = len(product) > 1 or (term.size > self.largest and term.symbols.isdisjoint(self.variables))
            text = None if opaque else self._atom(product[0])
            if text is None:
                if term.symbols & self.variables or any(isinstance(node, Load) for node in walk(term)):
                    return None
                text = self.name(term)
            parts.append(text if n == 1 and text.isalnum() else f"{n}*({text})")
        return _unless_long(" + ".join(parts))

    def _atom(self, atom: Atom) -> str | None:
        match atom:
            case Symbol():
                return self.name(index(atom))
            case Checked(position):
                return self.affine(position)
            case Quotient(left, right) | Remainder(left, right) if right.known and (text := self.affine(left)):
                self.divisions[f"(({text})/{right})" if isinstance(atom, Quotient) else f"({text}) mod {right}"] = None
                return f"floor(({text})/{right})" if isinstance(atom, Quotient) else f"({text}) mod {right}"
            case Least(left, right) | Greatest(left, right) if (a := self.affine(left)) and (b := self.affine(right)):
                return f"{'min' if isinstance(atom, Least) else 'max'}({a}, {b})"
        return None

    def condition(self, value: Expression, holds: bool = True, unknown: str = "true") -> str:
        """Where `value` may hold (or may fail). With `unknown="false"`, where it surely does."""

        def text(part: Expression, wanted: bool = holds) -> str:
            return _unless_long(self.condition(part, wanted, unknown))

        match value:
            case Constant(truth):
                return "true" if truth == holds else "false"
            case Apply("not", [operand]):
                return text(operand, not holds)
            case Apply("and" | "or" as word, [left, right]):
                return f"({text(left)} {'and' if (word == 'and') == holds else 'or'} {text(right)})"
            case Select(test, then, Constant(truth)) | Select(test, Constant(truth), then):
                reaches = then is value.then
                if truth == holds:
                    return f"({text(test, not reaches)} or {text(then)})"
                return f"({text(test, reaches)} and {text(then)})"
            case Select(test, then, otherwise):
                return f"(({text(test, True)} and {text(then)}) or ({text(test, False)} and {text(otherwise)}))"
            case Apply(operation, sides) if operation in COMPARISONS and all(map(is_index, sides)):
                if gap := self.affine(index_of(sides[0]) - index_of(sides[1])):
                    return f"{gap} {_RELATIONS[operation][not holds]} 0"
        return unknown

    def within(self, axes: Iterable[Axis]) -> list[str]:
        """The constraints that keep each axis in its range."""
        bounds = ((self.name(axis.index), self.affine(axis.extent)) for axis in axes)
        return [f"0 <= {name} < {extent}" if extent else f"0 <= {name}" for name, extent in bounds]

    def set(self, dimensions: Sequence[Symbol], constraints: Iterable[str], label: str = "") -> Set:
        """The points of `dimensions` that meet the constraints, for some value of the other variables."""
        return parse(isl.Set, self._text(f"{label}[{self._list(dimensions)}]", dimensions, constraints))

    def map(
        self,
        dimensions: Sequence[Symbol],
        results: Sequence[Index],
        constraints: Iterable[str] = (),
        labels: tuple[str, str] = ("", ""),
    ) -> Map:
        """From the points of `dimensions` to `results`, of which those that are not affine may be anything."""
        outputs = [f"o{n}" for n in range(len(results))]
        equations = [f"{o} = {text}" for o, r in zip(outputs, results, strict=True) if (text := self.affine(r))]
        space = f"{labels[0]}[{self._list(dimensions)}] -> {labels[1]}[{', '.join(outputs)}]"
        return parse(isl.Map, self._text(space, dimensions, [*constraints, *equations]))

    def _list(self, symbols: Iterable[Symbol]) -> str:
        return ", ".join(self.name(index(symbol)) for symbol in symbols)

    def _text(self, space: str, dimensions: Sequence[Symbol], constraints: Iterable[str]) -> str:
        body = " and ".join(constraints) or "true"
        if sum(division in body for division in self.divisions) > _MOST_DIVISIONS:
            raise OverBudget
        words = set("".join(c if c.isalnum() else " " for c in body).split())
        others = [(value, name) for value, name in self.names.items() if name in words and value.atom not in dimensions]
        hidden = ", ".join(name for value, name in others if value.atom in self.variables)
        parameters = ", ".join(name for value, name in others if value.atom not in self.variables)
        return f"[{parameters}] -> {{ {space} : {f'exists ({hidden} : {body})' if hidden else body} }}"

    def read_index(self, node: Any) -> Index:
        """An integer expression of isl's AST. Identifiers are looked up in `meanings`."""
        if node.get_type() == isl.ast_expr_type.int:
            return index(node.get_val().to_python())
        if node.get_type() == isl.ast_expr_type.id:
            return self.meanings[node.get_id().get_name()]
        operation, operands = _open(node)
        if operation in ("cond", "select"):
            arms = [value_of(self.read_index(arm)) for arm in operands[1:]]
            return index_of(select(self.read_condition(operands[0]), *arms))
        values = [self.read_index(operand) for operand in operands]
        return -values[0] if operation == "minus" else reduce(_ARITHMETIC[operation], values)

    def read_condition(self, node: Any) -> Expression:
        """A condition of isl's AST."""
        if node.get_type() == isl.ast_expr_type.int:
            return compare("ne", self.read_index(node), 0)
        operation, operands = _open(node)
        if operation.startswith(("and", "or")):
            return reduce(both if operation.startswith("and") else either, map(self.read_condition, operands))
        left, right = map(self.read_index, operands)
        if operation in ("gt", "ge"):
            return compare({"gt": "lt", "ge": "le"}[operation], right, left)
        if operation not in COMPARISONS:
            raise InternalError(f"isl gave a condition that akg cannot read: {node}")
        return compare(operation, left, right)

    def read_set(self, parameters: Set) -> Expression:
        """A set of parameter values as a condition."""
        if parameters.plain_is_universe():
            return TRUE
        build = isl.AstBuild.from_context(isl.Set.universe(parameters.get_space()))
        return self.read_condition(build.expr_from_set(parameters))


_ARITHMETIC: dict[str, Callable[[Index, Index], Index]] = {
    "add": Index.__add__,
    "sub": Index.__sub__,
    "mul": Index.__mul__,
    "min": least,
    "max": greatest,
    **dict.fromkeys(("div", "fdiv_q", "pdiv_q"), Index.__floordiv__),
    **dict.fromkeys(("pdiv_r", "zdiv_r"), Index.__mod__),  # isl only ever compares zdiv_r with zero
}


def _unless_long(text: str) -> str:
    if len(text) > _LONGEST_TEXT:
        raise OverBudget
    return text


def _open(node: Any) -> tuple[str, list[Any]]:
    return node.get_op_type().name.rstrip("_"), [node.get_op_arg(n) for n in range(node.get_op_n_arg())]
