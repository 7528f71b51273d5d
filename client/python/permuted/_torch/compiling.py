"""Tells torch.compile which functions to run, and not to trace. Import it before they are traced.

torch.compile runs an import for real, even in the function that it traces.
"""

import torch

from permuted._symbols import CONSTANT_FUNCTIONS
from permuted._torch import operators, subclasses  # noqa: F401 (they have such functions too)

for _function in CONSTANT_FUNCTIONS:
    torch.compiler.assume_constant_result(_function)
