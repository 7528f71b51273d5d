"""Questions about extents, which a tracer may hold as symbols.

torch.jit.trace holds an extent as a tensor. The other tracers hold a SymInt, and if it depends on
data, as in `x[mask]`, they cannot tell how it compares. Importing this imports no framework.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeVar

from permuted._imported import imported

FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])

CONSTANT_FUNCTIONS: list[Callable[..., Any]] = []


def constant(function: FunctionT) -> FunctionT:
    """For a function that torch.compile cannot trace, and is to run while it compiles.

    It is only noted here, since telling PyTorch imports its compiler, which takes a second.
    """
    CONSTANT_FUNCTIONS.append(function)
    return function


def is_compiling() -> bool:
    torch = imported("torch")
    return torch is not None and torch.compiler.is_compiling()


def is_jit_tracing() -> bool:
    torch = imported("torch")
    return torch is not None and torch.jit.is_tracing()


def is_symbol(value: Any) -> bool:
    """torch.compile shows each symbol as a plain number, so there any value may be one."""
    return is_compiling() or type(value).__name__ in ("SymInt", "SymFloat", "SymBool")


def is_recorded(value: Any) -> bool:
    """Whether it is a tensor that torch.jit.trace follows."""
    return is_jit_tracing() and isinstance(value, imported("torch").Tensor)


def extent_of(value: Any) -> Any:
    """A Python integer, unless a tracer must go on following the value."""
    if isinstance(value, int) or is_recorded(value) or type(value).__name__ == "SymInt":
        return value
    if is_compiling() and hasattr(value, "item"):
        return imported("torch").as_tensor(value).item()
    return operator.index(value)


def surely(condition: Any) -> bool:
    """False also if that depends on data. So it suits a short cut, or a refusal."""
    if is_symbol(condition):
        from torch.fx.experimental.symbolic_shapes import guard_or_false

        return bool(guard_or_false(condition))
    # bool() would make torch.jit.trace warn.
    return bool(operator.index(condition) if is_recorded(condition) else condition)


def agree(extent: Any, other: Any) -> bool:
    """Whether they are equal. If that depends on data, the graph checks it when it runs."""
    if surely(extent != other):
        return False
    if is_symbol(extent) or is_symbol(other):
        imported("torch")._check(extent == other)
    return True
