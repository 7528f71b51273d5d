"""accelerate(): arithmetic has PyTorch's bits, strides and errors, or is left to it."""

import math
import random

import pytest

import permuted

torch = pytest.importorskip("torch")

from tensors import (  # noqa: E402
    assert_unchanged,
    calls_of,
    facts_of,
    needs_gpu,
    noise,
    random_view,
    without_trials,
)

F = torch.nn.functional

# Each takes two tensors and a mask, and passes `out` on.
EXACT = [
    ("add", lambda x, y, _, **out: torch.add(x, y, **out)),
    ("add", lambda x, y, _, **out: torch.add(x, y, alpha=3, **out)),
    ("add", lambda x, y, _, **out: torch.add(x, 5, **out)),
    ("sub", lambda x, y, _, **out: torch.sub(x, y, **out)),
    ("sub", lambda x, y, _, **out: torch.sub(x, y, alpha=7, **out)),
    ("sub", lambda x, y, _, **out: torch.sub(9, x, **out)),
    ("mul", lambda x, y, _, **out: torch.mul(x, y, **out)),
    ("mul", lambda x, y, _, **out: torch.mul(x, y[0, 0], **out)),
    ("mul", lambda x, y, mask, **out: torch.mul(x, mask, **out)),
    ("neg", lambda x, y, _, **out: torch.neg(x, **out)),
    ("addcmul", lambda x, y, _, **out: torch.addcmul(x, y, y, **out)),
    ("addcmul", lambda x, y, _, **out: torch.addcmul(y, x, x, value=3, **out)),
    ("where", lambda x, y, mask, **out: torch.where(mask, x, y, **out)),
    ("clamp", lambda x, y, _, **out: torch.clamp(x, 0, 2, **out)),
    ("clamp", lambda x, y, _, **out: torch.clamp(x, max=1, **out)),
    ("clamp_min", lambda x, y, _, **out: torch.clamp_min(x, 0, **out)),
    ("clamp_max", lambda x, y, _, **out: torch.clamp_max(x, 2, **out)),
]
IN_PLACE = [
    ("add", lambda x, y, _: x.add_(y, alpha=2)),
    ("add", lambda x, y, _: x.add_(x)),
    ("sub", lambda x, y, _: x.sub_(y)),
    ("mul", lambda x, y, _: x.mul_(3)),
    ("neg", lambda x, y, _: x.neg_()),
    ("addcmul", lambda x, y, _: x.addcmul_(y, x, value=2)),
    ("masked_fill", lambda x, y, mask: x.masked_fill_(mask, 7)),
    ("masked_fill", lambda x, y, mask: y.masked_fill(mask, 7)),
    ("clamp_min", lambda x, y, _: x.relu_()),
    ("clamp", lambda x, y, _: F.hardtanh_(x, 0, 6)),
]
OF_FLOATS = [
    ("add", lambda x, y, _: torch.add(x, y, alpha=0.3)),
    ("mul", lambda x, y, _: x * 0.1767766952966369),
    ("mul", lambda x, y, _: x * y.float()),
    ("add", lambda x, y, _: x.add_(y.float())),
    ("div", lambda x, y, _: x / y),
    ("div", lambda x, y, _: x.div_(3.7)),
    ("div", lambda x, y, _: torch.div(2.5, x, out=torch.empty_like(x))),
    ("where", lambda x, y, mask: torch.where(mask, x, -math.inf)),
    ("masked_fill", lambda x, y, mask: x.masked_fill(mask, torch.finfo(x.dtype).min)),
    ("native_batch_norm", lambda x, y, _: batch_norm(x.contiguous(), y[:, 0])),
    ("native_batch_norm", lambda x, y, _: batch_norm(x[..., None].permute(2, 1, 0, 3), y[:, 0])),
]
ACTIVATIONS = [
    ("silu", lambda x, y, _: F.silu(x)),
    ("silu", lambda x, y, _: F.silu(x, inplace=True)),
    ("sigmoid", lambda x, y, _: x.sigmoid()),
    ("gelu", lambda x, y, _: F.gelu(x)),
    ("gelu", lambda x, y, _: F.gelu(x, approximate="tanh")),
]


