import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import permuted

PROGRAM = Path(permuted.__file__).parent / "lib" / "permuted"
MOCKS = PROGRAM.resolve().parent / "mock"


def stop_daemons(folder):
    for socket in folder.rglob("*.sock"):
        subprocess.run([PROGRAM, "stop", "--server", f"unix:{socket}"], capture_output=True)


def private_settings(folder):
    return {"XDG_RUNTIME_DIR": str(folder), "PERMUTED_CACHE_DIR": str(folder / "cache")}


@pytest.fixture(scope="session", autouse=True)
def own_daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("daemon")
    os.environ.pop("PERMUTED_SERVER", None)
    os.environ.update(private_settings(folder))
    yield
    stop_daemons(folder)


# Stands for an array on the mock driver's GPU, which never touches its memory.
PRELUDE = """
import ctypes, permuted

class OnGpu:
    def __init__(self, address, shape, typestr="<f2", **more):
        interface = dict(data=(address, False), shape=shape, typestr=typestr)
        self.__cuda_array_interface__ = interface | more

def launches():
    return ctypes.CDLL("libcuda.so.1").mock_launch_count()
"""


@pytest.fixture
def script(tmp_path):
    """Runs code in a new process with the mock driver and its own daemon. Returns its output."""

    def run(code, python=sys.executable, **settings):
        env = os.environ | private_settings(tmp_path) | {"LD_LIBRARY_PATH": str(MOCKS)} | settings
        command = [python, "-B", "-c", PRELUDE + textwrap.dedent(code)]
        result = subprocess.run(
            command, env=env, cwd=tmp_path, capture_output=True, text=True, timeout=120
        )
        assert result.returncode == 0, result.stderr
        return result.stdout

    yield run
    stop_daemons(tmp_path)


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    """For PyTorch."""
    if request.param == "cuda" and not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("there is no GPU")
    return request.param


@pytest.fixture(autouse=True)
def skip_at_a_missing_jit_trace(monkeypatch):
    """The newest releases of PyTorch have none."""
    torch = sys.modules.get("torch")
    if torch is not None and not hasattr(torch.jit, "trace"):
        reason = "this PyTorch has no torch.jit.trace"
        monkeypatch.setattr(torch.jit, "trace", lambda *_, **__: pytest.skip(reason), raising=False)
