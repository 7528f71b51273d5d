import json

import ml_dtypes
import numpy as np
import pytest

A = np.arange(12, dtype="float32").reshape(3, 4)
B = np.arange(12, dtype=">i2").reshape(4, 3)


@pytest.fixture
def files(permuted):
    for name, array in {
        "a": np.asfortranarray(A),
        "b": B,
        "h": A.astype(ml_dtypes.bfloat16),
    }.items():
        np.save(permuted.folder / name, array)
    return lambda: np.load(permuted.folder / "y.npy")


@pytest.mark.parametrize("has_daemon", [False, True])
@pytest.mark.parametrize("alpha", [3, -0.5, 2j, 1 - 2j, True])
def test_it_takes_files_views_and_numbers(permuted, files, alpha, has_daemon):
    if has_daemon:
        permuted.env["PERMUTED_SERVER"] = f"unix:{permuted.folder}/named.sock"
        permuted("serve", "--detach", "--listen", permuted.env["PERMUTED_SERVER"])
    inputs = ("a=a.npy", f"alpha={alpha}", "b=b.npy", "--view", "b=1,0")
    assert permuted.json("evaluate", "a + alpha * b", "y.npy", *inputs)["shape"] == [3, 4]
    np.testing.assert_array_equal(files(), A + alpha * B.T)


def test_types_are_named_where_numpy_cannot(permuted, files):
    permuted("evaluate", "h * h", "y.npy", "h=h.npy", "--dtype", "h=bf16", "--to", "int8")
    np.testing.assert_array_equal(files(), (A * A).astype("int8"), strict=True)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["a +", "y.npy", "a=a.npy"], "column 4"),
        (["a", "y.npy", "a.npy"], "NAME=VALUE"),
        (["a", "y.npy", "a=absent.npy"], "absent.npy"),
        (["a", "y.npy", "a=fp16:3,4"], "needs its values"),
        (["a", "y.npy", "a=h.npy"], "not numbers"),
        (["a", "y.npy", "a=a.npy", "--view", "a=0,0"], "axes"),
        (["a", "y.npy", "a=a.npy", "--view", "b=1,0"], "no array is called 'b'"),
    ],
)
def test_bad_input_is_named(permuted, files, arguments, words):
    assert words in permuted("evaluate", *arguments, code=2)
    assert not (permuted.folder / "y.npy").exists()


def test_compile_explain_and_warm_take_an_expression(permuted):
    inputs = ["--input", "a=bf16:4096,4096", "--input", "b=bf16:4096,4096:1,4096"]
    flags = ["--expression", "a + secret * b", *inputs, "--arch", "sm_90"]
    assert permuted.json("explain", *flags, "--input", "secret=2")["strategy"] == "tiled"
    first = permuted.json("compile", *flags, "--input", "secret=2", "--save-source", "k.cu")
    assert "secret" not in (permuted.folder / "k.cu").read_text().partition("\n\n")[2]
    assert permuted.json("compile", *flags, "--input", "secret=0.7")["key"] == first["key"]
    assert "excludes" in permuted("explain", *flags, "--scale", "2", code=2)

    array = {"dtype": "bf16", "shape": [4096, 4096]}
    listed = [array | {"name": "a"}, array | {"name": "b", "strides": [1, 4096]}]
    case = {"expression": "a + k * b", "inputs": [*listed, {"name": "k", "value": 3}]}
    (permuted.folder / "cases.jsonl").write_text(json.dumps(case))
    permuted("warm", "cases.jsonl", "--arch", "sm_90", "--pack", "k.pack")
    assert first["key"] in permuted("cache", "list", "k.pack", "--json")
