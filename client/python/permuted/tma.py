"""TMA descriptors with Triton's names and rules. Only encoding one needs a GPU."""

import ctypes
import operator
from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from typing import Any, NamedTuple

from permuted import _native
from permuted._arrays import native_dtype
from permuted._frameworks import describe_own_memory
from permuted.layout import ComposedLayout, Layout
from permuted.layout._layouts import from_native

__all__ = [
    "BrokenRule",
    "Plan",
    "TensorDescriptor",
    "TensorMap",
    "TensorMapArguments",
    "check",
    "create_1d_tma_descriptor",
    "create_2d_tma_descriptor",
]

_LONGEST_BOX = 256
_TFLOAT32 = 11  # CU_TENSOR_MAP_DATA_TYPE_TFLOAT32
# Triton's autotuner sets the block later, so these rules wait until the descriptor is used.
_RULES_OF_USE = ("box-row", "box-bytes", "swizzle-span")


class BrokenRule(NamedTuple):
    """`rule` is a stable name, such as "stride-alignment"."""

    rule: str
    message: str
    fix: str


class TensorMap:
    """The 128 bytes that a kernel takes by value."""

    TMA_DESC_SIZE = 128

    def __init__(self, encoded: bytes, owner: object = None) -> None:
        self._owner = owner
        self._memory = ctypes.create_string_buffer(2 * self.TMA_DESC_SIZE)
        ctypes.memmove(self.tma_desc_cpu_ptr(), encoded, self.TMA_DESC_SIZE)

    def tma_desc_cpu_ptr(self) -> int:
        """Their address, which is a multiple of 128 and lasts as long as this object."""
        start = ctypes.addressof(self._memory)
        return start + -start % self.TMA_DESC_SIZE

    def __bytes__(self) -> bytes:
        return ctypes.string_at(self.tma_desc_cpu_ptr(), self.TMA_DESC_SIZE)


@dataclass(frozen=True)
class TensorMapArguments:
    """The arguments of cuTensorMapEncodeTiled: axes are innermost first, and strides are bytes."""

    data_type: int
    address: int
    dims: Sequence[int]
    strides: Sequence[int]
    box: Sequence[int]
    element_strides: Sequence[int] = ()
    interleave: int = 0
    swizzle: int = 0
    l2_promotion: int = 0
    oob_fill: int = 0

    def check(self, arch: str = "sm_90") -> list[BrokenRule]:
        return [
            BrokenRule(*each) for each in _native.TensorMapArguments(*astuple(self)).check(arch)
        ]

    def plan(self, arch: str = "sm_90", name: str = "block") -> "Plan":
        return _plan(_native.TensorMapArguments(*astuple(self)).plan(arch, name))

    def encode(self) -> TensorMap:
        return TensorMap(_native.TensorMapArguments(*astuple(self)).encode())


@dataclass(frozen=True)
class Plan:
    """How a block is cut into boxes, how it lies in shared memory, and source that moves it."""

    arguments: TensorMapArguments
    swizzle_bytes: int
    boxes: list[int]  # How many make up the block along each axis.
    shared_layout: ComposedLayout | Layout | None  # From a coordinate to an element offset.
    shared_bytes: int
    shared_alignment: int
    source: str  # CUDA source with the functions load, store and offset.
    warnings: list[str]


def _plan(plan: _native.TensorMapPlan) -> Plan:
    return Plan(
        TensorMapArguments(*plan.arguments.fields()),
        plan.swizzle_bytes,
        plan.boxes,
        None if plan.shared_layout is None else from_native(plan.shared_layout),
        plan.shared_bytes,
        plan.shared_alignment,
        plan.source,
        plan.warnings,
    )


def _integers(values: Sequence[int]) -> list[int]:
    return [operator.index(value) for value in values]


def _native_descriptor(
    base: Any,
    shape: Sequence[int],
    strides: Sequence[int],
    block_shape: Sequence[int],
    padding: str,
    swizzle_bytes: int | None,
) -> _native.TensorDescriptor:
    array = describe_own_memory("base", base)
    lists = (_integers(shape), _integers(strides), _integers(block_shape))
    return _native.TensorDescriptor(
        array.pointer, *lists, native_dtype(array.dtype), padding, swizzle_bytes
    )


