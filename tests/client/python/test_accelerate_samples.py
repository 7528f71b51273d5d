"""PyTorch's own samples of every operator, with accelerate() on and off, bit for bit."""

import itertools
import warnings

import pytest

import permuted

torch = pytest.importorskip("torch")
pytest.importorskip("expecttest")

from tensors import calls_of, facts_of  # noqa: E402
from torch.testing._internal.common_methods_invocations import op_db  # noqa: E402
from torch.utils._pytree import tree_leaves  # noqa: E402

PARTS = 8
MOVERS = [
    *("cat", "stack", "hstack", "vstack", "dstack", "column_stack", "flip", "fliplr", "flipud"),
    *("rot90", "roll", "clone", "contiguous", "to", "reshape", "repeat", "tile", "constant_pad_nd"),
    *("nn.functional.pixel_shuffle", "nn.functional.channel_shuffle"),
]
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
    else:
        trials = [(torch.float32, True, 6)]
    supported = op.supported_dtypes(device)
    return [(op, dtype, device, *rest) for dtype, *rest in trials if dtype in supported]


@pytest.mark.parametrize("part", range(PARTS))
def test_operator_samples(device, part):
    ops = [op for op in op_db[part::PARTS] if not op.name.startswith(SKIPPED)]
    trials = [trial for op in ops for trial in trials_of(op, device)]
    expected = [outcome_of(*trial) for trial in trials]
    with permuted.accelerate(cpu=True, min_bytes=0):
        cold = [outcome_of(*trial) for trial in trials]
        permuted.settle()
        with permuted.accelerate(cpu=True, min_bytes=0) as taken:
            settled = [outcome_of(*trial) for trial in trials]
    differing = [
        (trial[0].full_name, *trial[1:])
        for trial, *outcomes in zip(trials, expected, cold, settled, strict=True)
        # A few operators differ from run to run, such as those that sum with atomics.
        if outcomes.count(outcomes[0]) < 3
        and all(outcome_of(*trial) == outcomes[0] for _ in range(10))
    ]
    assert not differing
    assert calls_of(taken) > 100
