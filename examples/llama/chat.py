"""Chats with a model of the Hugging Face Hub, which it downloads and converts once. An empty line ends the chat."""

from __future__ import annotations

import argparse
import json
import sys
from pathlib import Path

import ml_dtypes  # noqa: F401  (it lets NumPy read bf16 weights)
import platformdirs
from convert import write_gguf
from huggingface_hub import hf_hub_download
from model import Llama
from safetensors.numpy import load_file
from transformers import AutoTokenizer, TextStreamer


def converted(name: str, format: str) -> Path:
    path = platformdirs.user_cache_path("akg-llama", ensure_exists=True) / f"{name.replace('/', '--')}.{format}.gguf"
    if not path.exists():
        config = json.loads(Path(hf_hub_download(name, "config.json")).read_bytes())
        write_gguf(path, config, load_file(hf_hub_download(name, "model.safetensors")), lambda _: format)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="its name on the Hub")
    parser.add_argument("--format", default="Q8_0", choices=["F16", "Q8_0", "Q5_0", "Q4_0"])
    parser.add_argument("--gguf", type=Path, help="a file of that model to use as it is")
    parser.add_argument("--longest", type=int, default=256, help="the tokens in a reply, at most")
    options = parser.parse_args()
    tokenizer = AutoTokenizer.from_pretrained(options.model)
    llama = Llama(options.gguf or converted(options.model, options.format))
    streamer, messages, seen = TextStreamer(tokenizer, skip_special_tokens=True), [], []

    while print("> ", end="", flush=True) or (line := sys.stdin.readline().strip()):
        messages.append({"role": "user", "content": line})
        prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)
        if prompt[: len(seen)] != seen:  # a reply may be split into other tokens than those it was made of
            llama.reset()
            seen = []
        new, reply = prompt[len(seen) :], []
        while len(reply) < options.longest:
            token = llama.feed(new).argmax(keepdims=True)
            seen += new
            if (new := token.tolist()) == [tokenizer.eos_token_id]:
                break
            streamer.put(token)
            reply += new
        streamer.end()
        messages.append({"role": "assistant", "content": tokenizer.decode(reply)})


if __name__ == "__main__":
    try:
        main()
    except (OSError, ValueError) as error:
        sys.exit(f"chat.py: {error}")
