"""quantize and dequantize with PyTorch, beside torchao's references."""

import ast
import dataclasses
import functools
import runpy
from pathlib import Path

import pytest

import permuted

torch = pytest.importorskip("torch")
torchao = pytest.importorskip("torchao")

from quantizing import RECIPES  # noqa: E402
from tensors import facts_of, needs_gpu  # noqa: E402
from torchao.prototype.mx_formats import mx_tensor, nvfp4_tensor  # noqa: E402

DTYPES = (torch.bfloat16, torch.float32)
PARTS = ("data", "scales", "data_t", "scales_t", "tensor_scale", "maximum")


@pytest.fixture(scope="module")
def blockwise():
    """Their module imports Triton, which a machine with no GPU lacks."""
    path = Path(torchao.__file__).parent / "prototype/blockwise_fp8_training/kernels.py"
    nodes = ast.parse(path.read_text()).body
    wanted = [node for node in nodes if getattr(node, "name", "").startswith("torch_blockwise")]
    names = {"torch": torch, "EPS": 1e-12, "e4m3_dtype": torch.float8_e4m3fn, "Tuple": tuple}
    names["FP8_E4M3_DTYPES"] = [torch.float8_e4m3fn]
    exec(compile(ast.Module(wanted, []), path, "exec"), names)
    return names


def wide_ranging(dtype, shape=(256, 512)):
    """Rows go from subnormal sizes to the largest, and some are zeros."""
    torch.manual_seed(0)
    limit = 13 if dtype == torch.float16 else 125
    x = torch.randn(shape) * 2 ** torch.linspace(-limit - 12, limit, shape[-2])[:, None]
    x[..., 100, :] = 0
    return x.to(dtype)


def assert_same(actual, expected):
    assert actual.element_size() == expected.element_size()
    kind = {1: torch.uint8, 2: torch.int16, 4: torch.int32}[actual.element_size()]
    assert torch.equal(actual.view(kind).cpu(), expected.view(kind).cpu())


def assert_same_parts(actual, expected):
    for name in PARTS:
        if (part := getattr(expected, name)) is not None:
            assert getattr(actual, name).dtype == part.dtype
            assert_same(getattr(actual, name), part)


@pytest.mark.parametrize("dtype", [*DTYPES, torch.float16])
def test_fp8_blocks_equal_torchao(device, dtype, blockwise):
    x = wide_ranging(dtype)
    q = permuted.quantize(x.to(device), "fp8_1x128", columns=True)
    squares = permuted.quantize(x.to(device), "fp8_128x128", columns=True)
    for name, data, scales in [
        ("act_quant_lhs", q.data, q.scales),
        ("act_quant_rhs", q.data_t.T, q.scales_t.T),
        ("weight_quant", squares.data, squares.scales),
        ("weight_quant", squares.data_t.T, squares.scales_t.T),
    ]:
        their_data, their_scales = blockwise[f"torch_blockwise_scale_{name}"](x)
        assert_same(data, their_data)
        assert_same(scales, their_scales)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("rounding", "mode"), [("up", "RCEIL"), ("ocp", "FLOOR")])
@pytest.mark.parametrize(
    "element", [torch.float8_e4m3fn, torch.float8_e5m2, torch.float4_e2m1fn_x2]
)
def test_mx_equals_torchao(device, dtype, rounding, mode, element):
    x = wide_ranging(dtype, (160, 352))
    is_narrow = element == torch.float4_e2m1fn_x2
    options = {"rounding": rounding, "element_dtype": None if is_narrow else element}
    recipe = "mxfp4" if is_narrow else "mxfp8"
    q = permuted.quantize(x.to(device), recipe, columns=True, **options)
    for source, data, scales in ((x, q.data, q.scales), (x.T.contiguous(), q.data_t, q.scales_t)):
        theirs = mx_tensor.to_mx(source, element, 32, mx_tensor.ScaleCalculationMode[mode])
        assert (data.dtype, scales.dtype) == (element, torch.float8_e8m0fnu)
        assert_same(scales, theirs[0])
        # torchao 0.18 loses the blocks that have the least scale.
        is_kept = (theirs[0].view(torch.uint8) > 0).repeat_interleave(16 if is_narrow else 32, -1)
        assert_same(data.view(torch.uint8).cpu()[is_kept], theirs[1].view(torch.uint8)[is_kept])
    blocked = permuted.quantize(x.to(device), recipe, scale_layout="blocked_scales", **options)
    assert_same(blocked.scales, mx_tensor.to_blocked(q.scales.cpu()).flatten())


