"""Every call, with every option, under every way in which PyTorch runs a program.

A cell gives what eager mode gives, at two shapes and with two sets of values. It may refuse only
where REFUSALS says so. A seeded sample runs by default; PERMUTED_TEST_ALL=1 runs every cell.
"""

import io
import os
import random
from collections.abc import Callable
from typing import NamedTuple

import pytest

import permuted
from permuted.layout import Layout

torch = pytest.importorskip("torch")

from tensors import bytes_of  # noqa: E402
from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402

TILES = Layout((5, (2, 2), 8), (32, (1, 16), 2))
# The source is (rows, 4, 8). A CuTe layout holds its extents, so there the rows stay 5.
CALLS = {
    "permute": lambda x, **options: permuted.permute(x, (0, 2, 1), **options),
    "reverse": lambda x, **options: permuted.permute(x, **options),
    "transpose": lambda x, out=None: permuted.transpose(x, out),
    "contiguous": permuted.contiguous,
    "rearrange": lambda x, **options: permuted.rearrange(
        x, "a b (c d) -> a d (b c)", c=2, **options
    ),
    "merge": lambda x, **options: permuted.rearrange(x, "a b c -> (b a) c", **options),
    "split": lambda x, **options: permuted.rearrange(
        x.flatten(0, 1), "(a b) c -> a c b", a=x.shape[0], **options
    ),
    "repeat": lambda x, **options: permuted.repeat(x, "a b c -> a n c b", n=x.shape[0], **options),
    "copy": lambda x, out=None: permuted.copy(x.new_zeros(2, *x.shape) if out is None else out, x),
    "pack": lambda x, **options: permuted.pack(x, "blocked_scales", **options),
    "unpack": lambda x, **options: permuted.unpack(
        x.flatten(1).repeat(1, 16), "blocked_scales", shape=(x.shape[0], 8, 4), **options
    ),
    "pack by CuTe": lambda x, **options: permuted.pack(x, TILES, **options),
    "unpack by CuTe": lambda x, **options: permuted.unpack(x, TILES, **options),
    "list": lambda x, out=None, **options: permuted.permute(
        [x, x.flip(1)], (0, 2, 1), out=None if out is None else [out, out.clone()], **options
    )[0],
}


class Inputs(NamedTuple):
    x: torch.Tensor
    out: torch.Tensor
    pages: torch.Tensor  # One for each row. Two of them are skipped.
    factor: torch.Tensor
    number: float


class Option(NamedTuple):
    keywords: Callable[[Inputs], dict]
    dtype: torch.dtype = torch.float32
    out_dtype: torch.dtype | None = None
    has_gradient: bool = True  # Whether the result is linear in what may need one.
    unit: float = 1.0  # Of the number.


def padded(given):
    return (given.x.shape[0] + 1, 4, 8)


def to_slots(given):
    return {"out": given.out, "out_pages": given.pages, "slots_per_page": given.out.shape[1]}


FP8 = torch.float8_e4m3fn
THIRDS = {"unit": 1 / 3, "has_gradient": False}
CODES = {"out_dtype": torch.uint8, "has_gradient": False}
OPTIONS = {
    "plain": Option(lambda _: {}),
    "view": Option(lambda _: {"copy": None}),
    "cast": Option(lambda _: {"dtype": torch.float64}),
    "wrap": Option(
        lambda _: {"dtype": torch.int8, "scale": 100, "saturate": False}, has_gradient=False
    ),
    "truncate": Option(
        lambda _: {"dtype": torch.int8, "scale": 0.7, "truncate": True}, has_gradient=False
    ),
    "numbers": Option(lambda a: {"scale": a.number, "bias": a.number}),
    "inexact numbers": Option(lambda a: {"scale": a.number, "bias": 0.1}, **THIRDS),
    "complex double": Option(lambda a: {"scale": a.number}, torch.complex128, **THIRDS),
    "scale by extent": Option(lambda a: {"scale": a.x.shape[0]}),
    "factors": Option(lambda a: {"scale": a.factor, "bias": a.factor.to(torch.int8)}),
    "conjugate": Option(lambda _: {"conjugate": True}, torch.complex64),
    "complex scale": Option(lambda _: {"scale": 1 + 2j}, torch.complex64),
    "padding": Option(lambda a: {"pad_to": padded(a)}),
    "fill": Option(lambda a: {"pad_to": padded(a), "fill": a.number, "scale": a.number}),
    "fill by extent": Option(lambda a: {"pad_to": padded(a), "fill": a.x.shape[0]}),
    "pages": Option(lambda a: {"pages": a.pages, "scale": a.number, "bias": 1}),
    "narrow pages": Option(lambda a: {"pages": a.pages.to(torch.int8)[::2], "page_axis": 1}),
    "listed pages": Option(lambda a: {"pages": [a.x.shape[0] - 1, -1, 0]}),
    "bits": Option(lambda _: {"bits": 4}, torch.uint8, has_gradient=False),
    "max_blocks": Option(lambda _: {"max_blocks": 2}),
    "in_place": Option(lambda _: {"in_place": True}),
    "in_place pages": Option(lambda a: {"in_place": True, "pages": a.pages}),
    "out": Option(lambda a: {"out": a.out}),
    "out, cast": Option(lambda a: {"out": a.out}, out_dtype=torch.float64),
    "out, padding": Option(lambda a: {"out": a.out, "pad_to": padded(a), "fill": a.number}),
    "out, pages": Option(lambda a: {"out": a.out, "pages": a.pages}),
    "out_pages": Option(lambda a: {"out": a.out, "out_pages": a.pages, "bias": a.number}),
    "slots": Option(lambda a: to_slots(a) | {"scale": a.number}),
    "codes": Option(lambda a: {"out": a.out, "dtype": FP8}, **CODES),
    "codes in slots": Option(lambda a: to_slots(a) | {"dtype": FP8, "scale": a.number}, **CODES),
    "beta": Option(lambda a: {"out": a.out, "beta": a.number, "scale": a.number}),
    "beta by extent": Option(lambda a: {"out": a.out, "beta": a.x.shape[0]}),
    "beta, conjugated": Option(lambda a: {"out": a.out.conj(), "beta": 1}, torch.complex64),
}


