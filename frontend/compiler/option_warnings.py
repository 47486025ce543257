"""Options that are valid, but likely to be typos."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from akg.compiler.settings import Settings
from akg.compiler.sources import Source, SourceIndex
from akg.dsl.errors import with_suggestion


def unknown_sizes(settings: Settings, indexes: Iterable[SourceIndex]) -> Iterator[str]:
    """A complaint for each name in `dynamic` that is in no parameter's shape. The library's sizes are not listed."""
    known = {name for index in indexes for name in index.sizes}
    for name in settings.dynamic if known and isinstance(settings.dynamic, tuple) else ():
        if name not in known:
            yield with_suggestion(f"dynamic names {name}, which is no size of a parameter", name, known)


def unknown_operators(settings: Settings, indexes: Iterable[SourceIndex]) -> Iterator[str]:
    """A complaint for each name in `fuse_only` and `fuse_except` that nothing in these sources can be called by."""
    own = {name for index in indexes for name in index.names}
    for option in ("fuse_only", "fuse_except"):
        if others := [name for name in getattr(settings, option) or () if name not in own]:
            from akg.dsl.elaborate.fusion_rules import call_names

            known = [*own, *call_names(Source().parse())]
            for name in (name for name in others if name not in known):
                yield with_suggestion(f"{option} names {name}, which is no operator", name, known)
