"""The language server.

Whatever needs the elaborator runs on one worker thread, a declaration at a time, so other requests never wait for it.
"""

from __future__ import annotations

import asyncio
from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import Any, TypeVar

from lsprotocol import types as lsp
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

from akg.compiler.lock import compiling
from akg.compiler.sources import Source
from akg.dsl.check.checker import check_chunk, check_names, likely_errors, without_repeats
from akg.dsl.errors import CompileError, Diagnostic, InternalError, Span
from akg.dsl.syntax.formatter import format_text
from akg.dsl.syntax.tokens import Chunk
from akg.editor import answers
from akg.editor.document import Document, Position

Result = TypeVar("Result")
Findings = dict[Chunk, list[Diagnostic]]

_PAUSE = 0.3  # seconds without an edit, after which the declarations that did not change are checked too


class Server(LanguageServer):
    def __init__(self) -> None:
        super().__init__("akg", metadata.version("akg"))
        self.library = Source().parse()
        self.documents: dict[str, Document] = {}
        self._findings: dict[str, Findings] = {}
        self._checks: dict[str, asyncio.Task[None]] = {}
        self._worker = ThreadPoolExecutor(1)

    def refresh(self, uri: str) -> None:
        """Reads the editor's text, and starts to check it."""
        if running := self._checks.get(uri):
            running.cancel()
        path = Path(to_fs_path(uri) or "untitled.akg")
        self.documents[uri] = Document(path, self.workspace.get_text_document(uri).source, self.library)
        self._checks[uri] = asyncio.ensure_future(self._check(uri, self.documents[uri]))

    def close(self, uri: str) -> None:
        self._checks.pop(uri).cancel()
        del self.documents[uri]
        self._findings.pop(uri, None)
        self.text_document_publish_diagnostics(lsp.PublishDiagnosticsParams(uri, []))

    async def elaborating(self, function: Callable[..., Result], *arguments: Any) -> Result:
        def locked() -> Result:
            with compiling("this declaration"):
                return function(*arguments)

        return await asyncio.get_running_loop().run_in_executor(self._worker, locked)

    async def _check(self, uri: str, document: Document) -> None:
        """The declarations that changed go first. The others keep their findings until their turn comes."""
        unit = document.unit
        found = self._findings[uri] = _carried_over(self._findings.get(uri, {}), unit.chunks)
        unchanged = list(found)
        overall = [diagnostic for source in unit.sources for diagnostic in source.load_errors]
        for chunk in unit.chunks:
            if chunk not in found:
                if likely := await self._diagnostics(likely_errors, unit, chunk):
                    self._publish(uri, document, overall, found | {chunk: likely})
                found[chunk] = await self._diagnostics(check_chunk, unit, unit, chunk)
                if found[chunk] != likely:
                    self._publish(uri, document, overall, found)
        self._publish(uri, document, overall, found)
        await asyncio.sleep(_PAUSE)
        for chunk in unchanged:
            found[chunk] = await self._diagnostics(check_chunk, unit, unit, chunk)
        overall += await self._diagnostics(check_names, unit)
        self._publish(uri, document, overall, found, self.workspace.get_text_document(uri).version)
        for chunk in unit.chunks:  # The formatter remembers each, so that a request to format finds little left to do.
            with suppress(CompileError, InternalError):
                await self.elaborating(format_text, "\n".join(chunk.lines))

    async def _diagnostics(self, check: Callable[..., Iterable[Diagnostic]], *arguments: Any) -> list[Diagnostic]:
        try:
            return await self.elaborating(lambda: list(check(*arguments)))
        except InternalError as error:
            return [Diagnostic(None, str(error))]

    def _publish(
        self, uri: str, document: Document, overall: list[Diagnostic], found: Findings, version: int | None = None
    ) -> None:
        """Only the complete findings of a text carry its version."""
        placed = [
            _placed(diagnostic, document, line)
            for line, diagnostics in [(1, overall), *((chunk.start, each) for chunk, each in found.items())]
            for diagnostic in diagnostics
        ]
        diagnostics = [
            lsp.Diagnostic(
                self.range_of(each.span),
                "\n".join(
                    [each.cause, *(f"note: {note}" for note in each.notes), *[f"fix: {each.fix}"] * bool(each.fix)]
                ),
                lsp.DiagnosticSeverity.Error if each.severity == "error" else lsp.DiagnosticSeverity.Warning,
                source="akg",
            )
            for each in without_repeats(placed)
            if each.span
        ]
        self.text_document_publish_diagnostics(lsp.PublishDiagnosticsParams(uri, diagnostics, version))

    def range_of(self, span: Span) -> lsp.Range:
        units, start = self.workspace.position_codec.client_num_units, span.column - 1
        ends = (lsp.Position(span.line - 1, units(span.text[:end])) for end in (start, start + span.length))
        return lsp.Range(*ends)

    def locate(self, params: Any) -> tuple[Document, Position]:
        """The document and the position that a request is about."""
        document, wanted = self.documents[params.text_document.uri], params.position
        line = min(wanted.line, len(document.lines) - 1)
        text, units = document.lines[line], self.workspace.position_codec.client_num_units
        return document, (line + 1, 1 + bisect_left(range(len(text)), wanted.character, key=lambda n: units(text[:n])))


