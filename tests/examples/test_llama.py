"""The Llama example, on a tiny model made on the spot, agrees with the formulas in NumPy."""

import runpy
from pathlib import Path

import gguf
import numpy as np
import pytest
from scheduled import normal, softmax

import akg
from akg.runtime.scope import Scope

FOLDER = Path(__file__).parents[2] / "examples/llama"
Llama = runpy.run_path(str(FOLDER / "model.py"))["Llama"]
write_gguf = runpy.run_path(str(FOLDER / "convert.py"))["write_gguf"]

LAYERS, FEATURES, HEADS, GROUPS, WIDTH, INNER, WORDS = 2, 64, 4, 2, 16, 96, 50
CONFIG = {"num_hidden_layers": LAYERS, "hidden_size": FEATURES, "num_attention_heads": HEADS}
CONFIG |= {"intermediate_size": INNER, "vocab_size": WORDS, "max_position_embeddings": 48}
CONFIG |= {"num_key_value_heads": GROUPS, "rope_theta": 500.0, "rms_norm_eps": 1e-5}
MATRICES = {
    **dict.fromkeys(["self_attn.q_proj", "self_attn.o_proj"], (FEATURES, FEATURES)),
    **dict.fromkeys(["self_attn.k_proj", "self_attn.v_proj"], (GROUPS * WIDTH, FEATURES)),
    **dict.fromkeys(["mlp.gate_proj", "mlp.up_proj"], (INNER, FEATURES)),
    "mlp.down_proj": (FEATURES, INNER),
}
NORMS = dict.fromkeys(["input_layernorm", "post_attention_layernorm"], (FEATURES,))
SHAPES = {"embed_tokens": (WORDS, FEATURES), "norm": (FEATURES,)}
SHAPES |= {f"layers.{n}.{name}": shape for n in range(LAYERS) for name, shape in (MATRICES | NORMS).items()}
WEIGHTS = {
    f"model.{name}.weight": normal(*shape, seed=n) / 8 + (len(shape) == 1)
    for n, (name, shape) in enumerate(SHAPES.items())
}
NAMES = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, LAYERS)


def format_of(name):
    return {"token_embd": "Q8_0", "ffn_down": "Q4_0", "attn_v": "Q5_0"}.get(name.split(".")[-2], "F16")


def weight(name):
    """Its values in the file."""
    array = WEIGHTS[key := f"model.{name}.weight"]
    format = gguf.GGMLQuantizationType[format_of(NAMES.get_name(key, [".weight"])) if array.ndim == 2 else "F32"]
    return gguf.dequantize(gguf.quantize(array, format), format).astype(np.float64)


def logits_of(tokens):
    """After each token, as transformers computes them."""
    count = len(tokens)
    angles = np.arange(count)[:, None] * CONFIG["rope_theta"] ** (np.arange(0, WIDTH, 2) / -WIDTH)

    def norm(x, name):
        return x / np.sqrt(np.mean(x * x, -1, keepdims=True) + 1e-5) * weight(name)

    def heads(x):
        x = x.reshape(count, -1, WIDTH).swapaxes(0, 1)
        return x.repeat(HEADS // len(x), 0)

    def rotated(x):
        a, b = np.split(heads(x), 2, -1)
        return np.concatenate([a * np.cos(angles) - b * np.sin(angles), a * np.sin(angles) + b * np.cos(angles)], -1)

    x = weight("embed_tokens")[tokens]
    for n in range(LAYERS):
        q, o, k, v, gate, up, down = (weight(f"layers.{n}.{name}").T for name in MATRICES)
        h = norm(x, f"layers.{n}.input_layernorm")
        scores = rotated(h @ q) @ rotated(h @ k).swapaxes(1, 2) / np.sqrt(WIDTH)
        attended = softmax(np.where(np.tri(count), scores, -np.inf)) @ heads(h @ v)
        x = x + attended.swapaxes(0, 1).reshape(count, -1) @ o
        h = norm(x, f"layers.{n}.post_attention_layernorm")
        x = x + (h @ gate / (1 + np.exp(-h @ gate)) * (h @ up)) @ down
    return norm(x, "norm") @ weight("embed_tokens").T


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    write_gguf(path := tmp_path_factory.mktemp("llama") / "tiny.gguf", CONFIG, WEIGHTS, format_of)
    return Llama(path, context=48)


def test_any_lengths_agree_with_the_formulas_and_need_no_compile(llama, monkeypatch):
    monkeypatch.delattr(Scope, "instance")
    want = logits_of(tokens := np.random.default_rng(0).integers(0, WORDS, 48))
    for ends in [1, 2, 31, 32, 33, 48], [40, 41]:
        llama.reset()
        for start, end in zip([0, *ends], ends, strict=False):
            error = np.linalg.norm(llama.feed(tokens[start:end]) - want[end - 1])
            assert error < 0.03 * np.linalg.norm(want[end - 1])  # activations are rounded to 8 bits


def test_a_refused_step_leaves_the_cache_as_it_was(llama):
    llama.reset()
    want = llama.feed([3]), llama.feed([4])
    llama.reset()
    llama.feed([3])
    with pytest.raises(akg.BoundsError, match="index 50 is out of range"):
        llama.feed([WORDS])
    with pytest.raises(ValueError, match="room for 47 more tokens, not 48"):
        llama.feed([1] * 48)
    with pytest.raises(ValueError, match="one or more integers"):
        llama.feed([])
    np.testing.assert_array_equal(llama.feed([4]), want[1])


def test_a_format_that_the_source_lacks_is_refused(tmp_path):
    write_gguf(tmp_path / "other.gguf", CONFIG, WEIGHTS, lambda name: "Q4_1")
    with pytest.raises(ValueError, match=r"stores token_embd\.weight as Q4_1"):
        Llama(tmp_path / "other.gguf")


def test_a_config_of_transformers_5_converts(tmp_path):
    config, path = {key: value for key, value in CONFIG.items() if key != "rope_theta"}, tmp_path / "new.gguf"
    write_gguf(path, config | {"rope_parameters": {"rope_theta": 700.0, "rope_type": "default"}}, WEIGHTS, format_of)
    assert gguf.GGUFReader(path).fields["llama.rope.freq_base"].contents() == 700
    with pytest.raises(ValueError, match="scales its rotary angles"):
        write_gguf(path, config | {"rope_parameters": {"rope_theta": 700.0, "rope_type": "llama3"}}, WEIGHTS, format_of)


@pytest.mark.parametrize("length", [0, 10, 300, -5000])
def test_a_truncated_file_is_named(tmp_path, length):
    write_gguf(path := tmp_path / "cut.gguf", CONFIG, WEIGHTS, format_of)
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(ValueError, match=r"cut\.gguf is cut short"):
        Llama(path)
