"""Checks what the native code assumes of this PyTorch, before any of its operators is touched.

Each operator's results are tried later, on each device, by native/accelerate/trial.cpp.
"""

import contextlib
from collections.abc import Iterator

import torch
from torch._functorch.pyfunctorch import temporarily_clear_interpreter_stack
from torch.utils._python_dispatch import _disable_current_modes

from permuted._native import Error, read_tensor


@contextlib.contextmanager
def unobserved() -> Iterator[None]:
    """The caller may be inside a trace, a mode or a transform of torch.func."""
    trace = torch._C._get_tracing_state()
    torch._C._set_tracing_state(None)
    try:
        with (
            _disable_current_modes(),
            torch._C.DisableTorchFunction(),
            temporarily_clear_interpreter_stack(),
        ):
            yield
    finally:
        torch._C._set_tracing_state(trace)


def check_tensors() -> None:
    with unobserved():
        z = torch.zeros(2, 3, 4, dtype=torch.complex64, device="cpu").permute(2, 0, 1)[1:]
        view = read_tensor(z._cdata)
        facts = view and (view.dtype, view.shape, view.strides, view.pointer)
        if facts != ("complex64", list(z.shape), list(z.stride()), z.data_ptr()):
            raise Error("we misread its tensors")
        flagged = z.conj(), z.conj().imag, torch._efficientzerotensor((2, 3), device="cpu")
        if any(read_tensor(each._cdata) for each in flagged):
            raise Error("we misread its tensors' flags")


def has_parameters(overload: str, types: list[str]) -> bool:
    name, _, suffix = overload.partition(".")
    try:
        schema = torch._C._get_schema(f"aten::{name}", suffix)
    except RuntimeError:
        return False
    return [str(each.type) for each in schema.arguments] == types
