"""accelerate(): each operator gives PyTorch's own result, and each special case is left to it."""

import math
import random
import warnings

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
)

F = torch.nn.functional
TYPES = [
    *(f"{kind}{bits}" for kind in ("uint", "int") for bits in (8, 16, 32, 64)),
    *("float8_e4m3fn", "float8_e5m2", "float16", "bfloat16", "float32", "float64"),
    *("complex64", "complex128"),
]


def assigned(x):
    out = x.new_zeros(2, 9, 7, 12)
    out[:, 1:, 1:, ::3] = x[0].flatten()[:24].view(6, 4)
    return out


@pytest.mark.parametrize(
    ("operator", "function"),
    [
        ("copy_", lambda x: x.mT.contiguous()),
        ("copy_", lambda x: x.permute(0, 2, 1, 3).reshape(2, 6, -1)),
        ("copy_", lambda x: x[..., ::2].clone()),
        ("copy_", lambda x: x.to(memory_format=torch.channels_last)),
        ("copy_", lambda x: x.repeat(2, 1, 3, 1)),
        ("copy_", lambda x: x.new_empty(()).copy_(x[1, 2, 3, 0])),
        ("copy_", assigned),
        ("cat", lambda x: torch.cat([x[..., 2:], x.new_empty(0), x[..., :1], x[..., :0]], -1)),
        ("cat", lambda x: torch.cat([x.to(memory_format=torch.channels_last)] * 2, 1)),
        ("cat", lambda x: torch.stack([x, x], 2)),
        ("cat", lambda x: torch.stack(x.unbind(1), -1)),
        ("cat", lambda x: torch.cat([x[..., 1:], x[..., :1]], -1, out=torch.empty_like(x).flip(0))),
        ("constant_pad_nd", lambda x: F.pad(x, (0, 2, 0, 3))),
        ("constant_pad_nd", lambda x: F.pad(x.mT, (1, 2, -1, 3, 2, -3), value=-0.1)),
        ("constant_pad_nd", lambda x: F.pad(x.permute(0, 3, 1, 2), (1,) * 8, value=-math.inf)),
        ("constant_pad_nd", lambda x: F.pad(x.view(torch.int16), (3, 0), value=-7)),
        ("upsample_nearest1d", lambda x: F.interpolate(x[0].view(torch.uint8), scale_factor=3)),
        ("upsample_nearest2d", lambda x: F.interpolate(x.view(torch.uint8), (12, 40))),
        ("upsample_nearest3d", lambda x: F.interpolate(x[None].view(torch.uint8), scale_factor=2)),
        ("flip", lambda x: x.permute(3, 1, 0, 2).flip(0, -1)),
        ("roll", lambda x: x.roll((-3, 17, 1), (1, -2, 1))),
        ("roll", lambda x: x.to(memory_format=torch.channels_last).roll(1, 2)),
        ("roll", lambda x: x.roll(5)),
    ],
)
def test_what_it_takes(device, operator, function):
    x = noise((2, 8, 6, 4), torch.bfloat16, device)
    assert_unchanged(lambda: function(x), operator=operator)


@needs_gpu
@pytest.mark.parametrize("function", [F.pixel_shuffle, F.pixel_unshuffle, F.channel_shuffle])
def test_the_shuffles_are_copies_on_a_gpu(function):
    x = noise((3, 64, 64, 66), torch.float16, "cuda")
    assert_unchanged(lambda: function(x, 2), operator="copy_")


@pytest.mark.parametrize("name", TYPES)
def test_every_bit_of_every_type_is_kept(device, name):
    x = noise((130, 257), getattr(torch, name), device)
    assert_unchanged(lambda: x.T.contiguous())
    if name[:4] != "uint" and name[:6] != "float8":
        assert_unchanged(lambda: [x.flip(1), x.flip(0), x.roll(3, 1), torch.cat([x, x], 1)])


def test_random_views(device):
    rng = random.Random(0)
    calls = []
    for _ in range(150 if device == "cpu" else 15):
        shape = [rng.choice([1, 2, 3, 5, 8]) for _ in range(rng.randint(1, 5))]
        x = random_view(rng, shape, torch.float16, device)
        axes = rng.sample(range(-x.ndim, 0), rng.randint(1, min(x.ndim, 2)))
        shifts = [rng.randint(-9, 9) for _ in axes]
        calls += [(torch.flip, x, axes), (torch.roll, x, shifts, axes), (torch.clone, x)]
        calls.append((torch.cat, [x, x.narrow(axes[0], 0, 1), x.contiguous()], axes[0]))
        calls.append((F.pad, x, [rng.randint(0, 2) for _ in range(2 * len(axes))]))
    assert_unchanged(lambda: [function(*arguments) for function, *arguments in calls])


