"""The calls that only ask for kernels."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from permuted._arguments import reversed_axes, split_keywords, stacked_if_needed
from permuted._arrays import HOST, Array, dense_strides
from permuted._clients import client_for
from permuted._evaluate.eager import Call
from permuted._execute import Job
from permuted._native import Evaluation, Permutation
from permuted._orders import Order


def _job(x: Any, order: Sequence[int] | str | None, keywords: Any) -> Job:
    spelled: Order
    if order is None:
        order = keywords.pop("axes") if "axes" in keywords else keywords.pop("pattern", None)
    if isinstance(order, str):
        spelled, keywords = split_keywords(order, keywords)
        x = stacked_if_needed(x, order, keywords)
    else:
        spelled = reversed_axes(x) if order is None else tuple(order)
    out = keywords.pop("out", None)
    keywords.pop("copy", None)
    job = Job(x, spelled, keywords, out)
    job.place_destination()
    job.take_alignments()
    return job


def _evaluation(expression: str, order: Any, keywords: dict[str, Any]) -> Call:
    if order is not None:
        raise TypeError("an expression takes its arrays as keywords, and has no axes or pattern")
    out, dtype = keywords.pop("out", None), keywords.pop("dtype", None)
    return Call(expression, keywords, out, dtype)


def _strides_to_try(array: Array | None, given: Sequence[int]) -> list[Sequence[int]]:
    """Dense strides must follow the extents, where those vary, so they are left out.

    An axis of one element is dense with any stride. That may be a pitch that it keeps as it grows.
    """
    if array is None or not array.is_dense():
        return [given]
    return [()] if list(array.strides) == dense_strides(array.shape) else [(), given]


def prepare(
    x: Any,
    order: Sequence[int] | str | None = None,
    /,
    *,
    ranges: Mapping[int, tuple[int, int]] | None = None,
    **sizes_and_options: Any,
) -> None:
    """Fetches the kernels for arrays like `x`, so that no later call waits for a compile.

    `order` is axes or a pattern. `ranges` gives the first and last extent that some axes of `x`
    may take: `{1: (1, 4096)}`. The extents of `out`, `out_pages` and factors follow such an
    axis, and `pages` may have any length. A host array needs no kernel.

    It also takes the arguments of `evaluate`. The ranges are then for the axes of the result.
    """
    spans = [(axis, first, last) for axis, (first, last) in (ranges or {}).items()]
    if isinstance(x, str):
        call = _evaluation(x, order, sizes_and_options)
        if (device := call.device()) != HOST:
            client_for(device).prepare(call.evaluation, spans)
        return None
    job = _job(x, order, sizes_and_options)
    permutation = job.permutation
    if job.source.device == HOST:
        return permutation.check()
    for strides in itertools.product(
        _strides_to_try(job.source, permutation.source_strides),
        _strides_to_try(next(iter(job.destinations), None), permutation.destination_strides),
    ):
        permutation.source_strides, permutation.destination_strides = strides
        client_for(job.source.device).prepare(permutation, spans)


@dataclass(frozen=True, repr=False)
class Explanation:
    """What `explain` returns. `predicted_share` is of the speed of a plain copy."""

    strategy: str
    predicted_share: float | None
    text: str  # For people; it may change.

    def __repr__(self) -> str:
        return self.text.rstrip()


def explain(
    x: Any,
    order: Sequence[int] | str | None = None,
    /,
    *,
    arch: str | None = None,
    **sizes_and_options: Any,
) -> Explanation:
    """Says which kernel would run, and why the others lost.

    With an `arch`, such as "sm_90", a host array stands for one on such a GPU.
    It also takes the arguments of `evaluate`.
    """
    request: Permutation | Evaluation
    if isinstance(x, str):
        call = _evaluation(x, order, sizes_and_options)
        request, device = call.evaluation, call.device()
    else:
        job = _job(x, order, sizes_and_options)
        request, device = job.permutation, job.source.device
        request.check()
    if device == HOST and arch is None:
        return Explanation("host", None, "A host array is copied in tiles, on all cores.")
    found = client_for(None if device == HOST else device).explain(request, arch or "")
    return Explanation(found.strategy, found.predicted_share or None, found.text)
