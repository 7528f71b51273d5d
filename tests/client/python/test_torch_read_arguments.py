"""What a call only reads may have any strides, and any type that converts exactly. For PyTorch."""

import numpy as np
import pytest
from read_arguments import ARGUMENTS, MAY_REPEAT, TAKES_A_LIST, X

import permuted

torch = pytest.importorskip("torch")

from tensors import needs_gpu  # noqa: E402
from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402


def gapped(x):
    return torch.stack([x, x, x], -1)[..., 1]


def negated(x):
    return torch.complex(x, -x).conj().imag if x.dtype in (torch.float32, torch.float64) else x


FORMS = {
    "dense": lambda x: x,
    "gapped": gapped,
    "column-major": lambda x: x.t().contiguous().t(),
    "broadcast": lambda x: x[..., :1].expand(x.shape),
    "negated": negated,
}


def eager(function, given):
    function(given)  # The second call takes the way of one that recurs.
    return function(given)


def traced(function, given):
    return make_fx(function)(given)(given)


def check(argument, mode, given, values, device):
    result = mode(
        lambda given: argument.call(given, lambda x: torch.tensor(x, device=device)), given
    )
    assert np.array_equal(result.cpu(), argument.expected(values))


@pytest.mark.parametrize("mode", [eager, traced])
@pytest.mark.parametrize(
    ("name", "form"),
    [(n, form) for n in ARGUMENTS for form in FORMS if form != "broadcast" or n in MAY_REPEAT],
)
def test_each_argument_in_each_form(device, name, form, mode):
    argument = ARGUMENTS[name]
    for dtype in argument.types:
        given = FORMS[form](torch.tensor(argument.values.astype(dtype), device=device))
        check(argument, mode, given, given.numpy(force=True), device)


@pytest.mark.parametrize("mode", [eager, traced])
@pytest.mark.parametrize("name", TAKES_A_LIST)
def test_a_list_or_an_odd_numpy_array_goes_with_a_tensor(device, name, mode):
    argument = ARGUMENTS[name]
    odd = np.flip(np.flip(argument.values).astype(">i2"))
    for given in [argument.values.tolist(), *([odd] if device == "cpu" else [])]:
        bound = argument._replace(call=lambda _, make, given=given: argument.call(given, make))
        check(bound, mode, torch.ones(1), argument.values, device)


def test_a_list_of_pages_may_change_between_calls(device):
    x = torch.tensor(X, device=device)
    for pages in ([0, 1], [0, 1], [3, 2], [0, 1]):
        assert torch.equal(permuted.contiguous(x, pages=pages), x[pages])


def test_a_list_may_mix_conjugated_views_and_plain_tensors(device):
    z = torch.randn(3, 4, dtype=torch.complex64, device=device)
    assert all(map(torch.equal, permuted.permute([z.conj(), z]), [z.conj().T, z.T]))
    assert torch.equal(permuted.unpack(gapped(z).conj(), "(4,3):(1,4)"), z.conj().T)


@needs_gpu
@pytest.mark.parametrize("name", TAKES_A_LIST)
def test_an_odd_argument_may_be_on_the_host(name):
    argument = ARGUMENTS[name]
    wide = torch.tensor(argument.values.astype("int16")).repeat_interleave(2, -1)
    check(argument, eager, wide.pin_memory()[..., ::2], argument.values, "cuda")
    check(argument, eager, wide[..., ::2], argument.values, "cuda")


def test_an_integer_factor_is_exact(device):
    x = torch.tensor([1, 3], device=device)
    factors = [2**60 + 1, 2**53 + 1]
    for scale in (factors, torch.tensor(factors, device=device)):
        assert permuted.contiguous(x, scale=scale).tolist() == [2**60 + 1, 3 * 2**53 + 3]


def test_no_gradient_is_dropped_in_silence(device):
    x, learned = torch.ones(2, device=device), torch.ones((), device=device, requires_grad=True)
    for options in ({"fill": learned, "pad_to": (3,)}, {"scale": [learned, learned]}):
        with pytest.raises(TypeError, match="gradient"):
            permuted.contiguous(x, **options)
