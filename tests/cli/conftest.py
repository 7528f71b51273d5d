import json
import os
import subprocess
from pathlib import Path

import pytest

BUILD = Path(os.environ.get("PERMUTED_BUILD", Path(__file__).parents[2] / "build"))


class Permuted:
    """The program, with a private daemon and cache of the test's own, and no GPU."""

    def __init__(self, folder):
        self.folder = folder
        self.program = BUILD / "permuted"
        self.env = {k: v for k, v in os.environ.items() if k != "PERMUTED_SERVER"} | {
            "XDG_RUNTIME_DIR": str(folder),
            "PERMUTED_CACHE_DIR": str(folder / "cache"),
            "CUDA_VISIBLE_DEVICES": "-1",
        }

    def start(self, *args, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
        return subprocess.Popen([self.program, *args], cwd=self.folder, env=self.env, **pipes)

    def __call__(self, *args, code=0):
        process = self.start(*args)
        output, errors = process.communicate(timeout=300)
        assert process.returncode == code, errors
        return output if code == 0 else errors

    def json(self, *args):
        return json.loads(self(*args, "--json"))


@pytest.fixture
def permuted(tmp_path):
    program = Permuted(tmp_path)
    yield program
    for socket in tmp_path.rglob("*.sock"):
        program.start("stop", "--server", f"unix:{socket}").communicate()
