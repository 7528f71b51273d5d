"""A command destroys only what it was told to replace: each output against each hazard."""

import os
import shutil
import signal
import socket
import stat

import numpy as np
import pytest

SMALL = "--shape 8,8 --dtype int8 --arch sm_90"
PAGED = "--axes 0,1 --pages pages.npy --destination-pages slots.npy"
SCALED = "--scale scale.npy --bias bias.npy"
# For each output: its command, its kind of file, and the inputs that it must not replace.
OUTPUTS = {
    "run": (f"run x.npy OUT {PAGED} {SCALED} --onto onto.npy", "npy", "x pages slots scale bias"),
    "evaluate": ("evaluate x*s OUT x=x.npy s=scale.npy", "npy", "x scale"),
    "dequantize": ("dequantize q OUT", "npy", "q/data q/scales q/data_t q/quantization.json"),
    "cubin": (f"compile {SMALL} --scale scale.npy --save-cubin OUT", "cubin", "scale"),
    "source": (f"compile {SMALL} --bias bias.npy --save-source OUT", "source", "bias"),
    "own cubin": ("compile --source k.cu --arch sm_90 --save-cubin OUT", "cubin", "k.cu k.cuh"),
    "tma": ("tma --dtype fp16 --shape 64,64 --block 8,64 --save-source OUT", "source", ""),
    "svg": ("layout (8,8):(8,1) --svg OUT", "svg", ""),
    "pack": ("warm a.jsonl b.jsonl --arch sm_90 --pack OUT", "pack", "a.jsonl b.jsonl"),
}
USERS_OWN = {
    "notes.txt": b"Mine.\n",
    "mine.cu": b"#include <cstdio>\n",
    "mine.svg": b'<svg xmlns="http://www.w3.org/2000/svg"></svg>\n',
    "mine.jsonl": b'{"dtype": "int8", "shape": [2, 3]}\n',
    "program": b"\x7fELF" + bytes(60),
}
each_output = pytest.mark.parametrize("name", OUTPUTS)


def words(name, output):
    return [output if word == "OUT" else word for word in OUTPUTS[name][0].split()]


