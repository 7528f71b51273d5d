"""`evaluate` under JAX's transforms gives what it gives on plain arrays."""

import random

import numpy as np
import pytest
from expressions import assert_same, random_case

from permuted import evaluate

jax = pytest.importorskip("jax")
jnp = jax.numpy

TYPES = ["int8", "uint8", "int16", "int32", "float16", "bfloat16", "float32", "float8_e4m3fn"]


def test_random_expressions_under_jit():
    rng = random.Random(0)
    for _ in range(80):
        text, inputs = random_case(rng, TYPES)
        arrays = {name: x for name, x in inputs.items() if isinstance(x, np.ndarray)}
        traced = jax.jit(lambda arrays, text=text, given=inputs: evaluate(text, **given | arrays))
        assert_same(np.asarray(traced(arrays)), evaluate(text, **inputs), text)


def gated(x, up, alpha):
    return evaluate("alpha * x / (1 + exp(-x)) * up", x=x.T, up=up, alpha=alpha)


def test_gradients_batches_and_traced_numbers():
    x, up = jax.random.normal(jax.random.key(0), (2, 3, 6, 6))
    expected = jax.vmap(lambda x, up: 0.5 * jax.nn.silu(x.T) * up)
    batched = jax.vmap(gated, (0, 0, None))
    np.testing.assert_allclose(batched(x, up, 0.5), expected(x, up), rtol=1e-5)
    np.testing.assert_allclose(gated(x[0], up[0], 0.5), expected(x, up)[0], rtol=1e-5)
    gradient = jax.grad(lambda x: batched(x, up, 0.5).sum())(x)
    np.testing.assert_allclose(gradient, jax.grad(lambda x: expected(x, up).sum())(x), atol=1e-5)
    assert (
        jax.jit(gated)(x[0].astype("bfloat16"), up[0].astype("bfloat16"), 0.5).dtype == "bfloat16"
    )


@pytest.mark.parametrize("text", ["a * sqrt(1e60)", "a * log(1e-50)", "a * int64(2.7)"])
def test_numbers_are_worked_out_in_64_bits(text):
    a = np.ones(2, "float32")
    assert_same(np.asarray(jax.jit(lambda a: evaluate(text, a=a))(a)), evaluate(text, a=a))


@pytest.mark.parametrize(
    "text",
    ["float32(int64(a) * a)", "int64(a) * a > 0", "int32(float64(a) / 1)", "uint32(a) > 3"],
)
def test_wide_arithmetic_needs_x64(text):
    a = np.array([70_000, -(2**31), 16_777_217], "int32")
    with pytest.raises(TypeError, match="jax_enable_x64"):
        jax.jit(lambda a: evaluate(text, a=a))(a)
    with jax.enable_x64(True):
        assert_same(np.asarray(jax.jit(lambda a: evaluate(text, a=a))(a)), evaluate(text, a=a))
        assert evaluate("a * 2", a=jnp.ones(2)).dtype == "float64"


def test_a_weak_scalar_widens_nothing_in_any_mode():
    def scaled(a, k):
        return evaluate("a * k", a=a, k=k)

    for function in (scaled, jax.jit(scaled)):
        assert function(jnp.ones(2, "bfloat16"), jnp.asarray(2.0)).dtype == "bfloat16"
        assert function(jnp.asarray(3.0), jnp.asarray(2.0)) == 6


def test_what_jax_cannot_hold_is_refused():
    x = jnp.arange(4)
    with pytest.raises(TypeError, match="jax_enable_x64"):
        jax.jit(lambda x: evaluate("x < 2 * big", x=x, big=2**40))(x)
    with pytest.raises(TypeError, match="immutable"):
        jax.jit(lambda x: evaluate("x", x=x, out=x))(x)


@pytest.mark.parametrize("text", ["a / b", "sqrt(a) / 3", "a / sqrt(b)"])
def test_quotients_and_roots_are_rounded_correctly(text):
    a, b = np.random.default_rng(0).random((2, 64, 257), np.float32)

    def call(a, b):
        return evaluate(text, a=a, **({"b": b} if "b" in text else {}))

    assert_same(np.asarray(jax.jit(call)(a, b[0])), call(a, b[0]))
    assert_same(np.asarray(jax.vmap(call, (1, None), 1)(a, b[:, 0])), call(a, b[:, :1]))
    gradient = jax.jit(jax.grad(lambda a: call(a, b).sum()))(a)
    power = 0.5 if "sqrt(a)" in text else 1
    np.testing.assert_allclose(gradient, power * call(a, b) / a, rtol=1e-5)
