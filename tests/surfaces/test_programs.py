"""Programs that follow the manual, built from their source against today's library."""

import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ.get("PERMUTED_BUILD", ROOT / "build"))
PROGRAMS = Path(__file__).with_name("programs")
RESULT = "1 4\n20 50\n300 600\n"


def output_of(compiler, source, folder):
    headers = [f"-I{ROOT}/{name}/include" for name in ("core", "client")]
    library = [f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-lpermuted"]
    subprocess.check_call([*compiler, *headers, PROGRAMS / source, "-o", folder / "a", *library])
    env = os.environ | {"PERMUTED_CONNECT_TIMEOUT": "0"}
    return subprocess.check_output([folder / "a"], text=True, cwd=folder, env=env)


def test_a_c_program(tmp_path):
    assert output_of(["cc"], "users.c", tmp_path) == RESULT + "refused\n" + "read\n" * 4


def test_a_cpp_program(tmp_path):
    output = output_of(["c++", "-std=c++17"], "users.cpp", tmp_path)
    assert output == RESULT + "3 2 overlaps\n" + "refused\n" * 4


def test_a_binary_of_another_release_cannot_load_the_library():
    version = subprocess.check_output([BUILD / "permuted", "--version"], text=True).split()[1]
    dynamic = subprocess.check_output(["readelf", "--dynamic", BUILD / "libpermuted.so"], text=True)
    assert f"[libpermuted.so.{version.rpartition('.')[0]}]" in dynamic
