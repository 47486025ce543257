"""The ONNX operators that akg translates."""

from akg.importers.onnx import (
    indexing,
    movement,
    normalization,
    pointwise,
    products,
    reductions,
    resizing,
    slicing,
    windows,
)

CONVERTERS = {
    name: converter
    for module in (indexing, movement, normalization, pointwise, products, reductions, resizing, slicing, windows)
    for name, converter in module.CONVERTERS.items()
}
# Translated through the definitions in other operators that ONNX gives them.
EXPANDED = ("Attention", "CenterCropPad", "MeanVarianceNormalization", "NegativeLogLikelihoodLoss", "RotaryEmbedding")
OPERATORS = sorted([*CONVERTERS, *EXPANDED])
