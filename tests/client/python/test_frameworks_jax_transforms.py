"""Each public call and option, under each of JAX's transformations and kinds of mesh.

Every cell gives the bits of a plain eager call, or the refusal that NEEDS_MEMORY states.
"""

import contextlib
import dataclasses

import numpy as np
import pytest
from quantizing import REQUESTS, assert_same, parts_of, sample, values

import permuted

jax = pytest.importorskip("jax")
jnp = jax.numpy

# Tests are collected before any of them runs, so JAX has not yet counted its devices.
jax.config.update("jax_num_cpu_devices", 2)

SHAPE = 4, 6, 64


@pytest.fixture(autouse=True)
def on_the_host():
    with jax.default_device(jax.devices("cpu")[0]):
        yield


def mesh_of(kind):
    types = (getattr(jax.sharding.AxisType, kind),)
    return jax.sharding.Mesh(np.array(jax.devices("cpu")), ("i",), axis_types=types)


def round_trip(recipe, options):
    def call(x):
        q = permuted.quantize(x, recipe, **options)
        return *parts_of(q).values(), permuted.dequantize(q)

    return call


def with_given_array(recipe, name):
    return lambda x: round_trip(recipe, {name: abs(x).max().astype("bfloat16")})(x)


def with_scales(recipe, change, **options):
    def call(x):
        q = permuted.quantize(x, recipe, **options)
        return permuted.dequantize(dataclasses.replace(q, scales=change(q.scales)))

    return call


LINEAR = {
    "permute": lambda x: permuted.permute(x, (2, 0, 1)),
    "transpose": permuted.transpose,
    "contiguous": permuted.contiguous,
    "split": lambda x: permuted.rearrange(x, "a (b c) (d e) -> e a c (b d)", c=2, e=4),
    "merge": lambda x: permuted.rearrange(x, "a b c -> (c a b)"),
    "repeat": lambda x: permuted.repeat(x, "a b c -> b (a 2) r c", r=3),
    "copy=None": lambda x: permuted.permute(x, copy=None),
    "dtype": lambda x: permuted.permute(x, dtype="bfloat16"),
    "scale and bias": lambda x: permuted.permute(x, scale=0.5, bias=3),
}
STRIDED = ("column_major", "column_major_padded", "transposed_padded", "packed_int32")
ROUND_TRIPS = {
    **{name: round_trip(*request) for name, request in REQUESTS.items() if name not in STRIDED},
    "scale array": with_given_array("fp8_tensor", "scale"),
    "maximum array": with_given_array("nvfp4", "maximum"),
    "float16 scales": with_scales("fp8_1x128", lambda s: s.astype("float16")),
    "row vector": with_scales("fp8_row", lambda s: s[..., 0]),
    "blocked matrix": with_scales(
        "mxfp8", lambda s: s.reshape(*s.shape[:-1], -1, 4), scale_layout="blocked_scales"
    ),
}
TRACEABLE = {
    **LINEAR,
    **ROUND_TRIPS,
    "integers": lambda x: permuted.permute(x, dtype="int8", saturate=False),
}
IS_TRACED = "this JAX array is being traced"
# These work on any array that has its values, and are refused in these words for a tracer.
NEEDS_MEMORY = {
    "pad_to": (lambda x: permuted.permute(x, pad_to=(5, 6, 64), fill=1), "pad_to: it is not an"),
    "pages": (lambda x: permuted.permute(x, pages=np.array([2, 0])), "pages: it is not an"),
    "bits": (lambda x: permuted.permute(x, (1, 0, 2), bits=4), "bits: it is not an"),
    "conjugate": (lambda x: permuted.permute(x * 1j, conjugate=True), "conjugate: it is not an"),
    "max_blocks": (lambda x: permuted.permute(x, max_blocks=2), "max_blocks: it is not an"),
    "array bias": (lambda x: permuted.permute(x, bias=x), "bias: under jit"),
    "list": (lambda x: permuted.permute([x, -x]), IS_TRACED),
    "pack": (lambda x: permuted.pack(x, "blocked_scales"), IS_TRACED),
    "unpack": (lambda x: permuted.unpack(x, "(32,48):(1,32)"), IS_TRACED),
    "copy": (lambda x: permuted.copy(np.zeros(SHAPE, np.float32), x), IS_TRACED),
}


