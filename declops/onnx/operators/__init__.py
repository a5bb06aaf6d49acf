"""ONNX's operators, by family. Importing this fills the table."""

from declops.onnx.operators import (
    control,
    convolutions,
    creation,
    elementwise,
    images,
    indexing,
    layers,
    quantization,
    recurrences,
    reductions,
    shapes,
    signals,
    transformers,
)

FAMILIES = (
    elementwise, reductions, shapes, indexing, creation, layers, convolutions, images, recurrences,
    transformers, quantization, signals, control,
)  # fmt: skip