def test_a_new_shape_of_a_known_pattern_is_taken_at_once(device):
    def step(tokens):
        x = torch.zeros(2, tokens, 4, 8, dtype=torch.int32, device=device).transpose(1, 2)
        return torch.cat([x[..., 4:], x[..., :4]], -1), x * x[:1, :1], x.flip(2), F.pad(x, (0, 1))

    with permuted.accelerate(cpu=True, min_bytes=0):
        step(10), step(11)
        permuted.settle()
        with permuted.accelerate(cpu=True, min_bytes=0) as later:
            results = step(12)
    assert facts_of(results) == facts_of(step(12))
    assert calls_of(later, "first call") == 0
    assert device == "cuda" or calls_of(later) == 4


def test_a_pattern_never_hides_other_strides():
    """Small extents, so that many different calls share a pattern."""
    rng = random.Random(1)
    calls = []
    for _ in range(6000):
        shape = [rng.choice([1, 2, 3, 4]) for _ in range(rng.choice([2, 3, 4, 4]))]
        x, y = (random_view(rng, shape, torch.int8, "cpu", rng.random() < 0.8) for _ in range(2))
        axis = rng.randrange(len(shape))
        calls += [(torch.neg, x), (torch.add, x, y[(0,) * rng.randint(0, 1)]), (torch.flip, x, [1])]
        calls += [
            (torch.cat, [x, y], axis),
            (F.pad, x, [1, 0]),
            (torch.roll, x, rng.randint(0, 4), axis),
        ]
    expected = [function(*arguments).stride() for function, *arguments in calls]
    with permuted.accelerate(cpu=True, min_bytes=0) as taken:
        assert [function(*arguments).stride() for function, *arguments in calls] == expected
    assert calls_of(taken) > len(calls) / 5


@pytest.mark.parametrize("source", ["uint8", "float16", "bfloat16", "float32", "float64"])
@pytest.mark.parametrize("target", ["uint8", "float8_e4m3fn", "float16", "bfloat16", "float32"])
def test_a_cast_keeps_pytorchs_bits(device, source, target):
    x, dtype = noise((300, 1001), getattr(torch, source), device), getattr(torch, target)
    outcome = None
    if (source, target) == ("uint8", "float32"):
        outcome = "taken"
    if (source, target) == ("float32", "uint8"):
        outcome = "type"  # PyTorch truncates.
    if (source, target) == ("bfloat16", "float32"):
        outcome = "other bits"  # PyTorch keeps a NaN's payload.
    if (source, target) == ("bfloat16", "float32") and device == "cuda":
        has_fast_doubles = torch.cuda.get_device_capability() in [(8, 0), (9, 0), (10, 0)]
        outcome = "taken" if has_fast_doubles else None
    dense = torch.contiguous_format
    assert_unchanged(lambda: [x.T.to(dtype, memory_format=dense), x.to(dtype, copy=True)], outcome)


def test_flags_and_bools_are_left(device):
    z = torch.randn(5, 7, dtype=torch.complex64, device=device)
    for source in (z.conj().T, z.conj().imag, torch._efficientzerotensor(5, 7, device=device)):
        assert_unchanged(lambda x=source: torch.empty_like(x).copy_(x), "flags")
    assert_unchanged(lambda: torch.empty_like(z).conj().copy_(z), "flags")
    assert_unchanged(
        lambda: [z.conj().flip(0), torch.cat([z.conj(), z]), z.conj().roll(1, 0)], None
    )
    odd = torch.arange(35, dtype=torch.uint8, device=device).view(5, 7).view(torch.bool)
    assert_unchanged(lambda: odd.T.contiguous(), "type")


@pytest.mark.skipif(not hasattr(torch.Tensor, "names"), reason="this PyTorch has no names")
@pytest.mark.filterwarnings("ignore:Named tensors")
def test_names_travel(device):
    x = torch.ones(2, 3, device=device).refine_names("a", "b")
    with permuted.accelerate(cpu=True, min_bytes=0):
        for _ in range(2):
            assert torch.empty(2, 3, device=device).copy_(x).names == ("a", "b")
            assert torch.cat([x, x]).names == ("a", "b")
            permuted.settle()


def test_overlap_is_left(device):
    def shifted():
        x = torch.arange(60.0, device=device).view(6, 10)
        return x[:, :5].copy_(x[:, 5:]), x.copy_(x)

    assert_unchanged(shifted, "overlap")


