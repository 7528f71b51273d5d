"""The operator permuted::permute, for autograd, torch.compile and other tracing.

Patterns become views around it, which PyTorch already knows how to trace. Importing this module
registers it, and torch.compile runs an import for real, even in the function that it traces.
"""

from collections.abc import Sequence
from typing import Any

import torch

from permuted import _options, _patterns
from permuted._arrays import HOST, Array
from permuted._execute import Job
from permuted._orders import Order, Pattern, permutation_of

_NAME = "permuted::permute"
# A scale or a bias is a tensor of the source's shape, or a number.
_SCHEMA = (
    "(Tensor x, int[] axes, ScalarType dtype, Tensor? scale, Tensor? bias, float? scale_number, "
    "float? bias_number, bool saturate) -> Tensor"
)
_TRACED_OPTIONS = ("dtype", "scale", "bias", "saturate", "conjugate")


def _either(tensor: Any, number: float | None) -> Any:
    return number if tensor is None else tensor


def _refuse_forward_mode() -> None:
    """Our calls avoid the operator there, but an exported or traced graph holds it already."""
    if torch.autograd.forward_ad._current_level >= 0:
        raise RuntimeError(f"{_NAME} has no forward derivative; trace the model in forward mode")


def _permute(x: Any, axes: Sequence[int], dtype: Any, *rest: Any) -> Any:
    _refuse_forward_mode()
    scale, bias, scale_number, bias_number, saturate = rest
    options = _options.Options(
        scale=_either(scale, scale_number), bias=_either(bias, bias_number), saturate=saturate
    )
    if dtype != x.dtype:
        options["dtype"] = dtype
    return Job(x, axes, options).run()


def _fake(x: Any, axes: Sequence[int], dtype: Any, *rest: Any) -> Any:
    _refuse_forward_mode()
    return x.new_empty([x.shape[axis] for axis in axes], dtype=dtype)


