"""The gradients of a program's tensors, while its backward is being written."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import takewhile

from akg.dsl.autodiff.expressions import Contribution
from akg.dsl.autodiff.gathers import gather
from akg.dsl.autodiff.guards import Guarded, all_of, total
from akg.dsl.autodiff.scatters import scatter
from akg.dsl.ir.expression import TRUE, Axis, Expression, Load, Tensor, conjuncts, constant
from akg.dsl.ir.index import Index
from akg.dsl.ir.program import Assign, Origin, Statement
from akg.dsl.ir.statements import Names, axes_at, define, element_axes
from akg.dsl.ir.traversal import loads, substitute, tree_size
from akg.dsl.sema.values import compute_type

_LARGEST_GUARD = 64  # nodes; a longer condition is stored, since each statement upstream repeats it


class Adjoints:
    """Contributions wait until their gradient is needed, so that one statement can sum them all."""

    def __init__(self, names: Names, stable: set[Tensor]) -> None:
        self.names, self.stable = names, stable
        self.statements: list[Statement] = []  # the backward so far
        self.tensors: dict[Tensor, Tensor] = {}  # each gradient that has been started
        self.pending: dict[Tensor, list[Contribution]] = {}
        self.supports: dict[Tensor, Assign] = {}  # defines where a gradient may differ from 0

    def is_zero(self, tensor: Tensor) -> bool:
        return tensor not in self.tensors and tensor not in self.pending

    def can_wait(self, contribution: Contribution) -> bool:
        """Whether all that it reads will still have the same value later."""
        parts = [contribution.amount.guard, contribution.amount.value, *contribution.element.subscripts]
        return self._is_stable(*parts, *(axis.extent for axis in contribution.axes))

    def _is_stable(self, *parts: Expression | Index) -> bool:
        return self.stable.issuperset(load.tensor for load in loads(*parts))

    def add(self, contribution: Contribution) -> None:
        self.pending.setdefault(contribution.element.tensor, []).append(contribution)

    def support(self, element: Load) -> Expression:
        """A condition outside which the gradient of this element is 0."""
        found = self.supports.get(element.tensor)
        return substitute(found.value, axes_at(found, element.subscripts)) if found else TRUE

    def for_updating(self, tensor: Tensor, origin: Origin) -> Tensor:
        gradient = self.settled(tensor, origin)
        self.supports.pop(tensor, None)
        return gradient

    def settled(self, tensor: Tensor, origin: Origin) -> Tensor:
        """The gradient, with everything that was waiting added to it."""
        contributions = self.pending.pop(tensor, [])
        origin = contributions[0].origin if contributions else origin
        axes = element_axes(tensor)

        def define_local(own: tuple[Axis, ...], value: Expression) -> Load | None:
            return self._define(f"grad_{tensor.name}.windows", own, value, origin) if self.names.can_hold(own) else None

        gathered = [gather(each, axes, define_local) for each in contributions]
        terms = [each for each in gathered if each]
        amount = total(terms) if terms else Guarded(TRUE, constant(0, compute_type(tensor.type)))
        if contributions:
            self.supports.pop(tensor, None)
        if tensor not in self.tensors:
            self.tensors[tensor] = self._define(f"grad_{tensor.name}", axes, amount.or_zero, origin).tensor
            if tensor not in self.stable:
                self.stable.discard(self.tensors[tensor])
            if all(gathered):
                self._note_support(tensor, axes, amount.guard, origin)
        elif terms:
            element = Load(self.tensors[tensor], tuple(axis.index for axis in axes))
            self.statements.append(Assign(axes, element, amount.or_zero, origin, "add"))
        scattered = [each for each, term in zip(contributions, gathered, strict=True) if not term]
        self.statements += [scatter(each, self.tensors[tensor]) for each in scattered]
        return self.tensors[tensor]

    def _note_support(self, tensor: Tensor, axes: Sequence[Axis], guard: Expression, origin: Origin) -> None:
        guard = all_of(takewhile(self._is_stable, conjuncts(guard)))
        if tree_size(guard) > _LARGEST_GUARD:
            on_indices = [each for each in conjuncts(guard) if not loads(each) and tree_size(each) <= _LARGEST_GUARD]
            guard = all_of([*on_indices, self._define(f"grad_{tensor.name}.reached", axes, guard, origin)])
        self.supports[tensor] = define(tensor.name, axes, guard, origin)

    def _define(self, name: str, axes: Sequence[Axis], value: Expression, origin: Origin) -> Load:
        self.statements.append(statement := define(self.names.fresh(name), axes, value, origin))
        self.stable.add(statement.target.tensor)
        return statement.target
