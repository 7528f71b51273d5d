"""quantize and dequantize on NumPy's arrays, which is the CPU path."""

import dataclasses
import re

import ml_dtypes
import numpy as np
import pytest
from quantize_arguments import CELLS, ONLY_NUMPY, STRIDES, check, misaligned
from quantizing import RECIPES, assert_same, in_layout, reference, values

import permuted

OPTIONS = [
    *((recipe, {}) for recipe in RECIPES),
    *((recipe, {"element_dtype": "float8_e5m2"}) for recipe in RECIPES[:5]),
    *((recipe, {"power_of_two": True}) for recipe in RECIPES[:4]),
    *((recipe, {"rounding": "ocp"}) for recipe in ("mxfp8", "mxfp4")),
    ("fp8_tensor", {"scale": 0.3}),
    ("nvfp4", {"maximum": 100.0}),
]


@pytest.mark.parametrize(("recipe", "options"), OPTIONS, ids=str)
@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
def test_each_recipe_matches_the_reference(recipe, options, dtype):
    for shape in [(256, 384), (2, 3, 131, 77), (1, 1), (5, 1, 300)]:
        x = values(shape, dtype)
        q = permuted.quantize(x, recipe, columns=True, **options)
        across, down = reference(x, recipe, **options), reference(x.mT, recipe, **options)
        for actual, expected in zip(
            (q.data, q.scales, q.data_t, q.scales_t), (*across[:2], *down[:2]), strict=True
        ):
            assert_same(actual, expected)
        assert_same(permuted.dequantize(q), across[2].astype(dtype))
        assert_same(permuted.dequantize(dataclasses.replace(q, data=None), np.float32), down[2].mT)
        assert q.maximum is None or q.maximum == np.abs(x).max()


@pytest.mark.parametrize(
    ("recipe", "layout", "strides"),
    [
        ("fp8_1x128", "column_major", (1, 130)),
        ("fp8_1x128", "column_major_padded", (1, 132)),
        ("fp8_128x128", "transposed_padded", (1, 8)),
        ("fp8_1x128", "packed_int32", (1, 132)),
        ("fp8_128x128", "packed_int32", (1, 132)),
        ("mxfp4", "packed_int32", (1, 132)),
        ("mxfp8", "blocked_scales", (1,)),
        ("nvfp4", "blocked_scales", (1,)),
    ],
)
def test_scales_come_in_each_consumers_layout(recipe, layout, strides):
    x = values((3, 130, 600))
    options = {"power_of_two": layout == "packed_int32" and recipe.startswith("fp8")}
    q = permuted.quantize(x, recipe, columns=True, scale_layout=layout, **options)
    _, scales, back = reference(x, recipe, **options)
    assert_same(q.scales, in_layout(scales, layout, recipe, 130))
    assert_same(q.scales_t, in_layout(reference(x.mT, recipe, **options)[1], layout, recipe, 600))
    assert tuple(stride // q.scales.itemsize for stride in q.scales.strides[1:]) == strides
    assert_same(permuted.dequantize(q), back)


@pytest.mark.parametrize("recipe", RECIPES)
def test_any_strides_and_supplied_outputs(recipe):
    whole = values((3, 140, 400))
    for x in (
        whole.mT,
        whole[::-1, 5:, ::-3],
        whole.swapaxes(0, 1),
        whole.astype(">f4"),
        np.broadcast_to(whole[0, 0], (4, 400)),
    ):
        codes, scales, back = reference(x, recipe)
        memory = np.full((*codes.shape[:-2], codes.shape[-1] + 1, 2 * codes.shape[-2]), 7, np.uint8)
        data = memory[..., 1:, ::2].mT
        q = permuted.quantize(x, recipe, out=permuted.Quantized(recipe, data))
        assert q.data is data
        assert_same(data, codes)
        assert_same(q.scales, scales)
        assert (memory[..., 1::2] == 7).all()
        out = np.empty(x.shape[::-1], np.float32).T
        assert permuted.dequantize(q, out=out) is out
        assert_same(out, back)


@pytest.mark.parametrize(("recipe", "options"), OPTIONS, ids=str)
@pytest.mark.parametrize("special", [np.nan, -np.inf])
def test_a_nan_or_an_infinity_never_looks_healthy(recipe, options, special):
    x = values((256, 256))
    x[130, 200] = special
    q = permuted.quantize(x, recipe, columns=True, **options)
    for part in (q, dataclasses.replace(q, data=None)):
        back = permuted.dequantize(part)
        assert np.isnan(back[130, 200])
        spoils_all = recipe == "fp8_tensor" or (recipe == "nvfp4" and not options)
        assert (
            np.isnan(back[:128, :128]).all() if spoils_all else np.isfinite(back[:128, :128]).all()
        )


@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize("shape", [(0, 64), (3, 0), (0, 4, 64), (3, 64)])
def test_empty_arrays_and_zeros(recipe, shape):
    q = permuted.quantize(np.zeros(shape, np.float32), recipe, columns=True)
    assert_same(permuted.dequantize(q), np.zeros(shape, np.float32))
    assert q.scales.dtype == np.uint8 or ((q.scales > 0) & (q.scales < 1e-14)).all()


def test_a_given_scale_may_be_an_array_and_the_maximum_comes_back():
    x = values((40, 50))
    q = permuted.quantize(x, "fp8_tensor", scale=np.array([0.25], np.float32))
    assert_same(q.data, reference(x, "fp8_tensor", scale=0.25)[0])
    assert (q.scales, q.maximum) == (0.25, np.abs(x).max())


@pytest.mark.parametrize("zero", [np.float32(0), np.zeros(1, np.float32)], ids=["scalar", "array"])
def test_a_scale_that_comes_from_a_step_of_zeros_gives_finite_values(zero):
    q = permuted.quantize(values((40, 50)), "fp8_tensor", scale=zero)
    assert q.scales == 1 and np.isfinite(permuted.dequantize(q)).all()


@pytest.mark.parametrize("form", STRIDES | ONLY_NUMPY)
def test_what_is_only_read_may_have_any_strides_and_any_exact_type(form):
    for name, dtype in CELLS:
        check(name, dtype, form, lambda call, held: call(held, np.asarray))


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"scales": np.ones((4, 1))}, TypeError, "scales: it is float64, but must be float32"),
        ({"scales": np.ones((4, 1), np.uint8)}, TypeError, "scales: uint8 may hold numbers or"),
        ({"data": np.ones((4, 4), np.int8)}, TypeError, "data: it is int8, but must be float8"),
        ({"scales": np.ones((1, 4), np.float32)}, ValueError, r"scales: .* but needs \(4, 1\)"),
    ],
)
def test_a_part_that_could_be_misread_is_refused(change, error, message):
    q = permuted.quantize(values((4, 4)), "fp8_row")
    with pytest.raises(error, match=message):
        permuted.dequantize(dataclasses.replace(q, **change))


