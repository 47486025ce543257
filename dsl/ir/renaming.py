"""Gives a Program's tensors and symbols other names, for where it is printed or becomes part of another."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cache

from akg.dsl.ir.expression import Axis, Expression, Load, Reduction, Tensor
from akg.dsl.ir.index import Atom, Index, Symbol, index
from akg.dsl.ir.program import Assign, Branch, Loop, Statement, is_target_flag
from akg.dsl.ir.traversal import Rewriter


class Renaming(Rewriter):
    """Each function is asked once about each name. A size may become any index, but an axis must become a symbol."""

    def __init__(self, tensor_name: Callable[[str], str], symbol_value: Callable[[str], Index]) -> None:
        super().__init__()
        self._tensor_name, self._symbol_value = cache(tensor_name), cache(symbol_value)

    def tensor(self, old: Tensor) -> Tensor:
        return Tensor(self._tensor_name(old.name), old.type, tuple(map(self, old.shape)))

    def statement(self, old: Statement) -> Statement:
        match old:
            case Assign(axes, target, value):
                return replace(old, axes=tuple(map(self._axis, axes)), target=self._load(target), value=self(value))
            case Loop(axis, body):
                return Loop(self._axis(axis), tuple(map(self.statement, body)))
        return Branch(self(old.condition), *(tuple(map(self.statement, arm)) for arm in (old.then, old.otherwise)))

    def atom(self, node: Atom) -> Index:
        return self._symbol_value(node.name) if isinstance(node, Symbol) else index(node)

    def visit(self, node: Expression) -> Expression:
        match node:
            case Load():
                return node if is_target_flag(node) else self._load(node)
            case Reduction(kind, axes, value, where):
                return Reduction(kind, tuple(map(self._axis, axes)), self(value), self(where))
        return self.rebuild(node)

    def _load(self, old: Load) -> Load:
        return Load(self.tensor(old.tensor), tuple(map(self, old.subscripts)))

    def _axis(self, old: Axis) -> Axis:
        symbol = self._symbol_value(old.symbol.name).atom
        assert isinstance(symbol, Symbol)
        return Axis(symbol, self(old.extent))