def whole_numbers(shape, dtype, device):
    """Sums and products of these are exact, in any order."""
    if dtype.is_complex:
        return torch.view_as_complex(whole_numbers((*shape, 2), dtype.to_real(), device)).clone()
    return torch.randint(-4, 5, tuple(shape), device=device).to(dtype)


class Case(NamedTuple):
    call: str
    option: str

    def run(self, *inputs):
        given = Inputs(*inputs)
        return CALLS[self.call](given.x, **OPTIONS[self.option].keywords(given))

    def inputs(self, turn, device):
        """The same for the same turn. Each turn has other values, and other extents if it may."""
        torch.manual_seed(turn)
        option, rows = OPTIONS[self.option], 5 if "CuTe" in self.call else 5 + 2 * turn
        x = whole_numbers((rows, 4, 8), option.dtype, device)
        pages = torch.randperm(rows, device=device)
        pages[1], pages[2] = -1, 99
        factor = whole_numbers((1,), torch.float32, device)
        given = Inputs(x, x.new_zeros(9, 3), pages, factor, (2.0, -0.5, 0.0)[turn] * option.unit)
        keywords = option.keywords(given)
        if "out" not in keywords:
            return given
        shaping = {name: keywords[name] for name in ("pad_to", "pages") if name in keywords}
        shape = CALLS[self.call](x, **shaping).shape
        shape = (shape[0], 3, *shape[1:]) if "slots_per_page" in keywords else shape
        return given._replace(out=whole_numbers(shape, option.out_dtype or x.dtype, device))

    def works_eagerly(self):
        try:
            self.run(*self.inputs(0, "cpu"))
        except (TypeError, ValueError):
            return False
        return True


CASES = [
    case for call in CALLS for option in OPTIONS if (case := Case(call, option)).works_eagerly()
]


def assert_same(ours, eager):
    assert (ours.shape, ours.dtype) == (eager.shape, eager.dtype)
    if eager.is_complex():  # A sum in a conjugated view may give a zero the other sign.
        assert torch.equal(ours, eager)
    else:
        assert torch.equal(bytes_of(ours.detach()), bytes_of(eager.detach()))


def check_values(case, function, turn, device, number=None):
    """The result, and what has become of each input."""
    ours, eager = case.inputs(turn, device), case.inputs(turn, device)
    if number is not None:
        ours, eager = ours._replace(number=number), eager._replace(number=number)
    assert_same(function(*ours), case.run(*eager))
    for tensors in zip(ours[:4], eager[:4], strict=True):
        assert_same(*tensors)


def change_along(case, given, name, direction):
    """Eager mode's own derivative, since the call is linear."""

    def at(value):
        fresh = given._replace(x=given.x.clone(), out=given.out.clone())
        return case.run(*fresh._replace(**{name: value}))

    return at(direction.clone()) - at(torch.zeros_like(direction))


def assert_gradient(case, given, name, weights, gradient):
    direction = whole_numbers(gradient.shape, gradient.dtype, gradient.device)
    expected = (change_along(case, given, name, direction) * weights.conj()).real.sum()
    assert (direction * gradient.conj()).real.sum().item() == expected.item()


