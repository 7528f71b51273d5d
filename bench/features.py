"""Each feature as its users write it with us and without us, for interfaces.py."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from case_files import Case

import permuted

Function = Callable[..., Any]


@dataclasses.dataclass(frozen=True)
class Feature:
    name: str
    arrays: list[Any]  # NumPy's. Each function below takes them as its own framework's.
    ours: Function
    in_torch: Function
    in_numpy: Function | None  # Its first argument is numpy, cupy or jax.numpy.
    case: Case | None  # For C++ and Execute.
    command: str | None  # It reads 0.npy, 1.npy and so on, and writes `out`.
    is_traceable: bool = True  # Under jax.jit.
    has_gradient: bool = False


def _permute(name: str, x: Any, axes: tuple[int, ...], dtype: str | None = None) -> Feature:
    def in_torch(x: Any) -> Any:
        import torch

        result = getattr(torch, dtype) if dtype else x.dtype
        return x.permute(axes).to(result, memory_format=torch.contiguous_format, copy=True)

    options: dict[str, Any] = {"dtype": dtype} if dtype else {}
    case = {"dtype": x.dtype.name, "shape": x.shape, "axes": axes}
    return Feature(
        name,
        [x],
        lambda x: permuted.permute(x, axes, **options),
        in_torch,
        lambda xp, x: _dense(xp, x.transpose(axes), dtype),
        case | ({"destination_dtype": dtype} if dtype else {}),
        f"run 0.npy out --axes {','.join(map(str, axes))}" + (f" --to {dtype}" if dtype else ""),
        has_gradient=True,
    )


def _dense(xp: Any, x: Any, dtype: str | None = None) -> Any:
    """JAX's arrays are always dense."""
    return xp.array(x, dtype, order="K" if xp.__name__ == "jax.numpy" else "C")


def _normalise(x: Any) -> Feature:
    axes = (2, 0, 1)
    case = {"dtype": "uint8", "shape": x.shape, "axes": axes, "destination_dtype": "float32"}
    return Feature(
        "normalise",
        [x],
        lambda x: permuted.permute(x, axes, dtype="float32", scale=0.25, bias=-1.0),
        lambda x: x.permute(axes).contiguous().float().mul_(0.25).sub_(1),
        lambda xp, x: _dense(xp, x.transpose(axes), "float32") * 0.25 - 1,
        case | {"scale": 0.25, "bias": -1},
        "run 0.npy out --axes 2,0,1 --to float32 --scale 0.25 --bias=-1",
    )


def _pad(x: Any) -> Feature:
    def in_torch(x: Any) -> Any:
        import torch

        return torch.nn.functional.pad(x, (0, 5, 0, 3))

    shape = (len(x) + 3, x.shape[1] + 5)
    return Feature(
        "pad",
        [x],
        lambda x: permuted.contiguous(x, pad_to=shape),
        in_torch,
        lambda xp, x: xp.pad(x, ((0, 3), (0, 5))),
        {"dtype": "float32", "shape": x.shape, "axes": (0, 1), "padded_shape": shape},
        f"run 0.npy out --axes 0,1 --pad-to {shape[0]},{shape[1]}",
        is_traceable=False,
        has_gradient=True,
    )


def _pages(x: Any, pages: Any) -> Feature:
    return Feature(
        "pages",
        [x, pages],
        lambda x, pages: permuted.contiguous(x, pages=pages),
        lambda x, pages: x.index_select(0, pages),
        lambda xp, x, pages: x[pages],
        None,
        "run 0.npy out --axes 0,1 --pages 1.npy",
        is_traceable=False,
        has_gradient=True,
    )


def _transposed_sum(a: Any, b: Any) -> Feature:
    matrix = {"dtype": "float32", "shape": a.shape}
    inputs = [{"name": "a", **matrix}, {"name": "b", **matrix, "strides": (1, len(a))}]
    return Feature(
        "a + b.T",
        [a, b],
        lambda a, b: permuted.evaluate("a + b", a=a, b=b.T),
        lambda a, b: a + b.T,
        lambda xp, a, b: a + b.T,
        {"expression": "a + b", "inputs": inputs},
        "evaluate a+b out a=0.npy b=1.npy --view b=1,0",
        has_gradient=True,
    )


