"""check_wheel.py WHEEL SYSROOT: checks a portable wheel, and runs it on the sysroot's old glibc."""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

MAX_BYTES = 25_000_000
OWN_SYMBOL = re.compile(r"permuted|PyInit__native|.* for permuted::Error")
SYSTEM_LIBRARY = re.compile(r"lib(c|m|dl|rt|pthread|gcc_s|permuted)\.so|ld-linux")
PERMUTES = """
import os, numpy, permuted
assert os.confstr("CS_GNU_LIBC_VERSION") == "glibc 2.28"
assert permuted.transpose(numpy.eye(1, 2)).tolist() == [[1], [0]]
assert permuted.explain(numpy.empty((4096, 4096), "f2"), arch="sm_90").predicted_share > 0.9
"""


def output_of(*command: str | Path, env: dict[str, str] | None = None) -> str:
    return subprocess.run(command, env=env, check=True, stdout=subprocess.PIPE, text=True).stdout


def require(is_true: object, fault: str) -> None:
    if not is_true:
        raise SystemExit(f"check_wheel: {fault}")


def check_isolation(library: Path) -> None:
    """What Python loads may share no symbol and no library with other packages."""
    symbols = output_of("nm", "--dynamic", "--defined-only", "--demangle", library).splitlines()
    foreign = [line for line in symbols if not OWN_SYMBOL.match(line.split(maxsplit=2)[2])]
    require(not foreign, f"{library.name} exports {foreign[:5]}")
    needed = output_of("patchelf", "--print-needed", library).split()
    require(all(map(SYSTEM_LIBRARY.match, needed)), f"{library.name} needs {needed}")
    folders = output_of("patchelf", "--print-rpath", library).strip()
    require(folders in ("$ORIGIN", "$ORIGIN/lib"), f"{library.name} looks in {folders}")


def check_on_old_glibc(site: Path, sysroot: Path) -> None:
    """This copy of the daemon is pointed at the old loader, so that its workers use that too."""
    [loader] = {path.resolve() for path in (sysroot / "lib64").glob("ld-linux*")}
    old = [str(loader), "--library-path", f"{sysroot}/lib64:{sys.prefix}/lib"]
    program = site / "permuted/lib/permuted"
    subprocess.run(["patchelf", "--set-interpreter", loader, program], check=True)
    rpath = f"$ORIGIN:{sysroot}/lib64:{sys.prefix}/lib"
    subprocess.run(["patchelf", "--force-rpath", "--set-rpath", rpath, program], check=True)
    (site / "run").mkdir()
    env = os.environ | {"PYTHONPATH": str(site), "XDG_RUNTIME_DIR": str(site / "run")}
    env |= {"PERMUTED_CACHE_DIR": f"{site}/cache", "PERMUTED_SERVER": ""}
    problem = ["--shape", "4096x4096", "--dtype", "fp16", "--arch", "sm_90", "--json"]
    try:
        output_of(*old, sys.executable, "-c", PERMUTES, env=env)
        module = [*old, sys.executable, "-m", "permuted"]
        caches = [
            json.loads(output_of(*module, "compile", *problem, *more, env=env))["cache"]
            for more in ([], [], ["--server", "local"])
        ]
        require(caches == ["miss", "memory", "disk"], f"the daemon's answers were {caches}")
    finally:
        subprocess.run([program, "stop"], env=env, check=False)


def main() -> None:
    wheel, sysroot = map(Path, sys.argv[1:])
    require(wheel.stat().st_size < MAX_BYTES, f"it has {wheel.stat().st_size} bytes")
    with tempfile.TemporaryDirectory() as folder:
        site = Path(folder)
        install = sys.executable, "-m", "pip", "install", "--quiet", "--target", site
        output_of(*install, f"{wheel}[cu12]", "numpy")
        for library in [*site.glob("permuted/_native*.so"), site / "permuted/lib/libpermuted.so"]:
            check_isolation(library)
        require(any(site.glob("permuted/notices/protobuf/*")), "it has no notices")
        check_on_old_glibc(site, sysroot)
    print(f"{wheel.name}: {wheel.stat().st_size / 1e6:.1f} MB, and it runs on glibc 2.28")


if __name__ == "__main__":
    main()
