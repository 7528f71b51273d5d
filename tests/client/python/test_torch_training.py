"""The explicit calls in training code: views, subclasses, and padding, pages and layouts traced."""

import einops
import numpy as np
import pytest
from cases import random_pattern

import permuted
from permuted.layout import Layout

torch = pytest.importorskip("torch")

from torch.testing._internal.two_tensor import TwoTensor  # noqa: E402


def shares_memory(a, b):
    return a.untyped_storage().data_ptr() == b.untyped_storage().data_ptr()


def test_copy_none_gives_a_view_exactly_where_einops_does():
    rng = np.random.default_rng(1)
    views = 0
    for turn in range(600):
        pattern, shape, sizes = random_pattern(rng, repeats=turn % 2)
        x = torch.randn([2 * extent for extent in shape], requires_grad=turn % 3 == 0)
        x = x[tuple(slice(0, n * step, step) for n in shape for step in [int(rng.integers(1, 3))])]
        x = x.contiguous() if turn % 5 < 3 else x
        expected = einops.repeat(x, pattern, **sizes)
        for _ in range(2):
            result = permuted.repeat(x, pattern, copy=None, **sizes)
            assert torch.equal(result, expected), pattern
            assert result.requires_grad == x.requires_grad
            assert not x.numel() or shares_memory(result, x) == shares_memory(expected, x), pattern
        views += shares_memory(result, x)
        array = x.detach().numpy()
        result = permuted.repeat(array, pattern, copy=None, **sizes)
        assert np.array_equal(result, expected.detach())
        assert not result.size or np.shares_memory(result, array) == shares_memory(expected, x)
    assert 100 < views < 550


def test_copy_means_what_it_means_in_numpy(device):
    x = torch.randn(4, 6, device=device)
    assert not shares_memory(permuted.permute(x, (0, 1)), x)
    assert shares_memory(permuted.permute(x, copy=False, dtype=torch.float32), x)
    assert not shares_memory(permuted.permute(x, copy=None, scale=0), x)
    assert shares_memory(permuted.contiguous(x, copy=None), x)
    assert permuted.contiguous(x.T, copy=None).is_contiguous()
    for call in (
        lambda: permuted.rearrange(x, "a b -> (b a)", copy=False),
        lambda: permuted.permute(x, copy=False, dtype=torch.float16),
        lambda: permuted.permute(x, copy=False, out=x.new_empty(6, 4)),
        lambda: permuted.contiguous(x.T, copy=False),
    ):
        with pytest.raises(ValueError, match="copy: it is False"):
            call()
    result = permuted.rearrange(x, "a (copy b) -> copy a b", copy=2)
    assert result.shape == (2, 4, 3) and not shares_memory(result, x)


def test_a_size_may_be_a_tensor_whose_value_changes():
    x, size = torch.randn(12), torch.tensor(2)
    for value in (2, 2, 3):
        assert len(permuted.rearrange(x, "(a b) -> a b", a=size.fill_(value), copy=None)) == value


def test_copy_none_compiles(device):
    def heads(x):
        split = permuted.rearrange(x, "b t (h d) -> b h t d", h=2, copy=None)
        return permuted.rearrange(split, "b h t d -> b (h t) d", copy=None)

    compiled = torch.compile(heads, fullgraph=True, dynamic=True, backend="aot_eager")
    x = torch.randn(3, 5, 8, device=device, requires_grad=True)
    assert torch.equal(compiled(x), einops.rearrange(x, "b t (h d) -> b (h t) d", h=2))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"copy": None},
        {"dtype": torch.int8, "scale": 64},
        {"dtype": torch.float8_e4m3fn, "scale": 512, "pad_to": (5, 8), "fill": 3},
        {"pages": torch.tensor([3, 0, 3])},
        {"scale": 0.3, "bias": 0.7},
    ],
)
def test_a_wrapper_subclass(options):
    def call(x):
        return permuted.rearrange(x, "a (b c) -> a (c b)", c=2, **options)

    a, b = torch.randn(4, 6), torch.randn(4, 6)
    torch.compiler.reset()
    for function in (call, torch.compile(call, fullgraph=True, backend="aot_eager")):
        result = function(TwoTensor(a, b))
        assert torch.equal(result.a.float(), call(a).float())
        assert torch.equal(result.b.float(), call(b).float())


TILES = Layout(((2, 2), 6), ((1, 12), 2))
MOVES = {
    "padding": lambda x, _: permuted.rearrange(
        x, "a (b c) -> c (b a)", c=4, pad_to=(x.shape[0] + 1, 8), fill=2
    ),
    "repeated padding": lambda x, _: permuted.repeat(x, "a b -> (b 2) a", pad_to=(9, 7), scale=3),
    "pages": lambda x, pages: permuted.permute(x, (0, 1), pages=pages, scale=x.detach() * 0 + 2),
    "pages along columns": lambda x, pages: permuted.permute(x, pages=pages, page_axis=1),
    "pack": lambda x, _: permuted.pack(x[:4], TILES),
    "unpack": lambda x, _: permuted.unpack(x.flatten(), "(2,4):(1,3)", scale=2.0),
    "unpack, repeating": lambda x, _: permuted.unpack(x.flatten(), "(2,3):(0,1)"),
    "blocked": lambda x, _: permuted.pack(x, "blocked_scales"),
    "unblocked": lambda x, _: permuted.unpack(
        x.flatten().repeat(32)[:512], "blocked_scales", shape=(100, 3)
    ),
}


