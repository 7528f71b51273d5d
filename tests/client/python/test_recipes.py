"""Runs the lines of docs/recipes.md, and checks what they make."""

import re
from pathlib import Path
from types import SimpleNamespace

import pytest

import permuted

torch = pytest.importorskip("torch")

RECIPES = Path(__file__).parents[3] / "docs/recipes.md"


def inputs(device):
    torch.manual_seed(0)
    with torch.device(device):
        cache = torch.randn(12, 2, 16, 8, 128).bfloat16()
        return {
            "images": torch.randint(0, 256, (4, 224, 224, 3), dtype=torch.uint8),
            "mean": torch.tensor([123.7, 116.3, 103.5]),
            "deviation": torch.tensor([58.4, 57.1, 57.4]),
            "weights": torch.randn(512, 384).bfloat16(),
            "step": torch.tensor(0.02),
            "steps": torch.rand(4, 3) + 0.02,
            "features": torch.randn(2, 256, 14, 14),
            "scales": torch.randint(1, 127, (2, 200, 7), dtype=torch.uint8),
            "cache": cache,
            "other_cache": torch.zeros_like(cache),
            "layers": [cache.clone(), -cache],
            "keys": torch.randn(3, 8, 128).bfloat16(),
            "slots": torch.tensor([37, -1, 2]),
            "nhd_cache": torch.zeros(4, 16, 8, 128).bfloat16(),
            "fp8_hnd_cache": torch.zeros(4, 8, 16, 128).to(torch.float8_e4m3fn),
            "shared_cache": cache.clone(),
            "originals": torch.tensor([3, 3]),
            "copies": torch.tensor([0, 1]),
            "amplitudes": torch.randn(4, 4, 6, 6, dtype=torch.complex128),
            "residual": torch.ones(4, 4, 6, 6, dtype=torch.complex128),
            "square": torch.randn(50, 50),
            "chosen": torch.tensor([7, 2, -1, 11], dtype=torch.int32),
            **dict.fromkeys(("plain", "by_output"), torch.randint(1 << 31, (2048, 256)).int()),
            "fp4": torch.randint(256, (2048, 1024), dtype=torch.uint8).view(torch.float4_e2m1fn_x2),
        }


@pytest.fixture(scope="module", params=["cpu", "cuda"])
def made(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    names = inputs(request.param) | {"torch": torch, "permuted": permuted}
    for lines in re.findall(r"```python\n(.*?)```", RECIPES.read_text(), re.DOTALL):
        exec(lines, names)
    return SimpleNamespace(**names)


def test_casts(made):
    normalised = (made.images - made.mean) / made.deviation
    torch.testing.assert_close(made.planes, normalised.permute(0, 3, 1, 2).half())
    assert torch.equal(made.channels_last, made.features.permute(0, 2, 3, 1).bfloat16())
    by_block = made.steps.repeat_interleave(128, 0).repeat_interleave(128, 1)
    for result, step in ((made.whole, made.step), (made.by_block, by_block)):
        expected = (made.weights.float() * (1 / step)).T.to(torch.float8_e4m3fn)
        assert torch.equal(result.float(), expected.float())


def test_padding(made):
    padded = torch.nn.functional.pad(made.scales, (0, 0, 0, 56), value=127)
    assert torch.equal(made.padded, padded.view(2, 4, 64, 7))
    tiles = torch.nn.functional.pad(made.scales, (0, 1, 0, 56)).view(2, 2, 4, 32, 2, 4)
    assert torch.equal(made.blocked, tiles.permute(0, 1, 4, 3, 2, 5).reshape(2, 2048))
    assert torch.equal(made.unblocked, made.scales)


def test_pages(made):
    moved, rest = [7, 2, 11], [0, 1, 3, 4, 5, 6, 8, 9, 10]
    expected = made.cache[moved].transpose(2, 3)
    assert torch.equal(made.gathered[[0, 1, 3]], expected)
    assert torch.equal(made.other_cache[moved], made.cache[moved])
    assert not made.other_cache[rest].any()
    for turned, layer, sign in zip(made.turned, made.layers, (1, -1), strict=True):
        assert turned.data_ptr() == layer.data_ptr()
        assert torch.equal(turned[moved], sign * expected)
        assert torch.equal(layer[rest], sign * made.cache[rest])


def test_slots_and_page_copies(made):
    assert torch.equal(made.nhd_cache[[2, 0], [5, 2]], made.keys[[0, 2]])
    narrow = (made.keys.float() * (1 / made.step)).to(torch.float8_e4m3fn).float()
    assert torch.equal(made.fp8_hnd_cache.float()[[2, 0], :, [5, 2]], narrow[[0, 2]])
    assert torch.equal(made.shared_cache, made.cache[[3, 3, *range(2, 12)]])


def test_sums(made):
    assert torch.equal(made.residual, 0.5j * made.amplitudes.permute(1, 0, 3, 2) + 1)
    assert torch.equal(made.square, made.square.T)


def test_repacking(made):
    """test_nibbles.py checks each format. Here the ways to one format must agree."""
    assert torch.equal(made.gptq, made.gptq_from_awq)
    assert torch.equal(made.marlin, made.marlin_from_awq)
    assert made.fp4_transposed.dtype == torch.float4_e2m1fn_x2
    traced = torch.compile(
        lambda x: permuted.permute(x, (1, 0), bits=4), fullgraph=True, backend="aot_eager"
    )
    assert torch.equal(traced(made.fp4_transposed.view(torch.uint8)), made.fp4.view(torch.uint8))
    for x in (made.plain.T, made.plain.T):
        assert torch.equal(permuted.permute(x, (0, 1), bits=4), x)
