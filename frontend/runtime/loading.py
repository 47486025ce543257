"""`akg.load`, `akg.loads` and `akg.ops`."""

from __future__ import annotations

import functools
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

from akg.compiler.option_warnings import unknown_operators, unknown_sizes
from akg.compiler.settings import Settings, read_strings
from akg.compiler.sources import Source, absolute, find_sources
from akg.compiler.specialisations import named_specialisation
from akg.dsl.errors import CallError, CompileError, Diagnostic, Error, with_suggestion
from akg.runtime.calls import Function
from akg.runtime.foreign import is_in_dynamo
from akg.runtime.operators import KernelFunction, Operator
from akg.runtime.scope import Scope

Makers = Mapping[str, Callable[[], Function]]


class UnknownOperator(Error, AttributeError, KeyError):
    def __str__(self) -> str:
        return str(self.args[0])


class Operators:
    """Operators and kernels, as `ops.name` or `ops["name"]`. Iterating gives the names.

    It has no public attribute of its own, which might hide one of them. `ops(target=...)` gives the same ones under
    other options.
    """

    def __init__(self, find: Callable[[Settings], Makers], settings: Settings) -> None:
        self.__find = functools.cache(find)
        self.__settings = settings
        self.__made = SimpleNamespace()  # no dict, since Dynamo would not see what is added to one while it traces
        self.__variants: dict[Settings, Operators] = {}

    def __call__(self, **options: Any) -> Operators:
        if (settings := self.__settings.updated(**options)) not in self.__variants:
            self.__variants[settings] = opened(self.__find, settings)
        return self.__variants[settings]

    def __getitem__(self, name: str) -> Any:
        self.__make__(name)
        return getattr(self.__made, name)

    def __make__(self, name: str) -> None:
        if name not in vars(self.__made):
            if name not in (makers := self.__find(self.__settings)):
                raise UnknownOperator(with_suggestion(f"there is no operator or kernel {name}", str(name), makers))
            vars(self.__made).setdefault(name, makers[name]())

    # What `torch.compiler.assume_constant_result` sets, so that Dynamo runs the method instead of tracing it.
    __make__._dynamo_marked_constant = True  # type: ignore[attr-defined]

    def __getattr__(self, name: str) -> Any:
        if name.startswith(("__", "_Operators__")):  # what tools such as `copy` and `inspect` probe for
            raise AttributeError(name)
        return self[name] if is_in_dynamo() else self.__dict__.setdefault(name, self[name])

    def __deepcopy__(self, memo: dict[int, Any]) -> Operators:
        return self

    def __iter__(self) -> Iterator[str]:
        return iter(self.__find(self.__settings))

    def __contains__(self, name: object) -> bool:
        return name in self.__find(self.__settings)

    def __len__(self) -> int:
        return len(self.__find(self.__settings))

    def __dir__(self) -> Iterable[str]:
        return list(self)

    def __repr__(self) -> str:
        return f"<akg operators for {self.__settings.target}: {', '.join(self)}>"


def opened(find: Callable[[Settings], Makers], settings: Settings) -> Operators:
    """Operators that have been found already, so that any fault is raised here and not at their first use."""
    operators = Operators(find, settings)
    len(operators)
    return operators


def load(paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]], **options: Any) -> Operators:
    """The operators and kernels of a file, a directory or several. Raises CompileError with every error in them."""
    if (names := read_strings(paths)) is None:
        raise CallError(f"load takes a path or a list of paths, not {paths!r}")
    if any("\n" in name or "{" in name for name in names if not os.path.lexists(name)):
        raise CallError("load takes paths; for source text, use loads")
    sources = [(absolute(path), None) for path in find_sources(names)]
    return opened(functools.partial(_find, sources), Settings().updated(**options))


def loads(text: str, **options: Any) -> Operators:
    """The same for source text, whose imports start from the working directory."""
    if not isinstance(text, str):
        raise CallError(f"loads takes source text, not {type(text).__name__}; for a file, use load")
    return opened(functools.partial(_find, [(None, text)]), Settings().updated(**options))


def scope_kernel(scope: Scope, name: str) -> KernelFunction:
    instance = scope.instance(name, "kernel", lambda: named_specialisation(scope.unit, name, scope.provider.target))
    return KernelFunction(instance, scope.provider.backend, scope.threads)


def _find(sources: Sequence[tuple[str | None, str | None]], settings: Settings) -> Makers:
    homes: dict[str, list[Scope]] = {}
    indexes = []
    diagnostics: list[Diagnostic] = []
    for path, text in sources:
        try:
            scope = Scope(Source(path, text, tuple(map(absolute, settings.rules))), settings)
        except CompileError as error:
            diagnostics += error.diagnostics
            continue
        indexes.append(scope.index)
        for name in dict.fromkeys(scope.index.operators + scope.index.kernels):
            homes.setdefault(name, []).append(scope)
    if diagnostics:
        raise CompileError(dict.fromkeys(diagnostics))
    for warning in (*unknown_operators(settings, indexes), *unknown_sizes(settings, indexes)):
        warnings.warn(warning, stacklevel=1)
    return {name: functools.partial(_make, name, scopes) for name, scopes in homes.items()}


def _make(name: str, scopes: Sequence[Scope]) -> Function:
    if len(scopes) > 1:
        files = " and ".join(str(scope.source) for scope in scopes)
        raise CompileError.at(None, f"{name} is defined in {files}", "load these files separately")
    [scope] = scopes
    return Operator(scope, name) if name in scope.index.operators else scope_kernel(scope, name)


ops = Operators(functools.partial(_find, [(None, None)]), Settings())
"""The operator library."""
