"""Finds the installed plugins, and imports each when it is first needed. A faulty one is set aside with its reason."""

from __future__ import annotations

import functools
import threading
from collections.abc import Iterable
from dataclasses import dataclass, field
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pluggy

from akg.backends.api import API_VERSION, Backend, Hooks
from akg.dsl.errors import CompileError, suggestion

if TYPE_CHECKING:
    from akg.dsl.target import Target


@dataclass(eq=False)
class Plugin:
    """An entry point, and what it gave once imported."""

    entry: EntryPoint
    package: str
    version: str
    backends: list[Backend] = field(default_factory=list)
    operators: list[Path] = field(default_factory=list)
    rules: list[Path] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    imported: bool = False

    def __str__(self) -> str:
        return f"plugin {self.entry.name} of {self.package} {self.version}"


@dataclass(frozen=True)
class Provider:
    """A target, with the backend and the plugin that serve it."""

    plugin: Plugin
    backend: Backend
    target: Target

    @functools.cached_property
    def identity(self) -> str:
        """Everything about them that may change an artifact."""
        return f"{self.plugin} {self.backend.version} {self.target.model_dump_json()}"


class Registry:
    """A name belongs to the first plugin that claims it: those named after it go first, then akg's, then by package."""

    def __init__(self, entries: Iterable[EntryPoint]) -> None:
        plugins = [Plugin(e, e.dist.name, e.dist.version) if e.dist else Plugin(e, e.module, "") for e in entries]
        self._plugins = sorted(plugins, key=lambda plugin: (plugin.package != "akg", plugin.package, plugin.entry.name))
        self._providers: dict[str, Provider] = {}
        self._lock = threading.RLock()

    def provider(self, target: str) -> Provider:
        if target not in self._providers:
            found = self._owner(target.partition(":")[0])
            if found is None or target not in target_names(found[1]):
                raise self._unknown(target)
            self._providers[target] = Provider(*found, found[1].target(target))
        return self._providers[target]

    def backends(self) -> list[tuple[Plugin, Backend]]:
        """Every backend that owns its name."""
        names = dict.fromkeys(backend.name for plugin in self._plugins for backend in self._import(plugin).backends)
        return [owner for name in names if (owner := self._owner(name))]

    def build_only_targets(self) -> list[str]:
        """A sentence on each target that holds several others."""
        return [
            f"`akg build` also takes {backend.name}:{name}, which holds {contents}"
            for _, backend in self.backends()
            for name, contents in backend.bundles
        ]

    def problems(self) -> list[str]:
        """What is wrong with any plugin."""
        owners = {backend.name: (plugin, backend) for plugin, backend in self.backends()}
        problems = [f"{plugin} {problem}" for plugin in self._plugins for problem in plugin.problems]
        return problems + [
            f"{plugin} claims the target {backend.name}, which {owners[backend.name][0]} has taken"
            for plugin in self._plugins
            for backend in plugin.backends
            if owners[backend.name] != (plugin, backend)
        ]

    def extensions(self) -> list[Plugin]:
        """The plugins of other packages, which may bring operators and rules. Those of akg are in its library."""
        return [self._import(plugin) for plugin in self._plugins if plugin.package != "akg"]

    def _owner(self, name: str) -> tuple[Plugin, Backend] | None:
        for plugin in sorted(self._plugins, key=lambda plugin: plugin.entry.name != name):
            for backend in self._import(plugin).backends:
                if backend.name == name:
                    return plugin, backend
        return None

    def _unknown(self, target: str) -> CompileError:
        names = [name for _, backend in self.backends() for name in target_names(backend)]
        causes = [f"there is no target {target!r}; the targets are {', '.join(names)}"]
        causes += [*self.build_only_targets(), *self.problems()]
        return CompileError.at(None, "\n  note: ".join(causes), suggestion(target, names, quote=""))

    def _import(self, plugin: Plugin) -> Plugin:
        with self._lock:
            if not plugin.imported:
                try:
                    _fill(plugin)
                except (Exception, SystemExit) as error:
                    plugin.problems.append(f"failed to load: {type(error).__name__}: {error}")
                plugin.imported = True
        return plugin


def _fill(plugin: Plugin) -> None:
    module = plugin.entry.load()
    if (version := getattr(module, "AKG_API_VERSION", None)) != API_VERSION:
        plugin.problems.append(f"has AKG_API_VERSION {version}, but this akg needs {API_VERSION}")
        return
    # A manager of its own, so that one plugin's exception cannot lose the others' results.
    manager = pluggy.PluginManager("akg")
    manager.add_hookspecs(Hooks)
    manager.register(module)
    manager.check_pending()

    def results(hook: str) -> list[Any]:
        return [item for result in getattr(manager.hook, hook)() for item in result]

    backends = results("akg_backends")
    operators, rules = ([Path(path) for path in results(hook)] for hook in ("akg_operators", "akg_rules"))
    for backend in backends:
        if not isinstance(backend, Backend) or not backend.name.isidentifier():
            raise TypeError(f"{backend!r} is not a Backend whose name is an identifier")
    for path in operators + rules:
        path.stat()
    plugin.backends, plugin.operators, plugin.rules = backends, operators, rules


def target_names(backend: Backend) -> list[str]:
    return [backend.name, *(f"{backend.name}:{variant}" for variant in backend.variants)]


@functools.cache
def installed() -> Registry:
    return Registry(entry_points(group="akg"))
