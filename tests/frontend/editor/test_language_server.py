"""`akg lsp` as an editor meets it: another process, spoken to by pygls's client."""

import asyncio
import sys
from pathlib import Path

import pytest
from lsprotocol import types as lsp
from pygls.lsp.client import LanguageClient
from pygls.uris import to_fs_path

from akg import opdefs

SOURCE = """import "other.akg"

# Subtracts each row's mean.
op centre[T: float](x: T[..., N], gain: float = 1) -> (y: T[..., N]) {
  middle[...] = mean(x[..., j] for j)
  y = relu(x - middle[..., None]) * gain
}

op wide(a: f32[M, K], b: i32[K, N]) -> (c) {
  half = N // 2
  product = a @ b
  for t in range(1, M) { product[t, n] += product[t - 1, n] }
  c = centre(twice(softmax(product[:, :half], axis = 0)))
}
"""


class Editor:
    """Holds one file open. In a text, `‸` marks the cursor."""

    def __init__(self, folder):
        self.loop, self.client = asyncio.new_event_loop(), LanguageClient("test", "1")
        self.uri, self.version, self.published = (folder / "main.akg").as_uri(), 0, asyncio.Queue()
        self.client.feature(lsp.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(lambda params: self.published.put_nowait(params))
        self.wait(self.client.start_io(sys.executable, "-m", "akg", "lsp"))
        self.ask("initialize", lsp.InitializeParams(lsp.ClientCapabilities()))
        self.client.initialized(lsp.InitializedParams())
        self.client.text_document_did_open(lsp.DidOpenTextDocumentParams(lsp.TextDocumentItem(self.uri, "akg", 0, "")))

    def wait(self, awaitable):
        return self.loop.run_until_complete(awaitable)

    def ask(self, method, params):
        return self.wait(getattr(self.client, f"{method}_async")(params))

    def type(self, text):
        self.version += 1
        document = lsp.VersionedTextDocumentIdentifier(self.version, self.uri)
        change = lsp.TextDocumentContentChangeWholeDocument(text.replace("‸", ""))
        self.client.text_document_did_change(lsp.DidChangeTextDocumentParams(document, [change]))
        *above, line = text.partition("‸")[0].split("\n")
        return lsp.TextDocumentIdentifier(self.uri), lsp.Position(len(above), len(line.encode("utf-16-le")) // 2)

    def diagnostics(self, text):
        self.type(text)
        while (published := self.wait(self.published.get())).version != self.version:
            pass
        return published.diagnostics

    def hover(self, text):
        found = self.ask("text_document_hover", lsp.HoverParams(*self.type(text)))
        return found and found.contents.value

    def definition(self, text):
        found = self.ask("text_document_definition", lsp.DefinitionParams(*self.type(text)))
        return found and (Path(to_fs_path(found.uri)), found.range.start.line, found.range.start.character)

    def completions(self, text):
        items = self.ask("text_document_completion", lsp.CompletionParams(*self.type(text)))
        return {item.label: item for item in sorted(items, key=lambda item: item.sort_text)}

    def signature(self, text):
        if found := self.ask("text_document_signature_help", lsp.SignatureHelpParams(*self.type(text))):
            [signature] = found.signatures
            return signature.label[slice(*signature.parameters[found.active_parameter].label)]
        return None

    def formatted(self, text):
        options = lsp.FormattingOptions(tab_size=2, insert_spaces=True)
        return self.ask("text_document_formatting", lsp.DocumentFormattingParams(self.type(text)[0], options))

    def close(self):
        self.ask("shutdown", None)
        self.client.exit(None)
        self.wait(self.client.stop())
        self.loop.close()


@pytest.fixture(scope="module")
def editor(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    (folder / "other.akg").write_text("\nop twice[T: float](x: T[...]) -> (y: T[...]) { y = x * 2 }")
    (folder / "broken.akg").write_text("op lost(x: f32[N]) -> (y) { y = z }")
    yield (editor := Editor(folder))
    editor.close()


def at(marked, text=SOURCE):
    """The text with the cursor where it is in one part of it."""
    assert marked.replace("‸", "") in text
    return text.replace(marked.replace("‸", ""), marked, 1)


def places(diagnostics):
    return [(each.range.start.line, each.range.start.character, each.range.end.character) for each in diagnostics]


def test_a_counterexample_appears_moves_with_its_line_and_goes(editor):
    assert editor.diagnostics(SOURCE) == ()
    wrong = SOURCE.replace("t - 1", "t + 1")
    [found] = editor.diagnostics(wrong)
    assert places([found]) == [(11, 42, 59)] and "past the end, when M = 2" in found.message
    assert places(editor.diagnostics("\n\n" + wrong)) == [(13, 42, 59)]
    assert editor.diagnostics(SOURCE) == ()


def test_an_edit_of_a_callee_is_felt_by_its_caller(editor):
    editor.diagnostics(SOURCE)
    [found] = editor.diagnostics(SOURCE.replace("gain: float = 1", "gain: float"))
    assert found.range.start.line == 12 and "`gain: float` is missing" in found.message


def test_warnings_fixes_repeated_names_and_imports_are_shown(editor):
    text = 'op f(x: f32[N]) -> (y) { t = x; y = x }\nop f(x: f32[N]) -> (y) { y = x }\nimport "gone.akg"\n'
    found = editor.diagnostics(text + 'import "broken.akg"\nop g(x: f32[N]) -> (y) { y = lost(x) && x }')
    messages = {each.range.start.line: (each.severity, each.message) for each in found}
    assert messages[0] == (lsp.DiagnosticSeverity.Warning, "`t` is never read\nfix: remove it, or call it `_t`")
    assert "defined twice" in messages[1][1] and "cannot read" in messages[2][1] and "write `and`" in messages[4][1]
    [found] = editor.diagnostics('import "broken.akg"\nop g(x: f32[N]) -> (y) { y = lost(x) }')
    assert found.range.start.line == 1 and "broken.akg:1:33: `z` is not defined" in found.message


def test_columns_count_as_the_editor_does(editor):
    text = 'op f(x: f32[N]) -> (y) { require N > 0, "😀😀"; 和 = x; y = 和 + z }\r\n'
    assert places(editor.diagnostics(text)) == [(0, 63, 64)]
    assert "和: f32[N]" in editor.hover(at("y = ‸和", text))


@pytest.mark.parametrize(
    ("marked", "words"),
    [
        ("mid‸dle[...] =", "middle: f32[...]\n```\n\nAs inferred for `T = f32`."),
        ("x[..., ‸j]", "j: an index in range(N)"),
        ("* ga‸in", "gain: float = 1"),
        ("‸product = ", "product: f32[M, N]"),
        ("a ‸@ b", "f32[M, N]"),
        ("‸half = ", "half: a size, (N // 2)"),
        ("product[‸t, n]", "t: an index in range(1, M)"),
        ("‸c = ", "c: f32[M, (N // 2)]"),
        ("c = cen‸tre", "Subtracts each row's mean.\n\nHere it gives `f32[M, (N // 2)]`."),
        ("soft‸max", "softmax[T: float](x: T["),
        ("me‸an(x", "A reduction over indices"),
    ],
)
def test_hover_gives_types_shapes_and_documentation(editor, marked, words):
    assert words in editor.hover(at(marked))


@pytest.mark.parametrize(
    "ending", ["c = softmax(product, \n}", "c = product[", "for t in range(", "c = 'a\n}", "if M {"]
)
def test_hover_survives_a_half_typed_line(editor, ending):
    text = SOURCE.partition("  c = ")[0] + ending
    assert "product: f32[M, N]" in editor.hover(at("‸product = ", text))


def test_hover_describes_a_loop_variable_that_is_never_used(editor):
    text = "op f(inout x: f32[N]) { for step in range(3) { x *= 2 } }"
    assert "step: an index in range(3)" in editor.hover(at("‸step", text))


def test_definitions_are_found_here_in_imports_and_in_the_library(editor):
    here = Path(to_fs_path(editor.uri))
    assert editor.definition(at("c = ‸centre")) == (here, 3, 3)
    assert editor.definition(at("softmax(pro‸duct")) == (here, 10, 2)
    assert editor.definition(at("a @ ‸b")) == (here, 8, 22)
    assert editor.definition(at("x[..., ‸j]")) == (here, 4, 35)
    assert editor.definition(at("product[‸t - 1")) == (here, 11, 6)
    assert editor.definition(at("tw‸ice")) == (here.with_name("other.akg"), 1, 3)
    assert editor.definition(at('"oth‸er'))[0] == here.with_name("other.akg")
    assert editor.definition(at("me‸an(x")) is None
    path, line, column = editor.definition(at("soft‸max"))
    assert path.name == "softmax.akg" and path.read_text().splitlines()[line][column:].startswith("softmax[")


def test_completion_offers_what_can_stand_there_nearest_first(editor):
    start = SOURCE.partition("  c = ")[0]
    items = editor.completions(start + "  c = softmax(product, ‸")
    order = list(items)
    assert order.index("product") < order.index("axis = ") < order.index("twice") < order.index("reduce_sum")
    assert "middle" not in items and "f32" in items and "require" in items
    assert editor.ask("completion_item_resolve", items["centre"]).documentation.value == "Subtracts each row's mean."
    items = editor.completions(SOURCE + "ke‸")
    assert {"op", "kernel"} <= items.keys() and "relu" not in items
    assert "contraction" in editor.completions("fuse a: relu -> ‸")
    assert "footprint" in editor.completions("fuse a: relu -> exp when ‸")
    assert not editor.completions("# about ‸")


def test_signatures_follow_the_argument(editor):
    start = SOURCE.partition("  c = ")[0] + "  c = "
    assert editor.signature(start + "centre(‸") == "x: T[..., N]"
    assert editor.signature(start + "centre(product[0, :] + max(1, 2), ‸") == "gain: float = 1"
    assert editor.signature(start + "reduce_sum(a, keepdims = ‸)") == "keepdims = False"
    assert editor.signature(start + "centre(a) + ‸") is None


def test_formatting_gives_one_edit_or_none(editor):
    [edit] = editor.formatted("op f( x:f32[N] )->(y){\ny=x}")
    assert edit.new_text == "op f(x: f32[N]) -> (y) {\n  y = x }\n" and edit.range.end == lsp.Position(1, 4)
    assert not editor.formatted(SOURCE) and not editor.formatted("op f(")


def test_the_librarys_largest_file_is_served(editor):
    text = max(Path(opdefs.__path__[0]).glob("*.akg"), key=lambda path: path.stat().st_size).read_text("utf-8")
    assert editor.diagnostics(text) == () and not editor.formatted(text)
    edited = text.replace("\n}\n", "\n_size  = missing\n}\n", 1)
    assert "`missing` is not defined" in editor.diagnostics(edited)[0].message
    assert editor.formatted(edited)[0].new_text == edited.replace("_size  =", "  _size =")


def test_every_request_is_answered_while_a_file_is_typed(editor):
    for end in range(0, len(SOURCE), 7):
        for request in (editor.hover, editor.definition, editor.signature, editor.formatted):
            request(SOURCE[:end] + "‸")
        assert not any("bug in akg" in each.message for each in editor.wait(editor.published.get()).diagnostics)
    assert editor.diagnostics(SOURCE) == ()
