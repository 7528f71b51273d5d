"""Tries our kernels under operator names of their own, before any of PyTorch's is touched."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch._functorch.pyfunctorch import temporarily_clear_interpreter_stack
from torch.utils._python_dispatch import _disable_current_modes

from permuted._native import Error, Override

_NAMESPACE = "permuted_self_test"
# The native code reads the arguments in this order.
SCHEMAS = {
    "copy_": "(Tensor(a!) self, Tensor src, bool non_blocking=False) -> Tensor(a!)",
    "cat": "(Tensor[] tensors, int dim=0) -> Tensor",
    "flip": "(Tensor self, int[] dims) -> Tensor",
    "roll": "(Tensor self, SymInt[1] shifts, int[1] dims=[]) -> Tensor",
}


def _calls() -> Iterator[tuple[str, str, Callable[[Any], Any]]]:
    """An operator, how its second call must end, and that call."""
    x = torch.arange(24, dtype=torch.float32, device="cpu").view(2, 3, 4).permute(2, 0, 1)
    z = torch.complex(x, x + 1)

    def copied(source: Any) -> Callable[[Any], Any]:
        return lambda copy: copy(source.new_empty(source.shape), source)

    yield "copy_", "taken", copied(x)
    yield "copy_", "flags", copied(z.conj())
    yield "copy_", "flags", copied(z.conj().imag)
    yield "copy_", "flags", copied(torch._efficientzerotensor((2, 3), device="cpu"))
    yield "cat", "taken", lambda cat: cat([x, x[:, :1]], -2)
    yield "flip", "taken", lambda flip: flip(x, [0, -1])
    yield "roll", "taken", lambda roll: roll(x, [1, -1], [0, 2])


def _count(override: Override, name: str, outcome: str) -> int:
    return next(calls for *key, calls, _ in override.tallies() if key == [name, outcome])


def _compare(override: Override) -> None:
    ours = getattr(torch.ops, _NAMESPACE)
    for name, outcome, call in _calls():
        expected = call(getattr(torch.ops.aten, name).default)
        for _ in range(2):
            before = _count(override, name, outcome)
            result = call(getattr(ours, name).default)
            if result.stride() != expected.stride() or not torch.equal(result, expected):
                raise Error(f"our {name} gave another result than PyTorch's")
        if _count(override, name, outcome) != before + 1:
            raise Error(f"our {name} misread its arguments")
    try:
        ours.flip.default(expected, [expected.ndim])
    except IndexError:
        return
    raise Error("an error of PyTorch's did not pass through our flip")


@contextlib.contextmanager
def _unobserved() -> Iterator[None]:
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


def run(override: Override) -> None:
    """Raises if anything is not as the native code assumes."""
    library = torch.library.Library(_NAMESPACE, "DEF")
    for name, schema in SCHEMAS.items():
        if str(getattr(torch.ops.aten, name).default._schema) != f"aten::{name}{schema}":
            raise Error(f"aten::{name} has other arguments than we know")
        library.define(name + schema)
    # Flagged tensors reach copy_ as they are.
    for key in ("Conjugate", "Negative", "ZeroTensor"):
        library.impl("copy_", torch.library.fallthrough_kernel, key)
    override.install(_NAMESPACE, list(SCHEMAS))
    override.set_min_bytes(0)
    try:
        with _unobserved():
            _compare(override)
    finally:
        override.uninstall()
