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


def compile_text(permuted, text, *flags, code=0):
    (permuted.folder / "k.cu").write_text(text)
    return permuted("compile", "--source", "k.cu", "--arch", "sm_90", *flags, code=code)


def test_headers_named_by_macros_are_found_and_never_stale(permuted):
    (permuted.folder / "lib/cpp").mkdir(parents=True)
    for name in ("given", "plain", "quoted", "cpp/deep"):
        (permuted.folder / f"lib/{name}.h").write_text(f"constexpr int {name[-4:]} = 1;")
    text = """
        #define PLAIN <plain.h>
        #define TEXT(...) /* A string. */ # __VA_ARGS__
        #define QUOTED(name) TEXT(name.h)
        #ifdef OTHER
        #define SYSTEM omp
        #else
        #define SYSTEM cpp  // The one in force.
        #endif
        #define IN_SYSTEM(name) \\
            <SYSTEM/name.h>
        #include GIVEN
        #include PLAIN
        #include QUOTED(quoted)
        #include IN_SYSTEM(deep)
        static_assert(iven + lain + oted + deep == 4, "it has changed");
    """
    flags = ["-I", "lib", '-DGIVEN="given.h"']
    compile_text(permuted, text, *flags)
    (permuted.folder / "lib/cpp/deep.h").write_text("constexpr int deep = 2;")
    assert "it has changed" in compile_text(permuted, text, *flags, code=2)


def test_a_file_with_two_names_is_included_once(permuted):
    (permuted.folder / "lib").mkdir()
    (permuted.folder / "lib/once.h").write_text("#pragma once\nstruct Once {};")
    (permuted.folder / "lib/user.h").write_text('#include "../lib/once.h"')
    text = '#include <lib/once.h>\n#include "lib/user.h"\nOnce once;'
    assert "cache: miss" in compile_text(permuted, text, "-I", ".")


def test_standard_headers_and_the_assemblers_report(permuted):
    text = """
        #include <cstdint>
        #include <stdint.h>
        #include <cfloat>
        #include <cmath>
        #if __has_include(<cstdio>)
        #error This source can do without it.
        #endif
        #include <cuda_fp16.h>
        static_assert(sizeof(std::uint64_t) == 8 && INT16_MAX == 32767 && FLT_MAX > 3e38f);
        extern "C" __global__ void k(int8_t* x) { *x = INT8_MIN + std::sqrt(M_PI); }
    """
    (permuted.folder / "k.cu").write_text(text)
    for options in (["--option=-Xptxas=-v"], ["--option=-Xptxas", "--option=-v"]):
        reply = permuted.json("compile", "--source", "k.cu", "--arch", "sm_90", *options)
        assert "registers" in reply["log"]
    assert "pip install" in compile_text(permuted, "#include <cub/absent.cuh>", code=2)
    assert "is the source" in compile_text(permuted, text, "--save-cubin", "./k.cu", code=2)
