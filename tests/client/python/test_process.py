"""The package in a process of its own, with a real daemon and the mock driver."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import MOCKS, PROGRAM, private_settings

ROOT = Path(__file__).parents[3]


def test_importing_and_host_arrays_touch_no_framework_driver_or_daemon(script, tmp_path):
    script("""
        import sys
        assert not {"numpy", "torch", "cupy", "jax", "numba"} & set(sys.modules)
        import numpy
        permuted.transpose(numpy.zeros((300, 400)))
        permuted.prepare(numpy.zeros((3, 4)), (1, 0))
        assert permuted.explain(numpy.zeros((3, 4)), (1, 0)).strategy == "host"
        assert "libcuda" not in open("/proc/self/maps").read()
    """)
    assert not list(tmp_path.iterdir())


def test_after_prepare_a_sweep_needs_no_daemon(script):
    script("""
        import os, subprocess, sys
        x = OnGpu(1 << 40, (1, 4096))
        permuted.prepare(x, "t d -> d t", ranges={0: (1, 100)})
        assert "predicted" in repr(permuted.explain(x, (1, 0)))
        assert b"Stopped" in subprocess.check_output([sys.executable, "-m", "permuted", "stop"])
        os.environ["PERMUTED_PROGRAM"] = "/nonexistent"
        for tokens in range(1, 101):
            out = OnGpu(2 << 40, (4096, tokens), stream=7)
            permuted.transpose(OnGpu(1 << 40, (tokens, 4096)), out)
        assert launches() == 100
    """)


def test_what_follows_a_ranged_axis_is_prepared_with_it(script):
    script(
        """
        import os, subprocess, sys
        cache = OnGpu(2 << 40, (8192, 8, 128))

        def call(function, tokens, **more):
            x = OnGpu(1 << 40, (tokens, 8, 128))
            slots = OnGpu(3 << 40, (tokens,), "<i8")
            function(x, (0, 1, 2), out=cache, out_pages=slots,
                     scale=OnGpu(4 << 40, (tokens, 1, 1), "<f4"), **more)
            function(x, (1, 0, 2), out=OnGpu(2 << 40, (8, tokens, 128), "<f4"), **more)

        def pad(function, rows, **more):
            out = OnGpu(2 << 40, (64, 512))
            function(OnGpu(1 << 40, (rows, 64)), (1, 0), out=out, pad_to=(512, 64), **more)

        call(permuted.prepare, 8, ranges={0: (1, 8192)})
        pad(permuted.prepare, 512, ranges={0: (1, 512)})
        subprocess.check_output([sys.executable, "-m", "permuted", "stop"])
        os.environ["PERMUTED_PROGRAM"] = "/nonexistent"
        for tokens in range(1, 8193, 37):
            call(permuted.permute, tokens)
        for rows in range(1, 513):
            pad(permuted.permute, rows)
        assert launches() == 2 * len(range(1, 8193, 37)) + 512
    """,
        PERMUTED_NVRTC=str(MOCKS / "libnvrtc_old.so"),
    )


def test_prepare_covers_a_row_pitch_and_any_count_of_pages(script):
    script(
        """
        import os, subprocess, sys

        def pitched(function, rows, **more):
            x = OnGpu(1 << 40, (rows, 100), strides=(256, 2))
            function(x, (1, 0), out=OnGpu(2 << 40, (100, rows), "<f4"), **more)

        def gather(function, count):
            cache, pages = OnGpu(1 << 40, (8192, 16, 128)), OnGpu(3 << 40, (count,), "<i4")
            function(cache, (0, 2, 1), out=OnGpu(2 << 40, (count, 128, 16)), pages=pages)

        pitched(permuted.prepare, 1, ranges={0: (1, 600)})
        gather(permuted.prepare, 4)
        subprocess.check_output([sys.executable, "-m", "permuted", "stop"])
        os.environ["PERMUTED_PROGRAM"] = os.environ["PERMUTED_NVRTC"] = "/nonexistent"
        os.dup2(os.open("warnings", os.O_CREAT | os.O_WRONLY), 2)
        for count in range(1, 601):
            pitched(permuted.permute, count)
            gather(permuted.permute, count * 13)
        assert (launches(), open("warnings").read()) == (1200, "")
    """,
        PERMUTED_NVRTC=str(MOCKS / "libnvrtc_old.so"),
    )


def test_ctrl_c_ends_prepare_among_its_shapes(script, tmp_path):
    script(
        """
        import signal, pytest
        signal.signal(signal.SIGVTALRM, signal.default_int_handler)
        x = OnGpu(1 << 40, (8, 8))
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.2)
            permuted.prepare(x, (1, 0), ranges={0: (1, 4096), 1: (1, 4096)})
    """,
        PERMUTED_NVRTC=str(MOCKS / "libnvrtc_old.so"),
    )
    assert not list(tmp_path.rglob("*.sock")), "it went on to ask for kernels"


def test_a_thread_with_no_context_is_given_none(script):
    code = """
        from permuted import tma
        x, out = OnGpu(1 << 40, (64, 64), stream=7), OnGpu(2 << 40, (64, 64), stream=9)
        permuted.prepare(x, (1, 0))
        permuted.compile('extern "C" __global__ void k() {}')["k"]
        tma.TensorDescriptor.from_tensor(x, [8, 8]).encode()
        permuted.transpose(x, out)
        assert (launches(), ctypes.CDLL("libcuda.so.1").mock_primary_context_uses()) == (1, 0)
    """
    script(code, MOCK_CUDA_NO_CONTEXT="1")


def test_the_bundled_program_finds_pythons_daemon(script):
    script(TRANSPOSE)
    output = script(f"""
        import subprocess
        for command in ("status", "stop", "stop"):
            subprocess.run(["{PROGRAM}", command])
    """)
    assert re.search(r"pid \d+.*Stopped.*No daemon was running", output, re.DOTALL)


def test_the_array_interface_of_records_is_read_by_its_fields(script):
    script("""
        import pytest

        def records(address, *descr):
            return OnGpu(address, (4,), "|V8", descr=list(descr))

        pair, holed = [("a", "<i4"), ("b", "<i4")], [("a", "<i4"), ("", "|V4")]
        permuted.copy(records(1 << 40, *pair), records(2 << 40, *pair))
        assert launches() == 1
        with pytest.raises(TypeError, match="cannot be converted"):
            permuted.copy(records(1 << 40, ("a", "<f4"), ("b", "<f4")), records(2 << 40, *pair))
        with pytest.raises(TypeError, match="outside its fields"):
            permuted.copy(records(1 << 40, *holed), records(2 << 40, *holed))
    """)


def test_ctrl_c_ends_a_wait_which_holds_no_gil(script):
    script("""
        import os, signal, socket, threading
        silent = socket.socket(socket.AF_UNIX)
        silent.bind("silent.sock")
        silent.listen()
        os.environ["PERMUTED_SERVER"] = "unix:silent.sock"

        def interrupt():
            global call
            call = silent.accept()[0]
            call.recv(1)
            os.kill(os.getpid(), signal.SIGINT)

        threading.Thread(target=interrupt).start()
        try:
            permuted.prepare(OnGpu(1 << 40, (8, 4096)), (1, 0), ranges={0: (1, 4096)})
        except KeyboardInterrupt:
            os.unlink("silent.sock")
        else:
            raise SystemExit("it was not interrupted")
    """)


TRANSPOSE = """
    try:
        permuted.transpose(OnGpu(1 << 40, (8, 8)), OnGpu(2 << 40, (8, 8)))
        permuted.settle()
        print(launches())
    except permuted.Error as error:
        print(error)
