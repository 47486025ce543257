"""The C header of a build."""

from __future__ import annotations

import re
from collections.abc import Sequence

from akg.backends.cpu.abi import Status
from akg.backends.cpu.descriptions import Export
from akg.backends.cpu.runtime.launch import LAUNCH
from akg.backends.cpu.runtime.models import CALL, CLOSE, OPEN, RUN
from akg.dsl.ir.program import Interface, Parameter, Requirement
from akg.dsl.ir.types import Type

_FLOATS = {Type.F16: "uint16_t", Type.BF16: "uint16_t", Type.F32: "float", Type.F64: "double"}
_LONGEST_CONDITION = 200  # characters. The bound on the size of a model's workspace may have thousands

_MESSAGES = {
    Status.DONE: "done",
    Status.OUT_OF_BOUNDS: "a subscript was out of range, so the outputs are unspecified",
    Status.BAD_SIZES: "a size or dimension is negative, or a requirement does not hold",
    Status.NO_MEMORY: "out of memory",
    Status.UNREADABLE_WEIGHTS: "the weights file cannot be opened or mapped",
    Status.DAMAGED_WEIGHTS: "the weights file is damaged, or is no weights file",
    Status.OTHER_BUILD: "the weights file belongs to another build or another model",
    Status.WRONG_MODEL: "the model is NULL, or was opened as another model",
    Status.UNSUPPORTED_PROCESSOR: "this processor lacks features that the kernels need",
}
_STATUSES = ",\n".join(f"    /* {text} */\n    AKGRT_{status.name} = {status}" for status, text in _MESSAGES.items())
_CASES = "\n".join(f'    case AKGRT_{status.name}: return "{text}";' for status, text in _MESSAGES.items())

_OPENING = f"""\
 *
 * Each kernel has a function call_<symbol>, which takes:
 *   - its tensors: dense, row-major and aligned to their element. One that is written overlaps no other.
 *     f16 and bf16 are passed as their bits, and a bool is a byte that holds 0 or 1;
 *   - its dynamic sizes;
 *   - the number of threads, or 0 for one on each processor;
 *   - where to describe a failed bounds check, or NULL.
 * It returns a status. Any thread may call it at any time. Link with -lakg -pthread.
 *
 * Each model has these functions instead:
 *   - open_<symbol> maps and checks the weights file. If that fails, the model is set to NULL;
 *   - run_<symbol> takes the model, and then the same as a kernel. Several threads may run one model at once;
 *   - close_<symbol> frees the model, which may be NULL;
 *   - shapes_<symbol> gives the shapes of the outputs that depend on the sizes, if there are such outputs.
 */
#ifndef AKGRT_H
#define AKGRT_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

enum {{
{_STATUSES}
}};

static inline const char *akgrt_message(int status) {{
    switch (status) {{
{_CASES}
    default: return "unknown status";
    }}
}}

/* At the check numbered `site` in the kernel's comment, `index` was not in [0, size). */
typedef struct {{
    int64_t site, index, size;
}} akgrt_fault;

typedef struct akgrt_model akgrt_model;

/* What the functions below are made of. */
typedef int32_t akgrt_kernel(void **tensors, const int64_t *sizes, void *workspace, void *call);
typedef int64_t akgrt_measure(const int64_t *sizes, int64_t workers);
typedef struct akgrt_description akgrt_description;
int32_t {LAUNCH}(akgrt_kernel *, akgrt_measure *, void **tensors, const int64_t *sizes, int64_t threads,
                     akgrt_fault *fault);
int32_t {CALL}(const akgrt_description *, void **tensors, const int64_t *sizes, int64_t threads, akgrt_fault *fault);
int32_t {OPEN}(const akgrt_description *, const char *path, akgrt_model **model);
int32_t {RUN}(const akgrt_description *, const akgrt_model *model, void **tensors, const int64_t *sizes,
                  int64_t threads, akgrt_fault *fault);
void {CLOSE}(akgrt_model *model);
"""
_CLOSING = "#ifdef __cplusplus\n}\n#endif\n#endif\n"


def write_header(exports: Sequence[Export], targets: str) -> str:
    opening = f"/* Kernels that akg built for {targets}.\n{_OPENING}"
    return "\n".join([opening, *(_describe(export.interface) + _declare(export) for export in exports), _CLOSING])


