"""Calls that PyTorch itself must see: under autograd, torch.compile and other tracing."""

# Importing PyTorch imports our operators. That must not begin halfway through one of their modules.
import torch  # noqa: F401