@pytest.mark.parametrize("stage", [np.asarray, misaligned, lambda x: x.astype(">f4")])
def test_a_staged_output_may_overlap_no_more_than_a_plain_one(stage):
    x, memory = values((4, 4)), stage(np.zeros((4, 4), np.float32))
    repeated = np.lib.stride_tricks.as_strided(memory, (4, 4), (0, 4))
    for parts in (
        {"scales": repeated[:, :1]},
        {"scales": memory[:, :1], "scales_t": memory[0, :, None]},
        {"scales": memory[:, :1], "data": memory.view(np.uint8)[:, :4]},
    ):
        with pytest.raises(ValueError, match="overlaps"):
            permuted.quantize(
                x, "fp8_row", columns=True, out=permuted.Quantized("fp8_row", **parts)
            )
    with pytest.raises(ValueError, match="overlaps itself"):
        permuted.dequantize(permuted.quantize(x, "fp8_row"), out=repeated)
    assert not memory.any()
    apart = permuted.Quantized("fp8_row", scales=memory[:, 0], scales_t=memory[:, 1])
    permuted.quantize(x, "fp8_row", columns=True, out=apart)
    assert np.array_equal(memory[:, :1], reference(x, "fp8_row")[1])
    assert np.array_equal(memory[:, 1:2], reference(x.T, "fp8_row")[1])


def test_blocked_scales_may_be_written_to_a_contiguous_matrix():
    x, matrix = values((130, 200)), np.empty((256, 8), np.uint8)
    out = permuted.Quantized("mxfp8", scales=matrix, scale_layout="blocked_scales")
    permuted.quantize(x, "mxfp8", out=out)
    assert_same(
        matrix.flatten(), in_layout(reference(x, "mxfp8")[1], "blocked_scales", "mxfp8", 130)
    )
    with pytest.raises(ValueError, match="scales: blocked scales with further axes must be contig"):
        permuted.quantize(x, "mxfp8", out=dataclasses.replace(out, scales=matrix.T))


def test_parts_from_elsewhere_need_only_their_recipe():
    codes, scales, back = reference(values((256, 256)), "fp8_128x128", "float8_e5m2")
    stored = permuted.Quantized("fp8_128x128", codes.view(ml_dtypes.float8_e5m2), scales)
    assert_same(permuted.dequantize(stored), back)


@pytest.mark.parametrize(
    "options", [{"scale_layout": "transposed_padded"}, {"element_dtype": "float8_e5m2"}]
)
def test_a_result_that_is_reused_as_out_still_describes_its_parts(options):
    x = values((512, 512))
    q = permuted.quantize(-x, "fp8_128x128", **options)
    permuted.quantize(x, "fp8_128x128", out=q)
    assert_same(
        permuted.dequantize(q), reference(x, "fp8_128x128", options.get("element_dtype"))[2]
    )
    with pytest.raises((ValueError, TypeError), match=f"out: its {next(iter(options))}"):
        permuted.quantize(x, "fp8_128x128", out=permuted.quantize(x, "fp8_128x128"), **options)


