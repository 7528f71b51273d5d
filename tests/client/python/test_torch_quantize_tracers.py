"""Each way to quantise and dequantise, under each of PyTorch's tracers and under autograd.

Every cell gives the bits of a plain eager call. Only a gradient is refused.
"""

import dataclasses
import io
import re

import pytest
from quantizing import REQUESTS, parts_of, sample

import permuted

torch = pytest.importorskip("torch")

from torch.autograd import forward_ad  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")


def round_trip(recipe, options):
    def call(x):
        q = permuted.quantize(x, recipe, **options)
        return *parts_of(q).values(), permuted.dequantize(q)

    return call, lambda x: ()


def with_given_tensor(recipe, name, dtype):
    def call(x, given):
        q = permuted.quantize(x, recipe, **{name: given})
        return *parts_of(q).values(), permuted.dequantize(q, torch.float16)

    return call, lambda x: (x.new_full((1,), 0.5, dtype=dtype),)


def with_out(recipe, options, as_bytes=False):
    """The outputs are the last arguments, and codes get strides of their own."""

    def call(x, data, scales, back):
        out = permuted.Quantized(recipe, data, scales, **options)
        permuted.dequantize(permuted.quantize(x, recipe, out=out), out=back)
        return (back + 1,)

    def outputs(x):
        q = permuted.quantize(x.detach(), recipe, **options)
        data, scales = (torch.zeros_like(bytes_of(each)) for each in (q.data.mT, q.scales))
        types = [
            torch.uint8 if as_bytes and p.itemsize == 1 else p.dtype for p in (q.data, q.scales)
        ]
        scales = scales.view(types[1]).reshape(q.scales.shape)
        return data.view(types[0])[..., 0].mT, scales, torch.zeros_like(x.detach())

    return call, outputs


def from_checkpoint(recipe, change, **options):
    """`change` gives the codes and the scales another form."""

    def call(x, data, scales):
        return (permuted.dequantize(permuted.Quantized(recipe, data, scales, **options)) + x,)

    def parts(x):
        q = permuted.quantize(x.detach(), recipe, **options)
        return change(q.data, q.scales)

    return call, parts


def bytes_of(x):
    return x.detach().unsqueeze(-1).contiguous().view(torch.uint8)


BLOCKED = {"scale_layout": "blocked_scales"}
CALLS = {
    **{name: round_trip(*request) for name, request in REQUESTS.items()},
    "scale tensor": with_given_tensor("fp8_tensor", "scale", torch.float32),
    "bfloat16 maximum": with_given_tensor("nvfp4", "maximum", torch.bfloat16),
    **{f"out {recipe}": with_out(recipe, {}) for recipe in ("fp8_row", "fp8_tensor", "mxfp8")},
    "out mxfp4": with_out("mxfp4", {}),
    "out nvfp4": with_out("nvfp4", BLOCKED),
    "out as bytes": with_out("mxfp4", {}, as_bytes=True),
    "bfloat16 scales": from_checkpoint("fp8_1x128", lambda d, s: (d, s.bfloat16())),
    "e8m0 scales": from_checkpoint("fp8_128x128", lambda d, s: (d, s.to(torch.float8_e8m0fnu))),
    "row vector": from_checkpoint("fp8_row", lambda d, s: (d, s[..., 0])),
    "expanded": from_checkpoint("fp8_1x128", lambda d, s: (d, s[..., :1].expand(s.shape))),
    "int8 and a matrix": from_checkpoint(
        "mxfp4", lambda d, s: (d.view(torch.int8), s.unflatten(-1, (-1, 16))), **BLOCKED
    ),
}


class Module(torch.nn.Module):
    def __init__(self, call):
        super().__init__()
        self.call = call

    def forward(self, *arguments):
        return self.call(*arguments)


def compiled(backend, dynamic):
    return lambda call, *_: torch.compile(call, fullgraph=True, backend=backend, dynamic=dynamic)


