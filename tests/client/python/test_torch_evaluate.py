"""`evaluate` under autograd and PyTorch's tracers, and the manual's recipes."""

import contextlib
import io
import random
import re
from pathlib import Path

import numpy as np
import pytest
from expressions import random_case

import permuted
from permuted import evaluate

torch = pytest.importorskip("torch")
from torch.testing._internal.two_tensor import TwoTensor  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402
from torch.utils.flop_counter import FlopCounterMode  # noqa: E402

TYPES = ["int8", "uint8", "int32", "int64", "float16", "bfloat16", "float32", "float64"]
TYPES += ["float8_e4m3fn", "complex64"]


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    torch.manual_seed(0)
    torch.compiler.reset()
    return request.param


def same(actual, expected, message=None):
    if "float8" in str(expected.dtype):
        assert actual.dtype == expected.dtype
        actual, expected = actual.float(), expected.float()
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True, msg=message)


def as_tensor(x, device):
    if not isinstance(x, np.ndarray):
        return x
    data = torch.from_numpy(x.copy().reshape(-1).view("uint8"))
    return data.view(getattr(torch, x.dtype.name)).reshape(x.shape).to(device)


def test_a_subclass_gets_the_same_bits(device):
    rng = random.Random(0)
    for _ in range(300 if device == "cpu" else 20):
        text, given = random_case(rng, TYPES)
        if "sqrt" in text:
            continue  # PyTorch's own is not always rounded correctly.
        inputs = {name: as_tensor(x, device) for name, x in given.items()}
        wrapped = {name: TwoTensor(x, x) if torch.is_tensor(x) else x for name, x in inputs.items()}
        same(evaluate(text, **wrapped).b, evaluate(text, **inputs), text)


SMOOTH = {
    "a + alpha * b": torch.float64,
    "a / (1 + exp(-a)) * b - alpha": torch.float64,
    "where(a > b, tanh(a), erf(b)) + log(abs(a)) * rsqrt(b * b + alpha)": torch.float64,
    "fma(minimum(a, b), maximum(a, alpha), sqrt(abs(b)))": torch.float64,
    "alpha * conj(a) * b / (a - 1j) + abs(b)": torch.complex128,
}


@pytest.mark.parametrize("text", SMOOTH)
def test_gradients_agree_with_differences(device, text):
    a = torch.randn(3, 4, dtype=SMOOTH[text], device=device, requires_grad=True)
    b = torch.randn(3, dtype=SMOOTH[text], device=device, requires_grad=True)

    def function(a, b):
        return evaluate(text, a=a.T, b=b, alpha=0.3)

    assert torch.autograd.gradcheck(function, (a, b), check_forward_ad=True)
    assert torch.autograd.gradcheck(function, (a, b), check_batched_grad=not a.is_complex())
    assert torch.autograd.gradgradcheck(function, (a, b))
    assert torch.autograd.gradcheck(lambda b: function(b[:, None] * 2, b), b)


def gradients_of(text, inputs):
    """With no gradient, an input gets None."""
    leaves = [x for x in inputs.values() if torch.is_tensor(x) and x.requires_grad]
    result = evaluate(text, **inputs)
    if not result.requires_grad:
        return result, [None] * len(leaves)
    torch.manual_seed(0)
    return result, torch.autograd.grad(result, leaves, torch.randn_like(result), allow_unused=True)


def test_one_pass_gives_the_gradients_of_a_replay(device, monkeypatch):
    rng, compared = random.Random(1), 0
    for _ in range(400 if device == "cpu" else 25):
        text, given = random_case(rng, ["float64", "float64", "int8"])
        inputs = {name: as_tensor(x, device) for name, x in given.items()}
        for x in inputs.values():
            if torch.is_tensor(x) and x.is_floating_point():
                # Few values, so that ties occur.
                x.copy_(torch.randint_like(x, -6, 7) / 2).requires_grad_(rng.random() < 0.8)
        result, actual = gradients_of(text, inputs)
        if "Eagerly" not in str(result.grad_fn):
            continue
        with monkeypatch.context() as patch:
            patch.setattr(permuted._evaluate, "is_compiling", lambda: True)
            _, expected = gradients_of(text, inputs)
        # The replay rounds a gradient wherever the text rounds a value.
        tolerance = 0.05 if re.search(r"float(16|32)", text) else 1e-10
        for ours, theirs in zip(actual, expected, strict=True):
            assert (ours is None) == (theirs is None), text
            if ours is not None:
                finite = theirs.isfinite() & ours.isfinite()
                assert theirs.isfinite().le(finite).all(), text
                pair = ours[finite], theirs[finite]
                torch.testing.assert_close(*pair, rtol=tolerance, atol=tolerance, msg=text)
                compared += 1
    assert compared > (100 if device == "cpu" else 3)


