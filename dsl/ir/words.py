"""The operations on words: `i32` values that hold several narrow integers, the first in the lowest bits.

Only a Target that lists dot products gets them, and no source can spell them.

| Operation | Gives |
| --- | --- |
| `pack(a, b, ...)` | A word of the low bits of its 2, 4, 8, 16 or 32 operands |
| `widen_i8(pair)` | The two `i8` in the low half of its operand, as a word of two `i16` |
| `dot_L_R(total, left, right)` | `total` plus the products of the fields of two words, of the types L and R |
| `pairs_u8_i8(halves, left, right)` | The same, but each two products go to one `i16` of `halves`, and must fit it |

`dot_f32_f32` is the dot product of one term: a fused multiply-add. `dot_bf16_bf16` has an `f32` total, and may take
subnormal numbers as zero.
"""

from __future__ import annotations

from akg.dsl.ir.expression import Apply, Constant, Expression
from akg.dsl.ir.node import memoised
from akg.dsl.ir.traversal import walk
from akg.dsl.ir.types import Type

PACK, WIDEN, PAIRS = "pack", "widen_i8", "pairs_u8_i8"
DOTS = {
    f"dot_{left}_{right}": (left, right)
    for left, right in [(Type.U8, Type.I8), *((type, type) for type in (Type.I8, Type.I16, Type.BF16, Type.F32))]
}


@memoised
def dots_in(value: Expression) -> tuple[Apply, ...]:
    """Each dot product comes after those that it adds to."""
    return tuple(
        node for node in walk(value) if isinstance(node, Apply) and (node.operation in DOTS or node.operation == PAIRS)
    )


def chain_of(value: Expression) -> list[Apply]:
    """If the term is dot products that add up from 0, those, last first. They can start from the accumulator."""
    chain = []
    while isinstance(value, Apply) and value.operation in DOTS:
        chain.append(value)
        value = value.operands[0]
    return chain if isinstance(value, Constant) and value.value == 0 else []


def has_several_words(value: Expression) -> bool:
    """Whether a term reads several words of each operand. One word takes two instructions at most."""
    return len(dots_in(value)) > 2


def most_rows(value: Expression, rows: int) -> int:
    """Of a register tile that has `rows` for plain terms.

    A term may need a register of its own beside the accumulator, and 16-bit sums one more.
    """
    dots = dots_in(value)
    if not has_several_words(value) or len(chain_of(value)) == len(dots):
        return rows
    return max(2, rows // 2 - (dots[0].operation == PAIRS))
