"""Cuts a file into declarations, and those into the grammar's tokens.

Each declaration is parsed alone: so a syntax error hides no other, and the library parses only what is used.
"""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from akg.dsl.errors import CompileError, Span

_OPENING = re.compile(
    r'\s*(?:(op|kernel|example|rewrite|fuse|split)\s+(?!if\b|and\b|or\b|else\b|for\b|in\b)([^\W\d]\w*)|(import)\s*["\'])'
)
_TOKEN = re.compile(
    r"""(?P<space>[\s\u200b\ufeff]+|\#.*)
    |(?P<number>0[xXbBoO]\w+|(?:[0-9][0-9_]*(?:\.(?!\.)[0-9_]*)?|\.[0-9][0-9_]*)(?:[eE][-+]?[0-9]+)?\w*)
    |(?P<word>[^\W\d][\w\u0300-\u036f\u0900-\u0dff\u0e31-\u0e4e]*)
    |(?P<string>"[^"]*"|'[^']*')
    |(?P<sign>\.\.\.|->|=>|(?:\*\*|//|<<|>>|[-+*/%@&|^<>=])=?|!=|[~,:;()\[\]{}])
    |(?P<stray>.)""",
    re.VERBOSE,
)
_SPELLINGS = {
    "UPDATE": "+= -= *= /= //= %= **= @= &= |= ^= <<= >>=",
    "COMPARISON": "< <= > >= == !=",
    "SHIFT": "<< >>",
    "SIGN": "+ -",
    "PRODUCT": "/ // % @",
    **{"ELLIPSIS": "...", "CARET": "^", "AMPERSAND": "&", "TILDE": "~", "POWER": "**"},
    **{word.upper(): word for word in ("or", "and", "not", "inout", "require")},
}
_KINDS = {text: kind for kind, texts in _SPELLINGS.items() for text in texts.split()}
_CONSTANTS = {
    "true": True,
    "True": True,
    "false": False,
    "False": False,
    "None": None,
    "inf": math.inf,
    "nan": math.nan,
}
_OPENERS = {word: "_" + word.upper() for word in ("op", "kernel", "example", "rewrite", "import")}
_OPENERS |= {"fuse": "VERDICT", "split": "VERDICT"}
_LOOKALIKES = {
    "。": ".",
    "、": ",",
    "【": "[",
    "】": "]",
    "“": '"',
    "”": '"',
    "‘": "'",
    "’": "'",
    "−": "-",
    "–": "-",
    "×": "*",
}


class Token(NamedTuple):
    type: str  # a terminal's name, or the text of one that the grammar spells out
    value: Any
    span: Span


@dataclass(frozen=True)
class Chunk:
    """The lines from one that opens a declaration up to the next."""

    file: str
    start: int
    lines: tuple[str, ...]
    word: str
    name: str
    doc: str


def chunks_of(file: str, lines: list[str]) -> list[Chunk]:
    starts = {0: ("", "")}
    for number, line in enumerate(lines):
        if found := _OPENING.match(line):
            starts[number] = found[1] or found[3], found[2] or ""
    ends = [*list(starts)[1:], len(lines)]
    return [
        Chunk(file, start + 1, tuple(lines[start:end]), word, name, _comment_above(lines, start))
        for (start, (word, name)), end in zip(starts.items(), ends, strict=True)
    ]


def _comment_above(lines: list[str], end: int) -> str:
    start = end
    while start and lines[start - 1].lstrip().startswith("#"):
        start -= 1
    return "\n".join(line.strip()[1:].removeprefix(" ") for line in lines[start:end])


def declarations_of(chunk: Chunk) -> Iterator[list[Token]]:
    """The tokens of each declaration, with the words that are only sometimes keywords told apart from names."""
    tokens: list[Token] = []
    depth = 0
    for token in _statements(chunk):
        if token.type == ";" and depth <= 0:
            yield from [tokens] if tokens else []
            tokens = []
            continue
        if token.type == "NAME" and not tokens:
            token = token._replace(type=_OPENERS.get(token.value, "NAME"))
        elif depth == 0 and _is_clause(token) and tokens[-1].type in ("NAME", "LITERAL", "STRING", ")", "]"):
            token = token._replace(type="_" + token.value.upper())
        depth += (token.type in ("(", "[", "{")) - (token.type in (")", "]", "}"))
        tokens.append(token)
    yield from [tokens] if tokens else []


def _is_clause(token: Token) -> bool:
    return token.type == "NAME" and token.value in ("when", "priority")


def _statements(chunk: Chunk) -> Iterator[Token]:
    """Tokens, with a `;` for each line break that ends a statement."""
    depth, pending = 0, None
    for number, line in enumerate(chunk.lines, chunk.start):
        token = None
        for found in _TOKEN.finditer(line):
            if found.lastgroup != "space":
                token = _token(found, Span(chunk.file, number, found.start() + 1, len(found[0]), line))
                if pending and token.type not in ("->", "=>", "{", "else"):
                    yield pending
                pending = None
                depth += (token.type in ("(", "[")) - (token.type in (")", "]"))
                yield token
        if token and depth <= 0 and token.type not in ("->", "=>"):
            pending = Token(";", "\n", Span(chunk.file, number, token.span.column + token.span.length, 1, line))


def _token(found: re.Match[str], span: Span) -> Token:
    text = found[0]
    match found.lastgroup:
        case "number":
            return Token("LITERAL", _number(text, span), span)
        case "string":
            return Token("STRING", text[1:-1], span)
        case "word" if text in _CONSTANTS:
            return Token("LITERAL", _CONSTANTS[text], span)
        case "word" if text not in ("if", "else", "for", "in"):
            return Token(_KINDS.get(text, "NAME"), text, span)
        case "stray" if text in "\"'":
            raise CompileError.at(span, "this string is never closed")
        case "stray":
            plain = _LOOKALIKES.get(text, unicodedata.normalize("NFKC", text))
            if plain != text and plain.isascii():
                raise CompileError.at(span, f"`{text}` is full-width or typographic punctuation", f"write `{plain}`")
            raise CompileError.at(span, f"unexpected character {text!r}")
    return Token(_KINDS.get(text, text), text, span)


def _number(text: str, span: Span) -> int | float:
    try:
        value = int(text, 0) if text[:2].lower() in ("0x", "0b", "0o") or not set(text) & set(".eE") else float(text)
    except ValueError:
        raise CompileError.at(span, f"`{text[:40]}` is not a number") from None
    if isinstance(value, int) and value >> 64:
        raise CompileError.at(span, "this integer does not fit in 64 bits", "write it as a float")
    return value
