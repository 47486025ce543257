"""One version of a file that is being edited. All that is here goes by tokens, so half-typed text is no obstacle."""

from __future__ import annotations

from bisect import bisect_right
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from akg.dsl.check import DeclaredOperator, SourceUnit
from akg.dsl.errors import CompileError, Span
from akg.dsl.sema.loading import load_edited
from akg.dsl.sema.names import operator_named
from akg.dsl.syntax.source import lines_of
from akg.dsl.syntax.tokens import Chunk, lexemes_of

Position = tuple[int, int]  # a line and a column, both from 1 as in a Span


@dataclass(frozen=True)
class Word:
    """A token or a comment, with the texts of its neighbours."""

    text: str
    span: Span
    before: str
    after: str

    @property
    def start(self) -> Position:
        return self.span.line, self.span.column

    @property
    def end(self) -> Position:
        return self.span.line, self.span.column + self.span.length


@dataclass(frozen=True)
class OpenCall:
    """A call whose arguments the cursor is among."""

    name: str
    position: int  # of the argument
    keyword: str | None


class Document:
    def __init__(self, path: Path, text: str, library: SourceUnit) -> None:
        self.path, self.text, self.lines, self.library = path, text, lines_of(text), library
        self.unit = load_edited(path, text, library)

    def chunk_at(self, line: int) -> Chunk:
        chunks = self.unit.chunks
        return chunks[max(0, bisect_right([chunk.start for chunk in chunks], line) - 1)]

    def words_around(self, line: int) -> list[Word]:
        """Those of the declaration that holds this line."""
        return _words_of(self.chunk_at(line))

    def word_at(self, position: Position) -> Word | None:
        """A name also counts if it ends just before the position."""
        touching = [word for word in self.words_around(position[0]) if word.start <= position <= word.end]
        return next((word for word in touching if word.text.isidentifier()), touching[-1] if touching else None)

    def is_operator(self, word: Word) -> bool:
        """Whether the name stands where an operator's does."""
        return word.after == "(" or word.before == "op" or self.chunk_at(word.span.line).word in ("fuse", "split")

    def operator(self, name: str) -> DeclaredOperator | None:
        """What a call of this name means. One of this file is found even if a line of its body is half typed."""
        with suppress(CompileError):
            return operator_named(self.unit, name)
        home = next((chunk for chunk in self.unit.chunks if name in chunk.operators), None)
        return self.operator_in(home) if home else None

    def operator_in(self, chunk: Chunk) -> DeclaredOperator | None:
        """The operator that a declaration defines, without the lines of its body that do not parse."""
        unit, lines = self.unit, list(self.lines)
        last = chunk.start + len(chunk.lines) - 1
        for name in chunk.operators[:1] * 4:
            try:
                return unit.own(name)
            except (CompileError, KeyError) as error:
                if not isinstance(error, CompileError) or not (span := error.diagnostics[0].span):
                    return None
                is_unclosed = span.source == "{"
            if is_unclosed:
                end = max(n for n in range(chunk.start, last + 1) if lines[n - 1].partition("#")[0].strip())
                lines[end - 1] = lines[end - 1].partition("#")[0] + " }"
            else:
                broken = _statement_start(chunk, lines, span.line)
                lines[broken - 1] = _braces_of(lines[broken - 1])
            unit = load_edited(self.path, "\n".join(lines), self.library)
        return None

    def call_at(self, position: Position) -> OpenCall | None:
        opened: list[OpenCall] = []  # a bracket that is no call has no name
        for word in self.words_around(position[0]):
            if word.start >= position:
                break
            if word.text in ("(", "["):
                opened.append(OpenCall(word.before if word.text == "(" and word.before.isidentifier() else "", 0, None))
            elif word.text in ("{", "}", ";"):
                opened.clear()
            elif opened and word.text in (")", "]"):
                opened.pop()
            elif opened and word.text == ",":
                opened[-1] = OpenCall(opened[-1].name, opened[-1].position + 1, None)
            elif opened and word.text == "=":
                opened[-1] = OpenCall(opened[-1].name, opened[-1].position, word.before)
        return next((call for call in reversed(opened) if call.name), None)

    def definition(self, position: Position) -> Span | None:
        word = self.word_at(position)
        if word and word.before == "import" and word.text[0] in "\"'":
            path = self.path.parent / word.text[1:-1]
            return Span(str(path), 1, 1, 0, "") if any(unit.name == str(path) for unit in self.unit.imports) else None
        if not word or not word.text.isidentifier():
            return None
        if self.is_operator(word) and (operator := self.operator(word.text)):
            return operator.span
        uses = [other for other in self.words_around(position[0]) if other.text == word.text]
        if word.after == "(" and not any(other.after == ":" for other in uses):
            return None  # a built-in
        return _binding(word, uses, self.words_around(position[0])).span


def _words_of(chunk: Chunk) -> list[Word]:
    spans = [
        (text, Span(chunk.file, number, offset + 1, len(text), line))
        for number, line in enumerate(chunk.lines, chunk.start)
        for offset, text in lexemes_of(line)
    ]
    texts = ["", *(text for text, _ in spans), ""]
    return [Word(text, span, texts[n], texts[n + 2]) for n, (text, span) in enumerate(spans)]


def _binding(word: Word, uses: list[Word], words: list[Word]) -> Word:
    """The use that gives a name its meaning: the first, except for an index, which each statement binds anew."""
    ranges = [use for use in uses if use.before == "for" or use.after == "in"]
    on_line = [use for use in uses if use.span.line == word.span.line]
    depth = sum({"[": 1, "]": -1}.get(other.text, 0) for other in words if other.start < uses[0].start)
    body = next((other.start for other in words if other.text == "{"), word.end)
    if uses[0].start < body or not (depth or ranges):
        return uses[0]
    loops = [use for use in ranges if use.start < word.start and use.span.text.lstrip().startswith("for")]
    return next((use for use in ranges if use in on_line), loops[-1] if loops else on_line[0])


def _statement_start(chunk: Chunk, lines: list[str], line: int) -> int:
    """The line to blame for a syntax error: an earlier one, if that leaves a bracket open."""
    opened: list[int] = []
    for number in range(chunk.start, line):
        for _, text in lexemes_of(lines[number - 1]):
            opened = [*opened, number] if text in ("(", "[") else opened[:-1] if text in (")", "]") else opened
    return opened[0] if opened else line


def _braces_of(line: str) -> str:
    """What keeps the blocks balanced once a line's statements are gone. An operator's signature stays."""
    if line.lstrip().startswith("op") and "{" in line:
        signature, _, body = line.partition("{")
        return f"{signature}{{ {_braces_of(body)}"
    braces = [text for _, text in lexemes_of(line) if text in ("{", "}")]
    return "; ".join("if true {" if brace == "{" else brace for brace in braces)
