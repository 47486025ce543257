"""The ONNX operators that akg translates."""

from akg.importers.onnx import (
    fused_attention,
    fused_layers,
    indexing,
    inlining,
    movement,
    normalization,
    pointwise,
    pooling,
    products,
    quantization,
    random,
    recurrent,
    reductions,
    resizing,
    runtime_quantization,
    sampling,
    selection,
    signals,
    slicing,
    windows,
)

_MODULES = (
    indexing,
    movement,
    normalization,
    pointwise,
    pooling,
    products,
    quantization,
    random,
    recurrent,
    reductions,
    resizing,
    sampling,
    selection,
    signals,
    slicing,
    windows,
)
CONVERTERS = {name: converter for module in _MODULES for name, converter in module.CONVERTERS.items()}
# Of other domains, each under the name `domain.Operator`. ONNX has no schema for them, so converters have the defaults.
CONTRIBUTED = fused_attention.CONVERTERS | fused_layers.CONVERTERS | runtime_quantization.CONVERTERS
# Translated through the definitions in other operators that ONNX gives them.
_EXPANDED = """AffineGrid Attention BlackmanWindow CausalConvWithState CenterCropPad GeGLU GroupedMatMul HammingWindow
HannWindow LinearAttention MeanVarianceNormalization NegativeLogLikelihoodLoss Pack RotaryEmbedding
SoftmaxCrossEntropyLoss SwiGLU Unpack"""
EXPANDED = frozenset(_EXPANDED.split())
OPERATORS = sorted([*CONVERTERS, *EXPANDED, *inlining.CONTROL_FLOW])
