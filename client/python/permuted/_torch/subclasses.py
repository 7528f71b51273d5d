"""Our calls as PyTorch's own operators, for a tensor that has no memory of its own.

That is a DTensor or another subclass with its own dispatch. It knows no operator of ours.
"""

import ctypes
from collections.abc import Sequence
from typing import Any

import torch

from permuted._patterns import Steps, product
from permuted._symbols import constant

_FLOAT8 = (torch.float8_e4m3fn, torch.float8_e5m2)
# Arithmetic beside one of these is in float64.
_NEED_DOUBLE = (
    *(torch.float64, torch.complex128),
    *(torch.int32, torch.uint32, torch.int64, torch.uint64),
)


def arithmetic_type(*types: Any) -> Any:
    """The real type that a scale and a bias are applied in."""
    return torch.float64 if any(each in _NEED_DOUBLE for each in types) else torch.float32


def is_wrapper(x: Any) -> bool:
    """The fake and functional tensors of tracing are not, since they take any operator."""
    return (
        isinstance(x, torch.Tensor)
        and type(x).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
        and not type(x).__module__.startswith("torch._subclasses")
    )


def to_sticky_float32(x: Any) -> Any:
    """Rounds int64 or float64 to odd: the last bit says whether anything was lost."""
    nearest = x.float()
    plain = nearest.detach()
    lost = (x.detach() - plain.to(x.dtype)).sign().nan_to_num(0)
    if x.dtype == torch.int64:
        lost = torch.where(plain >= 2.0**63, -1, lost)
    other = plain.nextafter(lost.float() * float("inf"))
    # A tie between the two goes to the even one.
    is_even = ((plain.double() + other.double()) / 2).float() == plain
    # The step is added, so that a gradient passes.
    return torch.where(is_even & (lost != 0) & plain.isfinite(), nearest + (other - plain), nearest)


def narrowed(x: Any, dtype: Any, saturate: bool) -> Any:
    """PyTorch would truncate to an integer, and lets float8 overflow as its version likes."""
    if dtype == torch.float8_e8m0fnu or torch.uint64 in (x.dtype, dtype):
        raise TypeError(f"dtype: a {type(x).__name__} cannot be cast from {x.dtype} to {dtype}")
    if x.dtype == torch.int64 and dtype.is_floating_point and dtype.itemsize < 4:
        # PyTorch goes by way of float32, which would round twice.
        x = to_sticky_float32(x)
    if (
        dtype.is_complex
        or dtype == torch.bool
        or (dtype.is_floating_point and dtype not in _FLOAT8)
    ):
        return x.to(dtype)
    if not saturate:
        raise TypeError(f"saturate: a {type(x).__name__} can only be cast with it")
    if dtype in _FLOAT8:
        return x.float().clamp(torch.finfo(dtype).min, torch.finfo(dtype).max).to(dtype)
    bounds = torch.iinfo(dtype)
    if not x.is_floating_point():
        return x.long().clamp(bounds.min, bounds.max).to(dtype)
    whole = x.double().nan_to_num(0).round()
    # float64 cannot hold int64's highest value.
    return torch.where(whole >= bounds.max, bounds.max, whole.clamp(min=bounds.min).long()).to(
        dtype
    )


def beside(x: Any, operand: Any) -> Any:
    """A DTensor takes no plain tensor beside it, so that counts as the same on every rank."""
    if not (hasattr(x, "placements") and torch.is_tensor(operand)) or is_wrapper(operand):
        return operand
    from torch.distributed.tensor import DTensor

    return DTensor.from_local(operand, x.device_mesh)


@constant
def _as_float32(number: float) -> float:
    return ctypes.c_float(number).value


def _widened(factor: Any, real: Any) -> Any:
    """Rounded as our kernels read it."""
    if torch.is_tensor(factor):
        return factor.to(real).double()
    return factor if real == torch.float64 else _as_float32(factor)


def converted(x: Any, dtype: Any, scale: Any, bias: Any, saturate: bool) -> Any:
    if scale is None and bias is None:
        return x if x.dtype == dtype else narrowed(x, dtype, saturate)
    types = [x.dtype, dtype, *(each.dtype for each in (scale, bias) if torch.is_tensor(each))]
    real = arithmetic_type(*types)
    # float64 holds a product of two float32s exactly, so this all but equals a fused multiply-add.
    x = x.to(torch.complex128 if x.is_complex() else torch.float64)
    x = x if scale is None else x * beside(x, _widened(scale, real))
    x = x if bias is None else x + beside(x, _widened(bias, real))
    rounded = torch.promote_types(real, torch.complex64) if x.is_complex() else real
    return narrowed(x.to(rounded), dtype, saturate)


def padded(x: Any, shape: Sequence[int], fill: Any) -> Any:
    if len(shape) != x.ndim or any(shape[i] < x.shape[i] for i in range(x.ndim)):
        raise ValueError(f"pad_to: {tuple(shape)} must hold the shape {tuple(x.shape)}")
    for axis in range(x.ndim):
        if shape[axis] > x.shape[axis]:
            extra = [*x.shape[:axis], shape[axis] - x.shape[axis], *x.shape[axis + 1 :]]
            padding = x.new_ones(extra, dtype=torch.float64) * fill
            x = torch.cat([x, narrowed(padding, x.dtype, True)], axis)
    return x


def chosen(is_kept: Any, x: Any, other: Any) -> Any:
    """torch.where, for a mask that may be a plain tensor."""
    return torch.where(beside(x, is_kept), x, other)


def gathered(x: Any, pages: Any, axis: int) -> tuple[Any, Any]:
    """The pages, with zeros for a skipped one, and a mask of the others that broadcasts."""
    pages = pages.long()
    along_axis = [-1 if i == axis % x.ndim else 1 for i in range(x.ndim)]
    is_kept = ((pages >= 0) & (pages < x.shape[axis])).view(along_axis)
    picked = x.index_select(axis, beside(x, pages.clamp(0, x.shape[axis] - 1)))
    return chosen(is_kept, picked, torch.zeros_like(picked)), is_kept


def _stays_sharded(axis: int, ranks: int, steps: Steps) -> bool:
    """Whether each shard along an axis of the source is one along an axis of the result."""
    if steps.source_groups[axis] == 0:
        return False
    outermost = sum(steps.source_groups[:axis])
    for i, count in enumerate(steps.result_groups):
        if count > 0 and steps.axes[sum(steps.result_groups[:i])] == outermost:
            is_whole = count == 1 and steps.source_groups[axis] == 1
            return is_whole or steps.split[outermost] % ranks == 0
    return False


def _shards_along(x: Any, axis: int) -> int:
    pairs = enumerate(x.placements)
    return product([x.device_mesh.size(i) for i, each in pairs if getattr(each, "dim", -1) == axis])


def meshes_to_gather(x: Any, steps: Steps) -> list[int]:
    """The axes of its mesh along which a DTensor cannot stay sharded."""
    return [
        i
        for i, each in enumerate(getattr(x, "placements", ()))
        if hasattr(each, "dim") and not _stays_sharded(each.dim, _shards_along(x, each.dim), steps)
    ]


def rearranged(x: Any, steps: Steps) -> Any:
    if gathered_axes := meshes_to_gather(x, steps):
        from torch.distributed.tensor import Replicate

        kept = [Replicate() if i in gathered_axes else each for i, each in enumerate(x.placements)]
        x = x.redistribute(placements=kept)
    moved = x.reshape(steps.split).expand(steps.expanded).permute(steps.axes)
    return moved.clone(memory_format=torch.contiguous_format).reshape(steps.result)
