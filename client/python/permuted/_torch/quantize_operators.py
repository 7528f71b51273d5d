"""The operators permuted::quantize and permuted::dequantize. Neither has a gradient."""

from collections.abc import Sequence
from typing import Any

import torch

from permuted._frameworks.torch import name_of
from permuted._quantize import eager
from permuted._quantize.plans import Given, plan_for
from permuted._quantize.quantized import PARTS, Quantized, Recipe, Stored
from permuted._torch.permute_operator import factor_arguments
from permuted._torch.subclasses import is_wrapper

_RECIPE = (
    "str recipe, bool rows, bool columns, bool power_of_two, str element_dtype, str scale_layout, "
    "str rounding"
)
_BLOCK_LENGTHS = {"fp8_1x128": 128, "fp8_128x128": 128, "mxfp8": 32, "mxfp4": 32, "nvfp4": 16}


def _types_of_parts(
    recipe: Recipe, dtype: str, has_scale: bool, has_maximum: bool
) -> dict[str, str]:
    """They do not depend on the shape."""
    wanted = {"scale": has_scale, "maximum": has_maximum}
    givens = tuple(Given(name, 1.0) for name in wanted if wanted[name])
    return {
        name: part.dtype for name, part in plan_for(recipe, dtype, (1, 1), givens).parts.items()
    }


def _names_of_parts(
    dtype: str, has_scale: bool, has_maximum: bool, *recipe: Any
) -> tuple[str, ...]:
    return tuple(_types_of_parts(Recipe(*recipe), dtype, has_scale, has_maximum))


torch.compiler.assume_constant_result(_names_of_parts)


def _either(tensors: Sequence[Any], numbers: Sequence[Any]) -> list[Any]:
    return [n if t is None else t for t, n in zip(tensors, numbers, strict=True)]


def _quantize(x: Any, *rest: Any) -> list[Any]:
    givens, recipe = _either(rest[:2], rest[2:4]), Recipe(*rest[4:])
    result = eager.quantize(x, recipe, givens[0], givens[1], None)
    return [part for name in PARTS if (part := getattr(result, name)) is not None]


def _up(count: Any, multiple: int) -> Any:
    return (count + multiple - 1) // multiple


def _tail_of_scales(recipe: Recipe, lines: Any, length: Any) -> tuple[list[Any], list[Any], Any]:
    """The shape and strides of one matrix's scales, and its size, as in core/quantize/parts.cpp.

    The library cannot work them out here, since extents may be symbols.
    """
    layout = recipe.scale_layout
    blocks = _up(length, _BLOCK_LENGTHS[recipe.recipe]) if recipe.recipe in _BLOCK_LENGTHS else 1
    if recipe.recipe == "fp8_128x128" and layout != "packed_int32":
        lines = _up(lines, 128)
    if layout == "blocked_scales":
        size = 512 * _up(lines, 128) * _up(blocks, 4)
        return [size], [1], size
    if layout in ("", "plain"):
        return [lines, blocks], [blocks, 1], lines * blocks
    if layout == "transposed_padded":
        lines, blocks = 4 * _up(blocks, 4), lines
    pitch = lines if layout == "column_major" else 4 * _up(lines, 4)
    columns = _up(blocks, 4) if layout == "packed_int32" else blocks
    return [lines, columns], [1, pitch], pitch * columns


def _fake_part(x: Any, recipe: Recipe, name: str, dtype: Any) -> Any:
    *batch, lines, length = x.mT.shape if name.endswith("_t") else x.shape
    if name.startswith("data"):
        held = 2 if dtype == torch.float4_e2m1fn_x2 else 1
        return x.new_empty([*batch, lines, _up(length, held)], dtype=dtype)
    if not name.startswith("scales") or recipe.recipe == "fp8_tensor":
        return x.new_empty((), dtype=dtype)
    shape, strides, size = _tail_of_scales(recipe, lines, length)
    for extent in reversed(batch):
        strides, size = [size, *strides], size * extent
    return x.new_empty_strided([*batch, *shape], strides, dtype=dtype)


