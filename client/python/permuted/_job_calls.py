"""A Job in the table of calls, where a call that recurs needs only its pointers."""

import math
from collections.abc import Callable
from typing import Any

from permuted import _options, _zeros
from permuted._arrays import HOST, width_of
from permuted._clients import client_for
from permuted._execute import Job
from permuted._frameworks import framework_of, needs_operator
from permuted._native import OPERAND_IDS, BoundCall, Fresh
from permuted._recurring import table_of_calls
from permuted._symbols import is_compiling

_OPERANDS = dict(zip(("x", "out", *_options.OPERANDS), OPERAND_IDS, strict=True))
# The general way reads page indices on the host, to see whether the result must start as zeros.
_MOST_BYTES_CLEARED = 1 << 20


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
        arrays = names_of_arrays(x, facts, out, options)
        if (
            x is None
            or needs_operator(x, out, *_options.factors_in(options))
            or not set(arrays) <= set(_OPERANDS)
            or not has_a_destination(out, options)
        ):
            return self._run_in_general
        job = self._make_job(x, facts, out, options)
        return bound_call(job, x, arrays) or self._run_in_general


def has_a_destination(out: Any, options: Any) -> bool:
    """One that a BoundCall can write: `out`, or a fresh result."""
    return out is not None or not (options.get("in_place") or _options.missing_out(options))


def names_of_arrays(x: Any, order: Any, out: Any, keywords: dict[str, Any]) -> list[str]:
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


def bound_call(job: Job, x: Any, arrays: list[str]) -> BoundCall | None:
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
