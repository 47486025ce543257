"""The C header of a build."""

from __future__ import annotations

import re
from collections.abc import Sequence

from akg.backends.api import Artifact
from akg.backends.cpu.abi import Status
from akg.backends.cpu.runtime.launch import LAUNCH
from akg.dsl.ir.program import Interface, Parameter
from akg.dsl.ir.types import Type
from akg.dsl.target import Target

_FLOATS = {Type.F16: "uint16_t", Type.BF16: "uint16_t", Type.F32: "float", Type.F64: "double"}

_OPENING = f"""\
 *
 * Each kernel has a function call_<symbol>, which takes:
 *   - its tensors: dense, row-major and aligned to their element. One that is written overlaps no other.
 *     f16 and bf16 are passed as their bits, and a bool is a byte that holds 0 or 1;
 *   - its dynamic sizes;
 *   - the number of threads, or 0 for one on each processor;
 *   - where to describe a failed bounds check, or NULL.
 * It returns a status. Any thread may call it at any time. Link with -lakg -pthread.
 */
#ifndef AKGRT_H
#define AKGRT_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

enum {{
    AKGRT_DONE = {Status.DONE},
    AKGRT_OUT_OF_BOUNDS = {Status.OUT_OF_BOUNDS}, /* a subscript was out of range: outputs are unspecified */
    AKGRT_BAD_SIZES = {Status.BAD_SIZES}, /* a size or dimension is negative, or a requirement does not hold */
    AKGRT_NO_MEMORY = {Status.NO_MEMORY} /* for the workspace */
}};

/* At the check numbered `site` in the kernel's comment, `index` was not in [0, size). */
typedef struct {{
    int64_t site, index, size;
}} akgrt_fault;

/* What the functions below are made of. */
typedef int32_t akgrt_kernel(void **tensors, const int64_t *sizes, void *workspace, void *call);
typedef int64_t akgrt_measure(const int64_t *sizes, int64_t workers);
int32_t {LAUNCH}(akgrt_kernel *, akgrt_measure *, void **tensors, const int64_t *sizes, int64_t threads,
                     akgrt_fault *fault);
"""
_CLOSING = "#ifdef __cplusplus\n}\n#endif\n#endif\n"


def write_header(artifacts: Sequence[Artifact], target: Target) -> str:
    opening = f"/* Kernels that akg built for the target {target.name}.\n{_OPENING}"
    return "\n".join([opening, *map(_declare, artifacts), _CLOSING])


def _declare(artifact: Artifact) -> str:
    symbol, interface = artifact.symbol, artifact.interface
    tensors = [_identifier(p.role, p.tensor.name, n) for n, p in enumerate(interface.parameters)]
    sizes = [_identifier("size", size.name, n) for n, size in enumerate(interface.sizes)]
    parameters = [f"{_pointer(p)}{name}" for p, name in zip(interface.parameters, tensors, strict=True)]
    parameters += [*(f"int64_t {name}" for name in sizes), "int threads", "akgrt_fault *fault"]
    return f"""\
{_describe(interface)}
akgrt_kernel {symbol};
akgrt_measure {symbol}_workspace;
static inline int call_{symbol}({", ".join(parameters)}) {{
    void *tensors[] = {{{", ".join(f"(void *){name}" for name in tensors) or 0}}};
    const int64_t sizes[] = {{{", ".join(sizes) or 0}}};
    return {LAUNCH}({symbol}, {symbol}_workspace, tensors, sizes, threads, fault);
}}
"""


def _describe(interface: Interface) -> str:
    lines = [
        interface.name,
        *(f"  {p.role} {p.tensor.name}: {p.tensor.type}{list(p.tensor.shape)}" for p in interface.parameters),
        *(f"  requires {requirement.condition}" for requirement in interface.requirements),
        *(
            f"  site {n}: {f'dimension {site.dimension} of ' * (site.dimension >= 0)}{site.tensor}"
            for n, site in enumerate(interface.sites)
        ),
    ]
    return "/* " + "\n * ".join(re.sub(r"(?<=\*)/|/(?=\*)", " / ", line) for line in lines) + "\n */"


def _identifier(prefix: str, name: str, position: int) -> str:
    """The prefix keeps it clear of C's keywords. A name that C can't spell gives way to the position."""
    return f"{prefix}_{name if name.isascii() and name.isidentifier() else position}"


def _pointer(parameter: Parameter) -> str:
    type = parameter.tensor.type
    element = _FLOATS.get(type) or f"{'' if type.is_signed else 'u'}int{type.bits}_t"
    return f"{'const ' if parameter.role == 'in' else ''}{element} *"
