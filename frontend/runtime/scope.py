"""One loaded source with its options: describes and compiles what it holds, through the disk cache."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from akg.compiler import cache
from akg.compiler.artifacts import pack_artifact, unpack_artifact
from akg.compiler.compilation import Compilation, check_runs_here, find_provider
from akg.compiler.files import digest
from akg.compiler.lock import compiling
from akg.compiler.progress import showing_progress
from akg.compiler.settings import Settings
from akg.compiler.sources import Source, absolute
from akg.compiler.specialisations import Specialisation
from akg.compiler.tuning_files import tiles_for, winners_for
from akg.dsl.errors import CompileError
from akg.dsl.weights.recipes import Recipe
from akg.runtime.plans import Instance
from akg.runtime.weights import Weight, prepared_array, preparing_ahead

if TYPE_CHECKING:
    from akg.dsl.check import DeclaredOperator as Declaration
    from akg.dsl.check import SourceUnit


class Scope:
    """The source is parsed only if the cache lacks something. Edits made after loading have no effect."""

    def __init__(self, source: Source, settings: Settings, model: str = "") -> None:
        self.source, self.settings = source, settings
        self.provider = find_provider(settings.target)
        self.threads = settings.thread_count()
        if (index := source.cached_index()) is None:
            index, self.unit = source.index()
        else:
            self._snapshot = index.snapshot()
        self.index = index
        self._winners = winners_for(source.path, settings, self.provider.target.name)
        self._key = digest(source.key, index.fingerprint, model)

    @functools.cached_property
    def unit(self) -> SourceUnit:
        return self.source.parse_as_indexed(self.index.fingerprint, self._snapshot)

    def declaration(self, name: str) -> Declaration:
        """The operator that this name means in the source: its own, an imported one or the library's."""
        if (found := self.unit.find(name)) is None:
            raise CompileError.at(None, f"there is no operator {name} in {self.source}")
        return found

    def cached(self, specialisation: str, question: Any, answer: Callable[[], Any]) -> Any:
        """The answer as JSON, from the disk cache if the same question was put to the same source before."""
        return _cached(digest(self._key, specialisation, question), specialisation, answer)

    def instance_key(self, name: str, arguments: str) -> str:
        """Covers all that the instance's code depends on. `arguments` tells it from the other instances of `name`."""
        return digest(self._key, name, arguments, self.settings.identity, self.provider.identity, repr(self._winners))

    def compilation(self, specialisation: Specialisation) -> Compilation:
        from akg.dsl.check import fusion_rules_of

        with compiling(specialisation.program.interface.name):
            options = self.settings.options(fusion_rules_of(self.unit), tiles_for(self._winners, specialisation.label))
        return Compilation(specialisation.program, options, self.provider.backend, self.provider.target)

    def instance(
        self,
        name: str,
        arguments: str,
        specialisation: Callable[[], Specialisation],
        weights: Mapping[str, Weight] | None = None,
    ) -> Instance:
        """Compiles and loads."""
        check_runs_here(self.provider.backend, self.provider.target)

        def compile_instance() -> dict[str, Any]:
            with showing_progress(name):
                compiled = specialisation()
                with preparing_ahead(compiled.recipes, weights or {}):
                    artifact = self.compilation(compiled).for_loading(self.provider).run()
            return {"artifact": pack_artifact(artifact), "recipes": list(map(dataclasses.asdict, compiled.recipes))}

        stored = _cached(self.instance_key(name, arguments), name, compile_instance)
        prepared = [prepared_array(Recipe.from_json(recipe), weights or {}) for recipe in stored["recipes"]]
        instance = Instance(unpack_artifact(stored["artifact"]), self.provider.backend, prepared)
        if self.settings.check:
            from akg.runtime.debugging import FiniteCheck

            checked = specialisation()
            instance.executable = FiniteCheck(instance.executable, checked.as_written or checked.program, weights or {})
        return instance


def library_scope(settings: Settings, model: str) -> Scope:
    """The scope in which an imported model is compiled. `model` is a digest that tells it from every other."""
    return Scope(Source(rules=tuple(map(absolute, settings.rules))), settings, model)


def _cached(key: str, specialisation: str, answer: Callable[[], Any]) -> Any:
    if (value := cache.get(key)) is None:
        with compiling(specialisation):
            value = answer()
        cache.put(key, value)
    return value
