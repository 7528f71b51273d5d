"""The `permuted` command, with the NVRTC that the package would use."""

import os
import sys
from pathlib import Path

from permuted import _clients
from permuted._native import Error


def main() -> None:
    if sys.argv[1:2] == ["profile"]:
        from permuted import _profile

        return _profile.main(sys.argv[2:])
    try:
        nvrtc = _clients.find_nvrtc()
    except Error as error:
        # Most commands compile nothing.
        print(f"permuted: warning: {error}", file=sys.stderr)
        nvrtc = ""
    program = Path(__file__).parent / "lib" / "permuted"
    os.execve(program, [str(program), *sys.argv[1:]], os.environ | {"PERMUTED_NVRTC": nvrtc})


if __name__ == "__main__":
    main()
