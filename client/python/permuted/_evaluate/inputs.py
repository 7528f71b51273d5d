"""The arguments of `evaluate`, as the library takes them."""

import numbers
from typing import Any

from permuted import _options
from permuted._frameworks import is_instance
from permuted._native import Evaluation


def check_expression(expression: Any) -> None:
    if not isinstance(expression, str):
        raise TypeError(f"expression: it must be a str, not a {type(expression).__name__}")


def is_number(value: Any) -> bool:
    return isinstance(value, int | float | complex | numbers.Number) or (
        is_instance(value, "numpy", "generic") and value.dtype.kind in "bfV"
    )


def _is_weak(value: Any) -> bool:
    """JAX holds a Python number so."""
    is_known = is_instance(value, "jax", "Array") and not is_instance(value, "jax.core", "Tracer")
    return is_known and value.ndim == 0 and value.weak_type


def with_plain_numbers(inputs: dict[str, Any]) -> dict[str, Any]:
    """Some arrays with no axes look like numbers to a tracer. So they are numbers in every mode."""
    has_tensor = any(is_instance(each, "torch", "Tensor") for each in inputs.values())
    plain = {
        name: x.item()
        for name, x in inputs.items()
        if _is_weak(x) or (has_tensor and is_instance(x, "numpy", "ndarray") and x.ndim == 0)
    }
    return inputs if all(is_number(x) for x in (inputs | plain).values()) else inputs | plain


def add_number(evaluation: Evaluation, name: str, value: Any) -> None:
    """It may also be an array with no axes."""
    number = value.item() if hasattr(value, "item") else value
    if isinstance(number, bool):
        evaluation.add_boolean(name, number)
    elif isinstance(number, numbers.Integral):
        if not -(2**63) <= int(number) < 2**63:
            raise ValueError(f"{name}: {number} must fit an int64")
        evaluation.add_integer(name, int(number))
    elif isinstance(number, complex) or is_instance(number, "numpy", "complexfloating"):
        evaluation.add_real(name, float(number.real), float(number.imag))
    else:
        evaluation.add_real(name, float(number), None)


def result_type(dtype: Any, type_of_out: str | None) -> str:
    """Empty if the expression decides."""
    asked = None if dtype is None else _options.name_of_dtype(dtype)
    if asked and type_of_out and asked != type_of_out:
        raise TypeError(f"dtype: it is {asked}, but the destination is {type_of_out}")
    return asked or type_of_out or ""