def second_of(results):
    return jax.tree.map(lambda each: np.asarray(each)[1], results)


def pair(x):
    return jnp.stack([x * 3, x])


def under_mesh(kind, spec, transform=lambda call: call, is_current=True):
    def run(call, x):
        mesh = mesh_of(kind)
        x = x if spec is None else jax.device_put(x, jax.NamedSharding(mesh, spec))
        with jax.set_mesh(mesh) if is_current else contextlib.nullcontext():
            return transform(call)(x)

    return run


def shard_mapped(call, kind="Auto"):
    def on_shard(x):
        return jax.tree.map(lambda each: each[None], call(x[0]))

    return jax.shard_map(on_shard, mesh=mesh_of(kind), in_specs=jax.P("i"), out_specs=jax.P("i"))


def vmap_over_a_sharded_axis(call, x):
    return second_of(under_mesh("Explicit", jax.P("i"), jax.vmap)(call, pair(x)))


def exported(shape):
    def run(call, x):
        spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape(shape), x.dtype)
        ours = [jax.export.DisabledSafetyCheck.custom_call("permuted")]
        program = jax.export.export(jax.jit(call), platforms=["cpu"], disabled_checks=ours)(spec)
        return program.call(x)

    return run


WITH_VALUES = {
    "sharded": under_mesh("Auto", jax.P("i"), is_current=False),
    "replicated": under_mesh("Auto", jax.P(), is_current=False),
    "explicit": under_mesh("Explicit", jax.P(None, "i"), is_current=False),
    "set_mesh": under_mesh("Explicit", None),
    "set_mesh, sharded": under_mesh("Auto", jax.P(None, None, "i")),
    "set_mesh, explicit": under_mesh("Explicit", jax.P(None, None, "i")),
}
TRACING = {
    "jit": lambda call, x: jax.jit(call)(x),
    "vmap": lambda call, x: second_of(jax.vmap(call, 2)(jnp.moveaxis(pair(x), 0, 2))),
    "scan": lambda call, x: second_of(jax.lax.scan(lambda _, x: (0, call(x)), 0, pair(x))[1]),
    "checkpoint": lambda call, x: jax.checkpoint(call)(x),
    "beside grad": lambda call, x: jax.grad(lambda x: (x.sum(), call(x)), has_aux=True)(x)[1],
    "shard_map": lambda call, x: second_of(shard_mapped(call)(pair(x))),
    "jit, shard_map": lambda call, x: second_of(jax.jit(shard_mapped(call))(pair(x))),
    "jit, sharded": under_mesh("Auto", jax.P(None, "i"), jax.jit),
    "jit, explicit": under_mesh("Explicit", jax.P(None, "i"), jax.jit),
    "vmap, explicit": vmap_over_a_sharded_axis,
    "export": exported("4, 6, 64"),
    "export, symbolic": exported("a, 2 * b, 4 * c"),
}
MODES = WITH_VALUES | TRACING


def assert_same_trees(actual, expected):
    for ours, wanted in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        assert_same(np.array(ours, order="C"), wanted)


@pytest.mark.parametrize(("mode", "name"), sample(MODES, TRACEABLE, 2))
def test_each_transformation_gives_the_eager_result(mode, name):
    x = jnp.asarray(values(SHAPE))
    assert_same_trees(MODES[mode](TRACEABLE[name], x), TRACEABLE[name](x))


