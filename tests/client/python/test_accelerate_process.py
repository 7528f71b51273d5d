"""accelerate() as a whole process meets it: the variable, the command, and odd surroundings."""

import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from conftest import PROGRAM

import permuted

torch = pytest.importorskip("torch")

HAS_JIT_TRACE = hasattr(torch.jit, "trace")
SITE = str(Path(permuted.__file__).parents[1])
TRAIN = """
import sys, torch
x = torch.ones(2048, 512)
for _ in range(3):
    x.T.contiguous(), x[0].clone()
is_on = "CPU: registered at permuted" in torch._C._dispatch_dump("aten::copy_")
print(__name__, sys.argv[1:], is_on)
"""


def python(*arguments, code=0, **settings):
    command = [sys.executable, "-B", *map(str, arguments)]
    result = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    assert result.returncode == code, result.stderr
    return result.stdout, result.stderr


def installed(code):
    """As if site-packages held the package, so that its .pth file is read."""
    return "-c", f"import site; site.addsitedir({SITE!r})\n{code}"


def test_the_variable_needs_no_edit():
    looked_for = "import importlib.util; importlib.util.find_spec('torch')"
    assert python(*installed(looked_for + TRAIN), PERMUTED_ACCELERATE="cpu") == (
        "__main__ [] True\n",
        "",
    )


def test_a_pth_file_that_runs_twice_gives_one_report():
    twice = installed(f"site.addsitedir({SITE!r})" + TRAIN)
    assert python(*twice, PERMUTED_ACCELERATE="cpu,report")[0].count("took 2 of 6 calls") == 1


def test_pytorchs_one_warning_of_an_override_is_kept_for_others():
    code = """
import permuted, torch
permuted.accelerate(cpu=True)
library = torch.library.Library("aten", "IMPL")
library.impl("sin", torch.cos, "CPU")
"""
    warning = "Overriding a previously registered kernel"
    if warning not in python("-c", code.replace("permuted.accelerate(cpu=True)", ""))[1]:
        pytest.skip("this PyTorch gives no such warning")
    assert warning in python("-c", code)[1]


def test_the_variable_beside_a_call_that_comes_before_pytorch():
    code = installed("import permuted; permuted.accelerate()" + TRAIN)
    output, _ = python(*code, PERMUTED_ACCELERATE="cpu,report")
    assert output.startswith("__main__ [] True\n") and "took 2 of 6 calls" in output


@pytest.mark.parametrize("transform", ["torch.jit.trace(f, x)", "torch.func.functionalize(f)(x)"])
def test_the_first_call_may_be_inside_a_transform(transform):
    if "jit" in transform and not HAS_JIT_TRACE:
        pytest.skip("this PyTorch has no jit.trace")
    function = "f, x = lambda x: permuted.accelerate(cpu=True) and x + 1, torch.ones(2)"
    output, errors = python("-c", f"import permuted, torch\n{function}\n{transform}{TRAIN}")
    assert output == "__main__ [] True\n" and "permuted" not in errors


def test_a_profiled_program_stays_main_to_its_end(tmp_path):
    (tmp_path / "saves.py").write_text(
        "import atexit, os, pickle\nclass State: pass\n"
        "atexit.register(lambda: print(len(pickle.dumps(State())) > 0, os.path.isabs(__file__)))"
    )
    for program in ([os.path.relpath(tmp_path / "saves.py")], ["-m", "saves"]):
        path = os.pathsep.join([SITE, str(tmp_path)])
        output, _ = python("-m", "permuted", "profile", *program, PYTHONPATH=path)
        assert output == "True True\n\nThis process did not import PyTorch.\n"


def test_nothing_is_imported_before_it_is_needed():
    ours = installed(
        "import sys; print([n for n in sys.modules if 'permuted' in n or n == 'torch'])"
    )
    assert python(*ours) == ("[]\n", "")
    assert python(*ours, PERMUTED_ACCELERATE="1") == ("['_permuted_autostart']\n", "")
    assert "'maybe' must be 1, cpu, report or 0" in python(*ours, PERMUTED_ACCELERATE="maybe")[1]


