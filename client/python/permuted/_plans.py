"""The calls that only ask for kernels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from permuted import _execute
from permuted._arrays import HOST, Array, dense_strides
from permuted._clients import client_for
from permuted._frameworks import framework_of
from permuted._native import Permutation

_FULL_ALIGNMENT = 256


def _permutation(
    source: Array, order: Sequence[int] | str, sizes: Mapping[str, int]
) -> Permutation:
    if sizes and not isinstance(order, str):
        raise TypeError(f"sizes: {', '.join(sizes)} can only go with a pattern")
    # Dense strides must follow the extents, where those are to vary.
    dense = dense_strides(source.shape)
    if all(n == 1 or a == b for n, a, b in zip(source.shape, source.strides, dense, strict=True)):
        source.strides = ()
    permutation = _execute.permutation_of(
        source,
        _execute.Pattern(order, tuple(sizes.items())) if isinstance(order, str) else tuple(order),
    )
    if source.device != HOST:
        address = source.pointer | _FULL_ALIGNMENT
        permutation.source_alignment = address & -address
    permutation.result_shape()
    return permutation


def prepare(
    x: Any,
    order: Sequence[int] | str,
    /,
    *,
    ranges: Mapping[int, tuple[int, int]] | None = None,
    **sizes: int,
) -> None:
    """Fetches the kernels for arrays like `x`, so that no later call waits for a compile.

    `order` is axes or a pattern. `ranges` gives the first and last extent that some axes of `x`
    may take: `{1: (1, 4096)}`. A host array needs no kernel.
    """
    source = framework_of(x).describe(x, False)
    permutation = _permutation(source, order, sizes)
    spans = [(axis, first, last) for axis, (first, last) in (ranges or {}).items()]
    if source.device != HOST:
        client_for(source.device).prepare(permutation, spans)


@dataclass(frozen=True, repr=False)
class Explanation:
    strategy: str
    predicted_share: float | None  # Of the speed of a plain copy.
    text: str  # For people; it may change.

    def __repr__(self) -> str:
        return self.text.rstrip()


def explain(
    x: Any, order: Sequence[int] | str, /, *, arch: str | None = None, **sizes: int
) -> Explanation:
    """Says which kernel would run, and why the others lost.

    With an `arch`, such as "sm_90", a host array stands for one on such a GPU.
    """
    source = framework_of(x).describe(x, False)
    permutation = _permutation(source, order, sizes)
    if source.device == HOST and arch is None:
        return Explanation("host", None, "A host array is copied in tiles, on all cores.")
    client = client_for(None if source.device == HOST else source.device)
    found = client.explain(permutation, arch or "")
    return Explanation(found.strategy, found.predicted_share or None, found.text)
