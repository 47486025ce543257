"""Sets the spaces, indentation and blank lines of a source file. Tokens, comments and line breaks stay as they are."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

from akg.dsl.errors import CompileError, Diagnostic, InternalError
from akg.dsl.syntax.parser import parse_declaration
from akg.dsl.syntax.source import lines_of
from akg.dsl.syntax.tokens import Chunk, Token, chunks_of, declarations_of, lexemes_of

_BLOCK, _CONTINUATION = 2, 4  # spaces
_OPERAND_ENDS = ("NAME", "LITERAL", "STRING", "ELLIPSIS", ")", "]")
_PREFIXES = ("SIGN", "TILDE", "*")
_ARROWS = ("->", "=>")


def format_text(text: str, file: str = "<text>") -> str:
    """Raises CompileError, with every syntax error, for a text that does not parse."""
    lines: list[str] = []
    faults: list[Diagnostic] = []
    for chunk in chunks_of(file, lines_of(text)):
        try:
            lines += _format_lines(chunk.lines)
        except CompileError as error:
            faults += [_moved(diagnostic, chunk) for diagnostic in error.diagnostics]
    if faults:
        raise CompileError(faults)
    formatted = re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip("\n")
    return formatted and formatted + "\n"


@lru_cache(1024)  # An editor formats the same declarations again and again.
def _format_lines(lines: tuple[str, ...]) -> tuple[str, ...]:
    """Those of one chunk."""
    declarations = _declarations(lines)
    for tokens in declarations:
        parse_declaration(tokens)
    layout = _Layout(declarations)
    spaced = tuple(layout.line(number, line) for number, line in enumerate(lines, 1))
    if spaced != lines and _meaning(_declarations(spaced)) != _meaning(declarations):
        raise InternalError(f"formatting would change the meaning of `{lines[0].strip()}`; this is a bug in akg")
    return spaced


def _moved(diagnostic: Diagnostic, chunk: Chunk) -> Diagnostic:
    """From a place within the chunk's lines to that place in the file."""
    span = diagnostic.span
    return replace(diagnostic, span=span and replace(span, file=chunk.file, line=span.line + chunk.start - 1))


def _declarations(lines: tuple[str, ...]) -> list[list[Token]]:
    return [tokens for chunk in chunks_of("", list(lines)) for tokens in declarations_of(chunk)]


def _meaning(declarations: list[list[Token]]) -> list[list[tuple[str, Any]]]:
    """All that the parser sees."""
    return [[(token.type, repr(token.value)) for token in tokens] for tokens in declarations]


@dataclass
class _Bracket:
    """An open `(` or `[`."""

    indent: int  # of the line that opens it
    has_slices: bool
    items: dict[int, int] = field(default_factory=dict)  # the old and the new column of each that has started


class _Layout:
    """Lays out a chunk's lines in order."""

    def __init__(self, declarations: list[list[Token]]) -> None:
        tokens = [token for each in declarations for token in each if token.value != "\n"]
        self.kinds = {(token.span.line, token.span.column - 1): token.type for token in tokens}
        generic = [each[2].span for each in declarations if each[0].type in ("_OP", "_REWRITE")]
        self.generics = {(span.line, span.column - 1) for span in generic}
        self.depth = 0
        self.brackets: list[_Bracket] = []
        self.last = ";"  # the kind of the last token
        self.binds = False  # whether the next token follows that one with no space

    def line(self, number: int, line: str) -> str:
        text, indent = "", 0
        for column, lexeme in lexemes_of(line):
            if lexeme.startswith("#"):
                return (text + "  " if text else " " * self._indent("#", column)) + lexeme.rstrip()
            kind = self.kinds.get((number, column), ";")  # only a `;` between declarations belongs to none
            if not text:
                if not self.brackets and self.last not in _ARROWS:
                    self.last = ";"
                text = " " * (indent := self._indent(kind, column))
            elif self._is_spaced(kind):
                text += " "
            if self.brackets and self.last in ("(", "[", ",", "for"):
                self.brackets[-1].items.setdefault(column, len(text))
            self._advance(kind, _Bracket(indent, kind == "[" and (number, column) not in self.generics))
            text += lexeme
        return text

    def _indent(self, kind: str, column: int) -> int:
        """Within brackets, under the first item, or under a later one if the author put it there."""
        if not self.brackets:
            is_continued = kind in _ARROWS or self.last in _ARROWS
            return _BLOCK * (self.depth - (kind == "}")) + _CONTINUATION * is_continued
        bracket = self.brackets[-1]
        if kind in (")", "]"):
            return bracket.indent
        return bracket.items.get(column) or next(iter(bracket.items.values()), bracket.indent + _BLOCK)

    def _is_spaced(self, kind: str) -> bool:
        if self.binds or kind in (")", "]", ",", ";"):
            return False
        if kind == ":":
            return self.last == ","
        return not (kind in ("(", "[") and self.last in _OPERAND_ENDS)

    def _advance(self, kind: str, opened: _Bracket) -> None:
        is_slice = kind == ":" and bool(self.brackets) and self.brackets[-1].has_slices
        self.binds = kind in ("(", "[") or is_slice or (kind in _PREFIXES and self.last not in _OPERAND_ENDS)
        self.last = kind
        self.depth += (kind == "{") - (kind == "}")
        if kind in ("(", "["):
            self.brackets.append(opened)
        elif kind in (")", "]"):
            self.brackets.pop()
