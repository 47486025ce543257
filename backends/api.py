"""What a plugin implements.

A plugin is a module, named by an entry point in the group `akg`:

    AKG_API_VERSION = 1

    @hookimpl
    def akg_backends() -> list[Backend]:
        return [MyBackend()]

Name the entry point after the backend, so that asking for its target imports no other backend. Every process that uses
akg may import the module, so it should leave heavy imports to the methods that need them.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, Protocol

import pluggy

if TYPE_CHECKING:
    from pathlib import Path

    import numpy as np

    from akg.dsl.ir.kernel import Module
    from akg.dsl.ir.program import Interface, Program
    from akg.dsl.ir.types import Type
    from akg.dsl.options import Options
    from akg.dsl.target import Target

API_VERSION = 1

hookimpl = pluggy.HookimplMarker("akg")
_hookspec = pluggy.HookspecMarker("akg")


class Hooks:
    """A plugin implements any of these as functions marked with `hookimpl`."""

    @_hookspec
    def akg_backends(self) -> Iterable[Backend] | None:
        """The backends that this plugin adds."""

    @_hookspec
    def akg_operators(self) -> Iterable[Path] | None:
        """Directories of `.akg` files whose operators join the library."""

    @_hookspec
    def akg_rules(self) -> Iterable[Path] | None:
        """`.akg` files whose rules are in force everywhere, as the library's are."""


@dataclass(frozen=True)
class Artifact:
    """One compiled instance. It is stored in caches and builds, so it is plain data, the same on every run.

    `akg.backends.signature` gives the interface's stored form.
    """

    symbol: str  # a C identifier, unique within one build
    interface: Interface
    files: Mapping[str, bytes]  # by plain file name, which starts with the symbol and a dot
    metadata: Mapping[str, Any] = field(default_factory=dict)
    """JSON: whatever else `load` and `bundle` need, and under "notes" any lines for `akg explain` to show."""


class Fault(NamedTuple):
    """A failed bounds check: `index` is not in `range(size)` at `interface.sites[site]`."""

    site: int
    index: int  # type: ignore[assignment]
    size: int


