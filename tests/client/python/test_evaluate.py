"""`evaluate` against plain NumPy, on the CPU and, where CuPy finds one, on a GPU."""

import math
import os
import random
import re
from fractions import Fraction

import numpy as np
import pytest
from expressions import TYPES, assert_same, random_case, random_view, reference

import permuted
from permuted import evaluate

SEED = int(os.environ.get("PERMUTED_TEST_SEED", "0"))


class OnGpu:
    """A copy of a NumPy view, with all the memory around it. CuPy lacks some of the types."""

    def __init__(self, view):
        import cupy

        self.memory = view if view.base is None else view.base
        self.copy = cupy.asarray(self.memory.reshape(-1).view("uint8"))
        self.view, self.offset = view, view.ctypes.data - self.memory.ctypes.data

    def describe(self, x, writes):
        view, pointer = self.view, self.copy.data.ptr + self.offset
        strides = [stride // view.itemsize for stride in view.strides]
        return permuted._arrays.Array(pointer, view.shape, strides, view.dtype.name, 0)

    def fetch(self):
        self.memory.reshape(-1).view("uint8")[:] = self.copy.get()


@pytest.fixture(params=["cpu", "cuda"])
def run(request, monkeypatch):
    """Evaluates NumPy arrays into `out`, there or by way of copies on the GPU."""
    if request.param == "cpu":
        return evaluate
    if not pytest.importorskip("cupy").cuda.is_available():
        pytest.skip("there is no GPU")
    usual = permuted._frameworks.framework_of
    monkeypatch.setattr(
        permuted._frameworks, "framework_of", lambda x: x if isinstance(x, OnGpu) else usual(x)
    )

    def on_gpu(text, out, **inputs):
        given = {"out": out, **inputs}
        copies = {id(x): OnGpu(x) for x in given.values() if isinstance(x, np.ndarray)}
        evaluate(text, **{name: copies.get(id(x), x) for name, x in given.items()})
        copies[id(out)].fetch()
        return out

    return on_gpu


@pytest.mark.parametrize("seed", range(8))
def test_random_expressions_agree_with_numpy_and_touch_nothing_else(run, seed):
    rng = random.Random(1000 * SEED + seed)
    for _ in range(400 if run is evaluate else 25):
        text, inputs = random_case(rng)
        expected = reference(text, inputs)
        message = f"{text} {[(getattr(x, 'dtype', x), np.shape(x)) for x in inputs.values()]}"
        if run is evaluate:
            assert_same(evaluate(text, **inputs), expected, message)
        if expected.dtype.kind != "c" and rng.random() < 0.3:
            expected = reference(text, inputs, rng.choice(TYPES))
        memory, out = random_view(rng, expected.shape, expected.dtype.name)
        alike = [name for name, x in inputs.items() if np.shape(x) == out.shape]
        if alike and getattr(inputs[alike[0]], "dtype", None) == out.dtype.name:
            out[...] = inputs[alike[0]]
            inputs[alike[0]] = out
        before, old = memory.tobytes(), out.copy()
        assert_same(run(text, out=out, **inputs), expected, message)
        out[...] = old
        assert memory.tobytes() == before, message


def steps_between(actual, exact):
    with np.errstate(all="ignore"):
        nearest = exact.astype(actual.dtype)
        error = abs(actual - exact) / abs(np.spacing(nearest))
    return np.where((actual == nearest) | (np.isnan(actual) & np.isnan(exact)), 0, error)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("name", "exact"),
    [
        ("rsqrt", lambda x: 1 / np.sqrt(x)),
        ("exp", np.exp),
        ("log", np.log),
        ("tanh", np.tanh),
        ("erf", lambda x: np.vectorize(math.erf)(x.astype("float64"))),
    ],
)
def test_functions_keep_their_bound(run, name, exact, dtype):
    rng = np.random.default_rng(SEED)
    patterns = rng.integers(0, 256, 1 << 19, dtype="uint8").view(dtype)
    edges = [0.0, -0.0, 1, np.inf, -np.inf, np.nan, 87.5, 88.72, 89, -87.5, -103, -104]
    with np.errstate(all="ignore"):
        x = np.concatenate([patterns, rng.normal(0, 3, 100_003), edges], dtype=dtype)
        wanted = exact(x.astype(np.longdouble))
    assert steps_between(run(f"{name}(x)", x=x, out=np.empty_like(x)), wanted).max() <= 4


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_only_fma_fuses(run, dtype):
    a, b = np.random.default_rng(SEED).uniform(1, 2, (2, 999)).astype(dtype).copy()
    inputs = {"a": a.copy(), "b": b.copy(), "c": -a * b}
    assert not run("a * b + c", out=np.empty_like(a), **inputs).any()
    lost = [
        Fraction(float(x)) * Fraction(float(y)) - Fraction(float(x * y))
        for x, y in zip(a, b, strict=True)
    ]
    assert_same(run("fma(a, b, c)", out=np.empty_like(a), **inputs), np.array(lost, dtype))


