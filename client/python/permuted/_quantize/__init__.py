"""quantize and dequantize. docs/quantize.md has the recipes."""

from typing import Any

from permuted._frameworks import is_instance, needs_operator
from permuted._options import name_of_dtype
from permuted._quantize import recurring
from permuted._quantize.quantized import Quantized, Recipe, Stored, parts_of
from permuted._recurring import table_of_calls
from permuted._symbols import is_compiling

__all__ = ["Quantized", "dequantize", "quantize"]


def _runner_for(x: Any, *others: Any) -> Any:
    """The module that works on such arrays. If any is traced, so is `x`."""
    deciding = [x]
    for each in others:
        if is_instance(each, "torch", "Tensor") and each.requires_grad:
            deciding.append(each)
    if needs_operator(*deciding):
        if is_compiling():
            import permuted._torch.compiling  # noqa: F401 (it names what is not to be traced)
        import permuted._torch.quantize_calls as for_torch

        return for_torch
    if is_instance(x, "jax", "Array"):
        import permuted._quantize.for_jax as for_jax

        return for_jax
    return recurring


def _recipe_of(options: tuple[Any, ...]) -> Recipe:
    recipe, rows, columns, power_of_two, element_dtype, scale_layout, rounding = options
    element = "" if element_dtype is None else name_of_dtype(element_dtype, "element_dtype")
    switches = bool(rows), bool(columns), bool(power_of_two)
    asked = Recipe(recipe, *switches, element, scale_layout or "", rounding or "")
    asked.check_types()
    return asked


def _quantize(x: Any, options: tuple[Any, ...], scale: Any, maximum: Any, out: Any) -> Any:
    asked, others = _recipe_of(options), [scale, maximum]
    if out is not None:
        asked = asked.agreed_with(out)
        others += parts_of(out).values()
    return _runner_for(x, *others).quantize(x, asked, scale, maximum, out)


def _quantize_plain(x: Any, options: tuple[Any, ...], *_: Any) -> Any:
    return _quantize(x, options, None, None, None)


def _bind_plain(x: Any, options: tuple[Any, ...], *_: Any) -> Any:
    is_eager = _runner_for(x) is recurring
    return (is_eager and recurring.bound_quantize(x, _recipe_of(options), {})) or _quantize_plain


# A call with no array but `x` is looked up before its options are read, as a permute is.
_PLAIN_CALLS = table_of_calls(_bind_plain, _quantize_plain)


def quantize(
    x: Any,
    recipe: str,
    *,
    rows: bool = True,
    columns: bool = False,
    element_dtype: Any = None,
    scale_layout: str | None = None,
    power_of_two: bool = False,
    rounding: str | None = None,
    scale: Any = None,
    maximum: Any = None,
    out: Quantized | None = None,
) -> Quantized:
    """Turns each block of a matrix into narrow codes and a scale, from one read.

    `x` is (batch.., M, K), of float32 or a type that converts to it exactly. `rows` gives `data`
    and `scales`, in blocks along K. `columns` gives `data_t` and `scales_t`, in blocks along M.
    `scale`, for fp8_tensor, and `maximum`, for nvfp4, save a pass; each is a number or an array of
    one element. The parts that `out` has are written, and the others are allocated;
    `element_dtype` and `scale_layout` are then by default its own. A gradient that reaches the
    result is an error.
    """
    options = recipe, rows, columns, power_of_two, element_dtype, scale_layout, rounding
    result: Quantized
    if scale is None and maximum is None and out is None and not is_compiling():
        result = _PLAIN_CALLS.call(x, options, None, {})
    else:
        result = _quantize(x, options, scale, maximum, out)
    return result


def dequantize(quantized: Quantized, dtype: Any = None, *, out: Any = None) -> Any:
    """Multiplies the codes by their scales, and returns (batch.., M, K).

    It reads `data`, or `data_t` if that is all there is. `dtype` is by default that of `out`, or
    else the one that was quantised. A gradient that reaches the result is an error.
    """
    if not isinstance(quantized, Quantized):
        raise TypeError(f"it takes a permuted.Quantized, not a {type(quantized).__name__}")
    stored = Stored.of(quantized)
    name = None if dtype is None else name_of_dtype(dtype)
    if name is None and out is None:
        name = name_of_dtype(quantized.dtype)
    runner = _runner_for(stored.codes, stored.scales, stored.tensor_scale, out)
    return runner.dequantize(stored, name, out)
