from collections.abc import Callable, Mapping, Sequence
from typing import Any, overload

version: str
# Each pair is a keyword, and the field of Permutation that it sets.
OPERAND_IDS: list[int]
PLAIN_OPTIONS: list[tuple[str, str]]
FACTOR_OPTIONS: list[tuple[str, str]]
PAGE_INDEX_OPTIONS: list[str]
PART_NAMES: list[str]
ARRAY_IDS: list[int]

class Error(RuntimeError): ...

# A device, a stream of it, and a pointer to memory that the stream works on.
_Queue = tuple[int, int, int]

def parse_pattern(pattern: str, /) -> list[list[tuple[list[str], bool]]]: ...
def set_host_threads(count: int) -> None: ...
def host_threads() -> int: ...
def xla_handler_for_host() -> object: ...
def xla_handler_for_gpu(client: Client, /) -> object: ...
def address_of_buffer(array: object) -> int: ...
def prefer_huge_pages(fresh: int, size: int, /) -> None: ...
def device_of(pointer: int, /) -> int: ...
def can_reach(queue: _Queue, pointer: int, /) -> bool: ...
def is_capturing(queue: _Queue, /) -> bool: ...
def with_relaxed_capture(work: Callable[[], object], /) -> None: ...
def watch(queue: _Queue, /) -> Callable[[], bool]: ...
def synchronize(queue: _Queue, /) -> None: ...
def order_streams(earlier: _Queue, later: _Queue, /) -> None: ...

class Borrowed:
    pointer: int
    shape: list[int]
    strides: list[int]
    type_code: int
    bits: int
    lanes: int
    def __init__(self, capsule: object, /) -> None: ...

class Operand:
    def __init__(
        self, value: float | None, dtype: str, shape: Sequence[int], strides: Sequence[int], /
    ) -> None: ...

class Pages:
    def __init__(
        self, axis: int, count: int, source_index_dtype: str, destination_index_dtype: str, /
    ) -> None: ...

class Pointers:
    def __init__(self, by_operand: Sequence[Sequence[int]], is_list: bool, /) -> None: ...

class Permutation:
    # It has every field of the request. These are the ones that the package names.
    dtype: str
    shape: Sequence[int]
    axes: Sequence[int]
    pattern: str
    sizes: Mapping[str, int]
    source_strides: Sequence[int]
    destination_strides: Sequence[int]
    source_alignment: int
    destination_alignment: int
    source_layout: str
    destination_layout: str
    destination_dtype: str
    conjugates: bool
    pages: Pages | None
    list_length: int
    in_place: bool
    beta: float
    beta_imaginary: float
    scale_imaginary: float
    max_blocks: int
    def __init__(self, dtype: str, shape: Sequence[int], strides: Sequence[int], /) -> None: ...
    def result_shape(self) -> list[int]: ...
    def check(self) -> None: ...
    def take_pool_from(self, shape: Sequence[int], /) -> None: ...
    def may_overlap(self, pointers: Pointers, /) -> bool: ...
    def run_on_host(self, pointers: Pointers, /) -> None: ...

class Step:
    operation: str
    dtype: str
    operands: list[int]
    input: str
    part: int
    saturates: bool
    literal: bool | int | float

class Replay:
    steps: list[Step]
    results: list[int]
    dtype: str

class Evaluation:
    shape: Sequence[int]
    destination_strides: Sequence[int]
    destination_alignment: int
    def __init__(self, expression: str, dtype: str, /) -> None: ...
    def add_array(
        self, name: str, dtype: str, shape: Sequence[int], strides: Sequence[int], alignment: int, /
    ) -> None: ...
    def add_boolean(self, name: str, value: bool, /) -> None: ...
    def add_integer(self, name: str, value: int, /) -> None: ...
    def add_real(self, name: str, value: float, imaginary: float | None, /) -> None: ...
    def result_shape(self) -> list[int]: ...
    def result_dtype(self) -> str: ...
    def replay(self) -> Replay: ...
    def may_overlap(self, destination: int, arrays: Sequence[int], /) -> bool: ...
    def run(
        self, client: Client | None, destination: int, arrays: Sequence[int], stream: int, /
    ) -> None: ...

class QuantizedPart:
    name: str
    dtype: str
    shape: list[int]
    strides: list[int]
    bytes: int

class Quantization:
    dtype: str
    shape: Sequence[int]
    def parts(self) -> list[QuantizedPart]: ...
    def run(
        self, dequantizes: bool, client: Client | None, pointers: Sequence[int], stream: int, /
    ) -> None: ...

class Explanation:
    strategy: str
    predicted_share: float
    text: str

class Fresh:
    def __init__(
        self, operand: int, allocate: Callable[[Any], Any], size: int, strides: Sequence[int], /
    ) -> None: ...

class Quantizing:
    def __init__(self, quantization: Quantization, dequantizes: bool, /) -> None: ...

class BoundCall:
    clears_skipped_pages_on: int | None
    def __init__(
        self,
        client: Client | None,
        request: Permutation | Evaluation | Quantizing,
        operands: Sequence[int],
        written: Sequence[int],
        fresh: Sequence[Fresh],
        after_write: Callable[[Any], None] | None,
        finish: Callable[[list[Any]], Any] | None,
        /,
    ) -> None: ...

