"""accelerate() as a whole process meets it: the variable, the command, and odd surroundings."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import PROGRAM

import permuted

torch = pytest.importorskip("torch")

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
    assert python(*twice, PERMUTED_ACCELERATE="cpu,report")[0].count("took 3 of 6 calls") == 1


def test_pytorchs_one_warning_of_an_override_is_kept_for_others():
    code = """
import permuted, torch
permuted.accelerate(cpu=True)
library = torch.library.Library("aten", "IMPL")
library.impl("sin", torch.cos, "CPU")
"""
    assert "Overriding a previously registered kernel" in python("-c", code)[1]


def test_the_variable_beside_a_call_that_comes_before_pytorch():
    code = installed("import permuted; permuted.accelerate()" + TRAIN)
    output, _ = python(*code, PERMUTED_ACCELERATE="cpu,report")
    assert output.startswith("__main__ [] True\n") and "took 3 of 6 calls" in output


@pytest.mark.parametrize("transform", ["torch.jit.trace(f, x)", "torch.func.functionalize(f)(x)"])
def test_the_first_call_may_be_inside_a_transform(transform):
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
    assert "took 3 of 6 calls" in output and "as an estimate" in output
    rows = [" ".join(line.split()) for line in output.splitlines()]
    assert any(row.startswith("copy_ float32 (512,2048) (1,512) 3 12.6 MB") for row in rows)
    assert "copy_ 3 6.1 kB it is too small to gain" in rows
    assert json.loads(cases.read_text())["source_strides"] == [1, 512]
    warmed = subprocess.check_output([PROGRAM, "warm", cases, "--arch", "sm_90"], text=True)
    assert "Kernels ready: 1" in warmed
    assert "no file" in python("-m", "permuted", "profile", tmp_path / "lost.py", code=2)[1]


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
        "import permuted._acceleration.self_test as test; test.SCHEMAS['flip'] = '(Tensor x)'",
        "torch.equal = lambda *_: False",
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
