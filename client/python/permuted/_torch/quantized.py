"""Makes a Quantized known to PyTorch: as a pytree, and as a type that torch.load may build.

Its shape changes under vmap and with dynamic shapes, so the codes must tell it. The tree's context
holds only what they cannot.
"""

import contextlib
import json
from collections.abc import Iterable
from typing import Any

import torch
from torch.utils import _pytree as pytree

from permuted._quantize.quantized import FOUR_BIT_RECIPES, Quantized, parts_of
from permuted._quantize.records import assembled, record_of

# A further leaf, for 4-bit codes in an export: no context can say whether a symbol is odd.
_LENGTH = "length"


def _flatten_with_keys(quantized: Quantized) -> tuple[list[tuple[Any, Any]], Any]:
    leaves, shape, unused_nibbles, fixed_shape = parts_of(quantized), quantized.shape, 0, None
    codes = leaves.get("data", leaves.get("data_t"))
    if shape is not None and len(shape) != getattr(codes, "ndim", None):
        fixed_shape = tuple(shape)
    elif shape is not None and quantized.recipe in FOUR_BIT_RECIPES:
        length = shape[-2 if quantized.data is None else -1]
        if isinstance(length, int):
            unused_nibbles = 1 if length % 2 else 0
        else:
            leaves[_LENGTH] = length
    context = tuple(leaves), tuple(record_of(quantized).items()), unused_nibbles, fixed_shape
    return [(pytree.GetAttrKey(name), leaf) for name, leaf in leaves.items()], context


def _flatten(quantized: Quantized) -> tuple[list[Any], Any]:
    named, context = _flatten_with_keys(quantized)
    return [leaf for _, leaf in named], context


def _unflatten(leaves: Iterable[Any], context: Any) -> Quantized:
    names, items, unused_nibbles, shape = context
    record, parts = dict(items), dict(zip(names, leaves, strict=True))
    given_length = parts.pop(_LENGTH, None)
    codes = parts.get("data", parts.get("data_t"))
    if shape is None and getattr(codes, "ndim", 0) >= 2:
        *batch, lines, length = codes.shape  # type: ignore[union-attr]
        if record["recipe"] in FOUR_BIT_RECIPES:
            length = 2 * length - unused_nibbles if given_length is None else given_length
        shape = [*batch, lines, length] if "data" in parts else [*batch, length, lines]
    return assembled(record, parts, shape)


def _as_tuples(value: Any) -> Any:
    return tuple(map(_as_tuples, value)) if isinstance(value, list) else value


torch.serialization.add_safe_globals([Quantized])
with contextlib.suppress(ValueError):  # A program may have done this itself.
    pytree.register_pytree_node(
        Quantized,
        _flatten,
        _unflatten,
        serialized_type_name="permuted.Quantized",
        to_dumpable_context=json.dumps,
        from_dumpable_context=lambda text: _as_tuples(json.loads(text)),
        flatten_with_keys_fn=_flatten_with_keys,
    )
