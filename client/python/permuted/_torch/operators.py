"""Registers all of our operators. It runs right after `import torch`, so it must be quick."""

import inspect
from pathlib import Path

# For each operator PyTorch asks `inspect` for our module, which would then search all of them.
for _name in ("evaluate_operators", "move_operators", "no_gradient", "quantize_operators"):
    inspect.modulesbyfile[str(Path(__file__).with_stem(_name))] = f"{__package__}.{_name}"

from permuted._torch import (  # noqa: E402, F401
    evaluate_operators,
    move_operators,
    quantize_operators,
    quantized,
)
