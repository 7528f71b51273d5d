"""Pinned tensors in a compiled graph.

Inductor gives an operator the very tensor that it writes, where it can show that this is safe.
Otherwise, and with other backends, the operator gets a clone, which the graph copies back on the
CPU as soon as the operator returns. A clone of pinned memory is pageable.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch


def _is_pageable(x: Any) -> bool:
    return bool(x.is_cpu and not x.is_pinned())


def _readable(x: Any) -> Any:
    """PyTorch cannot pin a broadcast view."""
    return x.contiguous().pin_memory() if _is_pageable(x) else x


@contextlib.contextmanager
def within_reach(out: Any, x: Any, *operands: Any) -> Iterator[list[Any]]:
    """Gives the same arguments, each in memory that a kernel can reach."""
    if not (out.is_cuda or x.is_cuda):
        yield [out, x, *operands]
        return
    written = out.pin_memory() if _is_pageable(out) else out
    # A host operand with no axes is read as a number.
    read = [each if each is None or each.ndim == 0 else _readable(each) for each in operands]
    yield [written, _readable(x), *read]
    if written is not out:
        torch.cuda.current_stream(x.device).synchronize()
        out.copy_(written)