"""


def site_with(folder, **mocks):
    """As pip lays out NVIDIA's wheels."""
    places = {"cu12": "cuda_nvrtc/lib/libnvrtc.so.12", "cu13": "cu13/lib/libnvrtc.so.13"}
    for extra, mock in mocks.items():
        library = folder / "site/nvidia" / places[extra]
        library.parent.mkdir(parents=True)
        shutil.copy(MOCKS / f"libnvrtc_{mock}.so", library)
    return f"{folder}/site:{os.environ['PYTHONPATH']}"


@pytest.mark.parametrize("server", ["", "local"])
@pytest.mark.parametrize(
    ("driver", "gpu", "cubin"),
    [(13000, 90, "new"), (12040, 90, "12"), (13000, 70, "12"), (13000, 103, "12")],
)
def test_the_nvrtc_is_one_that_suits_the_driver_and_the_gpu(
    script, tmp_path, server, driver, gpu, cubin
):
    code = """
    import subprocess, sys
    command = "-m permuted compile --shape 8,8 --dtype int8 --save-cubin k.cubin"
    subprocess.check_call([sys.executable, *command.split()], stdout=subprocess.DEVNULL)
    """
    settings = {
        "PYTHONPATH": site_with(tmp_path, cu12="12", cu13="new"),
        "PERMUTED_SERVER": server,
        "MOCK_CUDA_VERSION": str(driver),
        "MOCK_CUDA_MAJOR": str(gpu // 10),
        "MOCK_CUDA_MINOR": str(gpu % 10),
    }
    assert script(TRANSPOSE + code, **settings) == "1\n"
    assert (tmp_path / "k.cubin").read_text() == cubin


def test_errors_say_what_to_install(script):
    code = "    import os; os.dup2(1, 2)" + TRANSPOSE
    assert "driver 525" in script(code, MOCK_CUDA_VERSION="11080")
    lost = {"PERMUTED_NVRTC": "/nonexistent", "PERMUTED_SERVER": "local"}
    assert "pip install 'permuted[cu12]'" in script(code, MOCK_CUDA_VERSION="12040", **lost)
    assert "pip install 'permuted[cu13]'" in script(code, **lost)
    volta = {"PERMUTED_NVRTC": str(MOCKS / "libnvrtc_new.so"), "MOCK_CUDA_MAJOR": "7"}
    assert "permuted[cu12]" in script(code, PERMUTED_SERVER="local", **volta)


@pytest.mark.parametrize(
    "call",
    [
        "permuted.transpose(x)",
        "permuted.permute(x, dtype='float16', scale=2)",
        "permuted.quantize(x, 'mxfp8')",
        "permuted.prepare(OnGpu(1 << 40, (8, 8)), ranges={0: (1, 999)})",
    ],
)
def test_python_may_exit_while_a_daemon_thread_is_in_a_call(script, call):
    code = f"""
        import threading, time, numpy
        x = numpy.ones((512, 512), "f4")

        def work():
            while True:
                {call}

        for _ in range(2):
            threading.Thread(target=work, daemon=True).start()
        time.sleep(0.1)
    """
    for _ in range(3):
        assert script(code, PERMUTED_NVRTC=str(MOCKS / "libnvrtc_old.so")) == ""


def test_a_hung_daemon_blocks_no_call(script):
    code = """
        import json, os, signal, subprocess, sys, pytest
        os.dup2(1, 2)
        permuted.prepare(OnGpu(1 << 40, (8, 8)))
        command = [sys.executable, "-m", "permuted", "status"]
        status = json.loads(subprocess.check_output([*command, "--json"]))
        os.kill(status["pid"], signal.SIGSTOP)
        try:
            named = subprocess.Popen([*command, "--server", status["addresses"][0]])
            permuted.prepare(OnGpu(1 << 40, (4096, 4096)))
            assert named.wait() == 1
        finally:
            os.kill(status["pid"], signal.SIGCONT)
    """
    output = script(code, PERMUTED_NVRTC=str(MOCKS / "libnvrtc_old.so"))
    assert output.count("hangs") == 2 and "compiling in this process" in output


def test_a_process_may_end_in_mid_fetch_and_needs_no_daemon_for_plain_calls(script):
    call = "permuted.transpose(OnGpu(1 << 40, (999, 999)), OnGpu(2 << 40, (999, 999)))\n"
    for seconds in (0, 0.003, 0.03):
        assert script(f"{call}import time; time.sleep({seconds}); print(launches())") == "1\n"
    missing = {"PERMUTED_PROGRAM": "/nonexistent", "PERMUTED_NVRTC": "/nonexistent"}
    assert script(call + "print(launches())", **missing) == "1\n"


def test_a_users_kernel_and_descriptors(script):
    script("""
        import numpy, pytest
        from permuted import tma
        source = "template <class T> __global__ void k(T* x, int n) { *x = n * STEP; }"
        program = permuted.compile(source, name_expressions="k<float>", defines={"STEP": True})
        assert (program.cache, program.log) == ("miss", "")
        program["k<float>"]((2, 2), 32, OnGpu(1 << 40, (8,)), numpy.int32(3))
        assert launches() == 1
        with pytest.raises(ValueError, match="on one GPU"):
            program["k<float>"](1, 1, numpy.zeros(3), numpy.int32(3))
        with pytest.raises(ValueError, match=r'kernel.cu\\(1\\): error: identifier "STEP"'):
            permuted.compile(source, name_expressions=["k<float>"])

        for encoded in (
            tma.create_1d_tma_descriptor(1 << 40, 1000, 64, 4),
            tma.create_2d_tma_descriptor(1 << 40, 100, 128, 8, 64, 2),
            tma.TensorDescriptor.from_tensor(OnGpu(1 << 40, (64, 64)), [8, 8]).encode(),
        ):
            assert (encoded.TMA_DESC_SIZE, encoded.tma_desc_cpu_ptr() % 128) == (128, 0)
            assert ctypes.c_uint64.from_address(encoded.tma_desc_cpu_ptr()).value == 1 << 40
    """)


def call(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    return result.stdout


def commit_a_copy(folder):
    ignored = shutil.ignore_patterns(".*", "build*", "__pycache__", "permuted.sock*")
    shutil.copytree(ROOT, folder, ignore=ignored)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init"], ["add", "."], ["commit", "--message=A copy"]):
        call(*git, *arguments)


def test_a_wheel_from_a_git_url_works_in_a_clean_environment(script, tmp_path):
    commit_a_copy(tmp_path / "repository")
    call(sys.executable, "-m", "venv", tmp_path / "venv")
    tools = tmp_path / "venv/bin"
    # Only to be quick: the same paths and flags as ./dev's let ccache supply its objects.
    cached = ["-Cbuild-dir=build", "-Ccmake.define.CMAKE_CXX_COMPILER_LAUNCHER=ccache"]
    if "PERMUTED_WERROR:BOOL=ON" in (MOCKS.parent / "CMakeCache.txt").read_text():
        cached.append("-Ccmake.define.PERMUTED_WERROR=ON")
    env = os.environ | {"PYTHONPATH": "", "TMPDIR": str(tmp_path), "CCACHE_BASEDIR": str(tmp_path)}
    env["CMAKE_BUILD_PARALLEL_LEVEL"] = str(len(os.sched_getaffinity(0)))
    env["CXX"] = "c++"
    url = f"git+file://{tmp_path}/repository"
    call(tools / "pip", "install", "--upgrade", "pip", env=env)
    call(tools / "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, *cached, url, env=env)
    [wheel] = tmp_path.glob("permuted-*.whl")
    call(tools / "pip", "install", wheel, "numpy", env=env)
    # PyTorch preloads whatever NVIDIA libraries it finds, so a second set would break it.
    assert "nvidia" not in call(tools / "pip", "list", env=env)
    call(tools / "pip", "install", f"{wheel}[cu12]", env=env)
    shutil.rmtree(tmp_path / "repository")

    on_host = "    import numpy; print(permuted.transpose(numpy.eye(1, 2)).tolist())"
    # With an older driver, a toolkit on this machine cannot stand in for the wheel's own NVRTC.
    older = {"PYTHONPATH": "", "MOCK_CUDA_VERSION": "12090"}
    assert script(on_host + TRANSPOSE, tools / "python", **older) == "[[1.0], [0.0]]\n1\n"
    watchers = "print([type(each).__name__ for each in __import__('sys').meta_path][0])"
    assert "Torch" not in call(tools / "python", "-c", watchers, env=env)
    assert "Torch" in call(tools / "python", "-c", watchers, env=env | {"PERMUTED_ACCELERATE": "1"})
    env |= private_settings(tmp_path) | older | {"LD_LIBRARY_PATH": str(MOCKS)}
    assert f"{tmp_path}/venv" in call(tools / "permuted", "status", env=env)
    [package] = tmp_path.glob("venv/lib/*/site-packages/permuted")
    assert (package / "py.typed").exists()
    for binary in (package / "lib/permuted", *package.glob("_native*.so")):
        outside = [
            line.split()[0] for line in call("ldd", binary).splitlines() if "venv" not in line
        ]
        assert not [
            name for name in outside if name.startswith(("libproto", "libfmt", "libperm", "libsec"))
        ]
