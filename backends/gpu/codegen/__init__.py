"""From a Module to CUDA C++: a kernel is a launch, a task is a block, and an operation is spread over its threads."""

from akg.backends.gpu.codegen.module import emit_module

__all__ = ["emit_module"]
