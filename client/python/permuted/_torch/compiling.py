"""Tells torch.compile which functions to run, and not to trace. Import it before they are traced.

torch.compile runs an import for real, even in the function that it traces.
"""

import torch

import permuted._torch.operators  # noqa: F401 (they have such functions too)
from permuted._symbols import CONSTANT_FUNCTIONS

for _function in CONSTANT_FUNCTIONS:
    torch.compiler.assume_constant_result(_function)