def test_profile_prints_the_table_and_saves_cases_that_warm_takes(tmp_path):
    script, cases = tmp_path / "train.py", tmp_path / "cases.jsonl"
    script.write_text(TRAIN + "sys.exit(3)")
    options = "--cpu", "--save-cases", cases
    output, errors = python("-m", "permuted", "profile", *options, script, "--cpu", "--", code=3)
    assert output.startswith("__main__ ['--cpu', '--'] True\n") and not errors
    assert "took 2 of 6 calls" in output and "too few large calls" in output
    rows = [" ".join(line.split()) for line in output.splitlines()]
    assert "float32 (512,2048):(2048,1), float32 (512,2048):(1,512)" in rows
    assert "copy_ 3 6.1 kB it is too small to gain" in rows
    assert json.loads(cases.read_text())["source_strides"] == [1, 512]
    warmed = subprocess.check_output([PROGRAM, "warm", cases, "--arch", "sm_90"], text=True)
    assert "Kernels ready: 1" in warmed
    assert "no file" in python("-m", "permuted", "profile", tmp_path / "lost.py", code=2)[1]


def test_profile_leads_with_the_gain_and_names_the_line(tmp_path):
    script = tmp_path / "train.py"
    script.write_text(TRAIN.replace("range(3)", "range(40)").replace("x[0].clone()", "x + x"))
    output, _ = python("-m", "permuted", "profile", "--cpu", script)
    assert output.splitlines()[2].startswith("With accelerate(), this program runs about")
    assert f"{script}:5" in output and "add: 40 calls left, since PyTorch is as fast" in output
    output, _ = python("-m", "permuted", "profile", "--cpu", "--json", script)
    profile = json.loads(output.splitlines()[-1])
    assert profile["speed_up"] > 0 and 0 < profile["share_of_time"] <= 1
    calls = {call["operator"]: call for call in profile["largest_calls"]}
    assert calls["copy_"]["calls_taken"] == 37 and calls["add"]["place"] == f"{script}:5"
    assert "add --cpu" in python("-m", "permuted", "profile", script)[0]


def test_the_gain_is_that_of_the_warm_half():
    from permuted._acceleration.gain import gain_of

    view = SimpleNamespace(device=-1)
    records = {1: SimpleNamespace(arrays=[view], outcome="taken")}

    def timeline(was_queued):
        """Steps of 10 s without us and 7 s with us, after a slow first one."""
        start = 0
        for step in range(40):
            outcome, seconds = ("timed", 4) if step % 16 == 2 else ("taken", 1)
            yield SimpleNamespace(
                serial=1, outcome=outcome, start=start, seconds=seconds, was_queued=was_queued(step)
            )
            start += seconds + (6 if step else 1000)

    gain = gain_of(list(timeline(lambda _: True)), records)
    assert (gain.speed_up, gain.share) == pytest.approx((10 / 7, 0.4))
    assert gain_of(list(timeline(lambda _: False)), records).speed_up == 1
    # A program that synchronises now and then still waits for each call.
    assert gain_of(list(timeline(lambda step: step % 2)), records).speed_up == gain.speed_up


def test_save_cases_holds_arithmetic_too(tmp_path):
    x = torch.ones(30, 40, dtype=torch.int32)
    with permuted.accelerate(cpu=True, min_bytes=0) as taken:
        x.T.add_(5), torch.nn.functional.pad(x.float(), (0, 1), value=-torch.inf)
    taken.save_cases(tmp_path / "cases.jsonl")
    cases = [json.loads(line) for line in (tmp_path / "cases.jsonl").read_text().splitlines()]
    assert [case.get("expression") for case in cases] == ["A + B", None]
    warm = [PROGRAM, "warm", tmp_path / "cases.jsonl", "--arch", "sm_90"]
    assert "Kernels ready: 2" in subprocess.check_output(warm, text=True)


def test_verdicts_are_remembered_for_the_build(tmp_path):
    code = """
import permuted, torch
with permuted.accelerate(cpu=True, min_bytes=0) as taken:
    torch.ones(3, 4, dtype=torch.int16).T.neg_()
print(taken.report())
"""
    cache = {"PERMUTED_CACHE_DIR": str(tmp_path / "cache")}
    for _ in range(2):
        assert "took 1 of 1" in python("-c", code, **cache)[0]
    [file] = (tmp_path / "cache").glob("pytorch-*")
    assert file.read_text() == "host neg_ int16 to int16: same bits\n"
    file.write_bytes(b"\xff\0\nhost neg_ int16 to int16: other bits\nhost neg_ int16 to int16: sa")
    assert "other bits" in python("-c", code, **cache)[0]


