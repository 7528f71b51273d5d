"""From options in any form that eager mode takes, to the forms that our operators take."""

import numbers
from collections.abc import Sequence
from typing import Any, cast

import torch

from permuted import _options, _readable
from permuted._frameworks import is_instance
from permuted._symbols import extent_of, is_recorded
from permuted._torch.moves import needs_gradient
from permuted._torch.numbers import held, varies
from permuted._torch.subclasses import arithmetic_type

_INTEGERS = ("page_axis", "bits", "slots_per_page", "max_blocks")


def name_of(dtype: Any) -> str:
    return str(dtype).removeprefix("torch.")


def _is_numpy(value: Any) -> bool:
    return is_instance(value, "numpy", "ndarray") or is_instance(value, "numpy", "generic")


_as_complex = torch.compiler.disable(
    lambda value: complex(value), reason="Pass Python's complex, and not a NumPy scalar."
)


def _with_python_complex(value: Any) -> Any:
    """torch.compile shows a NumPy scalar as an array, whose float() drops the imaginary part."""
    if torch.compiler.is_dynamo_compiling() and _is_numpy(value) and value.ndim == 0:
        return _as_complex(value) if torch.as_tensor(value).is_complex() else value
    return value


def _as_tensor(name: str, value: Any, like: Any, sides: Sequence[str] = ()) -> Any:
    if isinstance(value, _readable.SEQUENCES):
        return _tensor_of_sequence(name, value, like, sides)
    if _is_numpy(value):
        if not torch.compiler.is_dynamo_compiling():
            value = value.astype(value.dtype.newbyteorder("="), order="C")
        return torch.as_tensor(value)
    if not isinstance(value, torch.Tensor):
        raise TypeError(f"{name}: here it must be a tensor, not a {type(value).__name__}")
    return value


def _tensor_of_sequence(name: str, values: Any, like: Any, sides: Sequence[str]) -> Any:
    if not any(is_recorded(each) or varies(each) for each in values):
        return _readable.from_sequence(name, values, like, sides)
    dtype = getattr(torch, _readable.type_of_listed(name, values, sides))
    return torch.stack([held(each, dtype, like.device) for each in values])


def _is_number(value: Any, like: Any) -> bool:
    """As in eager mode, where some host tensors with no axes count as numbers."""
    if isinstance(value, torch.Tensor):
        is_integer = "int" in name_of(value.dtype)
        return value.ndim == 0 and value.device.type == "cpu" and (is_integer or like.is_cuda)
    return isinstance(value, numbers.Number) or varies(value)


def _factor(name: str, value: Any, like: Any, sides: Sequence[str]) -> Any:
    """A number stays as it is."""
    if not _is_number(value, like):
        value = _as_tensor(name, value, like, sides)
    if isinstance(value, torch.Tensor) and value.is_complex():
        raise TypeError(f"{name}: a tensor must be real; only a number may be complex")
    return value


def _factors(given: dict[str, Any], x: Any, like: Any, dtype: Any) -> dict[str, Any]:
    """A number that may change is held in the type that the kernel would round it to."""
    sides = name_of(x.dtype), name_of(dtype)
    made = {
        name: _factor(name, given[name], like, sides) for name in _options.FACTORS if name in given
    }
    types = [each.dtype for each in made.values() if not _is_number(each, like)]
    real = arithmetic_type(x.dtype, dtype, *types)
    return {
        name: held(each, real, like.device)
        if _may_change(each) and _is_number(each, like)
        else each
        for name, each in made.items()
    }


def _may_change(number: Any) -> bool:
    return isinstance(number, torch.Tensor) or varies(number)


def _beta(beta: Any, x: Any, out: Any) -> Any:
    """With no `out`, or with gradients, only a beta of 0 is taken. So there it cannot change."""
    if not (is_recorded(beta) or varies(beta)):
        _options.check_beta(beta)
        return beta
    if out is None or needs_gradient(x, out):
        return float(beta)
    return held(beta, torch.float64, "cpu")


def for_operators(options: _options.Options, x: Any, out: Any, dtype: Any) -> _options.Options:
    """Arrays become tensors, and so do the numbers that a tracer must follow."""
    like = out if out is not None and out.is_cuda and not x.is_cuda else x
    given: dict[str, Any] = {
        name: _with_python_complex(value) for name, value in options.items() if value is not None
    }
    if not any(varies(given.get(name)) for name in (*_options.FACTORS, "beta")):
        _options.check_exact(options, name_of(dtype))
    has_fractions = x.is_floating_point() or any(n in given for n in (*_options.FACTORS, "beta"))
    if not has_fractions or "int" not in name_of(dtype):
        given.pop("truncate", None)
    given.update(_factors(given, x, like, dtype))
    for name in ("pages", "out_pages"):
        if name in given:
            given[name] = _as_tensor(name, given[name], like)
    for name in _INTEGERS:
        if name in given:
            given[name] = extent_of(given[name])
    if not _options.is_unset(given.get("pad_to")):
        given["pad_to"] = [extent_of(extent) for extent in given["pad_to"]]
    if "fill" in given:
        fill = given["fill"]
        given["fill"] = held(fill, torch.float64, "cpu") if _may_change(fill) else float(fill)
    if "beta" in given:
        given["beta"] = _beta(given["beta"], x, out)
    return cast(_options.Options, given)