def exported(call, arguments):
    shapes = tuple(dict.fromkeys(range(each.ndim), torch.export.Dim.AUTO) for each in arguments)
    program = torch.export.export(Module(call), arguments, dynamic_shapes=(shapes,))
    return program.module()


def saved_and_loaded(call, arguments):
    file = io.BytesIO()
    program = torch.export.export(Module(call), arguments)
    program.example_inputs = None
    try:
        torch.export.save(program, file)
    except (KeyError, RuntimeError) as error:
        if re.search(r"(^|KeyError: )torch\.(float8_e8m0fnu|float4_e2m1fn_x2)", str(error)):
            pytest.skip("this PyTorch saves no graph that has a tensor of e8m0 or of nibbles")
        raise
    return torch.export.load(file).module()


def traced(call, arguments):
    function = torch.jit.trace(lambda x, *rest: (x, *call(x, *rest)), arguments, check_trace=False)
    return lambda *arguments: function(*arguments)[1:]


def mapped(call, _):
    """Over a batch of the one member, with an axis that is not the first for `x`."""

    def run(x, *rest):
        dims = (1, *[0] * len(rest))
        batch = torch.vmap(lambda *a: (a[0], *call(*a)), dims)(x[:, None], *(a[None] for a in rest))
        return [each[0] for each in batch[1:]]

    return run


def in_forward_mode(call, _):
    """With no tangent for our arguments."""

    def run(*arguments):
        with forward_ad.dual_level():
            return call(*arguments)

    return run


# How to transform a call, and whether the result must also serve another shape.
TRACERS = {
    "eager": (lambda call, _: call, True),
    "aot_eager": (compiled("aot_eager", False), False),
    "aot_eager, dynamic": (compiled("aot_eager", True), True),
    "inductor": (compiled("inductor", False), False),
    "inductor, dynamic": (compiled("inductor", True), True),
    "export": (exported, True),
    "export, saved": (saved_and_loaded, False),
    "jit.trace": (traced, True),
    "vmap": (mapped, True),
    "forward mode": (in_forward_mode, True),
}


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()
    torch.manual_seed(0)


def assert_same(actual, expected):
    assert [(x.dtype, x.shape) for x in actual] == [(x.dtype, x.shape) for x in expected]
    for ours, wanted in zip(actual, expected, strict=True):
        assert torch.equal(bytes_of(ours), bytes_of(wanted))


@pytest.mark.parametrize("is_parameter", [False, True], ids=["plain", "parameter"])
@pytest.mark.parametrize(("tracer", "name"), sample(TRACERS, CALLS, 2))
def test_each_tracer_gives_the_eager_result(device, tracer, name, is_parameter):
    (call, further), (transform, takes_any_shape) = CALLS[name], TRACERS[tracer]

    def arguments_for(x):
        return x.clone().requires_grad_(is_parameter), *further(x)

    inputs = [torch.randn(shape, device=device) for shape in ((3, 530, 646), (5, 650, 778))]
    function = transform(call, arguments_for(inputs[0]))
    for x in inputs[: 1 + takes_any_shape]:
        arguments, plain = arguments_for(x), (x, *further(x))
        assert_same([*function(*arguments), *arguments], [*call(*plain), *plain])


@pytest.mark.parametrize(
    ("tracer", "name"), sample(["aot_eager", "inductor", "export"], REQUESTS, 1)
)
def test_a_count_of_rows_may_depend_on_data(device, tracer, name):
    call = round_trip(*REQUESTS[name])[0]

    def chosen(x):
        return call(x[x[:, 0] > 0])

    x = torch.randn(300, 200, device=device)
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        function = TRACERS[tracer][0](chosen, (x,))
        for each in (x, -x, -x.abs()):
            assert_same(function(each), chosen(each))


def reused(recipe):
    return lambda w: permuted.dequantize(
        permuted.quantize(w, recipe, out=permuted.quantize(w.detach(), recipe))
    )


def by_hand(w):
    q = permuted.quantize(w, "fp8_row")
    return q.data.float() * q.scales


def through_scale(w):
    return permuted.dequantize(permuted.quantize(w.detach(), "fp8_tensor", scale=w.abs().max()))


