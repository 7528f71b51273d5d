"""The way of a call that permutes: to a view, a tracer, a launch, or the table of calls."""

import math
from collections.abc import Callable
from typing import Any

from permuted import _options, _zeros
from permuted._arguments import Request
from permuted._arrays import HOST, width_of
from permuted._clients import client_for
from permuted._execute import Job
from permuted._frameworks import framework_of, is_instance, needs_operator
from permuted._native import OPERAND_IDS, BoundCall, Fresh
from permuted._recurring import table_of_calls
from permuted._symbols import is_compiling
from permuted._views import find_viewer, take_copy

_OPERANDS = dict(zip(("x", "out", *_options.OPERANDS), OPERAND_IDS, strict=True))
# The general way reads page indices on the host, to see whether the result must start as zeros.
_MOST_BYTES_CLEARED = 1 << 20


class Calls:
    """Those of one public function. `parse` reads its arguments. Gradients go `by_axes`."""

    def __init__(self, parse: Callable[..., Request], by_axes: "Calls | None" = None) -> None:
        self._parse, self._by_axes = parse, by_axes or self
        self.table = table_of_calls(self._bind, self._run_in_general)

    def run(self, x: Any, order: Any, out: Any, keywords: dict[str, Any]) -> Any:
        if is_compiling():
            import permuted._torch.compiling  # noqa: F401 (it tells torch.compile how to read patterns)

            return self._run_in_general(x, order, out, keywords)
        return self.table.call(x, order, out, keywords)

    def _run_in_general(self, *arguments: Any) -> Any:
        x, order, out, options = self._parse(*arguments)
        if "copy" in options:
            copy, options = take_copy(options)
            if (viewer := find_viewer(x, order, out, options, copy)) is not None:
                return viewer(x)
        if needs_operator(x, out, *_options.factors_in(options)):
            import permuted._torch.calls as for_torch

            return for_torch.run(x, order, out, options)
        if is_instance(x, "jax", "Array"):
            import permuted._frameworks.jax_traced as for_jax

            if for_jax.needs_xla(x, out, options):
                return for_jax.run(x, order, out, options)
            if (result := for_jax.run_jitted(x, order, out, options)) is not None:
                return result
        return Job(x, order, options, out).run()

    def _bind(self, x: Any, given_order: Any, given_out: Any, keywords: dict[str, Any]) -> Any:
        _, order, out, options = self._parse(x, given_order, given_out, keywords)
        arrays = _names_of_arrays(x, given_order, given_out, keywords)
        # The value of an array that is read as a number, such as a size, is in no signature.
        operands = {"out": out} | {name: options.get(name) for name in _options.OPERANDS}
        if any(operands.get(name) is None for name in arrays[1:]):
            return self._run_in_general
        copy, options = take_copy(options)
        if (viewer := find_viewer(x, order, out, options, copy)) is not None:
            return lambda x, *_: viewer(x)
        if needs_operator(x, out, *_options.factors_in(options)):
            import permuted._torch.gradients as gradients

            bound = gradients.bind(self.table, self._by_axes.run, x, order, out, options)
            return bound or self._run_in_general
        if not _has_a_destination(out, options):
            return self._run_in_general
        return _bound_call(Job(x, order, options, out), x, arrays) or self._run_in_general


class JobCalls:
    """Those of a public function that has no views. Both functions take what `run` does."""

    def __init__(self, make_job: Callable[..., Job], by_operator: Callable[..., Any]) -> None:
        self._make_job, self._by_operator = make_job, by_operator
        self._table = table_of_calls(self._bind, self._run_in_general)

    def run(self, x: Any, facts: Any, out: Any, options: Any) -> Any:
        if is_compiling():
            return self._run_in_general(x, facts, out, options)
        return self._table.call(x, facts, out, options)

    def _run_in_general(self, x: Any, facts: Any, out: Any, options: Any) -> Any:
        if needs_operator(x, out, *_options.factors_in(options)):
            return self._by_operator(x, facts, out, options)
        return self._make_job(x, facts, out, options).run()

    def _bind(self, x: Any, facts: Any, out: Any, options: Any) -> Any:
        arrays = _names_of_arrays(x, facts, out, options)
        if (
            x is None
            or needs_operator(x, out, *_options.factors_in(options))
            or not set(arrays) <= set(_OPERANDS)
            or not _has_a_destination(out, options)
        ):
            return self._run_in_general
        job = self._make_job(x, facts, out, options)
        return _bound_call(job, x, arrays) or self._run_in_general


def _has_a_destination(out: Any, options: Any) -> bool:
    """One that a BoundCall can write: `out`, or a fresh result."""
    return out is not None or not (options.get("in_place") or _options.missing_out(options))


def _names_of_arrays(x: Any, order: Any, out: Any, keywords: dict[str, Any]) -> list[str]:
    """In the order in which the table reads them."""
    kinds = getattr(framework_of(x), "PLAIN_TYPES", ())
    arguments = [("x", x), ("order", order), ("out", out), *keywords.items()]
    return [name for name, value in arguments if type(value) in kinds]


def _needs_only_its_pointer(job: Job, name: str) -> bool:
    """A factor on the host may have been read as a number. No signature says what is pinned."""
    sides = {"x": job.source, "out": job.destinations[0] if job.destinations else None}
    array = sides[name] if name in sides else job.operand_of(name)
    return (
        array is not None
        and array.device == job.source.device
        and not (array.is_pinned or array.is_staged)
        and (name in sides or not array.is_on_host)
    )


def _bound_call(job: Job, x: Any, arrays: list[str]) -> BoundCall | None:
    job.place_destination()
    if job.has_copied or not all(_needs_only_its_pointer(job, name) for name in arrays):
        return None
    framework: Any = framework_of(x)
    client = None if job.source.device == HOST else client_for(job.source.device)
    operands, out = [_OPERANDS[name] for name in arrays], _OPERANDS["out"]
    if job.destinations:
        return BoundCall(client, job.permutation, operands, [out], [], framework.after_write, None)
    shape, dtype = job.result_shape(), job.permutation.destination_dtype
    size = math.prod(shape) * width_of(dtype or job.source.dtype)
    allocate = framework.allocator(x, shape, dtype or None)
    has_pages = job.operand_of("pages") is not None
    clears_by_kernel = has_pages and client is not None and not job.permutation.destination_layout
    if has_pages and not clears_by_kernel:
        if client is None and size > _MOST_BYTES_CLEARED:
            return None
        allocate = _zeros.clearing(allocate)
    fresh = Fresh(out, allocate, size, ())
    bound = BoundCall(client, job.permutation, operands, [], [fresh], None, None)
    if clears_by_kernel:
        bound.clears_skipped_pages_on = job.source.device
    return bound
