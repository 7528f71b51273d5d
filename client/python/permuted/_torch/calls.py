"""From a call to our operators, with PyTorch's views around them."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from permuted import _options, _patterns
from permuted._frameworks.torch import saturates_in_assignment
from permuted._orders import Order, Pattern, steps_for
from permuted._symbols import agree, extent_of, is_compiling
from permuted._torch import compiling, moves, subclasses  # noqa: F401 (compiling acts on import)
from permuted._torch.moves import Move, call, needs_gradient
from permuted._torch.options import for_operators, name_of

# PyTorch's own operators have nothing like these.
_OURS_ALONE = ("out_pages", "slots_per_page", "in_place", "bits", "beta", "truncate")
_BEYOND_VIEWS = (*_OURS_ALONE, "pad_to", "pages", "page_axis", "max_blocks")


def _require_tensors(*arrays: Any) -> None:
    if not all(isinstance(each, torch.Tensor) and each.layout is torch.strided for each in arrays):
        raise TypeError(
            "what needs gradients or is traced must be a strided tensor, and go only with such"
        )


def _holds_codes(out: Any, dtype: Any) -> bool:
    return _options.holds_codes(name_of(out.dtype), name_of(dtype))


def _result_dtype(x: Any, out: Any, options: _options.Options) -> Any:
    _options.check_names(options)
    dtype = options.get("dtype")
    if dtype is None:
        dtype = (x if out is None else out).dtype
    elif not isinstance(dtype, torch.dtype):
        dtype = getattr(torch, _options.name_of_dtype(dtype))
    if out is not None and out.dtype != dtype and not _holds_codes(out, dtype):
        raise TypeError(f"dtype: it is {dtype}, but the destination is {out.dtype}")
    return dtype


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


def _copied_into(out: Any, result: Any) -> Any:
    """Returns `out`, or the result if there is none."""
    if out is None:
        return result
    if out.ndim != result.ndim or not all(
        agree(out.shape[i], result.shape[i]) for i in range(out.ndim)
    ):
        raise ValueError(
            f"the destination has the shape {tuple(out.shape)}, but needs {tuple(result.shape)}"
        )
    return out.copy_(_as_held_by(out, result))


def _as_held_by(out: Any, result: Any) -> Any:
    return result if result.dtype == out.dtype else result.view(out.dtype)


def _inputs(x: Any, options: _options.Options) -> tuple[Any, Any, Any]:
    """The source, the scale and the bias."""
    return x.conj() if options.get("conjugate") else x, options.get("scale"), options.get("bias")


def _has_complex_scale(options: _options.Options) -> bool:
    return _options.is_complex_number(options.get("scale"))


def _or_zero(value: Any) -> Any:
    """It may be a tensor, or -0.0."""
    return 0 if value is None else value


def _permuted(x: Any, order: Order, dtype: Any, options: _options.Options) -> Any:
    steps = steps_for(x.shape, order)
    source, scale, bias = (
        _spread(name, each, x.shape, steps)
        for name, each in zip(("x", "scale", "bias"), _inputs(x, options))  # noqa: B905 (traced)
    )
    saturate = _options.saturates(options)
    result = moves.permuted_densely(source, steps.axes, dtype, scale, bias, saturate)
    return result.view(steps.result) if isinstance(order, Pattern) else result


def _by_pytorch(x: Any, order: Order, out: Any, dtype: Any, options: _options.Options) -> Any:
    for name in _OURS_ALONE:
        if not _options.is_unset(options.get(name)):
            raise TypeError(
                f"{name}: a {type(x).__name__} does not hold its elements in plain memory"
            )
    if _has_complex_scale(options):
        raise TypeError(f"scale: for a {type(x).__name__} it must be real")
    x, scale, bias = _inputs(x, options)
    for name, factor in (("scale", scale), ("bias", bias)):
        if getattr(factor, "ndim", 0) > x.ndim:
            raise TypeError(f"{name}: for a {type(x).__name__} it may have no more axes than x")
        _patterns.check_broadcast(name, getattr(factor, "shape", ()), x.shape)
    x = subclasses.converted(x, dtype, scale, bias, _options.saturates(options))
    if options.get("pad_to"):
        x = subclasses.padded(x, options["pad_to"], _or_zero(options.get("fill")))
    if options.get("pages") is None:
        return subclasses.rearranged(x, steps_for(x.shape, order))
    x, is_kept = subclasses.gathered(x, options["pages"], options.get("page_axis") or 0)
    steps = steps_for(x.shape, order)
    result = subclasses.rearranged(x, steps)
    if out is None or out.shape != result.shape:
        return result
    is_written = subclasses.rearranged(is_kept.expand(x.shape), steps)
    return subclasses.chosen(is_written, _as_held_by(out, result), out)


def _move_of(x: Any, dtype: Any, options: _options.Options) -> Move:
    """With no order yet."""
    if moves.is_beyond_operators():
        raise TypeError(
            "forward mode and torch.func take no padding, pages, layout, bits, beta or complex "
            "scale"
        )
    source, scale, bias = _inputs(x, options)
    scale, scale_imaginary = _options.parts_of(scale)
    beta, beta_imaginary = _options.parts_of(_or_zero(options.get("beta")))
    scale, bias, scale_number, bias_number = moves.factor_arguments(scale, bias)
    move = Move(
        source,
        pad_to=options.get("pad_to") or [],
        fill=_or_zero(options.get("fill")),
        pages=options.get("pages"),
        page_axis=_or_zero(options.get("page_axis")),
        dtype=dtype,
        scale=scale,
        bias=bias,
        scale_number=scale_number,
        bias_number=bias_number,
        saturate=_options.saturates(options),
        bits=_or_zero(options.get("bits")),
        scale_imaginary=scale_imaginary,
        beta=beta,
        beta_imaginary=beta_imaginary,
        slots_per_page=_or_zero(options.get("slots_per_page")),
        max_blocks=options.get("max_blocks"),
        truncate=bool(options.get("truncate")),
    )
    moves.check_differentiable(move)
    return move


def _with_order(move: Move, order: Order) -> Move:
    if not isinstance(order, Pattern):
        return move._replace(axes=[extent_of(axis) for axis in order])
    order.check()
    names = " ".join([name for name, _ in order.sizes])
    sizes = [extent_of(size) for _, size in order.sizes]
    return move._replace(pattern=order.text, size_names=names, sizes=sizes)


def _troubles_inductor(*tensors: Any) -> bool:
    """It cannot compile an operator that writes, if any tensor beside it is of these types."""
    types = [each.dtype for each in tensors if each is not None]
    return is_compiling() and any(each.is_complex or each == torch.float8_e8m0fnu for each in types)


def _write(move: Move, out: Any, out_pages: Any) -> None:
    if _troubles_inductor(out, move.x, move.scale, move.bias):
        out.copy_(call("move_onto", move, out, out_pages))
    else:
        call("move_into", move, out, out_pages)


def _moved(move: Move, out: Any, options: _options.Options) -> Any:
    if out is None and (cause := _options.missing_out(options)):
        raise ValueError(cause)
    if out is None:
        return call("move", move)
    if not needs_gradient(move.x, out):
        _write(move, out, options.get("out_pages"))
        return out
    # These keep some of what `out` held.
    if _options.missing_out(options) or move.pages is not None or move.destination_layout:
        raise TypeError(
            "out: with pages, a layout or a beta it cannot be differentiated; detach the tensor"
        )
    return _copied_into(out, call("move", move))


def _turned_in_place(move: Move, order: Order, out: Any, options: _options.Options) -> Any:
    if needs_gradient(move.x):
        raise TypeError("in_place cannot be differentiated; detach the tensor")
    if out is not None or options.get("out_pages") is not None or options.get("conjugate"):
        raise TypeError("in_place cannot be traced beside out, out_pages or conjugate")
    if move.dtype != move.x.dtype:
        raise ValueError("in_place: for a cast, pass a view of the array as out=")
    result = move.x.view(steps_for(move.x.shape, order).result)
    if _troubles_inductor(move.x, move.scale, move.bias):
        _write(move, result, move.pages)
    else:
        call("move_in_place", move)
    return result


def _for_each(arrays: Sequence[Any], outs: Any, work: Callable[[Any, Any], Any]) -> list[Any]:
    if outs is not None and (not isinstance(outs, list | tuple) or len(outs) != len(arrays)):
        raise TypeError("out: it must be a list as long as the source")
    _require_tensors(*arrays)
    return [work(x, outs[i] if outs else None) for i, x in enumerate(arrays)]


def _is_made_of_views(x: Any, out: Any, dtype: Any, options: _options.Options) -> bool:
    """Then `out` is written by copy_, which cannot write codes, and would wait for an offload."""
    is_unlike = out is not None and (out.dtype != dtype or out.device != x.device)
    if is_unlike and not needs_gradient(x, out, *_options.factors_in(options)):
        return False
    is_plain = all(_options.is_unset(options.get(name)) for name in _BEYOND_VIEWS)
    return is_plain and not _has_complex_scale(options)


def run(x: Any, order: Order, out: Any, options: _options.Options) -> Any:
    if isinstance(x, list | tuple):
        return _for_each(x, out, lambda each, its_out: run(each, order, its_out, options))
    _require_tensors(x, x if out is None else out)
    dtype = _result_dtype(x, out, options)
    options = for_operators(options, x, out, dtype)
    if any(subclasses.is_wrapper(each) for each in (x, out, *_options.factors_in(options))):
        return _copied_into(out, _by_pytorch(x, order, out, dtype, options))
    if _is_made_of_views(x, out, dtype, options):
        return _copied_into(out, _permuted(x, order, dtype, options))
    move = _with_order(_move_of(x, dtype, options), order)
    if options.get("in_place"):
        return _turned_in_place(move, order, out, options)
    return _moved(move, out, options)


def _by_layout(x: Any, out: Any, options: _options.Options, **layout: Any) -> Any:
    _require_tensors(x, x if out is None else out)
    if subclasses.is_wrapper(x) or subclasses.is_wrapper(out):
        raise TypeError("a layout describes plain memory, which this subclass of Tensor lacks")
    if options.get("in_place"):
        raise TypeError("in_place cannot be differentiated or traced beside a layout")
    dtype = _result_dtype(x, out, options)
    options = for_operators(options, x, out, dtype)
    return _moved(_move_of(x, dtype, options)._replace(**layout), out, options)


def pack(x: Any, layout: str, out: Any, options: _options.Options) -> Any:
    if isinstance(x, list | tuple):
        return _for_each(x, out, lambda each, its_out: pack(each, layout, its_out, options))
    return _by_layout(x, out, options, destination_layout=layout)


def unpack(x: Any, layout: str, shape: Sequence[int], out: Any, options: _options.Options) -> Any:
    extents = [extent_of(extent) for extent in shape]
    return _by_layout(x, out, options, source_layout=layout, unpacked_shape=extents)


def copy(dst: Any, src: Any) -> None:
    _require_tensors(dst, src)
    _patterns.check_broadcast("src", src.shape, dst.shape)
    source = src.reshape(src.shape[max(src.ndim - dst.ndim, 0) :]).expand(dst.shape)
    if dst.dtype != src.dtype and (subclasses.is_wrapper(dst) or subclasses.is_wrapper(src)):
        source = source.to(dst.dtype)
    options: _options.Options = {"truncate": True, "saturate": saturates_in_assignment(dst)}
    run(source, list(range(dst.ndim)), dst, options)
