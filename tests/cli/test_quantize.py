"""permuted quantize and dequantize, and run --bits."""

import json
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

sys.path.append(str(Path(__file__).parents[1] / "client/python"))
from quantizing import RECIPES, assert_same, in_layout, reference, values


def part(permuted, name):
    return np.load(permuted.folder / f"q/{name}.npy")


@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize("is_in_daemon", [False, True])
def test_a_file_goes_there_and_back(permuted, recipe, is_in_daemon):
    x = values((2, 130, 77), np.float16)
    np.save(permuted.folder / "x.npy", np.asfortranarray(x.astype(">f2")))
    server = ["--server", "unix:named.sock"] if is_in_daemon else []
    if is_in_daemon:
        permuted("serve", "--detach", "--listen", server[1])
    report = permuted.json("quantize", "x.npy", "q", "--recipe", recipe, "--columns", *server)
    codes, scales, back = reference(x, recipe)
    assert report["parts"]["data"] == list(codes.shape)
    assert_same(part(permuted, "data"), codes)
    assert_same(part(permuted, "scales"), scales)
    assert_same(part(permuted, "data_t"), reference(x.mT, recipe)[0])
    permuted("dequantize", "q", "back.npy", *server)
    assert_same(np.load(permuted.folder / "back.npy"), back.astype(np.float16))


def test_each_option_has_a_flag(permuted):
    x = values((130, 300), ml_dtypes.bfloat16)
    np.save(permuted.folder / "x.npy", x)
    assert "--dtype" in permuted("quantize", "x.npy", "q", "--recipe", "mxfp8", code=2)
    flags = "--dtype bf16 --no-rows --columns --element-dtype e5m2 --rounding ocp"
    flags += " --scale-layout packed_int32"
    permuted("quantize", "x.npy", "q", "--recipe", "mxfp8", *flags.split())
    codes, scales, back = reference(x.T, "mxfp8", "float8_e5m2", rounding="ocp")
    assert_same(part(permuted, "data_t"), codes)
    assert_same(part(permuted, "scales_t"), in_layout(scales, "packed_int32", "mxfp8", 300))
    permuted("dequantize", "q", "back.npy", "--to", "float32")
    assert_same(np.load(permuted.folder / "back.npy"), back.T)
    for recipe, flag, options in [
        ("fp8_tensor", "--scale=0.5", {"scale": 0.5}),
        ("nvfp4", "--maximum=9", {"maximum": 9}),
        ("fp8_row", "--power-of-two", {"power_of_two": True}),
    ]:
        permuted("quantize", "x.npy", recipe, "--recipe", recipe, "--dtype=bf16", flag)
        assert_same(
            np.load(permuted.folder / recipe / "data.npy"), reference(x, recipe, **options)[0]
        )


def test_nothing_is_lost_or_misread(permuted):
    np.save(permuted.folder / "x.npy", values((4, 64)))
    quantize = "quantize", "x.npy", "q", "--recipe"
    assert "recipe: 'int4' is not one of" in permuted(*quantize, "int4", code=2)
    assert not (permuted.folder / "q").exists()
    permuted(*quantize, "mxfp8", "--columns")
    before = part(permuted, "data")
    assert "data_t.npy: this quantization has no such part" in permuted(*quantize, "mxfp4", code=2)
    assert "is an input too" in permuted("dequantize", "q", "q/data.npy", code=2)
    assert_same(part(permuted, "data"), before)
    description = permuted.folder / "q/quantization.json"
    description.write_text(json.dumps(json.loads(description.read_text()) | {"shape": [4, 63]}))
    assert "data.npy: it holds (4, 64) of uint8, but must hold (4, 63)" in permuted(
        "dequantize", "q", "y.npy", code=2
    )


def test_run_moves_nibbles(permuted):
    nibbles = np.random.default_rng(0).integers(0, 16, (16, 24), np.uint8)
    plain, turned = (
        np.ascontiguousarray(x[:, ::2] | x[:, 1::2] << 4).view("i4") for x in (nibbles, nibbles.T)
    )
    np.save(permuted.folder / "x.npy", np.asfortranarray(plain.astype(">i4")))
    permuted("run", "x.npy", "y.npy", "--bits", "4")
    np.testing.assert_array_equal(np.load(permuted.folder / "y.npy"), turned)
