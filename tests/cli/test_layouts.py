"""`permuted layout`, `permuted tma`, and layouts in `permuted run`."""

import itertools
import json
import xml.etree.ElementTree as ET

import numpy as np

ATOM = "SW_3_3_3 o 0 o (8,64):(64,1)"
SVG = "{http://www.w3.org/2000/svg}"


def swizzled(offsets):
    return offsets ^ (offsets >> 3 & 0o70)


def test_layout_lists_offsets_with_the_first_mode_fastest(permuted):
    expected = swizzled(np.arange(512).reshape(8, 64))
    for text in (ATOM, "Sw<3,4,3> o smem_ptr[16b](unset) o (_8,_64):(_64,_1)"):
        result = permuted.json("layout", text)
        assert result["offsets"] == expected.ravel(order="F").tolist()
        assert (result["size"], result["cosize"], result["conflict_ways"]) == (512, 512, [1, 1])
    lines = permuted("layout", ATOM).splitlines()
    assert np.array_equal(np.loadtxt(lines[:8]), expected)
    assert "32-way" in permuted("layout", "(32,32):(32,1)", "--dtype", "float32", "--summary")


def test_the_picture_has_one_colour_for_each_bank(permuted):
    permuted("layout", ATOM, "--svg", "atom.svg")
    shapes = list(ET.parse(permuted.folder / "atom.svg").getroot())
    cells = [(a, b) for a, b in itertools.pairwise(shapes) if a.get("stroke")]
    colours = {int(text.text): rect.get("fill") for rect, text in cells[512:]}
    assert len(set(colours.values())) == 32
    assert sorted(int(text.text) for _, text in cells[:512]) == list(range(512))
    assert all(rect.get("fill") == colours[int(text.text) // 2 % 32] for rect, text in cells[:512])


def test_layout_keeps_its_limits(permuted):
    assert len(permuted.json("layout", "1048576:1")["offsets"]) == 2**20
    assert "--summary" in permuted("layout", "1048577:1", code=2)
    assert permuted.json("layout", "1048577:2", "--summary")["cosize"] == 2**21 + 1
    permuted("layout", "(256,256)", "--svg", "large.svg", "--summary")
    assert "2^16" in permuted("layout", "65537", "--svg", "larger.svg", code=2)
    assert not (permuted.folder / "larger.svg").exists()
    assert "column 5" in permuted("layout", "(8,6", code=2)


def test_run_packs_into_swizzled_tiles_and_back(permuted):
    weights = np.random.default_rng(0).random((32, 192)).astype(np.float16)
    np.save(permuted.folder / "in.npy", np.asfortranarray(weights))
    tiles = "SW_3_3_3 o 0 o ((8,4),(64,3)):((64,1536),(1,512))"
    permuted("run", "in.npy", "packed.npy", "--destination-layout", tiles)
    tiled = weights.reshape(4, 8, 3, 64).transpose(0, 2, 1, 3).ravel()
    assert np.array_equal(np.load(permuted.folder / "packed.npy")[swizzled(np.arange(6144))], tiled)
    permuted("run", "packed.npy", "out.npy", "--layout", tiles, "--axes", "1,0")
    assert np.array_equal(np.load(permuted.folder / "out.npy"), weights.T)
    assert "spans 6145" in permuted("run", "packed.npy", "x.npy", "--layout", "6145:1", code=2)
    assert permuted.json("explain", "--dtype", "f16", "--layout", tiles)["result_shape"] == [
        32,
        192,
    ]


def test_tma_plans_a_block_and_lists_every_broken_rule(permuted):
    plan = permuted.json("tma", "--dtype", "float16", "--shape", "4096,4096", "--block", "128,64")
    assert (plan["arguments"]["box"], plan["swizzle_bytes"]) == ([64, 128], 128)
    assert (plan["shared_bytes"], plan["shared_alignment"]) == (16384, 1024)
    assert permuted.json("layout", plan["shared_layout"])["cosize"] == 8192

    bad = ("tma", "--dtype", "f32", "--shape", "128,1733", "--block", "8,32", "--address", "0x70c")
    process = permuted.start(*bad, "--json")
    output, errors = process.communicate()
    assert process.returncode == 2
    rules = [each["rule"] for each in json.loads(output)["broken_rules"]]
    assert rules == ["address-alignment", "stride-alignment"]
    assert "12 modulo 16" in errors
    assert "pad it to 1736" in errors


def test_tma_judges_a_box_by_the_drivers_rules(permuted):
    box = ("tma", "--dtype", "float16", "--shape", "96,96", "--box", "8,48")
    assert permuted.json(*box)["shared_layout"] == "SW_0_3_3 o 0 o (8, 48):(48, 1)"
    assert "wider than the 32-byte swizzle" in permuted(*box, "--swizzle", "32", code=2)
