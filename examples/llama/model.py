"""A Llama-family model from a GGUF file: `Llama(path).feed(tokens)` gives the logits of the next token."""

from __future__ import annotations

import math
import mmap
import os
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import ArrayLike, NDArray

import akg

SOURCE = Path(__file__).with_name("llama.akg")
FORMATS = ("F32", "F16", "Q8_0", "Q4_0", "Q5_0", "Q4_K", "Q6_K")
ROLES = ("attn_norm", "attn_q", "attn_k", "attn_v", "attn_output", "ffn_norm", "ffn_gate", "ffn_up", "ffn_down")
LONGEST_STEP = 512  # tokens; the workspace grows with them
LARGEST_STACK = 1 << 28  # weights that are packed at once

STEP = """
import {source}
op step(tokens: i64[L], past: i64[P], {parameters}) -> (logits) {{
  x = embed(tokens, table)
  {layers}
  logits = predict(x, norm, output, {eps})
}}"""


class Stored:
    """Tensors of one shape, stacked. They are read only while akg packs them, so memory holds one copy."""

    def __init__(self, path: Path, tensors: Sequence[gguf.ReaderTensor], is_stacked: bool = True) -> None:
        self.path, self.offsets = path, [tensor.data_offset for tensor in tensors]
        data, (_, block_bytes) = tensors[0].data, gguf.GGML_QUANT_SIZES[tensors[0].tensor_type]
        if data.ndim > 1:
            data = data.reshape(len(data), -1, block_bytes if data.dtype == np.uint8 else data.shape[1])
        self.dtype, self.shape = data.dtype, (len(tensors), *data.shape) if is_stacked else data.shape

    def __array__(self, dtype: Any = None, copy: Any = None) -> NDArray[Any]:
        # A mapping goes back to the system when it is dropped, where malloc would keep much of the memory.
        array = np.ndarray(self.shape, self.dtype, mmap.mmap(-1, math.prod(self.shape) * self.dtype.itemsize))
        with self.path.open("rb") as file:
            for part, offset in zip(array.reshape(len(self.offsets), -1), self.offsets, strict=True):
                file.seek(offset)
                file.readinto(part)
        return array


