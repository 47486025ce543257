"""Checks the speech model Kokoro against ONNX Runtime. Needs onnxruntime and huggingface_hub.

    python benchmarks/kokoro.py [TOKENS...]

Its waveform cannot be compared directly. The model turns its pitch into sines of thousands of radians, and then takes
the phase of every bin of their STFT, also of bins that hold only rounding noise. So ONNX Runtime's own result moves far
when an input changes in its last bit, which this script shows. It cuts the model at those two places, gives each part
ONNX Runtime's inputs, and compares what comes out.
"""

import sys
from typing import Any

import numpy as np
import onnx
import onnxruntime
from huggingface_hub import hf_hub_download

import akg

PITCH = "/decoder/decoder/Unsqueeze_output_0"
SPECTRUM = "/decoder/decoder/generator/STFT_output_0"
POLAR_SPECTRUM = "/decoder/decoder/generator/Concat_3_output_0"
TOLERANCE = 1e-3


def distance(got: Any, wanted: Any) -> float:
    return float(np.linalg.norm(got - wanted) / np.linalg.norm(wanted)) if got.shape == wanted.shape else np.inf


def floats(name: str, *shape: Any) -> onnx.ValueInfoProto:
    return onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)


def main() -> int:
    model = onnx.load(hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"))
    cuts = [floats(PITCH, 1, 1, "frames"), floats(POLAR_SPECTRUM, 1, 22, "windows")]
    model.graph.output.extend([floats(SPECTRUM, 1, "windows", 11, 2), *cuts])
    session = onnxruntime.InferenceSession(model.SerializeToString())
    for cut, output in zip(cuts, model.graph.output[2:], strict=True):
        output.name = next(node for node in model.graph.node if cut.name in node.output).output[0] = f"own {cut.name}"
    model.graph.input.extend(cuts)
    ours, rng, worst = akg.from_onnx(model), np.random.default_rng(0), 0.0
    for length in map(int, sys.argv[1:] or [8, 30]):
        style = rng.standard_normal((1, 256), np.float32) / 10
        inputs = {"input_ids": rng.integers(3, 60, (1, length)), "style": style, "speed": np.ones(1, np.float32)}
        waveform, spectrum, pitch, polar = session.run(None, inputs)
        nudged = session.run(None, inputs | {"style": np.nextafter(style, np.float32(1))})[0]
        results = ours(**inputs, **{PITCH: pitch, POLAR_SPECTRUM: polar})
        errors = list(map(distance, results, (waveform, spectrum, pitch)))
        print(f"{length} tokens: ONNX Runtime's waveform moves by {distance(nudged, waveform):.1e} when nudged")
        print("  relative errors: waveform {:.1e}, STFT {:.1e}, pitch {:.1e}".format(*errors))
        worst = np.max([worst, *errors])
    return int(not worst < TOLERANCE)


if __name__ == "__main__":
    sys.exit(main())
