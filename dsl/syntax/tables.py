"""The parser's tables. They are slow to build, so they are kept beside the bytecode."""

from __future__ import annotations

import contextlib
import hashlib
import importlib.util
import json
import secrets
from pathlib import Path
from typing import Any

import lark
from lark.grammar import Rule
from lark.lexer import TerminalDef


def load_parser(grammar: str, transformer: lark.Transformer[Any, Any]) -> lark.Lark:
    """lark's own cache would be a pickle, and is not written atomically."""
    digest = hashlib.sha256(f"{lark.__version__} {grammar}".encode()).hexdigest()[:16]
    path = Path(importlib.util.cache_from_source(__file__)).with_name(f"tables.{digest}.json")
    try:
        data, memo = _decoded(path.read_text(encoding="utf-8"))
    except (OSError, ValueError):
        text = json.dumps(lark.Lark(grammar, parser="lalr", lexer="basic").memo_serialize([TerminalDef, Rule]))
        data, memo = _decoded(text)
        with contextlib.suppress(OSError):  # the installation may be read-only
            path.parent.mkdir(exist_ok=True)
            partial = path.with_suffix(f".{secrets.token_hex(8)}")
            partial.write_text(text, encoding="utf-8")
            partial.replace(path)
    parser: lark.Lark = lark.Lark._load_from_dict(data, memo, transformer=transformer)  # type: ignore[no-untyped-call]
    return parser


def _decoded(text: str) -> Any:
    """JSON has turned the numbers of states and rules into strings, where they are keys."""
    return json.loads(text, object_pairs_hook=lambda pairs: {int(k) if k.isdigit() else k: v for k, v in pairs})
