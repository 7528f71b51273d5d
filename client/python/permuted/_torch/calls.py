"""From a call to our operators, with PyTorch's views around them."""

import numbers
from collections.abc import Sequence
from typing import Any, cast

import torch

from permuted import _options, _patterns
from permuted._frameworks import is_instance
from permuted._orders import Order, Pattern, steps_for
from permuted._torch import subclasses
from permuted._torch.move_operators import Move
from permuted._torch.permute_operator import factor_arguments, is_beyond_operators, permuted_densely

# PyTorch's own operators have nothing like these.
_OURS_ALONE = ("out_pages", "slots_per_page", "in_place", "bits", "beta")
_BEYOND_VIEWS = (*_OURS_ALONE, "pad_to", "pages", "page_axis", "max_blocks")


def _require_tensors(*arrays: Any) -> None:
    if not all(isinstance(each, torch.Tensor) and each.layout is torch.strided for each in arrays):
        raise TypeError(
            "what needs gradients or is traced must be a strided tensor, and go only with such"
        )


def _result_dtype(x: Any, out: Any, options: _options.Options) -> Any:
    _options.check_names(options)
    dtype = options.get("dtype")
    if dtype is None:
        dtype = (x if out is None else out).dtype
    elif not isinstance(dtype, torch.dtype):
        dtype = getattr(torch, _options.name_of_dtype(dtype))
    if out is not None and out.dtype != dtype:
        raise TypeError(f"dtype: it is {dtype}, but the destination is {out.dtype}")
    return dtype


def _is_number(value: Any) -> bool:
    if isinstance(value, numbers.Number):
        return True
    return not isinstance(value, list | tuple | str) and getattr(value, "ndim", 0) == 0


_as_complex = torch.compiler.disable(
    lambda value: complex(value), reason="Pass Python's complex, and not a NumPy scalar."
)


def _with_python_complex(options: _options.Options) -> _options.Options:
    """torch.compile shows a NumPy scalar as an array, whose float() drops the imaginary part."""
    plain: Any = options.copy()
    for name, value in options.items():
        is_numpy = is_instance(value, "numpy", "ndarray") or is_instance(value, "numpy", "generic")
        if is_numpy and _is_number(value) and torch.as_tensor(value).is_complex():
            plain[name] = _as_complex(value)
    return cast(_options.Options, plain)


def _factor(name: str, value: Any, x: Any, dtype: Any) -> Any:
    if value is not None and not isinstance(value, torch.Tensor) and not _is_number(value):
        raise TypeError(f"{name}: it must be a number or a tensor, not a {type(value).__name__}")
    if isinstance(value, torch.Tensor) and value.is_complex():
        raise TypeError(f"{name}: a tensor must be real; only a number may be complex")
    if not isinstance(value, torch.Tensor) or value.ndim > 0:
        return value
    needs_double = x.dtype in subclasses.NEED_DOUBLE or dtype in subclasses.NEED_DOUBLE
    real = torch.float64 if needs_double else torch.float32
    return (value if value.is_floating_point() else value.to(real)).to(x.device)


def _spread(name: str, x: Any, shape: Sequence[int], steps: _patterns.Steps) -> Any:
    """As a view over the elementary axes."""
    if not isinstance(x, torch.Tensor):
        return x
    if x.ndim > len(shape):
        split = steps.split[: sum(steps.source_groups)]
        _patterns.check_broadcast(name, x.shape, split)
        return x.expand(split).reshape(steps.split).expand(steps.expanded)
    _patterns.check_broadcast(name, x.shape, shape)
    return x.expand(shape).reshape(steps.split).expand(steps.expanded)


def _check_out(out: Any, result: Any) -> None:
    if out.shape != result.shape:
        raise ValueError(
            f"the destination has the shape {tuple(out.shape)}, but needs {tuple(result.shape)}"
        )


def _inputs(x: Any, dtype: Any, options: _options.Options) -> tuple[Any, Any, Any]:
    """The source, the scale and the bias."""
    scale, bias = (_factor(name, options.get(name), x, dtype) for name in ("scale", "bias"))
    return x.conj() if options.get("conjugate") else x, scale, bias


