"""The ONNX operators that akg translates."""

from akg.importers.onnx import (
    indexing,
    movement,
    normalization,
    pointwise,
    products,
    quantization,
    reductions,
    resizing,
    runtime_quantization,
    slicing,
    windows,
)

CONVERTERS = {
    name: converter
    for module in (indexing, movement, normalization, pointwise, products, reductions, resizing, slicing, windows)
    for name, converter in module.CONVERTERS.items()
} | quantization.CONVERTERS
# Of other domains, each under the name `domain.Operator`. ONNX has no schema for them, so converters have the defaults.
CONTRIBUTED = runtime_quantization.CONVERTERS
# Translated through the definitions in other operators that ONNX gives them.
EXPANDED = ("Attention", "CenterCropPad", "MeanVarianceNormalization", "NegativeLogLikelihoodLoss", "RotaryEmbedding")
OPERATORS = sorted([*CONVERTERS, *EXPANDED])