def _keep_inputs(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
    x, ctx.axes, _, scale, bias, ctx.scale_number, _, _ = inputs
    ctx.dtypes = [None if each is None else each.dtype for each in (x, scale, bias)]
    ctx.save_for_backward(x if ctx.needs_input_grad[3] else None, scale)


def _backward(ctx: Any, gradient: Any) -> tuple[Any, ...]:
    """As for a cast in PyTorch, rounding and saturation count as the identity."""
    x, scale = ctx.saved_tensors
    inverse = sorted(range(len(ctx.axes)), key=ctx.axes.__getitem__)
    wants_x, _, _, wants_scale, wants_bias, *_ = ctx.needs_input_grad
    if scale is None and not wants_bias:
        return _dense(gradient, inverse, ctx.dtypes[0], ctx.scale_number, None, False), *[None] * 7
    wide = torch.float64 if torch.float64 in (gradient.dtype, *ctx.dtypes) else torch.float32
    back = _dense(gradient, inverse, wide)
    factor = _either(None if scale is None else scale.to(wide), ctx.scale_number)
    for_x = (back if factor is None else back * factor).to(ctx.dtypes[0]) if wants_x else None
    for_scale = (back * x.to(wide)).to(ctx.dtypes[1]) if wants_scale else None
    return for_x, None, None, for_scale, back.to(ctx.dtypes[2]) if wants_bias else None, *[None] * 3


torch.library.define(_NAME, _SCHEMA, tags=torch.Tag.pt2_compliant_tag)
torch.library.impl(_NAME, ("cpu", "cuda"), _permute)
torch.library.register_fake(_NAME, _fake)
torch.library.register_autograd(_NAME, _backward, setup_context=_keep_inputs)


def _is_beyond_the_operator() -> bool:
    """An operator's autograd formula serves neither forward mode nor torch.func."""
    if torch.autograd.forward_ad._current_level >= 0:
        return True
    return bool(torch._C._are_functorch_transforms_active())


def _dense(
    x: Any,
    axes: Sequence[int],
    dtype: Any,
    scale: Any = None,
    bias: Any = None,
    saturate: bool = True,
) -> Any:
    if _is_beyond_the_operator():
        if dtype == x.dtype and scale is None and bias is None:
            return x.permute(axes).clone(memory_format=torch.contiguous_format)
        # Once compiled, vmap runs the operator in a loop, and torch.func.grad refuses it itself.
        if torch.autograd.forward_ad._current_level >= 0 or not torch.compiler.is_compiling():
            raise TypeError("forward mode and torch.func take no cast, scale or bias")
    tensors = [each if isinstance(each, torch.Tensor) else None for each in (scale, bias)]
    numbers = [
        None if each is None or isinstance(each, torch.Tensor) else float(each)
        for each in (scale, bias)
    ]
    return torch.ops.permuted.permute(x, axes, dtype, *tensors, *numbers, saturate)


def _require_tensors(*arrays: Any) -> None:
    if not all(isinstance(each, torch.Tensor) and each.layout is torch.strided for each in arrays):
        raise TypeError(
            "what needs gradients or is traced must be a strided tensor, and go only with such"
        )


def _result_dtype(x: Any, out: Any, options: _options.Options) -> Any:
    _options.check_names(options)
    for name, value in options.items():
        if name not in _TRACED_OPTIONS and not _options.is_unset(value):
            raise TypeError(f"{name} cannot be differentiated or traced; detach the tensor")
    dtype = options.get("dtype")
    if dtype is None:
        dtype = (x if out is None else out).dtype
    elif not isinstance(dtype, torch.dtype):
        dtype = getattr(torch, _options.name_of_dtype(dtype))
    if out is not None and out.dtype != dtype:
        raise TypeError(f"dtype: it is {dtype}, but the destination is {out.dtype}")
    return dtype


def _is_number(value: Any) -> bool:
    return not isinstance(value, list | tuple | str) and getattr(value, "ndim", 0) == 0


def _factor(name: str, value: Any, x: Any) -> Any:
    if value is not None and not isinstance(value, torch.Tensor) and not _is_number(value):
        raise TypeError(f"{name}: it must be a number or a tensor, not a {type(value).__name__}")
    if not isinstance(value, torch.Tensor) or value.ndim > 0:
        return value
    real = torch.float64 if x.dtype in (torch.float64, torch.int32) else torch.float32
    return (value if value.is_floating_point() else value.to(real)).to(x.device)


def _spread(name: str, x: Any, shape: Sequence[int], steps: _patterns.Steps) -> Any:
    """As a view over the elementary axes."""
    if not isinstance(x, torch.Tensor):
        return x
    if x.ndim > len(shape):
        split = steps.split[: steps.source_axes]
        _patterns.check_broadcast(name, x.shape, split)
        return x.expand(split).reshape(steps.split).expand(steps.expanded)
    _patterns.check_broadcast(name, x.shape, shape)
    return x.expand(shape).reshape(steps.split).expand(steps.expanded)


def steps_for(x: Any, order: Order) -> _patterns.Steps:
    # The library's messages are the better ones, but it takes no symbolic sizes.
    if not torch.compiler.is_compiling() and all(isinstance(extent, int) for extent in x.shape):
        permutation_of(Array(0, x.shape, (), "uint8", HOST), order).result_shape()
    if isinstance(order, Pattern):
        order.check()
        return _patterns.steps_of(order.text, x.shape, dict(order.sizes))
    return _patterns.steps_by_axes(order, x.shape)


def run(x: Any, order: Order, out: Any, options: _options.Options) -> Any:
    _require_tensors(x, x if out is None else out)
    dtype = _result_dtype(x, out, options)
    steps = steps_for(x, order)
    source = _spread("x", x.conj() if options.get("conjugate") else x, x.shape, steps)
    scale = _spread("scale", _factor("scale", options.get("scale"), x), x.shape, steps)
    bias = _spread("bias", _factor("bias", options.get("bias"), x), x.shape, steps)
    result = _dense(source, steps.axes, dtype, scale, bias, _options.saturates(options))
    if isinstance(order, Pattern):
        result = result.view(steps.result)
    if out is not None and out.shape != result.shape:
        raise ValueError(
            f"the destination has the shape {tuple(out.shape)}, but needs {tuple(result.shape)}"
        )
    return result if out is None else out.copy_(result)


def copy(dst: Any, src: Any) -> None:
    _require_tensors(dst, src)
    _patterns.check_broadcast("src", src.shape, dst.shape)
    source = src.reshape(src.shape[max(src.ndim - dst.ndim, 0) :]).expand(dst.shape)
    run(source, list(range(dst.ndim)), dst, {})
