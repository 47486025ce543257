"""Cuts a file into declarations, and those into the grammar's tokens.

Each declaration is parsed alone: so a syntax error hides no other, and the library parses only what is used.
"""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from akg.dsl.errors import CompileError, Span
from akg.dsl.syntax.habits import DOCSTRING, fix_at

_WORD = r"[^\s\u200b\ufeff\x00-@\[-^`{-\x7f][^\s\u200b\ufeff\x00-/:-@\[-^`{-\x7f]*"  # a name, or a run of strays
_OPENING = re.compile(
    rf"""\s*(?:(op|kernel|example|rewrite|fuse|split)\s+(?!(?:if|and|or|else|for|in)\b){_WORD}|(import)\s*["'])"""
)
_OPERATOR = re.compile(
    rf"(?:^|[;}}])[^\S\n]*op[^\S\n]+(?!(?:if|and|or|else|for|in)\b)(\w(?:{_WORD}|\d)*)", re.MULTILINE
)
_SKIPPED = re.compile(r"""#.*|"[^"\n]*"|'[^'\n]*'""")
_TOKEN = re.compile(
    r"""(?P<space>[\s\u200b\ufeff]+|\#.*)
    |(?P<number>0[xXbBoO]\w+|(?:[0-9][0-9_]*(?:\.(?!\.)[0-9_]*)?|\.[0-9][0-9_]*)(?:[eE][-+]?[0-9]+)?\w*)
    |(?P<word>WORD)
    |(?P<string>"[^"]*"|'[^']*')
    |(?P<sign>\.\.\.|->|=>|(?:\*\*|//|<<|>>|[-+*/%@&|^<>=])=?|!=|[~,:;()\[\]{}])
    |(?P<stray>.)""".replace("WORD", _WORD),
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
_LOOP_WORDS = ("while", "break")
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
    word: str  # the one that opens it
    doc: str

    @property
    def operators(self) -> list[str]:
        """The names of the operators that it declares, found without parsing."""
        return _OPERATOR.findall(_SKIPPED.sub("", "\n".join(self.lines)))


def chunks_of(file: str, lines: list[str]) -> list[Chunk]:
    starts = {0: ""} | {n: found[1] or found[2] for n, line in enumerate(lines) if (found := _OPENING.match(line))}
    ends = [*list(starts)[1:], len(lines)]
    return [
        Chunk(file, start + 1, tuple(lines[start:end]), word, _comment_above(lines, start))
        for (start, word), end in zip(starts.items(), ends, strict=True)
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
    for token in _with_loop_words(_statements(chunk)):
        if token.type == ";" and depth <= 0:
            yield from [tokens] if tokens else []
            tokens = []
            continue
        if token.type == "NAME" and not tokens:
            token = token._replace(type=_OPENERS.get(token.value, "NAME"))
        elif depth == 0 and _is_clause(token) and tokens[-1].type in ("NAME", "LITERAL", "STRING", ")", "]"):
            token = token._replace(type="_" + token.value.upper())
        elif token[:2] == ("NAME", "backward") and depth == 0 and tokens[-1].type == ")":
            token = token._replace(type="BACKWARD")
        elif token.type == "{" and depth and tokens[-1][:2] == ("NAME", "backward") and tokens[-2].type in (";", "{"):
            tokens[-1] = tokens[-1]._replace(type="BACKWARD")
        depth += (token.type in ("(", "[", "{")) - (token.type in (")", "]", "}"))
        tokens.append(token)
        if token.type == "}" and depth == 0:
            yield tokens
            tokens = []
    yield from [tokens] if tokens else []


def lexemes_of(line: str) -> Iterator[tuple[int, str]]:
    """The offset and the text of each token on a line, and of its comment."""
    for found in _TOKEN.finditer(line):
        if found.lastgroup != "space" or found[0].startswith("#"):
            yield found.start(), found[0]


def _with_loop_words(tokens: Iterator[Token]) -> Iterator[Token]:
    """`while` is a keyword at the start of a statement that has a block, and `break` where it is a whole statement."""
    held: list[Token] = []  # from such a word on, until that is decided
    previous = ""
    for token in tokens:
        if held and token.type in (";", "{", "}"):
            # No expression has a name before an operand, so that is a loop with some other fault.
            is_loop = token.type == "{" or any(each.type in ("NAME", "LITERAL", "NOT") for each in held[1:2])
            if held[0].value == "while" and is_loop:
                held[0] = held[0]._replace(type="_WHILE")
            elif [each.value for each in held] == ["break"]:
                held[0] = held[0]._replace(type="BREAK")
            yield from held
            held = []
        if held or (previous in (";", "{") and token.type == "NAME" and token.value in _LOOP_WORDS):
            held.append(token)
        else:
            yield token
        previous = token.type
    yield from held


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
        case "word" if not text.isidentifier():
            offset = next(n for n, character in enumerate(text) if not ("_" * bool(n) + character).isidentifier())
            raise _stray(text[offset], replace(span, column=span.column + offset, length=1))
        case "word" if text in _CONSTANTS:
            return Token("LITERAL", _CONSTANTS[text], span)
        case "word" if text not in ("if", "else", "for", "in"):
            return Token(_KINDS.get(text, "NAME"), text, span)
        case "stray":
            raise _stray(text, span)
    return Token(_KINDS.get(text, text), text, span)


def _number(text: str, span: Span) -> int | float:
    if text.isdigit() and len(text) > 20:
        text = text[:21]  # Python refuses to read a very long one.
    try:
        value = int(text, 0) if text[:2].lower() in ("0x", "0b", "0o") or not set(text) & set(".eE") else float(text)
    except ValueError:
        raise CompileError.at(
            span, f"`{text[:40]}` is not a number", "drop the suffix" * (text[-1] in "fFuUlL")
        ) from None
    if isinstance(value, int) and value >> 64:
        raise CompileError.at(span, "this integer does not fit in 64 bits", "write it as a float")
    return value


def _stray(character: str, span: Span) -> CompileError:
    plain = _LOOKALIKES.get(character, unicodedata.normalize("NFKC", character))
    if character in "\"'":
        return CompileError.at(span, "this string is never closed", DOCSTRING * (character * 3 in span.text))
    if plain != character and plain.isascii():
        return CompileError.at(
            span, f"`{character}` is a full-width or typographic form of `{plain}`", f"write `{plain}`"
        )
    return CompileError.at(span, f"unexpected character {character!r}", fix_at(span))


def special_words() -> tuple[list[str], list[str], list[str]]:
    """For editors: the words that open a declaration, the other keywords, and the literals."""
    grammar = Path(__file__).with_name("grammar.lark").read_text(encoding="utf-8")
    spelt = re.findall(r'"([a-z]+)"|\b_([A-Z]+)\b', grammar)  # a keyword is quoted, or is a terminal named after it
    keywords = dict.fromkeys([*((quoted or name).lower() for quoted, name in spelt), *filter(str.isalpha, _KINDS)])
    keywords |= dict.fromkeys(_LOOP_WORDS)
    return list(_OPENERS), [word for word in keywords if word not in _OPENERS], list(_CONSTANTS)