def test_an_operator_with_other_parameters_is_left_alone():
    code = """
import permuted, torch
types = permuted._native.overload_types() | {"flip": ["Tensor"]}
permuted._native.overload_types = lambda: types
with permuted.accelerate(cpu=True) as taken:
    print("registered at permuted" in torch._C._dispatch_dump("aten::flip"), taken.report())
"""
    output, _ = python("-c", code)
    assert output.startswith("False") and output.count("is left alone") == 1


def test_saved_cases_come_from_every_rank_and_from_direct_calls(tmp_path):
    launcher, cases = tmp_path / "launch.py", tmp_path / "cases.jsonl"
    launcher.write_text(
        "import subprocess, sys\nfor rank in '12':\n"
        "    subprocess.check_call([sys.executable, '-c', sys.argv[1], rank])"
    )
    rank = """
import numpy, permuted, sys
x = numpy.ones((int(sys.argv[1]) * 32, 64), "f4")
permuted.permute(x, dtype="float16"), permuted.permute(x, dtype="float16")
permuted.dequantize(permuted.quantize(x, "mxfp8"))
"""
    python("-m", "permuted", "profile", "--cpu", "--save-cases", cases, launcher, rank)
    saved = [json.loads(line) for line in cases.read_text().splitlines()]
    assert sorted(case["shape"][0] for case in saved) == [32, 32, 32, 64, 64, 64]


def test_saved_cases_replace_only_cases(tmp_path):
    program, notes, cases = tmp_path / "train.py", tmp_path / "notes", tmp_path / "cases.jsonl"
    texts = {program: "print('ran')", notes: "Mine.", cases: '{"dtype": "int8", "shape": [2]}'}
    for path, text in texts.items():
        path.write_text(text)
    for path in texts:
        profile = "-m", "permuted", "profile", "--save-cases", path, program, cases
        output, errors = python(*profile, code=2)
        assert not output and "name another output" in errors
    assert "is not written" in python(*profile[:-1])[1]
    assert {path: path.read_text() for path in texts} == texts


@pytest.mark.parametrize(
    "damage",
    [
        "torch.__file__ = '/nowhere/torch/__init__.py'",
        "torch.Tensor.data_ptr = lambda _: 0",
        "torch.Tensor.conj = lambda z: z",
    ],
)
def test_an_unknown_pytorch_is_left_alone_with_one_warning(damage):
    output, errors = python(
        "-W",
        "always::RuntimeWarning",
        "-c",
        f"import permuted, torch\n{damage}\npermuted.accelerate(cpu=True)\n"
        f"taken = permuted.accelerate(cpu=True)\n{TRAIN}\nprint(taken.report())",
    )
    assert "False" in output and "took 0 of 0" in output and "changes nothing" in output
    assert errors.count("changes nothing") == 1


def test_undoing_restores_the_dispatcher_and_respects_anothers_kernel():
    output, _ = python(
        "-c",
        """
import permuted, torch
library = torch.library.Library("aten", "IMPL")
calls, own = [], torch.library.get_kernel("aten::flip", "CPU")
def flip(keys, x, axes):
    calls.append(x)
    return own.call_boxed(keys, x, axes)
library.impl("flip", flip, "CPU", with_keyset=True, allow_override=True)
tables = lambda: [torch._C._dispatch_dump_table(f"aten::{n}") for n in ("copy_", "cat", "flip")]
before, state = tables(), torch.get_rng_state()
with permuted.accelerate(cpu=True) as taken:
    calls.clear()
    assert torch.arange(2).flip(0).tolist() == [1, 0] and calls
    assert tables() != before
assert tables() == before and torch.equal(state, torch.get_rng_state())
assert not torch.cuda.is_initialized()
print(taken.report())
""",
    )
    assert "flip on CPU is left alone" in output