class Executable(ABC):
    """A loaded Artifact. Several threads may call it at once."""

    reads_unaligned = False
    """Whether an `in` array may start at any address. If not, such an array is copied at every call."""

    @abstractmethod
    def run(self, arrays: Sequence[Any], sizes: Sequence[int], threads: int) -> Fault | None:
        """Runs on an array for each of the Interface's parameters, with a value for each of its sizes.

        The caller has checked types, shapes, requirements and overlap. Arrays are dense, row-major and aligned to
        their element; inputs may be read-only. `threads` is at least 1.
        """

    def allocate(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
        """A dense array for an output, with any contents. Override it to recycle buffers, or to use a device's."""
        import numpy as np

        return np.empty(shape, dtype)

    def allocate_beside(self, arrays: Sequence[Any], shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
        """The same, for a backend whose outputs belong wherever the call's other arrays are."""
        return self.allocate(shape, dtype)

    def keep(self, array: Any) -> Any:
        """What `run` is given in place of a weight, which never changes. Override it to keep a copy on a device."""
        return array

    def fast_path(
        self, sizes: Sequence[int], threads: int, fail: Callable[[int, int, int], NoReturn]
    ) -> Callable[..., Any] | None:
        """A native callable for these values of the sizes that does a whole call with no Python, if there is one.

        It is called with any positional arguments at all. Unless they are the `in` and `inout` parameters in order,
        as plain NumPy arrays that `run` could take as they are (and each `inout` writable and overlapping no other),
        it returns `NotImplemented` and does nothing. Otherwise it allocates the outputs, runs, and returns None, the
        one output or a tuple of them. It hands a Fault's three fields to `fail`, and lets that exception pass.
        """
        return None

    def fast_path_with_outputs(
        self, sizes: Sequence[int], threads: int, fail: Callable[[int, int, int], NoReturn]
    ) -> Callable[..., Any] | None:
        """The same, but the callable takes the outputs too, after the inputs, and returns None once it has run."""
        return None

    def launcher(
        self, sizes: Sequence[int], threads: int, fail: Callable[[int, int, int], NoReturn]
    ) -> Callable[..., None] | None:
        """A callable that is `run` on the host address of each parameter, if there is one. It checks nothing."""
        return None


@dataclass(frozen=True)
class Lacks:
    """What is missing on this machine, each as a phrase such as "a CUDA driver". Whoever can't build may yet run."""

    to_build: tuple[str, ...] = ()
    to_run: tuple[str, ...] = ()


class Probe(NamedTuple):
    """A loop that does `operations` floating-point operations a step, as fast as the machine can."""

    run: Callable[[int], None]  # takes the number of steps; one call for each thread runs at once, so release the GIL
    operations: int


class CodeCache(Protocol):
    """Code that earlier compiles made for the same target, with the same versions of akg and the backend."""

    def get(self, key: str) -> bytes | None: ...

    def put(self, key: str, code: bytes) -> None: ...


class Backend(ABC):
    """Serves the target `name`, and any `name:variant`."""

    name: str
    variants: tuple[str, ...] = ()
    bundles: tuple[tuple[str, str], ...] = ()  # for listings: each variant that only a build takes, and what it holds
    version: str = ""  # part of every cache key, beside the package's version: say, that of a toolchain

    @abstractmethod
    def target(self, name: str) -> Target:
        """Describes `self.name`, or `self.name:variant` for one of the variants. Called even when all is cached."""

    def lacks(self, target: Target) -> Lacks:
        return Lacks()

    def compile(self, program: Program, target: Target, options: Options, symbol: str) -> Artifact:
        """Fuses and schedules, then calls `generate`. A backend that wants the Program itself overrides this."""
        from akg.dsl.pipeline import compile_program

        return self.generate(compile_program(program, target, options), target, symbol)

    def compile_for_loading(
        self, program: Program, target: Target, options: Options, symbol: str, cache: CodeCache
    ) -> Artifact:
        """Like `compile`, for an artifact that only `load` will see. It may be in parts that are cached one by one."""
        return self.compile(program, target, options, symbol)

    def generate(self, module: Module, target: Target, symbol: str) -> Artifact:
        """Emits code. Raises CompileError for what the target cannot take."""
        raise NotImplementedError(f"the backend {self.name} must define `generate` or `compile`")

    def generate_timed(self, module: Module, target: Target, symbol: str) -> Artifact:
        """Like `generate`, for `akg bench --profile`. The artifact takes one more parameter, before the others.

        That is an `inout` of `i64` with an element for each Kernel, in the order of `steps_in`. A call adds the
        nanoseconds of each launch to it.
        """
        from akg.dsl.errors import Error

        raise Error(f"the backend {self.name} cannot time the kernels of a call one by one")

    def listings(self, module: Module, target: Target) -> Mapping[str, str]:
        """The code as people read it, by a short name, for `akg explain`: by default, the artifact's text files."""
        files = self.generate(module, target, "akg_kernel").files
        texts = {name.partition(".")[2]: data.decode(errors="replace") for name, data in files.items()}
        return {suffix: text for suffix, text in texts.items() if "\0" not in text and "\ufffd" not in text}

    def peak_probe(self, target: Target, type: Type) -> Probe | None:
        """What `akg bench` times for the arithmetic ceiling in `f32` or `f64`, if the backend has such a loop."""
        return None

    def load(self, artifact: Artifact) -> Executable:
        """Makes an artifact callable. It may come from another machine: raise `akg.Error` if it can't run here."""
        from akg.dsl.errors import Error

        raise Error(f"the backend {self.name} builds kernels, but cannot run them")

    def adopt(self, value: Any) -> Any:
        """An argument that has `__dlpack__`, as an array for `Executable.run` that shares its memory.

        A device's backend returns its own kind of array, with a `shape`, a NumPy `dtype` and `__dlpack__`, and answers
        for its layout. Raises BufferError for memory that this backend cannot use.
        """
        from akg.backends.dlpack import host_array

        return host_array(value)

    def device_type(self, target: Target) -> str:
        """What PyTorch calls the device whose arrays `adopt` takes. It gets the nodes of a model that lie there."""
        return "cpu"

    def bundle(self, artifacts: Sequence[Artifact], target: Target) -> Mapping[str, bytes]:
        """Files for a whole build, such as a library and its header, from its artifacts in the order of symbols.

        They lie beside the artifacts' files, whose symbols all start with `akg_`.
        """
        return {}


def check_types(program: Program, target: Target) -> None:
    """Refuses parameters of a type that the target lacks. This is done for every backend, before `compile`."""
    from akg.dsl.errors import CompileError
    from akg.dsl.ir.program import assignments

    interface, span = program.interface, next((first.origin.span for first in assignments(program.body)), None)
    for parameter in interface.parameters:
        if (tensor := parameter.tensor).type not in target.types:
            cause = f"{interface.name}: {tensor.name} is {tensor.type}, which the target {target.name} does not have"
            raise CompileError.at(span, cause, f"use one of {', '.join(target.types)}")