def through_learnt_scales(w):
    q = permuted.quantize(w.detach(), "fp8_row")
    return permuted.dequantize(dataclasses.replace(q, scales=w[:, :1]))


def into_a_view(w):
    out = torch.zeros_like(w).repeat(2, 1)
    permuted.dequantize(permuted.quantize(w, "mxfp8"), out=out[: len(w)])
    return out[: len(w)]


# Each is a function of `w` that has no gradient.
PATHS = {
    **{name: lambda w, r=request: round_trip(*r)[0](w)[-1] for name, request in REQUESTS.items()},
    **{f"out {recipe}": reused(recipe) for recipe in ("fp8_1x128", "mxfp8", "mxfp4")},
    "by hand": by_hand,
    "found maximum": lambda w: permuted.quantize(w, "fp8_tensor").maximum,
    "scale tensor": through_scale,
    "learnt scales": through_learnt_scales,
    "into a view": into_a_view,
}
DIFFERENTIATED = [name for name in TRACERS if name not in ("vmap", "forward mode")]


@pytest.mark.parametrize(("tracer", "name"), sample(DIFFERENTIATED, PATHS, 2))
def test_a_gradient_is_refused_only_when_it_is_used(device, tracer, name):
    def losses(w):
        rounded = PATHS[name](w)
        return (rounded + w).sum(), (w + (rounded - w).detach()).sum()

    w = torch.randn(130, 200, device=device, requires_grad=True)
    function = TRACERS[tracer][0](losses, (w,))
    function(w)[1].backward()
    assert (w.grad == 1).all()
    through = function(w)[0]
    with pytest.raises(RuntimeError, match="have no gradient"):
        through.backward()


@pytest.mark.parametrize("name", ["mxfp4", "nvfp4", "fp8_row", "scale tensor", "learnt scales"])
def test_torch_func_and_forward_mode_refuse_a_gradient(name):
    def loss(w):
        return (PATHS[name](w) + w).sum()

    def dual(function):
        with forward_ad.dual_level():
            function(forward_ad.make_dual(w, w))

    w = torch.randn(4, 64)
    program = exported(loss, (w,))
    for attempt in (
        lambda: torch.func.grad(loss)(w),
        lambda: torch.func.jvp(loss, (w,), (w,)),
        lambda: torch.func.grad(lambda w: torch.vmap(loss)(w).sum())(w[None]),
        lambda: torch.vmap(loss)(w[None].requires_grad_()).sum().backward(),
        lambda: dual(loss),
        lambda: dual(program),
        lambda: torch.func.jvp(program, (w,), (w,)),
    ):
        with pytest.raises(RuntimeError, match="have no gradient"):
            attempt()
    assert (torch.func.grad(lambda w: (PATHS[name](w.detach()) + w).sum())(w) == 1).all()


def overwritten_by_dequantize(h, x):
    permuted.dequantize(permuted.quantize(x, "mxfp8"), out=h[:2])


def overwritten_by_quantize(h, x):
    permuted.quantize(
        x.repeat(1, 128), "fp8_1x128", out=permuted.Quantized("fp8_1x128", None, h[:2])
    )


@pytest.mark.parametrize("tracer", ["eager", "aot_eager", "export", "jit.trace"])
@pytest.mark.parametrize("overwrite", [overwritten_by_dequantize, overwritten_by_quantize])
def test_what_out_held_loses_its_gradient(device, tracer, overwrite):
    def loss(w, x):
        h = w * 2
        overwrite(h, x)
        return ((h + w).sum(),)

    w, x = torch.ones(3, 4, device=device, requires_grad=True), torch.ones(2, 4, device=device)
    TRACERS[tracer][0](loss, (w, x))(w, x)[0].backward()
    assert w.grad[:, 0].tolist() == [1, 1, 3]


