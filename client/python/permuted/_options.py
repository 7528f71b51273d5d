"""What a call may do beside moving elements. docs/recipes.md shows each."""

import math
import numbers
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypedDict, cast

from permuted._arrays import HOST, NAMED_TYPES, Array, native_dtype
from permuted._frameworks import describe, is_instance
from permuted._imported import imported
from permuted._native import (
    FACTOR_OPTIONS,
    PAGE_INDEX_OPTIONS,
    PLAIN_OPTIONS,
    Operand,
    Pages,
    Permutation,
)


class Options(TypedDict, total=False):
    """For type checkers and editors. At run time the library's tables list the options."""

    dtype: Any  # The result's, as the framework spells it or by its full name.
    scale: Any  # A number, or an array that broadcasts against the source.
    bias: Any
    beta: complex  # Adds this many times what `out` holds.
    saturate: bool
    truncate: bool
    conjugate: bool
    pad_to: Sequence[int]
    fill: float
    pages: Any  # Indices into the source,
    out_pages: Any  # and into `out`,
    page_axis: int  # along this axis of the source.
    slots_per_page: int  # out_pages then count slots.
    in_place: bool
    bits: int  # 4 moves the nibbles that the last axis holds.
    max_blocks: int  # Of a launch. 0 is no limit.


class OptionsWithCopy(Options, total=False):
    copy: bool | None  # As in NumPy. The default is True.


FACTORS = tuple(option for option, _ in FACTOR_OPTIONS)
NAMES = (*(option for option, _ in PLAIN_OPTIONS), *FACTORS, *PAGE_INDEX_OPTIONS, "page_axis")
OPERANDS = (*FACTORS, *PAGE_INDEX_OPTIONS)
NO_OPERANDS: list[Array | None] = [None] * len(OPERANDS)


def check_names(options: Options) -> None:
    for name in options:
        if name not in NAMES:
            raise TypeError(f"{name} is not an option; they are out, {', '.join(NAMES)}")
    for name in FACTORS:
        if isinstance(options.get(name), list | tuple) and _holds_gradient(options.get(name)):
            raise TypeError(f"{name}: a list would drop its tensors' gradients, so stack them")
    if _holds_gradient(options.get("fill")):
        raise TypeError("fill: it has no gradient, so detach it")


