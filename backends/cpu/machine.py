"""LLVM text to machine code, and machine code into this process."""

from __future__ import annotations

import ctypes
import io
import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any

from llvmlite import binding
from llvmlite.binding import ffi

from akg.backends.cpu.targets import MODEL, find_target, host_features
from akg.dsl.errors import InternalError
from akg.dsl.target import Target

if TYPE_CHECKING:
    from akg.backends.cpu.builder import Unit

# Kernels arrive vectorised and unrolled, so they need only tidying. Instruction selection shares common
# subexpressions and hoists invariants out of loops by itself.
_PASSES = ("always_inliner", "sroa", "instruction_combine", "simplify_cfg", "global_dead_code_eliminate")

_library_numbers = itertools.count()
_idle_machines: dict[tuple[str, tuple[str, ...]], list[Any]] = {}  # by a target's name and features


def compile_object(unit: Unit | str, target: Target, imports: Collection[str] = ()) -> bytes:
    """An object file, which needs no symbol from outside but `imports`. Several threads may compile at once."""
    code = compile_unchecked(unit, target)
    if unexpected := [name for name in imported_symbols(code) if name not in imports]:
        raise InternalError(f"the code for {target.name} calls {', '.join(unexpected)}, which it may not")
    return code


def compile_unchecked(unit: Unit | str, target: Target) -> bytes:
    """The same without the check, which takes an ELF reader that is too slow to import for a quick start."""
    with _optimised(unit, target) as (module, machine):
        return _emit_object(module, machine)


def assembly(unit: Unit, target: Target) -> str:
    with _optimised(unit, target) as (module, machine):
        return str(machine.emit_assembly(module))


class Library:
    """An object file and the `others` that it calls, linked into this process for as long as this lives."""

    def __init__(
        self,
        code: bytes,
        exports: Iterable[str],
        imports: Mapping[str, int] | None = None,
        others: Iterable[bytes] = (),
    ) -> None:
        builder = binding.JITLibraryBuilder()
        for image in (code, *others):
            builder.add_object_img(image)
        builder.add_current_process()
        for name, address in (imports or {}).items():
            builder.import_symbol(name, address)
        for name in exports:
            builder.export_symbol(name)
        self._tracker = builder.link(_linker(), f"akg{next(_library_numbers)}")

    def __getitem__(self, name: str) -> int:
        """The address of an export."""
        return int(self._tracker[name])


def imported_symbols(code: bytes) -> list[str]:
    """The undefined symbols of an ELF object. Other formats are not inspected."""
    from elftools.elf.elffile import ELFFile
    from elftools.elf.sections import SymbolTableSection

    if not code.startswith(b"\x7fELF"):
        return []
    table = ELFFile(io.BytesIO(code)).get_section_by_name(".symtab")
    symbols = table.iter_symbols() if isinstance(table, SymbolTableSection) else ()
    return [symbol.name for symbol in symbols if symbol.name and symbol["st_shndx"] == "SHN_UNDEF"]


@contextmanager
def _optimised(unit: Unit | str, target: Target) -> Iterator[tuple[Any, Any]]:
    """The module after our passes, in a context of its own so that its constants are freed with it."""
    with _borrowed_machine(target) as machine, binding.create_context() as context:
        header = f'target triple = "{machine.triple}"\ntarget datalayout = "{machine.target_data}"\n'
        try:
            module = binding.parse_assembly(header + str(unit), context)
            module.verify()
        except RuntimeError as error:
            raise InternalError(f"the LLVM code for {target.name} is invalid: {error}") from None
        with module, binding.create_new_module_pass_manager() as passes:
            for name in _PASSES:
                getattr(passes, f"add_{name}_pass")()
            passes.run(module, binding.create_pass_builder(machine, binding.create_pipeline_tuning_options(2)))
            yield module, machine


def _emit_object(module: Any, machine: Any) -> bytes:
    """`machine.emit_object`, without the lock that llvmlite holds around every call.

    LLVM needs none between threads that each have their own context and target machine.
    """
    locked = ffi.lib.LLVMPY_TargetMachineEmitToMemory
    with ffi.OutputString() as error:
        if not (buffer := getattr(locked, "_cfn", locked)(machine, module, 1, error)):
            raise RuntimeError(str(error))
    try:
        return ctypes.string_at(ffi.lib.LLVMPY_GetBufferStart(buffer), ffi.lib.LLVMPY_GetBufferSize(buffer))
    finally:
        ffi.lib.LLVMPY_DisposeMemoryBuffer(buffer)


@contextmanager
def _borrowed_machine(target: Target) -> Iterator[Any]:
    """A target machine that no other thread is using."""
    idle = _idle_machines.setdefault((target.name, target.features), [])
    try:
        machine = idle.pop()
    except IndexError:
        machine = _new_machine(target.name, target.features)
    yield machine
    idle.append(machine)


@cache
def initialise() -> None:
    """Sets LLVM's global state, which must not change while a thread compiles."""
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    # Otherwise every constant of a polynomial is hoisted into a register, and the loop shuffles them around.
    binding.set_option("", "-sink-insts-to-avoid-spills")


def _new_machine(name: str, features: tuple[str, ...]) -> Any:
    initialise()
    model = next(feature for feature in features if feature.startswith(MODEL))
    flags = [f"+{feature}" for feature in features if feature != model]
    if name == "cpu":
        # A virtual machine may hide features that its processor's name implies.
        flags = [f"-{feature}" for feature in sorted(host_features()) if feature not in features] + flags
        triple = binding.get_process_triple()
    else:
        triple = f"{'aarch64' if 'neon' in features else 'x86_64'}-unknown-linux-gnu"
    return binding.Target.from_triple(triple).create_target_machine(
        model.removeprefix(MODEL), ",".join(flags), opt=2, reloc="pic", codemodel="small"
    )


@cache
def _linker() -> Any:
    return binding.create_lljit_compiler(_new_machine("cpu", find_target("cpu").features), use_jit_link=True)