def test_a_sum_keeps_no_input_and_a_gradient_has_its_inputs_order(device):
    a, b = (torch.randn(5, 5, device=device, requires_grad=True) for _ in range(2))
    x, turned = a * 1, b.T
    y = evaluate("x + 2 * b", x=x, b=turned)
    x.zero_()
    gradient = torch.randn_like(y)
    of_a, of_b = torch.autograd.grad(y, (a, turned), gradient)
    same(of_a, gradient)
    same(of_b, 2 * gradient)
    assert of_b.stride() == turned.stride()


def test_a_gradient_past_a_limit_of_the_text_is_replayed(device):
    xs = {name: torch.rand(3, device=device, requires_grad=True) for name in "abcdefgh"}
    many_numbers = "+".join(f"abs(a - {n}.25) * {n + 3}" for n in range(7))
    for text in (
        "exp(a * b * c * d * e * f * g * h)",
        "tanh(" * 25 + "a * a" + ")" * 25,
        many_numbers,
    ):
        inputs = {name: x for name, x in xs.items() if re.search(rf"\b{name}\b", text)}
        results = evaluate(text, **inputs), eval(text, vars(torch) | inputs)
        torch.testing.assert_close(*(torch.autograd.grad(y.sum(), xs["a"]) for y in results))


@pytest.mark.parametrize("is_watched_first", [False, True])
def test_a_checkpoint_may_be_redone_by_the_operator(device, is_watched_first):
    given = [torch.randn(3, device=device, requires_grad=True) for _ in range(3)]
    modes = contextlib.nullcontext(), FlopCounterMode(display=False)

    def function(a, b, c):
        pages = torch.tensor([2, 0], device=device)
        return permuted.contiguous(evaluate("c + a * b", c=c, a=a, b=b), pages=pages).sin()

    with modes[is_watched_first]:
        y = checkpoint(function, *given, use_reentrant=False)
    with modes[not is_watched_first]:
        y.sum().backward()
    a, b, c = given
    expected = torch.autograd.grad((c + a * b)[[2, 0]].sin().sum(), given)
    torch.testing.assert_close([each.grad for each in given], expected)


def test_a_sparse_gradient_passes(device):
    a, rows = torch.randn(5, 2, device=device, requires_grad=True), torch.tensor([1, 3])
    for y in (evaluate("a * a", a=a), permuted.contiguous(a * a, bias=1)):
        chosen = torch.nn.functional.embedding(rows.to(device), y, sparse=True)
        same(torch.autograd.grad(chosen.sum(), a)[0][rows], 2 * a[rows])


def block(x, scale, mask, alpha):
    text = "where(mask, x * bfloat16(1 + scale) + alpha, -inf)"
    return evaluate(text, x=x.transpose(0, 1), scale=scale, mask=mask, alpha=alpha)


def arguments(device, rows=5):
    x = torch.randn(8, rows, device=device).bfloat16().requires_grad_()
    scale = torch.randn(8, device=device).bfloat16().requires_grad_()
    return x, scale, torch.rand(rows, 1, device=device) > 0.3


class Block(torch.nn.Module):
    def forward(self, x, scale, mask):
        return block(x, scale, mask, 0.1)


TRACERS = {
    "inductor": lambda given: torch.compile(Block(), fullgraph=True),
    "dynamic": lambda given: torch.compile(
        Block(), fullgraph=True, dynamic=True, backend="aot_eager"
    ),
    "export": lambda given: torch.export.export(Block(), given).module(),
    "jit": lambda given: torch.jit.trace(Block(), given),
    "vmap": lambda given: lambda *each: torch.vmap(Block())(*(x[None] for x in each))[0],
}


@pytest.mark.parametrize("tracer", TRACERS)
def test_a_tracer_gives_the_eager_result_and_gradients(device, tracer):
    traced, given = TRACERS[tracer](arguments(device)), arguments(device)
    actual, expected = traced(*given), Block()(*given)
    same(actual, expected)
    assert actual.is_contiguous()
    gradient = torch.randn_like(expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(y, given[:2], gradient) for y in (actual, expected))
    )


def test_one_graph_serves_a_changing_number(device):
    graphs = []
    compiled = torch.compile(block, fullgraph=True, backend=lambda g, _: graphs.append(g) or g)
    given = arguments(device)
    for alpha in (0.1, 0.2, 0.3, 0.4, 0.5):
        same(compiled(*given, alpha), block(*given, alpha))
    assert len(graphs) <= 2


def test_a_numpy_array_with_no_axes_is_a_number_in_every_mode(device):
    def scaled(a):
        return evaluate("a * k", a=a, k=np.array(2.0))

    a = torch.ones(3, dtype=torch.bfloat16, device=device)
    same(scaled(a), 2 * a)
    same(torch.compile(scaled, backend="aot_eager")(a), 2 * a)
    same(scaled(a.requires_grad_()), 2 * a)


def test_a_changing_integer_keeps_all_its_bits(device):
    compiled = torch.compile(lambda a, k: evaluate("a + k", a=a, k=k), backend="aot_eager")
    for k in range(2**60 + 1, 2**60 + 4):
        assert compiled(torch.zeros(1, dtype=torch.int64, device=device), k).item() == k


