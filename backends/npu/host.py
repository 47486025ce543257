"""Lowers kernels' MLIR to code for this CPU."""

from __future__ import annotations

import itertools
import re
import subprocess
import threading
from collections.abc import Sequence
from functools import cache
from typing import Any

import llvmlite.binding as llvm

from akg.backends.npu import TRANSLATOR, vendor
from akg.dsl.errors import InternalError

UNDEFINED = 0xFF  # fills memory that has not been written: NaN as a float, -1 as an integer

_PASSES = (
    *("convert-elementwise-to-linalg", "empty-tensor-to-alloc-tensor"),
    *("one-shot-bufferize=allow-return-allocs-from-loops", "convert-linalg-to-loops"),
    *("buffer-deallocation-pipeline", "convert-bufferization-to-memref"),
    *("expand-strided-metadata", "lower-affine", "convert-scf-to-cf", "arith-expand=include-bf16"),
    *("llvm-request-c-wrappers", "convert-math-to-llvm", "convert-math-to-libm", "finalize-memref-to-llvm"),
    *("convert-func-to-llvm", "convert-cf-to-llvm", "convert-index-to-llvm", "convert-arith-to-llvm"),
    "reconcile-unrealized-casts",
)

# What lowered code calls. A memref's descriptor is two pointers, an offset, the sizes and then the strides.
_RUNTIME = f"""
declare ptr @malloc(i64)
declare ptr @memset(ptr, i32, i64)
declare ptr @memcpy(ptr, ptr, i64)

define ptr @allocate_undefined(i64 %bytes) {{
  %room = call ptr @malloc(i64 %bytes)
  call ptr @memset(ptr %room, i32 {UNDEFINED}, i64 %bytes)
  ret ptr %room
}}

; LLVM moves a bf16 scalar as an f32, and calls this to narrow it again. Real conversions never get here, for
; `arith-expand` has made them integer arithmetic, so there is nothing to round.
define bfloat @__truncsfbf2(float %wide) {{
  %bits = bitcast float %wide to i32
  %high = lshr i32 %bits, 16
  %half = trunc i32 %high to i16
  %narrow = bitcast i16 %half to bfloat
  ret bfloat %narrow
}}

define private ptr @advance(ptr %start, ptr %count, i64 %unit) {{
  %elements = load i64, ptr %count
  %bytes = mul i64 %elements, %unit
  %end = getelementptr i8, ptr %start, i64 %bytes
  ret ptr %end
}}

define private void @copy(i64 %bytes, i64 %rank, i64 %left, ptr %from, ptr %to, ptr %from.size, ptr %to.size) {{
start:
  %single = icmp eq i64 %left, 0
  br i1 %single, label %element, label %dimension
element:
  call ptr @memcpy(ptr %to, ptr %from, i64 %bytes)
  ret void
dimension:
  %size = load i64, ptr %from.size
  %inner = sub i64 %left, 1
  %from.inner = getelementptr i64, ptr %from.size, i64 1
  %to.inner = getelementptr i64, ptr %to.size, i64 1
  %from.stride = getelementptr i64, ptr %from.size, i64 %rank
  %to.stride = getelementptr i64, ptr %to.size, i64 %rank
  br label %test
test:
  %n = phi i64 [0, %dimension], [%next, %step]
  %more = icmp slt i64 %n, %size
  br i1 %more, label %step, label %done
step:
  %unit = mul i64 %n, %bytes
  %source = call ptr @advance(ptr %from, ptr %from.stride, i64 %unit)
  %goal = call ptr @advance(ptr %to, ptr %to.stride, i64 %unit)
  call void @copy(i64 %bytes, i64 %rank, i64 %inner, ptr %source, ptr %goal, ptr %from.inner, ptr %to.inner)
  %next = add i64 %n, 1
  br label %test
done:
  ret void
}}

define private ptr @field(ptr %unranked, i64 %number) {{
  %slot = getelementptr i64, ptr %unranked, i64 1
  %descriptor = load ptr, ptr %slot
  %field = getelementptr i64, ptr %descriptor, i64 %number
  ret ptr %field
}}

define private ptr @first(ptr %unranked, i64 %bytes) {{
  %aligned = call ptr @field(ptr %unranked, i64 1)
  %offset = call ptr @field(ptr %unranked, i64 2)
  %base = load ptr, ptr %aligned
  %first = call ptr @advance(ptr %base, ptr %offset, i64 %bytes)
  ret ptr %first
}}

define void @memrefCopy(i64 %bytes, ptr %source, ptr %goal) {{
  %rank = load i64, ptr %source
  %from = call ptr @first(ptr %source, i64 %bytes)
  %to = call ptr @first(ptr %goal, i64 %bytes)
  %from.size = call ptr @field(ptr %source, i64 3)
  %to.size = call ptr @field(ptr %goal, i64 3)
  call void @copy(i64 %bytes, i64 %rank, i64 %rank, ptr %from, ptr %to, ptr %from.size, ptr %to.size)
  ret void
}}
"""
# The translator writes the bytes of N elements as a product of constants, which later LLVMs cannot read.
_SIZE_TIMES = re.compile(r"mul \(i64 ptrtoint \(ptr getelementptr \((\w+), ptr null, i32 1\) to i64\), (i64 \d+)\)")
_SIZE_OF_MANY = r"ptrtoint (ptr getelementptr (\1, ptr null, \2) to i64)"
# With these, LLVM would narrow a bf16 that it only moves by an instruction that flushes subnormals to zero.
_FLUSHING = {"avx512bf16", "avxneconvert", "avx10.1", "avx10.2"}

_lock = threading.Lock()
_library_numbers = itertools.count()


def load_functions(sources: Sequence[str]) -> Any:
    """A library that gives each function's address under `_mlir_ciface_<name>`."""
    lowered = _filter([str(vendor.tool("bishengir-opt")), *(f"--{name}" for name in _PASSES)], "\n".join(sources))
    text = _filter([TRANSLATOR, "--mlir-to-llvmir", "--allow-unregistered-dialect"], lowered)
    text = _SIZE_TIMES.sub(_SIZE_OF_MANY, text).replace("@malloc(", "@allocate_undefined(")
    with _lock:
        try:
            module = llvm.parse_assembly(text)
            module.link_in(llvm.parse_assembly(_RUNTIME))
            builder = llvm.JITLibraryBuilder().add_object_img(_machine().emit_object(module)).add_current_process()
            for function in module.functions:
                if function.name.startswith("_mlir_ciface_") and not function.is_declaration:
                    builder.export_symbol(function.name)
            return builder.link(_linker(), f"npu{next(_library_numbers)}")
        except RuntimeError as error:
            raise InternalError(f"LLVM cannot load a kernel for npu:sim: {str(error)[:2000]}") from None


def _machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    host, features = llvm.Target.from_triple(llvm.get_process_triple()), llvm.get_host_cpu_features()
    for name in features.keys() & _FLUSHING:
        features[name] = False
    return host.create_target_machine(features=features.flatten(), opt=1, reloc="pic", codemodel="small")


@cache
def _linker() -> Any:
    return llvm.create_lljit_compiler(_machine(), use_jit_link=True)


def _filter(command: Sequence[str], text: str) -> str:
    run = subprocess.run(command, input=text, capture_output=True, text=True)
    if run.returncode:
        raise InternalError(f"{command[0]} cannot lower a kernel for npu:sim: {run.stderr[:2000]}")
    return run.stdout
