"""Copies of the parts of a Quantized that keep their strides."""

import math
from collections.abc import Sequence
from typing import Any

import torch


def _is_padded(shape: Sequence[int], strides: Sequence[int]) -> bool:
    """Whether no two elements share a place, and the gaps are no wider than a layout's padding."""
    span = 1
    for stride, extent in sorted(zip(strides, shape, strict=True)):
        if stride < (span if extent > 1 else 0):
            return False
        span += max(extent - 1, 0) * stride
    return span <= 4 * math.prod(shape) + 4096


def with_strides(part: Any, strides: Sequence[int]) -> Any:
    """A matrix multiply may need the pitch of its scales. Any other view is left as it came."""
    if part.stride() == tuple(strides) or not _is_padded(part.shape, strides):
        return part
    result = part.new_empty_strided(part.shape, strides)
    # PyTorch has no strided copy for some of its narrow types.
    if part.itemsize == 1 and not part.requires_grad:
        result.view(torch.uint8).copy_(part.view(torch.uint8))
        return result
    return result.copy_(part)


def moved(part: Any, device: Any, non_blocking: bool) -> Any:
    if isinstance(device, torch.dtype):
        raise TypeError(f"to: {device} is no device; dequantize gives values of such a type")
    device = torch.device(device)
    # A copy to the host must have arrived before the host spreads it out.
    may_run_ahead = non_blocking and (device.type != "cpu" or part.is_contiguous())
    return with_strides(part.to(device, non_blocking=may_run_ahead), part.stride())
