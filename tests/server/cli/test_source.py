"""`permuted compile --source`."""

KERNEL = """#include "near.cuh"
#include <far.cuh>
// caf\xe9
template <int N> __global__ void fill(int* x) { *x = N + NEAR + FAR + GIVEN + FLAG; }
"""


def test_a_file_with_its_headers_defines_and_names(permuted):
    for folder in ("source", "include"):
        (permuted.folder / folder).mkdir()
    (permuted.folder / "include/far.cuh").write_text("#define FAR 2")
    near = permuted.folder / "source/near.cuh"
    near.write_text("#define NEAR 1")
    source = permuted.folder / "source/fill.cu"
    command = ["compile", "--source", "source/fill.cu", "--arch", "sm_90", "-I", "include"]
    command += ["-D", "GIVEN=3", "-DFLAG", "--name", "fill<4>", "--option=--use_fast_math"]

    source.write_text(KERNEL, encoding="utf-8")
    first = permuted.json(*command, "--save-cubin", "fill.cubin")
    assert (first["cache"], first["lowered_names"]) == ("miss", {"fill<4>": "_Z4fillILi4EEvPi"})
    assert (permuted.folder / "fill.cubin").read_bytes().startswith(b"\x7fELF")
    for encoding in ("utf-8-sig", "latin-1"):
        source.write_text(KERNEL, encoding=encoding)
        assert permuted.json(*command)["cache"] == "memory"
    source.write_text(KERNEL, encoding="utf-16")
    assert "UTF-16" in permuted(*command, code=2)

    source.write_text(KERNEL, encoding="utf-8", newline="\r\n")
    near.write_text("\n#define NEAR oops")
    assert 'fill.cu(4): error: identifier "oops"' in permuted(*command, code=2)


def test_a_source_and_a_problem_do_not_mix(permuted):
    assert "No such file" in permuted("compile", "--source", "absent.cu", code=2)
    assert "--shape" in permuted("compile", "--source", "a.cu", "--shape", "4,4", code=2)
    assert "--source" in permuted("compile", "--shape", "4,4", "--dtype", "i8", "-DX", code=2)
    assert "--dtype" in permuted("compile", "--shape", "4,4", code=2)