def _carried_over(old: Mapping[Chunk, list[Diagnostic]], chunks: Iterable[Chunk]) -> Findings:
    """The findings of the declarations whose text is the same, moved to where those now stand."""
    by_text = {chunk.lines: chunk for chunk in old}

    def moved(diagnostic: Diagnostic, before: Chunk, now: Chunk) -> Diagnostic:
        span = diagnostic.span
        if not span or span.file != now.file:
            return diagnostic
        return replace(diagnostic, span=replace(span, line=span.line + now.start - before.start))

    def is_own(diagnostic: Diagnostic, chunk: Chunk) -> bool:
        """An error in a callee is the callee's to report."""
        span = diagnostic.span
        return not span or span.file != chunk.file or 0 <= span.line - chunk.start < len(chunk.lines)

    return {
        chunk: [moved(each, before, chunk) for each in old[before] if is_own(each, before)]
        for chunk in chunks
        if (before := by_text.get(chunk.lines))
    }


def _placed(diagnostic: Diagnostic, document: Document, line: int) -> Diagnostic:
    """One that lies in another file, or nowhere, is shown on the given line."""
    if diagnostic.span and diagnostic.span.file == document.unit.name:
        return diagnostic
    text = document.lines[line - 1]
    cause = f"{diagnostic.span}: {diagnostic.cause}" if diagnostic.span else diagnostic.cause
    return replace(diagnostic, span=Span(document.unit.name, line, 1, len(text), text), cause=cause)


def create_server() -> Server:
    server = Server()

    @server.feature(lsp.TEXT_DOCUMENT_DID_OPEN)
    def opened(params: lsp.DidOpenTextDocumentParams) -> None:
        server.refresh(params.text_document.uri)

    @server.feature(lsp.TEXT_DOCUMENT_DID_CHANGE)
    def changed(params: lsp.DidChangeTextDocumentParams) -> None:
        server.refresh(params.text_document.uri)

    @server.feature(lsp.TEXT_DOCUMENT_DID_SAVE)
    def saved(params: lsp.DidSaveTextDocumentParams) -> None:
        """Other documents may import this one, or have it in their library."""
        if server.documents[params.text_document.uri].unit.is_library:
            server.library = Source().parse()
        for uri in server.documents:
            server.refresh(uri)

    @server.feature(lsp.TEXT_DOCUMENT_DID_CLOSE)
    def closed(params: lsp.DidCloseTextDocumentParams) -> None:
        server.close(params.text_document.uri)

    @server.feature(lsp.TEXT_DOCUMENT_HOVER)
    async def hover(params: lsp.HoverParams) -> lsp.Hover | None:
        document, position = server.locate(params)
        if (word := document.word_at(position)) and (text := await server.elaborating(answers.hover, document, word)):
            return lsp.Hover(text, server.range_of(word.span))
        return None

    @server.feature(lsp.TEXT_DOCUMENT_DEFINITION)
    def definition(params: lsp.DefinitionParams) -> lsp.Location | None:
        document, position = server.locate(params)
        if not (span := document.definition(position)):
            return None
        is_here = span.file == document.unit.name
        uri = params.text_document.uri if is_here else Path(span.file).resolve().as_uri()
        return lsp.Location(uri, server.range_of(span))

    @server.feature(lsp.TEXT_DOCUMENT_COMPLETION, lsp.CompletionOptions(resolve_provider=True))
    def completion(params: lsp.CompletionParams) -> list[lsp.CompletionItem]:
        items = answers.completions(*server.locate(params))
        for item in items:
            item.data = params.text_document.uri if item.kind == lsp.CompletionItemKind.Function else None
        return items

    @server.feature(lsp.COMPLETION_ITEM_RESOLVE)
    def resolve(item: lsp.CompletionItem) -> lsp.CompletionItem:
        document = server.documents.get(str(item.data))
        return answers.describe_completion(document, item) if document else item

    @server.feature(lsp.TEXT_DOCUMENT_SIGNATURE_HELP, lsp.SignatureHelpOptions(trigger_characters=["(", ",", "="]))
    def signature(params: lsp.SignatureHelpParams) -> lsp.SignatureHelp | None:
        return answers.signature_help(*server.locate(params))

    @server.feature(lsp.TEXT_DOCUMENT_FORMATTING)
    def formatting(params: lsp.DocumentFormattingParams) -> list[lsp.TextEdit] | None:
        document = server.documents[params.text_document.uri]
        try:
            text = format_text(document.text)
        except CompileError:
            return None  # The diagnostics show why.
        last = document.lines[-1]
        end = server.range_of(Span("", len(document.lines), 1, len(last), last)).end
        return [lsp.TextEdit(lsp.Range(lsp.Position(0, 0), end), text)] * (text != "\n".join(document.lines))

    return server
