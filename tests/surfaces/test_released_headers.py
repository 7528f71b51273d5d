"""Programs that were built against a release's headers, with today's library."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ.get("PERMUTED_BUILD", ROOT / "build"))
PROGRAMS = Path(__file__).with_name("programs")
RESULT = "1 4\n20 50\n300 600\n"
CPP_RESULT = RESULT + "3 2 overlaps\n" + "refused\n" * 4


@pytest.fixture(params=sorted((ROOT / "tests/data/headers").iterdir()), ids=lambda path: path.name)
def released(request):
    return request.param


@pytest.fixture
def today(tmp_path):
    for folder in ("core", "client"):
        shutil.copytree(ROOT / folder / "include", tmp_path / "today", dirs_exist_ok=True)
    return tmp_path / "today"


def output_of(source, headers, folder):
    compiler = ["cc"] if source.suffix == ".c" else ["c++", "-std=c++20"]
    library = [f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-lpermuted"]
    program = folder / "program"
    subprocess.check_call([*compiler, f"-I{headers}", f"-I{ROOT}", source, "-o", program, *library])
    env = os.environ | {"PERMUTED_CONNECT_TIMEOUT": "0"}
    return subprocess.check_output([program], text=True, cwd=folder, env=env)


def text_of(headers, pattern):
    text = "".join(path.read_text() for path in sorted(headers.glob(f"permuted/{pattern}")))
    return re.sub(r"/\*.*?\*/|//[^\n]*", "", text, flags=re.DOTALL)


def c_layouts(headers, folder):
    """For each struct, the offset and size of each field, and its own size under "sizeof"."""
    lines = ["#include <permuted/permuted.h>", "#include <stdio.h>", "int main(void) {"]
    for body, name in re.findall(r"\{([^{}]*)\} (permuted_\w+);", text_of(headers, "*.h")):
        lines.append(f'printf("{name} sizeof 0 %zu\\n", sizeof({name}));')
        for field in re.findall(r"(\w+)(?:\[\d+\])?;", body):
            place = f"offsetof({name}, {field}), sizeof((({name}*)0)->{field})"
            lines.append(f'printf("{name} {field} %zu %zu\\n", {place});')
    (folder / "probe.c").write_text("\n".join([*lines, "}"]))
    layouts = {}
    for line in output_of(folder / "probe.c", headers, folder).splitlines():
        name, field, offset, size = line.split()
        layouts.setdefault(name, {})[field] = (int(offset), int(size))
    return layouts


def misread_c_structs(old, new):
    """A new field must lie past the old struct's end, since old programs leave padding unset."""
    faults = set()
    for name, fields in old.items():
        end = fields["sizeof"][1]
        added = [offset for field, (offset, _) in new[name].items() if field not in fields]
        moved = any(new[name].get(f) != place for f, place in fields.items() if f != "sizeof")
        if moved or (added and ("struct_size" not in fields or min(added) < end)):
            faults.add(name)
    return faults


def cpp_layouts(headers, folder):
    """The size and the number of members of each type, by the name that symbols know it by."""
    definition = r"^(?:struct|class) (?:PERMUTED_EXPORT |alignas\S+ |\[\[\S+ )?(\w+) [:{]"
    lines = ["#include <iostream>", '#include "tests/surfaces/members.hpp"']
    lines += [f"#include <permuted/{path.name}>" for path in headers.glob("permuted/*.hpp")]
    lines.append("""template <class T> void show() {
      std::cout << typeid(T).name() << ' ' << sizeof(T);
      if constexpr (std::is_aggregate_v<T>) std::cout << ',' << permuted::test::count_members<T>();
      std::cout << '\\n';
    }""")
    names = re.findall(definition, text_of(headers, "*.hpp"), re.MULTILINE)
    lines += ["int main() {", *(f"show<permuted::{name}>();" for name in names), "}"]
    (folder / "probe.cpp").write_text("\n".join(lines))
    return dict(map(str.split, output_of(folder / "probe.cpp", headers, folder).splitlines()))


def symbols_needed(headers, folder):
    """By released.cpp, which calls each function that takes a struct that has changed."""
    compiled = folder / "released.o"
    subprocess.check_call(
        ["c++", "-std=c++20", f"-I{headers}", "-c", PROGRAMS / "released.cpp", "-o", compiled]
    )
    return set(
        subprocess.check_output(["nm", "--undefined-only", "-j", compiled], text=True).split()
    )


def misread_cpp_structs(released, today, folder):
    """One that has changed is safe only if old and new programs pass it to different symbols."""
    old, new = cpp_layouts(released, folder), cpp_layouts(today, folder)
    assert len(old) > 20
    before, after = symbols_needed(released, folder), symbols_needed(today, folder)
    faults = set()
    for name in old:
        takers = {each for each in before if name.removeprefix("N8permuted")[:-1] in each}
        if new.get(name) != old[name] and (not takers or takers & after):
            faults.add(name)
    return faults


def test_a_c_program_runs_with_no_rebuild(released, tmp_path):
    assert output_of(PROGRAMS / "released.c", released, tmp_path) == RESULT + "read\n" * 4


def test_a_cpp_program_builds_unchanged(today, tmp_path):
    assert output_of(PROGRAMS / "released.cpp", today, tmp_path) == CPP_RESULT


def test_an_old_cpp_binary_runs_with_no_rebuild(released, today, tmp_path):
    assert misread_cpp_structs(released, today, tmp_path) == set()
    assert output_of(PROGRAMS / "released.cpp", released, tmp_path) == CPP_RESULT


def test_c_structs_only_grow_at_their_ends(released, today, tmp_path):
    old = c_layouts(released, tmp_path)
    assert len(old) > 10
    assert misread_c_structs(old, c_layouts(today, tmp_path)) == set()


def test_a_field_that_hides_in_padding_is_noticed(released, tmp_path):
    grown = shutil.copytree(released, tmp_path / "grown")
    for name, last, added in (
        ("permuted.h", "int in_place;", "int added;"),
        ("permutation.hpp", "bool in_place = false;", "bool added = false;"),
    ):
        path = grown / "permuted" / name
        path.write_text(path.read_text().replace(last, last + added))

    in_c = misread_c_structs(c_layouts(released, tmp_path), c_layouts(grown, tmp_path))
    in_cpp = misread_cpp_structs(released, grown, tmp_path)
    assert (in_c, in_cpp) == ({"permuted_permutation"}, {"N8permuted11PermutationE"})