@pytest.mark.parametrize("size", [1, 1e30, 1e-30])
def test_complex_quotients_and_sizes_do_not_overflow_early(run, size):
    parts = np.random.default_rng(SEED).normal(0, size, (2, 500, 2)).astype("float32")
    a, b = (each.copy() for each in parts.view("complex64")[..., 0])
    a[0] = 0
    wide = a.astype("complex128")
    np.testing.assert_allclose(run("a / b", a=a, b=b, out=np.empty_like(a)), wide / b, rtol=1e-6)
    np.testing.assert_allclose(run("abs(a)", a=a, out=np.empty(500, "f4")), abs(wide), rtol=1e-6)


def test_where_moves_bits(run):
    x = np.arange(1 << 16, dtype="uint16").view("float16")
    mask = np.arange(1 << 16) % 3 > 0
    result = run("where(mask, x, -inf)", mask=mask, x=x, out=np.empty_like(x))
    assert result.tobytes() == np.where(mask, x, np.float16("-inf")).tobytes()


X = np.array([-2, 0, 1, 100], "int8")


@pytest.mark.parametrize(
    ("text", "expected", "dtype"),
    [
        ("x * 3", [-6, 0, 3, 44], "int8"),
        ("x * 3 > 50", [0, 0, 0, 0], "bool"),
        ("x < 300", [1, 1, 1, 1], "bool"),
        ("-1 < x <= 1", [0, 1, 1, 0], "bool"),
        ("x / 2", [-1, 0, 0.5, 50], "float32"),
        ("x & 3 | 4", [6, 4, 5, 4], "int8"),
        ("1 - x - 1_0 * -2", [23, 21, 20, -79], "int8"),
        ("uint64(x) > -1", [1, 1, 1, 1], "bool"),
        ("maximum(uint64(abs(x)), -1)", [2, 0, 1, 100], "uint64"),
        ("x + (True + True)", [0, 2, 3, 102], "int8"),
        ("int8(x * 2.5)", [-5, 0, 2, 127], "int8"),
        ("where(x > 0, 1.0, .5)", [0.5, 0.5, 1, 1], "float32"),
        ("(x > 0) & True", [0, 0, 1, 1], "bool"),
        ("\n  fma(x, 2,\t1,) ", [-3, 1, 3, -55], "int8"),
        ("x * 1j + 1", [1 - 2j, 1, 1 + 1j, 1 + 100j], "complex64"),
        ("x", X, "int8"),
    ],
)
def test_examples(text, expected, dtype):
    assert_same(evaluate(text, x=X), np.array(expected, dtype))


def test_any_overlap_gives_what_a_copy_would():
    a = np.arange(90_000, dtype="float32").reshape(300, 300)
    expected = a + a.T
    assert evaluate("a + b", a=a, b=a.T, out=a) is a
    assert_same(a, expected)
    evaluate("a - row", a=a, row=a[0], out=a)
    assert_same(a, expected - expected[0])


def test_it_reads_any_form_of_array_and_number():
    swapped, scalar = np.arange(6, dtype=">f4"), np.float64(0.5)
    crooked = np.zeros(25, "uint8")[1:].view("float32")
    halves = np.arange(13, dtype="float32")[1:].view("complex64")
    result = evaluate("a * s + b + z", a=swapped, s=scalar, b=crooked, z=halves)
    assert_same(result, (swapped * 0.5 + halves).astype("complex64"))
    expected = halves * 2
    assert_same(evaluate("z * 2", z=halves, out=halves), expected)
    assert_same(
        evaluate("a + 1", a=swapped, out=np.empty((2, 6), ">i4")),
        np.tile(swapped + 1, (2, 1)).astype(">i4"),
    )
    assert evaluate("a + b", a=np.ones((0, 1)), b=np.ones(3)).shape == (0, 3)


F = np.ones((2, 3), "float32")


