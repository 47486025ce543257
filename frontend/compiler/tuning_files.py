"""Tuning files, which hold the tiles that `akg tune` found. Every version in docs/tuning.md must stay readable."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from akg.compiler.files import write_file
from akg.compiler.settings import Settings
from akg.dsl.errors import CompileError, Error
from akg.dsl.options import Tile

VERSION = 1
_GROUPING = ("fuse", "fuse_only", "fuse_except", "memory_limit")  # the options that tell entries apart

Tiles = Mapping[str, Tile]  # by `TileSpace.key`
Winners = Mapping[str, Tiles]  # by `Specialisation.label`
_Counts = list[Annotated[int, Field(gt=0, lt=1 << 31)]]


class _Stored(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, defer_build=True)


class _StoredTile(_Stored):
    sizes: _Counts
    runs: _Counts


class _Entry(_Stored):
    instance: str
    target: str
    options: dict[str, bool | int | list[str]] = {}
    tiles: dict[str, _StoredTile]

    @property
    def key(self) -> tuple[str, str, str]:
        return self.instance, self.target, json.dumps(self.options, sort_keys=True)


class _File(_Stored):
    version: int = Field(ge=1)
    entries: list[_Entry]

    @model_validator(mode="after")
    def _has_no_duplicates(self) -> Self:
        first: dict[tuple[str, str, str], _Entry] = {}
        for entry in self.entries:
            if first.setdefault(entry.key, entry) is not entry:
                raise ValueError(f"there are two entries for {entry.instance} on {entry.target}")
        return self


def path_for(source: str | None, settings: Settings) -> Path | None:
    """The file that the option names, or else the one beside the source."""
    if settings.tuning:
        return Path(settings.tuning)
    return Path(source).with_suffix(".tuning.json") if source else None


def winners_for(source: str | None, settings: Settings, target: str) -> Winners:
    """Only a file that the option names has to exist."""
    path = path_for(source, settings)
    if path is None or not (settings.tuning or os.path.lexists(path)):
        return {}
    options = _options(settings)
    return {
        entry.instance: {key: Tile(tuple(tile.sizes), tuple(tile.runs)) for key, tile in entry.tiles.items()}
        for entry in _read(path)
        if entry.target == target and entry.options == options
    }


def tiles_for(winners: Winners, label: str) -> Tiles | None:
    """An attribute of `2` is the same as one of `2.0`."""

    def plain(text: str) -> str:
        return re.sub(r"(?<=\d)\.0(?=[,)])", "", text)

    return winners.get(label) or next((tiles for key, tiles in winners.items() if plain(key) == plain(label)), None)


def store(path: Path, instance: str, settings: Settings, target: str, tiles: Tiles) -> None:
    """Sets one entry, or with no tiles removes it. All others stay."""
    stored = {key: _StoredTile(sizes=list(tiles[key].sizes), runs=list(tiles[key].runs)) for key in sorted(tiles)}
    entry = _Entry(instance=instance, target=target, options=_options(settings), tiles=stored)
    before = {old.key: old for old in (_read(path) if os.path.lexists(path) else [])}
    after = {key: each for key, each in (before | {entry.key: entry}).items() if tiles or key != entry.key}
    if after != before:
        write_file(path, _spell([after[key] for key in sorted(after)]).encode())


def create(path: Path) -> None:
    """Makes a file with no entries, unless there is one."""
    if not os.path.lexists(path):
        write_file(path, _spell([]).encode())


def _options(settings: Settings) -> dict[str, bool | int | list[str]]:
    changed = {name: value for name in _GROUPING if (value := getattr(settings, name)) != getattr(Settings, name)}
    return {name: list(value) if isinstance(value, tuple) else value for name, value in changed.items()}


def _spell(entries: list[_Entry]) -> str:
    """With each list of numbers on one line, so that a change of tile is a change of one or two lines."""
    document = _File(version=VERSION, entries=entries).model_dump(exclude_defaults=True)
    text = json.dumps(document, indent=2, ensure_ascii=False)
    return re.sub(r"\[\n[\d,\s]+\]", lambda numbers: json.dumps(json.loads(numbers[0])), text) + "\n"


def _read(path: Path) -> list[_Entry]:
    def refusal(cause: str, fix: str = "mend the file, or delete it and run `akg tune` again") -> Error:
        return CompileError.at(None, f"cannot use the tuning file {path}: {cause}", fix)

    try:
        document = json.loads(path.read_bytes())
    except OSError as error:
        raise refusal(str(error.strerror), "`akg tune --tuning FILE` makes one") from None
    except (ValueError, RecursionError) as error:
        raise refusal(f"it is not JSON ({error})") from None
    if not isinstance(document, dict):
        raise refusal("it does not hold a JSON object")
    if isinstance(version := document.get("version"), int) and version > VERSION:
        raise refusal(f"it is of version {version}, and this akg reads up to version {VERSION}", "upgrade akg")
    try:
        return _File.model_validate(document).entries
    except ValidationError as error:
        first = error.errors()[0]
        raise refusal(": ".join(filter(None, [".".join(map(str, first["loc"])), first["msg"]]))) from None
