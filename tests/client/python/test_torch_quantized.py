"""A Quantized as a tensor's owner handles it: moved, mapped, pickled and saved."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import permuted

torch = pytest.importorskip("torch")
safetensors_torch = pytest.importorskip("safetensors.torch")

from tensors import needs_gpu, raw_elements  # noqa: E402
from torch.utils import _pytree as pytree  # noqa: E402

STORED = Path(__file__).parents[2] / "data" / "quantized"
PARTS = ("data", "scales", "data_t", "scales_t", "tensor_scale", "maximum")
REQUESTS = {
    "padded": ("fp8_1x128", {"scale_layout": "column_major_padded", "columns": True}),
    "squares": ("fp8_128x128", {"scale_layout": "transposed_padded"}),
    "packed": ("fp8_1x128", {"scale_layout": "packed_int32", "power_of_two": True}),
    "e5m2": ("fp8_row", {"element_dtype": torch.float8_e5m2}),
    "whole": ("fp8_tensor", {}),
    "blocked": ("mxfp8", {"scale_layout": "blocked_scales"}),
    "columns": ("mxfp4", {"rows": False, "columns": True}),
    "nvfp4": ("nvfp4", {"columns": True}),
}


def values():
    """The same in every release of PyTorch. Both extents are odd."""
    return ((torch.arange(5 * 131) * 37 % 101 - 50) / 8).view(5, 131).bfloat16()


def examples():
    return {
        name: permuted.quantize(values(), recipe, **options)
        for name, (recipe, options) in REQUESTS.items()
    }


def facts_of(q):
    parts = {name: part for name in PARTS if (part := getattr(q, name)) is not None}
    own = {name: (x.dtype, x.shape, x.stride(), raw_elements(x)) for name, x in parts.items()}
    back = permuted.dequantize(q)
    return own, q.recipe, q.scale_layout, q.shape, back.dtype, raw_elements(back)


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for name, q in expected.items():
        assert facts_of(found[name]) == facts_of(q), name


def test_to_keeps_types_and_strides():
    for q in examples().values():
        moved = q.to("meta")
        assert (q.device.type, moved.device.type) == ("cpu", "meta")
        for before, after in zip(pytree.tree_leaves(q), pytree.tree_leaves(moved), strict=True):
            assert (after.dtype, after.stride()) == (before.dtype, before.stride())
        assert facts_of(q.cpu()) == facts_of(q)


@needs_gpu
@pytest.mark.parametrize("non_blocking", [False, True])
def test_to_a_gpu_and_back(non_blocking):
    on_gpu = {name: q.cuda(non_blocking=non_blocking) for name, q in examples().items()}
    back = {name: q.to("cpu", non_blocking) for name, q in on_gpu.items()}
    torch.cuda.synchronize()
    assert_same(on_gpu, examples())
    assert_same(back, examples())


def test_to_refuses_a_type_and_other_arrays():
    with pytest.raises(TypeError, match="dequantize"):
        examples()["whole"].to(torch.float16)
    with pytest.raises(TypeError, match="PyTorch's tensors"):
        permuted.quantize(np.ones((2, 32), np.float32), "mxfp8").to("cpu")


def test_the_leaves_are_the_parts():
    assert_same(pytree.tree_map(torch.Tensor.detach, examples()), examples())


def test_vmap_returns_and_takes_one():
    x = torch.stack([values(), 2 * values()])
    q = torch.vmap(lambda each: permuted.quantize(each, "mxfp4"))(x)
    assert facts_of(q) == facts_of(permuted.quantize(x, "mxfp4"))
    assert torch.equal(torch.vmap(permuted.dequantize)(q), permuted.dequantize(q))


def test_torch_load_needs_no_trust(tmp_path):
    torch.save(examples(), tmp_path / "q.pt")
    assert_same(torch.load(tmp_path / "q.pt", weights_only=True), examples())
    assert b"_quantize" not in pickle.dumps(permuted.Quantized("mxfp8"))


def test_safetensors_keeps_all(tmp_path):
    path = tmp_path / "q.safetensors"
    permuted.safetensors.save_file({**examples(), "bias": values()}, path, {"format": "pt"})
    loaded = permuted.safetensors.load_file(path)
    assert torch.equal(loaded.pop("bias"), values())
    assert_same(loaded, examples())
    assert safetensors_torch.load_file(path)["padded.data"].dtype == torch.float8_e4m3fn


def test_stored_files_still_open():
    assert_same(permuted.safetensors.load_file(STORED / "format-1.safetensors"), examples())
    assert_same(torch.load(STORED / "format-1.pt", weights_only=True), examples())


def test_a_clash_of_names_leaves_the_file_alone(tmp_path):
    path = tmp_path / "q.safetensors"
    path.write_text("before")
    with pytest.raises(ValueError, match=r"w\.scales"):
        permuted.safetensors.save_file({"w": examples()["whole"], "w.scales": values()}, path)
    assert path.read_text() == "before"


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ({"format": 2}, "later release"),
        ({"format": 1, "values": {"w": {"strides": {"data": [1]}}}}, "'w.data' is missing"),
        ([], "cannot be read"),
    ],
)
def test_a_record_that_cannot_be_read_is_named(tmp_path, record, cause):
    path = tmp_path / "q.safetensors"
    safetensors_torch.save_file({"x": values()}, path, {"permuted": json.dumps(record)})
    with pytest.raises(ValueError, match=cause):
        permuted.safetensors.load_file(path)


def test_the_manuals_round_trip_of_a_checkpoint(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    weights = {"w": values(), "bias": values()[0].clone(), "ids": torch.arange(6).view(1, 6)}
    safetensors_torch.save_file(weights, "model.safetensors")
    page = (Path(__file__).parents[3] / "docs/quantize.md").read_text()
    names = {"permuted": permuted}
    exec(page.split("## Moving and saving")[1].split("```python")[1].split("```")[0], names)
    assert isinstance(names["loaded"]["w"], permuted.Quantized)
    torch.testing.assert_close(names["restored"], weights, rtol=1 / 15, atol=0)


@pytest.mark.parametrize("strides", [[100, 1], [1, 1], [-1, 1], [2**40, 1], [0, 1]])
def test_strides_that_are_no_layouts_leave_a_part_dense(tmp_path, strides):
    path, q = tmp_path / "q.safetensors", examples()["whole"]
    permuted.safetensors.save_file({"w": q}, path)
    with safetensors_torch.safe_open(path, "pt") as file:
        record = json.loads(file.metadata()["permuted"])
    record["values"]["w"]["strides"]["data"] = strides
    tensors = {name: x.clone() for name, x in safetensors_torch.load_file(path).items()}
    safetensors_torch.save_file(tensors, path, {"permuted": json.dumps(record)})
    assert_same(permuted.safetensors.load_file(path), {"w": q})


def test_a_tree_keeps_a_shape_that_its_codes_do_not_tell():
    odd = permuted.quantize(np.ones((5, 33), np.float32), "mxfp4")
    assert permuted.dequantize(pytree.tree_map(torch.from_numpy, odd)).shape == (5, 33)
    q = permuted.quantize(values(), "fp8_1x128")
    longer = permuted.Quantized("fp8_1x128", q.data[..., None], q.scales, shape=q.shape)
    assert pytree.tree_map(torch.Tensor.detach, longer).shape == q.shape


class Calling(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


@pytest.mark.parametrize("strict", [False, True])
def test_a_saved_export_takes_one(tmp_path, strict):
    q = permuted.quantize(values(), "fp8_1x128")
    program = torch.export.export(Calling(permuted.dequantize), (q,), strict=strict)
    torch.export.save(program, tmp_path / "q.pt2")
    assert torch.equal(torch.export.load(tmp_path / "q.pt2").module()(q), permuted.dequantize(q))


def test_an_export_returns_nibbles_of_any_length():
    module, length = Calling(lambda x: permuted.quantize(x, "nvfp4")), torch.export.Dim.AUTO
    program = torch.export.export(
        module, (torch.ones(5, 256).bfloat16(),), None, dynamic_shapes=({1: length},)
    )
    assert facts_of(program.module()(values())) == facts_of(module(values()))


def test_one_graph_maps_and_moves_one():
    def back(q):
        return permuted.dequantize(pytree.tree_map(torch.clone, q).to("cpu"))

    q = permuted.quantize(values(), "fp8_1x128")
    assert torch.equal(torch.compile(back, fullgraph=True, backend="aot_eager")(q), back(q))
