"""`permuted run` on files that NumPy wrote, against NumPy and einops."""

import io
import os
import pty
import resource
import signal
import subprocess

import einops
import ml_dtypes  # noqa: F401 (it teaches NumPy the names of its types)
import numpy as np
import pytest


def random_array(shape, dtype):
    count = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.frombuffer(np.random.default_rng(0).bytes(count), dtype).reshape(shape)


def run(permuted, array, *flags, version=None):
    with (permuted.folder / "in.npy").open("wb") as file:
        np.lib.format.write_array(file, array, version)
    permuted("run", "in.npy", "out.npy", *flags)
    return np.load(permuted.folder / "out.npy")


def assert_same_bytes(result, expected):
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
    assert result.flags.c_contiguous
    assert result.tobytes() == expected.tobytes()


@pytest.mark.parametrize(
    "dtype", ["?", "i1", ">u2", "<f2", ">f4", "i8", ">c8", "c16", "V2", "M8[ns]"]
)
@pytest.mark.parametrize(("version", "order"), [((1, 0), "C"), ((2, 0), "F"), ((3, 0), "C")])
def test_every_kind_of_file(permuted, dtype, version, order):
    array = np.asarray(random_array((5, 7, 3), dtype), order=order)
    result = run(permuted, array, "--axes", "-1,0,1", version=version)
    assert_same_bytes(result, array.transpose(2, 0, 1))


@pytest.mark.parametrize("shape", [(), (0,), (4,), (0, 3), (3, 1), (301, 203)])
def test_up_to_a_matrix_needs_no_axes(permuted, shape):
    array = random_array(shape, "f4")
    assert_same_bytes(run(permuted, array), array.T)


@pytest.mark.parametrize(
    ("pattern", "sizes"),
    [
        ("b c (h p) (w q) -> b (h w) (c p q)", {"p": 4, "q": 2}),
        ("b ... w -> w (...) b", {}),
        ("... -> (...)", {}),
        ("b c h w -> 1 b () (c r) w h 2", {"r": 3}),
        ("(b 1) c höhe w->höhe b c w", {"höhe": 8}),
    ],
)
def test_patterns_follow_einops(permuted, pattern, sizes):
    array = np.asfortranarray(random_array((2, 3, 8, 6), "i2"))
    flags = [f"--size={name}={size}" for name, size in sizes.items()]
    expected = einops.repeat(array, pattern, **sizes)
    assert_same_bytes(run(permuted, array, "--pattern", pattern, *flags), expected)


def test_through_a_named_daemon(permuted):
    permuted("serve", "--detach", "--listen", "unix:named.sock")
    array = np.asfortranarray(random_array((300, 5, 1001), "f4"))
    result = run(permuted, array, "--axes", "(1, 2, 0)", "--server", "unix:named.sock")
    assert_same_bytes(result, array.transpose(1, 2, 0))
    assert permuted.json("status", "--server", "unix:named.sock")["requests"] == 2


def test_a_move_stays_on_the_cpu_unless_a_gpu_is_named(permuted):
    np.save(permuted.folder / "in.npy", np.eye(2))
    output, errors = permuted.start("run", "in.npy", "out.npy").communicate()
    assert "on cpu" in output
    assert errors == ""
    assert "there is no 'cuda:0'" in permuted("run", "in.npy", "x.npy", "--device", "cuda", code=1)


def test_a_file_may_replace_itself(permuted):
    array = random_array((40, 50), "u1")
    np.save(permuted.folder / "same.npy", array)
    permuted("run", "same.npy", "same.npy")
    assert_same_bytes(np.load(permuted.folder / "same.npy"), array.T)


