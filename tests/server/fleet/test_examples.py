"""The clients in examples/rpc, set up as they say. They need a GPU."""

import shutil
import subprocess
import sys

import pytest
from processes import ROOT

pytestmark = pytest.mark.skipif(not shutil.which("nvidia-smi"), reason="there is no GPU")


@pytest.mark.parametrize(
    ("name", "library"), [("launch", "cuda.bindings"), ("execute_ipc", "torch")]
)
def test_it_checks_its_result(start, folder, name, library):
    pytest.importorskip(library)
    own = shutil.copytree(ROOT / "examples/rpc", folder / "rpc")
    flags = [
        f"-I{ROOT}/proto/permuted/v1",
        "--python_out=.",
        "--grpc_python_out=.",
        "kernel_service.proto",
    ]
    subprocess.run([sys.executable, "-m", "grpc_tools.protoc", *flags], cwd=own, check=True)
    daemon = start(env={"CUDA_VISIBLE_DEVICES": None})
    subprocess.run([sys.executable, f"{name}.py", f"unix:{daemon.socket}"], cwd=own, check=True)
