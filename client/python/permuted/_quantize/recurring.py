"""Quantises and dequantises by way of the native table of calls."""

import math
from typing import Any

from permuted._arrays import HOST, width_of
from permuted._clients import client_for
from permuted._frameworks import framework_of
from permuted._native import PART_NAMES, BoundCall, Fresh, Quantizing
from permuted._quantize import eager
from permuted._quantize.plans import Part
from permuted._quantize.quantized import PARTS, Quantized, Recipe, Stored, filler_of, parts_of
from permuted._recurring import table_of_calls


def _fresh(like: Any, name: str, part: Part) -> Fresh:
    framework: Any = framework_of(like)
    size = math.prod(part.shape) * (1 if part.is_narrow() else width_of(part.dtype))
    if name == "values":
        allocate = framework.allocator(like, part.shape, part.dtype)
    else:
        allocate = framework.allocator_of_part(like, part)
    return Fresh(PART_NAMES.index(name), allocate, size, part.strides)


def _bound(
    call: eager.Call, given: list[tuple[str, Any]], result: Quantized | None = None
) -> BoundCall | None:
    """`given` has the arguments in the table's order, under the names of their parts.

    A call that quantises returns a copy of `result`, with its parts filled in.
    """
    framework: Any = framework_of(given[0][1])
    names = [name for name, value in given if type(value) in framework.PLAIN_TYPES]
    arrays = call.arguments.arrays
    devices = {array.device for array in arrays.values()}
    # A host array may have been read as a number, and no signature says what is pinned.
    if call.arguments.has_copied or len(devices) > 1 or not arrays.keys() >= set(names):
        return None
    if any(array.is_staged for array in arrays.values()):
        return None
    written = [name for name in names if name in call.results]
    results = [*written, *call.fresh]
    return BoundCall(
        None if HOST in devices else client_for(*devices),
        Quantizing(call.quantization, call.dequantizes),
        [PART_NAMES.index(name) for name in names],
        [PART_NAMES.index(name) for name in written],
        [_fresh(given[0][1], name, part) for name, part in call.fresh.items()],
        framework.after_write,
        None if result is None else filler_of(result, results),
    )


def _quantize_arguments(x: Any, recipe: Recipe, _: None, keywords: dict[str, Any]) -> Any:
    parts: dict[str, Any] = {name: keywords.get(name) for name in PARTS}
    out = Quantized(recipe.recipe, **parts)
    return x, recipe, keywords.get("given_scale"), keywords.get("given_maximum"), out


def _quantize_in_general(*arguments: Any) -> Quantized:
    return eager.quantize(*_quantize_arguments(*arguments))


def bound_quantize(x: Any, recipe: Recipe, keywords: dict[str, Any]) -> BoundCall | None:
    call = eager.quantizing(*_quantize_arguments(x, recipe, None, keywords))
    others = [(name if name in PARTS else "given", value) for name, value in keywords.items()]
    result = recipe.result({}, call.quantization.dtype, x.shape)
    return _bound(call, [("values", x), *others], result)


def _bind_quantize(x: Any, recipe: Recipe, _: None, keywords: dict[str, Any]) -> Any:
    return bound_quantize(x, recipe, keywords) or _quantize_in_general


def _stored(codes: Any, facts: Any, keywords: dict[str, Any]) -> Stored:
    return Stored(facts[0], facts[1], codes, keywords["scales"], keywords["tensor_scale"])


def _dequantize_in_general(codes: Any, facts: Any, out: Any, keywords: dict[str, Any]) -> Any:
    return eager.dequantize(_stored(codes, facts, keywords), facts[2], out)


def _bind_dequantize(codes: Any, facts: Any, out: Any, keywords: dict[str, Any]) -> Any:
    stored = _stored(codes, facts, keywords)
    first, *others = stored.parts().items()
    call, given = eager.dequantizing(stored, facts[2], out), [first, ("values", out), *others]
    return _bound(call, given) or _dequantize_in_general


_QUANTIZES = table_of_calls(_bind_quantize, _quantize_in_general)
_DEQUANTIZES = table_of_calls(_bind_dequantize, _dequantize_in_general)


def quantize(x: Any, recipe: Recipe, scale: Any, maximum: Any, out: Quantized | None) -> Quantized:
    keywords = {"given_scale": scale, "given_maximum": maximum, **parts_of(out)}
    result: Quantized = _QUANTIZES.call(x, recipe, None, keywords)
    return result


def dequantize(stored: Stored, dtype: str | None, out: Any) -> Any:
    keywords = {"scales": stored.scales, "tensor_scale": stored.tensor_scale}
    return _DEQUANTIZES.call(stored.codes, (stored.recipe, stored.shape, dtype), out, keywords)
