"""The choices that change how a Program is compiled."""

from __future__ import annotations

from dataclasses import dataclass

from akg.dsl.rules import FusionRule


@dataclass(frozen=True)
class Options:
    fuse: bool = True
    rules: tuple[FusionRule, ...] = ()  # every rule in force, the library's included, in file order
    fuse_only: tuple[str, ...] | None = None
    fuse_except: tuple[str, ...] = ()
    memory_limit: int | None = None
