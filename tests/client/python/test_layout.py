"""permuted.layout as code for pycute uses it, and the parts of permuted.tma that need no GPU."""

import xml.etree.ElementTree as ET

import numpy as np
import pytest

from permuted import layout as cute
from permuted import tma
from permuted.layout import ComposedLayout, Layout, Swizzle


def offsets(layout):
    return [layout(i) for i in range(cute.size(layout))]


def test_a_layout_has_pycutes_habits():
    layout = Layout((3, (2, 3)), (3, (12, 1)))
    assert layout(16) == layout(1, 5) == layout((1, (1, 2))) == 17
    assert (len(layout), layout.size(), cute.cosize(layout)) == (2, 18, 21)
    assert list(layout) == [Layout(3, 3), Layout((2, 3), (12, 1))]
    assert layout(None, (1, None)) == Layout((3, 3), (3, 1))
    assert cute.slice_and_offset((None, (1, None)), layout) == (Layout((3, 3), (3, 1)), 12)
    assert (str(layout), repr(layout[0])) == ("(3, (2, 3)):(3, (12, 1))", "Layout(3,3)")
    assert cute.make_layout(each for each in layout) == cute.make_layout(*layout) == layout
    assert Layout((np.int64(2), (3, 4))).stride == (1, (2, 6))


def test_tuples():
    shape = (3, (2, 3))
    assert [cute.crd2idx(cute.idx2crd(i, shape), shape) for i in range(18)] == list(range(18))
    assert cute.crd2crd((1, (1, 2)), (3, 6), shape) == (1, 5)
    assert cute.shape_div(((3, 4), 6), 36) == ((1, 1), 2)
    assert cute.elem_scale((2, 3), (4, (5, 6))) == (8, 90)
    assert cute.inner_product(shape, (1, (10, 100))) == 323
    assert (cute.flatten(shape), cute.tuple_max(shape), cute.signum(-4)) == ((3, 2, 3), 3, -1)


def test_tilers_go_by_mode():
    matrix = Layout((8, 12, 2))
    assert cute.composition(matrix, (4, Layout(3, 2))) == Layout((4, 3), (1, 16))
    assert cute.logical_divide(matrix, (4, None)) == Layout(((4, 2), 12, 2), ((1, 4), 8, 96))
    assert cute.zipped_divide(matrix, (4, 3)) == Layout(((4, 3), (2, 4, 2)), ((1, 8), (4, 24, 96)))
    assert cute.tiled_divide(matrix, (4, 3)).shape == ((4, 3), 2, 4, 2)
    assert cute.zipped_product(Layout((2, 5), (5, 1)), (3, 4)).shape == ((2, 5), (3, 4))
    assert cute.tiled_product(Layout(4), Layout((2, 3))).shape == (4, 2, 3)
    assert cute.coalesce(Layout(((2, 4), (3, 2))), (1, 1)) == Layout((8, 6))
    assert cute.filter(Layout((4, 3, 2), (1, 0, 4))) == Layout(8, 1)


def test_the_algebra_keeps_its_laws():
    rng = np.random.default_rng(0)
    for _ in range(200):
        shape = tuple(int(n) for n in rng.choice([1, 2, 3, 4], 3))
        order = rng.permutation(3)
        strides = np.array(cute.prefix_product(tuple(shape[i] for i in order)))[np.argsort(order)]
        layout = Layout(shape, tuple(int(n) for n in 2 * strides))
        identity = list(range(layout.size()))
        assert offsets(cute.coalesce(layout)) == offsets(layout)
        assert offsets(cute.composition(cute.left_inverse(layout), layout)) == identity
        whole = cute.make_layout(layout, cute.complement(layout, 2 * layout.size()))
        assert offsets(cute.composition(whole, cute.right_inverse(whole))) == sorted(offsets(whole))


def test_swizzles():
    swizzle = Swizzle(3, 3, 3)
    atom = ComposedLayout(swizzle, 0, Layout((128, 64), (64, 1)))
    assert (str(swizzle), repr(swizzle), swizzle.size()) == ("SW_3_3_3", "Swizzle(3,3,3)", 512)
    assert str(atom) == "SW_3_3_3 o 0 o (128, 64):(64, 1)"
    assert (atom(1, 0), len(atom), atom.size(), atom.cosize()) == (72, 2, 8192, 8192)
    assert offsets(atom(1, None)) == [atom(1, column) for column in range(64)]
    assert atom == cute.composition(swizzle, atom.layoutA) != atom[0]
    assert atom == cute.parse("Sw<3,4,3> o smem_ptr[16b](unset) o (_128,_64):(_64,_1)")
    assert Swizzle(3, 4, 3).bytes_to_elements(32)(32) == 36
    assert (offsets(Swizzle(1, 0, -1)), Swizzle(0, 4, 0)(77)) == ([0, 3, 2, 1], 77)


def test_they_draw_themselves_in_a_notebook():
    for each in (Layout((4, 8)), Swizzle(2, 0, 2), cute.parse("SW_3_3_3 o 0 o (8,64):(64,1)")):
        assert ET.fromstring(each._repr_svg_()).tag.endswith("svg")
    assert Layout((4096, 4096))._repr_svg_() is None


def test_what_has_no_answer_is_refused():
    with pytest.raises(ValueError, match="composition"):
        cute.composition(Layout((6, 2), (1, 7)), Layout((3, 2), (2, 3)))
    with pytest.raises(ValueError, match="nested alike"):
        Layout((2, 3), (1,))
    with pytest.raises(ValueError, match="overlap"):
        Swizzle(3, 4, 1)
    with pytest.raises(TypeError):
        Layout([2, 3], [1, 2])


def test_a_descriptor_is_planned_or_lists_its_broken_rules():
    matrix = np.zeros((256, 1736), np.float32)
    plan = tma.TensorDescriptor.from_tensor(matrix, [64, 64], padding="nan").plan(name="tile")
    assert (plan.arguments.box, plan.arguments.oob_fill, plan.boxes) == ([32, 64], 1, [1, 2])
    assert plan.shared_layout == cute.parse("SW_3_2_3 o 0 o (64,(32,2)):(32,(1,2048))")
    assert "namespace tile" in plan.source
    assert plan.arguments.check() == []
    assert plan.arguments.plan().shared_bytes == 8192

    bad = (matrix[:, 3:], [256, 1733], [1733, 1], [48, 32])
    assert [each.rule for each in tma.check(*bad)] == [
        "address-alignment",
        "stride-alignment",
        "block-power-of-two",
    ]
    with pytest.raises(ValueError, match=r"(?s)3 rules.*12 modulo 16.*pad it to 1736"):
        tma.TensorDescriptor(*bad)
