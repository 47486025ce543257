"""Conditions on data, which are checked at run time."""

from __future__ import annotations

from akg.dsl.ir.expression import Expression, apply, cast, index_of, value_of
from akg.dsl.ir.index import Checked, Index, Site, index
from akg.dsl.ir.types import Type
from akg.dsl.sema.diagnostics import SourceError
from akg.dsl.sema.numbers import as_array, truth
from akg.dsl.sema.values import Element, SourceValue, expression_of


def zero_if(condition: Expression, site: Site) -> Index:
    """0, or else the call ends with the site's message. Its range is 2 wide, so no pass takes it for a constant."""
    return index(Checked(-index_of(apply("not", condition)), index(2), site))


def checked(value: SourceValue, condition: SourceValue, site: Site) -> SourceValue:
    """One element of the built-in `checked`."""
    if (single := as_array(value)).type is Type.BOOL:
        raise SourceError("`checked` passes on a number, not a `bool`")
    zero, element = value_of(zero_if(expression_of(truth(condition)), site)), single.at(())
    return Element(apply("sub", element, cast(zero, element.type)), single.type)
