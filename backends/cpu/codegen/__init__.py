"""From a Module, and the loop IR of its tile operations, to LLVM IR with explicit vectors."""

from akg.backends.cpu.codegen.module import emit_module

__all__ = ["emit_module"]
