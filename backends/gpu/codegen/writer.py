"""Writes the statements of one CUDA function."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from akg.dsl.errors import CompileError

MAX_LINES = 50_000  # in one kernel


def identifier(text: str) -> str:
    """The part of any name that C++ can take."""
    return "_".join(re.findall("[A-Za-z0-9]+", text)).lstrip("0123456789_") or "t"


def grouped(code: str) -> str:
    """Safe to use as an operand."""
    return code if re.fullmatch(r"[\w.]+", code) else f"({code})"


class CudaWriter:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self._depth = 1
        self._uses: Counter[str] = Counter()

    def fresh(self, hint: str) -> str:
        """A new name. Its number keeps it apart from keywords and from CUDA's own names."""
        stem = identifier(hint)
        self._uses[stem] += 1
        return f"{stem}_{self._uses[stem]}"

    def line(self, text: str) -> None:
        if len(self.lines) >= MAX_LINES:
            cause = f"the code for a kernel is longer than the limit of {MAX_LINES} lines"
            raise CompileError.at(None, cause, "store a part of its longest expression in a local tensor")
        self.lines.append("  " * self._depth + text)

    def constant(self, type: str, hint: str, value: str) -> str:
        name = self.fresh(hint)
        self.line(f"const {type} {name} = {value};")
        return name

    def barrier(self) -> None:
        if not self.lines or self.lines[-1].strip() != "__syncthreads();":
            self.line("__syncthreads();")

    @contextmanager
    def block(self, header: str = "") -> Iterator[None]:
        self.line(f"{header} {{".lstrip())
        self._depth += 1
        yield
        self._depth -= 1
        self.line("}")

    def when(self, *conditions: str) -> AbstractContextManager[None]:
        return self.block(f"if ({' && '.join(conditions)})") if conditions else nullcontext()

    def otherwise(self) -> AbstractContextManager[None]:
        self.lines.pop()
        return self.block("} else")

    @contextmanager
    def loop(
        self, hint: str, end: str | int, *, start: str = "0", step: int = 1, type: str = "int", unroll: int = 1
    ) -> Iterator[str]:
        name = self.fresh(hint)
        self.line(f"#pragma unroll {unroll}")
        advance = f"++{name}" if step == 1 else f"{name} += {step}"
        with self.block(f"for ({type} {name} = {start}; {name} < {end}; {advance})"):
            yield name

    def unrolled(self, hint: str, count: int) -> AbstractContextManager[str]:
        """A loop whose counter may index an array of registers."""
        return self.loop(hint, count, unroll=count)