@pytest.mark.parametrize("name", MOVES)
def test_padding_pages_and_layouts_compile_and_have_gradients(device, name):
    move, pages = MOVES[name], torch.tensor([3, 1, 3], device=device)
    torch.compiler.reset()
    backend = "inductor" if device == "cuda" else "aot_eager"
    compiled = torch.compile(move, fullgraph=True, dynamic=True, backend=backend)
    for rows in (4, 5):
        x = torch.randn(rows, 6, dtype=torch.float64, device=device, requires_grad=True)
        result = compiled(x, pages)
        assert torch.equal(result, move(x.detach(), pages))
        gradients = [torch.autograd.grad(y.square().sum(), x) for y in (result, move(x, pages))]
        torch.testing.assert_close(*gradients)
    assert torch.autograd.gradcheck(lambda x: move(x, pages), x)


def test_padding_reads_its_options_as_eager_mode_does():
    x = torch.ones(1, 2, requires_grad=True)
    assert permuted.contiguous(x, pad_to=np.array([1, 3]), fill=-0.0)[0, 2].signbit()
    mask = TwoTensor(x.bool(), x.bool())
    assert permuted.contiguous(mask, pad_to=(1, 3)).a.tolist() == [[True, True, False]]


def test_a_skipped_page_gets_no_gradient():
    x = torch.ones(3, 2, requires_grad=True)
    result = permuted.permute(x, (0, 1), pages=torch.tensor([-1, 1, 7]), scale=2)
    assert torch.autograd.grad(result, x, torch.ones(3, 2))[0].tolist() == [[0, 0], [2, 2], [0, 0]]


def test_writes_to_pages_compile(device):
    def write(cache, layers, keys, slots):
        permuted.rearrange(keys, "t h d -> t d h", out=cache, out_pages=slots)
        return permuted.rearrange(layers, "p h d -> p d h", pages=slots, in_place=True)

    def inputs():
        torch.manual_seed(0)
        cache, keys = torch.randn(5, 4, 3, device=device), torch.randn(3, 3, 4, device=device)
        layers = [torch.randn(5, 3, 4, device=device) for _ in range(2)]
        return cache, layers, keys, torch.tensor([4, -1, 0], device=device)

    backend = "inductor" if device == "cuda" else "aot_eager"
    ours, eager = inputs(), inputs()
    result = torch.compile(write, fullgraph=True, backend=backend)(*ours)
    torch.testing.assert_close((result, ours), (write(*eager), eager), rtol=0, atol=0)


def test_the_operators_pass_opcheck(device):
    from permuted._torch.move_operators import Move

    x = torch.randn(4, 6, device=device, requires_grad=True)
    pages, ops = torch.tensor([2, 0], device=device), torch.ops.permuted
    plain = Move(x.detach(), axes=[0, 1], dtype=x.dtype)
    square = plain._replace(x=torch.randn(4, 3, 3, device=device), axes=[0, 2, 1], pages=pages)
    for operator, arguments in [
        (ops.move, plain._replace(x=x, axes=[1, 0], pad_to=[5, 8], fill=1.0)),
        (ops.move, plain._replace(x=x, pages=pages, scale_number=2.0)),
        (ops.move, Move(x, pattern="a (b c) -> c a b", size_names="c", sizes=[2], dtype=x.dtype)),
        (ops.move, Move(x, destination_layout="blocked_scales", dtype=torch.float16)),
        (ops.move, Move(x, source_layout=str(TILES), dtype=x.dtype)),
        (ops.move_into, (torch.zeros_like(plain.x), pages, *plain._replace(x=plain.x[:2]))),
        (ops.move_in_place, square),
    ]:
        results = torch.library.opcheck(operator.default, tuple(arguments))
        assert set(results.values()) == {"SUCCESS"}


def test_an_integer_scale_stays_exact_under_autograd():
    x = torch.ones(1, requires_grad=True)
    assert (
        permuted.permute(x, (0,), dtype=torch.float64, scale=torch.tensor(2**24 + 1)) == 2**24 + 1
    )


def test_tracing_refuses_what_bits_cannot_do():
    x = torch.empty(8, 4, dtype=torch.uint8, device="meta")
    assert permuted.permute(x, (1, 0), bits=4).shape == (8, 4)
    for source, options in [
        (x[:7], {}),
        (x, {"bits": 3}),
        (x, {"dtype": torch.int8}),
        (x, {"pad_to": (8, 8)}),
    ]:
        with pytest.raises(ValueError, match="bits: "):
            permuted.permute(source, (1, 0), **{"bits": 4} | options)
