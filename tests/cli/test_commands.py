"""The other commands, and the private daemon that they start."""

import json
import os
import signal
import stat
from pathlib import Path

import pytest

MATRIX = ("--shape", "8192,8192", "--dtype", "float16", "--arch", "sm_90")


def test_compile_misses_then_hits_memory_then_disk(permuted):
    first, second = permuted.json("compile", *MATRIX), permuted.json("compile", *MATRIX)
    assert permuted.json("stop") == {"stopped": True}
    assert permuted.json("status")["running"] is False
    third = permuted.json("compile", *MATRIX, "--save-cubin", "kernel.cubin")
    assert [result["cache"] for result in (first, second, third)] == ["miss", "memory", "disk"]
    assert first["key"] == third["key"]
    assert (permuted.folder / "kernel.cubin").read_bytes().startswith(b"\x7fELF")


def test_shapes_and_dtypes_as_people_type_them(permuted):
    shapes = ["8,16", "8x16", "(8, 16)", "[8 16]", "torch.Size([8, 16])", "8, 16,"]
    dtypes = ["float16", "fp16", "f16", "half", "torch.float16", "np.float16"]
    results = [
        permuted.json("explain", "--shape", shape, "--dtype", dtype)
        for shape, dtype in zip(shapes, dtypes, strict=True)
    ]
    assert results[0]["result_shape"] == [16, 8]
    assert all(result == results[0] for result in results)
    flipped = permuted.json("explain", "--shape", "(8,)", "--dtype", "i8", "--strides", "-1")
    assert "8:(-1,1)" in flipped["canonical"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--shape", "8,,16"], "--shape: ''"),
        (["--shape", "1,024x768"], "--shape: '024x768'"),
        (["--shape", "8.5,2"], "'8.5' is not a whole number"),
        (["--shape", "99999999999999999999"], "64 bits"),
        (["--shape", "4194304x4194304"], "2^40"),
        (["--shape", "4,4", "--strides", "1"], "source_strides"),
        (["--shape", "4,4", "--destination-strides", "1,1"], "overlaps itself"),
        (["--shape", "4,4", "--arch", "sm_70"], "arch: 'sm_70'"),
        (["--shape", "4,4", "--server", "nowhere"], "server: 'nowhere'"),
        (["--shape", "4,4", "--colour"], "--colour"),
    ],
)
def test_bad_flags_exit_with_2(permuted, flags, words):
    assert words in permuted("compile", "--dtype", "int8", *flags, code=2)


def write_cases(permuted, *cases):
    (permuted.folder / "cases.jsonl").write_text("".join(json.dumps(c) + "\n" for c in cases))


@pytest.mark.parametrize(
    ("line", "choice"),
    [([], "explain"), (["explian"], "explain"), (["cache"], "verify"), (["cache", "ls"], "list")],
)
def test_a_missing_or_unknown_command_shows_the_choices(permuted, line, choice):
    assert f"\n  {choice} " in permuted(*line, code=2)


def test_warm_covers_a_sweep_with_few_kernels(permuted):
    tokens = {"0": [1, 4096]}
    write_cases(
        permuted,
        {"dtype": "float16", "shape": [1, 4096], "ranges": tokens},
        {"dtype": "float16", "shape": [1, 32, 128], "axes": [1, 0, 2], "ranges": tokens},
        {"dtype": "float16", "shape": [8, 1, 32, 128], "perm": [0, 2, 3, 1]},
    )
    output = permuted(
        "warm", "cases.jsonl", "--arch", "sm_80,sm_90", "--range", "1=1..4096", "--json"
    )
    results = [json.loads(line) for line in output.splitlines()]
    assert [result["arch"] for result in results] == ["sm_80", "sm_90"] * 3
    assert all(1 < result["kernels"] <= 20 for result in results)
    for count in (1, 7, 64, 333, 2048, 4095):
        flags = ("--shape", f"8,{count},32,128", "--axes", "0,2,3,1", "--dtype", "half")
        assert permuted.json("compile", *flags, "--arch", "sm_80")["cache"] == "memory"


def test_a_bad_case_is_named_by_its_line(permuted):
    good = {"dtype": "int8", "shape": [2, 3]}
    for bad, words in [
        ({"shape": [2.5]}, "'2.5'"),
        ({"axis": [0]}, "'axis'"),
        ({"dtype": 3}, "dtype"),
    ]:
        write_cases(permuted, good, good | bad)
        errors = permuted("warm", "cases.jsonl", "--arch", "sm_90", code=2)
        assert "cases.jsonl, line 2" in errors
        assert words in errors
    write_cases(permuted, good)
    assert "needs a GPU" in permuted("bench", "cases.jsonl", code=1)


