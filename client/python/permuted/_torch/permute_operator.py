"""The operator permuted::permute. Patterns become views around it, which PyTorch can trace."""

from collections.abc import Sequence
from typing import Any

import torch

from permuted import _options
from permuted._execute import Job
from permuted._torch.numbers import held, varies

_NAME = "permuted::permute"
# A scale or a bias is a tensor of the source's shape, or a number.
_SCHEMA = (
    "(Tensor x, int[] axes, ScalarType dtype, Tensor? scale, Tensor? bias, float? scale_number, "
    "float? bias_number, bool saturate) -> Tensor"
)


def _either(tensor: Any, number: float | None) -> Any:
    return number if tensor is None else tensor


def refuse_forward_mode(name: str) -> None:
    """Our calls avoid the operator there, but an exported or traced graph holds it already."""
    if torch.autograd.forward_ad._current_level >= 0:
        raise RuntimeError(f"{name} has no forward derivative; trace the model in forward mode")


def _permute(x: Any, axes: Sequence[int], dtype: Any, *rest: Any) -> Any:
    refuse_forward_mode(_NAME)
    scale, bias, scale_number, bias_number, saturate = rest
    options = _options.Options(
        scale=_either(scale, scale_number), bias=_either(bias, bias_number), saturate=saturate
    )
    if dtype != x.dtype:
        options["dtype"] = dtype
    return Job(x, axes, options).run()


def _fake(x: Any, axes: Sequence[int], dtype: Any, *rest: Any) -> Any:
    refuse_forward_mode(_NAME)
    return x.new_empty([x.shape[axis] for axis in axes], dtype=dtype)


def _keep_inputs(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
    x, ctx.axes, _, scale, bias, ctx.scale_number, _, _ = inputs
    ctx.dtypes = [None if each is None else each.dtype for each in (x, scale, bias)]
    ctx.save_for_backward(x if ctx.needs_input_grad[3] else None, scale)


def _wide_type(of_gradient: Any, *others: Any) -> Any:
    is_double = any(each in (torch.float64, torch.complex128) for each in (of_gradient, *others))
    if of_gradient.is_complex:
        return torch.complex128 if is_double else torch.complex64
    return torch.float64 if is_double else torch.float32


def _backward(ctx: Any, gradient: Any) -> tuple[Any, ...]:
    """As for a cast in PyTorch, rounding and saturation count as the identity."""
    x, scale = ctx.saved_tensors
    inverse = sorted(range(len(ctx.axes)), key=ctx.axes.__getitem__)
    wants_x, _, _, wants_scale, wants_bias, *_ = ctx.needs_input_grad
    if scale is None and not wants_bias:
        for_x = permuted_densely(gradient, inverse, ctx.dtypes[0], ctx.scale_number, None, False)
        return for_x, *[None] * 7
    wide = _wide_type(gradient.dtype, *ctx.dtypes)
    back = permuted_densely(gradient, inverse, wide)
    factor = _either(None if scale is None else scale.to(wide), ctx.scale_number)
    for_x = (back if factor is None else back * factor).to(ctx.dtypes[0]) if wants_x else None
    for_scale = (back * x.to(wide).conj()).real.to(ctx.dtypes[1]) if wants_scale else None
    for_bias = back.real.to(ctx.dtypes[2]) if wants_bias else None
    return for_x, None, None, for_scale, for_bias, *[None] * 3


torch.library.define(_NAME, _SCHEMA, tags=torch.Tag.pt2_compliant_tag)
torch.library.impl(_NAME, ("cpu", "cuda"), _permute)
torch.library.register_fake(_NAME, _fake)
torch.library.register_autograd(_NAME, _backward, setup_context=_keep_inputs)


def is_beyond_operators() -> bool:
    """An operator's autograd formula serves neither forward mode nor torch.func."""
    if torch.autograd.forward_ad._current_level >= 0:
        return True
    return bool(torch._C._are_functorch_transforms_active())


def factor_arguments(*given: Any, device: Any = "cpu") -> list[Any]:
    """An operator takes each factor as a tensor or None, and then each as a number or None.

    A number that changes becomes a float32 tensor on `device`, which should be the source's.
    """
    factors = [held(each, torch.float32, device) if varies(each) else each for each in given]
    tensors = [each if isinstance(each, torch.Tensor) else None for each in factors]
    numbers = [
        None if each is None or isinstance(each, torch.Tensor) else float(each) for each in factors
    ]
    return [*tensors, *numbers]


def permuted_densely(
    x: Any,
    axes: Sequence[int],
    dtype: Any,
    scale: Any = None,
    bias: Any = None,
    saturate: bool = True,
) -> Any:
    if is_beyond_operators():
        if dtype == x.dtype and scale is None and bias is None:
            return x.permute(axes).clone(memory_format=torch.contiguous_format)
        # Once compiled, vmap runs the operator in a loop, and torch.func.grad refuses it itself.
        if torch.autograd.forward_ad._current_level >= 0 or not torch.compiler.is_compiling():
            raise TypeError("forward mode and torch.func take no cast, scale or bias")
    return torch.ops.permuted.permute(x, axes, dtype, *factor_arguments(scale, bias), saturate)
