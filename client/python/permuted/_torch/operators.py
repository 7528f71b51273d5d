"""Registers all of our operators. It runs right after `import torch`, so it must be quick."""

from permuted._torch import (  # noqa: F401
    evaluate_operators,
    move_operators,
    quantize_operators,
    quantized,
)
