"""The ONNX files that the benchmarks run, with their inputs. Each is downloaded, or made in a given folder."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

Inputs = dict[str, Any]

TOLERANCE = 1e-3  # of the norm of the result
QUANTISED_TOLERANCE = 1.3  # times the distance of ONNX Runtime's result from the float model's


@dataclass(frozen=True)
class Model:
    path: str
    inputs: Inputs
    float_path: str | None = None
    """The model that this one was quantised from."""

    def outputs(self) -> list[Any]:
        """ONNX Runtime's."""
        import onnxruntime

        return list(onnxruntime.InferenceSession(self.path).run(None, self.inputs))

    def right_answer(self) -> tuple[Any, float]:
        """The first output, and how far from it a result may be."""
        result = self.outputs()[0]
        if self.float_path is None:
            return result, float(TOLERANCE * np.linalg.norm(result))
        exact = Model(self.float_path, self.inputs).outputs()[0]
        return exact, float(QUANTISED_TOLERANCE * np.linalg.norm(result - exact))


def minilm(batch: int, length: int, file: str = "model") -> Model:
    from huggingface_hub import hf_hub_download

    tokens = np.random.default_rng(0).integers(1000, 30000, (batch, length))
    inputs = {"input_ids": tokens, "attention_mask": np.ones_like(tokens), "token_type_ids": np.zeros_like(tokens)}
    return Model(hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{file}.onnx"), inputs)


def minilm_int8(folder: Path) -> Model:
    original = minilm(2, 128)
    return Model(minilm(2, 128, "model_quantized").path, original.inputs, original.path)


def minilm_int4(folder: Path) -> Model:
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    original, path = minilm(1, 16), str(folder / "minilm_int4.onnx")
    quantiser = MatMulNBitsQuantizer(original.path, block_size=32, is_symmetric=True, accuracy_level=4)
    quantiser.process()
    quantiser.model.save_model_to_file(path)
    return Model(path, original.inputs, original.path)


def image_model(name: str, folder: Path) -> Model:
    import torch
    import transformers

    torch.manual_seed(0)
    if name == "resnet50":
        network = transformers.ResNetModel.from_pretrained("microsoft/resnet-50")
    else:
        network = transformers.MobileNetV2Model(transformers.MobileNetV2Config())
        for layer in network.modules():
            if isinstance(layer, torch.nn.Conv2d):
                torch.nn.init.kaiming_normal_(layer.weight)  # or the activations would vanish
    image, path = torch.randn(1, 3, 224, 224), str(folder / f"{name}.onnx")
    torch.onnx.export(network.eval(), (image,), path, input_names=["x"], external_data=False, verbose=False)
    return Model(path, {"x": image.numpy()})


def resnet50_int8(folder: Path) -> Model:
    from onnxruntime import quantization

    original, path = image_model("resnet50", folder), str(folder / "resnet50_int8.onnx")
    samples = [original.inputs]

    class Calibration(quantization.CalibrationDataReader):
        def get_next(self) -> Inputs | None:
            return samples.pop() if samples else None

    # With weights of 7 bits, no peer saturates on a processor that lacks VNNI.
    settings = {"per_channel": True, "reduce_range": True, "activation_type": quantization.QuantType.QUInt8}
    quantization.quantize_static(original.path, path, Calibration(), **settings)
    return Model(path, original.inputs, original.path)


def piper(folder: Path) -> Model:
    from huggingface_hub import hf_hub_download

    path = hf_hub_download("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
    phonemes, without_noise = np.random.default_rng(0).integers(3, 60, (1, 40)), np.array([0, 1, 0], np.float32)
    return Model(path, {"input": phonemes, "input_lengths": np.array([40]), "scales": without_noise})


MODELS: dict[str, Callable[[Path], Model]] = {
    "minilm": lambda folder: minilm(2, 128),
    "minilm_query": lambda folder: minilm(1, 16),
    "resnet50": lambda folder: image_model("resnet50", folder),
    "mobilenet": lambda folder: image_model("mobilenet", folder),
    "piper": piper,
    "minilm_int8": minilm_int8,
    "minilm_int4": minilm_int4,
    "resnet50_int8": resnet50_int8,
}