@pytest.mark.parametrize(
    "fault",
    [
        lambda x: x.flatten()[1:].copy_(x.flatten()[:-1]),
        lambda x: x[0].expand(4, 4).copy_(x + 1),
        lambda x: x.copy_(x.new_ones(3, 4)),
        lambda x: x.copy_(x.new_ones(1, 4, 4)),
        lambda x: torch.cat([x, x[1:]], 1),
        lambda x: torch.cat([x, x], 2),
        lambda x: x.flip(0, -2),
        lambda x: x.roll((1, 2), 0),
        lambda x: x.roll(1, 5),
        lambda x: F.pad(x, (1, -5)),
        lambda x: F.pad(x.half(), (1, 1), value=1e6),
        lambda x: F.interpolate(x, scale_factor=2),
        lambda x: x.requires_grad_().copy_(x + 1),
    ],
)
def test_errors_are_pytorchs(device, fault):
    def error():
        with pytest.raises((RuntimeError, IndexError, NotImplementedError)) as caught:
            fault(torch.ones(4, 4, device=device))
        return caught.type, str(caught.value)

    assert_unchanged(error, None)


@pytest.mark.parametrize("function", [lambda x: x.flip(0), lambda x: x.roll(1, 0)])
def test_freed_memory_gives_pytorchs_error(function):
    with permuted.accelerate(cpu=True, min_bytes=0):
        memory = torch.ones(64 + 12)
        x = memory[64:].view(3, 4).T
        function(x), function(x)
        memory.untyped_storage().resize_(0)
        with pytest.raises(RuntimeError):
            function(x)


def test_a_shift_of_any_size():
    x = torch.arange(7.0)
    for roll in (torch.roll, torch.ops.aten.roll.default):
        assert_unchanged(lambda f=roll: [f(x, [n], [0]) for n in (-(2**62), 2**62)])


def test_warnings_are_pytorchs(device):
    def warned():
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            torch.empty(4, 4, device=device).copy_(torch.ones(4, 4, device=device) * 1j)
        return [str(each.message) for each in caught]

    torch.set_warn_always(True)
    try:
        assert warned()
        assert_unchanged(warned, "type")
    finally:
        torch.set_warn_always(False)


def test_a_number_is_a_source(device):
    assert_unchanged(lambda: torch.empty(4, 5, device=device).T.copy_(2.0), None)


def test_copy_on_write_memory_is_shared_until_it_is_written(device):
    x, y = torch.randn(2, 8, 8, device=device).unbind()
    x, expected = x.clone(), x.clone()
    with permuted.accelerate(cpu=True, min_bytes=0) as taken:
        for _ in range(3):
            lazy = x._lazy_clone()
            assert torch.equal(lazy.T.contiguous(), expected.T)
            assert torch._C._is_cow_tensor(lazy)
            assert torch.equal(lazy.copy_(y.T), y.T)
            assert torch.equal(x, expected)
            permuted.settle()
    assert calls_of(taken) > 0


def test_by_default_it_takes_only_what_gains(device):
    large, small = torch.ones(1024, 1024, device=device), torch.ones(9, 9, device=device)
    with permuted.accelerate(cpu=True):
        large.T.contiguous()
        permuted.settle()
        with permuted.accelerate(cpu=True) as taken:
            large.T.contiguous(), large.clone(), large.T.clone(), small.T.contiguous()
    assert [calls_of(taken, end) for end in ("taken", "already fast", "small")] == [1, 2, 1]


def test_by_default_it_leaves_only_the_joins_of_dense_runs(device):
    x, empty = torch.ones(8, 512, 4, 64, device=device), torch.ones(0, device=device)
    channels_last = x.permute(0, 3, 1, 2)
    calls = [([empty, x], 2, False), ([channels_last] * 2, -3, False), ([x.mT], 2, True)]
    if device == "cuda":
        calls += [([empty, x.transpose(1, 2)], 2, True), ([x[..., None]] * 2, 4, True)]
    for tensors, axis, is_taken in calls:
        for _ in range(2):
            with permuted.accelerate(cpu=True) as taken:
                torch.cat(tensors, axis)
                permuted.settle()
        assert calls_of(taken, "taken" if is_taken else "already fast", "cat") == 1


def test_host_tensors_are_left_unless_asked_for():
    with permuted.accelerate(min_bytes=0) as taken:
        torch.ones(9, 9).T.contiguous()
    assert "took 0 of 0 calls" in taken.report()


def test_nesting_and_undoing_in_any_order():
    x = torch.ones(9, 9)
    first, second = (permuted.accelerate(cpu=True, min_bytes=0) for _ in range(2))
    x.T.contiguous()
    first.undo()
    first.undo()
    x.T.contiguous()
    second.undo()
    x.T.contiguous()
    assert (calls_of(first), calls_of(second)) == (1, 2)
    with pytest.raises(ValueError, match="min_bytes"):
        permuted.accelerate(min_bytes=-1)


def test_signatures_are_bounded():
    x = torch.ones(2, 10_000)
    with permuted.accelerate(cpu=True, min_bytes=0) as taken:
        for extent in range(2, 10_000):
            x[:, :extent].T.contiguous()
    assert calls_of(taken) == 9998
    assert len(taken._counts().records) <= 4608
    assert "too many shapes" in taken.report()