@pytest.mark.parametrize("dtype", DTYPES)
def test_nvfp4_equals_torchao(device, dtype):
    for x in (wide_ranging(dtype), (wide_ranging(torch.float16).float() * 1.1).to(dtype)):
        for maximum in (None, torch.tensor(3.0, device=device)):
            q = permuted.quantize(x.to(device), "nvfp4", maximum=maximum)
            largest = x.abs().max() if maximum is None else maximum.cpu()
            whole = nvfp4_tensor.per_tensor_amax_to_scale(largest)
            scales, data = nvfp4_tensor.nvfp4_quantize(x, 16, whole)
            assert_same(q.tensor_scale, whole)
            assert_same(q.scales, scales)
            assert_same(q.data, data)


LAYOUTS = [
    *((recipe, "plain") for recipe in RECIPES),
    ("fp8_1x128", "column_major"),
    ("fp8_row", "column_major_padded"),
    ("fp8_128x128", "transposed_padded"),
    ("mxfp8", "packed_int32"),
    ("nvfp4", "blocked_scales"),
]


@pytest.mark.parametrize(("recipe", "layout"), LAYOUTS)
def test_one_traced_graph_serves_changing_token_counts(device, recipe, layout):
    def round_trip(x):
        q = permuted.quantize(x, recipe, columns=True, scale_layout=layout)
        return q, permuted.dequantize(q)

    torch.compiler.reset()
    compiled = torch.compile(round_trip, fullgraph=True, dynamic=True, backend="aot_eager")
    for tokens in (530, 650, 777):
        x = torch.randn(3, tokens, 600, device=device).bfloat16().requires_grad_()
        with torch.compiler.set_stance("default" if tokens == 530 else "fail_on_recompile"):
            q, back = compiled(x)
        expected, expected_back = round_trip(x)
        assert_same_parts(q, expected)
        assert_same(back, expected_back)
        assert back.requires_grad and expected_back.requires_grad
    fake = permuted.quantize(x.to("meta"), recipe, columns=True, scale_layout=layout)
    for name in PARTS[:4]:
        ours, real = getattr(fake, name), getattr(expected, name)
        assert (ours.shape, ours.stride(), ours.dtype) == (real.shape, real.stride(), real.dtype)


def test_inductor_takes_given_tensors_and_supplied_outputs(device):
    def step(x, scale, out):
        q = permuted.quantize(x * 2, "fp8_tensor", scale=scale, out=out)
        blocks = permuted.quantize(
            x, "mxfp4", rows=False, columns=True, scale_layout="blocked_scales"
        )
        return q.maximum / 448, permuted.dequantize(blocks, torch.float32) + 1

    x, scale = torch.randn(70, 96, device=device), torch.tensor(0.02, device=device)
    outs = [
        permuted.Quantized("fp8_tensor", x.new_zeros(x.shape, dtype=torch.uint8)) for _ in range(2)
    ]
    torch.testing.assert_close(
        torch.compile(step, fullgraph=True)(x, scale, outs[0]), step(x, scale, outs[1])
    )
    assert_same(outs[0].data, outs[1].data)
    assert outs[0].data.any()


def test_the_operators_pass_opcheck(device):
    x = torch.randn(130, 200, device=device)
    permuted.quantize(x.to("meta"), "mxfp8")
    recipe = "fp8_1x128", True, True, False, "", "column_major_padded", ""
    # The schema test compares tensors, which PyTorch cannot do for float8.
    tests = ("test_autograd_registration", "test_faketensor")
    torch.library.opcheck(
        torch.ops.permuted.quantize, (x, None, None, None, None, *recipe), test_utils=tests
    )
    q = permuted.quantize(x, "fp8_1x128", scale_layout="column_major_padded")
    arguments = q.data.view(torch.uint8), q.scales, None, x.shape, torch.float16, *recipe
    torch.library.opcheck(torch.ops.permuted.dequantize, arguments)


@needs_gpu
@pytest.mark.parametrize("recipe", RECIPES)
def test_a_cuda_graph_on_a_side_stream_follows_its_input(recipe):
    x = torch.zeros(300, 520, device="cuda", dtype=torch.float16)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        q = permuted.quantize(x, recipe, columns=True)
        back = permuted.dequantize(q)
    for size in (50, 0.1):
        x.normal_(0, size)
        graph.replay()
        expected = permuted.quantize(x.cpu(), recipe, columns=True)
        assert_same_parts(q, expected)
        assert_same(back, permuted.dequantize(expected))


