"""JAX under jit, vmap and grad."""

import einops
import numpy as np
import pytest
import quantizing
from cases import random_pattern

import permuted

jax = pytest.importorskip("jax")


@pytest.fixture(params=["cpu", "gpu"], autouse=True)
def platform(request):
    try:
        device = jax.devices(request.param)[0]
    except RuntimeError:
        pytest.skip(f"JAX has no {request.param}")
    with jax.default_device(device):
        yield


def normal(*shape):
    return jax.numpy.asarray(np.random.default_rng(0).standard_normal(shape, np.float32))


def test_patterns_under_jit():
    rng = np.random.default_rng(2)
    for turn in range(40):
        pattern, shape, sizes = random_pattern(rng, repeats=turn % 2)
        x = normal(*shape)
        result = jax.jit(lambda x, p=pattern, s=sizes: permuted.repeat(x + 1, p, **s) * 2)(x)
        assert np.array_equal(result, einops.repeat(np.asarray(x + 1), pattern, **sizes) * 2)


def test_it_is_one_call_of_ours():
    assert "custom_call @permuted" in jax.jit(permuted.transpose).lower(normal(3, 4)).as_text()


def test_a_cast_and_numbers_give_the_bits_of_an_eager_call():
    def quantised(x):
        return permuted.permute(x, (2, 0, 1), dtype="float8_e4m3fn", scale=300, bias=0.5)

    x = normal(5, 6, 7)
    assert np.asarray(jax.jit(quantised)(x)).tobytes() == np.asarray(quantised(x)).tobytes()


def test_vmap_over_any_axes():
    x = normal(2, 3, 4, 6)
    split = jax.vmap(jax.vmap(lambda x: permuted.rearrange(x, "a (b c) -> c a b", c=2), 1), 2, 1)
    expected = einops.rearrange(np.asarray(x), "a i o (b c) -> i o c a b", c=2)
    assert np.array_equal(split(x), expected)
    assert np.array_equal(jax.jit(split)(x), expected)


def test_gradients_of_any_order():
    x, weights = normal(4, 6), normal(3, 8, 2)

    def loss(repeat, x):
        return (repeat(x, "a (b c) -> b (a 2) c", c=2) ** 3 * weights).sum()

    def second(repeat):
        return jax.jit(jax.grad(lambda x: jax.grad(loss, 1)(repeat, x).sum()))(x)

    np.testing.assert_allclose(second(permuted.repeat), second(einops.repeat), rtol=1e-5, atol=1e-5)
    cast = jax.vmap(jax.grad(lambda x: permuted.permute(x, dtype="float16", scale=3).sum()))(x)
    assert cast.dtype == x.dtype and (cast == 3).all()


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"axes": (0, 0)}, ValueError, "axis 0 is repeated"),
        ({"pad_to": (4, 4)}, TypeError, "pad_to: it is not an option under jit"),
        ({"scale": np.ones(3)}, TypeError, "scale: under jit"),
        ({"dtype": "float64"}, TypeError, "jax_enable_x64"),
        ({"dtype": "complex64"}, TypeError, "cannot be converted"),
    ],
)
def test_bad_input_is_refused_while_it_is_traced(options, error, message):
    with pytest.raises(error, match=message):
        jax.jit(lambda x: permuted.permute(x, **options)).lower(normal(2, 3))


@pytest.mark.parametrize("recipe", quantizing.RECIPES)
def test_quantize_under_jit_and_vmap(recipe):
    x = quantizing.values((3, 130, 201))

    def round_trip(x):
        q = permuted.quantize(x * 2, recipe, columns=True)
        return q, permuted.dequantize(q)

    for function in (round_trip, jax.jit(round_trip)):
        q, back = function(jax.numpy.asarray(x))
        codes, scales, expected = quantizing.reference(x * 2, recipe)
        quantizing.assert_same(np.asarray(q.data).view(np.uint8), codes)
        quantizing.assert_same(np.asarray(q.scales).view(scales.dtype), scales)
        quantizing.assert_same(back, expected)
    # Each member of a batch is quantised by itself.
    q, back = jax.jit(jax.vmap(round_trip))(jax.numpy.asarray(x))
    for i, member in enumerate(x * 2):
        quantizing.assert_same(back[i], quantizing.reference(member, recipe)[2])
        quantizing.assert_same(
            np.asarray(q.data_t[i]).view(np.uint8), quantizing.reference(member.T, recipe)[0]
        )


def test_quantize_takes_a_traced_scale_and_has_no_gradient():
    x = quantizing.values((20, 30))
    q = jax.jit(lambda x, scale: permuted.quantize(x, "fp8_tensor", scale=scale))(x, 0.25)
    quantizing.assert_same(
        np.asarray(q.data).view(np.uint8), quantizing.reference(x, "fp8_tensor", scale=0.25)[0]
    )
    with pytest.raises(RuntimeError, match="have no gradient"):
        jax.grad(lambda x: permuted.dequantize(permuted.quantize(x, "mxfp8")).sum())(x)
    with pytest.raises(TypeError, match="scale_layout: column_major has strides"):
        permuted.quantize(jax.numpy.asarray(x), "mxfp8", scale_layout="column_major")


def test_results_vary_over_a_mesh_as_their_source_does(script):
    code = """
        import jax, numpy as np, pytest
        x = jax.numpy.arange(24.0).reshape(4, 6)
        mesh = jax.sharding.Mesh(np.array(jax.devices()), ("i",))

        def mapped(function, out_specs):
            return jax.shard_map(function, mesh=mesh, in_specs=jax.P("i"), out_specs=out_specs)

        turned = mapped(permuted.permute, jax.P(None, "i"))
        assert np.array_equal(jax.grad(lambda x: (turned(x) ** 2).sum())(x), 2 * x)
        for function in (permuted.permute, lambda x: permuted.quantize(x, "fp8_row").scales):
            with pytest.raises(ValueError, match="replicat"):
                jax.jit(mapped(function, jax.P()))(x)
    """
    flags = "--xla_force_host_platform_device_count=2"
    script(code, LD_LIBRARY_PATH="", XLA_FLAGS=flags, JAX_PLATFORMS="cpu")


def test_calls_outside_jit_are_compiled_once_and_keep_their_checks():
    x = jax.numpy.arange(24.0).reshape(2, 3, 4)
    for _ in range(2):
        assert np.array_equal(permuted.permute(x, (2, 0, 1)), x.transpose(2, 0, 1))
        assert permuted.rearrange(x, "a b (c d) -> d c b a", d=2, dtype="int8").dtype == np.int8
        with pytest.raises(TypeError, match="axes"):
            permuted.permute(x, (2.0, 0, 1))
    permuted.dequantize(permuted.quantize(x, "mxfp8"))
    with jax.no_tracing():
        permuted.permute(x, (2, 0, 1))
        permuted.dequantize(permuted.quantize(x, "mxfp8"))


def test_a_captured_array_gives_one_that_is_not_traced():
    m = jax.numpy.arange(6.0).reshape(2, 3)
    assert np.array_equal(jax.jit(lambda a: a + np.asarray(permuted.permute(m)))(0.0), m.T)
