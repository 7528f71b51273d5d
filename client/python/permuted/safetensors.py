"""safetensors files that hold `Quantized` values beside PyTorch's tensors.

Each part is a tensor of its own, such as "fc.weight.scales", so any reader can open the file. The
rest is JSON in the file's metadata. This needs the package `safetensors`.
"""

import json
import os
from collections.abc import Mapping
from typing import Any

from permuted._permutes import contiguous
from permuted._quantize.quantized import Quantized, check_tensors, parts_of
from permuted._quantize.records import assembled, record_of

__all__ = ["load_file", "save_file"]

_KEY = "permuted"
_FORMAT = 1


def _entry_for(quantized: Quantized) -> dict[str, Any]:
    shape = None if quantized.shape is None else list(quantized.shape)
    strides = {name: part.stride() for name, part in parts_of(quantized).items()}
    return {"quantization": record_of(quantized), "shape": shape, "strides": strides}


def save_file(
    tensors: Mapping[str, Any],
    filename: str | os.PathLike[str],
    metadata: Mapping[str, str] | None = None,
) -> None:
    """As `safetensors.torch.save_file`, but a value may be a `Quantized` too."""
    import safetensors.torch

    if _KEY in (metadata or {}):
        raise ValueError(f"metadata: the key {_KEY!r} is taken by the Quantized values")
    quantized = {name: value for name, value in tensors.items() if isinstance(value, Quantized)}
    flat = {name: value for name, value in tensors.items() if name not in quantized}
    for name, value in quantized.items():
        check_tensors("save_file", value)
        for part_name, part in parts_of(value).items():
            if (key := f"{name}.{part_name}") in tensors:
                raise ValueError(f"tensors: {key!r} is also the name of a part of {name!r}")
            flat[key] = contiguous(part.detach(), copy=None)
    entries = {name: _entry_for(value) for name, value in quantized.items()}
    ours = {_KEY: json.dumps({"format": _FORMAT, "values": entries})}
    safetensors.torch.save_file(flat, filename, {**(metadata or {}), **ours})


def _take(tensors: dict[str, Any], name: str, entry: dict[str, Any]) -> Quantized:
    from permuted._torch.parts import with_strides

    strides = entry["strides"].items()
    parts = {part: with_strides(tensors.pop(f"{name}.{part}"), steps) for part, steps in strides}
    return assembled(entry["quantization"], parts, entry["shape"])


def load_file(filename: str | os.PathLike[str], device: str | int = "cpu") -> dict[str, Any]:
    """As `safetensors.torch.load_file`. Each `Quantized` comes back whole, with its strides."""
    import safetensors

    with safetensors.safe_open(filename, "pt", device) as file:
        text = (file.metadata() or {}).get(_KEY)
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (no dict)
    if text is None:
        return tensors
    try:
        ours = json.loads(text)
        if ours["format"] != _FORMAT:
            raise ValueError(f"they have the format {ours['format']}, from a later release")
        quantized = {name: _take(tensors, name, entry) for name, entry in ours["values"].items()}
    except (AttributeError, KeyError, RuntimeError, TypeError, ValueError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise ValueError(f"{filename}: its Quantized values cannot be read: {cause}") from None
    return tensors | quantized