@pytest.mark.parametrize(
    ("text", "inputs", "error", "words"),
    [
        ("a + ", {}, ValueError, "column 5, the end: a name, a number or '('"),
        ("a + b", {}, ValueError, "column 5, 'b': no input has this name"),
        ("a ** 2", {}, ValueError, "column 3, '**': there are no powers"),
        ("(a + 1", {}, ValueError, "'(' at column 1 must be closed"),
        ("a 1", {}, ValueError, "column 3, '1': an operator"),
        ("a + 1x", {}, ValueError, "a number is decimal"),
        ("a + 9223372036854775808", {}, ValueError, "must fit an int64"),
        ("a \N{MINUS SIGN} 1", {}, ValueError, "column 3"),
        ("a; #include <x>", {}, ValueError, "column 2, ';'"),
        ("sin(a)", {}, ValueError, "'sin': the functions are where, fma"),
        ("fma(a, a)", {}, ValueError, "2 arguments, but takes 3"),
        ("a > 0 & a", {}, TypeError, "column 7, '&': it takes booleans or integers"),
        ("where(a, 1, 2)", {}, TypeError, "must be boolean"),
        ("exp(a * 1j)", {}, TypeError, "no complex numbers"),
        ("a * 1j", {"dtype": "float32"}, TypeError, "is complex"),
        ("-(a > 0)", {}, TypeError, "no booleans"),
        ("a", {"b": F}, ValueError, "b: it is given, but the expression does not use it"),
        ("a + b", {"b": F.T}, ValueError, "b: its shape (3, 2) does not broadcast"),
        ("a + b", {"b": "1"}, TypeError, "b: "),
        ("a + b", {"b": np.array(["xy"])}, TypeError, "are not numbers"),
        ("a + b", {"b": 2**63}, ValueError, "must fit an int64"),
        ("a", {"out": np.ones(3)}, ValueError, "does not broadcast to the result's (3)"),
        ("a", {"out": np.ones(())}, ValueError, "it has no axes"),
        ("a", {"out": F.copy(), "dtype": "int8"}, TypeError, "but the destination is float32"),
        ("a", {"a": 1}, ValueError, "0 arrays"),
        ("+".join("abcdefghi"), dict.fromkeys("bcdefghi", F), ValueError, "9 arrays"),
        ("a" + " " * 4096, {}, ValueError, "over the limit of 4096"),
        ("(" * 33 + "a" + ")" * 33, {}, ValueError, "deeper than the limit of 32"),
        ("-" * 4000 + "a", {}, ValueError, "deeper than the limit of 32"),
        ("a" + "*a" * 600, {}, ValueError, "limit of 512 nodes"),
        ("a" + "*a" * 2000, {}, ValueError, "limit of 512 nodes"),
        ("a" + "".join(f"+{i}" for i in range(17)), {}, ValueError, "limit of 16 numbers"),
        (None, {}, TypeError, "must be a str"),
    ],
    ids=lambda each: each[:24] if isinstance(each, str) else "",
)
def test_bad_input_is_named(text, inputs, error, words):
    with pytest.raises(error, match=re.escape(words)):
        evaluate(text, **({"a": F} | inputs))


def test_explain_says_how_each_input_is_read():
    a, b = np.empty((2, 2048, 2048), "float16")
    found = permuted.explain("a + b * c", a=a, b=b.T, c=a[:, :1], arch="sm_90")
    assert found.strategy == "tiled"
    assert "read as vector" in found.text and "read as uniform" in found.text
    assert permuted.explain("a + 1", a=a).strategy == "host"


def test_after_prepare_no_shape_or_number_needs_a_compile(script):
    code = """
    def call(function, rows, alpha, **more):
        a, out = OnGpu(1 << 40, (rows, 4096)), OnGpu(2 << 40, (rows, 4096))
        b = OnGpu(3 << 40, (rows, 4096), strides=(2, 2 * rows))
        function("a + alpha * b", a=a, b=b, alpha=alpha, out=out, **more)

    def compiles():
        import pathlib, subprocess
        program = pathlib.Path(permuted.__file__).parent / "lib/permuted"
        listed = subprocess.check_output([program, "cache", "list", "--json"], text=True)
        return len(listed.splitlines())

    call(permuted.prepare, 100, 1.0, ranges={0: (1, 3000)})
    before = compiles()
    for rows in range(1, 3000, 7):
        call(permuted.evaluate, rows, rows / 3)
    print(before, compiles(), launches())
    """
    before, after, launches = map(int, script(code, PERMUTED_EXACT_KERNELS="0").split())
    assert before == after <= 24 and launches == 429
