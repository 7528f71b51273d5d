"""Makes a Quantized known to PyTorch: as a pytree, and as a type that torch.load may build."""

import contextlib
import json
from collections.abc import Iterable
from typing import Any

import torch
from torch.utils import _pytree as pytree

from permuted._quantize.quantized import FOUR_BIT_RECIPES, Quantized, parts_of
from permuted._quantize.records import assembled, record_of


def _unused_nibbles(quantized: Quantized) -> int | None:
    """In the last byte of a line of codes. With this, the codes tell the shape."""
    if quantized.shape is None:
        return None
    length = quantized.shape[-2 if quantized.data is None else -1]
    return int(length % 2) if quantized.recipe in FOUR_BIT_RECIPES else 0


def _shape_from(recipe: str, parts: dict[str, Any], unused: int | None) -> list[int] | None:
    codes = parts.get("data", parts.get("data_t"))
    if unused is None or not isinstance(codes, torch.Tensor) or codes.ndim < 2:
        return None
    *batch, lines, length = codes.shape
    length = 2 * length - unused if recipe in FOUR_BIT_RECIPES else length
    return [*batch, lines, length] if "data" in parts else [*batch, length, lines]


# The shape is no part of the context, since it changes under vmap and with dynamic shapes.
def _flatten(quantized: Quantized) -> tuple[list[Any], str]:
    parts = parts_of(quantized)
    context = [list(parts), record_of(quantized), _unused_nibbles(quantized)]
    return list(parts.values()), json.dumps(context)


def _flatten_with_keys(quantized: Quantized) -> tuple[list[tuple[Any, Any]], str]:
    named = [(pytree.GetAttrKey(name), part) for name, part in parts_of(quantized).items()]
    return named, _flatten(quantized)[1]


def _unflatten(leaves: Iterable[Any], context: str) -> Quantized:
    names, record, unused = json.loads(context)
    parts = dict(zip(names, leaves, strict=True))
    return assembled(record, parts, _shape_from(record["recipe"], parts, unused))


torch.serialization.add_safe_globals([Quantized])
with contextlib.suppress(ValueError):  # A program may have done this itself.
    pytree.register_pytree_node(
        Quantized,
        _flatten,
        _unflatten,
        serialized_type_name="permuted.Quantized",
        flatten_with_keys_fn=_flatten_with_keys,
    )
