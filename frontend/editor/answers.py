"""Hover texts, completions and signatures, as the protocol's types."""

from __future__ import annotations

from collections.abc import Iterable

from lsprotocol import types as lsp

from akg.dsl.check import DeclaredOperator, TensorSpec
from akg.dsl.check.inference import infer_types
from akg.dsl.rules import CLASSES, MEASURES
from akg.dsl.syntax import nodes
from akg.editor import vocabulary
from akg.editor.document import Document, Position, Word

Kind = lsp.CompletionItemKind


def markdown(*paragraphs: str) -> lsp.MarkupContent:
    return lsp.MarkupContent(lsp.MarkupKind.Markdown, "\n\n".join(filter(None, paragraphs)))


def _code(text: str) -> str:
    return f"```akg\n{text}\n```"


def _callee(document: Document, name: str) -> tuple[str, list[str], str] | None:
    """The signature, the parameters and the documentation."""
    if operator := document.operator(name):
        return operator.signature, [parameter.text for parameter in operator.parameters], operator.doc
    if name in (*vocabulary.BUILTINS, *vocabulary.ELEMENT_TYPES):
        parameters = vocabulary.builtin_parameters(name)
        return f"{name}({', '.join(parameters)})", parameters, vocabulary.builtin_doc(name)
    return None


def hover(document: Document, word: Word) -> lsp.MarkupContent | None:
    """This elaborates the operator around the word."""
    enclosing = document.operator_in(document.chunk_at(word.span.line))
    callee = _callee(document, word.text) if document.is_operator(word) else None
    described, assumption = _inferred(enclosing, word) if enclosing and word.before != "op" else ("", "")
    if callee:
        return markdown(_code(callee[0]), callee[2], described and f"Here it gives `{described}`{assumption}.")
    parameters = enclosing.parameters + enclosing.outputs if enclosing else ()
    if declared := next((p.text for p in parameters if p.name == word.text and p.text != p.name), None):
        return markdown(_code(declared))
    if not described:
        return None
    label = f"{word.text}: " * word.text.isidentifier()
    return markdown(_code(label + described), assumption and f"As inferred{assumption}.")


def _inferred(operator: DeclaredOperator, word: Word) -> tuple[str, str]:
    """What a name is, or what the call or the sign under the cursor gives; and for which types that holds."""
    described, arguments = infer_types(operator)
    line, column = word.start
    found: list[nodes.Node]
    if word.text.isidentifier():
        kinds = (nodes.Call, nodes.Generator) if word.after == "(" else (nodes.Name, nodes.Local, nodes.Range)
        found = [node for node in described if isinstance(node, kinds) and node.name == word.text]
        found = [node for node in found if word.after != "(" or (node.span.line, node.span.column) == word.start]
        found.sort(key=lambda node: (abs(node.span.line - line), abs(node.span.column - column)))
    else:
        spans = {node: node.span for node in described if isinstance(node, nodes.Operation) and node.span.line == line}
        found = [node for node, span in spans.items() if span.column <= column < span.column + span.length]
        found = sorted((n for n in found if isinstance(n, nodes.Operation) and n.operator == word.text), key=_length)
    types = {
        parameter.annotation.name: spec.type
        for parameter in operator.syntax.parameters
        if parameter.annotation and isinstance(spec := arguments.get(parameter.name), TensorSpec)
    }
    chosen = ", ".join(f"`{g.name} = {types[g.name]}`" for g in operator.syntax.generics if g.name in types)
    return described[found[0]] if found else "", chosen and f" for {chosen}"


def _length(node: nodes.Node) -> int:
    return node.span.length


def signature_help(document: Document, position: Position) -> lsp.SignatureHelp | None:
    if not (call := document.call_at(position)) or not (callee := _callee(document, call.name)):
        return None
    label, parameters, doc = callee
    ranges, end = [], label.index("(")
    for text in parameters:  # as offsets, since a parameter's text may also stand earlier in the label
        start = label.index(text, end)
        ranges.append(lsp.ParameterInformation((_units(label[:start]), _units(label[: (end := start + len(text))]))))
    names = list(map(_parameter_name, parameters))
    active = names.index(call.keyword) if call.keyword in names else call.position
    return lsp.SignatureHelp([lsp.SignatureInformation(label, markdown(doc), ranges)], 0, active)


def _units(text: str) -> int:
    return len(text.encode("utf-16-le", "replace")) // 2


def _parameter_name(text: str) -> str:
    return text.removeprefix("inout ").replace(":", " ").split()[0]


def completions(document: Document, position: Position) -> list[lsp.CompletionItem]:
    """The nearest names first. An operator's details are left to `describe_completion`, so that none is parsed here."""
    chunk, words = document.chunk_at(position[0]), document.words_around(position[0])
    typed = next((word for word in words if word.start < position <= word.end), None)
    if typed and (typed.text[0] == "#" or (typed.text[0] in "\"'" and position < typed.end)):
        return []
    start = typed.start if typed and typed.text.isidentifier() else position
    earlier = [word for word in words if word.start < start and word.text[0] != "#"]
    depth = sum((word.text in "([{") - (word.text in ")]}") for word in earlier)
    operators = [(Kind.Function, document.unit.visible_names()), (Kind.Function, vocabulary.BUILTINS)]
    groups: list[tuple[Kind, Iterable[str]]]
    if depth <= 0 and not any(word.span.line == position[0] for word in earlier):
        groups = [(Kind.Keyword, vocabulary.DECLARATIONS)]
    elif chunk.word in ("fuse", "split"):
        is_guard = any(word.text == "when" for word in earlier)
        groups = [(Kind.Variable, (*MEASURES, "target"))] if is_guard else [(Kind.Class, CLASSES), *operators]
        groups.append((Kind.Keyword, ("when", "priority")))
    else:
        call = document.call_at(position) if earlier and earlier[-1].text in ("(", ",") else None
        callee = _callee(document, call.name) if call else None
        reserved = {*vocabulary.DECLARATIONS, *vocabulary.KEYWORDS, *vocabulary.TYPES, *vocabulary.LITERALS}
        own = [w.text for w in words if w.text.isidentifier() and w.start != start and not document.is_operator(w)]
        groups = [
            (Kind.Variable, [name for name in own if name not in reserved]),
            (Kind.Property, [f"{_parameter_name(text)} = " for text in (callee[1] if callee else ()) if "=" in text]),
            *operators,
            (Kind.Class, vocabulary.TYPES),
            (Kind.Keyword, (*vocabulary.KEYWORDS, *vocabulary.LITERALS)),
        ]
    items: dict[str, lsp.CompletionItem] = {}
    for rank, (kind, names) in enumerate(groups):
        for name in names:
            items.setdefault(name, lsp.CompletionItem(name, kind=kind, sort_text=f"{rank}{name}"))
    return list(items.values())


def describe_completion(document: Document, item: lsp.CompletionItem) -> lsp.CompletionItem:
    if item.kind == Kind.Function and (callee := _callee(document, item.label)):
        item.detail, item.documentation = callee[0], markdown(callee[2])
    return item
