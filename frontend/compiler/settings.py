"""The options that `akg.load` and every command take."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from akg.backends.cpu.cores import default_threads
from akg.dsl.errors import CallError, suggestion
from akg.dsl.options import Options, Tile
from akg.dsl.rules import FusionRule


@dataclass(frozen=True)
class Settings:
    """Plain data, unlike the compiler's Options: rules are paths here. Build one with `updated`."""

    target: str = "cpu"
    fuse: bool = True
    rules: tuple[str, ...] = ()
    fuse_only: tuple[str, ...] | None = None
    fuse_except: tuple[str, ...] = ()
    memory_limit: int | None = None
    threads: int | None = None
    tuning: str | None = None
    dynamic: tuple[str, ...] | bool | None = None
    rewrite_weights: bool = True
    check: str | None = None

    def updated(self, **options: Any) -> Settings:
        """With some options as a user gave them, where None stands for the default."""
        changes = {}
        for name, value in options.items():
            if name not in _READERS:
                hint = suggestion(name, _READERS, quote="") or f"the options are {', '.join(_READERS)}"
                raise CallError(f"there is no option {name}; {hint}")
            expected, read = _READERS[name]
            changes[name] = getattr(Settings, name) if value is None else read(value)
            if changes[name] is None and value is not None:
                raise CallError(f"the option {name} must be {expected}, not {value!r}")
        return dataclasses.replace(self, **changes)

    def options(self, rules: Iterable[FusionRule] = (), tiles: Mapping[str, Tile] | None = None) -> Options:
        return Options(
            fuse=self.fuse,
            rules=tuple(rules),
            fuse_only=self.fuse_only,
            fuse_except=self.fuse_except,
            memory_limit=self.memory_limit,
            tiles=tiles or {},
        )

    @property
    def identity(self) -> str:
        """What of these changes an artifact, beside the target, rules and tuning, which count by content."""
        return repr((self.options(), self.rewrite_weights))

    def thread_count(self) -> int:
        if self.threads:
            return self.threads
        if not (text := os.environ.get("AKG_NUM_THREADS", "").strip()):
            return default_threads()
        if not text.isdecimal() or int(text) < 1:
            raise CallError(f"AKG_NUM_THREADS must be a positive integer, not {text!r}")
        return int(text)


def read_strings(value: Any) -> tuple[str, ...] | None:
    """One name or path, or several, as a tuple."""
    items = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    return tuple(map(os.fspath, items)) if all(isinstance(item, str | os.PathLike) for item in items) else None


def _read_names(value: Any) -> tuple[str, ...] | None:
    names = read_strings(value)
    return names and tuple(sorted(names))


def _read_path(value: Any) -> str | None:
    return (os.fsdecode(value) or None) if isinstance(value, str | os.PathLike) else None


def _read_count(value: Any) -> int | None:
    return int(value) if isinstance(value, Integral) and not isinstance(value, bool) and int(value) > 0 else None


# What each option must be, and a function that gives its stored form, or None if it is something else.
_READERS: dict[str, tuple[str, Any]] = {
    "target": ("a target's name", lambda value: value if isinstance(value, str) else None),
    "fuse": ("True or False", lambda value: value if isinstance(value, bool) else None),
    "rewrite_weights": ("True or False", lambda value: value if isinstance(value, bool) else None),
    "check": ('"finite"', lambda value: value if isinstance(value, str) and value == "finite" else None),
    "rules": ("a list of paths", read_strings),
    "fuse_only": ("a list of operator names", _read_names),
    "fuse_except": ("a list of operator names", _read_names),
    "memory_limit": ("a positive number of bytes", _read_count),
    "threads": ("a positive integer", _read_count),
    "tuning": ("a path", _read_path),
    "dynamic": ("True, False or a list of size names", lambda v: v if isinstance(v, bool) else _read_names(v)),
}
