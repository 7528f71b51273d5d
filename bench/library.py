"""What the Python benchmarks share: case files, and libpermuted's C interface."""

import ctypes
import json
import re
from collections.abc import Callable, Iterable
from ctypes import POINTER, byref, c_char_p, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

Case = dict[str, Any]


def read_cases(paths: Iterable[Path]) -> list[Case]:
    cases = [json.loads(line) for path in paths for line in path.read_text().splitlines()]
    return [{"axes": case.get("perm")} | case for case in cases]


def width_of(case: Case) -> int:
    return int(re.findall(r"\d+", case["dtype"])[0]) // 8


class Permutation(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("dtype", c_char_p),
        ("rank", c_size_t),
        ("shape", POINTER(c_int64)),
        ("axes", POINTER(c_int64)),
        ("pattern", c_char_p),
        ("sizes", c_void_p),
        ("size_count", c_size_t),
        ("source_strides", POINTER(c_int64)),
        ("destination_strides", POINTER(c_int64)),
        ("source_alignment", c_int64),
        ("destination_alignment", c_int64),
        ("source_layout", c_char_p),
        ("destination_layout", c_char_p),
        ("destination_dtype", c_char_p),
        ("scale", c_void_p),
        ("bias", c_void_p),
        ("conjugates", ctypes.c_int),
        ("overflows", ctypes.c_int),
        ("padded_shape", POINTER(c_int64)),
        ("fill", ctypes.c_double),
        ("pages", c_void_p),
        ("list_length", c_int64),
        ("in_place", ctypes.c_int),
    )


def describe(case: Case) -> Any:
    """For a dense case."""
    rank = len(case["shape"])
    shape, axes = ((c_int64 * rank)(*case[key]) for key in ("shape", "axes"))
    return byref(Permutation(ctypes.sizeof(Permutation), case["dtype"].encode(), rank, shape, axes))


class Library:
    def __init__(self, path: Path) -> None:
        self.c = ctypes.CDLL(str(path.resolve()))
        self.c.permuted_last_error.restype = c_char_p

    def check(self, code: int) -> None:
        if code != 0:
            raise RuntimeError(self.c.permuted_last_error().decode())

    def kernel(self, case: Case) -> Callable[[int, int, int], None]:
        """Returns launch(destination, source, stream). A new client sees the latest tuning."""
        client, kernel = c_void_p(), c_void_p()
        self.check(self.c.permuted_client_create(None, None, byref(client)))
        self.check(self.c.permuted_kernel_create(client, describe(case), byref(kernel)))
        self.check(self.c.permuted_client_settle(client))
        self.c.permuted_client_destroy(client)
        return lambda *at: self.check(self.c.permuted_kernel_launch(kernel, *map(c_void_p, at)))
