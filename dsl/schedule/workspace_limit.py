"""Dynamic sizes must not make the working memory so large that computing its size overflows."""

from __future__ import annotations

from dataclasses import replace
from functools import partial, reduce

from akg.dsl.ir.expression import Expression, apply, cast, constant, value_of
from akg.dsl.ir.index import Atom, Greatest, Index, Least, Quotient, index, total
from akg.dsl.ir.kernel import Kernel, Module, steps_in
from akg.dsl.ir.program import Requirement
from akg.dsl.ir.types import Type

_MOST_BYTES = 2.0**52  # leaves room for a copy of the tasks' buffers on each of a thousand threads


def check_workspace_limit(module: Module) -> Module:
    scratches = dict.fromkeys(step.scratch for step in steps_in(module.steps) if isinstance(step, Kernel))
    if not (size := total([module.workspace, *scratches])).terms:
        return module
    fits = Requirement(apply("lt", _bound(size), _number(_MOST_BYTES)), "these sizes need more memory than exists")
    return replace(module, interface=replace(module.interface, requirements=(*module.interface.requirements, fits)))


def _number(value: float) -> Expression:
    return constant(value, Type.F64)


def _bound(size: Index) -> Expression:
    """At least its magnitude, computed in `f64`."""
    factors = [[*map(_atom_bound, product), *[_number(abs(n))] * (abs(n) != 1)] for product, n in size.terms]
    factors += [[_number(abs(size.constant))]] * (size.constant != 0 or not factors)
    return reduce(partial(apply, "add"), [reduce(partial(apply, "mul"), each) for each in factors])


def _atom_bound(atom: Atom) -> Expression:
    match atom:
        case Quotient(left, right) if right.known:
            return apply("add", apply("div", _bound(left), _number(right.known)), _number(1))
        case Quotient(left):
            return _bound(left)
        case Least(left, right) | Greatest(left, right):
            return apply("max", _bound(left), _bound(right))
    return apply("abs", cast(value_of(index(atom)), Type.F64))
