"""Numbers that change from call to call.

A graph holds an operator's number as a constant, so each value would need a graph of its own. Held
in a tensor, it is an input like any other.
"""

from typing import Any

import torch

from permuted._frameworks import is_instance


def varies(value: Any) -> bool:
    """Whether it is a number that a tracer follows."""
    if not torch.compiler.is_dynamo_compiling():
        return isinstance(value, torch.SymInt | torch.SymFloat)
    # torch.compile shows a NumPy scalar as an array, and a symbol as a plain number.
    if is_instance(value, "numpy", "ndarray"):
        return bool(value.ndim == 0)
    from torch.fx.experimental.symbolic_shapes import has_static_value

    return isinstance(value, int | float) and not has_static_value(value)


def held(number: Any, dtype: Any, device: Any) -> Any:
    """As a tensor with no axes. Of all ways to make one, only arithmetic keeps a float a symbol."""
    if isinstance(number, torch.Tensor):
        return number.to(device, dtype)
    if is_instance(number, "numpy", "ndarray"):
        return torch.as_tensor(number).to(device, dtype)
    exact = torch.int64 if dtype == torch.int64 else torch.float64
    return (torch.ones((), dtype=exact, device=device) * number).to(dtype)