def start_many(permuted):
    clients = [permuted.start("compile", *MATRIX, "--json") for _ in range(64)]
    return [json.loads(client.communicate(timeout=120)[0])["cache"] for client in clients]


def test_cold_clients_share_one_daemon_also_after_it_is_killed(permuted):
    assert start_many(permuted).count("miss") == 1
    first = permuted.json("status")
    assert first["requests"] == 65
    os.kill(first["pid"], signal.SIGKILL)
    assert start_many(permuted).count("disk") == 1
    assert permuted.json("status")["requests"] == 65


def test_the_private_daemon_is_private_and_never_loads_cuda(permuted):
    permuted("compile", *MATRIX)
    status = permuted.json("status")
    socket = Path(status["addresses"][0].removeprefix("unix:"))
    assert stat.S_IMODE(socket.parent.stat().st_mode) == 0o700
    assert os.getsid(status["pid"]) != os.getsid(0)
    libraries = Path(f"/proc/{status['pid']}/maps").read_text()
    assert "libnvrtc" not in libraries
    assert "libcuda" not in libraries
    socket.parent.chmod(0o777)
    assert "mode 0700" in permuted("tune", *MATRIX[:4], code=1)


def test_each_device_mask_has_its_own_daemon_even_under_a_long_path(permuted):
    deep = permuted.folder / ("long" * 40)
    deep.mkdir()
    permuted.env["XDG_RUNTIME_DIR"] = str(deep)
    permuted("explain", *MATRIX)
    assert permuted.json("status")["running"]
    permuted.env["CUDA_VISIBLE_DEVICES"] = "-2"
    assert not permuted.json("status")["running"]


def test_warm_fails_if_its_kernels_cannot_be_kept(permuted):
    (permuted.folder / "cache").mkdir()
    (permuted.folder / "cache").chmod(0o775)
    write_cases(permuted, {"dtype": "int8", "shape": [2, 3]})
    assert "chmod go-w" in permuted("warm", "cases.jsonl", "--arch", "sm_90", code=1)
    assert "chmod go-w" in permuted.start("status").communicate()[0]


def test_a_relative_nvrtc_path_reaches_the_workers(permuted):
    (permuted.folder / "mock").symlink_to(permuted.program.parent / "mock")
    permuted.env["PERMUTED_NVRTC"] = "mock/libnvrtc_old.so"
    assert permuted.json("compile", *MATRIX)["cubin_bytes"] == len("old")


def test_compile_takes_several_architectures(permuted):
    problem = ["--shape", "512,512", "--dtype", "f32", "--to", "bf16", "--arch", "sm_75,sm_90"]
    lines = permuted("compile", *problem, "--json").splitlines()
    assert [json.loads(line)["arch"] for line in lines] == ["sm_75", "sm_90"]
    assert "only one" in permuted("compile", *problem, "--save-cubin", "k.cubin", code=2)


def test_warm_takes_a_cache_directory_and_cases_as_tools_write_them(permuted):
    case = {"name": None, "dtype": "i8", "shape": [8, 8], "axes": None, "scale": {"dtype": None}}
    (permuted.folder / "cases.jsonl").write_text((json.dumps(case) + "\r") * 2)
    permuted("warm", "cases.jsonl", "--arch", "sm_90", "--cache-dir", "image")
    assert len(list(permuted.folder.glob("image/kernels/*/*"))) == 1
    for line, words in [
        ('{"shape": ' + "[" * 10**6, "nested deeper than the limit of 32"),
        ('{"dtype": "f32", "shape": [4], "bias": {"shape": [1.5]}}', "bias.shape: '1.5'"),
    ]:
        (permuted.folder / "cases.jsonl").write_text(line)
        assert words in permuted("warm", "cases.jsonl", "--arch", "sm_90", code=2)


def test_a_trailing_comma_in_a_case_file_is_placed(permuted):
    (permuted.folder / "cases.jsonl").write_text('\n{"dtype": "int8", "shape": [2, 3],}\n')
    assert "line 2: column 35: syntax error" in permuted("warm", "cases.jsonl", code=2)