def files_in(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


@pytest.fixture
def work(permuted):
    """A folder with every input. The cache and the daemon lie outside it."""
    folder = permuted.folder = permuted.folder / "work"
    folder.mkdir()
    permuted.env["PERMUTED_SERVER"] = "local"
    arrays = {"x": np.ones((8, 8), "f4"), "onto": np.zeros((8, 8), "f4")}
    arrays |= {"scale": np.ones(8, "f4"), "bias": np.ones(8, "f4")}
    for name, array in (arrays | {"pages": np.arange(3), "slots": np.arange(3)}).items():
        np.save(folder / name, array)
    (folder / "k.cu").write_text('#include "k.cuh"\n__global__ void k() {}')
    (folder / "k.cuh").write_text("// A header.")
    for name, contents in USERS_OWN.items():
        (folder / name).write_bytes(contents)
    for name in ("a.jsonl", "b.jsonl"):
        shutil.copy(folder / "mine.jsonl", folder / name)
    permuted("quantize", "x.npy", "q", "--recipe", "fp8_row", "--columns")
    return folder


@each_output
def test_it_replaces_no_input_under_any_name(permuted, work, name):
    inputs = [each if "." in each else f"{each}.npy" for each in OUTPUTS[name][2].split()]
    aliases = []
    for number, path in enumerate(inputs):
        os.link(work / path, work / f"hard{number}.npy")
        (work / f"soft{number}.npy").symlink_to(path)
        aliases += [path, f"../work/{path}", f"hard{number}.npy", f"soft{number}.npy"]
    before = files_in(work)
    for alias in [*aliases, "q", "x.npy/y.npy", "absent/y.npy"]:
        assert alias in permuted(*words(name, alias), code=2)
    assert files_in(work) == before


@each_output
def test_it_replaces_only_its_own_kind(permuted, work, name):
    kinds = {kind: other for other, (_, kind, _) in OUTPUTS.items()}
    for kind, other in kinds.items():
        permuted(*words(other, f"made.{kind}"))
    own = f"made.{OUTPUTS[name][1]}"
    before = files_in(work)
    for path in {*USERS_OWN, *(f"made.{kind}" for kind in kinds)} - {own}:
        assert "so it is not replaced" in permuted(*words(name, path), code=2)
    assert files_in(work) == before

    (work / "empty").touch()
    (work / own).chmod(0o640)
    for path in (own, "empty"):
        permuted(*words(name, path))
    assert (work / own).read_bytes() == (work / "empty").read_bytes()
    assert stat.S_IMODE((work / own).stat().st_mode) == 0o640


@each_output
def test_a_private_input_gives_a_private_output(permuted, work, name):
    for path in work.rglob("*.*"):
        path.chmod(0o600)
    permuted(*words(name, "new"))
    is_private = (work / "new").stat().st_mode & 0o077 == 0
    assert is_private == bool(OUTPUTS[name][2])


NEEDS_A_DAEMON = [name for name in OUTPUTS if name not in ("tma", "svg")]


@pytest.mark.parametrize("name", [*NEEDS_A_DAEMON, "quantize", "quantize anew"])
@pytest.mark.parametrize("ending", [None, signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_failure_or_an_interrupt_leaves_all_as_it_was(permuted, work, name, ending):
    if name in OUTPUTS:
        permuted(*(command := words(name, "old")))
    else:
        folder = "q" if name == "quantize" else "new/folder"
        command = ["quantize", "x.npy", folder, "--recipe", "mxfp8", "--columns"]
    before = files_in(work), sorted(work.rglob("*"))
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(work.parent / "silent"))
        server.listen()
        permuted.env |= {"PERMUTED_SERVER": "unix:../silent", "PERMUTED_CONNECT_TIMEOUT": "0.01"}
        process = permuted.start(*command)
        with server.accept()[0] as call:
            call.recv(1)
            if ending:
                process.send_signal(ending)
                assert process.wait(60) == -ending
    assert process.wait(60) != 0
    assert (files_in(work), sorted(work.rglob("*"))) == before


def test_two_outputs_cannot_share_a_file(permuted, work):
    (work / "link").symlink_to("both")
    flags = f"compile {SMALL} --save-cubin both --save-source link".split()
    assert "named for two outputs" in permuted(*flags, code=2)
    assert not (work / "both").exists()


def test_an_array_may_replace_itself_only_if_all_of_it_is_read(permuted, work):
    np.save(work / "x.npy", x := np.arange(64).reshape(8, 8))
    for flags in ("--pages pages.npy", "--pages pages.npy --destination-pages slots.npy"):
        permuted("run", "x.npy", "x.npy", "--axes", "0,1", *flags.split(), code=2)
    permuted("run", "x.npy", "x.npy")
    np.testing.assert_array_equal(np.load(work / "x.npy"), x.T)


def test_quantize_replaces_only_a_folder_of_its_own(permuted, work):
    np.save(work / "data.npy", np.arange(3))
    np.save(work / "q/scales_t.npy", np.ones((2, 32), "f4"))
    before = files_in(work)
    assert "data.npy" in permuted("quantize", "x.npy", ".", "--recipe", "mxfp8", code=2)
    part = ("quantize", "q/scales_t.npy", "q", "--recipe", "mxfp8", "--columns")
    assert "scales_t.npy" in permuted(*part, code=2)
    assert files_in(work) == before
    (work / "q/scales_t.npy").unlink()
    permuted("quantize", "x.npy", "q", "--recipe", "mxfp8", "--columns")
    assert "mxfp8" in (work / "q/quantization.json").read_text()


@pytest.mark.parametrize("server", ["local", ""])
def test_the_cache_shows_others_nothing_of_a_users_source(permuted, work, server):
    permuted.env["PERMUTED_SERVER"] = server
    permuted("compile", "--source", "k.cu", "--arch", "sm_90")
    entries = [path for path in (work.parent / "cache").glob("*/*/*") if path.stat().st_size]
    assert [path.stat().st_mode & 0o077 for path in entries] == ([] if server else [0])
