"""The options of the PyTorch backend."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from akg.compiler.settings import Settings
from akg.compiler.sources import Source, absolute
from akg.dsl.errors import CallError, suggestion
from akg.importers.pytorch.report import Report
from akg.runtime.scope import Scope


@dataclass(frozen=True)
class BackendOptions:
    settings: Settings
    report: Report
    freeze: bool  # parameters and buffers are constants, where no gradient is needed
    strict: bool  # a failure to compile is an error, instead of a reason to let PyTorch run the nodes
    own_random: bool  # our kernels draw the random numbers, which then differ from eager PyTorch's


def read_options(options: Mapping[str, Any]) -> BackendOptions:
    """The user's mistakes are raised here, where they cannot be taken for failures to compile."""
    rest = dict(options)
    if not isinstance(report := rest.pop("report", None) or Report(), Report):
        raise CallError(f"the option report must be an akg.pytorch.Report, not {type(report).__name__}")
    flags = {name: rest.pop(name, None) for name in ("freeze", "strict", "own_random")}
    for name, value in flags.items():
        if not isinstance(value, bool | None):
            raise CallError(f"the option {name} must be True or False, not {value!r}")
    known = [*flags, "report", *(field.name for field in fields(Settings))]
    for name in rest:
        if name not in known:
            hint = suggestion(name, known, quote="") or f"the options are {', '.join(known)}"
            raise CallError(f"there is no option {name}; {hint}")
    settings = Settings().updated(**rest)
    if isinstance(settings.dynamic, tuple):
        raise CallError("a PyTorch model has no named sizes: give dynamic=True, or use torch._dynamo.mark_dynamic")
    Scope(Source(rules=tuple(map(absolute, settings.rules))), settings)  # finds the target and reads the rules
    return BackendOptions(settings, report, **{name: bool(value) for name, value in flags.items()})
