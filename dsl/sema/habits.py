"""What to write in place of functions from NumPy, PyTorch and C that the language expresses in another way."""

from __future__ import annotations

from collections.abc import Iterator

from akg.dsl.errors import Diagnostic
from akg.dsl.syntax import nodes

_INSTEAD = {
    "zeros zeros_like": "declare a local and fill it: `t: f32[N] = 0`. For an output, `y = 0` is enough",
    "ones ones_like full full_like": "declare a local and fill it: `t: f32[N] = 1`",
    "empty empty_like": "declare a local: `t: f32[N]`",
    "array asarray tensor": "declare a local with its items: `t: f32[2] = [1, 2]`",
    "einsum tensordot": "write the formula with its indices: `y[i, j] = sum(a[i, k] * b[k, j] for k)`",
    "astype cast to": "a type's name is its cast: `f32(x)`",
    "copy clone contiguous": "assignment copies: write `t = x`",
    "add sub subtract mul multiply div divide neg": "write the sign: `a + b`, `a - b`, `a * b` or `a / b`",
    "reversed": "count down with `range(N - 1, -1, -1)`, or reverse a tensor with `x[::-1]`",
    "range": "`range` stands only straight after `in`; for a tensor of the numbers, write `arange`",
    "detach": "write `stop_gradient(x)`",
    "stack": "add a dimension and join: `concat([a[None, ...], b[None, ...]])`",
    "print printf": "make it an output, or ask for it from Python with `operator.locals(...)`",
}
INSTEAD_OF = {name: fix for names, fix in _INSTEAD.items() for name in names.split()}
STATEMENTS = {
    "continue": "put the rest of the loop's body under an `if` with the opposite condition",
    "return": "put the rest of the body under an `if` with the opposite condition",
    "pass": "a block may be empty: `{}`",
}


def powers_spelt_as_xor(operator: nodes.Operator) -> Iterator[Diagnostic]:
    """`N ^ 2` and `10 ^ k` are valid, but hardly what anyone means. On indices and data, `^ 2` flips a bit."""
    sizes = nodes.names_in(*(parameter.annotation for parameter in operator.parameters))
    for part in nodes.walk(operator):
        if isinstance(part, nodes.Operation) and part.operator == "^":
            left, right = map(nodes.text_of, part.operands)
            if (left in sizes and right in ("2", "3")) or (left in ("2", "10") and (right in sizes or right.isdigit())):
                fix = f"for a power, write `{left} ** {right}`"
                yield Diagnostic(part.span, "`^` is the exclusive or of bits", fix, severity="warning")
