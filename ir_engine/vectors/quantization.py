"""Int8 quantization of vectors, with square-root companding and one float32 scale for each vector.

A code is the signed square root of its coordinate, relative to the vector's largest. This gives more resolution to the
many small coordinates, which distinguish near neighbours. A coordinate decodes to `code * abs(code) * scale`.
"""

from typing import Any

import numpy as np

from ir_engine.jit.decorators import inline_function, vector_kernel
from ir_engine.util.arrays import F32, I8, I64

_MAX_CODE = 127
_MIN_MAGNITUDE = 1e-6  # A vector with no larger coordinate is rounding noise, and is encoded as zero.


@vector_kernel
def quantize_vectors(vectors: F32, order: I64, codes: I8, scales: F32) -> None:
    """Encode `vectors[order]` into `codes` and `scales`, so that each row decodes to unit length, or to zero."""
    for row in range(len(order)):
        vector = vectors[order[row]]
        # Floats without their sign bit order like integers, and an integer maximum vectorizes.
        bits, max_bits = vector.view(np.int32), np.int32(0)
        for axis in range(len(vector)):
            max_bits = max(max_bits, np.int32(bits[axis] & 0x7FFFFFFF))
        max_magnitude = np.int32(max_bits).view(np.float32)
        factor = np.float32(_MAX_CODE * _MAX_CODE / max_magnitude if max_magnitude > _MIN_MAGNITUDE else 0)
        squared_norm = np.float32(0)
        for axis in range(len(vector)):
            root = np.rint(np.sqrt(abs(vector[axis]) * factor))
            codes[row, axis] = np.int32(np.copysign(root, vector[axis]))
            squared_norm += (root * root) * (root * root)
        scales[row] = 1 / np.sqrt(squared_norm) if squared_norm else 0


@inline_function
def dequantize_coordinate(code: Any) -> Any:
    """Return the signed square of an int8 `code`: the coordinate before it is multiplied by its vector's scale."""
    root = np.float32(code)
    return root * abs(root)


def dequantize_vectors(codes: I8, scales: F32) -> F32:
    """Decode each row of `codes`, given one entry of `scales` for each row."""
    return np.asarray(dequantize_coordinate(codes) * scales[:, None])
