"""bits=4, against a plain unpack, permute and pack."""

import re
from pathlib import Path

import einops
import ml_dtypes
import numpy as np
import pytest

import permuted

RECIPES = Path(__file__).parents[3] / "docs/recipes.md"


def unpacked(x):
    raw = np.ascontiguousarray(x, x.dtype.newbyteorder("<")).view(np.uint8)
    return np.stack([raw & 15, raw >> 4], -1).reshape(*x.shape[:-1], -1)


def packed(values, dtype=np.int32):
    return np.ascontiguousarray(values[..., ::2] | values[..., 1::2] << 4).view(dtype)


def marlin_of(weights):
    """Each thread of a warp gets eight values of four 16 x 16 tiles, as MMA fragments do."""
    tiles = []
    for thread in range(32):
        rows = [2 * (thread % 4) + step for step in (0, 8, 0, 8, 1, 9, 1, 9)]
        for tile in range(4):
            columns = [16 * tile + thread // 4 + step for step in (0, 0, 8, 8, 0, 0, 8, 8)]
            tiles.append(weights.reshape(-1, 16, weights.shape[1] // 64, 64)[:, rows, :, columns])
    return np.concatenate(tiles).transpose(1, 2, 0).reshape(weights.shape[0] // 16, -1)


def test_the_manuals_repackings():
    weights = np.random.default_rng(0).integers(0, 16, (256, 384), np.uint8)
    names = {"permuted": permuted, "plain": packed(weights), "by_output": packed(weights.T)}
    names["fp4"] = packed(weights, np.uint8)
    section = RECIPES.read_text().partition("## Repack 4-bit weights")[2]
    exec(re.search(r"```python\n(.*?)```", section, re.DOTALL)[1], names)

    gptq = packed(weights.reshape(-1, 8, 384).swapaxes(1, 2).reshape(32, -1))
    awq = packed(weights.reshape(256, -1, 8)[..., [0, 2, 4, 6, 1, 3, 5, 7]].reshape(256, -1))
    shuffle = "(N b c) (K h t e) -> K (N c t e h b)"
    expected = {
        "gptq": gptq,
        "awq": awq,
        "gptq_from_awq": gptq,
        "marlin": packed(marlin_of(weights)),
        "marlin_from_awq": packed(marlin_of(weights)),
        "cutlass": packed(einops.rearrange(weights.T, shuffle, b=2, c=8, h=2, t=4, e=2)),
        "fp4_transposed": packed(weights.T, np.uint8),
    }
    for name, array in expected.items():
        np.testing.assert_array_equal(names[name], array, name, strict=True)


@pytest.mark.parametrize("dtype", ["u1", "i2", "i4", ">i4", "u8"])
def test_any_container_and_any_view(dtype):
    whole = np.random.default_rng(0).integers(0, 256, (3, 32, 96), np.uint8).view(dtype)
    for x in (whole, whole[::-1, ::2, 1:], whole[..., ::-2], np.asfortranarray(whole)):
        result = permuted.permute(x, (2, 0, 1), bits=4)
        np.testing.assert_array_equal(unpacked(result), unpacked(x).transpose(2, 0, 1))


def test_lists_outputs_and_overlap():
    x = np.random.default_rng(0).integers(0, 256, (16, 8), np.uint8)
    expected = packed(unpacked(x).T, np.uint8)
    np.testing.assert_array_equal(permuted.permute([x, ~x], (1, 0), bits=4), [expected, ~expected])
    assert permuted.permute(x, (1, 0), bits=4, out=x) is x
    np.testing.assert_array_equal(x, expected)


def test_an_axis_may_be_named_bits():
    x = np.arange(24, dtype=np.uint8)
    np.testing.assert_array_equal(
        permuted.rearrange(x, "(a bits) -> bits a", bits=4), x.reshape(6, 4).T
    )


def test_a_last_axis_that_does_not_fill_containers_is_refused():
    with pytest.raises(ValueError, match=r"bits: the result's last axis has 12 values.* int32"):
        permuted.permute(np.zeros((12, 4), np.int32), (1, 0), bits=4)
    with pytest.raises(ValueError, match="copy: it is False"):
        permuted.permute(np.zeros((8, 1), np.int32), (1, 0), bits=4, copy=False)


def test_values_that_are_not_packed_are_refused():
    with pytest.raises(TypeError, match="bits: uint4 holds one value in each byte"):
        permuted.permute(np.zeros((2, 4), ml_dtypes.uint4), (1, 0), bits=4)


def test_prepare_skips_the_extents_that_do_not_fill_containers(script):
    code = """
        x = OnGpu(1 << 32, (64, 4), "<i4")
        permuted.prepare(x, (1, 0), bits=4, ranges={0: (8, 128)})
        permuted.permute(x, (1, 0), bits=4, out=OnGpu(2 << 32, (32, 8), "<i4"))
        print(launches())
    """
    assert script(code) == "1\n"