def batch_norm(x, channels):
    if x.ndim == 4:
        x = x.expand(-1, -1, -1, 2).contiguous(memory_format=torch.channels_last)
    mean, variance, weight = (channels.roll(shift).abs().contiguous() for shift in range(3))
    shift = weight.flip(0) if x.ndim == 3 else None
    return torch.native_batch_norm(x, weight, shift, mean, variance, False, 0.1, 1e-3)[0]


def operands(dtype, device, has_any_bits):
    generator = torch.Generator().manual_seed(0)
    if has_any_bits:
        x = torch.randint(0, 256, (2, 6, 70, 9 * dtype.itemsize), generator=generator)
        x = x.to(torch.uint8).view(dtype)
    else:
        x = torch.randn(2, 6, 70, 9, generator=generator).to(dtype)
    mask = torch.rand(6, 1, 70, generator=generator) < 0.5
    x = x.to(device)
    return x[0].mT, x[1, 0].T, mask.to(device)


def all_forms():
    for operator, function in EXACT:
        yield operator, function
        yield operator, lambda *xs, f=function: f(*xs, out=xs[0].new_empty(70, 6, 9).movedim(0, 2))
    yield from IN_PLACE


@pytest.mark.parametrize("dtype", [torch.int8, torch.uint8, torch.int32, torch.int64], ids=str)
def test_integers_are_taken_in_every_form(device, dtype):
    for operator, function in all_forms():
        assert_unchanged(lambda f=function: f(*operands(dtype, device, True)), operator=operator)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32], ids=str)
def test_floats_keep_every_bit(device, dtype):
    selections = ("where", "masked_fill")
    for operator, function in [*all_forms(), *OF_FLOATS, *ACTIVATIONS]:
        # Whether these agree depends on the toolkit that built PyTorch.
        is_sure = device == "cuda" and operator not in ("silu", "sigmoid", "gelu")
        outcome = "taken" if is_sure or operator in selections else None
        assert_unchanged(lambda f=function: f(*operands(dtype, device, True)), outcome, operator)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32], ids=str)
@pytest.mark.parametrize("number", [0, 4099, -1001.0])
def test_numbers_that_the_type_cannot_hold_and_zero(device, dtype, number):
    def work():
        x, y, _ = operands(dtype, device, False)
        x[0] = -0.0
        for function in (torch.add, torch.sub, torch.mul, torch.div):
            yield function(x, number), function(number, x)
        yield torch.add(x, y, alpha=number), torch.sub(x, y, alpha=number)
        yield torch.addcmul(x, y, y, value=number), x.clamp(max=number)

    assert_unchanged(lambda: list(work()), None)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32], ids=str)
def test_each_formula_is_its_operator(dtype):
    """This is all that the host can show of the formulas that only a GPU's kernels follow."""
    for operator, function in [*all_forms(), *OF_FLOATS, *ACTIVATIONS * (dtype.itemsize == 2)]:
        expected = function(*operands(dtype, "cpu", False))
        with without_trials() as taken:
            for _ in range(2):
                result = function(*operands(dtype, "cpu", False))
        assert calls_of(taken, "taken", operator) > 0, taken.report()
        assert facts_of(result)[:-1] == facts_of(expected)[:-1]
        error = 8 * torch.finfo(dtype).eps
        torch.testing.assert_close(result, expected, rtol=error, atol=error)


def test_a_trial_finds_other_bits():
    x = noise((40, 50), torch.float32, "cpu")
    assert_unchanged(lambda: x.T / 0.778, "other bits", "div")
    with without_trials():
        results = [facts_of(x.T / 0.778) for _ in range(2)]
    assert results[1] != facts_of(x.T / 0.778)


def test_random_views_and_types(device):
    rng = random.Random(0)
    types = [torch.bool, torch.uint8, torch.int8, torch.int16, torch.int64, torch.float32]
    calls = []
    for _ in range(400 if device == "cpu" else 12):
        shape = [rng.choice([1, 2, 3, 7]) for _ in range(rng.randint(1, 4))]
        x = random_view(rng, shape, rng.choice(types[1:]), device)
        y = random_view(rng, shape[rng.randint(0, len(shape)) :], rng.choice(types), device)
        mask = random_view(rng, shape, torch.uint8, device) < 128
        y = y.view(torch.uint8) < 128 if y.dtype == torch.bool else y
        calls += [(torch.add, x, y), (torch.mul, y, x), (torch.where, mask, x, y)]
        calls.append((torch.mul, x, rng.choice([2, -3, 300, 2**40, 0.5, True])))
    assert_unchanged(lambda: [function(*arguments) for function, *arguments in calls])