def _declare(export: Export) -> str:
    symbol, description = export.symbol, export.description
    if not export.has_description:
        declarations = f"akgrt_kernel {symbol};\nakgrt_measure {symbol}_workspace;\n"
        return declarations + _caller(f"call_{symbol}(", f"{LAUNCH}({symbol}, {symbol}_workspace", export.interface)
    declaration = f"extern const akgrt_description {description};\n"
    if not export.is_model:
        return declaration + _caller(f"call_{symbol}(", f"{CALL}(&{description}", export.interface)
    run = _caller(f"run_{symbol}(const akgrt_model *model, ", f"{RUN}(&{description}, model", export.interface)
    return f"""\
{declaration}\
static inline int open_{symbol}(const char *path, akgrt_model **model) {{
    return {OPEN}(&{description}, path, model);
}}
{run}\
static inline void close_{symbol}(akgrt_model *model) {{
    {CLOSE}(model);
}}
{_shapes_caller(export) if export.dynamic_outputs else ""}"""


def _caller(head: str, callee: str, interface: Interface) -> str:
    """`head` and `callee` are the function and the one that it calls, each with its first parameters."""
    tensors, sizes = _tensor_names(interface), _size_names(interface)
    parameters = [f"{_pointer(p)}{name}" for p, name in zip(interface.parameters, tensors, strict=True)]
    parameters += [*(f"int64_t {name}" for name in sizes), "int threads", "akgrt_fault *fault"]
    return f"""\
static inline int {head}{", ".join(parameters)}) {{
    void *tensors[] = {{{", ".join(f"(void *){name}" for name in tensors) or 0}}};
    const int64_t sizes[] = {{{", ".join(sizes) or 0}}};
    return {callee}, tensors, sizes, threads, fault);
}}
"""


def _shapes_caller(export: Export) -> str:
    sizes, outputs = _size_names(export.interface), export.dynamic_outputs
    shapes = {_identifier("shape", output.name, n): len(output.shape) for n, output in enumerate(outputs)}
    parameters = [*(f"int64_t {name}" for name in sizes), *(f"int64_t {name}[{rank}]" for name, rank in shapes.items())]
    return f"""\
akgrt_kernel {export.shapes_function};
static inline int shapes_{export.symbol}({", ".join(parameters)}) {{
    void *tensors[] = {{{", ".join(shapes)}}};
    const int64_t sizes[] = {{{", ".join(sizes)}}};
    return {export.shapes_function}(tensors, sizes, 0, 0);
}}
"""


def _describe(interface: Interface) -> str:
    lines = [
        interface.name,
        *(f"  {p.role} {p.tensor.name}: {p.tensor.type}{list(p.tensor.shape)}" for p in interface.parameters),
        *map(_describe_requirement, interface.requirements),
        *(
            f"  site {n}: {f'dimension {site.dimension} of ' * (site.dimension >= 0)}{site.tensor}"
            + f", at {site.span}" * (not site.span.line)  # the node of a model
            for n, site in enumerate(interface.sites)
        ),
    ]
    return "/* " + "\n * ".join(re.sub(r"(?<=\*)/|/(?=\*)", " / ", line) for line in lines) + "\n */\n"


def _describe_requirement(requirement: Requirement) -> str:
    condition = str(requirement.condition)
    # The compiler's own bounds on sizes are computed in floats, and their formulas tell a caller nothing.
    if len(condition) > _LONGEST_CONDITION or "abs(f64(" in condition:
        return f"  fails if {requirement.message}"
    return f"  requires {condition}"


def _tensor_names(interface: Interface) -> list[str]:
    return [_identifier(p.role, p.tensor.name, n) for n, p in enumerate(interface.parameters)]


def _size_names(interface: Interface) -> list[str]:
    return [_identifier("size", size.name, n) for n, size in enumerate(interface.sizes)]


def _identifier(prefix: str, name: str, position: int) -> str:
    """The prefix keeps it clear of C's keywords. A name that C can't spell gives way to the position."""
    return f"{prefix}_{name if name.isascii() and name.isidentifier() else position}"


def _pointer(parameter: Parameter) -> str:
    type = parameter.tensor.type
    element = _FLOATS.get(type) or f"{'' if type.is_signed else 'u'}int{type.bits}_t"
    return f"{'const ' if parameter.role == 'in' else ''}{element} *"
