"""Copies of the parts of a Quantized that keep their strides."""

from collections.abc import Sequence
from typing import Any

import torch


def with_strides(part: Any, strides: Sequence[int]) -> Any:
    """A matrix multiply may need the pitch of its scales. A part that repeats is left dense."""
    if part.stride() == tuple(strides) or 0 in strides:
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
