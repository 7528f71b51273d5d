"""The fused suite from Python, beside PyTorch eager and torch.compile. Prints a Markdown table.

A share is the time of a copy that moves as many bytes, read plus written, over the time taken.
Nothing calls settle(), so ours are class kernels.
"""

import statistics
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from timing import copy_seconds, graph_seconds

import permuted

FP8 = torch.float8_e4m3fn


class Case(NamedTuple):
    name: str
    moved_bytes: int
    ours: Callable[[], Any]
    theirs: Callable[[], Any]


def normalising(name: str, *shape: int) -> Case:
    x = torch.randint(0, 256, shape, dtype=torch.uint8)
    scale, bias = torch.rand(3) / 50, -torch.rand(3)
    return Case(
        name,
        3 * x.nbytes,
        lambda: permuted.permute(x, (0, 3, 1, 2), dtype=torch.float16, scale=scale, bias=bias),
        lambda: (x * scale + bias).half().permute(0, 3, 1, 2).contiguous(),
    )


def quantising(name: str, *scale_shape: int) -> Case:
    x = torch.randn(144, 128, 56, 128, dtype=torch.bfloat16)
    scale = torch.rand(scale_shape) + 1
    return Case(
        name,
        3 * x.numel(),
        lambda: permuted.permute(x, (2, 3, 0, 1), dtype=FP8, scale=scale),
        lambda: (x.float() * scale).clamp(-448, 448).to(FP8).permute(2, 3, 0, 1).contiguous(),
    )


def channels_last() -> Case:
    x = torch.randn(64, 256, 56, 56)
    return Case(
        "channels_last_bf16",
        6 * x.numel(),
        lambda: permuted.permute(x, (0, 2, 3, 1), dtype=torch.bfloat16),
        lambda: x.permute(0, 2, 3, 1).to(torch.bfloat16, memory_format=torch.contiguous_format),
    )


def blocked_scales() -> Iterator[Case]:
    x = torch.randint(0, 256, (8, 50000, 450), dtype=torch.uint8)
    blocked = permuted.pack(x, "blocked_scales")

    def block() -> Any:
        tiles = torch.nn.functional.pad(x, (0, 2, 0, 48)).view(8, -1, 4, 32, 113, 4)
        return tiles.permute(0, 1, 4, 3, 2, 5).reshape(8, -1)

    def unblock() -> Any:
        tiles = blocked.view(8, -1, 113, 32, 4, 4).permute(0, 1, 4, 3, 2, 5)
        return tiles.reshape(8, -1, 452)[:, :50000, :450].contiguous()

    moved = x.nbytes + blocked.nbytes
    yield Case("to_blocked_scales", moved, lambda: permuted.pack(x, "blocked_scales"), block)
    yield Case(
        "from_blocked_scales",
        moved,
        lambda: permuted.unpack(blocked, "blocked_scales", shape=x.shape),
        unblock,
    )


def pages() -> Iterator[Case]:
    cache = torch.randn(8192, 2, 16, 8, 128, dtype=torch.bfloat16)
    twin = cache.clone()
    chosen, axes, moved = torch.randperm(8192)[:2048], (0, 1, 3, 2, 4), cache.nbytes // 2

    def turn() -> Any:
        twin.view(8192, 2, 8, 16, 128)[chosen] = twin[chosen].permute(axes)
        return twin

    yield Case(
        "pages_gathered",
        moved,
        lambda: permuted.permute(cache, axes, pages=chosen),
        lambda: cache[chosen].permute(axes).contiguous(),
    )
    yield Case(
        "pages_in_place",
        moved,
        lambda: permuted.permute(cache, axes, pages=chosen, in_place=True),
        turn,
    )


def cases() -> Iterator[Case]:
    yield normalising("normalise_224", 256, 224, 224, 3)
    yield normalising("normalise_1080p", 32, 1080, 1920, 3)
    yield quantising("fp8_t_one_scale")
    yield quantising("fp8_t_block_scales", 144, 1, 56, 1)
    yield channels_last()
    yield from blocked_scales()
    yield from pages()


def shares_of(case: Case) -> list[float]:
    torch.testing.assert_close(case.ours().half().flatten(), case.theirs().half().flatten())
    torch.compiler.reset()
    calls = (case.ours, torch.compile(case.theirs, dynamic=False), case.theirs)
    copy = copy_seconds(case.moved_bytes)
    return [copy / graph_seconds(lambda call: call(), [call]) for call in calls]


def main() -> None:
    print(f"| {torch.cuda.get_device_name()} | permuted | torch.compile | PyTorch eager |")
    print("| --- | --- | --- | --- |")
    with torch.device("cuda"):
        all_cases = list(cases())
    rows = {case.name: shares_of(case) for case in all_cases}
    columns = zip(*rows.values(), strict=True)
    rows["Geometric mean"] = [statistics.geometric_mean(column) for column in columns]
    for name, shares in rows.items():
        print(f"| {name} | {' | '.join(f'{share:.3f}' for share in shares)} |")


if __name__ == "__main__":
    main()
