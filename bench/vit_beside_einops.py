"""A ViT-B training step that is written with einops, and the same with permuted.rearrange.

python3 vit_beside_einops.py
"""

import functools
import statistics
from collections.abc import Callable
from typing import Any

import einops
import torch
from models import seconds_of
from torch import nn

import permuted

WIDTH, HEADS, LAYERS, PATCH = 768, 12, 12, 16
Rearrange = Callable[..., Any]


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.qkv = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH))
        self.out = nn.Linear(WIDTH, WIDTH)
        widening = nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH)
        self.mlp = nn.Sequential(nn.LayerNorm(WIDTH), *widening)

    def forward(self, x: Any, rearrange: Rearrange, is_fused: bool) -> Any:
        q, k, v = (rearrange(t, "b n (h d) -> b h n d", h=HEADS) for t in self.qkv(x).chunk(3, -1))
        if is_fused:
            mixed = nn.functional.scaled_dot_product_attention(q, k, v)
        else:
            mixed = (q @ k.mT / 8).softmax(-1) @ v
        x = x + self.out(rearrange(mixed, "b h n d -> b n (h d)"))
        return x + self.mlp(x)


def step(model: Any, images: Any, is_fused: bool, rearrange: Rearrange) -> None:
    model.zero_grad()
    with torch.autocast("cuda", torch.bfloat16):
        x = model[0](rearrange(images, "b c (h p) (w q) -> b (h w) (p q c)", p=PATCH, q=PATCH))
        for block in model[1:]:
            x = block(x, rearrange, is_fused)
    x.float().square().mean().backward()


def main() -> None:
    with torch.device("cuda"):
        model = nn.ModuleList([nn.Linear(3 * PATCH**2, WIDTH), *(Block() for _ in range(LAYERS))])
        images = torch.randn(128, 3, 224, 224)
    ways = {
        "einops": einops.rearrange,
        "copy=None": functools.partial(permuted.rearrange, copy=None),
        "the default": permuted.rearrange,
    }
    for is_fused in (True, False):
        steps = {
            k: functools.partial(step, model, images, is_fused, way) for k, way in ways.items()
        }
        for each in steps.values():
            each()
        permuted.settle()
        rounds = [{name: seconds_of(each, 2) for name, each in steps.items()} for _ in range(5)]
        medians = (f"{k} {statistics.median(r[k] for r in rounds) * 1e3:.1f} ms" for k in steps)
        print("fused attention:" if is_fused else "plain attention:", ", ".join(medians))


if __name__ == "__main__":
    main()