def _nibbles(x: Any) -> Feature:
    def turned(x: Any, stack: Function) -> Any:
        nibbles = stack([x & 15, x >> 4], -1).reshape(len(x), -1).T
        return nibbles[:, ::2] | nibbles[:, 1::2] << 4

    def in_torch(x: Any) -> Any:
        import torch

        return turned(x, torch.stack).contiguous()

    return Feature(
        "bits=4",
        [x],
        lambda x: permuted.permute(x, bits=4),
        in_torch,
        lambda xp, x: _dense(xp, turned(x, xp.stack)),
        {"dtype": "uint8", "shape": x.shape, "bits": 4},
        "run 0.npy out --bits 4",
        is_traceable=False,
    )


def _blocked_scales(x: Any) -> Feature:
    tiles, axes = (-1, 4, 32, x.shape[1] // 4, 4), (0, 3, 2, 1, 4)
    return Feature(
        "blocked_scales",
        [x],
        lambda x: permuted.pack(x, "blocked_scales"),
        lambda x: x.view(tiles).permute(axes).flatten(),
        lambda xp, x: x.reshape(tiles).transpose(axes).flatten(),
        {"dtype": "uint8", "shape": x.shape, "destination_layout": "blocked_scales"},
        "run 0.npy out --destination-layout blocked_scales",
        is_traceable=False,
    )


def _quantize(x: Any) -> Feature:
    def in_torch(x: Any) -> Any:
        import torch

        blocks = x.unflatten(1, (-1, 128))
        largest = blocks.abs().amax(-1, keepdim=True).clamp(min=1e-12)
        multiplier = torch.full_like(largest, 448) / largest
        return (blocks * multiplier).flatten(1).to(torch.float8_e4m3fn), 1 / multiplier

    def ours(x: Any) -> Any:
        q = permuted.quantize(x, "fp8_1x128")
        return q.data, q.scales

    case = {"recipe": "fp8_1x128", "dtype": "float32", "shape": x.shape}
    command = "quantize 0.npy out --recipe fp8_1x128"
    return Feature("quantize", [x], ours, in_torch, None, case, command)


def _dequantize(x: Any) -> Feature:
    def in_torch(codes: Any, scales: Any) -> Any:
        import torch

        blocks = codes.view(torch.float8_e4m3fn).float().unflatten(1, (-1, 128))
        return blocks.mul_(scales.unsqueeze(-1)).flatten(1)

    def ours(codes: Any, scales: Any) -> Any:
        return permuted.dequantize(permuted.Quantized("fp8_1x128", codes, scales))

    q = permuted.quantize(x, "fp8_1x128")
    case = {"recipe": "fp8_1x128", "dtype": "float32", "shape": x.shape, "dequantizes": True}
    return Feature("dequantize", [q.data, q.scales], ours, in_torch, None, case, None)


def features(random: np.random.Generator, side: int) -> Iterator[Feature]:
    """Matrices have `side` to 1.5 times as many rows, and likewise columns."""

    def extent(multiple: int = 1) -> int:
        return -(-int(random.integers(side, side * 3 // 2)) // multiple) * multiple

    def floats(*shape: int) -> Any:
        return random.standard_normal(shape, np.float32)

    def octets(*shape: int) -> Any:
        return random.integers(0, 256, shape, np.uint8)

    rows, columns = extent(), extent()
    yield _permute("transpose", floats(rows, columns), (1, 0))
    yield _permute("heads", floats(extent(), extent(32) // 32, 32), (1, 0, 2))
    yield _permute("cast", floats(extent(), extent()), (0, 1), "float16")
    yield _normalise(octets(extent(), extent(), 3))
    yield _pad(floats(extent(), extent()))
    yield _pages(floats(rows, extent()), random.permutation(rows).astype(np.int32))
    yield _transposed_sum(floats(rows, columns), floats(columns, rows))
    yield _nibbles(octets(extent(2), extent()))
    yield _blocked_scales(octets(extent(128), extent(4)))
    yield _quantize(floats(extent(), extent(128)))
    yield _dequantize(floats(extent(), extent(128)))