@pytest.mark.parametrize("pairs", [[(100, 100), (100, 200)], [(100, 200), (100, 100)]])
def test_strides_of_axes_of_one_are_pytorchs(device, pairs):
    def view(stride):
        return torch.arange(20, device=device).as_strided((1, 4, 5), (stride, 1, 4))

    function = torch.add if pairs[0][1] == 100 else torch.mul
    assert_unchanged(lambda: [function(view(a), view(b)) for a, b in pairs * 2], None)


def test_the_default_type_keeps_its_say(device):
    x = torch.arange(12, device=device).view(3, 4).T
    before = torch.get_default_dtype()
    try:
        for dtype in (torch.float32, torch.float64):
            torch.set_default_dtype(dtype)
            assert_unchanged(lambda: [x * 0.5, x / x, x.sigmoid()], "type")
    finally:
        torch.set_default_dtype(before)


def test_overlap_is_left(device):
    def shifted():
        x = torch.arange(60, device=device).view(6, 10)
        return x[:, :5].add_(x[:, 5:]), torch.neg(x[:, ::2], out=x[:, 1::2])

    assert_unchanged(shifted, "overlap")


@pytest.mark.parametrize(
    "fault",
    [
        lambda x: x.flatten()[1:].add_(x.flatten()[:-1]),
        lambda x: x[:1].expand(4, 4).mul_(2),
        lambda x: x[:1].add_(x),
        lambda x: x + x[:3],
        lambda x: x.add_(0.5),
        lambda x: x.add(x, alpha=0.5),
        lambda x: x.div_(2),
        lambda x: x.masked_fill(x, 1),
        lambda x: x.masked_fill_(x > 0, 2**40),
        lambda x: x.half().masked_fill_(x > 0, 1e6),
        lambda x: x.clamp(),
        lambda x: x.clamp_(0.5),
        lambda x: (x > 0).neg(),
        lambda x: x - (x > 0),
        lambda x: torch.where(x > 0, x, x, out=x.long()),
        lambda x: F.gelu(x.half(), approximate="none of these"),
        lambda x: F.batch_norm(x.half(), *x[:2, :3].half()),
    ],
)
def test_errors_are_pytorchs(device, fault):
    def error():
        x = torch.ones(4, 4, dtype=torch.int32, device=device)
        x.add_(x), x + x[:1], x.mul_(2), x.masked_fill_(x > 0, 1), x.half().masked_fill_(x > 0, 1.5)
        with pytest.raises((RuntimeError, NotImplementedError)) as caught:
            fault(x)
        return caught.type, str(caught.value)

    assert_unchanged(error, None)


def test_an_out_of_another_shape_is_resized_with_the_warning(device):
    x = torch.ones(4, 5, dtype=torch.int32, device=device)

    def resized():
        with pytest.warns(UserWarning, match="resized"):
            return torch.neg(x.T, out=x.new_empty(3)), torch.neg(x.T, out=x.new_empty(0))

    assert_unchanged(resized, "irregular")


def test_gradients(device):
    x, y, mask = operands(torch.float32, device, False)

    def gradients():
        leaves = [each.detach().requires_grad_() for each in (x, y)]
        a, b = leaves
        result = torch.where(mask, a * b - b / 3, -a).masked_fill(mask, 2).relu()
        return [result, *torch.autograd.grad(result, leaves, x)]

    assert_unchanged(gradients)


@needs_gpu
def test_by_default_it_takes_only_strided_arithmetic():
    x = torch.ones(2, 1024, 1024, dtype=torch.bfloat16, device="cuda")

    def work():
        return x + x, x.mT * x.mT, x * 2, x[0, :8] + x[0, :1], x + x[0, 0], x + x.mT, x * x.float()

    with permuted.accelerate():
        work()
        permuted.settle()
        with permuted.accelerate() as taken:
            work()
    ends = ("taken", "already fast", "small")
    assert [calls_of(taken, end, "add") + calls_of(taken, end, "mul") for end in ends] == [3, 3, 1]