def check(
    base: Any,
    shape: Sequence[int],
    strides: Sequence[int],
    block_shape: Sequence[int],
    padding: str = "zero",
    swizzle_bytes: int | None = None,
    *,
    arch: str = "sm_90",
) -> list[BrokenRule]:
    """Every rule that such a TensorDescriptor would break, with the value and the nearest fix."""
    descriptor = _native_descriptor(base, shape, strides, block_shape, padding, swizzle_bytes)
    return [BrokenRule(*each) for each in descriptor.check(arch)]


@dataclass(eq=False)
class TensorDescriptor:
    """A tensor and the block that a kernel moves at once. Axes are outermost first.

    `base` is an array, which gives the address and the type. Strides count elements. A descriptor
    that breaks rules is a ValueError that lists them all. Rules about the size of the block are
    checked only when the descriptor is planned or encoded, so `block_shape` may be set later.
    """

    base: Any
    shape: Sequence[int]
    strides: Sequence[int]
    block_shape: Sequence[int]
    padding: str = "zero"
    swizzle_bytes: int | None = None
    round_f32_to_tf32: bool = False

    def __post_init__(self) -> None:
        # In Triton, the sixth argument is round_f32_to_tf32.
        if isinstance(self.swizzle_bytes, bool):
            self.round_f32_to_tf32, self.swizzle_bytes = self.swizzle_bytes, None
        if self.round_f32_to_tf32 and describe_own_memory("base", self.base).dtype != "float32":
            raise ValueError("round_f32_to_tf32: the base must be float32")
        if any(rule not in _RULES_OF_USE for rule, _, _ in self._lowered().check("sm_90")):
            self.plan()

    @staticmethod
    def from_tensor(
        tensor: Any,
        block_shape: Sequence[int],
        padding: str = "zero",
        round_f32_to_tf32: bool = False,
    ) -> "TensorDescriptor":
        array = describe_own_memory("tensor", tensor)
        shape, strides = list(array.shape), list(array.strides)
        return TensorDescriptor(
            tensor, shape, strides, block_shape, padding, None, round_f32_to_tf32
        )

    def _lowered(self) -> _native.TensorDescriptor:
        return _native_descriptor(
            self.base, self.shape, self.strides, self.block_shape, self.padding, self.swizzle_bytes
        )

    def plan(self, arch: str = "sm_90", name: str = "block") -> Plan:
        """`name` is the namespace of the generated source."""
        plan = _plan(self._lowered().plan(arch, name))
        if not self.round_f32_to_tf32:
            return plan
        return replace(plan, arguments=replace(plan.arguments, data_type=_TFLOAT32))

    def encode(self) -> TensorMap:
        if self.round_f32_to_tf32:
            return TensorMap(bytes(self.plan().arguments.encode()), self.base)
        return TensorMap(self._lowered().encode(), self.base)


def _dense_map(pointer: int, shape: list[int], block: list[int], element_size: int) -> TensorMap:
    if element_size not in (1, 2, 4, 8):
        raise ValueError(f"element_size: {element_size} must be 1, 2, 4 or 8")
    dtype = f"uint{8 * element_size}"
    descriptor = _native.TensorDescriptor(pointer, shape, [], block, dtype, "zero", None)
    # Kernels for Triton's helpers expect wide rows to be split, and nothing else.
    if block[0] > _LONGEST_BOX:
        raise ValueError(
            f"block: {block[0]} is over the {_LONGEST_BOX} of one box; TensorDescriptor splits it"
        )
    return TensorMap(descriptor.encode())


def create_1d_tma_descriptor(ptr: int, dim: int, block_dim: int, element_size: int) -> TensorMap:
    return _dense_map(ptr, [dim], [block_dim], element_size)


def create_2d_tma_descriptor(
    ptr: int, dim1: int, dim0: int, block_dim1: int, block_dim0: int, element_size: int
) -> TensorMap:
    """For a dense matrix of `dim1` rows."""
    return _dense_map(ptr, [dim1, dim0], [block_dim1, block_dim0], element_size)
