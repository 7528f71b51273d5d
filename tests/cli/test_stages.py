"""Casts, padding and pages in `permuted run`: in its own process, and through Execute."""

import ml_dtypes
import numpy as np
import pytest


@pytest.fixture(params=["here", "daemon"])
def run(request, permuted):
    server = ["--server", "unix:named.sock"] if request.param == "daemon" else []
    if server:
        permuted("serve", "--detach", "--listen", server[1])

    def call(array, *flags, **operands):
        for name, operand in operands.items():
            np.save(permuted.folder / name, operand)
            flags += (f"--{name.replace('_', '-')}", f"{name}.npy")
        np.save(permuted.folder / "in.npy", array)
        permuted("run", "in.npy", "out.npy", *flags, *server)
        return np.load(permuted.folder / "out.npy")

    return call


IMAGES = np.random.default_rng(0).integers(0, 256, (4, 5, 6, 3), np.uint8)


def test_normalising_and_padding(run):
    scale = np.array([0.5, 0.25, 2], np.float32)
    flags = (
        "--axes",
        "0,3,1,2",
        "--to",
        "float16",
        "--bias=-3",
        "--pad-to",
        "4,5,8,3",
        "--fill",
        "7",
    )
    expected = np.pad(IMAGES * scale - 3, [(0, 0), (0, 0), (0, 2), (0, 0)], constant_values=7)
    result = run(IMAGES, *flags, scale=scale)
    assert result.dtype == np.float16
    assert np.array_equal(result, expected.transpose(0, 3, 1, 2))


def test_types_that_numpy_lacks(run):
    x = np.linspace(-400, 400, 24).reshape(4, 6).astype(ml_dtypes.bfloat16)
    result = run(x, "--dtype", "bf16", "--to", "e4m3")
    assert result.tobytes() == x.T.astype(ml_dtypes.float8_e4m3fn).tobytes()


def test_blocked_scales_and_back(run):
    scales = IMAGES.reshape(2, 20, 9)
    blocked = run(scales, "--destination-layout", "blocked_scales")
    assert blocked.shape == (2, 1536)
    assert np.array_equal(run(blocked, "--layout", "blocked_scales", "--shape", "2,20,9"), scales)


def test_pages(run):
    turned, order = IMAGES.transpose(0, 2, 1, 3), ("--axes", "0,2,1,3")
    chosen = np.array([3, -1, 0], np.int32)
    result = run(IMAGES, *order, pages=chosen, destination_pages=np.array([1, 2, 3]))
    assert np.array_equal(result, [0 * turned[0], turned[3], 0 * turned[0], turned[0]])
    expected = IMAGES.reshape(turned.shape).copy()
    expected[[3, 0]] = turned[[3, 0]]
    assert np.array_equal(run(IMAGES, *order, "--in-place", pages=chosen), expected)
    assert np.array_equal(
        run(IMAGES, *order, "--in-place", pages=chosen[:0]).ravel(), IMAGES.ravel()
    )


def test_what_cannot_be_done_is_said(permuted):
    np.save(permuted.folder / "times.npy", np.zeros((2, 3), "M8[s]"))
    assert "cannot be converted" in permuted("run", "times.npy", "x.npy", "--to", "f16", code=2)
    problem = ("explain", "--shape", "64,3", "--dtype", "u8", "--to", "f16", "--scale")
    assert "scale=float32" in permuted.json(*problem, "float32:3")["class"]
    assert "does not broadcast" in permuted(*problem, "float32:64", code=2)
    for mistyped in ("1j", "0,5", "missing.npy"):
        assert f"--scale: '{mistyped}' is no file" in permuted(*problem, mistyped, code=2)
    assert "go with --pages" in permuted(*problem, "2", "--page-axis", "1", code=2)
    np.save(permuted.folder / "blocked.npy", np.zeros((2, 2048), np.uint8))
    unpack = ("run", "blocked.npy", "x.npy", "--layout", "blocked_scales", "--shape", "2,100,7")
    assert "holds 4096" in permuted(*unpack, code=2)


def test_a_sum_onto_another_array(run):
    x = IMAGES[0, :, :, 0] * (1 + 2j)
    before = np.asfortranarray(IMAGES[1, :, :, 0].T * (3 - 1j))
    flags = ["--scale", "2", "--scale-imaginary", "1", "--max-blocks", "2"]
    flags += ["--beta", "0.5", "--beta-imaginary=-4"]
    assert np.array_equal(run(x, *flags, onto=before), (2 + 1j) * x.T + (0.5 - 4j) * before)


def test_slots_of_a_cache_that_holds_tokens_already(run):
    tokens, cache = IMAGES[0, :3, 0], IMAGES[1, :, :4].copy()
    flags = ["--axes", "0,1", "--slots-per-page", "4", "--destination-extent", "5"]
    result = run(tokens, *flags, destination_pages=np.array([18, -1, 1]), onto=cache)
    cache[4, 2], cache[0, 1] = tokens[0], tokens[2]
    assert np.array_equal(result, cache)


def test_a_sum_needs_an_array_like_its_result(permuted):
    np.save(permuted.folder / "in.npy", np.zeros((2, 3), np.float32))
    command = "run", "in.npy", "out.npy", "--beta", "1"
    assert "--onto" in permuted(*command, code=2)
    assert "but the output is (3, 2)" in permuted(*command, "--onto", "in.npy", code=2)