def check_gradient(case, function, name, turn, device, number=None):
    """Only `name` needs one. For `out`, that is the gradient of what it held before."""
    given = case.inputs(turn, device)
    given = given if number is None else given._replace(number=number)
    leaf = getattr(given, name).clone().requires_grad_()
    result = function(
        *given._replace(**{"x": given.x.clone(), "out": given.out.clone(), name: leaf * 1})
    )
    assert_same(result, case.run(*given._replace(x=given.x.clone(), out=given.out.clone())))
    weights = whole_numbers(result.shape, result.dtype, device)
    [gradient] = torch.autograd.grad(result, leaf, weights)
    assert_gradient(case, given, name, weights, gradient)


def eager(case, device):
    for turn in (0, 0, 1, 1):  # A signature's second call stays in native code.
        check_values(case, case.run, turn, device)


def autograd(name):
    def check(case, device):
        for turn in (0, 0, 1):
            check_gradient(case, case.run, name, turn, device)

    return check


def forward_mode(case, device):
    given = case.inputs(0, device)
    direction = whole_numbers(given.x.shape, given.x.dtype, device)
    result, tangent = torch.func.jvp(
        lambda x: case.run(x * 1, x.new_zeros(()).to(given.out.dtype) + given.out, *given[2:]),
        (given.x,),
        (direction,),
    )
    assert_same(result, case.run(*case.inputs(0, device)))
    assert torch.equal(tangent, change_along(case, given, "x", direction))


def func_grad(case, device):
    given = case.inputs(0, device)
    result, back = torch.func.vjp(lambda x: case.run(x * 1, given.out.clone(), *given[2:]), given.x)
    weights = whole_numbers(result.shape, result.dtype, device)
    assert_gradient(case, given, "x", weights, back(weights)[0])


def vmap(case, device):
    given = case.inputs(0, device)
    xs, outs = (torch.stack([each, each.flip(0)]) for each in given[:2])
    expected = [
        case.run(x.clone(), out.clone(), *given[2:]) for x, out in zip(xs, outs, strict=True)
    ]
    assert_same(
        torch.vmap(lambda x, out: case.run(x, out, *given[2:]))(xs, outs), torch.stack(expected)
    )


def masked(run):
    """The source's rows then depend on data."""
    return lambda x, *rest: run(x[x[:, 0, 0] != 77], *rest)


def compiled(backend, shapes, differentiates=False):
    def check(case, device):
        torch.compiler.reset()
        run = masked(case.run) if shapes == "masked" else case.run
        function = torch.compile(run, backend=backend, fullgraph=True, dynamic=shapes != "static")
        for turn in range(2 if shapes == "static" else 3):
            stance = "fail_on_recompile" if turn and shapes != "static" else "default"
            with torch.compiler.set_stance(stance):
                if differentiates:
                    check_gradient(case, function, "x", turn, device)
                else:
                    check_values(case, function, turn, device)

    return check


class Model(torch.nn.Module):
    def __init__(self, run, number):
        super().__init__()
        self.run, self.number = run, number

    def forward(self, x, out, pages, factor):
        return self.run(x, out, pages, factor, self.number)


def reloaded(graph, module):
    file = io.BytesIO()
    module.save(graph, file)
    file.seek(0)
    return module.load(file)


def by_export(model, tensors, strict=False):
    shapes = [dict.fromkeys(range(each.ndim), torch.export.Dim.AUTO) for each in tensors]
    program = torch.export.export(model, tensors, dynamic_shapes=shapes, strict=strict)
    return reloaded(program, torch.export).module()


def by_make_fx(model, tensors):
    return make_fx(model, tracing_mode="symbolic")(*tensors)


def by_jit_trace(model, tensors):
    return reloaded(torch.jit.trace(model, tensors, check_trace=False), torch.jit)


def recorded(record, wrap=lambda run: run, differentiated=None):
    """The graph is made with no gradient, and holds the number as a constant."""

    def check(case, device):
        first = case.inputs(0, device)
        graph = record(Model(wrap(case.run), first.number), tuple(first[:4]))

        def function(*inputs):
            return graph(*inputs[:4])

        for turn in range(2):
            if differentiated:
                check_gradient(case, function, differentiated, turn, device, first.number)
            else:
                check_values(case, function, turn, device, first.number)

    return check


class Mode(NamedTuple):
    check: Callable
    sample: int  # How many of its cells run by default.
    differentiates: str = ""  # The input whose derivative it takes.