@pytest.mark.parametrize("overwrite", [overwritten_by_dequantize, overwritten_by_quantize])
def test_autograd_learns_of_each_write(overwrite):
    w, x = torch.ones(3, 4, requires_grad=True), torch.full((2, 4), 5.0)
    with pytest.raises(TypeError, match="it is a leaf that needs a gradient"):
        overwrite(w, x)
    assert (w == 1).all()
    for saved in (torch.ones(3, 4), w):
        loss = (w * saved).sum()
        with torch.no_grad():
            overwrite(saved, x)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()


class StraightThrough(torch.autograd.Function):
    @staticmethod
    def forward(ctx, w):
        return permuted.dequantize(permuted.quantize(w, "mxfp8"))

    @staticmethod
    def backward(ctx, gradient):
        return permuted.dequantize(permuted.quantize(gradient, "mxfp8"))


@pytest.mark.parametrize("tracer", ["eager", "inductor"])
def test_a_layer_may_define_its_own_gradient(device, tracer):
    w = torch.randn(8, 64, device=device, requires_grad=True)
    TRACERS[tracer][0](lambda w: (StraightThrough.apply(w) + w).sum(), (w,))(w).backward()
    assert (w.grad == 2).all()


@pytest.mark.parametrize("recipe", ["fp8_tensor", "mxfp8", "mxfp4", "nvfp4"])
def test_parts_that_a_compiled_step_only_returns_stop_no_backward_pass(device, recipe):
    def step(w):
        return permuted.quantize(w, recipe), (w * 2).sum()

    w = torch.randn(8, 64, device=device, requires_grad=True)
    torch.compile(step, fullgraph=True)(w)[1].backward()
    assert (w.grad == 2).all()


def test_compiled_nibbles_with_scales_of_bytes_drop_no_gradient():
    def step(w):
        out = permuted.Quantized("mxfp4", scales=torch.empty(8, 2, dtype=torch.uint8))
        return permuted.dequantize(permuted.quantize(w, "mxfp4", out=out))

    w = torch.randn(8, 64, requires_grad=True)
    with pytest.raises(RuntimeError, match="no gradient"):
        (torch.compile(step, backend="aot_eager")(w) + w).sum().backward()


def test_inductor_writes_slices_of_buffers_of_codes(device):
    def step(x, data, scales):
        permuted.quantize(x, "mxfp4", out=permuted.Quantized("mxfp4", data[:5], scales[:5, :2]))

    def buffers():
        data, scales = (x.new_zeros((8, width), dtype=torch.uint8) for width in (32, 4))
        return data.view(torch.float4_e2m1fn_x2), scales.view(torch.float8_e8m0fnu)

    x = torch.randn(5, 64, device=device)
    ours, expected = buffers(), buffers()
    torch.compile(step, fullgraph=True)(x, *ours)
    step(x, *expected)
    assert_same(ours, expected)


@pytest.mark.parametrize("recipe", ["fp8_tensor", "nvfp4"])
def test_under_vmap_each_member_has_its_own_maximum(device, recipe):
    call = round_trip(recipe, {})[0]
    x = torch.randn(3, 8, 64, device=device).cumsum(0) ** 3
    batch = torch.vmap(call)(x)
    for i, member in enumerate(x):
        assert_same([each[i] for each in batch], call(member))


@pytest.mark.parametrize(("recipe", "name"), [("fp8_tensor", "scale"), ("nvfp4", "maximum")])
def test_one_graph_serves_a_number_that_changes(device, recipe, name):
    def call(x, number):
        return round_trip(recipe, {name: number})[0](x)

    x, function = torch.randn(8, 64, device=device), torch.compile(call, fullgraph=True)
    for turn, number in enumerate((0.1, 0.7, 1.3, 2.9)):
        with torch.compiler.set_stance("default" if turn < 2 else "fail_on_recompile"):
            assert_same(function(x, number), call(x, number))


def test_an_exported_model_takes_and_returns_a_quantized():
    x = torch.randn(8, 64)
    q = exported(lambda x: permuted.quantize(x, "nvfp4"), (x,))(x)
    back = torch.export.export(Module(permuted.dequantize), (q,)).module()(q)
    assert_same([back], [permuted.dequantize(permuted.quantize(x, "nvfp4"))])
