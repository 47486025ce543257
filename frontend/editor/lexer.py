"""The Pygments lexer `akg`, which an entry point announces."""

from __future__ import annotations

from pygments.lexer import RegexLexer, bygroups, words
from pygments.token import Comment, Keyword, Name, Number, Operator, Punctuation, String, Whitespace

from akg.editor.vocabulary import BUILTINS, DECLARATIONS, KEYWORDS, LITERALS, TYPES

_NAME = r"[^\W\d]\w*"


class AkgLexer(RegexLexer):
    name = "akg"
    aliases = ["akg"]  # noqa: RUF012 (Pygments declares these)
    filenames = ["*.akg"]  # noqa: RUF012

    tokens = {  # noqa: RUF012
        "root": [
            (r"#.*", Comment.Single),
            # A declaration's word is a keyword only where a name or a path follows it.
            (
                rf"\b({'|'.join(DECLARATIONS)})([ \t]+)(?!(?:if|else|for|in|and|or)\b)({_NAME}|(?=[\"']))",
                bygroups(Keyword.Declaration, Whitespace, Name.Function),  # type: ignore[no-untyped-call]
            ),
            (r"\s+", Whitespace),
            (r""""[^"\n]*"|'[^'\n]*'""", String),
            (r"0[xXbBoO]\w+|(\d[\d_]*(\.(?!\.)[\d_]*)?|\.\d[\d_]*)([eE][-+]?\d+)?", Number),
            (words(KEYWORDS, suffix=r"\b(?!\s*=[^=])"), Keyword),
            (words(LITERALS, suffix=r"\b"), Keyword.Constant),
            (words(BUILTINS, suffix=r"(?=\()"), Name.Builtin),
            (words(TYPES, suffix=r"\b"), Keyword.Type),
            (rf"{_NAME}(?=\()", Name.Function),
            (_NAME, Name),
            (r"\.\.\.|[-+*/%@&|^~<>=!]+", Operator),
            (r"[,:;()\[\]{}]", Punctuation),
        ]
    }
