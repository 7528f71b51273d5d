"""Our kernels in PyTorch's dispatcher, if this PyTorch is one that we understand."""

import contextlib
import functools
import re
import sys
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import torch

from permuted._acceleration import self_test
from permuted._clients import client_for
from permuted._native import Error, Override


@dataclass
class Overrides:
    by_key: dict[str, Override] = field(default_factory=dict)  # By dispatch key.
    notes: list[str] = field(default_factory=list)  # For the report.

    def apply(self, host_min_bytes: int | None, gpu_min_bytes: int | None) -> None:
        """None turns that kind of device off."""
        for key, override in self.by_key.items():
            min_bytes = host_min_bytes if key == "CPU" else gpu_min_bytes
            override.set_min_bytes(min_bytes)
            if min_bytes is not None and not override.is_installed:
                with _keeping_first_warning():
                    override.install("aten", self._free_operators(key))
            # PyTorch rewrites its table with no lock. So beside other threads our kernels stay, and
            # pass every call on.
            elif min_bytes is None and len(sys._current_frames()) == 1:
                override.uninstall()

    def _free_operators(self, key: str) -> list[str]:
        """What we leave goes to PyTorch's own kernel, which would bypass anyone else's."""
        free = [name for name in self_test.SCHEMAS if _has_own_kernel(name, key)]
        for name in self_test.SCHEMAS:
            note = f"{name} on {key} is left alone, since something else has replaced it."
            if name not in free and note not in self.notes:
                self.notes.append(note)
        return free


@contextlib.contextmanager
def _keeping_first_warning() -> Iterator[None]:
    """PyTorch warns of only the first override. Ours is silent, and must not use that up."""
    before = torch.is_warn_always_enabled()
    torch.set_warn_always(True)
    try:
        yield
    finally:
        torch.set_warn_always(before)


def _has_own_kernel(name: str, key: str) -> bool:
    table = torch._C._dispatch_dump_table(f"aten::{name}")
    return re.search(rf"^{key}: registered at \S*/Register\w+\.cpp", table, re.M) is not None


def _loaded_library(name: str) -> str:
    return str(Path(torch.__file__).parent / "lib" / name)


def _open() -> dict[str, Override]:
    has_names, cpu_key = hasattr(torch.Tensor, "names"), torch._C.DispatchKey.CPU.value
    host = functools.partial(Override.for_host, _loaded_library("libtorch_cpu.so"), has_names)
    self_test.run(host(cpu_key, True))
    by_key = {"CPU": host(cpu_key, False)}
    # A build for ROCm has the same dispatch key, and no version of CUDA.
    if torch.version.cuda is not None:
        by_key["CUDA"] = Override.for_gpu(_loaded_library("libtorch_cuda.so"), client_for(None))
    if not any(_has_own_kernel(name, "CPU") for name in self_test.SCHEMAS):
        raise Error("we cannot tell its own kernels from those of other packages")
    return by_key


@functools.cache
def overrides() -> Overrides:
    try:
        return Overrides(_open())
    except Exception as error:  # An unknown PyTorch may fail in any way.
        note = f"it changes nothing on PyTorch {torch.__version__}: {error}"
        warnings.warn(f"permuted.accelerate: {note}", RuntimeWarning, stacklevel=4)
        return Overrides(notes=[f"permuted.accelerate: {note}"])
