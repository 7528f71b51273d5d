"""A linear layer in fp8, forward and backward, beside the same in bfloat16.

It needs an H100, and a PyTorch for CUDA 12.9 or later.
Each tensor is read once, and quantised both ways round: one way for this product, and the other for
the product that the backward pass needs. That product sums over the tokens, so here their count is
a multiple of 128, like the other extents.
"""

import time
from collections.abc import Callable
from typing import Any

import torch
from torch.nn.functional import ScalingType, linear, scaled_mm

import permuted

RUNS, SQUARES = ScalingType.BlockWise1x128, ScalingType.BlockWise128x128


def quantize_activations(x: Any) -> permuted.Quantized:
    return permuted.quantize(x, "fp8_1x128", columns=True, scale_layout="column_major")


def multiply(a: Any, a_scales: Any, b: Any, b_scales: Any, b_blocks: Any) -> Any:
    """a @ b.T"""
    return scaled_mm(a, b.T, a_scales, RUNS, b_scales, b_blocks, output_dtype=torch.bfloat16)


class Fp8Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Any, weights: Any) -> Any:
        a = quantize_activations(x)
        w = permuted.quantize(
            weights, "fp8_128x128", columns=True, scale_layout="transposed_padded"
        )
        ctx.save_for_backward(a.data_t, a.scales_t, w.data_t, w.scales_t)
        return multiply(a.data, a.scales, w.data, w.scales, SQUARES)

    @staticmethod
    def backward(ctx: Any, gradient: Any) -> tuple[Any, Any]:
        x_t, x_scales_t, weights_t, weights_scales_t = ctx.saved_tensors
        g = quantize_activations(gradient)
        return (
            multiply(g.data, g.scales, weights_t, weights_scales_t, SQUARES),
            multiply(g.data_t, g.scales_t, x_t, x_scales_t, RUNS),
        )


def step_of(
    layer: Callable[[Any, Any], Any], tokens: int, inputs: int, outputs: int
) -> Callable[[], dict[str, Any]]:
    torch.manual_seed(0)
    x, weights, gradient = (
        torch.randn(shape, device="cuda", dtype=torch.bfloat16, requires_grad=True)
        for shape in ((tokens, inputs), (outputs, inputs), (tokens, outputs))
    )

    def step() -> dict[str, Any]:
        y = layer(x, weights)
        for_x, for_weights = torch.autograd.grad(y, (x, weights), gradient)
        return {
            "the output": y.detach(),
            "the input's gradient": for_x,
            "the weights' gradient": for_weights,
        }

    return step


def errors(*sizes: int) -> dict[str, float]:
    ours, wide = step_of(Fp8Linear.apply, *sizes)(), step_of(linear, *sizes)()
    return {k: float((ours[k] - wide[k]).float().norm() / wide[k].float().norm()) for k in ours}


def milliseconds(step: Callable[[], object]) -> float:
    step()
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(20):
        step()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / 20 * 1e3


def main() -> None:
    sizes = 16384, 7168, 4096
    for name, error in errors(*sizes).items():
        print(f"{name} differs from bfloat16's by {error:.1%}")
    for name, layer in (("bfloat16", linear), ("fp8", Fp8Linear.apply)):
        print(f"{name}: {milliseconds(step_of(layer, *sizes)):.2f} ms forward and backward")


if __name__ == "__main__":
    main()