def saved(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


GOOD = saved(np.zeros((6, 10), "f4"))


@pytest.mark.parametrize(
    ("contents", "flags", "words"),
    [
        (GOOD[:-1], [], "needs 240 bytes of data, but it has 239"),
        (GOOD[:50], [], "ends within its header"),
        (GOOD[:7], [], "ends within its header"),
        (b"", [], "not a .npy file"),
        (b"PK\3\4", [], ".npz"),
        (GOOD.replace(b"\1\0", b"\7\0", 1), [], "version 7"),
        (GOOD.replace(b"(6, 10)", b"(6, -1)"), [], "negative"),
        (GOOD.replace(b"'shape'", b"'shaep'"), [], "unknown key 'shaep'"),
        (GOOD.replace(b"False", b"Maybe"), [], "malformed"),
        (saved(np.zeros(2, "i4,f8")), [], "it has 12 bytes"),
        (saved(np.array(["odd"])), [], "it has 12 bytes"),
        (GOOD, ["--axes", "0,0"], "axis 0 is repeated"),
        (GOOD, ["--pattern", "a (b c) -> a b c", "--size", "c=3"], "does not divide"),
        (GOOD, ["--device", "tpu"], "device: 'tpu'"),
    ],
)
def test_bad_input_is_named_and_the_old_output_is_kept(permuted, contents, flags, words):
    (permuted.folder / "in.npy").write_bytes(contents)
    (permuted.folder / "out.npy").write_bytes(GOOD)
    assert words in permuted("run", "in.npy", "out.npy", *flags, code=2)
    assert (permuted.folder / "out.npy").read_bytes() == GOOD
    assert {path.name for path in permuted.folder.iterdir()} == {"in.npy", "out.npy"}


def test_a_full_disk_leaves_no_output(permuted):
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    np.save(permuted.folder / "in.npy", np.eye(100))
    process = permuted.start("run", "in.npy", "out.npy", preexec_fn=limit_files)
    assert "cannot reserve" in process.communicate()[1]
    assert [path.name for path in permuted.folder.iterdir()] == ["in.npy"]


def test_a_file_past_4_gib_shows_progress_on_a_terminal(permuted):
    shape = (65537, 65539)
    source = np.lib.format.open_memmap(permuted.folder / "in.npy", "w+", "u1", shape)
    rows, columns = np.random.default_rng(0).integers(0, shape, (2000, 2)).T
    source[rows, columns] = 7
    source[-1] = random_array(shape[1], "u1")
    terminal, child_end = pty.openpty()
    try:
        assert permuted.start("run", "in.npy", "out.npy", stderr=child_end).wait() == 0
        os.close(child_end)
        assert b"working [" in os.read(terminal, 4096)
        result = np.load(permuted.folder / "out.npy", mmap_mode="r")
        assert np.array_equal(result[columns, rows], source[rows, columns])
        assert np.array_equal(result[:, -1], source[-1])
        assert np.array_equal(result[-1], source[:, -1])
    finally:
        for path in permuted.folder.glob("*.npy"):
            path.unlink()


@pytest.mark.parametrize("name", ["-", "/dev/stdout", "/dev/fd/1"])
def test_standard_output_gets_the_array_alone_and_is_not_replaced(permuted, name):
    array = random_array((3, 4), "i4")
    (permuted.folder / "log").write_bytes(b"KEEP")
    with (permuted.folder / "log").open("ab") as log:
        process = permuted.start("run", "-", name, stdin=subprocess.PIPE, stdout=log, text=False)
        process.communicate(saved(array))
    assert (permuted.folder / "log").read_bytes() == b"KEEP" + saved(array.T.copy())


def test_messages_never_land_in_the_output_when_stderr_is_closed(permuted):
    array = random_array((3, 4), "i4")
    np.save(permuted.folder / "same.npy", array)
    permuted.start("run", "same.npy", "same.npy", preexec_fn=lambda: os.close(2)).communicate()
    assert_same_bytes(np.load(permuted.folder / "same.npy"), array.T)


@pytest.mark.parametrize(
    "name", ["bfloat16", "float8_e4m3fn", "float32", "double", "intc", "?", "f", "=i2", "c8"]
)
def test_a_header_may_spell_its_type_as_np_load_reads_it(permuted, name):
    array = random_array((3, 5), np.dtype(name))
    with (permuted.folder / "in.npy").open("wb") as file:
        header = {"descr": name, "fortran_order": False, "shape": array.shape}
        np.lib.format.write_array_header_1_0(file, header)
        file.write(array.tobytes())
    permuted("run", "in.npy", "out.npy")
    assert_same_bytes(np.load(permuted.folder / "out.npy"), array.T)


def test_a_link_to_a_new_file_is_followed(permuted):
    (permuted.folder / "out.npy").symlink_to("target.npy")
    run(permuted, np.eye(2))
    assert np.array_equal(np.load(permuted.folder / "target.npy"), np.eye(2))


PADDED = np.dtype({"names": ["a", "b"], "formats": ["u1", ">i4"], "offsets": [0, 4]})
NESTED = np.dtype([(("title", 'it\'s "x"'), [("a", "<i2", (2,))]), ("\u6e29\u5ea6", "<f4")])


@pytest.mark.filterwarnings("ignore:Stored array in format 3.0")
@pytest.mark.parametrize("dtype", ["<U4", ">U1", "i4,f4", [("caf\xe9", "u2")], PADDED, NESTED])
def test_text_and_records_are_moved(permuted, dtype):
    array = random_array((3, 5), dtype)
    result = run(permuted, array)
    assert result.dtype == array.dtype
    raw = f"V{array.itemsize}"
    assert result.view(raw).tobytes() == np.load(permuted.folder / "in.npy").view(raw).T.tobytes()


@pytest.mark.parametrize("to", ["float32", "float64"])
def test_big_endian_numbers_are_cast_by_value(permuted, to):
    array = np.arange(6.0).reshape(2, 3)
    np.save(permuted.folder / "scale.npy", np.array([1, 2, 3], ">f4"))
    assert_same_bytes(run(permuted, array.astype(">f8"), "--to", to), array.T.astype(to))
    assert_same_bytes(run(permuted, array, "--scale", "scale.npy"), (array * [1, 2, 3]).T.copy())
    conjugated = run(permuted, (array * 1j + 1).astype(">c8"), "--conjugate=false", "--conjugate")
    assert np.array_equal(conjugated, 1 - array.T * 1j)


def test_plain_memory_means_c_order_whatever_the_files(permuted):
    array = random_array((2, 200, 7), "u1")
    packed = np.asfortranarray(run(permuted, array, "--destination-layout", "blocked_scales"))
    unpacked = run(permuted, packed, "--layout", "blocked_scales", "--shape", "2,200,7")
    assert_same_bytes(unpacked, array)

    square = random_array((3, 4, 4), "u1")
    np.save(permuted.folder / "pages.npy", [1])
    flags = ["--axes", "0,2,1", "--in-place", "--pages", "pages.npy"]
    turned = run(permuted, np.asfortranarray(square), *flags)
    assert_same_bytes(turned, np.stack([square[0], square[1].T, square[2]]))


def test_a_file_is_replaced_only_if_all_of_it_was_read(permuted):
    several = saved(np.eye(2)) * 3
    (permuted.folder / "f.npy").write_bytes(several)
    (permuted.folder / "link.npy").symlink_to("f.npy")
    np.save(permuted.folder / "x.npy", np.eye(2))
    for output in ("f.npy", "link.npy"):
        assert "320 extra bytes" in permuted("run", "f.npy", output, code=2)
    with (permuted.folder / "f.npy").open("rb") as file:
        file.seek(320)
        assert "320 extra bytes" in permuted.start("run", "-", "f.npy", stdin=file).communicate()[1]
    assert (permuted.folder / "f.npy").read_bytes() == several
    assert "extra bytes" in permuted("run", "x.npy", "x.npy", "--layout", "2:3", code=2)
    permuted("run", "f.npy", "first.npy")
    permuted("run", "x.npy", "x.npy")


@pytest.mark.parametrize("name", ["w.safetensors", "w.NPZ", "w.pt", "w.h5"])
def test_another_formats_name_is_refused(permuted, name):
    np.save(permuted.folder / "x.npy", np.eye(2))
    assert "only NumPy's .npy" in permuted("run", "x.npy", name, code=2)
    assert not (permuted.folder / name).exists()
    permuted("run", "x.npy", name + ".bin")
    assert "--in-place" in permuted("run", "x.npy", "y.npy", "--in-place=maybe", code=2)
