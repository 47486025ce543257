import re
from functools import cache
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest

from akg.backends.gpu.nvrtc import compile_source
from akg.backends.gpu.sim import SimulationError, Simulator, counting

COPY = "start_copy(tile + 4 * t, x + 4 * t, true); commit_copies();"
# Each kernel as it should be, then the text to replace to plant a bug, and what the report must say.
PLANTED = {
    "no barrier before a read": (
        "tile[t] = x[t]; __syncthreads(); y[t] = tile[63 - t];",
        ("__syncthreads();", ""),
        "race: read after write .* in shared memory, at `ld.shared",
    ),
    "no barrier before a write": (
        "tile[t] = x[t]; __syncthreads(); y[t] = tile[63 - t]; /**/__syncthreads(); tile[t] = 0;",
        ("/**/__syncthreads();", ""),
        "race: write after read .* in shared memory, at `st.shared",
    ),
    "a write by one of several readers": (
        "y[t] = tile[0]; __syncthreads(); if (t == 63) tile[0] = 1;",
        ("__syncthreads();", ""),
        "race: write after read",
    ),
    "an update that is not atomic": ("y[t] += x[t];", ("y[t]", "y[t / 2]"), "race: .* in allocation 1, at `st.global"),
    "blocks that share an element": ("y[t] = x[t];", ("y[t]", "(y - 64 * blockIdx.x)[t]"), "race: write after write"),
    "a barrier between blocks": (
        "y[t] = x[t]; __syncthreads(); x[t] = y[63 - t];",
        ("y[63 - t]", "y[blockIdx.x ? -1 : 63]"),
        "race: read after write",
    ),
    "a lax wait for a copy": (
        COPY + "await_copies<0>(); __syncthreads(); y[t] = tile[t];",
        ("<0>", "<1>"),
        "race: read after write",
    ),
    "a wait with no barrier": (
        COPY + "await_copies<0>(); __syncthreads(); y[t] = tile[t];",
        ("__syncthreads();", ""),
        "race: read after write",
    ),
    "a global overrun": ("y[t] = x[t];", ("y[t]", "y[t + 1]"), "out of bounds: 4 bytes at 512 in allocation 1"),
    "a global underrun": ("y[t] = x[t];", ("x[t]", "x[t - 1]"), "out of bounds: 4 bytes at -4 in allocation 0"),
    "a shared overrun": ("tile[t + 192] = x[t];", ("192", "193"), "out of bounds: 4 bytes at 1024 in shared memory"),
    "a misaligned vector": ("y[t] = sum(load<4>(x + 4 * t));", ("4 * t", "2 * t"), "misaligned: 16 bytes at 8"),
    "a barrier that some threads miss": (
        "if (t < 64) { __syncthreads(); y[t] = 1; } else { y[t] = __shfl_xor_sync(~0u, x[t], 1); }",
        ("t < 64", "t < 16"),
        "deadlock",
    ),
}
TRAFFIC = {
    "coalesced": ("y[t] = x[t];", 1, 0),
    "every other element": ("y[t] = x[2 * t];", 2 / 3, 0),
    "a row": ("tile[t] = x[t];", 1, 0),
    "a broadcast": ("y[t] = tile[0];", 1, 0),
    "a stride of four banks": ("tile[4 * t] = x[t];", 1, 3 * 4),
    "whole vectors": ("store(tile + 4 * t, load<4>(x + 4 * t));", 1, 0),
}
BODIES = [
    *(body for body, _, _ in (*PLANTED.values(), *TRAFFIC.values())),
    *(body.replace(*change) for body, change, _ in PLANTED.values()),
]


@cache
def ptx():
    headers = [files("akg.backends.gpu.codegen") / f"{name}.cuh" for name in ("numbers", "blocks", "matrices")]
    source = "".join(header.read_text() for header in headers)
    source += "INLINE f32 sum(Pack<f32, 4> p) { return p.at[0] + p.at[1] + p.at[2] + p.at[3]; }"
    for number, body in enumerate(BODIES):
        source += f"""extern "C" __global__ void kernel{number}(f32* x, f32* y) {{
            const int t = threadIdx.x; f32* tile = (f32*)shared;
            x += 256 * blockIdx.x; y += 64 * blockIdx.x; {body} }}"""
    return compile_source(source, "compute_80").ptx.decode()


def launch(body, code=None):
    device = Simulator(code or ptx())
    device.launch(f"kernel{BODIES.index(body)}", 2, 64, 1024, [device.allocate(2048), device.allocate(512)])


@pytest.mark.parametrize("name", PLANTED)
def test_a_planted_bug_is_reported_and_the_sound_kernel_is_not(name):
    body, change, report = PLANTED[name]
    launch(body)
    with pytest.raises(SimulationError, match=report):
        launch(body.replace(*change))


@pytest.mark.parametrize("name", TRAFFIC)
def test_sectors_and_bank_conflicts_are_counted(name):
    body, sector_use, conflicts = TRAFFIC[name]
    with counting() as counters:
        launch(body)
    assert counters.sectors > 0
    assert (counters.sector_use, counters.bank_conflicts) == (pytest.approx(sector_use), conflicts)


@pytest.mark.parametrize("opcode", ["add.rn.sat.f32", "add.rna.f32", "testp.f32", "add.rz.f64"])
def test_an_unknown_instruction_or_modifier_is_refused(opcode):
    with pytest.raises(SimulationError, match=f"does not know the instruction `{opcode}"):
        launch("y[t] += x[t];", ptx().replace("add.rn.f32", opcode))


def test_tensor_cores_work_as_triton_expects():
    code = Path(__file__).with_name("triton_matmul.ptx").read_text()
    random, device = np.random.default_rng(0), Simulator(code)
    a, b = (random.standard_normal(shape).astype(np.float16) for shape in ((64, 128), (128, 64)))
    c = np.zeros((64, 64), np.float32)
    addresses = [device.allocate(array.nbytes) for array in (a, b, c)]
    device.upload(addresses[0], a)
    device.upload(addresses[1], b)
    device.launch("matmul", 1, 128, int(re.search(r"Shared bytes: (\d+)", code)[1]), [*addresses, 0, 0])
    device.download(c, addresses[2])
    assert all(opcode in code for opcode in ("mma.sync", "ldmatrix", ".trans", "cp.async"))
    np.testing.assert_allclose(c, a.astype(np.float64) @ b.astype(np.float64), rtol=0, atol=1e-5)