class Llama:
    def __init__(self, path: str | os.PathLike[str], context: int = 2048, **options: Any) -> None:
        """The cache holds `context` tokens. The options are those of `akg.load`."""
        path = Path(path)
        settings, tensors = read(path)
        heads, eps = settings["attention.head_count"], settings["attention.layer_norm_rms_epsilon"]
        width = settings.get("attention.key_length", settings["embedding_length"] // heads)
        groups, panels = settings.get("attention.head_count_kv", heads), -(-context // 32)
        frequencies = settings.get("rope.freq_base", 10000.0) ** (np.arange(0, width, 2) / -width)
        if "rope_freqs.weight" in tensors:
            frequencies /= tensors["rope_freqs.weight"].data

        # A step reads only a few rows of the table, so that stays in the file.
        table = Stored(path, [tensors["token_embd.weight"]], False)
        self._state = {"table": np.asarray(np.memmap(path, table.dtype, "r", table.offsets[0], table.shape))}
        weights = {
            "frequencies": frequencies,
            "norm": Stored(path, [tensors["output_norm.weight"]], False),
            "output": Stored(path, [tensors.get("output.weight", tensors["token_embd.weight"])], False),
        }
        calls = []
        for n, run in enumerate(runs_of_layers(tensors, settings["block_count"])):
            self._state[f"keys{n}"] = np.zeros((len(run), groups, panels, width, 32), np.float16)
            self._state[f"values{n}"] = np.zeros((len(run), groups, -(-width // 32), 32 * panels, 32), np.float16)
            stacks = {f"{role}{n}": Stored(path, [layer[role] for layer in run]) for role in ROLES}
            calls.append(f"layers(x, past, frequencies, keys{n}, values{n}, {', '.join(stacks)}, {eps})")
            weights |= stacks

        parameters = ", ".join(declaration(name, array) for name, array in (self._state | weights).items())
        source = STEP.format(source=f'"{SOURCE}"', parameters=parameters, layers="; ".join(calls), eps=eps)
        shared = {name: akg.Weight(array) for name, array in weights.items()}
        # One instance for a single token and one for any number. Both serve every position, with the same weights.
        self._decode, self._prompt = (
            akg.loads(source, dynamic=sizes, **options).step.with_weights(shared) for sizes in (["P"], ["P", "L"])
        )
        self._history, self._length = np.zeros(context, np.int64), 0
        for step, count in (self._decode, 1), (self._prompt, 2):
            step.instance_for(np.zeros(count, np.int64), self._history[:0], *self._state.values())

    def reset(self) -> None:
        """Empties the cache."""
        self._length = 0

    def feed(self, tokens: ArrayLike) -> NDArray[np.float32]:
        """Adds the tokens to the cache, and gives the logits after the last one."""
        tokens, room = np.asarray(tokens), len(self._history) - self._length
        if tokens.ndim != 1 or not len(tokens) or tokens.dtype.kind not in "iu":
            raise ValueError(f"feed takes a list of one or more integers, not {tokens.dtype}{list(tokens.shape)}")
        if len(tokens) > room:
            raise ValueError(f"the cache has room for {room} more tokens, not {len(tokens)}; call reset()")
        end = self._length + len(tokens)
        self._history[self._length : end] = tokens
        for start in range(self._length, end, LONGEST_STEP):
            new = self._history[start : min(start + LONGEST_STEP, end)]
            step = self._decode if len(new) == 1 else self._prompt
            logits: NDArray[np.float32] = step(new, self._history[:start], *self._state.values())
        self._length = end
        return logits


def declaration(name: str, array: Any) -> str:
    role = "inout " if name.startswith(("keys", "values")) else ""
    return f"{role}{name}: {array.dtype.kind}{8 * array.dtype.itemsize}{list(array.shape)}"


def read(path: Path) -> tuple[dict[str, Any], dict[str, gguf.ReaderTensor]]:
    """The file's settings and tensors. Whatever llama.akg would ignore or misread is refused."""
    try:
        reader = gguf.GGUFReader(path)
    except (ValueError, IndexError) as error:
        raise ValueError(f"{path} is cut short, or is no GGUF file: {error}") from None
    if (architecture := reader.fields["general.architecture"].contents()) != "llama":
        raise ValueError(f"{path} holds a model of the architecture {architecture}, not llama")
    settings = {
        key.removeprefix("llama."): f.contents() for key, f in reader.fields.items() if key.startswith("llama.")
    }
    if (scaling := settings.get("rope.scaling.type", "none")) != "none":
        raise ValueError(f"{path} scales its rotary angles by the method {scaling}, which llama.akg lacks")
    known = {*ROLES, "token_embd", "output_norm", "output", "rope_freqs"}
    for tensor in reader.tensors:
        if tensor.name.removesuffix(".weight").rpartition(".")[2] not in known:
            raise ValueError(f"{path} has the tensor {tensor.name}, which llama.akg has no use for")
        if (format := tensor.tensor_type.name) not in FORMATS:
            raise ValueError(f"{path} stores {tensor.name} as {format}, which is none of {', '.join(FORMATS)}")
    return settings, {tensor.name: tensor for tensor in reader.tensors}


def runs_of_layers(tensors: dict[str, gguf.ReaderTensor], count: int) -> list[list[dict[str, gguf.ReaderTensor]]]:
    """Neighbouring layers with the same formats make one loop. Most files have one such run."""
    layers = [{role: tensors[f"blk.{n}.{role}.weight"] for role in ROLES} for n in range(count)]
    most = max(1, LARGEST_STACK // max(int(tensor.n_elements) for tensor in layers[0].values()))
    runs = [list(run) for _, run in groupby(layers, lambda layer: [each.tensor_type for each in layer.values()])]
    return [run[start : start + most] for run in runs for start in range(0, len(run), most)]
