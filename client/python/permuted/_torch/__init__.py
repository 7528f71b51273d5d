"""Calls that PyTorch itself must see: under autograd, torch.compile and other tracing.

Importing this package registers our operators. torch.compile runs an import for real, even in the
function that it traces.
"""

import torch

from permuted import _patterns
from permuted._torch.calls import copy, pack, run, unpack

__all__ = ["copy", "pack", "run", "unpack"]

for _function in _patterns.CONSTANT:
    torch.compiler.assume_constant_result(_function)
