"""The `permuted` command, with the NVRTC that the package would use."""

import os
import sys

from permuted._clients import PROGRAM, nvrtc_setting


def main() -> None:
    program = str(PROGRAM)
    if sys.argv[1:2] == ["profile"]:
        from permuted import _profile

        return _profile.main(sys.argv[2:], program)
    os.execve(program, [program, *sys.argv[1:]], os.environ | {"PERMUTED_NVRTC": nvrtc_setting()})


if __name__ == "__main__":
    main()
