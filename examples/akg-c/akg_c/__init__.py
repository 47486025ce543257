"""The target `c`: each kernel becomes one function of C99."""

from __future__ import annotations

import shutil
from typing import TYPE_CHECKING

from akg.backends.api import Artifact, Backend, Executable, Lacks, hookimpl
from akg.dsl.ir.types import Type
from akg.dsl.target import Target

if TYPE_CHECKING:
    from akg.dsl.ir.kernel import Module

AKG_API_VERSION = 1


class PortableC(Backend):
    name = "c"

    def target(self, name: str) -> Target:
        return Target(name=name, types=tuple(type for type in Type if not type.is_half))

    def lacks(self, target: Target) -> Lacks:
        return Lacks(to_run=() if shutil.which("cc") else ("a C compiler called cc",))

    def generate(self, module: Module, target: Target, symbol: str) -> Artifact:
        from akg_c.functions import write_function

        return Artifact(symbol, module.interface, {f"{symbol}.c": write_function(module, symbol).encode()})

    def load(self, artifact: Artifact) -> Executable:
        from akg_c.running import Compiled

        return Compiled(artifact)


@hookimpl
def akg_backends() -> list[Backend]:
    return [PortableC()]