@pytest.mark.parametrize(("mode", "name"), sample(MODES, NEEDS_MEMORY, 3))
def test_what_needs_memory_works_on_any_mesh_and_is_refused_for_a_tracer(mode, name):
    (call, refusal), x = NEEDS_MEMORY[name], jnp.asarray(values(SHAPE))
    if mode in WITH_VALUES:
        assert_same_trees(MODES[mode](call, x), call(x))
    else:
        with pytest.raises(TypeError, match=refusal):
            MODES[mode](call, x)


@pytest.mark.parametrize("kind", ["Auto", "Explicit"])
def test_a_result_goes_with_its_sharded_source(kind):
    def with_itself(x):
        return (
            x + permuted.contiguous(x) + permuted.contiguous(x, bias=x) + ROUND_TRIPS["ocp"](x)[-1]
        )

    x = jnp.ones(SHAPE)
    for is_current in (False, True):
        result = under_mesh(kind, jax.P("i"), is_current=is_current)(with_itself, x)
        assert (np.asarray(result) == 5).all()
    if kind == "Explicit":
        turned = under_mesh(kind, jax.P("i"))(permuted.transpose, x)
        assert turned.sharding.spec == jax.P(None, None, "i")


def test_a_constant_may_be_permuted_while_a_mesh_is_traced():
    constant = jnp.arange(6.0).reshape(2, 3)
    result = under_mesh("Explicit", None, jax.jit)(lambda x: x + permuted.transpose(constant), 1.0)
    assert np.array_equal(result, constant.T + 1)


def loss_of(call):
    return lambda x: jax.tree.leaves(call(x))[-1].astype("float32").sum() + x.sum()


def gradient_of(transform):
    return lambda call, x: jax.grad(transform(loss_of(call)))(x)


def scanned(loss):
    return lambda x: jax.lax.scan(lambda total, x: (total + loss(x), None), 0.0, x[None])[0]


GRADIENTS = {
    "grad": gradient_of(lambda loss: loss),
    "jit": gradient_of(jax.jit),
    "checkpoint": gradient_of(jax.checkpoint),
    "scan": gradient_of(scanned),
    "vmap": gradient_of(lambda loss: lambda x: jax.vmap(loss)(x[None])[0]),
    "shard_map": gradient_of(lambda loss: lambda x: shard_mapped(loss)(pair(x))[1]),
    "explicit": lambda call, x: under_mesh("Explicit", jax.P(None, "i"), jax.grad)(
        loss_of(call), x
    ),
    "jvp": lambda call, x: jax.jvp(loss_of(call), (x,), (x,))[1],
    "jit, jacfwd": lambda call, x: jax.jit(jax.jacfwd(loss_of(call)))(x),
}
SLOPES = {"repeat": 7, "scale and bias": 1.5}


@pytest.mark.parametrize(("mode", "name"), sample(GRADIENTS, LINEAR, 1))
def test_a_permute_has_its_gradient_in_both_directions(mode, name):
    x, slope = jnp.ones(SHAPE), SLOPES.get(name, 2)
    gradient = np.asarray(GRADIENTS[mode](LINEAR[name], x))
    assert (gradient == (slope * x.size if mode == "jvp" else slope)).all()


def test_a_tangent_moves_as_its_array_does_and_integers_have_none():
    x, tangent = jnp.asarray(values(SHAPE)), jnp.asarray(values(SHAPE, seed=1))
    assert_same(jax.jvp(LINEAR["split"], (x,), (tangent,))[1], LINEAR["split"](tangent))
    assert (jax.grad(loss_of(TRACEABLE["integers"]))(x) == 1).all()


