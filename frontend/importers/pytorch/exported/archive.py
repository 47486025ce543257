"""Reads a `.pt2` file: a zip archive with the graph as JSON, and each weight as raw bytes."""

from __future__ import annotations

import json
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import torch
from torch._export.serde.serialize import deserialize_scalar_type

from akg.dsl.errors import CompileError, Error, Span

_SCHEMA_VERSION = 8  # its minor versions only add fields
_SAVE_AGAIN = "save it with torch.export.save, in PyTorch 2.9 or later"
# For each kind of input that has a tensor in the file, the field that names the tensor.
_NAME_FIELDS = {"parameter": "parameter_name", "buffer": "buffer_name", "tensor_constant": "tensor_constant_name"}


@dataclass(frozen=True)
class Archive:
    program: Mapping[str, Any]  # as `torch._export.serde.schema.ExportedProgram` describes it
    weights: Mapping[str, torch.Tensor]  # parameters, buffers and constants, by the names of the graph's inputs


def read_archive(path: Path) -> Archive:
    try:
        with reporting_damage(path), zipfile.ZipFile(path) as file:
            return _Reader(path, file).read()
    except OSError as error:
        raise Error(f"cannot read {path}: {error.strerror or error}") from None


@contextmanager
def reporting_damage(path: Path) -> Iterator[None]:
    """For code that takes the file's contents to be what PyTorch writes."""
    try:
        yield
    except Error:
        raise
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        AttributeError,
        LookupError,
        RuntimeError,
        SyntaxError,
        TypeError,
        ValueError,
    ) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise CompileError.at(Span.of_place(str(path)), f"not a valid .pt2 file: {cause}", _SAVE_AGAIN) from None


def tagged(union: Mapping[str, Any]) -> tuple[str, Any]:
    """The kind and the value of one of the schema's unions."""
    [(kind, value)] = union.items()
    return kind, value


class _Reader:
    def __init__(self, path: Path, file: zipfile.ZipFile) -> None:
        self._place, self._file = Span.of_place(str(path)), file
        # All members lie in one folder, which has the name that the file was first saved under.
        self._members = {name.partition("/")[2]: name for name in file.namelist()}
        self._storages: dict[str, torch.UntypedStorage] = {}

    def read(self) -> Archive:
        name = self._model_name()
        program = json.loads(self._bytes(f"models/{name}.json"))
        if (version := program["schema_version"]["major"]) != _SCHEMA_VERSION:
            cause = f"its graph has the schema version {version}, but akg reads only {_SCHEMA_VERSION}"
            raise CompileError.at(self._place, cause)
        stored = {
            key: (kind, entry)
            for kind in ("weights", "constants")
            for key, entry in json.loads(self._bytes(f"data/{kind}/{name}_{kind}_config.json"))["config"].items()
        }
        weights = {}
        for kind, spec in map(tagged, program["graph_module"]["signature"]["input_specs"]):
            if kind in _NAME_FIELDS:
                key = spec[_NAME_FIELDS[kind]]
                weights[spec["arg"]["name"]] = self._tensor(key, *stored[key])
        return Archive(program, weights)

    def _model_name(self) -> str:
        names = [Path(member).stem for member in self._members if fnmatch(member, "models/*.json")]
        pickles = {"data.pkl", "serialized_state_dict.pt", *(f"data/weights/{name}.pt" for name in names)}
        if pickles.intersection(Path(member).as_posix() for member in [*self._members, *self._members.values()]):
            raise CompileError.at(self._place, "its weights are pickled, and akg unpickles nothing", _SAVE_AGAIN)
        if len(names) != 1:
            raise CompileError.at(self._place, f"it holds {len(names)} exported programs, not one", _SAVE_AGAIN)
        return names[0]

    def _tensor(self, key: str, folder: str, entry: Mapping[str, Any]) -> torch.Tensor:
        if entry["use_pickle"]:
            cause = f"{key} is pickled, and akg unpickles nothing"
            raise CompileError.at(self._place, cause, "export the model with plain tensors as its weights")
        member, described = f"data/{folder}/{entry['path_name']}", entry["tensor_meta"]
        if member not in self._storages:
            data = bytearray(self._bytes(member))
            flat = torch.frombuffer(data, dtype=torch.uint8) if data else torch.empty(0, dtype=torch.uint8)
            self._storages[member] = flat.untyped_storage()
        sizes, strides = ([each["as_int"] for each in described[field]] for field in ("sizes", "strides"))
        whole = torch.empty(0, dtype=deserialize_scalar_type(described["dtype"])).set_(self._storages[member])
        return whole.as_strided(sizes, strides, described["storage_offset"]["as_int"])

    def _bytes(self, member: str) -> bytes:
        return self._file.read(self._members[member])
