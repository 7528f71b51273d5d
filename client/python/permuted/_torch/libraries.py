"""PyTorch's own libraries, in which the native code finds its functions."""

from pathlib import Path

import torch

from permuted import _native


def path_of(name: str) -> str:
    return str(Path(torch.__file__).parent / "lib" / f"lib{name}.so")


def has_cuda() -> bool:
    """A build for ROCm has the same dispatch key, and no version of CUDA."""
    return torch.version.cuda is not None


def watch_streams() -> None:
    """From now on, no kernel is loaded just to go faster while one of PyTorch's streams is busy."""
    if has_cuda():
        _native.watch_pytorch_streams(path_of("c10_cuda"))