def _fake_quantize(x: Any, *rest: Any) -> list[Any]:
    if x.ndim < 2:
        raise ValueError(f"shape: {tuple(x.shape)} must end with rows and columns")
    recipe = Recipe(*rest[4:])
    scale, maximum = _either(rest[:2], rest[2:4])
    types = _types_of_parts(recipe, name_of(x.dtype), scale is not None, maximum is not None)
    return [_fake_part(x, recipe, name, getattr(torch, dtype)) for name, dtype in types.items()]


def _dequantize(
    codes: Any, scales: Any, tensor_scale: Any, shape: Any, dtype: Any, *recipe: Any
) -> Any:
    stored = Stored(Recipe(*recipe), shape, codes, scales, tensor_scale)
    return eager.dequantize(stored, name_of(dtype), None)


def _fake_dequantize(
    codes: Any, scales: Any, tensor_scale: Any, shape: Any, dtype: Any, *recipe: Any
) -> Any:
    stored = Stored(Recipe(*recipe), shape, codes, scales, tensor_scale)
    eager.check_stored(stored, plan_for(stored.recipe, name_of(dtype), (1, 1)).parts)
    return codes.new_empty(shape, dtype=dtype)


def _define(name: str, schema: str, real: Any, fake: Any) -> None:
    torch.library.define(f"permuted::{name}", schema, tags=torch.Tag.pt2_compliant_tag)
    torch.library.impl(f"permuted::{name}", ("cpu", "cuda"), real)
    torch.library.register_fake(f"permuted::{name}", fake)


_define(
    "quantize",
    "(Tensor x, Tensor? scale, Tensor? maximum, float? scale_number, float? maximum_number, "
    f"{_RECIPE}) -> Tensor[]",
    _quantize,
    _fake_quantize,
)
_define(
    "dequantize",
    "(Tensor codes, Tensor? scales, Tensor? tensor_scale, SymInt[] shape, ScalarType dtype, "
    f"{_RECIPE}) -> Tensor",
    _dequantize,
    _fake_dequantize,
)


def _detached(*values: Any) -> list[Any]:
    for each in values:
        if is_wrapper(each):
            raise TypeError(f"a {type(each).__name__} does not hold its elements in plain memory")
    return [each.detach() if isinstance(each, torch.Tensor) else each for each in values]


def _copy_into(name: str, out: Any, result: Any) -> Any:
    """As bytes, since PyTorch copies some types of codes in no other way."""
    is_narrow = result.dtype.itemsize == 1
    if out.dtype != result.dtype and not (is_narrow and out.dtype == torch.uint8):
        raise TypeError(f"{name}: it is {out.dtype}, but must be {result.dtype}")
    if out.shape != result.shape and (result.ndim > 0 or out.numel() != 1):
        raise ValueError(
            f"{name}: it has the shape {tuple(out.shape)}, but needs {tuple(result.shape)}"
        )
    (out.view(torch.uint8) if is_narrow else out).copy_(
        result.view(torch.uint8) if is_narrow else result
    )
    return out


def quantize(x: Any, recipe: Recipe, scale: Any, maximum: Any, out: Quantized | None) -> Quantized:
    dtype = str(x.dtype).removeprefix("torch.")
    names = _names_of_parts(dtype, scale is not None, maximum is not None, *recipe)
    source, *givens = _detached(x, scale, maximum)
    made = torch.ops.permuted.quantize(source, *factor_arguments(*givens), *recipe)
    results = {name: made[i] for i, name in enumerate(names)}
    for name, part in eager.supplied_parts(out, names).items():
        results[name] = _copy_into(f"out.{name}", part, results[name])
    return recipe.result(results, dtype, x.shape)


def dequantize(stored: Stored, dtype: str | None, out: Any) -> Any:
    parts = _detached(stored.codes, stored.scales, stored.tensor_scale)
    kind = out.dtype if dtype is None else getattr(torch, dtype)
    result = torch.ops.permuted.dequantize(*parts, list(stored.shape), kind, *stored.recipe)
    return result if out is None else _copy_into("out", out, result)