@needs_gpu
def test_cupy_gets_the_same_bytes():
    cupy = pytest.importorskip("cupy")
    x = torch.randn(130, 300, device="cuda")
    options = {
        "columns": True,
        "scale_layout": "column_major_padded",
        "element_dtype": "float8_e5m2",
    }
    q, expected = (
        permuted.quantize(each, "fp8_1x128", **options) for each in (cupy.from_dlpack(x), x)
    )
    assert q.scales.strides == (4, 4 * 132)
    for name in PARTS[:4]:
        assert_same(torch.from_dlpack(getattr(q, name)), getattr(expected, name))
    assert_same(torch.from_dlpack(permuted.dequantize(q)), permuted.dequantize(expected))


needs_hopper = pytest.mark.skipif(
    not torch.cuda.is_available()
    or torch.cuda.get_device_capability() != (9, 0)
    or torch.version.cuda < "12.9",
    reason="these matrix multiplies need sm_90 and CUDA 12.9",
)


@needs_hopper
@pytest.mark.parametrize("recipe", ["fp8_tensor", "fp8_row", "fp8_1x128"])
def test_results_go_straight_into_scaled_mm(recipe):
    x, weights = torch.randn(256, 1024, device="cuda"), torch.randn(384, 1024, device="cuda")
    has_blocks = recipe == "fp8_1x128"
    a = permuted.quantize(x, recipe, scale_layout="column_major" if has_blocks else "plain")
    b = permuted.quantize(weights, "fp8_128x128" if has_blocks else recipe)
    b_scales = b.scales.t()
    product = torch._scaled_mm(a.data, b.data.T, a.scales, b_scales, out_dtype=torch.bfloat16)
    expected = permuted.dequantize(a) @ permuted.dequantize(b).T
    torch.testing.assert_close(product.float(), expected, rtol=0.01, atol=0.2)


def run_example_after(heading, **names):
    page = (Path(__file__).parents[3] / "docs/quantize.md").read_text()
    names |= {"torch": torch, "permuted": permuted}
    exec(page.partition(heading)[2].partition("```python")[2].partition("```")[0], names)
    return names


@needs_hopper
@pytest.mark.parametrize("tokens", [1, 7, 130])
def test_the_manual_pads_any_count_of_tokens_for_cublas(tokens):
    x, weights = torch.randn(tokens, 1024, device="cuda"), torch.randn(384, 1024, device="cuda")
    names = run_example_after("### cuBLAS", x=x, weights=weights)
    a, b = (permuted.dequantize(q) for q in (permuted.quantize(x, "fp8_1x128"), names["w"]))
    torch.testing.assert_close(names["y"].float(), a @ b.T, rtol=0.01, atol=0.2)


def test_the_manual_lays_columns_out_for_transformer_engine(device):
    x = torch.randn(160, 96, device=device)
    names = run_example_after("### TransformerEngine", x=x)
    q = permuted.quantize(x.T, "mxfp8")
    assert_same(names["codes"], q.data.T)
    assert_same(
        names["scales"], torch.nn.functional.pad(q.scales.view(torch.uint8).T, (0, 32, 0, 3))
    )


@needs_hopper
def test_the_example_of_a_linear_layer_is_near_bfloat16():
    example = runpy.run_path(str(Path(__file__).parents[3] / "examples/fp8_linear.py"))
    assert max(example["errors"](512, 640, 384).values()) < 0.05


def test_a_quantized_may_be_replaced_in_part():
    q = permuted.quantize(torch.randn(8, 64), "mxfp8")
    assert permuted.dequantize(dataclasses.replace(q, dtype=torch.float16)).dtype == torch.float16


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_call_that_recurs_gives_fresh_and_right_parts(device, recipe, monkeypatch):
    first, second = torch.randn(2, 130, 300, device=device).transpose(1, 2)
    quantize = functools.partial(permuted.quantize, recipe=recipe, columns=True)
    expected = [quantize(x, out=permuted.Quantized(recipe)) for x in (first, second)]
    results = [quantize(x) for x in (second, second, first)][-1:]
    monkeypatch.delattr("permuted._quantize.eager.parts_for")
    results.append(quantize(second))
    for result, wanted in zip(results, expected, strict=True):
        assert facts_of(list(vars(result).values())) == facts_of(list(vars(wanted).values()))