EVERY = len(CASES)
MODES = {
    "eager": Mode(eager, EVERY),
    "autograd": Mode(autograd("x"), EVERY, "x"),
    "autograd of out": Mode(autograd("out"), EVERY, "out"),
    "forward mode": Mode(forward_mode, EVERY, "x"),
    "func.vjp": Mode(func_grad, EVERY, "x"),
    "vmap": Mode(vmap, EVERY),
    "aot_eager, static": Mode(compiled("aot_eager", "static"), 8),
    "aot_eager, dynamic": Mode(compiled("aot_eager", "dynamic"), len(OPTIONS)),
    "aot_eager, masked": Mode(compiled("aot_eager", "masked"), len(CALLS)),
    "aot_eager, autograd": Mode(compiled("aot_eager", "dynamic", True), 8, "x"),
    "inductor, static": Mode(compiled("inductor", "static"), 2),
    "inductor, dynamic": Mode(compiled("inductor", "dynamic"), 3),
    "inductor, masked": Mode(compiled("inductor", "masked"), 2),
    "export": Mode(recorded(by_export), 12),
    "export, strict": Mode(recorded(lambda *both: by_export(*both, strict=True)), 4),
    "export, masked": Mode(recorded(by_export, masked), len(CALLS)),
    "export, autograd of out": Mode(recorded(by_export, differentiated="out"), 4, "out"),
    "make_fx": Mode(recorded(by_make_fx), len(OPTIONS)),
    "jit.trace": Mode(recorded(by_jit_trace), EVERY),
    "jit.trace, autograd": Mode(recorded(by_jit_trace, differentiated="x"), EVERY, "x"),
    "jit.trace, autograd of out": Mode(recorded(by_jit_trace, differentiated="out"), EVERY, "out"),
}


def keywords_of(case):
    return OPTIONS[case.option].keywords(case.inputs(0, "cpu"))


def is_beyond_func(case, mode):
    """There PyTorch's own copy does the work."""
    is_a_copy = set(keywords_of(case)) <= {"out", "copy", "conjugate"} and "cast" not in case.option
    return mode in ("forward mode", "func.vjp", "vmap") and ("pack" in case.call or not is_a_copy)


def keeps_some_of_out(case):
    names = set(keywords_of(case))
    is_partial = names & {"pages", "out_pages", "beta"} or case.call.startswith("pack")
    return "in_place" in names or ("out" in names and bool(is_partial))


def has_no_gradient(case, mode):
    return MODES[mode].differentiates and (
        keeps_some_of_out(case) or case.option == "complex scale"
    )


def was_traced_as_a_write(case, mode):
    """With no gradient in sight, such a call became an operator that writes `out` directly."""
    names = set(keywords_of(case))
    is_direct = "out" in names and ("pad_to" in names or "pack" in case.call)
    return mode.startswith(("export, autograd", "jit.trace, autograd")) and is_direct


def turns_a_layout_in_place(case, mode):
    return mode != "eager" and "pack" in case.call and "in_place" in case.option


# Which cells may refuse, and the words that must then name the cause.
REFUSALS = [
    (is_beyond_func, "forward mode and torch.func take no"),
    (has_no_gradient, "cannot be differentiated"),
    (was_traced_as_a_write, "cannot be differentiated"),
    (turns_a_layout_in_place, "beside a layout"),
]


def applies(case, mode):
    differentiates = MODES[mode].differentiates
    if differentiates and not OPTIONS[case.option].has_gradient:
        return False
    if "masked" in mode and "in_place" in case.option:
        return False  # The source would be a temporary.
    return differentiates != "out" or "out" in keywords_of(case)


def sample_of(mode):
    """It takes each option and each call once, before it takes any twice."""
    cases = [case for case in CASES if applies(case, mode)]
    if os.environ.get("PERMUTED_TEST_ALL"):
        return cases
    random.Random(mode).shuffle(cases)
    chosen = []
    while cases and len(chosen) < MODES[mode].sample:
        seen = [name for case in chosen for name in case]
        chosen.append(min(cases, key=lambda case: sum(seen.count(name) for name in case)))
        cases.remove(chosen[-1])
    return chosen


def cells_of(mode):
    return [
        pytest.param(mode, case, id=f"{mode}/{case.call}/{case.option}") for case in sample_of(mode)
    ]


@pytest.mark.filterwarnings("error::torch.jit.TracerWarning")
@pytest.mark.parametrize(("mode", "case"), [cell for mode in MODES for cell in cells_of(mode)])
def test_a_cell_gives_what_eager_mode_gives(device, mode, case):
    causes = [words for may_refuse, words in REFUSALS if may_refuse(case, mode)]
    try:
        MODES[mode].check(case, device)
    except (TypeError, RuntimeError) as error:  # A tracer may wrap ours.
        if not any(words in f"{error} {error.__cause__}" for words in causes):
            raise


def test_the_table_is_whole():
    assert {case.call for case in CASES} == set(CALLS)
    assert {case.option for case in CASES if case.call == "permute"} == set(OPTIONS)
    used = {name for case in CASES for name in keywords_of(case)}
    assert used == {"out", "copy", *permuted._options.NAMES}