@pytest.mark.parametrize("numbers", [{}, {"i": -2, "on": True, "z": -0.5j, "r": float("inf")}])
def test_an_export_is_saved_and_loaded(device, numbers):
    text = "where(on, a * i + z, r)" if numbers else "a * a"

    class Model(torch.nn.Module):
        def forward(self, a):
            return evaluate(text, a=a.T, **numbers)

    a, file = torch.randn(3, 4, device=device), io.BytesIO()
    torch.export.save(torch.export.export(Model(), (a,)), file)
    file.seek(0)
    same(torch.export.load(file).module()(a), Model()(a))


def test_the_training_form_of_swiglu_has_a_finite_gradient(device):
    gate = torch.tensor([-1e4, -90, -3, 0, 90], device=device, requires_grad=True)
    results = evaluate("g / (1 + exp(minimum(-g, 80)))", g=gate), torch.nn.functional.silu(gate)
    torch.testing.assert_close(*(torch.autograd.grad(each.sum(), gate) for each in results))


def test_new_numbers_stay_in_one_entry_of_the_table(device):
    a = torch.randn(5, dtype=torch.complex64, device=device)
    evaluate("a", a=a)
    text, pairs = "(a * k + w) * z", [(2, 0.0), (3, 0.0), (2, -0.0), (2, np.float64(7)), (2, 0.0)]
    inputs = [{"k": k, "z": z, "w": k * 1j} for k, z in pairs]
    # A subclass takes the general way, which binds no numbers.
    expected = [evaluate(text, a=a.cpu().numpy().view(np.recarray), **each) for each in inputs]
    entries = len(permuted._evaluate._CALLS)
    for each, values in zip(inputs, expected, strict=True):
        assert evaluate(text, a=a, **each).cpu().numpy().tobytes() == values.tobytes()
    assert len(permuted._evaluate._CALLS) == entries + 1


@pytest.mark.parametrize("compiles", [False, True])
def test_out_may_be_an_input_that_needs_a_gradient(device, compiles):
    def square(x):
        y = x + 1
        return evaluate("y * y", y=y, out=y)

    x = torch.randn(5, device=device, requires_grad=True)
    function = torch.compile(square, fullgraph=True, backend="aot_eager") if compiles else square
    same(torch.autograd.grad(function(x).sum(), x)[0], 2 * (x + 1).detach())


def test_a_call_that_recurs_follows_its_arguments(device):
    for alpha in (1, 1, 1.5, 1.5, 2j):
        a, b = torch.randint(9, (2, 40, 40), device=device)
        scalar = torch.tensor(int(a[0, 0]))
        same(evaluate("a + k * b + s", k=alpha, a=a, b=b.T, s=scalar), a + alpha * b.T + scalar)
        for other in (b.T, a.T):
            expected, version = a + other, a._version
            assert evaluate("a + b", a=a, b=other, out=a) is a and a._version > version
            same(a, expected)


def test_views_with_flags(device):
    z = torch.randn(6, 7, dtype=torch.complex64, device=device)
    for _ in range(3):
        same(evaluate("a + b", a=z.conj(), b=z.conj().imag), z.conj() + z.conj().imag)
        same(evaluate("a + 1", a=z, out=torch.empty_like(z).conj()), z + 1)


def test_the_manuals_recipes(device):
    with torch.device(device):
        names = {
            "x": torch.randn(2, 48, 64).bfloat16(),
            "residual": torch.randn(2, 64, 48).bfloat16(),
            "scale": torch.randn(2, 64).bfloat16(),
            "shift": torch.randn(2, 64).bfloat16(),
            "projected": torch.randn(2, 48, 128).bfloat16(),
            "queries": torch.randn(2, 48, 4, 32).bfloat16(),
            "cos": torch.randn(48, 16),
            "sin": torch.randn(48, 16),
            **{name: torch.randn(6, 6, 6, 6) for name in "abcd"},
        }
    given = dict(names)
    manual = (Path(__file__).parents[3] / "docs/evaluate.md").read_text()
    for lines in re.findall(r"```python\n(.*?)```", manual.partition("## Recipes")[2], re.DOTALL):
        exec(lines, {"torch": torch, "permuted": permuted}, names)
    x, residual, scale, shift, projected, queries, cos, sin, a, b, c, _ = (
        each.float() for each in given.values()
    )
    gate, up = projected.chunk(2, -1)
    low, high = queries.transpose(1, 2).chunk(2, -1)
    expected = {
        "summed": x + residual.mT,
        "modulated": x * (1 + scale[:, None]) + shift[:, None],
        "gated": torch.nn.functional.silu(gate) * up,
        "rotated": torch.cat([low * cos - high * sin, high * cos + low * sin], -1),
        "binary": 0.5 * a.permute(1, 0, 3, 2) + 2 * c,
        "d": 0.5 * a.permute(1, 0, 3, 2) + 3 * b.permute(3, 2, 1, 0) + 2 * c,
    }
    for name, wanted in expected.items():
        torch.testing.assert_close(names[name], wanted.to(names[name].dtype), msg=name)
