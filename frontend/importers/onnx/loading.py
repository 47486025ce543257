"""`akg.from_onnx`. A file that was compiled before starts from the cache, and is neither translated nor packed."""

from __future__ import annotations

import contextlib
import itertools
import os
import secrets
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from akg.backends.background import await_background, in_background
from akg.compiler import cache
from akg.compiler.files import sha256
from akg.compiler.settings import Settings
from akg.dsl.errors import CallError, Error
from akg.runtime.operators import KernelFunction
from akg.runtime.plans import Instance
from akg.runtime.scope import library_scope
from akg.runtime.stored_instances import load_instance, store_instance

if TYPE_CHECKING:
    import onnx

    from akg.importers.onnx.variants import Variants

STORING = "akg-store"  # the threads that write packed weights to the cache, so that a first result need not wait


class Model:
    """Takes the inputs by position or by name, and gives the output, or a tuple of several."""

    def __init__(self, source: str | os.PathLike[str] | onnx.ModelProto, settings: Settings) -> None:
        self._source, self._settings, self._lock = source, settings, threading.Lock()
        reading = in_background(lambda: _contents_of(source))
        scope = library_scope(settings, "onnx")
        self._contents, checksum = reading()  # as they are now: the file may change before they are needed
        self._entropy, self._calls = secrets.randbits(62), itertools.count()  # the state of the random operators
        self._translated: Variants | None = None
        self._cached: KernelFunction | None = None
        self._key: str | None = None  # where the first instance that serves a call is to be stored
        if self._contents is not None and not settings.check:  # a check needs the translated program
            arguments = f"{checksum} {settings.dynamic} {settings.rewrite_weights}"
            self._key = scope.instance_key(os.fspath(source), arguments)
            await_background(STORING)
            if (stored := cache.get(self._key)) and (instance := load_instance(stored["instance"], scope.provider)):
                self._cached = KernelFunction(instance, scope.provider.backend, scope.threads)
                self.inputs, self.outputs = stored["inputs"], stored["outputs"]
                self._is_random = len(self._cached.parameters) > len(self.inputs)
                return
        network = self._variants().network
        self.inputs, self.outputs = [each.name for each in network.given_inputs], list(network.outputs)
        self._is_random = len(network.inputs) > len(self.inputs)

    def __repr__(self) -> str:
        return f"<akg model ({', '.join(self.inputs)}) -> ({', '.join(self.outputs)})>"

    def __call__(self, /, *positional: Any, **named: Any) -> Any:
        arguments = self._in_order(positional, named)
        if self._is_random:
            arguments.append(np.array([self._entropy, next(self._calls)], np.int64))
        if self._cached:
            with contextlib.suppress(CallError):  # another variant may take the call, or else say what is wrong
                result = self._cached(*arguments)
                self._key = None
                return result
        result = self._variants()(arguments)
        if self._key and (instance := self._variants().instance_for_any_values(arguments)):
            key, self._key = self._key, None
            in_background(lambda: self._store(instance, key), STORING)
        return result

    def _in_order(self, positional: Sequence[Any], named: dict[str, Any]) -> list[Any]:
        given = dict(zip(self.inputs, positional, strict=False)) | named
        if len(positional) + len(named) != len(self.inputs) or set(given) != set(self.inputs):
            spelt = ", ".join([f"{len(positional)} by position", *named])
            missing = "".join(f"; {name} is missing" for name in self.inputs if name not in given)
            raise CallError(f"the model takes {', '.join(self.inputs) or 'no inputs'}, but was given {spelt}{missing}")
        return [given[name] for name in self.inputs]

    def _variants(self) -> Variants:
        with self._lock:
            if self._translated is None:
                with needing_onnx():
                    from akg.importers.onnx.reading import read
                    from akg.importers.onnx.variants import Variants

                network = read(self._source, self._contents)
                self._translated, self._contents, self._source = Variants(network, self._settings), None, ""
                if network.has_external_data:  # which the key does not cover
                    self._key = None
            return self._translated

    def _store(self, instance: Instance, key: str | None) -> None:
        if key and (stored := store_instance(instance, key)):
            cache.put(key, {"inputs": self.inputs, "outputs": self.outputs, "instance": stored})


def from_onnx(model: str | os.PathLike[str] | onnx.ModelProto, **options: Any) -> Model:
    """A model, or the one in a file, with the options of `load`. Raises CompileError if it cannot be translated."""
    return Model(model, Settings().updated(**options))


@contextlib.contextmanager
def needing_onnx() -> Iterator[None]:
    """For imports of the modules that use the optional package."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise Error(f"ONNX models need the package {error.name}: pip install 'akg[onnx]'") from None


def _contents_of(source: object) -> tuple[bytes | None, str]:
    """With their checksum. None if it is no readable file; the reader then says why."""
    if isinstance(source, str | os.PathLike):
        with contextlib.suppress(OSError, ValueError):
            contents = Path(source).read_bytes()
            return contents, sha256(contents)
    return None, ""