def _holds_gradient(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(_holds_gradient(each) for each in value)
    is_tensor = is_instance(value, "torch", "Tensor")
    return bool(is_tensor and value.requires_grad and imported("torch").is_grad_enabled())


def factors_in(options: Options) -> list[Any]:
    return [options.get(name) for name in FACTORS]


def is_unset(value: Any) -> bool:
    """So that a caller may pass its own defaults on."""
    return value is None or (isinstance(value, numbers.Number) and not value)


def reads_numbers(options: Options) -> bool:
    """Whether the elements' values matter, and not only their bytes."""
    has_factors = any(factor is not None for factor in factors_in(options))
    fill = options.get("fill")
    is_zero_bytes = fill is None or (fill == 0 and math.copysign(1, fill) > 0)
    casts = options.get("dtype") is not None or bool(options.get("conjugate"))
    return (
        has_factors
        or casts
        or not is_zero_bytes
        or bool(options.get("bits") or options.get("beta"))
    )


def missing_out(options: Options) -> str:
    """Why these options need `out`, or nothing if they do not."""
    if options.get("out_pages") is not None:
        return "out_pages: they choose pages of out=, which is missing"
    if not is_unset(options.get("beta")) and not options.get("in_place"):
        return "beta: it adds what out= holds, which is missing"
    return ""


def is_complex_number(value: Any) -> bool:
    return isinstance(value, numbers.Complex) and not isinstance(value, numbers.Real)


def parts_of(value: Any) -> tuple[Any, float]:
    """Of a complex number. Any other value stays as it is, with no imaginary part."""
    if is_complex_number(value):
        return float(value.real), float(value.imag)
    return value, 0.0


def check_beta(beta: Any) -> None:
    if beta is not None and not isinstance(beta, numbers.Complex):
        raise TypeError(f"beta: it must be a number, not a {type(beta).__name__}")


def check_exact(options: Options, dtype: str) -> None:
    """Numbers travel as doubles. For a result of integers, that must not change them."""
    for name in (*FACTORS, "beta") if "int" in dtype else ():
        number: Any = options.get(name)
        whole = int(number) if isinstance(number, numbers.Integral) else 0
        if abs(whole) >= 2**62 or float(whole) != whole:
            raise ValueError(f"{name}: {whole} must be a float64 below 2^62 in size, to be exact")


def with_real_numbers(options: Options) -> tuple[Options, float, float]:
    """Takes the imaginary parts out of a scale and a beta, and returns those too."""
    real, beta = options.copy(), options.get("beta")
    check_beta(beta)
    real["scale"], scale_imaginary = parts_of(options.get("scale"))
    real["beta"], beta_imaginary = parts_of(0.0 if beta is None else beta)
    return real, scale_imaginary, beta_imaginary


def saturates(options: Options) -> bool:
    return options.get("saturate") is None or bool(options["saturate"])


def holds_codes(out: str, asked: str) -> bool:
    """Whether an `out` of the first type takes the bytes of the second, as vLLM's caches do."""
    return out == "uint8" and asked.startswith("float8")


def name_of_dtype(dtype: Any, field: str = "dtype") -> str:
    """Short forms are refused, since "i8" is int8 to the library and int64 to NumPy."""
    if isinstance(dtype, str) or type(dtype).__module__ == "torch":
        name = str(dtype).removeprefix("torch.")
    else:
        import numpy

        given = numpy.dtype(dtype)
        name = str(given.name if given.isnative else given.str)
    if name not in NAMED_TYPES:
        raise TypeError(f"{field}: {name!r} is not one of {', '.join(sorted(NAMED_TYPES))}")
    return name


def operand_of(name: str, value: Any, device: int) -> tuple[Operand, Array | None]:
    if value is None or isinstance(value, numbers.Real):
        return Operand(None if value is None else read(name, value, float), "", (), ()), None
    array = describe(name, value).as_numbers()
    # As in PyTorch, a host array with no axes goes with any device, and an integer is a number.
    if not array.shape and array.device == HOST and (device != HOST or "int" in array.dtype):
        if "int" in array.dtype:
            check_exact(cast("Options", {name: int(value)}), array.dtype)
        return operand_of(name, float(value), device)
    return Operand(None, native_dtype(array.dtype), array.shape, array.strides), array


def _indices(name: str, value: Any) -> Array | None:
    if value is None:
        return None
    array = describe(name, value).as_numbers()
    if len(array.shape) != 1:
        raise ValueError(
            f"{name}: the indices have the shape {tuple(array.shape)}, but need one axis"
        )
    return array


def _pages(options: Options, source: Array | None, destination: Array | None) -> Pages | None:
    counts = {array.shape[0] for array in (source, destination) if array}
    if len(counts) > 1:
        raise ValueError(f"pages and out_pages must be equally long, but have {sorted(counts)}")
    axis = operator.index(options.get("page_axis") or 0)
    if not counts:
        if axis:
            raise ValueError("page_axis: it goes with pages= or out_pages=")
        return None
    types = (native_dtype(array.dtype) if array else "" for array in (source, destination))
    return Pages(axis, counts.pop(), *types)


# By the type of the field. The only text that an option sets is the name of a type.
_READERS: dict[type, Callable[[Any], Any]] = {
    bool: bool,
    int: operator.index,
    float: float,
    list: lambda extents: [operator.index(extent) for extent in extents],
    str: name_of_dtype,
}


def read(option: str, value: Any, kind: type) -> Any:
    try:
        return _READERS[kind](value)
    except (TypeError, ValueError) as error:
        refusal = TypeError if isinstance(error, TypeError) else ValueError
        raise refusal(f"{option}: {str(error).removeprefix(f'{option}: ')}") from None
    except OverflowError as error:
        raise ValueError(f"{option}: {error}") from None


def apply(options: Options, permutation: Permutation, device: int) -> list[Array | None]:
    """Returns the factors and the page indices, where they are arrays, in the library's order."""
    check_names(options)
    options, permutation.scale_imaginary, permutation.beta_imaginary = with_real_numbers(options)
    for option, field in PLAIN_OPTIONS:
        if (value := options.get(option)) is not None:
            setattr(permutation, field, read(option, value, type(getattr(permutation, field))))
    factors: list[Array | None] = []
    for option, field in FACTOR_OPTIONS:
        operand, array = operand_of(option, options.get(option), device)
        setattr(permutation, field, operand)
        factors.append(array)
    indices = [_indices(name, options.get(name)) for name in PAGE_INDEX_OPTIONS]
    if pages := _pages(options, *indices):
        permutation.pages = pages
    return [*factors, *indices]
