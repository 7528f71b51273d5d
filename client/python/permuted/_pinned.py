"""Host memory beside a GPU's. Kernels reach what is pinned, and the library stages the rest."""

import dataclasses
from collections.abc import Iterable

from permuted import _lifetimes, _native
from permuted._arrays import HOST, Array, width_of
from permuted._frameworks import is_instance

# Enough to keep the link busy, and few enough to leave the GPU to other streams. Writes wait for no
# answer, so they need fewer.
BLOCKS_TO_READ = 4
BLOCKS_TO_WRITE = 2


def first_on_gpu(arrays: Iterable[Array]) -> Array | None:
    """The first that the CPU cannot reach. It decides where a call runs."""
    return next((each for each in arrays if each.device != HOST and not each.is_host_visible), None)


def _ends(array: Array) -> list[int]:
    """Its lowest and highest byte."""
    if 0 in array.shape:
        return []
    width = width_of(array.dtype)
    axes = zip(array.shape, array.strides, strict=True)
    reaches = [(extent - 1) * stride * width for extent, stride in axes]
    low, high = (sum(bound(reach, 0) for reach in reaches) for bound in (min, max))
    return [array.pointer + low, array.pointer + high + width - 1]


def seen_from(gpu: Array | None, name: str, array: Array) -> Array:
    """A host array as one on that GPU and its stream. Other arrays stay as they are."""
    if gpu is None or array.device != HOST:
        return array
    is_pinned = all(_native.can_reach(gpu.queue(), end) for end in _ends(array))
    if not is_pinned and _native.is_capturing(gpu.queue()):
        raise ValueError(
            f"{name} is in pageable host memory, which a CUDA graph cannot capture; pin it, "
            "as with pin_memory() or cupyx.empty_pinned(), or move it to the GPU"
        )
    return dataclasses.replace(
        array, device=gpu.device, stream=gpu.stream, is_on_host=True, is_pinned=is_pinned
    )


def hold(arrays: list[Array], stream: int) -> None:
    """Keeps the pinned arrays' memory from being given away under the work that is now queued.

    Memory on a GPU needs none of this, since its allocator knows the stream.
    """
    owners = [array.owner for array in arrays if array.is_pinned]
    queue = arrays[0].device, stream, arrays[0].pointer
    if tensors := [owner for owner in owners if is_instance(owner, "torch", "Tensor")]:
        import permuted._frameworks.torch as for_torch

        others = [owner for owner in owners if not is_instance(owner, "torch", "Tensor")]
        owners = others + for_torch.record_pinned_use(tensors, queue)
    if owners:
        _lifetimes.keep(owners, queue)
