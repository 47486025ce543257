"""From the tile IR to LLVM IR, one tile operation at a time, with explicit vectors."""

from akg.backends.cpu.codegen.module import emit_module

__all__ = ["emit_module"]
