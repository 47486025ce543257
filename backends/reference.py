"""The `reference` target: no optimiser and no generated code, only what the Program means."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from akg.backends.api import Artifact, Backend, Executable, Fault, hookimpl
from akg.dsl.errors import Error
from akg.dsl.ir.program import Program
from akg.dsl.options import Options
from akg.dsl.reference import OutOfBounds, run_program
from akg.dsl.reference.storage import dump_program, parse_program
from akg.dsl.target import EXTENSIONS, Target

AKG_API_VERSION = 1


class Interpreted(Executable):
    def __init__(self, program: Program) -> None:
        self.program = program

    def run(self, arrays: Sequence[Any], sizes: Sequence[int], threads: int) -> Fault | None:
        try:
            run_program(self.program, arrays, sizes)
        except OutOfBounds as fault:
            return Fault(self.program.interface.sites.index(fault.site), fault.index, fault.size)
        return None


class Reference(Backend):
    name = "reference"

    def target(self, name: str) -> Target:
        return Target(name=name, extensions=EXTENSIONS)

    def compile(self, program: Program, target: Target, options: Options, symbol: str) -> Artifact:
        return Artifact(symbol, program.interface, {f"{symbol}.json": dump_program(program).encode()})

    def load(self, artifact: Artifact) -> Executable:
        try:
            return Interpreted(parse_program(artifact.files[f"{artifact.symbol}.json"].decode(), artifact.interface))
        except (LookupError, TypeError, ValueError) as error:
            raise Error(f"{artifact.interface.name} was built by another version of akg; build it again") from error


@hookimpl
def akg_backends() -> list[Backend]:
    return [Reference()]
