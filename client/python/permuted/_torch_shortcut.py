"""The usual call, a plain CUDA tensor into a fresh one, in less host time than PyTorch's own.

A model repeats few shapes, so all but the pointers and the stream is worked out once for each.
"""

import functools
from typing import Any

import torch

from permuted._arrays import Array
from permuted._clients import client_for
from permuted._frameworks.torch import current_stream, name_of, needs_operator
from permuted._native import Kernel
from permuted._orders import Order, permutation_of


@functools.lru_cache(maxsize=4096)
def _prepared(
    order: Order, shape: Any, strides: Any, dtype: Any, device: int, misalignment: int
) -> tuple[Kernel, tuple[int, ...]]:
    permutation = permutation_of(Array(0, shape, strides, name_of(dtype), device), order)
    permutation.source_alignment = misalignment & -misalignment
    return client_for(device).kernel(permutation), tuple(permutation.result_shape())


def run(x: Any, order: Order) -> Any:
    """None for any other call."""
    if (
        not x.is_cuda
        or x.layout is not torch.strided
        or x.is_nested
        or x.is_conj()
        or x.is_neg()
        or needs_operator(x)
    ):
        return None
    device, pointer = x.get_device(), x.data_ptr()
    kernel, shape = _prepared(order, x.shape, x.stride(), x.dtype, device, pointer % 256)
    result = x.new_empty(shape)
    kernel.launch(result.data_ptr(), pointer, current_stream(device))
    return result
