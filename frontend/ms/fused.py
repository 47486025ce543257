"""A composite kernel as the files that MindSpore looks for."""

from __future__ import annotations

import base64
import json
import os
import re
from pathlib import Path

# Imported now so that the child process of each kernel inherits them.
import elftools.elf.elffile  # noqa: F401

import akg.backends.cpu.codegen
import akg.dsl.pipeline  # noqa: F401
from akg.compiler.files import sha256, write_atomically
from akg.dsl.errors import Error
from akg.importers.mindspore import parse
from akg.ms.composites import composite_operator
from akg.ms.entries import fused_entry
from akg.ms.linking import link


class FusedKernel:
    """Making one parses and checks it. Raises akg.Error for what cannot be compiled."""

    def __init__(self, text: str) -> None:
        composite = parse(text, "<MindSpore's kernel>")
        self.op = composite.op
        if composite.process != "cpu":
            raise Error(f"{self.op} is for {composite.process}, but akg serves only MindSpore's CPU device")
        if not re.fullmatch(r"[A-Za-z_]\w*", self.op, re.ASCII):
            raise Error(f"{self.op!r} cannot name a C function")
        self.operator = composite_operator(composite, self.op)
        self._shapes = [tensor.stored_shape for tensor in composite.inputs]

    def write(self, folder: Path) -> None:
        scope, entry, workers = self.operator.scope, f"{self.op}_kernel", os.cpu_count() or 1
        question = ["MindSpore", entry, workers, scope.provider.identity]
        library = base64.b64decode(scope.cached(self.op, question, lambda: self._library(entry, workers)))
        folder.mkdir(parents=True, exist_ok=True)
        write_atomically(folder / f"{self.op}.so", library)
        # Last, since MindSpore takes this file to mean that the kernel is there.
        description = {"kernelName": entry, "sha256": sha256(library), "generator": "akg"}
        write_atomically(folder / f"{self.op}.json", json.dumps(description).encode())

    def _library(self, entry: str, workers: int) -> str:
        scope = self.operator.scope
        artifact = scope.compilation(self.operator.specialisation(self._shapes)).run()
        wrapper = fused_entry(entry, artifact.symbol, scope.provider.target, workers)
        return base64.b64encode(link([artifact.files[f"{artifact.symbol}.o"], wrapper])).decode()
