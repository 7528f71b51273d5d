"""Our kernels in PyTorch's dispatcher, if this PyTorch is one that we understand."""

import contextlib
import functools
import hashlib
import re
import sys
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import torch

from permuted import _clients, _native
from permuted._acceleration import self_test
from permuted._native import Error, Override
from permuted._torch import libraries

# The key that holds a kernel, by what PyTorch's table calls it. None is the device's own.
_KEYS = {"kernel": None, "default backend kernel": "CompositeExplicitAutograd"}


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
                    override.install(self._own_kernels(key))
            # PyTorch rewrites its table with no lock. So beside other threads our kernels stay, and
            # pass every call on.
            elif min_bytes is None and len(sys._current_frames()) == 1:
                override.uninstall()

    def settle(self) -> None:
        with self_test.unobserved():
            for override in self.by_key.values():
                override.settle()

    def _own_kernels(self, device: str) -> dict[str, int]:
        """What we leave goes to PyTorch's own kernel, which would bypass anyone else's."""
        keys = {}
        for overload, types in _native.overload_types().items():
            if not self_test.has_parameters(overload, types):
                self._note(f"{overload} is left alone, since it has other arguments than we know.")
            elif (key := _key_of_own_kernel(overload, device)) is None:
                self._note(
                    f"{overload} on {device} is left alone, since something else has replaced it."
                )
            else:
                keys[overload] = key
        return keys

    def _note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)


@contextlib.contextmanager
def _keeping_first_warning() -> Iterator[None]:
    """PyTorch warns of only the first override. Ours is silent, and must not use that up."""
    before = torch.is_warn_always_enabled()
    torch.set_warn_always(True)
    try:
        yield
    finally:
        torch.set_warn_always(before)


def _key_of_own_kernel(overload: str, device: str) -> int | None:
    table = torch._C._dispatch_dump_table(f"aten::{overload}")
    found = re.search(rf"^{device}: registered at \S*/Register\w+\.cpp:\d+ \[(.*)\]", table, re.M)
    if found is None or found[1] not in _KEYS:
        return None
    key = _KEYS[found[1]] or device
    if not torch._C._dispatch_has_kernel_for_dispatch_key(f"aten::{overload}", key):
        return None
    return int(getattr(torch._C.DispatchKey, key).value)


def _file_of_verdicts(library: str) -> str:
    """It is named after all that a verdict depends on. Empty if there is no cache."""
    try:
        folder = _native.cache_directory()
    except ValueError:  # The first request for a kernel says what is wrong with the setting.
        return ""
    ours = [Path(_native.__file__), *_clients.PROGRAM.parent.glob("libpermuted*")]
    files = [(each.st_size, each.st_mtime_ns) for each in map(Path.stat, [Path(library), *ours])]
    facts = torch.version.git_version, torch.backends.cpu.get_cpu_capability(), files
    digest = hashlib.sha256(repr(facts).encode()).hexdigest()[:16]
    return folder and str(Path(folder, f"pytorch-{torch.__version__}-{digest}.txt"))


def _open() -> dict[str, Override]:
    major, minor = map(int, re.findall(r"\d+", torch.__version__)[:2])
    library = libraries.path_of("torch_cpu")
    has_names, cpu_key = hasattr(torch.Tensor, "names"), torch._C.DispatchKey.CPU.value
    verdicts = _file_of_verdicts(library)
    by_key = {"CPU": Override.for_host(library, 100 * major + minor, has_names, cpu_key, verdicts)}
    self_test.check_tensors()
    if libraries.has_cuda():
        libraries.watch_streams()
        library = libraries.path_of("torch_cuda")
        client = _clients.client_for(None)
        by_key["CUDA"] = Override.for_gpu(library, client, _file_of_verdicts(library))
    if all(_key_of_own_kernel(overload, "CPU") is None for overload in ("copy_", "cat", "flip")):
        raise Error("we cannot tell its own kernels from those of other packages")
    return by_key


@functools.cache
def overrides() -> Overrides:
    try:
        opened = Overrides(_open())
    except Exception as error:  # An unknown PyTorch may fail in any way.
        note = f"it changes nothing on PyTorch {torch.__version__}: {error}"
        warnings.warn(f"permuted.accelerate: {note}", RuntimeWarning, stacklevel=4)
        return Overrides(notes=[f"permuted.accelerate: {note}"])
    _clients.after_settle.append(opened.settle)
    return opened
