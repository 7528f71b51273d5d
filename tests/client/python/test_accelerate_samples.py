"""PyTorch's own samples of every operator, with accelerate() on and off, bit for bit."""

import contextlib
import itertools
import warnings

import pytest

import permuted

torch = pytest.importorskip("torch")
pytest.importorskip("expecttest")

from tensors import calls_of, facts_of, without_trials  # noqa: E402
from torch.testing._internal.common_methods_invocations import op_db  # noqa: E402
from torch.utils._pytree import tree_leaves  # noqa: E402

PARTS = 8
MOVERS = [
    *("cat", "stack", "hstack", "vstack", "dstack", "column_stack", "flip", "fliplr", "flipud"),
    *("rot90", "roll", "clone", "contiguous", "to", "reshape", "repeat", "tile", "constant_pad_nd"),
    *("nn.functional.pixel_shuffle", "nn.functional.channel_shuffle"),
]
# For each of our operators, the entry whose samples must reach it.
ENTRIES = {
    **{name: name for name in ("cat", "flip", "roll", "constant_pad_nd", "add", "sub", "mul")},
    **{name: name for name in ("neg", "addcmul", "where", "masked_fill", "sigmoid")},
    **{name: f"nn.functional.{name}" for name in ("silu", "gelu")},
    "copy_": "contiguous",
    "div": "true_divide",
    "clamp": "nn.functional.hardtanh",
    "clamp_min": "nn.functional.relu",
    "native_batch_norm": "native_batch_norm",
    # No sample has a number or a whole factor for these. The other test files have such calls.
    **dict.fromkeys(["clamp_max", *(f"upsample_nearest{rank}d" for rank in (1, 2, 3))]),
}
# On the host, PyTorch's arithmetic for these is not that of a GPU, so their trials fail.
OF_FLOATS_ONLY = ("div", "silu", "sigmoid", "gelu", "native_batch_norm")
# A few operators differ from run to run, such as those that sum with atomics.
MOST_UNREPEATABLE = {"cpu": 1, "cuda": 4}
# Their results are not initialised, or they compile a kernel for each sample.
SKIPPED = ("empty", "new_empty", "resize", "jiterator")


def outcome_of(op, dtype, device, noncontiguous, count):
    """The results, gradients, errors and warnings of its first samples."""
    differentiates = op.supports_autograd and dtype in op.supported_backward_dtypes(device)
    samples = op.sample_inputs(device, dtype, requires_grad=differentiates)
    torch.manual_seed(0)
    seen = []
    for sample in itertools.islice(samples, count):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                seen.append(run(op, sample.noncontiguous() if noncontiguous else sample))
            except Exception as error:
                seen.append(repr(error))
    return seen


def run(op, sample):
    results = tree_leaves(op(sample.input, *sample.args, **sample.kwargs))
    leaves = tree_leaves((sample.input, sample.args, sample.kwargs))
    inputs, outputs = (
        [x for x in side if isinstance(x, torch.Tensor) and x.requires_grad]
        for side in (leaves, results)
    )
    if not (inputs and outputs):
        return facts_of(results)
    weights = [torch.rand_like(x) for x in outputs]
    return facts_of([results, torch.autograd.grad(outputs, inputs, weights, allow_unused=True)])


def trials_of(op, device):
    if op.name in MOVERS:
        types = (torch.float32, torch.bfloat16, torch.int64, torch.complex64, torch.bool)
        types = types if device == "cpu" else types[:2]
        trials = [(dtype, flag, 40) for dtype in types for flag in (False, True)]
    elif op.name in ENTRIES.values():
        types = (torch.float32, torch.bfloat16, torch.int32, torch.uint8)
        trials = [(dtype, True, 40) for dtype in (types if device == "cpu" else types[:2])]
    else:
        trials = [(torch.float32, True, 6)]
    supported = op.supported_dtypes(device)
    return [(op, dtype, device, *rest) for dtype, *rest in trials if dtype in supported]


def outcomes_with_us(trials):
    """Before our kernels have arrived, and after. Also the report of the second pass."""
    with permuted.accelerate(cpu=True, min_bytes=0):
        cold = [outcome_of(*trial) for trial in trials]
        permuted.settle()
        with permuted.accelerate(cpu=True, min_bytes=0) as taken:
            return cold, [outcome_of(*trial) for trial in trials], taken


@pytest.mark.parametrize("part", range(PARTS))
def test_operator_samples(device, part):
    ops = [op for op in op_db[part::PARTS] if not op.name.startswith(SKIPPED)]
    trials = [trial for op in ops for trial in trials_of(op, device)]
    expected = [outcome_of(*trial) for trial in trials]
    cold, settled, taken = outcomes_with_us(trials)
    differing = [
        (trial, outcomes[0])
        for trial, *outcomes in zip(trials, expected, cold, settled, strict=True)
        if outcomes.count(outcomes[0]) < 3
    ]
    repeatable = [
        (trial[0].full_name, *trial[1:])
        for trial, first in differing
        if all(outcome_of(*trial) == first for _ in range(10))
    ]
    assert not repeatable
    unrepeatable = {trial[0].full_name for trial, _ in differing}
    assert len(unrepeatable) <= MOST_UNREPEATABLE[device]
    assert not unrepeatable & {*MOVERS, *ENTRIES.values()}
    assert calls_of(taken) > 100


def test_every_operator_has_an_entry():
    assert sorted(ENTRIES) == sorted(permuted._native.operator_names())


@pytest.mark.parametrize("operator", [name for name, entry in ENTRIES.items() if entry])
def test_samples_reach_each_operator(device, operator):
    ops = [op for op in op_db if op.name == ENTRIES[operator]]
    trials = [trial for op in ops for trial in trials_of(op, device)]
    if operator in ("native_batch_norm", "copy_"):
        trials += [(op, dtype, device, False, count) for op, dtype, _, _, count in trials]
    is_trusted = device == "cpu" and operator in OF_FLOATS_ONLY
    with without_trials() if is_trusted else contextlib.nullcontext():
        *_, taken = outcomes_with_us(trials)
    if operator in ("silu", "sigmoid", "gelu") and calls_of(taken, "other bits", operator):
        pytest.skip("this PyTorch was built with a toolkit whose function differs from NVRTC's")
    assert calls_of(taken, "taken", operator) > 0, taken.report()
