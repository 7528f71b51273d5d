"""An expression in PyTorch's own operators: for its gradient, subclasses and torch.func."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from permuted._evaluate.replay import by_python
from permuted._torch import subclasses
from permuted._torch.numbers import held, varies

_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "Select": torch.where,
    "Minimum": torch.minimum,
    "Maximum": torch.maximum,
    "Sqrt": torch.sqrt,
    "Rsqrt": torch.rsqrt,
    "Exp": torch.exp,
    "Log": torch.log,
    "Tanh": torch.tanh,
    "Erf": torch.erf,
}


class Operators:
    def __init__(self, device: Any) -> None:
        self._device = device

    def number(self, value: Any, dtype: str) -> Any:
        if torch.is_tensor(value) or varies(value):
            return held(value, getattr(torch, dtype), self._device)
        return torch.full((), value, dtype=getattr(torch, dtype), device=self._device)

    def cast(self, x: Any, source: str, dtype: str, saturates: bool) -> Any:
        kind = getattr(torch, dtype)
        if saturates:
            return subclasses.narrowed(x, kind, True)
        if x.dtype == torch.float64 and kind.is_floating_point and kind.itemsize < 4:
            # PyTorch goes by way of float32, which would round twice.
            x = subclasses.to_sticky_float32(x)
        return x.to(kind)

    def apply(self, operation: str, dtype: str, operands: Sequence[Any]) -> Any:
        if dtype == "uint64":
            raise TypeError("dtype: PyTorch's own operators cannot compute with uint64")
        if operation == "MultiplyAdd":
            # float64 holds a product of two float32s exactly, so this all but equals a fused one.
            a, b, c = operands
            return (a.double() * b.double() + c.double()).to(a.dtype)
        if operation == "Select" and dtype in ("uint16", "uint32"):
            condition, a, b = operands
            return torch.where(condition, a.long(), b.long()).to(a.dtype)
        if operation in _FUNCTIONS:
            return _FUNCTIONS[operation](*operands)
        return by_python(operation, operands)

    def complex(self, real: Any, imaginary: Any) -> Any:
        return torch.complex(real, imaginary)
