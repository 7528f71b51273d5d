"""Changes the memory layout of GPU tensors at the speed of a plain copy.

    permuted.accelerate()  # PyTorch's own strided copies and arithmetic now run on our kernels.

    y = permuted.permute(x, (0, 3, 1, 2))
    y = permuted.rearrange(x, "b h w c -> b c h w")
    y = permuted.evaluate("a + b", a=x, b=residual.transpose(1, 2))
    q = permuted.quantize(x, "fp8_1x128", columns=True)

PyTorch, CuPy, JAX, Numba and NumPy arrays go in, and the same kind comes out.
"""

from _permuted_autostart import after_torch as _after_torch
from permuted import _runtime, layout, safetensors, tma  # noqa: F401 (_runtime must come first)
from permuted._acceleration import Acceleration, accelerate
from permuted._clients import settle
from permuted._evaluate import evaluate
from permuted._native import Error, host_threads, set_host_threads
from permuted._native import version as __version__
from permuted._permutes import contiguous, copy, pack, permute, rearrange, repeat, transpose, unpack
from permuted._plans import Explanation, explain, prepare
from permuted._programs import Function, Program, compile
from permuted._quantize import Quantized, dequantize, quantize

__all__ = [
    "Acceleration",
    "Error",
    "Explanation",
    "Function",
    "Program",
    "Quantized",
    "__version__",
    "accelerate",
    "compile",
    "contiguous",
    "copy",
    "dequantize",
    "evaluate",
    "explain",
    "host_threads",
    "layout",
    "pack",
    "permute",
    "prepare",
    "quantize",
    "rearrange",
    "repeat",
    "safetensors",
    "set_host_threads",
    "settle",
    "tma",
    "transpose",
    "unpack",
]


def _register_operators() -> None:
    """A saved graph names our operators, and may be loaded before any call of ours."""
    try:
        from permuted._torch import libraries, operators  # noqa: F401

        libraries.watch_streams()
    except Exception as error:  # This runs within `import torch`, which must not fail for us.
        import warnings

        warnings.warn(f"permuted has no operators in this PyTorch: {error}", stacklevel=1)


_after_torch(_register_operators)