def _has_complex_scale(options: _options.Options) -> bool:
    return _options.is_complex_number(options.get("scale"))


def _fill_of(options: _options.Options) -> float:
    """It may be -0.0."""
    return 0.0 if options.get("fill") is None else float(options["fill"])


def _padding_of(options: _options.Options) -> list[int]:
    """It may be a NumPy vector."""
    return [] if _options.is_unset(options.get("pad_to")) else list(options["pad_to"])


def _permuted(x: Any, order: Order, dtype: Any, options: _options.Options) -> Any:
    steps = steps_for(x.shape, order)
    source, scale, bias = (
        _spread(name, each, x.shape, steps)
        for name, each in zip(("x", "scale", "bias"), _inputs(x, dtype, options))  # noqa: B905 (traced)
    )
    result = permuted_densely(source, steps.axes, dtype, scale, bias, _options.saturates(options))
    return result.view(steps.result) if isinstance(order, Pattern) else result


def _by_pytorch(x: Any, order: Order, dtype: Any, options: _options.Options) -> Any:
    for name in _OURS_ALONE:
        if not _options.is_unset(options.get(name)):
            raise TypeError(
                f"{name}: a {type(x).__name__} does not hold its elements in plain memory"
            )
    if _has_complex_scale(options):
        raise TypeError(f"scale: for a {type(x).__name__} it must be real")
    x, scale, bias = _inputs(x, dtype, options)
    for name, factor in (("scale", scale), ("bias", bias)):
        if getattr(factor, "ndim", 0) > x.ndim:
            raise TypeError(f"{name}: for a {type(x).__name__} it may have no more axes than x")
        _patterns.check_broadcast(name, getattr(factor, "shape", ()), x.shape)
    x = subclasses.converted(x, dtype, scale, bias, _options.saturates(options))
    if _padding_of(options):
        x = subclasses.padded(x, _padding_of(options), _fill_of(options))
    if options.get("pages") is not None:
        x = subclasses.gathered(x, options["pages"], options.get("page_axis") or 0)
    return subclasses.rearranged(x, steps_for(x.shape, order))


def _needs_gradient(*arrays: Any) -> bool:
    return torch.is_grad_enabled() and any(getattr(x, "requires_grad", False) for x in arrays)


def _move_of(x: Any, dtype: Any, options: _options.Options) -> Move:
    """With no order yet."""
    if is_beyond_operators():
        raise TypeError(
            "forward mode and torch.func take no padding, pages, layout, bits, beta or complex "
            "scale"
        )
    options, scale_imaginary, beta_imaginary = _options.with_real_numbers(options)
    if scale_imaginary and _needs_gradient(x):
        raise TypeError("scale: a complex one cannot be differentiated; detach the tensor")
    if options.get("bits") and _needs_gradient(x):
        raise TypeError("bits: nibbles cannot be differentiated; detach the tensor")
    source, scale, bias = _inputs(x, dtype, options)
    if _needs_gradient(scale, bias):
        raise TypeError(
            "a scale or bias cannot be differentiated beside padding, pages or a layout"
        )
    for name in ("pages", "out_pages"):
        if options.get(name) is not None:
            _require_tensors(options.get(name))
    scale, bias, scale_number, bias_number = factor_arguments(scale, bias)
    return Move(
        source,
        pad_to=_padding_of(options),
        fill=_fill_of(options),
        pages=options.get("pages"),
        page_axis=options.get("page_axis") or 0,
        dtype=dtype,
        scale=scale,
        bias=bias,
        scale_number=scale_number,
        bias_number=bias_number,
        saturate=_options.saturates(options),
        bits=options.get("bits") or 0,
        scale_imaginary=scale_imaginary,
        beta=cast(float, options["beta"]),
        beta_imaginary=beta_imaginary,
        slots_per_page=options.get("slots_per_page") or 0,
        max_blocks=options.get("max_blocks"),
    )