class CallTable:
    def __init__(self, bind: Callable[..., Any], general: Callable[..., Any], /) -> None: ...
    def add_kind(
        self,
        kind: type,
        read: Callable[[Any], Any],
        is_watched: Callable[[], bool] | None,
        needs_gradient: Callable[[], bool] | None,
        /,
    ) -> None: ...
    def call(self, x: Any, order: Any, out: Any, keywords: dict[str, Any], /) -> Any: ...
    def __len__(self) -> int: ...

class Client:
    def settle(self) -> None: ...
    def __init__(self, device: int | None, nvrtc: str, /) -> None: ...
    def launch(self, permutation: Permutation, pointers: Pointers, stream: int, /) -> None: ...
    def prepare(
        self, request: Permutation | Evaluation, ranges: Sequence[Sequence[int]], /
    ) -> None: ...
    def explain(self, request: Permutation | Evaluation, arch: str, /) -> Explanation: ...
    def compile(self, source: ProgramSource, /) -> Program: ...

class TensorView:
    dtype: str
    shape: list[int]
    strides: list[int]
    pointer: int
    bytes: int
    device: int

class Record:
    serial: int
    operator: str
    outcome: str
    place: str
    arrays: list[TensorView]
    results: list[TensorView]
    calls_taken: int
    calls_left: int
    def journal(self) -> bytes: ...

class TimedCall:
    serial: int
    outcome: str
    start: float
    seconds: float
    was_queued: bool

class Override:
    is_installed: bool
    forgotten: int
    @staticmethod
    def for_host(
        library: str, release: int, has_named_tensors: bool, cpu_key: int, verdicts: str, /
    ) -> Override: ...
    @staticmethod
    def for_gpu(library: str, client: Client, verdicts: str, /) -> Override: ...
    def install(self, keys: Mapping[str, int], /) -> None: ...
    def uninstall(self) -> None: ...
    def set_min_bytes(self, min_bytes: int | None, /) -> None: ...
    def start_profile(self, locate: Callable[[], str], /) -> None: ...
    def settle(self) -> None: ...
    def trust_all(self, trusts: bool, /) -> None: ...
    def tallies(self) -> list[tuple[str, str, int, int]]: ...
    def records(self) -> list[Record]: ...
    def timeline(self) -> list[TimedCall]: ...

def overload_types() -> dict[str, list[str]]: ...
def operator_names() -> list[str]: ...
def read_tensor(cdata: int, /) -> TensorView | None: ...
def cache_directory() -> str: ...
def watch_pytorch_streams(library: str, /) -> None: ...
def pytorch_streams(device: int, /) -> list[int]: ...

class Layout:
    shape: Any
    stride: Any
    def __init__(self, shape: Any, stride: Any, /) -> None: ...

class Swizzle:
    fields: tuple[int, int, int]
    def __init__(self, bits: int, base: int, shift: int, /) -> None: ...
    def size(self) -> int: ...
    def bytes_to_elements(self, element_bits: int, /) -> Swizzle: ...

class ComposedLayout:
    outer: Swizzle | Layout | None
    offset: int
    inner: Layout
    @overload
    def __init__(self, inner: Layout, /) -> None: ...
    @overload
    def __init__(self, outer: Swizzle | Layout, offset: int, inner: Layout, /) -> None: ...
    def cosize(self) -> int: ...
    def to_svg(self, element_bits: int, /) -> str: ...

def coalesce(layout: Layout, /) -> Layout: ...
def composition(a: Layout, b: Layout, /) -> Layout: ...
def complement(layout: Layout, extent: int, /) -> Layout: ...
def right_inverse(layout: Layout, /) -> Layout: ...
def left_inverse(layout: Layout, /) -> Layout: ...
def logical_divide(layout: Layout, tile: Layout, /) -> Layout: ...
def logical_product(tile: Layout, copies: Layout, /) -> Layout: ...
def parse_layout(text: str, /) -> ComposedLayout: ...

class _MapForm:
    def check(self, arch: str, /) -> list[tuple[str, str, str]]: ...
    def plan(self, arch: str, name: str, /) -> TensorMapPlan: ...
    def encode(self) -> bytes: ...

class TensorDescriptor(_MapForm):
    def __init__(
        self,
        base: int,
        shape: Sequence[int],
        strides: Sequence[int],
        block_shape: Sequence[int],
        dtype: str,
        padding: str,
        swizzle_bytes: int | None,
        /,
    ) -> None: ...

class TensorMapArguments(_MapForm):
    def __init__(
        self,
        data_type: int,
        address: int,
        dims: Sequence[int],
        strides: Sequence[int],
        box: Sequence[int],
        element_strides: Sequence[int],
        interleave: int,
        swizzle: int,
        l2_promotion: int,
        oob_fill: int,
        /,
    ) -> None: ...
    def fields(self) -> tuple[Any, ...]: ...

class TensorMapPlan:
    arguments: TensorMapArguments
    swizzle_bytes: int
    boxes: list[int]
    shared_layout: ComposedLayout | None
    shared_bytes: int
    shared_alignment: int
    source: str
    warnings: list[str]

class ProgramSource:
    text: str
    headers: dict[str, str]
    include_directories: list[str]
    name_expressions: list[str]
    defines: dict[str, str]
    options: list[str]
    arch: str
    @staticmethod
    def read(path: str, /) -> ProgramSource: ...

class Function:
    parameter_bytes: list[int] | None
    def launch(
        self,
        grid: Sequence[int],
        block: Sequence[int],
        shared_bytes: int,
        stream: int,
        arguments: Sequence[bytes],
        /,
    ) -> None: ...

class Program:
    cubin: bytes
    log: str
    cache: str
    def function(self, name: str, /) -> Function: ...