@pytest.mark.parametrize(("mode", "name"), sample(GRADIENTS, ROUND_TRIPS, 1))
def test_the_gradient_of_quantising_is_refused_only_when_it_is_used(mode, name):
    call, x = ROUND_TRIPS[name], jnp.ones(SHAPE)
    with pytest.raises(RuntimeError, match="have no gradient"):
        GRADIENTS[mode](call, x)
    stopped = [lambda x: call(jax.lax.stop_gradient(x))]
    if mode != "jvp":  # Outside jit, it works out each tangent at once.
        stopped.append(lambda x: jax.lax.stop_gradient(call(x)))
    for each in stopped:
        assert (np.asarray(GRADIENTS[mode](each, x)) == (x.size if mode == "jvp" else 1)).all()


def test_a_given_scale_has_no_gradient_either():
    x = jnp.ones((2, 4))
    q = permuted.quantize(x, "fp8_tensor")
    for loss in (
        lambda scale: permuted.dequantize(permuted.quantize(x, "fp8_tensor", scale=scale)).sum(),
        lambda scale: permuted.dequantize(dataclasses.replace(q, scales=scale)).sum(),
    ):
        with pytest.raises(RuntimeError, match="have no gradient"):
            jax.grad(loss)(0.5)


def test_scan_may_carry_the_next_scale_beside_a_gradient():
    def step(scale, x):
        q = permuted.quantize(x, "fp8_tensor", scale=scale)
        return q.maximum / 448, x + jax.lax.stop_gradient(permuted.dequantize(q) - x)

    gradient = jax.grad(lambda x: jax.lax.scan(step, 1.0, x)[1].sum())(jnp.ones(SHAPE))
    assert (gradient == 1).all()


@pytest.mark.parametrize("quantizes", [False, True])
def test_under_shard_map_a_result_varies_if_any_input_does(quantizes):
    ones = jnp.ones((1, 2))
    codes = ones.astype("float8_e4m3fn")

    def loss(w, scale):
        q = permuted.Quantized("fp8_tensor", codes, scale[0])
        if quantizes:
            q = permuted.quantize(ones * 4480, "fp8_tensor", scale=scale / 448)
        return (permuted.dequantize(q) * w).sum()[None]

    specs = {"in_specs": (jax.P(), jax.P("i")), "out_specs": jax.P("i")}
    mapped = jax.shard_map(loss, mesh=mesh_of("Auto"), **specs)
    gradient = jax.grad(lambda w: mapped(w, jnp.array([1.0, 10.0])).sum())(jnp.ones(2))
    np.testing.assert_allclose(gradient, [11, 11], rtol=1e-6)


def test_shard_map_may_split_and_join_the_rows_of_a_quantized():
    def mapped(call):
        return jax.shard_map(call, mesh=mesh_of("Auto"), in_specs=jax.P("i"), out_specs=jax.P("i"))

    x = jnp.asarray(values((6, 65)))
    q = permuted.quantize(x, "mxfp4")
    expected = permuted.dequantize(q)
    assert_same(mapped(permuted.dequantize)(q), expected)
    assert_same(permuted.dequantize(mapped(lambda x: permuted.quantize(x, "mxfp4"))(x)), expected)


@pytest.mark.parametrize("transform", [lambda call: call, jax.jit], ids=["eager", "jit"])
def test_what_writes_or_has_strides_is_always_refused(transform):
    x = jnp.ones(SHAPE)
    refusals = [
        (lambda x: permuted.permute(x, (0, 1, 2), out=x, beta=1), "immutable"),
        (lambda x: permuted.permute(x, (0, 1, 2), in_place=True), "immutable|in_place: it is not"),
        (lambda x: permuted.copy(x, x), "immutable|being traced"),
        (lambda x: permuted.quantize(x, "mxfp8", out=permuted.Quantized("mxfp8")), "immutable"),
        (lambda x: permuted.dequantize(permuted.quantize(x, "mxfp8"), out=x), "immutable"),
        *((round_trip(*REQUESTS[name]), f"scale_layout: {name} has strides") for name in STRIDED),
    ]
    for call, refusal in refusals:
        with pytest.raises(TypeError, match=refusal):
            transform(call)(x)
