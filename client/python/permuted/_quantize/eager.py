"""Quantises and dequantises arrays whose memory is at hand."""

from typing import Any

from permuted import _pinned
from permuted._arrays import HOST, Array, joined, wait_for
from permuted._clients import client_for
from permuted._execute import common_device
from permuted._frameworks import describe, framework_of
from permuted._native import PART_NAMES, Quantization
from permuted._quantize.arguments import Arguments
from permuted._quantize.plans import Part, Plan, parts_for, quantization_for
from permuted._quantize.quantized import PARTS, Quantized, Recipe, Stored, supplied_parts

_STRIDES_FIELDS = {"values": "strides"} | {name: f"{name}_strides" for name in PARTS[:4]}


def _allocate(like: Any, name: str, part: Part) -> Any:
    framework: Any = framework_of(like)
    if hasattr(framework, "empty_strided"):
        return framework.empty_strided(like, part)
    if not part.is_dense():
        raise TypeError(f"{name}: a {type(like).__name__} cannot be made in this layout; pass out=")
    return framework.empty(like, part.shape, "uint8" if part.is_narrow() else part.dtype)


def _strides_of(arrays: dict[str, Array]) -> tuple[tuple[str, tuple[int, ...]], ...]:
    """An array of one element may have axes, where its part has none."""
    return tuple(
        (_STRIDES_FIELDS[name], tuple(array.strides))
        for name, array in arrays.items()
        if name in _STRIDES_FIELDS and set(array.shape) - {1}
    )


def _run(quantization: Quantization, dequantizes: bool, arrays: dict[str, Array]) -> None:
    gpu = _pinned.first_on_gpu(arrays.values())
    arrays = {name: _pinned.seen_from(gpu, name, array) for name, array in arrays.items()}
    device = common_device(list(arrays.items()))
    pointers = [arrays[name].pointer if name in arrays else 0 for name in PART_NAMES]
    if device == HOST:
        for array in arrays.values():
            if array.device != HOST:
                wait_for(array)
        quantization.run(dequantizes, None, pointers, 0)
    else:
        stream = arrays["values"].stream
        with joined(list(arrays.values()), stream):
            quantization.run(dequantizes, client_for(device), pointers, stream)
        _pinned.hold(list(arrays.values()), stream)
    for array in arrays.values():
        if array.after_write:
            array.after_write()


def quantize(x: Any, recipe: Recipe, scale: Any, maximum: Any, out: Quantized | None) -> Quantized:
    return quantize_with_plan(x, recipe, scale, maximum, out)[0]


def quantize_with_plan(
    x: Any, recipe: Recipe, scale: Any, maximum: Any, out: Quantized | None
) -> tuple[Quantized, Plan | None]:
    """There is no plan if the library did not read the caller's own arrays."""
    arguments = Arguments()
    source = arguments.read_source(x)
    givens = tuple(
        arguments.read_given(name, value)
        for name, value in (("scale", scale), ("maximum", maximum))
        if value is not None
    )
    request = recipe, source.dtype, tuple(source.shape), givens
    parts = parts_for(*request)
    results = supplied_parts(out, parts)
    for name, part in parts.items():
        if name in results:
            arguments.take_supplied(name, f"out.{name}", results[name], part)
        else:
            results[name] = _allocate(x, name, part)
            arguments.take_fresh(name, results[name], part)
    arguments.check_apart()
    quantization = quantization_for(*request, _strides_of(arguments.arrays))
    _run(quantization, False, arguments.arrays)
    plan = None if arguments.has_copied else Plan(quantization, parts)
    return recipe.result(results, source.dtype, source.shape), plan


def dequantize(stored: Stored, dtype: str | None, out: Any) -> Any:
    dtype = dtype or describe("out", out, True).as_numbers().dtype
    request = stored.recipe, dtype, tuple(stored.shape), ()
    parts, values = parts_for(*request), Part(dtype, tuple(stored.shape), (), 0)
    arguments = Arguments()
    if out is not None:
        arguments.take_supplied("values", "out", out, values)
    for name, array in stored.parts_to_read(parts).items():
        arguments.read_part(name, array, parts[name])
    if out is None:
        out = framework_of(stored.codes).empty(stored.codes, stored.shape, dtype)
        arguments.take_fresh("values", out, values)
    arguments.check_apart()
    quantization = quantization_for(*request, _strides_of(arguments.arrays))
    _run(quantization, True, arguments.arrays)
    return out
