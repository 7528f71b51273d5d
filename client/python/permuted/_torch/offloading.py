"""Pinned tensors in a compiled graph.

Inductor gives an operator the very tensor that it writes, where it can show that this is safe.
Otherwise, and with other backends, the operator gets a clone, which the graph copies back on the
CPU as soon as the operator returns. A clone of pinned memory is pageable.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch


def _pinned(x: Any) -> Any:
    """A host tensor with no axes is read as a number. One that is pinned already stays."""
    return x.pin_memory() if x is not None and x.is_cpu and x.ndim > 0 else x


@contextlib.contextmanager
def within_reach(out: Any, x: Any, *operands: Any) -> Iterator[list[Any]]:
    """Gives the same arguments, each in memory that a kernel can reach."""
    if not (out.is_cuda or x.is_cuda):
        yield [out, x, *operands]
        return
    written, source = (each.pin_memory() if each.is_cpu else each for each in (out, x))
    yield [written, source, *[_pinned(each) for each in operands]]
    if out.is_cpu and not out.is_pinned():
        torch.cuda.current_stream(x.device).synchronize()
        out.copy_(written)
