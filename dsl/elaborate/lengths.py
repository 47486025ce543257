"""The lengths of slices whose bounds come from data.

Each is a dynamic size while the operator is elaborated and proven. Then it becomes a scalar local, and what was
required of it is checked where that local is set. Whatever uses the slice reads the local, so no check can be dropped.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from akg.dsl.ir.expression import Axis, Expression, Load, Tensor, index_of, value_of
from akg.dsl.ir.index import Checked, Index, Site, Symbol, index
from akg.dsl.ir.program import Assign, Statement
from akg.dsl.ir.statements import rewrite_statement
from akg.dsl.ir.traversal import Substitution
from akg.dsl.prove.prover import Prover
from akg.dsl.sema.narrowing import NO_SPAN


@dataclass
class DataLengths:
    axes: list[Axis] = field(default_factory=list)  # each length's symbol, with the values that it may take
    locals: dict[Symbol, Tensor] = field(default_factory=dict)
    checks: dict[Tensor, tuple[Index, Site]] = field(default_factory=dict)  # a bound's local is below this limit

    def add(self, local: Tensor, longest: Index, prover: Prover) -> Index:
        symbol = Symbol(local.name)
        self.axes.append(Axis(symbol, longest + 1))
        self.locals[symbol] = local
        prover.sizes[symbol] = None
        prover.guarded.add(symbol)
        prover.lengths.add(symbol)
        return index(symbol)

    def resolve(self, statements: Sequence[Statement], prover: Prover) -> list[Statement]:
        """The statements with the locals in place of the symbols, which the prover forgets."""
        if not self.locals:
            return list(statements)
        unmet: dict[Tensor, list[tuple[Expression, Site]]] = {}
        for condition in [each for each in prover.requirements if not each.symbols.isdisjoint(self.locals)]:
            why = prover.requirements.pop(condition)
            latest = [local for symbol, local in self.locals.items() if symbol in condition.symbols][-1]
            site = Site(why.span or NO_SPAN, f"{why.cause}, where {latest.name} is {{index}}", -1)
            unmet.setdefault(latest, []).append((condition, site))
        for symbol in self.locals:
            del prover.sizes[symbol]
        values = {symbol: index_of(Load(local, ())) for symbol, local in self.locals.items()}

        def checked(statement: Assign) -> Assign:
            if (local := statement.target.tensor) not in self.checks:
                return statement
            (limit, site), value = self.checks[local], index_of(statement.value)
            here = Substitution(values | {Symbol(local.name): value})
            for condition, why in unmet.get(local, ()):
                # No value passes if the condition fails, and so the error can quote the value.
                value = index(Checked(index(Checked(value, limit, site)), index_of(condition) * limit, why))
            return replace(statement, value=value_of(here(index(Checked(value, limit, site)))))

        return [rewrite_statement(statement, Substitution(values), checked) for statement in statements]
