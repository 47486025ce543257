"""One loaded source with its options: describes and compiles what it holds, through the disk cache."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from akg import cache
from akg.artifacts import pack_artifact, unpack_artifact
from akg.compilation import Compilation, check_runs_here, find_provider
from akg.compiler import compiling
from akg.dsl.errors import CompileError
from akg.dsl.weights.recipes import Recipe
from akg.files import digest
from akg.plans import Instance
from akg.progress import showing_progress
from akg.settings import Settings
from akg.sources import Source, absolute
from akg.subjects import Subject
from akg.tuning import tiles_for, winners_for
from akg.weights import Weight, prepared_array

if TYPE_CHECKING:
    from akg.dsl.check import DeclaredOperator as Declaration
    from akg.dsl.check import SourceUnit


class Scope:
    """The source is parsed only if the cache lacks something. Edits made after loading have no effect."""

    def __init__(self, source: Source, settings: Settings, model: str = "") -> None:
        self.source, self.settings = source, settings
        self.provider = find_provider(settings.target)
        self.threads = settings.thread_count()
        if (survey := source.remembered()) is None:
            survey, self.unit = source.survey()
        else:
            self._snapshot = survey.snapshot()
        self.survey = survey
        self._winners = winners_for(source.path, settings, self.provider.target.name)
        self._key = digest(source.key, survey.fingerprint, model)

    @functools.cached_property
    def unit(self) -> SourceUnit:
        return self.source.parse_as_surveyed(self.survey.fingerprint, self._snapshot)

    def declaration(self, name: str) -> Declaration:
        """The operator that this name means in the source: its own, an imported one or the library's."""
        if (found := self.unit.find(name)) is None:
            raise CompileError.at(None, f"there is no operator {name} in {self.source}")
        return found

    def remember(self, subject: str, question: Any, answer: Callable[[], Any]) -> Any:
        """The answer as JSON, from the disk cache if the same question was put to the same source before."""
        return _remembered(digest(self._key, subject, question), subject, answer)

    def instance_key(self, name: str, arguments: str) -> str:
        """Covers all that the instance's code depends on. `arguments` tells it from the other instances of `name`."""
        return digest(self._key, name, arguments, self.settings.identity, self.provider.identity, repr(self._winners))

    def compilation(self, subject: Subject) -> Compilation:
        from akg.dsl.check import fusion_rules_of

        with compiling(subject.program.interface.name):
            options = self.settings.options(fusion_rules_of(self.unit), tiles_for(self._winners, subject.label))
        return Compilation(subject.program, options, self.provider.backend, self.provider.target)

    def instance(
        self, name: str, arguments: str, subject: Callable[[], Subject], weights: Mapping[str, Weight] | None = None
    ) -> Instance:
        """Compiles and loads."""
        check_runs_here(self.provider.backend, self.provider.target)

        def compile_subject() -> dict[str, Any]:
            with showing_progress(name):
                artifact = self.compilation(compiled := subject()).for_loading(self.provider).run()
            return {"artifact": pack_artifact(artifact), "recipes": list(map(dataclasses.asdict, compiled.recipes))}

        stored = _remembered(self.instance_key(name, arguments), name, compile_subject)
        prepared = [prepared_array(Recipe.from_json(recipe), weights or {}) for recipe in stored["recipes"]]
        return Instance(unpack_artifact(stored["artifact"]), self.provider.backend, prepared)


def library_scope(settings: Settings, model: str) -> Scope:
    """The scope in which an imported model is compiled. `model` is a digest that tells it from every other."""
    return Scope(Source(rules=tuple(map(absolute, settings.rules))), settings, model)


def _remembered(key: str, subject: str, answer: Callable[[], Any]) -> Any:
    if (value := cache.get(key)) is None:
        with compiling(subject):
            value = answer()
        cache.put(key, value)
    return value
