"""Results that have no gradient. The forward pass works, and a backward pass says so."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.autograd import forward_ad

from permuted._frameworks.torch import is_traced
from permuted._quantize.forms import givens_behind
from permuted._quantize.quantized import NO_GRADIENT
from permuted._torch.moves import needs_gradient

_NAME = "permuted::refuse_gradient"


def _refuse_gradient(gradient: Any, dtype: Any, device: Any) -> Any:
    """A compiled backward pass also runs for results that the loss did not use, with zeros."""
    if (gradient.view(torch.uint8) if gradient.itemsize == 1 else gradient).any():
        raise RuntimeError(NO_GRADIENT)
    return _zeros((), dtype, device)


def _zeros(shape: Sequence[int], dtype: Any, device: Any) -> Any:
    """PyTorch fills some types of codes only as bytes."""
    if dtype.itemsize > 1:
        return torch.zeros(shape, dtype=dtype, device=device)
    return torch.zeros(shape, dtype=torch.uint8, device=device).view(dtype)


# It reads the gradient on the host, which a CUDA graph cannot do.
_TAGS = torch.Tag.pt2_compliant_tag, torch.Tag.cudagraph_unsafe
torch.library.define(
    _NAME, "(Tensor gradient, ScalarType dtype, Device device) -> Tensor", tags=_TAGS
)
torch.library.impl(_NAME, ("cpu", "cuda"), _refuse_gradient)
torch.library.register_fake(
    _NAME, lambda _, dtype, device: torch.empty((), dtype=dtype, device=device)
)


class _Written(torch.autograd.Function):  # type: ignore[misc]
    """Tells autograd that a tensor was overwritten with values that come from `sources`."""

    @staticmethod
    def forward(ctx: Any, written: Any, *sources: Any) -> Any:
        ctx.mark_dirty(written)
        ctx.set_materialize_grads(False)
        ctx.sources = [(each.shape, each.dtype, each.device) for each in sources]
        return written

    @staticmethod
    def backward(ctx: Any, gradient: Any) -> tuple[Any, ...]:
        gradients: list[Any] = [None] * (1 + len(ctx.sources))
        if gradient is None:
            return tuple(gradients)
        if ctx.sources and not is_traced(gradient):
            raise RuntimeError(NO_GRADIENT)
        if ctx.needs_input_grad[0]:
            # For a view, None would also drop the gradient of the rest of its base.
            gradients[0] = _zeros(gradient.shape, gradient.dtype, gradient.device)
        if ctx.sources:
            # torch.compile traces this before anyone asks for a gradient, so the refusal must be a
            # step of the graph. One source's gradient is enough to keep that step alive.
            shape, dtype, device = ctx.sources[0]
            zero = torch.ops.permuted.refuse_gradient(gradient, dtype, device)
            gradients[1] = zero.expand(shape)
        return tuple(gradients)


# Function.apply only adds tests for torch.func, which check_sources has made already.
_apply = super(torch.autograd.Function, _Written).apply


def check_sources(sources: Sequence[Any]) -> None:
    """Forward mode cannot put the refusal off, and torch.func takes no Function in an operator."""
    for x in sources:
        has_tangent = isinstance(x, torch.Tensor) and forward_ad.unpack_dual(x).tangent is not None
        if has_tangent or (needs_gradient(x) and torch._C._are_functorch_transforms_active()):
            raise RuntimeError(NO_GRADIENT)


def check_writable(name: str, out: Any) -> None:
    if needs_gradient(out) and (out if out._base is None else out._base).is_leaf:
        raise TypeError(f"{name}: it is a leaf that needs a gradient; write it under no_grad()")


def check_can_refuse(x: Any, recipe: str, supplied: dict[str, Any]) -> None:
    """If no part can carry the refusal to a backward pass, it comes at once.

    Integers cannot, nor can traced nibbles. nvfp4 then still has its tensor_scale.
    """

    def is_integer(name: str) -> bool:
        part = supplied.get(name)
        return isinstance(part, torch.Tensor) and not part.is_floating_point()

    for codes, scales in (("data", "scales"), ("data_t", "scales_t")) if needs_gradient(x) else ():
        if is_integer(scales) and (is_integer(codes) or (recipe == "mxfp4" and is_traced(x))):
            raise RuntimeError(NO_GRADIENT)


def mark_written(written: Any, sources: Sequence[Any]) -> None:
    """What it held gets a gradient of zero, and a gradient for `sources` is refused."""
    # The widest comes first, since PyTorch cannot add gradients that have the types of codes.
    wanting = sorted(filter(needs_gradient, reversed(sources)), key=lambda x: -x.itemsize)
    is_float = isinstance(written, torch.Tensor) and written.is_floating_point()
    if is_float and (wanting or needs_gradient(written)):
        _apply(written, *wanting)


def mark_parts(parts: dict[str, Any], x: Any, scale: Any, maximum: Any) -> None:
    for name, part in parts.items():
        mark_written(part, [x, *givens_behind(name, scale, maximum)])
