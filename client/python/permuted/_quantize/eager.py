"""Quantises and dequantises arrays whose memory is at hand."""

import numbers
from typing import Any

from permuted import _pinned
from permuted._arrays import HOST, Array, joined, wait_for
from permuted._clients import client_for
from permuted._execute import common_device
from permuted._frameworks import describe, framework_of
from permuted._native import PART_NAMES, Quantization
from permuted._quantize.plans import Given, Part, Plan, plan_for
from permuted._quantize.quantized import PARTS, Quantized, Recipe, Stored

_STRIDES_FIELDS = {"values": "strides"} | {name: f"{name}_strides" for name in PARTS[:4]}


def _allocate(like: Any, name: str, part: Part) -> Any:
    framework: Any = framework_of(like)
    if hasattr(framework, "empty_strided"):
        return framework.empty_strided(like, part)
    if not part.is_dense():
        raise TypeError(f"{name}: a {type(like).__name__} cannot be made in this layout; pass out=")
    return framework.empty(like, part.shape, "uint8" if part.is_narrow() else part.dtype)


def _read_given(name: str, value: Any, source: Array, arrays: dict[str, Array]) -> Given:
    if isinstance(value, numbers.Real):
        return Given(name, float(value))
    array = describe(name, value).as_numbers()
    # As in PyTorch, a host array with no axes goes with any device.
    if not array.shape and array.device == HOST != source.device:
        return Given(name, float(value))
    arrays["given"] = array
    return Given(name, None, array.dtype, tuple(array.shape))


def _strides_of(arrays: dict[str, Array]) -> tuple[tuple[str, tuple[int, ...]], ...]:
    """An array of one element may have axes, where its part has none."""
    return tuple(
        (_STRIDES_FIELDS[name], tuple(array.strides))
        for name, array in arrays.items()
        if name in _STRIDES_FIELDS and set(array.shape) - {1}
    )


def _run(
    quantization: Quantization, dequantizes: bool, arrays: dict[str, Array], owners: Any
) -> None:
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
        _pinned.hold(list(arrays.values()), owners, stream)
    for array in arrays.values():
        if array.after_write:
            array.after_write()


def quantize(x: Any, recipe: Recipe, scale: Any, maximum: Any, out: Quantized | None) -> Quantized:
    return quantize_with_plan(x, recipe, scale, maximum, out)[0]


def quantize_with_plan(
    x: Any, recipe: Recipe, scale: Any, maximum: Any, out: Quantized | None
) -> tuple[Quantized, Plan]:
    source = describe("x", x).as_numbers()
    arrays = {"values": source}
    givens = tuple(
        _read_given(name, value, source, arrays)
        for name, value in (("scale", scale), ("maximum", maximum))
        if value is not None
    )
    request = recipe, source.dtype, tuple(source.shape), givens
    parts = plan_for(*request).parts
    results = supplied_parts(out, parts)
    for name, part in parts.items():
        is_supplied = name in results
        if not is_supplied:
            results[name] = _allocate(x, name, part)
        label = f"out.{name}" if is_supplied else name
        arrays[name] = describe(label, results[name], is_supplied).as_numbers()
        part.check(label, arrays[name].dtype, arrays[name].shape)
    plan = Plan(plan_for(*request, _strides_of(arrays)).quantization, parts)
    _run(plan.quantization, False, arrays, (x, scale, maximum, results))
    return recipe.result(results, source.dtype, source.shape), plan


def supplied_parts(out: Quantized | None, names: Any) -> dict[str, Any]:
    """Refuses a part that would not be written, since it would then look like a result."""
    supplied = {name: getattr(out, name) for name in PARTS if getattr(out, name, None) is not None}
    for name in supplied:
        if name not in names:
            raise ValueError(f"out.{name}: this recipe and these options write no such part")
    return supplied


def check_stored(stored: Stored, parts: dict[str, Part]) -> dict[str, Any]:
    """Returns the arrays that are read."""
    for name, array in stored.parts().items():
        if (array is None) == (name in parts):
            rule = "needs it" if array is None else "has none"
            raise ValueError(f"{name}: {stored.recipe.recipe} {rule}")
    return {name: array for name, array in stored.parts().items() if array is not None}


def dequantize(stored: Stored, dtype: str | None, out: Any) -> Any:
    arrays = {} if out is None else {"values": describe("out", out, True).as_numbers()}
    dtype = dtype or arrays["values"].dtype
    request = stored.recipe, dtype, tuple(stored.shape), ()
    parts = plan_for(*request).parts
    for name, array in check_stored(stored, parts).items():
        arrays[name] = describe(name, array).as_numbers()
        parts[name].check(name, arrays[name].dtype, arrays[name].shape)
    if out is None:
        out = framework_of(stored.codes).empty(stored.codes, stored.shape, dtype)
        arrays["values"] = describe("the result", out)
    Part(dtype, tuple(stored.shape), (), 0).check(
        "out", arrays["values"].dtype, arrays["values"].shape
    )
    _run(plan_for(*request, _strides_of(arrays)).quantization, True, arrays, (stored, out))
    return out
