"""The calls that only ask for kernels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from permuted._arrays import HOST
from permuted._clients import client_for
from permuted._execute import Job, is_dense
from permuted._orders import Order
from permuted._permutes import split_keywords

_FULL_ALIGNMENT = 256


def _job(x: Any, order: Sequence[int] | str, keywords: Any) -> Job:
    spelled: Order
    spelled, options = (
        split_keywords(order, keywords) if isinstance(order, str) else (tuple(order), keywords)
    )
    job = Job(x, spelled, options)  # type: ignore[arg-type]
    # Dense strides must follow the extents, where those are to vary.
    if is_dense(job.source):
        job.permutation.source_strides = ()
    if job.source.device != HOST:
        address = job.source.pointer | _FULL_ALIGNMENT
        job.permutation.source_alignment = address & -address
    job.permutation.result_shape()
    return job


def prepare(
    x: Any,
    order: Sequence[int] | str,
    /,
    *,
    ranges: Mapping[int, tuple[int, int]] | None = None,
    **sizes_and_options: Any,
) -> None:
    """Fetches the kernels for arrays like `x`, so that no later call waits for a compile.

    `order` is axes or a pattern. `ranges` gives the first and last extent that some axes of `x`
    may take: `{1: (1, 4096)}`. A host array needs no kernel.
    """
    job = _job(x, order, sizes_and_options)
    spans = [(axis, first, last) for axis, (first, last) in (ranges or {}).items()]
    if job.source.device != HOST:
        client_for(job.source.device).prepare(job.permutation, spans)


@dataclass(frozen=True, repr=False)
class Explanation:
    strategy: str
    predicted_share: float | None  # Of the speed of a plain copy.
    text: str  # For people; it may change.

    def __repr__(self) -> str:
        return self.text.rstrip()


def explain(
    x: Any, order: Sequence[int] | str, /, *, arch: str | None = None, **sizes_and_options: Any
) -> Explanation:
    """Says which kernel would run, and why the others lost.

    With an `arch`, such as "sm_90", a host array stands for one on such a GPU.
    """
    job = _job(x, order, sizes_and_options)
    device = None if job.source.device == HOST else job.source.device
    if device is None and arch is None:
        return Explanation("host", None, "A host array is copied in tiles, on all cores.")
    found = client_for(device).explain(job.permutation, arch or "")
    return Explanation(found.strategy, found.predicted_share or None, found.text)
