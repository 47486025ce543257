"""Times the language server's answers on each operator of the library's largest file, just after an edit of it.

python benchmarks/editor.py
"""

import asyncio
import re
import statistics
import sys
import time
from collections import defaultdict
from pathlib import Path

from lsprotocol import types as lsp
from pygls.lsp.client import LanguageClient

from akg import opdefs


async def main() -> None:
    path = max(Path(opdefs.__file__).parent.glob("*.akg"), key=lambda path: path.stat().st_size)
    lines, uri = path.read_text(encoding="utf-8").split("\n"), path.as_uri()
    client, published = LanguageClient("benchmark", "1"), asyncio.Event()
    client.feature(lsp.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(lambda params: published.set())
    await client.start_io(sys.executable, "-m", "akg", "lsp")
    await client.initialize_async(lsp.InitializeParams(lsp.ClientCapabilities()))
    client.text_document_did_open(lsp.DidOpenTextDocumentParams(lsp.TextDocumentItem(uri, "akg", 0, "\n".join(lines))))
    await published.wait()

    document, times = lsp.TextDocumentIdentifier(uri), defaultdict(list)
    for number, line in enumerate(lines):
        if not (statement := re.match(r"  (\w+).* = ", line)):
            continue
        at, options = lsp.Position(number, statement.start(1)), lsp.FormattingOptions(2, True)
        requests = {
            "hover": (client.text_document_hover_async, lsp.HoverParams(document, at)),
            "definition": (client.text_document_definition_async, lsp.DefinitionParams(document, at)),
            "completion": (client.text_document_completion_async, lsp.CompletionParams(document, at)),
            "signature": (client.text_document_signature_help_async, lsp.SignatureHelpParams(document, at)),
            "formatting": (client.text_document_formatting_async, lsp.DocumentFormattingParams(document, options)),
            "diagnostics": (lambda _: published.wait(), None),
        }
        for name, (request, params) in requests.items():
            lines[number] += " "
            change = lsp.TextDocumentContentChangeWholeDocument("\n".join(lines))
            published.clear()
            started = time.perf_counter()
            version = lsp.VersionedTextDocumentIdentifier(sum(map(len, times.values())) + 1, uri)
            client.text_document_did_change(lsp.DidChangeTextDocumentParams(version, [change]))
            await request(params)
            times[name].append(time.perf_counter() - started)
            await published.wait()
    await client.shutdown_async(None)
    client.exit(None)
    await client.stop()
    print(f"{path.name}, {len(lines)} lines, {len(times['hover'])} edits")
    for name, each in times.items():
        print(f"{name:12} median {statistics.median(each) * 1e3:4.0f} ms   worst {max(each) * 1e3:4.0f} ms")


if __name__ == "__main__":
    asyncio.run(main())