def _with_order(move: Move, order: Order) -> Move:
    if not isinstance(order, Pattern):
        return move._replace(axes=list(order))
    order.check()
    names = " ".join([name for name, _ in order.sizes])
    sizes = [size for _, size in order.sizes]
    return move._replace(pattern=order.text, size_names=names, sizes=sizes)


def _moved(move: Move, out: Any, out_pages: Any) -> Any:
    accumulates = bool(move.beta or move.beta_imaginary)
    if out is None and (
        cause := _options.missing_out({"out_pages": out_pages, "beta": accumulates})
    ):
        raise ValueError(cause)
    if out is None:
        return torch.ops.permuted.move(*move)
    if not _needs_gradient(move.x, out):
        torch.ops.permuted.move_into(out, out_pages, *move)
        return out
    # These keep some of what `out` held.
    if out_pages is not None or move.pages is not None or move.destination_layout or accumulates:
        raise TypeError(
            "out: with pages, a layout or a beta it cannot be differentiated; detach the tensor"
        )
    result = torch.ops.permuted.move(*move)
    _check_out(out, result)
    return out.copy_(result)


def _turned_in_place(move: Move, order: Order, out: Any, options: _options.Options) -> Any:
    if _needs_gradient(move.x):
        raise TypeError("in_place cannot be differentiated; detach the tensor")
    if out is not None or options.get("out_pages") is not None or options.get("conjugate"):
        raise TypeError("in_place cannot be traced beside out, out_pages or conjugate")
    result = move.x.view(steps_for(move.x.shape, order).result)
    torch.ops.permuted.move_in_place(*move)
    return result


def _run_each(arrays: Sequence[Any], order: Order, outs: Any, options: _options.Options) -> Any:
    if outs is not None and (not isinstance(outs, list | tuple) or len(outs) != len(arrays)):
        raise TypeError("out: it must be a list as long as the source")
    _require_tensors(*arrays)
    return [run(x, order, outs[i] if outs else None, options) for i, x in enumerate(arrays)]


def run(x: Any, order: Order, out: Any, options: _options.Options) -> Any:
    if isinstance(x, list | tuple):
        return _run_each(x, order, out, options)
    _require_tensors(x, x if out is None else out)
    options = _with_python_complex(options)
    dtype = _result_dtype(x, out, options)
    if any(subclasses.is_wrapper(each) for each in (x, out, *_options.factors_in(options))):
        result = _by_pytorch(x, order, dtype, options)
    elif all(
        _options.is_unset(options.get(name)) for name in _BEYOND_VIEWS
    ) and not _has_complex_scale(options):
        result = _permuted(x, order, dtype, options)
    else:
        move = _with_order(_move_of(x, dtype, options), order)
        if options.get("in_place"):
            return _turned_in_place(move, order, out, options)
        return _moved(move, out, options.get("out_pages"))
    if out is None:
        return result
    _check_out(out, result)
    return out.copy_(result)


def _layout_move(x: Any, out: Any, options: _options.Options) -> Move:
    _require_tensors(x, x if out is None else out)
    if subclasses.is_wrapper(x) or subclasses.is_wrapper(out):
        raise TypeError("a layout describes plain memory, which this subclass of Tensor lacks")
    if options.get("in_place"):
        raise TypeError("in_place cannot be differentiated or traced beside a layout")
    return _move_of(x, _result_dtype(x, out, options), _with_python_complex(options))


def pack(x: Any, layout: str, out: Any, options: _options.Options) -> Any:
    move = _layout_move(x, out, options)._replace(destination_layout=layout)
    return _moved(move, out, options.get("out_pages"))


def unpack(x: Any, layout: str, shape: Sequence[int], out: Any, options: _options.Options) -> Any:
    move = _layout_move(x, out, options)._replace(source_layout=layout, unpacked_shape=list(shape))
    return _moved(move, out, options.get("out_pages"))


def copy(dst: Any, src: Any) -> None:
    _require_tensors(dst, src)
    _patterns.check_broadcast("src", src.shape, dst.shape)
    source = src.reshape(src.shape[max(src.ndim - dst.ndim, 0) :]).expand(dst.shape)
    run(source, list(range(dst.ndim)), dst, {})
