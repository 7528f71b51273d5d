"""All that a Quantized holds beside its parts, as plain values that JSON can store."""

from collections.abc import Sequence
from typing import Any

from permuted._options import name_of_dtype
from permuted._quantize.quantized import Quantized


def record_of(quantized: Quantized) -> dict[str, Any]:
    """Files store these names, so they must not change."""
    element = quantized.element_dtype
    return {
        "recipe": quantized.recipe,
        "scale_layout": quantized.scale_layout,
        "element_dtype": None if element is None else name_of_dtype(element, "element_dtype"),
        "dtype": name_of_dtype(quantized.dtype),
    }


def assembled(
    record: dict[str, Any], parts: dict[str, Any], shape: Sequence[int] | None
) -> Quantized:
    return Quantized(**record, **parts, shape=None if shape is None else tuple(shape))