def test_an_mx_scale_is_rounded_up_exactly():
    x = np.array([[448.0], [np.nextafter(np.float32(448), np.inf)]], np.float32) / 2**13
    assert permuted.quantize(x, "mxfp8").scales.tolist() == [[114], [115]]


X = values((4, 64))
DATA = np.zeros((4, 64), np.uint8)


@pytest.mark.parametrize(
    ("x", "recipe", "options", "message"),
    [
        (X, "fp8", {}, "recipe: 'fp8' is not one of fp8_1x128"),
        (X, None, {}, "recipe: None must be a string"),
        (X.astype(float), "mxfp8", {}, "dtype: float64 must be float32"),
        (X[0], "mxfp8", {}, r"shape: \(64\) must end with rows and columns"),
        (X, "mxfp8", {"rows": False}, "rows: either it or columns"),
        (X, "mxfp4", {"element_dtype": "float8_e5m2"}, "element_dtype: mxfp4 has codes of 4 bits"),
        (X, "mxfp8", {"element_dtype": "int8"}, "element_dtype: int8 must be"),
        (X, "mxfp8", {"power_of_two": True}, "power_of_two: it is for float32 scales"),
        (X, "fp8_row", {"rounding": "ocp"}, "rounding: it is for mxfp8"),
        (X, "fp8_row", {"scale": 1}, "scale: it is for fp8_tensor"),
        (X, "fp8_tensor", {"scale": -1}, "scale: -1 must be a finite"),
        (X, "fp8_tensor", {"scale": X[0]}, "scale: the tensor must have one element"),
        (X, "nvfp4", {"maximum": np.ones(1)}, "maximum: its type float64 must be float32"),
        (
            X,
            "fp8_1x128",
            {"scale_layout": "blocked_scales"},
            "scale_layout: blocked_scales is for mxfp8",
        ),
        (X, "mxfp8", {"out": DATA}, "out: it must be a permuted.Quantized"),
        (X, "mxfp8", {"out": permuted.Quantized("mxfp4")}, "out: it is for 'mxfp4'"),
        (
            X,
            "mxfp8",
            {"out": permuted.Quantized("mxfp8", DATA, DATA)},
            r"out.scales: .* needs \(4, 2\)",
        ),
        (
            X,
            "fp8_row",
            {"out": permuted.Quantized("fp8_row", DATA, DATA[:, :1])},
            "out.scales: it is uint8, but must be float32",
        ),
        (
            X,
            "mxfp8",
            {"out": permuted.Quantized("mxfp8", DATA, DATA[:, :2])},
            "data: .* overlaps scales",
        ),
        (
            X,
            "mxfp8",
            {"out": permuted.Quantized("mxfp8", data_t=DATA.T)},
            "out.data_t: .* no such part",
        ),
    ],
)
def test_bad_input_is_refused_by_name_before_anything_is_written(x, recipe, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        permuted.quantize(x, recipe, **options)
    assert not DATA.any()


def test_dequantize_refuses_parts_that_do_not_fit():
    q = permuted.quantize(X, "nvfp4")
    for change, message in [
        ({"tensor_scale": None}, "tensor_scale: nvfp4 needs it"),
        (
            {"recipe": "mxfp4", "tensor_scale": None},
            r"scales: it has the shape \(4, 4\), but needs \(4, 2\)",
        ),
        ({"data": None}, "data: either it or data_t"),
    ]:
        with pytest.raises(ValueError, match=message):
            permuted.dequantize(dataclasses.replace(q, **change))
    with pytest.raises(ValueError, match=r"out: it has the shape \(4, 63\)"):
        permuted.dequantize(q, out=X[:, 1:].copy())


def test_one_kernel_serves_all_token_counts_from_a_daemon_or_a_pack(script, tmp_path):
    code = """
        for tokens in (1, 7, 64, 4096):
            x = OnGpu(1 << 32, (tokens, 7168))
            data = OnGpu(2 << 32, (tokens, 7168), "|u1")
            scales = OnGpu(3 << 32, (tokens, 224), "|u1")
            permuted.quantize(x, "mxfp8", out=permuted.Quantized("mxfp8", data, scales))
        print(launches())
    """
    case = '{"recipe": "mxfp8", "dtype": "float16", "shape": [16, 7168]}'
    (tmp_path / "cases.jsonl").write_text(case)
    warm = """
        import subprocess, sys
        command = [sys.executable, "-m", "permuted", "warm", "cases.jsonl", "--pack", "all.pack"]
        subprocess.check_call(command)
    """
    assert script(code) == "4\n"
    assert re.fullmatch(
        r"Kernels ready: 1\. Compiled now: 0\.\n"
        r"The pack needs a driver for CUDA 1\d or later\. PERMUTED_NVRTC chooses the compiler\.\n",
        script(warm),
    )
    absent = {"PERMUTED_SERVER": f"unix:{tmp_path}/none", "PERMUTED_CONNECT_TIMEOUT": "0"}
    assert script(code, PERMUTED_PACK="all.pack", **absent) == "4\n"
    assert script(code, PERMUTED_SERVER="local") == "4\n"
