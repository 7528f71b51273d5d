"""The shapes of parts, as in core/quantize/parts.cpp.

The library cannot work them out for a tracer, whose extents may be symbols.
"""

from collections.abc import Sequence
from typing import Any

from permuted._quantize.quantized import FOUR_BIT_RECIPES, Recipe

_BLOCK_LENGTHS = {"fp8_1x128": 128, "fp8_128x128": 128, "mxfp8": 32, "mxfp4": 32, "nvfp4": 16}

# The shape and strides of one matrix's part, and the stride of the batch axis before them.
_Tail = tuple[list[Any], list[Any], Any]


def _up(count: Any, multiple: int) -> Any:
    return (count + multiple - 1) // multiple


def _row_major(rows: Any, columns: Any) -> _Tail:
    return [rows, columns], [columns, 1], rows * columns


def _tail_of_scales(recipe: Recipe, lines: Any, length: Any) -> _Tail:
    layout = recipe.scale_layout
    blocks = _up(length, _BLOCK_LENGTHS[recipe.recipe]) if recipe.recipe in _BLOCK_LENGTHS else 1
    if recipe.recipe == "fp8_128x128" and layout != "packed_int32":
        lines = _up(lines, 128)
    if layout == "blocked_scales":
        size = 512 * _up(lines, 128) * _up(blocks, 4)
        return [size], [1], size
    if layout in ("", "plain"):
        return _row_major(lines, blocks)
    if layout == "transposed_padded":
        lines, blocks = 4 * _up(blocks, 4), lines
    pitch = lines if layout == "column_major" else 4 * _up(lines, 4)
    columns = _up(blocks, 4) if layout == "packed_int32" else blocks
    return [lines, columns], [1, pitch], pitch * columns


def shape_and_strides(
    recipe: Recipe, name: str, whole: Sequence[Any]
) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    """Of the part `name` of an array with the shape `whole`."""
    if len(whole) < 2:
        raise ValueError(f"shape: {tuple(whole)} must end with rows and columns")
    *batch, lines, length = whole
    if name.endswith("_t"):
        lines, length = length, lines
    if name.startswith("data"):
        codes_per_byte = 2 if recipe.recipe in FOUR_BIT_RECIPES else 1
        shape, strides, size = _row_major(lines, _up(length, codes_per_byte))
    elif name.startswith("scales") and recipe.recipe != "fp8_tensor":
        shape, strides, size = _tail_of_scales(recipe, lines, length)
    else:
        return (), ()
    for extent in reversed(batch):
        strides, size = [size, *strides], size * extent
    return (*batch, *shape), tuple(strides)
