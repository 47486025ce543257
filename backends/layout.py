"""What every backend asks about dense, row-major memory and about whole vectors."""

from __future__ import annotations

import math

from akg.dsl.ir.expression import Load
from akg.dsl.ir.index import ZERO, Greatest, Index, Least
from akg.dsl.ir.node import memoised
from akg.dsl.ir.ranges import without_remainders
from akg.dsl.ir.types import Type


def stored_type(type: Type) -> Type:
    """The type in memory, where any byte but 0 is true."""
    return Type.U8 if type is Type.BOOL else type


def plain_offset(load: Load) -> Index:
    """In elements from the start of the tensor."""
    offset = ZERO
    for subscript, size in zip(load.subscripts, load.tensor.shape, strict=True):
        offset = offset * size + subscript
    return offset


@memoised
def offset_of(load: Load) -> Index:
    """The same, with a position that a reshape has cut up joined again."""
    offset = plain_offset(load)
    joined = without_remainders(offset)
    return joined if len(joined.atoms) < len(offset.atoms) else offset


def is_multiple(value: Index, width: int) -> bool:
    """Whether that is plain to see. It sees through a `min`, as at the last tile of an axis that is a multiple."""
    _, rest = value.divide(width)
    return rest.constant == 0 and all(
        any(
            isinstance(atom, Least | Greatest) and is_multiple(atom.left, width) and is_multiple(atom.right, width)
            for atom in product
        )
        for product, _ in rest.terms
    )


def power_of_two(count: float, limit: float = math.inf) -> int:
    """The first that reaches `count`, or else the limit."""
    return int(limit) if count >= limit else 1 << max(0, math.ceil(count) - 1).bit_length()
