import sys
from importlib.metadata import entry_points

import plugins
import pytest

import akg
from akg.backends.registry import Registry


@pytest.fixture
def registry(tmp_path, monkeypatch):
    names = []

    def make(**packages):
        names.extend(packages)
        for package, code in packages.items():
            plugins.install(tmp_path, package, code)
        monkeypatch.syspath_prepend(tmp_path)
        return Registry(entry_points(group="akg"))

    yield make
    for name in names:
        sys.modules.pop(name, None)


def test_only_the_plugin_that_is_asked_for_is_imported(registry):
    found = registry(first=plugins.backend("first"), second=plugins.backend("second", "variants = ('big',)"))
    provider = found.provider("second:big")
    assert (provider.plugin.package, provider.target.name) == ("second", "second:big")
    assert "first" not in sys.modules


@pytest.mark.parametrize(
    ("code", "complaint"),
    [
        ("import no_such_module", "failed to load: ModuleNotFoundError"),
        ("raise SystemExit(3)", "failed to load: SystemExit"),
        ("AKG_API_VERSION = 99\n" + plugins.backend("faulty"), "has AKG_API_VERSION 99, but this akg needs 1"),
        ("@hookimpl\ndef akg_backend(): pass", "unknown hook 'akg_backend'"),
        ("@hookimpl\ndef akg_backends(): return [3]", "3 is not a Backend"),
        ("@hookimpl\ndef akg_rules(): return [HERE / 'gone.akg']", "gone.akg"),
        (plugins.backend("reference"), "claims the target reference, which plugin reference of akg"),
        (plugins.backend("sound"), "claims the target sound, which plugin sound of sound"),
    ],
)
def test_a_faulty_plugin_is_reported_and_breaks_nothing_else(registry, code, complaint):
    found = registry(faulty=code, sound=plugins.backend("sound"))
    [problem] = found.problems()
    assert problem.startswith("plugin faulty of faulty 1.0") and complaint in problem
    assert [found.provider(name).plugin.package for name in ("reference", "sound")] == ["akg", "sound"]
    with pytest.raises(akg.CompileError) as refusal:
        found.provider("faulty")
    assert complaint in str(refusal.value)


@pytest.mark.parametrize("name", ["refrence", "reference:x"])
def test_an_unknown_target_gets_a_suggestion(registry, name):
    with pytest.raises(akg.CompileError, match="did you mean reference"):
        registry().provider(name)
