"""Permutes a batch of images through a daemon of its own, and shows the kernel cache at work."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np


class Demo:
    def __init__(self, program: Path, folder: Path) -> None:
        self.program = program
        self.folder = folder
        self.environment = os.environ | {"PERMUTED_SERVER": f"unix:{folder}/demo.sock"}

    def run(self, line: str) -> str:
        command = [str(self.program), *shlex.split(line)]
        return subprocess.check_output(command, cwd=self.folder, env=self.environment, text=True)

    def show(self, line: str) -> str:
        print(f"\n$ permuted {line}", flush=True)
        output = self.run(line)
        print(output, end="", flush=True)
        return output


def show_cache(demo: Demo) -> None:
    devices = json.loads(demo.run("status --json"))["devices"]
    if devices:
        print(f"The daemon found a GPU: {devices[0]['model']}.")
    else:
        print(
            "There is no GPU here, so kernels are compiled for an H100 and data moves on the CPU."
        )
    flags = "--dtype uint8 --axes 0,3,1,2" + ("" if devices else " --arch sm_90")
    first = demo.show(f"compile --shape 8,1080,1920,3 {flags}")
    second = demo.show(f"compile --shape 6,1080,1920,3 {flags}")
    if "cache: miss" not in first or "cache: memory" not in second:
        sys.exit("The demo expected a compile and then a cache hit.")
    print("The first request compiled a kernel. The second, for another batch size, reused it.")


def show_result(demo: Demo) -> None:
    images = np.random.default_rng().integers(0, 256, (8, 1080, 1920, 3), dtype=np.uint8)
    np.save(demo.folder / "images.npy", images)
    demo.show("run images.npy planes.npy --pattern 'b h w c -> b c h w'")
    if not np.array_equal(np.load(demo.folder / "planes.npy"), images.transpose(0, 3, 1, 2)):
        sys.exit("The result differs from NumPy's.")
    print("Every byte of the result matches NumPy's transpose.")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        demo = Demo(Path(sys.argv[1]).resolve(), Path(folder))
        demo.show("serve --detach --listen unix:demo.sock --cache-dir cache --idle-exit 60")
        try:
            show_cache(demo)
            show_result(demo)
        finally:
            demo.run("stop")


if __name__ == "__main__":
    main()
