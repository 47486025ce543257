"""What to write in place of the syntax of Python, C and their relatives."""

from __future__ import annotations

import re

from akg.dsl.errors import Span

_BRACES = "a block stands between `{` and `}`, with no colon"
_LOOP = "write `for i in range(N) { ... }`"
_OPERATOR = "write `op name(x: f32[N]) -> (y: f32[N]) { ... }`"
_GENERIC = "a type variable has a class: `op name[T: float](x: T[N])`"
DOCSTRING = "document an operator in `#` comments just above it"
_UP_TO_FOR = r"(?:[^\[\]()]|\[[^\[\]]*\]|\([^()]*\))*\bfor\b"  # within one pair of brackets
# A pattern applies if it matches a part of the line that includes the unexpected token. The first that does wins.
_HABITS = {
    r"(\"{3}|'{3}).*": DOCSTRING,
    r"^\w+(?=\s*=[^=])": "a file has no constants: use a local, or an attribute such as `eps: float = 1e-6`",
    r"\((float|double|int|long|bool|b?[fiu]\d+)\)\s*\S": "a type's name is its cast: `f32(x)`",
    r"&&": "write `and`",
    r"\|\|": "write `or`",
    r"!": "write `not`",
    r"\?": "write `a if condition else b`",
    r"\\": "to continue on the next line, use parentheses",
    r"^\s*//|/\*|//\s*[^\W\d]\w*\s+[^\W\d]": "a comment starts with `#`",
    r"\bbreak\s+if\b.*": "write `if condition { break }`",
    r"\belif\b.*": "write `else if`",
    r"\breturn\b.*": "assign the outputs that follow `->`",
    r"\bassert\b.*": 'write `require condition, "message"`',
    r"\bis\b\s*\S?": "write `==` or `!=`, also with `None`",
    r"\bimport\b\s*\S?": 'quote the path: `import "layers.akg"`',
    r"^\s*(def|fn|func|function|void)\b": _OPERATOR,
    r"\bfor\s*\(|\d\.\.\w": _LOOP,
    r"\b(let|var|const|auto|float|double|int)\s+\w": "assign a local as `t = 0`, or declare it as `t: f32 = 0`",
    r"\b(op|for|if|else|while)\b.*:\s*(#.*)?$": _BRACES,
    r"(\+\+|--)\s*($|[;)}])": "write `+= 1` or `-= 1`",
    r"\bif\b[^{=]*=": "compare with `==`",
    r"\b(sum|prod|mean|max|min|any|all)\(\s*\[" + _UP_TO_FOR: "drop the square brackets: `sum(x[i] for i)`",
    r"\[" + _UP_TO_FOR: "there are no list comprehensions: write an element statement, `y[i] = f(x[i])`",
    r"\)\s*->\s*\w": "outputs have names, and stand in parentheses: `-> (y: f32[N])`",
    r"\bop\s+\w+\s*(<|\[\s*\w+\s*[\],])": _GENERIC,
    r":\s*(bool|b?[fiu]\d+)\s*\(": "a shape stands in square brackets: `f32[M, N]`",
    r"\.T\b": "write `transpose(x)`",
    r"\.(shape|size)\b": "name the size in the signature, as in `x: f32[M, N]`, or write `size(x, 0)`",
    r"\.(astype|to|float|long|half)\b": "a type's name is its cast: `f32(x)`",
    r"\.": "there are no modules or methods: write `exp(x)`, `reduce_sum(x)`, `size(x, 0)`",
    r"\bin\b\s*\S?": "a range follows `for`, as in `for i in range(N)`; to test a value, join `==` with `or`",
}


def fix_at(span: Span) -> str:
    """The advice for a syntax error at this place, or "" if what stands there is no known habit."""
    start = max(0, span.column - 200)  # a generated file may be one line of megabytes
    line, position = span.text[start : span.column + 200], span.column - 1 - start
    for pattern, fix in _HABITS.items():
        for found in re.finditer(pattern, line):
            if found.start() <= position < found.end() + (position >= len(line.rstrip())):
                if fix is not _BRACES or line[position : position + 1] == ":":
                    return fix
    return ""
