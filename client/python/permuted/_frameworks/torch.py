"""Plain tensors in eager mode. What must be traced or differentiated goes to _torch/."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import _C
from torch.autograd import forward_ad

from permuted import _native
from permuted._arrays import HOST, Array, bytes_at, dense_strides, dtype_name

PLAIN_TYPES = (torch.Tensor, torch.nn.Parameter)


def _public_stream(device: int) -> int:
    return int(torch.cuda.current_stream(device).cuda_stream)


# The public way takes half the time of a whole call.
current_stream = getattr(torch._C, "_cuda_getCurrentRawStream", _public_stream)


def _holds_its_elements(x: Any) -> bool:
    """A subclass with a dispatch of its own, such as DTensor, has no memory at its pointer."""
    return type(x).__torch_dispatch__ is torch.Tensor.__torch_dispatch__


def is_watched() -> bool:
    """Whether PyTorch itself must see what is done to any tensor."""
    return bool(
        forward_ad._current_level >= 0
        or _C._are_functorch_transforms_active()
        or _C._len_torch_dispatch_stack()
        or _C._is_tracing()
    )


def is_traced(x: Any) -> bool:
    """Whether it must see what is done to this one, even for a result with no gradient."""
    return bool(
        torch.compiler.is_compiling()
        or (type(x) not in PLAIN_TYPES and not _holds_its_elements(x))
        or x.is_meta
        # Autograd passes these two as gradients, and neither has memory of its own.
        or x._is_zerotensor()
        or torch._C._functorch.is_legacy_batchedtensor(x)
        or is_watched()
    )


def needs_operator(x: Any) -> bool:
    return is_traced(x) or bool(x.requires_grad and torch.is_grad_enabled())


@functools.cache
def name_of(dtype: Any) -> str:
    name = str(dtype).removeprefix("torch.")
    if name.startswith("q"):
        raise TypeError(f"dtype: {dtype} is quantized; permute the tensor's int_repr()")
    return dtype_name(name, dtype.itemsize)


def _staged_without_sign(x: Any, writes: bool) -> Array:
    """A view such as `z.conj().imag` shows the negatives of what its memory holds."""
    stage = x.resolve_neg().contiguous()
    array = describe(stage, False)
    array.owner, array.is_staged = stage, True
    array.after_write = functools.partial(x.copy_, stage) if writes else None
    if writes:
        steps = [stride * x.itemsize for stride in x.stride()]
        array.staged_for = [bytes_at(x.data_ptr(), x.shape, steps, x.itemsize)]
    return array


def _has_its_memory(x: Any) -> bool:
    """FSDP and offloading free a tensor's memory, and leave its shape as it was."""
    last = sum((extent - 1) * stride for extent, stride in zip(x.shape, x.stride(), strict=True))
    end = (x.storage_offset() + last + 1) * x.element_size()
    return bool(0 in x.shape or end <= x.untyped_storage().nbytes())


def describe(x: Any, writes: bool) -> Array:
    if x.layout is not torch.strided or x.is_nested:
        raise TypeError(f"the tensor must be strided and not nested, but is {x.layout}")
    if type(x) not in PLAIN_TYPES and not _holds_its_elements(x):
        raise TypeError(f"a {type(x).__name__} does not hold its elements in plain memory")
    if not _has_its_memory(x):
        held = x.untyped_storage().nbytes()
        raise ValueError(f"its storage was freed or shrunk to {held} bytes, too few for its shape")
    if x.is_neg():
        return _staged_without_sign(x, writes)
    if x.is_cuda:
        device = x.get_device()
        stream = current_stream(device)
    elif x.is_cpu:
        device, stream = HOST, 0
    else:
        raise TypeError(f"the tensor is on {x.device}, which is neither CUDA nor the host")
    return Array(
        x.data_ptr(),
        x.shape,
        x.stride(),
        name_of(x.dtype),
        device,
        stream,
        x,
        is_conjugated=x.is_conj(),
        after_write=functools.partial(torch.autograd.graph.increment_version, x)
        if writes
        else None,
    )


def record_pinned_use(tensors: Sequence[Any], queue: tuple[int, int, int]) -> list[Any]:
    """Tells PyTorch's host allocator of the queued work. Returns the storages, to be held too.

    To hold a tensor would not be enough, since `resize_(0)` frees its memory all the same. The one
    public way to tell the allocator is a copy that does not block, so this copies a byte of each.
    """
    storages = list({x.untyped_storage().data_ptr(): x.untyped_storage() for x in tensors}.values())
    if _native.is_capturing(queue):
        return storages
    device, stream, pointer = queue
    if current_stream(device) != stream:
        _native.order_streams(queue, (device, current_stream(device), pointer))
    on_gpu = torch.empty(1, dtype=torch.uint8, device=f"cuda:{device}")
    on_host = torch.empty(0, dtype=torch.uint8, device="cpu")
    for storage in storages:
        on_gpu.copy_(on_host.set_(storage, 0, (1,)), non_blocking=True)
    # The allocator does not know memory that was pinned where it lay, as by cudaHostRegister.
    return storages


def _clamps_e4m3() -> bool:
    """Some releases give NaN for a value that is too large, and others the largest."""
    with torch.utils._python_dispatch._disable_current_modes():
        return not math.isnan(torch.tensor(1e4, dtype=torch.float8_e4m3fn, device="cpu").item())


_CLAMPS_E4M3 = _clamps_e4m3()


def saturates_in_assignment(dst: Any) -> bool:
    return _CLAMPS_E4M3 and dst.dtype == torch.float8_e4m3fn


def empty(like: Any, shape: Sequence[int], dtype: str | None) -> Any:
    return like.new_empty(shape, dtype=getattr(torch, dtype, dtype) if dtype else None)


def stack(arrays: Sequence[Any]) -> Any:
    return torch.stack(list(arrays))


# For views: see _views.py.
def strides_of(x: Any) -> Any:
    if x.layout is not torch.strided or x.is_nested:
        raise TypeError(f"x: the tensor must be strided and not nested, but is {x.layout}")
    return x.stride()


def is_dense(x: Any) -> Any:
    return x.is_contiguous()


def reshape(x: Any, shape: Sequence[int]) -> Any:
    return x.reshape(shape)


def broadcast(x: Any, shape: Sequence[int]) -> Any:
    return x.expand(shape)


def transpose(x: Any, axes: Sequence[int]) -> Any:
    return x.permute(axes)


# The rest is for calls that recur: see _recurring.py.
needs_gradient = torch.is_grad_enabled
# This takes a tuple from PyTorch 2.5 on, and its public wrapper takes twice as long.
after_write = (
    torch._C._increment_version
    if torch.__version__ >= (2, 5)
    else lambda written: torch.autograd.graph.increment_version(*written)
)


def read(x: Any) -> tuple[int, int, tuple[Any, ...]] | None:
    """Only for a PyTorch that lacks DLPack's C functions."""
    is_plain = x.layout is torch.strided and not (x.is_nested or x.is_conj() or x.is_neg())
    if not is_plain or not (x.is_cuda or x.is_cpu) or not _has_its_memory(x):
        return None
    device = x.get_device()
    stream = current_stream(device) if x.is_cuda else 0
    return x.data_ptr(), stream, (x.shape, x.stride(), x.dtype, device)


def allocator(
    like: Any, shape: Sequence[int], dtype: str | None, strides: Sequence[int] = ()
) -> Callable[[Any], Any]:
    kind = getattr(torch, dtype) if dtype else like.dtype
    extents, steps = tuple(shape), tuple(strides or dense_strides(shape))
    # Inductor's own way takes half as long. It allocates on the current GPU.
    quick = getattr(_C._dynamo.guards, f"_empty_strided_{like.device.type}", None)
    if quick and (like.is_cpu or torch.cuda.device_count() == 1):
        return lambda _: quick(extents, steps, kind)
    return lambda x: x.new_empty_strided(extents, steps, dtype=kind)


def allocator_of_part(like: Any, part: Any) -> Callable[[Any], Any]:
    return allocator(like, part.shape, part.dtype, part.strides)
